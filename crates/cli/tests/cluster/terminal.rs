//! What a person sees.

use textwrap::core::display_width;

use crate::support::*;

const LONG_NAME: &str = "an-application-with-as-long-a-name-as-a-chart-gives";

#[test]
fn reports_fit_a_narrow_terminal_and_use_a_wide_one() {
    let scene = on_a(&[App::deployment(LONG_NAME, 1).max_unavailable(0)]);
    scene.cordon("a", true);
    let at_width = |line: &str, columns: usize| {
        let mut command = decant(&scene, line);
        command.env("COLUMNS", columns.to_string());
        Running::start(command).finish().stdout
    };
    let reports = [
        "plan @a",
        "plan --all",
        "status",
        "budgets -n @",
        "idle",
        "forecast @a --plays 1 --drainer kubectl",
        "explain",
    ];
    for line in reports {
        for columns in [70, 120] {
            let text = at_width(line, columns);
            // A command is not broken inside a word.
            let is_one_word = |line: &str| line.trim_end_matches('\\').split_whitespace().count() == 1;
            let overlong = text.lines().find(|line| display_width(line) > columns && !is_one_word(line));
            assert!(!text.is_empty() && overlong.is_none(), "{line} at {columns}:\n{text}");
        }
    }
    assert_mentions(at_width("budgets -n @", 120), "…");
    assert!(!at_width("budgets -n @", 200).contains('…'));
}

#[test]
fn a_drain_tells_each_workload_in_one_line_and_then_its_result_and_each_cause_once() {
    let drained = |flags: &str| {
        let apps = ["one", "two", "three"].map(|name| {
            with_empty_dirs(App::deployment(name, 3).max_surge(3).with_service(), &[("scratch", "")])
        });
        drain(&on_a(&apps), &format!("--delete-emptydir-data {flags}")).exits(0).stdout
    };
    let text = drained("-o table");
    let (log, ending) = text.split_once("\n\n").unwrap();
    assert_eq!(
        (log.lines().count(), log.matches("3 pods evicted, replaced first").count()),
        (5, 3),
        "{text}"
    );
    assert!(ending.starts_with("Done: ") && ending.lines().count() <= 7, "{text}");
    assert_eq!(ending.matches("pod-empty-dir").count(), 1, "{text}");

    let wide = drained("-o wide");
    assert_eq!(
        (wide.matches("starting its replacement").count(), wide.matches("pod-empty-dir").count()),
        (9, 9)
    );
}

#[test]
fn a_code_is_explained_as_a_report_or_an_event_spells_it() {
    let scene = Scene::shared();
    let text = run(&scene, "explain budget-zero").exits(0).stdout;
    assert!(text.starts_with("budget-zero\n") && text.contains("Remedy: "), "{text}");
    assert_eq!(run(&scene, "explain BudgetZero").exits(0).stdout, text);
    assert_mentions(run(&scene, "explain").exits(0).stdout, "volume-pinned");
    assert_mentions(run(&scene, "explain budget-nil").exits(2).stderr, "`decant explain` lists them");
}

#[test]
fn the_version_is_that_of_the_chart_and_needs_no_cluster() {
    let version = report(&Scene::shared(), "version --kubeconfig /nowhere", 0);
    let chart = std::fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap();
    assert_mentions(&chart, &format!("appVersion: {}\n", version["version"].as_str().unwrap()));
    assert_mentions(&chart, &format!(">={}.0", version["kubernetes"]["oldest"].as_str().unwrap()));
}
