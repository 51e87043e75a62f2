pub mod drain;
pub mod plan;

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
