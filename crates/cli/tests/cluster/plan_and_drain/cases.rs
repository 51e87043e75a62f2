//! Drains that look possible pod by pod, and block all the same.

use decant_engine::drain::Ended;
use decant_model::time::Period;
use decant_rules::finding::Code;

use super::round::{Feature, Round};
use super::trial::Trial;
use super::workload::{Budget, Shape, Trait, Workload};
use crate::support::*;

/// `fates` are those of the pods on the node in order of name, after that of the DaemonSet's.
#[track_caller]
fn assert_both_block(mut round: Round, blocker: Code, fates: &[&str]) {
    let scene = Scene::shared();
    round.options.policy.ready_timeout = Period::seconds(10);
    round.build(&scene);
    let trial = Trial::run(&scene, round.drained, &round.options);
    assert_eq!(trial.result, Ended::Blocked);
    assert!(trial.blockers().any(|code| code == blocker), "{:#?}", trial.findings);
    assert_eq!(Vec::from_iter(trial.fates.values().copied()), [&["skip"], fates].concat());
    if let Some(disagreement) = trial.disagreement() {
        panic!("{disagreement}");
    }
}

fn one_replica() -> Workload {
    Workload::new("web", Shape::Rolling("25%"), 1, Budget::Min("1"))
}

/// Its budget opens only with three extra pods.
fn surge_of_three() -> Workload {
    Workload::scaled("db", 2, Budget::Min("80%"))
}

#[test]
fn max_extra_pods_is_below_the_surge() {
    let round = Round::of([surge_of_three()]).with_max_extra_pods(2);
    assert_both_block(round, Code::ExtraPodLimit, &["blocked", "blocked"]);
}

#[test]
fn there_is_room_for_two_of_a_surges_three_pods() {
    let round = Round::of([surge_of_three().with_room(2)]);
    assert_both_block(round, Code::ReplacementNotReady, &["blocked", "blocked"]);
}

#[test]
fn there_is_room_for_the_extra_member_but_not_the_moved_one() {
    let round = Round::of([Workload::scaled("db", 1, Budget::Min("1")).with_room(1)]);
    assert_both_block(round, Code::PodHeld, &["scale"]);
}

#[test]
fn the_node_is_not_ready() {
    let round = Round::of([one_replica(), Workload::new("worker", Shape::Recreate, 1, Budget::None)]);
    assert_both_block(round.with(Feature::NodeNotReady), Code::PodStuckTerminating, &["blocked", "blocked"]);
}

#[test]
fn a_stale_attachment_names_the_node() {
    let round = Round::of([one_replica()]).with(Feature::StaleAttachment);
    assert_both_block(round, Code::VolumeAttached, &["handover"]);
}

#[test]
fn pod_security_now_refuses_the_template() {
    let admitted = Workload { name: "worker", ..one_replica() };
    let round = Round::of([one_replica().with(Trait::HostPid), admitted]).with(Feature::PodSecurity);
    assert_both_block(round, Code::ReplacementNotReady, &["blocked", "handover"]);
}
