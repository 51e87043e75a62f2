//! Label sets, and the selectors that match them.

mod index;
mod parse;
mod selector;
mod set;

pub(crate) use self::index::SelectorIndex;
pub use self::parse::BadSelector;
pub use self::selector::{Operator, Requirement, Selector};
pub use self::set::Labels;
