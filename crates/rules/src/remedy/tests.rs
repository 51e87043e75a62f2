use decant_model::objects::{Kind, ObjectRef};
use std::sync::Arc;

use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Owner, Workload};
use decant_model::policy::Downtime;

use super::reader::{Reader, Terminal};
use super::setting::Setting;
use super::step::Remedy;

fn plugin() -> Reader {
    let words = |line: &str| line.split(' ').map(str::to_owned).collect();
    Reader::Terminal(Terminal {
        is_roll: false,
        program: "kubectl decant".to_owned(),
        connection: words("--context=prod"),
        drain: Some(words("drain a b --context prod --pod-selector app!=db")),
    })
}

fn web() -> Workload {
    workload("Deployment", "web", "web", 1)
}

#[test]
fn a_setting_is_a_flag_a_field_or_a_chart_value() {
    let remedy = Remedy::set([Setting::Downtime(Downtime::Any)]).naming("or set", Setting::Force);
    for (reader, expected) in [
        (plugin(), "--downtime=any  # add this to your command; or set --force"),
        (
            Reader::Resource(ObjectRef::cluster_wide(Kind::NodeDrain, &"pool".into())),
            r#"kubectl patch nodedrain/pool --type=merge -p '{"spec":{"downtime":"any"}}'  # or set spec.force: true"#,
        ),
        (
            Reader::Operator,
            "# set the chart value policy.downtime=any; or set the chart value policy.force=true",
        ),
    ] {
        let addressed = remedy.addressed(&reader, &cluster(&[]));
        assert_eq!(addressed.to_string(), expected);
        assert_eq!(addressed.addressed(&Reader::Operator, &cluster(&[])), addressed);
    }
}

#[test]
fn a_command_keeps_the_programs_name_and_the_users_flags() {
    for (remedy, expected) in [
        (Remedy::drain_again("a"), "kubectl decant drain a b --context prod --pod-selector 'app!=db'"),
        (Remedy::decant("restore a"), "kubectl decant restore a --context=prod"),
        (Remedy::describe(&web().reference()), "kubectl --context=prod -n shop describe deployment/web"),
    ] {
        assert_eq!(remedy.addressed(&plugin(), &cluster(&[])).to_string(), expected);
    }
}

#[test]
fn a_change_says_where_it_belongs() {
    let helm = (keys::HELM_RELEASE, "shop");
    let argo = (keys::ARGO_TRACKING_ID, "store:apps/Deployment:shop/web");
    for (labels, annotations, expected) in [
        (&[][..], &[helm][..], "Helm manages it, so a lasting change belongs in the values of release shop"),
        (&[(keys::MANAGED_BY, "Helm")], &[], "in its chart's values"),
        (&[(keys::MANAGED_BY, "Helm")], &[argo], "in the source of Application store"),
        (&[(keys::FLUX_HELM_RELEASE, "store")], &[helm], "in the values of HelmRelease store"),
        (&[(keys::FLUX_KUSTOMIZATION, "apps")], &[], "in the source of Kustomization apps"),
        (&[], &[], "decant.dev/surge=always"),
    ] {
        let mut web = web();
        web.meta.labels = labels.iter().copied().collect();
        web.meta.annotations = annotations.iter().copied().collect();
        let remedy = Remedy::annotate(&web.reference(), keys::SURGE, "always");
        let mut cluster = cluster(&[]);
        cluster.put(web);
        let line = remedy.addressed(&Reader::Operator, &cluster).to_string();
        assert!(line.starts_with("kubectl -n shop annotate") && line.ends_with(expected), "{line}");
    }
}

#[test]
fn what_an_operator_makes_is_changed_through_its_resource() {
    let mut web = web();
    web.meta.labels = Labels::from_iter([(keys::MANAGED_BY, "Helm")]);
    web.meta.controller =
        Some(Arc::new(Owner { kind: "Shop".into(), name: "main".into(), ..Owner::default() }));
    let remedy = Remedy::annotate(&web.reference(), keys::SURGE, "always");
    let mut cluster = cluster(&[]);
    cluster.put(web);
    assert_eq!(remedy.addressed(&Reader::Operator, &cluster).parts().0, "kubectl -n shop edit shop/main");
}

#[test]
fn a_name_cannot_end_a_comment_or_start_a_command() {
    let mut object = web().reference();
    object.name = "a;$(b)".into();
    let line = Remedy::describe(&object).note("first\nrm -r data").to_string();
    assert_eq!(line, "kubectl -n shop describe 'deployment/a;$(b)'  # first rm -r data");
}
