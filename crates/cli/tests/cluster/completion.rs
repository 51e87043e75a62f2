//! Tab, in bash and through kubectl.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn with_decant_on_path(mut command: Command) -> Command {
    let folder = Path::new(DECANT).parent().unwrap().display();
    command.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    command
}

/// What the function that the script registers offers for the last word.
fn in_bash(scene: &Scene, words: &[&str]) -> Vec<String> {
    let script = r#"
        source <(decant completion bash)
        COMP_LINE="decant $*"
        COMP_POINT=${#COMP_LINE}
        _decant decant "${COMP_LINE##*[ =:]}"
        printf '%s\n' "${COMPREPLY[@]}"
    "#;
    let mut bash = with_decant_on_path(scene.sandbox.command("bash"));
    succeed(bash.args(["-c", script, "bash"]).args(words)).split_whitespace().map(str::to_owned).collect()
}

fn through_kubectl(scene: &Scene, words: &[&str]) -> Vec<String> {
    let text =
        succeed(with_decant_on_path(scene.sandbox.kubectl()).args(["__complete", "decant"]).args(words));
    let values = text.strip_suffix(":4\n").unwrap_or_else(|| panic!("{text}"));
    values.lines().filter_map(|line| line.split('\t').next()).map(str::to_owned).collect()
}

#[test]
fn commands_flags_values_and_names_are_completed() {
    let scene = Scene::new(Sandbox::shared(), "completed");
    scene.add_node("a");
    scene.add_node("b");
    let context = succeed(scene.sandbox.kubectl().args(["config", "current-context"]));
    let cases: [(&[&str], &[&str]); 10] = [
        (&["fore"], &["forecast"]),
        (&["drain", "--downt"], &["--downtime"]),
        (&["drain", "--downtime", ""], &["never", "brief", "any"]),
        (&["drain", "--until=e"], &["empty"]),
        (&["forecast", "--strategy", "r"], &["replace"]),
        (&["explain", "budget-z"], &["budget-zero"]),
        (&["drain", "completed-"], &["completed-a", "completed-b"]),
        (&["budgets", "-n", "comple"], &["completed"]),
        (&["plan", "--context", ""], &[context.trim()]),
        // The nodes come from the cluster that the line names.
        (&["--context", "nowhere", "drain", "completed-"], &[]),
    ];
    for (words, expected) in cases {
        assert_eq!(in_bash(&scene, words), expected, "{words:?}");
        if !words[0].starts_with('-') {
            assert_eq!(through_kubectl(&scene, words), expected, "kubectl decant {words:?}");
        }
    }
}

#[test]
fn the_plugin_runs_the_one_program_and_spells_remedies_as_it_was_called() {
    let scene = Scene::shared();
    scene.add_node("a");
    let output =
        with_decant_on_path(scene.sandbox.kubectl()).args(["decant", "plan", "--all"]).output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stdout), "`kubectl decant plan NODE`");
}
