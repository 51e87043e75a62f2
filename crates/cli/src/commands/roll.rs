//! `decant roll`.

use anyhow::Result;
use decant_cluster::mirror::State;
use decant_cluster::run_loop::Observer;
use decant_cluster::{read, scope};
use decant_engine::Output;
use decant_engine::command::{Command, CommandEnd};
use decant_engine::drain::{Conclusion, Ended, Task as _};
use decant_engine::roll::{Roll, RollOptions};
use decant_model::Name;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{self, Finding};
use decant_rules::remedy::{Reader, Terminal};
use decant_rules::view::ClusterView;
use decant_sim::plan::Verdict;
use decant_sim::rehearsal::rehearse;

use super::audit;
use super::consent::Asker;
use super::reports::{print, read_live};
use super::roll_report::{self, Reporter};
use super::task::{mirror_nodes, progress, run_until_interrupted};
use crate::args::{ConnectionArgs, RollArgs};
use crate::exit::Exit;
use crate::render;
use crate::render::progress::Progress;
use crate::shell::Shell;

pub async fn run(connection: &ConnectionArgs, args: &RollArgs) -> Result<Exit> {
    if args.dry_run {
        return print_rehearsal(connection, args).await;
    }
    let reader = reader(connection);
    let progress = progress(args.output, reader.clone())?;
    let mirror = mirror_nodes(connection).await?;
    let (nodes, mut options) = mirror.read(|state| args.resolve(&state.cluster))?;
    args.report.iter().try_for_each(roll_report::check)?;
    let new_reporter = |start| args.report.clone().map(|file| Reporter::new(file, reader.clone(), start));
    if nodes.is_empty() {
        progress.conclude_without_nodes(&args.selector());
        if let Some(reporter) = new_reporter(ClusterState::default()) {
            reporter.write(&[], &options, &[], &Conclusion::new(Ended::Done, Vec::new()))?;
        }
        return Ok(Exit::Done);
    }
    let drained_by = audit::of_user(mirror.api(), args.reason.as_deref()).await;
    options.drain.drained_by = Some(drained_by.clone());
    let progress = progress.for_roll(options.drain.parallel);
    let notice = progress.notice();
    let identity = Name::from(format!("{:016x}", fastrand::u64(..)));
    let new_roll = |options: &RollOptions| {
        mirror.read(|state| {
            Roll::new(&ClusterView::new(&state.cluster, Timestamp::now()), nodes.clone(), options, &identity)
        })
    };
    let to_come = new_roll(&options).to_come();
    scope::prepare_drain(&mirror, &to_come, &options.drain).await?;

    let asker =
        Asker { connection, mirror: &mirror, nodes: &to_come, has_downtime: args.policy.has_downtime() };
    let (rehearsal, blockers, reporter) = loop {
        let cluster = read_live(connection, &read::PLANNED, &Name::default()).await?;
        let rehearsal = rehearse(&ClusterView::new(&cluster, Timestamp::now()), &nodes, &options);
        let blockers: Vec<Finding> = rehearsal.findings.iter().filter(|it| it.blocks()).cloned().collect();
        if blockers.is_empty() || !asker.obtains(&blockers, &mut options.drain).await? {
            break (rehearsal, blockers, new_reporter(cluster));
        }
    };
    notice(render::rehearsal::headline(&rehearsal).trim_end());
    // Another run may have gone on meanwhile.
    let mut roll = new_roll(&options);
    render::roll::resumption(roll.resumption()).iter().for_each(|line| notice(line));

    if rehearsal.verdict == Verdict::Blocked {
        // The nodes that an earlier run has left out are still given back.
        if roll.resumption().under_way.is_empty() {
            mirror.read(|state| progress.refuse(&roll.nodes(), blockers.clone(), &state.cluster));
            if let Some(reporter) = reporter {
                reporter.write(
                    &to_come,
                    &options,
                    &roll.nodes(),
                    &Conclusion::new(Ended::Blocked, blockers),
                )?;
            }
            return Ok(Exit::Blocked);
        }
        roll.refuse(blockers);
    }

    let shell = Shell::new(mirror.api().server(), progress.command_output());
    let mut observer = RollObserver { shell, progress, reporter };
    let conclusion =
        run_until_interrupted(&mirror, roll, &drained_by, &mut observer, &reader, notice).await?;
    let RollObserver { shell, progress, reporter } = observer;
    drop(shell);
    let exit = conclusion.result.into();
    let nodes = progress.nodes().to_vec();
    mirror.read(|state| progress.conclude(&nodes, conclusion.clone(), &state.cluster));
    if let Some(reporter) = reporter {
        reporter.write(&to_come, &options, &nodes, &conclusion)?;
    }
    Ok(exit)
}

async fn print_rehearsal(connection: &ConnectionArgs, args: &RollArgs) -> Result<Exit> {
    let cluster = read_live(connection, &read::PLANNED, &Name::default()).await?;
    let (nodes, options) = args.resolve(&cluster)?;
    let mut rehearsal = rehearse(&ClusterView::new(&cluster, Timestamp::now()), &nodes, &options);
    finding::address(&mut rehearsal.findings, &reader(connection), &cluster);
    print("Rehearsal", &rehearsal, args.output, |wide| render::rehearsal::text(&rehearsal, wide))?;
    // A real roll starts all the same, since a node autoscaler may add the nodes.
    Ok(if rehearsal.needs_room { Exit::Blocked } else { rehearsal.verdict.into() })
}

fn reader(connection: &ConnectionArgs) -> Reader {
    Reader::Terminal(Terminal { is_roll: true, ..connection.terminal() })
}

/// Runs the roll's commands, and tells the user how it goes.
struct RollObserver {
    shell: Shell,
    progress: Progress,
    reporter: Option<Reporter>,
}

impl Observer<Roll> for RollObserver {
    const TICK: Period = <Progress as Observer<Roll>>::TICK;

    fn stepped(&mut self, roll: &mut Roll, output: &Output, state: &State) {
        self.progress.tell_limit(roll.limit());
        self.progress.stepped(roll, output, state);
        if let Some(reporter) = &mut self.reporter {
            reporter.follow(self.progress.nodes(), output);
        }
        self.shell.keep_running(&output.commands);
    }

    async fn next_command_end(&mut self) -> (Command, CommandEnd) {
        self.shell.next_end().await
    }
}
