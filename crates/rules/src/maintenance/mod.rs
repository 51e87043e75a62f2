//! Is a node due, may it be emptied or go down, and is it back?

pub mod ahead;
pub mod attachments;
pub mod due;
pub mod going_down;
pub mod held;
pub mod not_back;
pub mod pacing;
pub mod unreachable;
