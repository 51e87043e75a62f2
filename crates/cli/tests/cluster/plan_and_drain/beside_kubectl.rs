//! Each random cluster is built twice, and drained once by kubectl and once by `decant drain --downtime any`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::draw;
use super::round::{Feature, Round};
use super::workload::{Budget, Shape, Trait, Workload};
use crate::admission;
use crate::support::*;

const AT_ONCE: usize = 8;
const FLAGS: &str = "--force --delete-emptydir-data --ignore-daemonsets --timeout 40s";
/// More new pods than this, for a workload of at most a few, would be a chase.
const MOST_NEW_PODS: usize = 20;

/// What happens to both clusters once they are up.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Twist {
    None,
    HandoversForbidden,
    NewPodsCrash,
    NewPodsNeverReady,
}

#[test]
fn wherever_kubectl_finishes_decant_does_and_keeps_as_many_pods_ready() {
    let seeds: Vec<u64> = match std::env::var("DECANT_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => seeds(8).collect(),
    };
    let _machine = take_the_machine();
    let sandbox = Sandbox::start().unwrap();
    let comparisons = in_parallel(&seeds, AT_ONCE, |seed| compare(&sandbox, *seed));
    let compared: Vec<_> = comparisons.into_iter().flatten().collect();
    let better = compared.iter().filter(|(ours, theirs)| ours != theirs).count();
    println!(
        "kubectl finished {} of {}; Decant kept more pods ready in {better}",
        compared.len(),
        seeds.len()
    );
    assert!(seeds.len() == 1 || (compared.len() * 2 >= seeds.len() && better > 0), "too few to show much");
}

type LowestReady = BTreeMap<String, usize>;

/// Ours and kubectl's, unless kubectl did not finish.
fn compare(sandbox: &Arc<Sandbox>, seed: u64) -> Option<(LowestReady, LowestReady)> {
    let twists = [Twist::None, Twist::HandoversForbidden, Twist::NewPodsCrash, Twist::NewPodsNeverReady];
    let twist = twists[seed as usize % twists.len()];
    let round = draw_round(seed);
    let common = format!("drain @{} {FLAGS}", round.drained.join(" @"));
    let story = format!("seed {seed}, {twist:?}: {round:#?}");

    let theirs = set_up(sandbox, &format!("kubectl-{seed}"), &round, twist);
    let observer = theirs.observe();
    let ran = Running::start(real_kubectl(&theirs, &common)).finish();
    if ran.code != Some(0) {
        return None;
    }
    let under_kubectl = observer.lowest_ready();

    let ours = set_up(sandbox, &format!("decant-{seed}"), &round, twist);
    let observer = ours.observe();
    let timings = "--settle 100ms --withdraw 100ms";
    let ran = run(&ours, &format!("{common} --downtime any {timings}"));
    assert_eq!(ran.code, Some(0), "{story}");
    let under_decant = observer.lowest_ready();
    for workload in round.workloads.iter().filter(|workload| may_be_replaced_first(workload)) {
        let name = workload.name;
        assert!(observer.created(name) <= MOST_NEW_PODS, "{name} was chased; {story}");
        assert!(
            under_decant[name] >= under_kubectl[name],
            "{name} had {} ready; {story}",
            under_decant[name]
        );
    }
    Some((under_decant, under_kubectl))
}

/// Most random budgets stop kubectl, which would leave little to compare.
fn draw_round(seed: u64) -> Round {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut round = Round::of(["one", "two", "three"].map(|name| draw::any_workload(name, random)));
    for workload in &mut round.workloads {
        workload.traits.retain(|it| *it != Trait::SecondBudget);
        if random.u8(..4) > 0 {
            workload.budget = pick(random, &[Budget::None, Budget::None, Budget::Min("0")]);
        }
    }
    round.features.extend([Feature::BarePod, Feature::Job].into_iter().filter(|_| random.bool()));
    if random.u8(..4) == 0 {
        round.workloads[0].traits.push(Trait::HostPid);
        round.features.push(Feature::PodSecurity);
    }
    if random.u8(..4) == 0 {
        round.drained = &["a", "b"];
    }
    if random.u8(..3) == 0 {
        round
            .workloads
            .push(Workload::new("bound", Shape::Rolling("25%"), 1, Budget::None).with(Trait::NodeName));
    }
    round
}

fn set_up(sandbox: &Arc<Sandbox>, name: &str, round: &Round, twist: Twist) -> Scene {
    let scene = Scene::new(Arc::clone(sandbox), name);
    round.build(&scene);
    match twist {
        Twist::None => {}
        Twist::HandoversForbidden => admission::forbid_handovers(&scene),
        Twist::NewPodsCrash => scene.behave("", Start::Crashes),
        Twist::NewPodsNeverReady => scene.behave("", Start::Unready),
    }
    scene
}

fn may_be_replaced_first(workload: &Workload) -> bool {
    matches!(workload.shape, Shape::Rolling(surge) if surge != "0")
        || workload.traits.contains(&Trait::Surge("scale"))
}
