//! A roll's command that has begun: what ends it, and what does not.

use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::roll_pool::*;
use crate::support::*;

fn hangs_and_says_so() -> String {
    format!("{HANGS}; echo finished >>turns")
}

#[test]
fn a_resume_waits_for_the_command_that_a_kill_has_left_running() {
    let pool = Pool::new(&[]);
    let exec = format!("{HANGS}; echo still printing; echo finished >>turns");
    let killed = pool.roll("", &["--exec", &exec]);
    pool.await_turns(&["a"]);
    drop(killed);

    // By then the killed roll's lease has run out, and only its command's lock is left to tell of it.
    let running = pool.roll("", &["--exec", &exec]);
    wait_until("the lease to run out", || {
        let node = pool.scene.client.get(&pool.scene.node_path("a"));
        let declaration: Value =
            serde_json::from_str(node["metadata"]["annotations"]["decant.dev/down"].as_str().unwrap())
                .unwrap();
        declaration["commandUntil"].as_str().is_none_or(|until| until < time_now().as_str())
    });
    allow_time_for(Duration::from_secs(2), || pool.turns().len() > 1);
    assert_eq!((pool.turns(), pool.cordoned()), (vec!["a".to_owned()], vec!["a"]));

    pool.touch("go");
    running.finish().exits(0);
    assert_eq!(pool.turns(), ["a", "finished", "a", "finished", "b", "finished", "c", "finished"]);
    pool.assert_unmarked();
}

#[test]
fn after_a_kill_a_command_is_not_repeated_if_the_boot_id_shows_that_it_finished() {
    let pool = Pool::new(&[]);
    let killed = pool.roll("--reboot", &["--exec", HANGS]);
    pool.await_turns(&["a"]);
    drop(killed);
    pool.touch("go");
    pool.scene.report_node("a", true, "second");

    let _running = pool.roll("--reboot", &["--exec", HANGS]);
    pool.await_turns(&["a", "b"]);
    assert_eq!(pool.cordoned(), ["b"]);
}

#[test]
fn an_interrupt_waits_for_the_command_and_starts_no_further_node() {
    let pool = Pool::new(&[]);
    let running = pool.roll("", &["--exec", &hangs_and_says_so()]);
    pool.await_turns(&["a"]);
    running.signal(Signal::INT);
    allow_time_for(Duration::from_secs(1), || pool.turns().len() > 1);
    pool.touch("go");
    assert_mentions(running.finish().exits(130).stdout, "The same command goes on");
    assert_eq!(pool.turns(), ["a", "finished"]);

    pool.roll("", &["--exec", &hangs_and_says_so()]).finish().exits(0);
    assert_eq!(pool.turns(), ["a", "finished", "b", "finished", "c", "finished"]);
}

#[test]
fn a_second_interrupt_ends_the_command_and_leaves_its_node_cordoned() {
    let pool = Pool::new(&[]);
    let exec = format!("trap 'echo ended >>turns' TERM; echo $$ >pid; {NOTE}; sleep 50; sleep 50");
    let running = pool.roll("", &["--exec", &exec]);
    pool.await_turns(&["a"]);
    // Two signals in quick succession can arrive as one.
    wait_until("the command to be ended", || {
        running.signal(Signal::INT);
        pool.turns().len() > 1
    });
    assert_mentions(running.finish().exits(130).stdout, "The same command goes on");
    assert_eq!(pool.turns(), ["a", "ended"]);
    // It took no notice of SIGTERM.
    let pid = std::fs::read_to_string(pool.folder.path().join("pid")).unwrap();
    let is_alive = || std::fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|it| !it.is_empty());
    allow_time_for(Duration::from_secs(10), || !is_alive());
    assert!(!is_alive());
    assert_eq!(pool.cordoned(), ["a"]);
}

#[test]
fn the_timeout_lets_the_command_run_to_its_end() {
    let pool = Pool::new(&[]);
    let running =
        pool.roll("--timeout 5s -o json", &["--exec", &format!("{NOTE}; sleep 6; echo finished >>turns")]);
    running.finish().exits(3).finding("timed-out", "blocking");
    assert_eq!(pool.turns(), ["a", "finished"]);
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let pool = Pool::new(&[]);
    let roll = pool.command("-l pool=@", &["--exec", HANGS]);
    let mut nohup = Command::new("nohup");
    nohup.arg(roll.get_program()).args(roll.get_args()).current_dir(pool.folder.path());
    nohup.envs(roll.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let running = Running::start(nohup);
    pool.await_turns(&["a"]);
    running.signal(Signal::HUP);
    pool.touch("go");
    running.finish().exits(0);
    assert_eq!(pool.turns(), NODES);
}

#[test]
fn deadlines_and_signals_hold_though_nobody_reads_the_output() {
    let floods = format!("seq 200000; {HANGS}");
    for (flags, signal, code) in [("--node-timeout 3s", None, 3), ("--reboot", Some(Signal::TERM), 130)] {
        let pool = Pool::new(&[]);
        let mut roll = pool.command(&format!("-l pool=@ {flags}"), &["--exec", &floods]);
        let mut child = roll.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        pool.await_turns(&["a"]);
        if let Some(signal) = signal {
            pool.touch("go");
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
        assert_eq!(wait_for("decant to exit", || child.try_wait().unwrap()).code(), Some(code));
    }
}

#[test]
fn a_second_roll_that_names_a_queued_node_takes_only_that_one() {
    let pool = Pool::new(&[]);
    let first = pool.roll("-o json", &["--exec", &hangs_and_says_so()]);
    pool.await_turns(&["a"]);
    Running::start(pool.command("@c", &["--exec", "echo other >>turns"])).finish().exits(0);

    pool.touch("go");
    let ran = first.finish().exits(0);
    assert_mentions(&ran.finding("node-left-out", "warning")["message"], "another roll has taken it");
    assert_eq!(pool.turns(), ["a", "other", "finished", "b", "finished"]);
    pool.assert_unmarked();
}
