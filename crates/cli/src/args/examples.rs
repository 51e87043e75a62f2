//! The examples at the end of each command's help, and in the reference.

use itertools::Itertools;

/// What it is for, and the line.
type Example = (&'static str, &'static str);

#[rustfmt::skip]
const EXAMPLES: &[(&str, &[Example])] = &[
    ("drain", &[
        ("Empty a node, starting each pod's replacement first", "decant drain node-1"),
        ("Two of a pool at a time, and say why", "decant drain -l pool=old --parallel 2 --reason 'new machine type'"),
        ("Unattended, though a single database has to restart", "decant drain node-1 --downtime brief"),
        ("In a script that was written for kubectl", "decant drain node-1 --delete-emptydir-data --downtime any -o kubectl"),
    ]),
    ("roll", &[
        ("Reboot every node, one at a time", r#"decant roll --all --reboot --exec 'ssh "$DECANT_NODE" sudo reboot'"#),
        ("Rehearse a faster roll", "decant roll --all --by topology.kubernetes.io/zone --parallel auto --dry-run"),
    ]),
    ("restore", &[
        ("Undo a drain, even one that was killed", "decant restore node-1"),
        ("End every move, and leave the cordons", "decant restore --all --keep-cordons"),
    ]),
    ("rebalance", &[
        ("Which spread constraints are broken", "decant rebalance -A --dry-run"),
        ("Give a Deployment its zones back", "decant rebalance web -n shop"),
    ]),
    ("cordon", &[("Keep new pods off a pool", "decant cordon -l pool=old")]),
    ("uncordon", &[("Give a node back", "decant uncordon node-1")]),
    ("plan", &[
        ("What a drain would do with each pod", "decant plan node-1 -o wide"),
        ("Which nodes of a dump would block", "decant plan --all -f cluster.json"),
    ]),
    ("forecast", &[
        ("A roll of every node", "decant forecast"),
        ("A cloud's own upgrade, as a page", "decant forecast --drainer kubectl --strategy replace -o html"),
        ("For a ticket, with a section for each team", "decant forecast --owner-label team -o markdown"),
        ("What a MaintenancePolicy would do", "decant forecast --policy reboots"),
    ]),
    ("status", &[("Why a drain is stuck, whoever runs it", "decant status")]),
    ("lint", &[
        ("A chart, before it is installed", "helm template ./chart | decant lint -f -"),
        ("A folder, for code scanning", "decant lint -f manifests --fail-on warning -o sarif"),
    ]),
    ("budgets", &[("What is wrong with any budget", "decant budgets -A")]),
    ("volumes", &[("The stranded claims of every namespace", "decant volumes -A")]),
    ("volumes recover", &[("See what replacing a claim would do", "decant volumes recover data-db-0 -n shop --dry-run")]),
    ("baseline", &[("Take all that runs now for add-ons", "decant baseline record")]),
    ("baseline record", &[("Replace the record", "decant baseline record --overwrite")]),
    ("baseline show", &[("The record, for a program", "decant baseline show -o json")]),
    ("baseline diff", &[("What has come or gone since", "decant baseline diff")]),
    ("idle", &[("Which nodes hold only add-ons", "decant idle")]),
    ("snapshot", &[("Save the cluster, to plan or forecast elsewhere", "decant snapshot > cluster.json")]),
    ("operator", &[("Hold evictions until their replacements serve", "decant operator --controllers gate --all-namespaces")]),
    ("agent", &[("As the chart runs it, on a host with systemd", "decant agent --node node-1 --reboot-signal 39")]),
    ("crds", &[("Bring them up to date, before a helm upgrade", "decant crds | kubectl apply --server-side --force-conflicts -f -")]),
    ("explain", &[("The code of a finding", "decant explain budget-zero")]),
    ("version", &[("For a program", "decant version -o json")]),
    ("completion", &[
        ("For `decant`, in bash", "decant completion bash > ~/.local/share/bash-completion/completions/decant"),
        ("For `kubectl decant`; make it executable", "kubectl decant completion kubectl > ~/.local/bin/kubectl_complete-decant"),
    ]),
];

/// `path` names the command, without the program.
pub(super) fn add_to(command: clap::Command, path: &str) -> clap::Command {
    let command = command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        add_to(inner, path.trim_start())
    });
    let Some((_, examples)) = EXAMPLES.iter().find(|(name, _)| *name == path) else { return command };
    let lines = examples.iter().map(|(purpose, line)| format!("  # {purpose}\n  {line}")).join("\n");
    command.after_help(format!("Examples:\n{lines}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::commands::Cli;

    fn definition() -> clap::Command {
        add_to(<Cli as clap::CommandFactory>::command(), "")
    }

    #[test]
    fn every_command_has_examples() {
        let root = definition();
        let commands = root.get_subcommands().flat_map(|it| std::iter::once(it).chain(it.get_subcommands()));
        let bare = commands
            .filter(|it| !it.is_hide_set() && it.get_after_help().is_none())
            .map(clap::Command::get_name);
        assert_eq!(bare.collect_vec(), [""; 0]);
    }

    #[test]
    fn every_example_is_a_valid_use_of_its_command() {
        for (path, examples) in EXAMPLES {
            for (_, line) in *examples {
                let words = shlex::split(line).unwrap();
                let own = words.iter().skip_while(|word| *word != "decant");
                let own = own.take_while(|word| !["|", ">"].contains(&word.as_str())).collect_vec();
                assert!(own[1..].iter().join(" ").starts_with(path), "{line}");
                definition().try_get_matches_from(own).unwrap_or_else(|error| panic!("{line}: {error}"));
            }
        }
    }
}
