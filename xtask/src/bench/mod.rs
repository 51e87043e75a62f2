pub mod drain;
pub mod plan;
pub mod react;

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
