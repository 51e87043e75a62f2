//! What a drain decides, where nothing turns on how the real control plane behaves.

mod last_pods;
mod pace;
mod trial;
