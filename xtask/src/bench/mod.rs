pub mod accuracy;
mod bare;
mod cost;
pub mod databases;
pub mod drain;
mod floor;
pub mod footprint;
pub mod forecast;
pub mod gate;
pub mod growth;
pub mod live;
pub mod mirror;
pub mod plan;
pub mod pool;
mod population;
pub mod react;
pub mod requests;
pub mod roll;
mod withdrawals;

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// The value below which this share of them lie.
fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}
