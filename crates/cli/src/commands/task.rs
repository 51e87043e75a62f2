//! What the commands that move pods share: their mirror, their progress, and how a signal ends them.

use anyhow::{Result, bail};
use decant_cluster::access::AccessError;
use decant_cluster::mirror::Mirror;
use decant_cluster::run_loop::Observer;
use decant_cluster::{run_loop, scope};
use decant_engine::drain::{Conclusion, Task};
use decant_model::marks::DrainedBy;
use decant_model::objects::Kind;
use decant_model::state::Scope;
use decant_rules::remedy::Reader;
use tokio::sync::oneshot;

use super::audit::Recorder;
use crate::args::{ConnectionArgs, Format};
use crate::exit::Exit;
use crate::platform::Signals;
use crate::render::progress::Progress;

pub(super) fn progress(format: Format, reader: Reader) -> Result<Progress> {
    if format == Format::Yaml {
        bail!("events come as text or with -o json; -o yaml is for reports, such as --dry-run");
    }
    Ok(Progress::new(format, reader))
}

pub(super) async fn mirror_nodes(connection: &ConnectionArgs) -> Result<Mirror> {
    let mirror = Mirror::new(connection.api().await?);
    match scope::require(&mirror, [(Kind::Node, Scope::All)].into()).await {
        Ok(()) => Ok(mirror),
        Err(missing @ AccessError::Missing(_)) => bail!(
            "{missing}. Decant watches the nodes, their pods, and those pods' owners, budgets, Services and volumes; docs/reference/permissions.md has the list"
        ),
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn run(
    mirror: &Mirror,
    task: impl Task,
    drained_by: &DrainedBy,
    mut progress: Progress,
) -> Result<Exit> {
    let reader = progress.reader().clone();
    let notice = progress.notice();
    let conclusion = run_until_interrupted(mirror, task, drained_by, &mut progress, &reader, notice).await?;
    let nodes = progress.nodes().to_vec();
    let exit = conclusion.result.into();
    mirror.read(|state| progress.conclude(&nodes, conclusion, &state.cluster));
    Ok(exit)
}

/// `notice` says something on standard error.
pub(super) async fn run_until_interrupted<T: Task>(
    mirror: &Mirror,
    task: T,
    drained_by: &DrainedBy,
    observer: &mut impl Observer<T>,
    reader: &Reader,
    notice: impl Fn(&str) + Clone + Send + 'static,
) -> Result<Conclusion> {
    let mut signals = Signals::new()?;
    let mut recorder = Recorder::start(mirror.api(), drained_by, observer, notice.clone());
    let (first_signal, interrupted) = oneshot::channel();
    let restore = reader.decant("restore --all");
    let announcement = if matches!(reader, Reader::Terminal(terminal) if terminal.is_roll) {
        "Interrupted: no further node starts, and a command that has begun runs to its end. Interrupt again to end that too.".to_owned()
    } else {
        format!("Interrupted: ending the moves in flight. Interrupt again to leave them to `{restore}`.")
    };
    let second_signal = async {
        signals.any().await;
        notice(&announcement);
        let _ = first_signal.send(());
        signals.interrupt().await;
    };
    let interrupt = async { drop(interrupted.await) };
    let work = async {
        let task = run_loop::run(mirror, task, &[], &mut recorder, interrupt).await;
        let conclusion = task.conclusion()?;
        mirror.read(|state| recorder.tell_unfinished(&conclusion, &state.cluster));
        recorder.finish().await;
        Some(conclusion)
    };
    let finished = tokio::select! {
        conclusion = work => conclusion,
        () = second_signal => None,
    };
    Ok(finished.unwrap_or_else(Conclusion::interrupted))
}
