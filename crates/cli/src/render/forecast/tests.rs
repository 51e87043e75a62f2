use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_engine::roll::RollOptions;
use decant_fixtures::*;
use decant_model::Name;
use decant_model::objects::{EmptyDir, Node};
use decant_model::state::ClusterState;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use decant_sim::forecast::{Drainer, Forecast, ForecastOptions, Shortfall, forecast};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{html, markdown, text, words};

const NODES: [&str; 3] = ["a", "b", "c"];
const HOSTILE: [&str; 8] = [
    "<script>alert(1)</script>",
    "\"><img src=x onerror=alert(1)>",
    "a|b ` `` ``` \\| c\\",
    "[click](https://example.com) ![x](y) www.example.com",
    "**bold** _slanted_ ~~struck~~ &amp;",
    "line\n\n# heading\n- item\n```",
    "@team #12 :smile:",
    "\u{1b}[2J\u{202e}",
];

fn of(cluster: &ClusterState, drainer: Drainer) -> Forecast {
    let options = ForecastOptions::new(RollOptions::new(DrainOptions::default()));
    let options = ForecastOptions { drainer, plays: Some(1), ..options };
    forecast(&ClusterView::new(cluster, NOW), &NODES.map(Name::from), &options)
}

fn plain_text(forecast: &Forecast, wide: bool) -> String {
    anstream::adapter::strip_str(&text::report(forecast, wide)).to_string()
}

fn troubled_cluster() -> ClusterState {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &["a"]);
    cluster.deployment("search", &["b"]);
    cluster.deployment("frozen", &["a", "c"]);
    cluster.budget("frozen", "max 0");
    cluster.deployment("big", &NODES);
    for pod in ["big-0", "big-1", "big-2"] {
        cluster.edit_pod(pod, |pod| Arc::make_mut(&mut pod.needs).requests = cpus(3));
    }
    cluster
}

/// With this text wherever a cluster or a dump could put any.
fn with_text(text: &str) -> Forecast {
    let mut forecast = of(&troubled_cluster(), Drainer::Kubectl);
    for workload in &mut forecast.workloads {
        workload.workload.name = text.into();
        workload.workload.kind = text.into();
        workload.owner = text.into();
    }
    for finding in forecast.all_findings_mut() {
        finding.object.name = text.into();
        finding.message = text.to_owned();
        finding.remedy = Remedy::describe(&finding.object).note(text);
    }
    for node in &mut forecast.nodes {
        node.name = text.into();
    }
    forecast.namespace = Some(text.into());
    forecast.shortfall = vec![Shortfall { zone: text.into(), nodes: 1, like: text.into() }];
    forecast.assumptions[0].meaning = text.to_owned();
    forecast
}

#[test]
fn a_troubled_forecast_in_a_terminal_and_in_a_ticket() {
    let forecast = of(&troubled_cluster(), Drainer::Kubectl);
    insta::assert_snapshot!("terminal", plain_text(&forecast, false));
    insta::assert_snapshot!("ticket", markdown::report(&forecast, NOW));
}

#[test]
fn a_clean_forecast_fits_one_screen_however_many_workloads_there_are() {
    let mut cluster = cluster(&NODES);
    for number in 0..30 {
        let name = format!("app{number}");
        if number % 2 == 0 {
            cluster.deployment(&name, &NODES)
        } else {
            cluster.stateful_set(&name, &NODES)
        }
        cluster.budget(&name, "max 1");
    }
    for drainer in Drainer::ALL {
        let text = plain_text(&of(&cluster, drainer), false);
        assert!(text.starts_with("Ready: no workload") && text.lines().count() <= 22, "{text}");
    }
}

#[test]
fn a_node_that_blocks_is_counted_in_the_headline_and_the_comparison() {
    let mut cluster = cluster(&NODES);
    cluster.put(Node { ready: false, ..node("b") });
    assert!(plain_text(&of(&cluster, Drainer::Decant), false).starts_with("Blocked: 1 node would block"));
    assert_eq!(words::comparison_rows(&of(&cluster, Drainer::Kubectl))[2][..3], ["decant", "0", "1"]);
}

#[test]
fn a_cause_that_many_workloads_share_is_told_once() {
    let mut cluster = cluster(&NODES);
    for number in 0..16 {
        cluster.deployment(&format!("app{number}"), &["a"]);
    }
    let forecast = of(&cluster, Drainer::Kubectl);
    for report in
        [plain_text(&forecast, false), markdown::report(&forecast, NOW), html::report(&forecast, NOW)]
    {
        assert_eq!(report.matches("last-ready-pod").count(), 1, "{report}");
    }
}

#[test]
fn text_from_a_cluster_adds_nothing_to_the_structure_of_markdown() {
    let structure = |text: &str| {
        let report = markdown::report(&with_text(text), NOW);
        let markup = Parser::new_ext(&report, Options::all()).filter_map(|event| match event {
            Event::Text(words) => {
                assert!(!["@", "#", "://", "www.", ":smile:"].iter().any(|it| words.contains(it)), "{words}");
                None
            }
            Event::Code(_) | Event::End(_) => None,
            Event::Start(Tag::Heading { level, .. }) => Some(level.to_string()),
            other => Some(format!("{other:?}")),
        });
        markup.collect::<Vec<_>>()
    };
    for text in HOSTILE {
        assert_eq!(structure(text), structure("plain"), "{text}");
    }
}

#[test]
fn text_from_a_cluster_adds_no_element_or_attribute_to_the_page() {
    let markup =
        |text: &str| html::report(&with_text(text), NOW).replace(|c| !"<>\"\u{1b}\u{202e}".contains(c), "");
    for text in HOSTILE {
        assert_eq!(markup(text), markup("plain"), "{text}");
    }
    assert!(html::report(&with_text(HOSTILE[0]), NOW).contains("&lt;script&gt;alert(1)"));
}

#[test]
fn the_page_fetches_nothing() {
    let page = html::report(&of(&troubled_cluster(), Drainer::Kubectl), NOW);
    for reference in ["src=", "href=", "url(", "@import", "<script"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn the_page_names_blockers_before_its_timeline_and_leaves_out_what_is_accepted() {
    let mut cluster = troubled_cluster();
    cluster.deployment("scratch", &NODES);
    cluster.budget("scratch", "max 1");
    cluster.edit_pod("scratch-0", |pod| Arc::make_mut(&mut pod.needs).empty_dirs = vec![EmptyDir::default()]);
    let forecast = of(&cluster, Drainer::Kubectl);
    let page = html::report(&forecast, NOW);
    let (top, _) = page.split_once("<h2>Timeline").unwrap();
    let blocker = forecast.workloads.iter().find(|it| it.fate.blocks).unwrap();
    assert!(top.contains(&format!("<li><b>{}</b>", blocker.workload.path())), "{top}");
    assert!(top.contains("accepted, for 1 workload") && !page.contains("shop/scratch"), "{page}");
}
