//! `decant volumes recover`, the one command that deletes data.

use std::io::{IsTerminal, Write};

use anyhow::{Result, bail};
use decant_cluster::access::{self, Permission};
use decant_cluster::api::{Api, ApiError};
use decant_cluster::events::ApiEvent;
use decant_cluster::mirror::{Mirror, State};
use decant_cluster::run_loop::{self, Observer};
use decant_cluster::scope;
use decant_engine::Output;
use decant_engine::drain::{Conclusion, Ended, Task};
use decant_engine::volumes::Recover;
use decant_model::Name;
use decant_model::objects::{Claim, Key, Kind, ObjectRef, Pod};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Finding;
use decant_rules::remedy::Reader;
use decant_rules::stranded::{Authority, Recovery, guards, stranded_claims};
use tokio::task::JoinSet;

use super::consent;
use crate::args::{ConnectionArgs, RecoverArgs};
use crate::exit::Exit;
use crate::render::paragraph;
use crate::render::progress::Progress;

/// What naming a claim comes to.
struct Proposal {
    set: Key,
    uid: Name,
    statement: String,
    deletes: bool,
}

/// Tells the user, and leaves Events so that the cluster has a record of the deletion too.
struct Reporter {
    progress: Progress,
    api: Api,
    event_writes: JoinSet<Result<(), ApiError>>,
}

impl Observer<Recover> for Reporter {
    const TICK: Period = <Progress as Observer<Recover>>::TICK;

    fn stepped(&mut self, task: &mut Recover, output: &Output, state: &State) {
        self.progress.stepped(task, output, state);
        let events = output.made.iter().flat_map(|action| &action.events);
        for event in events.filter_map(|event| ApiEvent::of(&state.cluster, event)) {
            let api = self.api.clone();
            self.event_writes.spawn(async move { event.write(&api).await });
        }
    }
}

pub async fn run(connection: &ConnectionArgs, args: RecoverArgs) -> Result<Exit> {
    let mirror = Mirror::new(connection.api().await?);
    let namespace = Name::from(connection.namespace.as_deref().unwrap_or(mirror.api().default_namespace()));
    let claim = ObjectRef { kind: Kind::Claim.name().into(), namespace: namespace.clone(), name: args.claim };
    let authority = Authority::Named { force: args.force };
    scope::require(&mirror, authority.sources(&namespace).into_iter().collect()).await?;
    let progress = Progress::plain(connection.reader());
    let proposal = match mirror.read(|state| propose(&state.cluster, &claim, authority, progress.reader()))? {
        Ok(proposal) => proposal,
        Err(findings) => {
            let conclusion = Conclusion::new(Ended::Blocked, findings);
            mirror.read(|state| progress.conclude_with(&conclusion, "nothing was changed.", &state.cluster));
            return Ok(Exit::Blocked);
        }
    };
    write!(std::io::stdout(), "{}", paragraph("", &proposal.statement))?;
    if args.dry_run {
        writeln!(std::io::stdout(), "Dry run: nothing was changed.")?;
        return Ok(Exit::Done);
    }
    let needed = [
        Permission::new("delete", Kind::Claim, &namespace),
        Permission::new("patch", Kind::StatefulSet, &namespace),
        Permission { subresource: "eviction", ..Permission::new("create", Kind::Pod, &namespace) },
    ];
    access::check(mirror.api(), needed.into()).await?;
    if proposal.deletes && !args.yes {
        confirm().await?;
    }

    let deadline = args.ready_timeout.after(Timestamp::now());
    let task = Recover::new(proposal.set, claim.clone(), proposal.uid, args.force, deadline);
    let mut reporter = Reporter { progress, api: mirror.api().clone(), event_writes: JoinSet::new() };
    let interrupt = async { drop(tokio::signal::ctrl_c().await) };
    let task = run_loop::run(&mirror, task, &[], &mut reporter, interrupt).await;
    let conclusion = task.conclusion().unwrap_or_else(Conclusion::interrupted);
    // An Event that cannot be written is no failure, since the user has been told as well.
    reporter.event_writes.join_all().await;
    let state = if conclusion.result == Ended::Done {
        "is replaced."
    } else {
        "is not recovered. Run this again to go on."
    };
    let message = format!("{claim} {state}");
    mirror.read(|state| reporter.progress.conclude_with(&conclusion, &message, &state.cluster));
    Ok(conclusion.result.into())
}

/// The proposal, or the guards that rule it out.
fn propose(
    cluster: &ClusterState,
    claim: &ObjectRef,
    authority: Authority,
    reader: &Reader,
) -> Result<Result<Proposal, Vec<Finding>>> {
    let stored = cluster.get::<Claim>(&claim.namespace, &claim.name);
    let is_intact = |recovery: &Recovery| {
        stored.is_some_and(|it| it.meta.uid == recovery.claim_uid && it.meta.deleted.is_none())
    };
    let all = stranded_claims(cluster);
    if let Some(stranded) =
        all.iter().find(|it| it.claim.meta.name == claim.name && it.claim.meta.deleted.is_none())
    {
        let guards = guards(cluster, stranded, authority, Timestamp::now());
        let Some(set) = stranded.stateful_set(cluster).filter(|_| guards.is_empty()) else {
            return Ok(Err(guards));
        };
        let member = &stranded.pod.meta.name;
        let statement = format!(
            "This deletes {claim}, and abandons {}. Pod {member} then starts with an empty volume.",
            stranded.loss()
        );
        return Ok(Ok(Proposal {
            set: set.key(),
            uid: stranded.claim.meta.uid.clone(),
            statement,
            deletes: true,
        }));
    }
    let mut recoveries = cluster
        .objects_in(Kind::StatefulSet, &claim.namespace)
        .filter_map(|set| Some((set.key(), Recovery::on(set.meta())?)));
    if let Some((set, recovery)) = recoveries.find(|(_, it)| it.claim == claim.name && !is_intact(it)) {
        let statement = format!(
            "The old {claim} is already deleted. This follows {} until it is Ready.",
            recovery.member
        );
        return Ok(Ok(Proposal { set, uid: recovery.claim_uid, statement, deletes: false }));
    }
    let mut users = cluster.all_in::<Pod>(&claim.namespace).filter(|pod| pod.claims.contains(&claim.name));
    match (stored, users.next()) {
        (None, _) => {
            bail!("there is no {claim}; `{}` lists the stranded claims", reader.decant("volumes -A"))
        }
        (Some(it), _) if it.meta.deleted.is_some() => bail!("{claim} is already being deleted"),
        (_, None) => bail!("{claim} is not stranded: no pod is waiting for it"),
        (_, Some(Pod { node: Some(node), meta, .. })) => {
            bail!("{claim} is not stranded: pod {} is still bound to node {node}", meta.name)
        }
        _ => bail!("{claim} is not stranded: its volume is not on a lost node's own disk"),
    }
}

async fn confirm() -> Result<()> {
    if !std::io::stdin().is_terminal() {
        bail!("there is no terminal to ask on, so nothing was changed; add --yes to go on");
    }
    if !consent::says_yes("Go on?").await? {
        bail!("nothing was changed");
    }
    Ok(())
}
