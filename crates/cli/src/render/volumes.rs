//! Stranded claims, then what holds each back.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::text::{join, path};
use decant_rules::finding::Code;
use decant_rules::stranded::VolumeReport;

use super::{findings, found_none, table, unchecked};

pub fn text(
    claims: &[VolumeReport],
    unread: &BTreeSet<String>,
    namespace: Option<&Name>,
    wide: bool,
) -> String {
    if claims.is_empty() {
        return found_none("stranded claims", namespace, unread);
    }
    let row = |claim: &VolumeReport| {
        let mut guards: Vec<_> =
            claim.findings.iter().map(|it| it.code).filter(|code| *code != Code::VolumeStranded).collect();
        guards.truncate(if wide { usize::MAX } else { 1 });
        let volume = claim.volume.as_deref().unwrap_or("none").to_owned();
        vec![
            path(&claim.namespace, &claim.claim),
            if claim.pod.is_empty() { "none".to_owned() } else { claim.pod.to_string() },
            volume,
            claim.node.clone(),
            join(guards, ","),
        ]
    };
    table(&["CLAIM", "POD", "VOLUME", "LOST NODE", "HELD BACK BY"], claims.iter().map(row), wide)
        + &findings(claims.iter().flat_map(|claim| &claim.findings))
        + &unchecked(unread)
}
