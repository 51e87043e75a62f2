//! The values that are offered for a flag, from the cluster that the line so far names.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, Command, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use decant_cluster::connect::entry_names;
use decant_cluster::read;
use decant_model::Name;
use decant_model::objects::{Kind, Node};
use decant_model::state::ClusterState;
use decant_rules::finding::Code;
use itertools::Itertools;

use crate::args::{self, ConnectionArgs};

/// A cluster that is out of reach must not hang the shell.
const PATIENCE: Duration = Duration::from_secs(3);

type Source = fn(&ConnectionArgs) -> Option<Vec<String>>;

/// By the argument's ID.
const SOURCES: [(&str, Source); 10] = [
    ("nodes", |connection| names(connection, Kind::Node)),
    ("namespace", |connection| names(connection, Kind::Namespace)),
    ("by", node_label_keys),
    ("context", |connection| Some(entry_names(&connection.flags()).ok()?.contexts)),
    ("cluster", |connection| Some(entry_names(&connection.flags()).ok()?.clusters)),
    ("user", |connection| Some(entry_names(&connection.flags()).ok()?.users)),
    ("code", |_| Some(Code::ALL.iter().map(Code::to_string).collect())),
    ("downtime", |_| words("never brief any")),
    ("until", |_| words("empty replaced")),
    ("on_deadline", |_| words("evict delete")),
];

pub(super) fn add_to(command: Command, line: &[OsString]) -> Command {
    let with_source = |arg: Arg| {
        let Some(&(_, source)) = SOURCES.iter().find(|(id, _)| arg.get_id() == id) else { return arg };
        let line = line.to_vec();
        arg.add(ArgValueCandidates::new(move || candidates(source, &line).unwrap_or_default()))
    };
    command.mut_args(with_source).mut_subcommands(|inner| add_to(inner, line))
}

fn candidates(source: Source, line: &[OsString]) -> Option<Vec<CompletionCandidate>> {
    // A shell evaluates what it is offered, and a kubeconfig's names can be anything.
    let is_safe = |value: &String| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    Some(source(&connection(line)?)?.into_iter().filter(is_safe).map(CompletionCandidate::new).collect())
}

/// From the connection flags alone, since the rest of the line is not finished.
fn connection(line: &[OsString]) -> Option<ConnectionArgs> {
    let root = args::definition();
    let is_global = |name: &str| {
        root.get_arguments().any(|arg| arg.get_long() == Some(name) && arg.get_id() != "namespace")
    };
    let mut flags = vec!["decant".to_owned()];
    let mut words = line.iter().filter_map(|word| word.to_str());
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else { continue };
        if flag.split_once('=').is_some_and(|(name, _)| is_global(name)) {
            flags.push(word.to_owned());
        } else if is_global(flag) {
            let is_switch =
                root.get_arguments().any(|arg| arg.get_long() == Some(flag) && arg.is_require_equals_set());
            flags.extend(if is_switch {
                Some(word.to_owned())
            } else {
                words.next().map(|value| format!("{word}={value}"))
            });
        }
    }
    flags.push("version".to_owned());
    ConnectionArgs::from_arg_matches(&root.try_get_matches_from(flags).ok()?).ok()
}

fn words(all: &str) -> Option<Vec<String>> {
    Some(all.split(' ').map(str::to_owned).collect())
}

fn names(connection: &ConnectionArgs, kind: Kind) -> Option<Vec<String>> {
    Some(list(connection, kind)?.objects(kind).map(|object| object.meta().name.to_string()).collect())
}

fn node_label_keys(connection: &ConnectionArgs) -> Option<Vec<String>> {
    let cluster = list(connection, Kind::Node)?;
    let keys = cluster.all::<Node>().flat_map(|node| node.meta.labels.iter()).map(|(key, _)| key);
    Some(keys.sorted().dedup().map(Name::to_string).collect())
}

fn list(connection: &ConnectionArgs, kind: Kind) -> Option<ClusterState> {
    let read = async { read::once(&connection.api().await.ok()?, &[kind], &Name::default()).await.ok() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    let cluster = runtime.block_on(async { tokio::time::timeout(PATIENCE, read).await });
    runtime.shutdown_background();
    cluster.ok()?
}
