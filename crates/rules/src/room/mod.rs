//! Is there room for a new pod, and at whose cost? Where one pod fits is `fit`.

pub mod arrivals;
pub mod bystanders;
pub mod demand;
pub mod lack;
pub mod quota;
pub mod scale_up;
