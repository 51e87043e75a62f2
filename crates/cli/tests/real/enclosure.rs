//! What real nodes may do to the machine: nothing.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

const ROLE: &str = "DECANT_TEST_VICTIM";

fn settings() -> Vec<String> {
    let names = ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward"];
    let sysctls = names.map(|name| Path::new("/proc/sys").join(name));
    let files = sysctls.iter().map(PathBuf::as_path).chain([Path::new("/proc/self/mounts")]);
    let links = succeed(Command::new("ip").args(["-brief", "link"]));
    files.map(|file| std::fs::read_to_string(file).unwrap()).chain([links]).collect()
}

/// The folder and the cgroups of an enclosure. A cgroup cannot go while it holds a process.
fn traces_of(folder: &Path) -> String {
    let mut find = Command::new("find");
    find.args(["/sys/fs/cgroup".as_ref(), folder.parent().unwrap()]).args(["-maxdepth", "6", "-name"]);
    String::from_utf8(find.arg(folder.file_name().unwrap()).arg("-prune").output().unwrap().stdout).unwrap()
}

/// The test starts itself again, as the process that it then kills.
#[test]
fn it_has_no_route_out_and_leaves_nothing_behind_when_killed() {
    if std::env::var_os(ROLE).is_some() {
        return on_real_nodes(|cluster| {
            cluster.deploy_on_a(&[web_app(App::deployment("web", 1), Exit::Abrupt)]);
            let routes = succeed(Command::new("ip").arg("route"));
            assert!(routes.lines().all(|route| route.starts_with("10.")), "{routes}");
            println!("\nrunning in {}", std::env::temp_dir().display());
            wait_until("the kill", || false);
        });
    }
    let before = settings();
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["leaves_nothing_behind", "--nocapture"]).env(ROLE, "1").stdout(Stdio::piped());
    let mut victim = victim.spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
    let folder = lines.find_map(|line| line.strip_prefix("running in ").map(PathBuf::from)).unwrap();
    assert!(traces_of(&folder).contains("/sys/fs/cgroup/"));
    assert_eq!(settings(), before);

    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_until("its traces to go", || traces_of(&folder).is_empty());
    assert_eq!(settings(), before);
}
