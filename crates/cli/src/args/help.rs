//! Which flags `-h` shows, and under which heading `--help` shows the rest.

use clap::{Arg, Command};

/// The flags that most people need. A command that is not listed has few, and shows them all.
#[rustfmt::skip]
const COMMON: &[(&str, &[&str])] = &[
    ("drain", &["selector", "parallel", "downtime", "until", "delete-emptydir-data", "force", "timeout", "dry-run"]),
    ("roll", &["selector", "all", "exec", "reboot", "check", "by", "parallel", "downtime", "dry-run"]),
    ("plan", &["selector", "all", "filename", "output", "downtime", "delete-emptydir-data", "force"]),
    ("forecast", &["selector", "policy", "filename", "output", "drainer", "strategy", "parallel", "node-time"]),
    ("rebalance", &["all-namespaces", "dry-run", "output"]),
    ("operator", &["controllers", "all-namespaces", "observe", "downtime", "ready-timeout", "notify-url-file"]),
];

/// A flag that is not listed keeps the heading that it was defined with.
#[rustfmt::skip]
const HEADINGS: &[(&str, &[&str])] = &[
    ("Pace", &["by", "parallel", "ahead", "soak", "window", "max-extra-pods"]),
    ("What may be lost", &["downtime", "until", "allow-zero-budgets", "force", "delete-emptydir-data", "disable-eviction"]),
    ("Which pods go when", &["pod-selector", "wait-for", "last", "hooks", "ignore-daemonsets"]),
    ("Traffic", &["settle", "withdraw", "grace-period", "exclude-from-load-balancers", "load-balancer-delay"]),
    ("Time limits", &[
        "timeout", "ready-timeout", "room-timeout", "wait-timeout", "node-timeout", "skip-wait-for-delete-timeout",
        "deadline", "on-deadline", "taint-deadline",
    ]),
    ("Gate", &["gate-addr", "gate-url", "gate-certificate-lifetime"]),
    ("Idle nodes", &["idle-selector", "idle-after", "idle-min-nodes"]),
    ("Stranded volumes", &["volume-grace", "volume-recoveries-per-hour"]),
];

pub(super) fn arrange(root: Command) -> Command {
    // The connection flags belong to the root, and every command inherits them.
    root.mut_args(|arg| arg.hide_short_help(true)).mut_subcommands(|command| {
        match COMMON.iter().find(|(name, _)| *name == command.get_name()) {
            Some((_, common)) => command.mut_args(|arg| place(arg, common)),
            None => command,
        }
    })
}

fn place(arg: Arg, common: &[&str]) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    if common.contains(&long) {
        return arg.help_heading(None);
    }
    match HEADINGS.iter().find(|(_, flags)| flags.contains(&long)) {
        Some((heading, _)) => arg.help_heading(*heading).hide_short_help(true),
        None => arg.hide_short_help(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A screen has 24.
    const MOST_LINES: usize = 36;

    fn all_commands() -> Vec<Command> {
        let mut root = crate::command().term_width(100);
        root.build();
        let commands = root.get_subcommands().flat_map(|it| std::iter::once(it).chain(it.get_subcommands()));
        commands.chain([&root]).cloned().collect()
    }

    #[test]
    fn short_help_fits_a_screen_and_a_half() {
        for mut command in all_commands() {
            let help = command.render_help().to_string();
            assert!(help.lines().count() <= MOST_LINES, "{help}");
        }
    }

    #[test]
    fn every_flag_that_is_listed_exists() {
        let commands = all_commands();
        let has =
            |command: &Command, flag: &str| command.get_arguments().any(|it| it.get_long() == Some(flag));
        for (name, flags) in COMMON {
            let command = commands.iter().find(|it| it.get_name() == *name).unwrap();
            flags.iter().for_each(|flag| assert!(has(command, flag), "{name} --{flag}"));
        }
        for flag in HEADINGS.iter().flat_map(|(_, flags)| *flags) {
            assert!(commands.iter().any(|command| has(command, flag)), "--{flag}");
        }
    }
}
