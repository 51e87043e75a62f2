//! Three nodes to roll. The commands only take notes, and the test plays the machines.

use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

pub const NODES: [&str; 3] = ["a", "b", "c"];
pub const NOTE: &str = r#"echo "$DECANT_NODE" >>turns"#;
/// Notes its node, and ends once the test has made the file `go`, or is over.
pub const HANGS: &str =
    r#"echo "$DECANT_NODE" >>turns; while test -d "$PWD" && ! test -e go; do sleep 0.1; done"#;

pub struct Pool {
    pub scene: Scene,
    /// Where the commands run.
    pub folder: TempDir,
    /// A node that has pods goes first only if it is named first.
    which: &'static str,
}

impl Pool {
    /// The apps run on `a`.
    pub fn new(apps: &[App]) -> Self {
        let scene = on_a(apps);
        scene.add_node("c");
        let which = if apps.is_empty() { "-l pool=@" } else { "@a @b @c" };
        Self { scene, folder: tempfile::tempdir().unwrap(), which }
    }

    /// `flags` also says which nodes.
    pub fn command(&self, flags: &str, commands: &[&str]) -> Command {
        let mut command = decant(&self.scene, &format!("roll --settle 100ms --withdraw 100ms {flags}"));
        command.args(commands).current_dir(self.folder.path());
        command
    }

    pub fn roll(&self, flags: &str, commands: &[&str]) -> Running {
        Running::start(self.command(&format!("{} {flags}", self.which), commands))
    }

    pub fn turns(&self) -> Vec<String> {
        let notes = std::fs::read_to_string(self.folder.path().join("turns")).unwrap_or_default();
        notes.lines().map(|node| node.replace(&self.scene.node_name(""), "")).collect()
    }

    #[track_caller]
    pub fn await_turns(&self, expected: &[&str]) {
        wait_until("the next turn", || self.turns().len() >= expected.len());
        assert_eq!(self.turns(), expected);
    }

    pub fn touch(&self, name: &str) {
        std::fs::write(self.folder.path().join(name), "").unwrap();
    }

    pub fn cordoned(&self) -> Vec<&str> {
        NODES.into_iter().filter(|node| is_cordoned(&self.scene, node)).collect()
    }

    #[track_caller]
    pub fn assert_unmarked(&self) {
        for node in NODES.map(|node| self.scene.client.get(&self.scene.node_path(node))) {
            let marks = json!([node["spec"], node["metadata"]["annotations"]]).to_string();
            assert!(!marks.contains("decant") && !marks.contains("\"unschedulable\""), "{marks}");
        }
    }
}
