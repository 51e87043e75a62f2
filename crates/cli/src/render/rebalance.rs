//! What `rebalance --dry-run` prints.

use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_rules::finding::Finding;
use serde::Serialize;

use super::{findings, table};

#[derive(Serialize)]
pub struct RebalancePlan {
    pub items: Vec<Item>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    #[serde(flatten)]
    pub workload: ObjectRef,
    /// The pod that would be handed over first, if any can be.
    pub first_move: Option<Name>,
    pub finding: Finding,
    /// Why none may be, other than for want of room.
    pub obstacle: Option<Finding>,
}

pub fn text(plan: &RebalancePlan, wide: bool) -> String {
    if plan.items.is_empty() {
        return "No spread constraint is broken.\n".to_owned();
    }
    let row = |item: &Item| {
        let first_move = item.first_move.as_deref().unwrap_or("(none can move)");
        vec![item.workload.path(), first_move.to_owned(), item.finding.message.clone()]
    };
    table(&["WORKLOAD", "FIRST MOVE", "SPREAD"], plan.items.iter().map(row), wide)
        + &findings(plan.items.iter().flat_map(|item| &item.obstacle))
}
