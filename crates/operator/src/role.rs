//! The controllers by name, and what each reads.

use decant_cluster::read;
use decant_model::objects::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Role {
    Surge,
    Drains,
    Volumes,
    Idle,
    Policies,
    Gate,
    Protect,
    Disruption,
}

impl Role {
    /// It, and the controller through which it acts.
    pub fn with_helper(self) -> impl Iterator<Item = Self> {
        let helper = match self {
            Self::Idle | Self::Policies => Some(Self::Drains),
            Self::Gate | Self::Protect => Some(Self::Surge),
            _ => None,
        };
        std::iter::once(self).chain(helper)
    }

    /// The kinds without which it must decide nothing.
    pub(crate) fn essentials(self) -> &'static [Kind] {
        use Kind::*;
        match self {
            Self::Surge => &[Node, Namespace, Pod, Deployment, ReplicaSet, Budget, Scaler],
            Self::Drains => &[Node, Pod, Deployment, ReplicaSet, Budget, NodeDrain],
            Self::Idle => &[Node, NodeDrain],
            Self::Policies => &[MaintenancePolicy],
            Self::Gate | Self::Protect => &[],
            Self::Volumes => &[Pod, StatefulSet, Claim],
            Self::Disruption => &[Pod, Budget, Deployment, ReplicaSet, StatefulSet, ReplicationController],
        }
    }

    /// Every kind that it reads from the start.
    pub(crate) fn kinds(self) -> impl Iterator<Item = Kind> {
        let others: &[Kind] = match self {
            Self::Surge | Self::Drains => &read::PLANNED,
            Self::Idle => &[Kind::ConfigMap],
            Self::Policies | Self::Gate | Self::Protect => &[],
            Self::Volumes => &[Kind::Node, Kind::Namespace, Kind::Volume, Kind::StorageClass],
            Self::Disruption => &[Kind::CustomOwner],
        };
        let of_karpenter = (self == Self::Surge).then_some(Kind::NodeClaim);
        let all = self.essentials().iter().chain(others).copied().chain(of_karpenter);
        // Only a drain waits for volumes to detach, and it asks for attachments when it gets that far.
        all.filter(|kind| *kind != Kind::Attachment)
    }
}
