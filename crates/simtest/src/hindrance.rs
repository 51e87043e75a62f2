//! What can keep an app's pods from coming back, or make their return cost someone else.

use std::sync::Arc;

use decant_fixtures::{Fixture, cpus, labels, meta};
use decant_model::labels::Labels;
use decant_model::objects::{
    Claim, ContainerFootprint, Footprint, Kind, Meta, Needs, Object, ObjectRef, Phase, Pod, Quota,
    Requirements, SecurityLevel, Service, Stored, Template, Trouble, Volume, Webhook, Webhooks, Workload,
};
use decant_model::quantity::{Quantity, Resources};
use decant_model::state::ClusterState;
use decant_model::{Name, keys};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hindrance {
    /// Its claim has been deleted, and its volume is not retained.
    TerminatingClaim,
    /// Its volume is in a zone where no node is.
    UnreachableVolume,
    /// Each pod's node selector names its node.
    PinnedToNode,
    /// Its template has been changed to ask for more than any node has.
    GrownTemplate,
    /// Its template has been changed to one that Pod Security refuses.
    ForbiddenTemplate,
    /// A webhook that must admit its pods has no pods of its own.
    WebhookDown,
    /// A quota has been lowered to nothing.
    NoQuota,
    /// It is `OrderedReady`, and its first member is failing.
    BrokenFirstMember,
    /// All its pods are on one node, and mount one ReadWriteOnce claim.
    SharedClaim,
    /// Its pods preempt the other apps'.
    HighPriority,
}

/// The objects of an app that a hindrance changes.
pub(crate) struct Parts {
    pub name: String,
    pub workload: Workload,
    pub pods: Vec<Pod>,
}

impl Hindrance {
    pub const ALL: [Self; 10] = [
        Self::TerminatingClaim,
        Self::UnreachableVolume,
        Self::PinnedToNode,
        Self::GrownTemplate,
        Self::ForbiddenTemplate,
        Self::WebhookDown,
        Self::NoQuota,
        Self::BrokenFirstMember,
        Self::SharedClaim,
        Self::HighPriority,
    ];

    pub fn random(rng: &mut Rng) -> Self {
        Self::ALL[rng.usize(..Self::ALL.len())]
    }

    /// Only a StatefulSet's template changes without a rollout.
    pub fn needs_stateful_set(self) -> bool {
        matches!(self, Self::GrownTemplate | Self::ForbiddenTemplate | Self::BrokenFirstMember)
    }

    /// Whether no new pod of the app can start on another node, whatever the drain does.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::BrokenFirstMember | Self::SharedClaim | Self::HighPriority)
    }

    pub(crate) fn install(self, mut app: Parts, cluster: &mut ClusterState) {
        let own = meta(&app.name, &app.name);
        match self {
            Self::TerminatingClaim => {
                let deleted = Meta { deleted: Some(decant_fixtures::NOW), ..own };
                app.mount(deleted, "ReadWriteMany", Labels::default(), cluster);
            }
            Self::UnreachableVolume => {
                let zone = Labels::from_iter([(keys::ZONES[0].0, "elsewhere")]);
                app.mount(own, "ReadWriteMany", zone, cluster);
            }
            Self::SharedClaim => app.mount(own, "ReadWriteOnce", Labels::default(), cluster),
            Self::PinnedToNode => app
                .edit_needs(|node, needs| needs.node_selector = Labels::from_iter([(keys::HOSTNAME, node)])),
            Self::GrownTemplate => app.change_template(1_000, SecurityLevel::Baseline),
            Self::ForbiddenTemplate => app.change_template(1, SecurityLevel::Privileged),
            Self::WebhookDown => install_webhook(&app.name, cluster),
            Self::NoQuota => {
                // A limit of the app's own, so that the quota holds no other app back.
                let resource = |name: String, amount| Resources::from_iter([(Name::from(name), amount)]);
                let counted = format!("limits.{}", app.name);
                let used = resource(counted.clone(), Quantity(1_000 * i64::from(app.workload.desired())));
                cluster.put(Quota {
                    meta: own,
                    hard: resource(counted, Quantity(0)),
                    used,
                    scopes: Vec::new(),
                });
                let limits = resource(app.name.clone(), Quantity::ONE);
                app.edit_needs(|_, needs| needs.limits = limits.clone());
            }
            Self::BrokenFirstMember => {
                app.workload.is_ordered = true;
                let first = &mut app.pods[0];
                first.phase = Phase::Running;
                first.ready_since = None;
                first.trouble = Some(Box::new(Trouble::Failing("CrashLoopBackOff".into())));
            }
            Self::HighPriority => app.edit_needs(|_, needs| {
                needs.priority = 1_000;
                needs.may_preempt = true;
            }),
        }
        cluster.put(app.workload);
        app.pods.into_iter().for_each(|pod| cluster.put(pod));
    }
}

impl Parts {
    /// `edit` also gets the pod's node.
    fn edit_needs(&mut self, edit: impl Fn(Name, &mut Needs)) {
        for pod in &mut self.pods {
            edit(pod.node_name(), Arc::make_mut(&mut pod.needs));
        }
    }

    fn mount(&mut self, claim: Meta, mode: &str, volume_labels: Labels, cluster: &mut ClusterState) {
        let name = claim.name.clone();
        let volume = Meta { name: name.clone(), uid: name.clone(), labels: volume_labels, ..Meta::default() };
        let claim = Claim {
            meta: claim,
            volume: Some(name.clone()),
            access_modes: vec![mode.into()],
            ..Claim::default()
        };
        cluster.put(Volume { meta: volume, claim: Some(claim.reference()), ..Volume::default() });
        cluster.put(claim);
        for pod in &mut self.pods {
            pod.claims = [name.clone()].into();
        }
    }

    fn change_template(&mut self, cpu_count: i64, level: SecurityLevel) {
        let resources = Requirements { requests: cpus(cpu_count), ..Requirements::default() };
        let containers = vec![ContainerFootprint { name: "main".into(), is_transient: false, resources }];
        let footprint = Footprint { containers, ..Footprint::default() };
        let needs = Needs { footprint, security_level: Some(level), ..Needs::default() };
        self.workload.template = Some(Arc::new(Template { needs, ..Template::default() }));
        self.workload.revision = Some("changed".into());
    }
}

fn install_webhook(app: &str, cluster: &mut ClusterState) {
    let name = format!("{app}-policy");
    let service =
        Service { meta: meta(&name, &name), selector: Some(labels(&name).into()), ..Service::default() };
    let webhook = Webhook {
        name: name.as_str().into(),
        service: Some(ObjectRef::new(Kind::Service.name(), &service.meta)),
        object_selector: labels(app).into(),
        ..Webhook::default()
    };
    let meta = Meta { namespace: Name::default(), ..service.meta.clone() };
    cluster.put(service);
    cluster.put(Object::from(Webhooks {
        meta,
        kind: Kind::ValidatingWebhooks,
        on_eviction: Vec::new(),
        on_pod_creation: vec![webhook],
    }));
}
