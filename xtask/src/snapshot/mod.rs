//! Made-up clusters, written as `decant snapshot` would write them.

mod app;
pub mod example;
pub mod large;
mod objects;
pub mod shapes;
