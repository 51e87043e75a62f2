//! What each node offers, worked out once for all the pods that ask.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::{neighbours, spread};
use crate::Name;
use crate::cluster::Cluster;
use crate::model::{HostPort, Needs, Node, Phase, Pod};
use crate::quantity::{Quantity, Resources};

pub(crate) struct Capacity<'a> {
    cluster: &'a Cluster,
    nodes: OnceCell<Vec<&'a Node>>,
    loads: RefCell<HashMap<&'a Name, Rc<Load>>>,
    /// By the address of the needs, which equal pods share.
    shortlists: RefCell<HashMap<*const Needs, Shortlist<'a>>>,
    pub(super) census: neighbours::Census<'a>,
    pub(super) domains: spread::Domains<'a>,
}

/// The nodes that suit some needs as the cluster stands, found only as far as anyone has looked.
#[derive(Default)]
struct Shortlist<'a> {
    nodes: Vec<&'a Node>,
    scanned: usize,
}

/// What some pods take from a node.
#[derive(Default)]
pub(super) struct Load {
    requests: Resources,
    pods: Quantity,
    ports: Vec<HostPort>,
}

impl Load {
    pub fn add(&mut self, pod: &Pod) {
        self.requests.add(&pod.needs.requests);
        self.pods = self.pods.plus(Quantity::ONE);
        self.ports.extend_from_slice(&pod.needs.host_ports);
    }
}

impl<'a> Capacity<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            nodes: OnceCell::new(),
            loads: RefCell::default(),
            shortlists: RefCell::default(),
            census: neighbours::Census::default(),
            domains: spread::Domains::default(),
        }
    }

    pub(super) fn nodes(&self) -> &[&'a Node] {
        self.nodes.get_or_init(|| self.cluster.all().collect())
    }

    /// The first node that suits the pod's own needs and passes the test.
    pub(super) fn first_candidate(&self, pod: &Pod, test: impl Fn(&'a Node) -> bool) -> Option<&'a Node> {
        let mut shortlists = self.shortlists.borrow_mut();
        let shortlist = shortlists.entry(Arc::as_ptr(&pod.needs)).or_default();
        if let Some(node) = shortlist.nodes.iter().copied().find(|node| test(node)) {
            return Some(node);
        }
        for &node in self.nodes().iter().skip(shortlist.scanned) {
            shortlist.scanned += 1;
            if self.objection(pod, node, None).is_none() {
                shortlist.nodes.push(node);
                if test(node) {
                    return Some(node);
                }
            }
        }
        None
    }

    /// Why the node itself cannot take the pod, once `added` has been placed on it too.
    pub(super) fn objection(&self, pod: &Pod, node: &'a Node, added: Option<&Load>) -> Option<String> {
        if pod.needs.tolerates_taints_of(node) {
            self.mismatch(pod, node, added)
        } else {
            Some("tainted".to_owned())
        }
    }

    /// The same, whatever its taints.
    pub(super) fn mismatch(&self, pod: &Pod, node: &'a Node, added: Option<&Load>) -> Option<String> {
        let needs = &pod.needs;
        if !needs.selects(node) {
            return Some("outside its node selector or affinity".to_owned());
        }
        let standing = self.load(node);
        let loads = || std::iter::once(&*standing).chain(added);
        if loads().fold(Quantity::ONE, |sum, load| sum.plus(load.pods)) > node.allocatable.get("pods") {
            return Some("full of pods".to_owned());
        }
        if loads()
            .flat_map(|load| &load.ports)
            .any(|used| needs.host_ports.iter().any(|it| it.clashes_with(used)))
        {
            return Some("using its host port".to_owned());
        }
        let is_short = |(resource, wanted): &(&Name, &Quantity)| {
            let total = loads().fold(**wanted, |sum, load| sum.plus(load.requests.get(resource)));
            wanted.0 > 0 && total > node.allocatable.get(resource)
        };
        needs.requests.0.iter().find(is_short).map(|(resource, _)| format!("short of {resource}"))
    }

    fn load(&self, node: &'a Node) -> Rc<Load> {
        let mut loads = self.loads.borrow_mut();
        Rc::clone(loads.entry(&node.meta.name).or_insert_with(|| {
            let mut load = Load::default();
            // Terminating pods still hold what they asked for.
            self.cluster
                .pods_on(&node.meta.name)
                .filter(|pod| pod.phase != Phase::Finished)
                .for_each(|pod| load.add(pod));
            Rc::new(load)
        }))
    }
}
