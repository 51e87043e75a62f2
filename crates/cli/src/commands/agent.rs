//! `decant agent`: the loop around [`decant_engine::agent::step`], and the two things that it does to its machine.

use std::cell::Cell;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use decant_cluster::api::Api;
use decant_cluster::{dump, write};
use decant_engine::agent::{self, AgentStep, Machine};
use decant_engine::outcome::Outcome;
use decant_model::Name;
use decant_model::marks::{Declaration, RebootOrder};
use decant_model::objects::{Key, Kind, Node, Stored};
use decant_model::time::Timestamp;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use crate::args::{AgentArgs, ConnectionArgs, HostCommand};
use crate::exit::Exit;
use crate::log;
use crate::platform::{Signals, host};

/// Between two reads of its node. A kubelet renews its Lease as often.
const PAUSE: Duration = Duration::from_secs(10);
/// The same, while an order may come at any moment, or after a write has failed.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_COMMAND: Duration = Duration::from_secs(300);
/// As a shell has it.
const CANNOT_RUN: i32 = 127;

pub async fn run(connection: &ConnectionArgs, args: &AgentArgs) -> Result<Exit> {
    let mut signals = Signals::new()?;
    let api = connection.api().await?;
    let boot_id = dump::read_text(&args.boot_id_file)
        .map_err(|error| anyhow!("cannot read {}: {error}", args.boot_id_file.display()))?;
    let needs_reboot = Cell::new(read_sentinel(args).await?);
    let watch_sentinel = async {
        loop {
            sleep(args.period.0).await;
            needs_reboot.set(read_sentinel(args).await?);
        }
    };
    let follow_node = async {
        loop {
            let machine = Machine { boot_id: boot_id.trim().into(), needs_reboot: needs_reboot.get() };
            sleep(take_step(&api, args, &machine).await).await;
        }
    };
    tokio::select! {
        () = signals.any() => Ok(Exit::Done),
        failure = watch_sentinel => failure,
        never = follow_node => never,
    }
}

/// Returns how long to wait before the next.
async fn take_step(api: &Api, args: &AgentArgs, machine: &Machine) -> Duration {
    let key = Key { kind: Kind::Node, namespace: Name::default(), name: args.node.clone() };
    let object = api.object(&key).await.unwrap_or_else(|error| {
        warn!(%error, "cannot read the node");
        None
    });
    let Some(node) = object.as_ref().and_then(Node::within) else { return PAUSE };
    let (action, then_reboots) = match agent::step(node, machine, Timestamp::now()) {
        AgentStep::Wait if Declaration::on(node).is_some() => return SHORT_PAUSE,
        AgentStep::Wait => return PAUSE.min(args.period.0),
        AgentStep::Report(action) => (action, false),
        AgentStep::Reboot(action) => (action, true),
    };
    match write::alone(api, &action).await {
        Outcome::Done if then_reboots => {
            info!(boot_id = %machine.boot_id, "rebooting, as ordered");
            reboot(args).await.unwrap_or_else(|error| error!(%error, "the reboot may have failed"));
            // By then the order has expired, so it is followed once.
            return RebootOrder::LIFETIME.0;
        }
        Outcome::Done => info!(needs_reboot = machine.needs_reboot, "reported"),
        outcome => warn!(error = outcome.error(), "cannot write the node's condition"),
    }
    SHORT_PAUSE
}

async fn read_sentinel(args: &AgentArgs) -> Result<bool> {
    let Some(command) = &args.sentinel_command else {
        let file = &args.sentinel_file;
        return file.try_exists().map_err(|error| anyhow!("cannot look for {}: {error}", file.display()));
    };
    match run_on_host(command).await?.code() {
        Some(CANNOT_RUN) => bail!("--sentinel-command cannot be run"),
        code => Ok(code == Some(0)),
    }
}

async fn reboot(args: &AgentArgs) -> Result<()> {
    if let Some(signal) = args.reboot_signal {
        host::signal_init(signal)?;
    }
    if let Some(command) = &args.reboot_command {
        let status = run_on_host(command).await?;
        if !status.success() {
            bail!("--reboot-command ended with {status}");
        }
    }
    Ok(())
}

/// The image has no `nsenter`, and only a process with one thread can change its mount namespace, so this program
/// is started again to do that.
async fn run_on_host(HostCommand(words): &HostCommand) -> Result<ExitStatus> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(["on-host", "--"]).args(words).kill_on_drop(true);
    let status = timeout(LONGEST_COMMAND, command.status()).await;
    Ok(status.map_err(|_| anyhow!("{words:?} did not end within 5 minutes"))??)
}

pub fn exec_on_host(words: &[String]) -> ! {
    log::error(&format!("cannot run {words:?} on the host: {}", host::exec(words)));
    std::process::exit(CANNOT_RUN)
}
