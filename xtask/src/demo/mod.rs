pub mod real;
pub mod simulated;
