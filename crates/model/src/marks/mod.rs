//! The records that Decant keeps on objects, so that any process can finish what another began.

mod codec;
mod records;
mod roll;
mod trail;

pub use self::codec::{decode, encode};
pub use self::records::*;
pub use self::roll::{RollMark, RollStage};
pub use self::trail::Trail;
