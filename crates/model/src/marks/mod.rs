//! The records that Decant keeps on objects, so that any process can finish what another began.

mod codec;
mod declaration;
mod drained_by;
mod history;
mod hook_run;
mod reboot_order;
mod records;
mod roll;
mod turn;

pub use self::codec::{decode, encode};
pub use self::declaration::{Declaration, Declarer};
pub use self::drained_by::DrainedBy;
pub use self::history::{History, PassedOver};
pub use self::hook_run::{HeldRole, HookRun, HookStage};
pub use self::reboot_order::RebootOrder;
pub use self::records::*;
pub use self::roll::{Closing, RollLimit, RollMark};
pub use self::turn::{NodeStage, Turn};
