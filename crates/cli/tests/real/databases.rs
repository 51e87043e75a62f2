//! Hooks in real containers, and what a roll costs a real database.

use decant_sandbox::real::{Database, Program, shell_app};

use crate::support::*;

#[test]
fn a_roll_costs_etcd_one_election_and_no_write() {
    on_these_real_nodes(&["a", "b", "c"], |cluster| {
        let mut etcd = Database::start(cluster, Program::Etcd).unwrap();
        let writes = etcd.write_during(|| {
            let roll = "roll -l kubernetes.io/hostname!=@client --hooks --withdraw 2s -o json";
            assert_eq!(run(&cluster.scene, roll).exits(0).subjects("hooks-succeeded").len(), 3);
        });
        assert!(writes.acknowledged > 100, "{writes:?}");
        assert_eq!((writes.elections, writes.lost), (1, 0), "{writes:?}");
    });
}

#[test]
fn a_hook_that_goes_wrong_keeps_its_pod_and_one_that_a_kill_cuts_off_runs_again() {
    on_real_nodes(|cluster| {
        let scene = &cluster.scene;
        let containers = [("main", "exec sleep infinity"), ("helper", "touch /helper; exec sleep infinity")];
        let app = shell_app(App::stateful_set("db", 1), None, &containers);
        scene.cordon("b", true);
        scene.deploy(&[app.pod(json!({"terminationGracePeriodSeconds": 0}))]);
        scene.cordon("b", false);
        let pod = scene.get("pods/db-0");
        let set_hook = |script: &str, container: Option<&str>| {
            let hook = json!(["sh", "-c", script]).to_string();
            let annotations =
                json!({"decant.dev/before-eviction": hook, "decant.dev/hook-container": container});
            scene.patch("statefulsets/db", json!({"metadata": {"annotations": annotations}}));
        };
        let drain = "drain @a --hooks --downtime brief -o json";

        for (script, container, told) in [
            ("printf 'not \\033[2Jyet' >&2; exit 7", None, "exited with status 7: not [2Jyet"),
            ("sleep 600", None, "did not end within --ready-timeout"),
            ("yes", None, "wrote more than 1 MiB"),
            ("test -f /helper", None, "exited with status 1"),
            ("true", Some("absent"), "container absent is not valid"),
        ] {
            set_hook(script, container);
            let ran = run(scene, &format!("{drain} --ready-timeout 2s")).exits(3);
            let message = ran.finding("hook-failed", "blocking")["message"].to_string();
            assert!(message.contains(told), "{message}");
            let now = scene.get("pods/db-0");
            assert_eq!(now["metadata"]["uid"], pod["metadata"]["uid"]);
            assert!(
                is_ready(&now) && !now["metadata"]["annotations"].to_string().contains("decant.dev/"),
                "{now}"
            );
        }

        // Its first run hangs, and its second succeeds.
        set_hook("test -f /helper && if [ ! -f /ran ]; then touch /ran; sleep 600; fi", Some("helper"));
        let first = Running::start(decant(scene, drain));
        let has_run =
            || real_kubectl(scene, "exec -n @ db-0 -c helper -- test -f /ran").output().unwrap().status;
        wait_until("the hook to start", || has_run().success());
        drop(first);
        // This spares the wait for the dead process's intent to expire.
        scene.patch("pods/db-0", json!({"metadata": {"annotations": {"decant.dev/evicting": null}}}));
        let ran = run(scene, drain).exits(0);
        assert_eq!([ran.subjects("hooks-succeeded"), ran.subjects("evicted")], [["db-0"]; 2]);
    });
}
