use super::meta::{Meta, ObjectRef};
use super::node::Node;
use super::scheduling::NodeSelector;
use crate::Name;

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub meta: Meta,
    pub volume: Option<Name>,
    pub access_modes: Vec<Name>,
    pub class: Option<Name>,
    pub finalizers: Vec<Name>,
}

impl Claim {
    /// The access mode that keeps a second node from using it.
    pub fn exclusive_mode(&self) -> Option<&Name> {
        let shared = self.access_modes.iter().any(|mode| mode.ends_with("Many"));
        self.access_modes.first().filter(|_| !shared)
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub meta: Meta,
    pub affinity: Option<NodeSelector>,
    pub claim: Option<ObjectRef>,
    pub claim_uid: Option<Name>,
    /// Its reclaim policy keeps it when its claim goes.
    pub is_retained: bool,
    /// Its data is on one node's own disk.
    pub node_local: bool,
    pub is_csi: bool,
}

impl Volume {
    pub fn reaches(&self, node: &Node) -> bool {
        self.affinity.as_ref().is_none_or(|affinity| affinity.matches_labels(&node.meta.labels))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    pub meta: Meta,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub meta: Meta,
    pub node: Name,
    pub volume: Option<Name>,
}
