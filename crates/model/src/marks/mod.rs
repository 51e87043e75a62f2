//! The records that Decant keeps on objects, so that any process can finish what another began.

mod codec;
mod declaration;
mod records;
mod roll;
mod trail;
mod turn;

pub use self::codec::{decode, encode};
pub use self::declaration::{Declaration, Declarer};
pub use self::records::*;
pub use self::roll::{Closing, RollLimit, RollMark};
pub use self::trail::Trail;
pub use self::turn::{NodeStage, Turn};
