//! Asks a person at a terminal for the consent that a drain or a roll lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write};
use std::sync::Arc;

use anyhow::Result;
use decant_cluster::mirror::Mirror;
use decant_engine::drain::DrainOptions;
use decant_model::Name;
use decant_model::objects::{ObjectRef, Pod};
use decant_model::policy::Downtime;
use decant_model::text::{count, printable};
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding};
use decant_rules::harm::consent::Consent;
use decant_rules::harm::{losses, refusal};
use decant_rules::leaving::hooks::Hooks;
use decant_rules::remedy::Setting;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use itertools::Itertools;

use crate::args::ConnectionArgs;
use crate::console;

/// Whom to ask, and about what.
pub(super) struct Asker<'a> {
    pub connection: &'a ConnectionArgs,
    pub mirror: &'a Mirror,
    pub nodes: &'a [Name],
    /// Whoever has given `--downtime` has answered already.
    pub has_downtime: bool,
}

#[derive(Default)]
struct Questions {
    /// Each with what would befall it.
    workloads: Vec<(ObjectRef, String)>,
    on_disk: BTreeSet<(ObjectRef, Name)>,
    in_memory: BTreeSet<(ObjectRef, Name)>,
    /// Each workload with its commands.
    hooks: BTreeMap<ObjectRef, String>,
}

impl Asker<'_> {
    /// Returns whether the person has accepted all that blocks, which is then in `options`. Nobody is asked in vain.
    pub async fn obtains(&self, blockers: &[Finding], options: &mut DrainOptions) -> Result<bool> {
        if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
            return Ok(false);
        }
        let questions = self.mirror.read(|state| {
            self.questions(&ClusterView::new(&state.cluster, Timestamp::now()), blockers, options)
        });
        let Some(Questions { workloads, on_disk, in_memory, hooks }) = questions else { return Ok(false) };
        if workloads.is_empty() && on_disk.is_empty() && in_memory.is_empty() && hooks.is_empty() {
            return Ok(false);
        }

        console::flush();
        let cluster = self.connection.cluster_name(self.mirror.api());
        let volumes = |all: &BTreeSet<(ObjectRef, Name)>| {
            all.iter().map(|(workload, volume)| format!("{workload}: {volume}")).collect_vec()
        };
        let disrupted = workloads.iter().map(|(workload, fate)| format!("{workload}: {fate}")).collect_vec();
        let commands =
            hooks.iter().map(|(workload, commands)| format!("{workload}: {commands}")).collect_vec();
        for (lines, what, fate) in [
            (disrupted, "workload", "cannot be moved without harm"),
            (volumes(&on_disk), "emptyDir volume", "on disk would be lost"),
            (volumes(&in_memory), "emptyDir volume", "in memory would be lost, as at any reboot"),
            (commands, "workload", "would have hooks run with your credentials"),
        ] {
            if lines.is_empty() {
                continue;
            }
            let list = lines.iter().map(|line| format!("  {}\n", printable(line))).join("");
            write!(
                std::io::stderr(),
                "In {}, {} {fate}:\n{list}",
                printable(&cluster),
                count(lines.len(), what)
            )?;
            if !says_yes("Accept that?").await? {
                return Ok(false);
            }
        }
        let accepted = Arc::make_mut(&mut options.filters.accepted);
        accepted.workloads.extend(workloads.into_iter().map(|(workload, _)| workload));
        accepted.volumes.extend(on_disk.into_iter().chain(in_memory));
        accepted.hooks.extend(hooks.into_keys());
        Ok(true)
    }

    /// `None` if some blocker is not for this person to lift.
    fn questions(
        &self,
        view: &ClusterView<'_>,
        blockers: &[Finding],
        options: &DrainOptions,
    ) -> Option<Questions> {
        let DrainOptions { policy, filters, .. } = options;
        let mut questions = Questions::default();
        for blocker in blockers.iter().filter(|it| it.blocks() && it.code != Code::PodEmptyDir) {
            if blocker.code == Code::HooksNotAllowed {
                let pods = self.nodes.iter().flat_map(|node| view.cluster.pods_on(node));
                let mut own = pods.filter(|pod| WorkloadPods::object_of(view.cluster, pod) == blocker.object);
                let hooks = own.find_map(|pod| Hooks::of(view.cluster, pod).ok()?)?;
                questions.hooks.insert(blocker.object.clone(), hooks.to_string());
                continue;
            }
            let (workload, fate) = match blocker.code {
                _ if self.has_downtime => return None,
                Code::PodDoNotDisrupt => {
                    let pod = view.cluster.get::<Pod>(&blocker.object.namespace, &blocker.object.name)?;
                    let is_ours_to_accept = !Consent::standing(view.cluster, pod, policy).is_the_owners();
                    let workload = is_ours_to_accept.then(|| WorkloadPods::object_of(view.cluster, pod))?;
                    (workload, format!("pod {} is moved, though {}", pod.meta.name, blocker.message))
                }
                _ if blocker.remedy.is_to_set(Setting::Downtime(Downtime::Brief)) => {
                    (blocker.object.clone(), blocker.message.clone())
                }
                _ => return None,
            };
            if filters.accepted.workloads.contains(&workload) {
                return None;
            }
            match questions.workloads.iter_mut().find(|(known, _)| *known == workload) {
                Some((_, known)) => *known += &format!("; {fate}"),
                None => questions.workloads.push((workload, fate)),
            }
        }
        let loses_volumes =
            |pod| refusal::of(view, pod, filters, policy).iter().any(|it| it.code == Code::PodEmptyDir);
        for pod in
            self.nodes.iter().flat_map(|node| view.cluster.pods_on(node)).filter(|pod| loses_volumes(*pod))
        {
            for volume in losses::unaccepted_empty_dirs(view, pod, filters) {
                let list =
                    if volume.is_in_memory { &mut questions.in_memory } else { &mut questions.on_disk };
                list.insert((WorkloadPods::object_of(view.cluster, pod), volume.name.clone()));
            }
        }
        Some(questions)
    }
}

pub(super) async fn says_yes(question: &str) -> Result<bool> {
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?.transpose()?;
    Ok(matches!(answer.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes"))
}
