//! What a roll does to requests.

use crate::support::*;

#[test]
fn a_roll_that_reboots_one_node_and_empties_the_next_meanwhile_fails_no_request() {
    on_these_real_nodes(&["a", "b", "c", "d"], |cluster| {
        let apps = [
            web_app(App::deployment("one", 1).min_available(1), Exit::Abrupt),
            web_app(App::deployment("two", 2).max_unavailable(1).max_surge(2), Exit::Graceful),
            web_app(App::stateful_set("members", 2).max_unavailable(1), Exit::Abrupt),
        ];
        cluster.deploy_on(&["a", "b"], &apps);
        assert!(!cluster.scene.pods_on("b").is_empty());
        let load = cluster.load(&apps, REQUESTS_PER_SECOND);

        // Only this process can reach a node's programs, so the command asks it by way of a file.
        let requests = tempfile::tempdir().unwrap();
        let mut roll = decant(&cluster.scene, "roll @a @b --reboot -o json");
        roll.args(["--exec", r#"touch "$DECANT_NODE"; exit 255"#]).current_dir(requests.path());
        let running = Running::start(roll);
        for node in ["a", "b"] {
            wait_until("the command", || requests.path().join(cluster.scene.node_name(node)).exists());
            // The reboot itself takes less time than a pod's move.
            wait_until("b to be empty", || cluster.scene.pods_on("b").is_empty());
            cluster.reboot(node);
        }
        let ran = running.finish().exits(0);

        assert_none_failed(&cluster.scene, &load.stop(), 2_000);
        assert_eq!(ran.subjects("ahead"), [cluster.scene.node_name("b")]);
        assert_eq!(ran.subjects("rolled").len(), 2);
    });
}
