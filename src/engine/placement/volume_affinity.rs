//! Where a pod's bound volumes hold it, and its replacement.

use super::filters::volume_binding::reaches;
use super::{Category, ClusterState, NodeIndex, NodeSet, Profile, VolumeReach, checks, passing_all};
use crate::engine::model::{Pod, Shared, Text};

/// It names no claim or volume, so all the pods with a disk in one zone share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VolumeAffinity(Shared<Profile>);

impl VolumeAffinity {
    pub fn of(state: &ClusterState, pod: &Pod) -> Option<Self> {
        let unnamed = |reach| VolumeReach { claim: Text::default(), volume: Text::default(), ..reach };
        let volumes: Vec<_> =
            reaches(state, &pod.key.namespace, &pod.template.needs).into_iter().map(unnamed).collect();
        (!volumes.is_empty()).then(|| Self(Profile { volumes, ..Profile::default() }.into()))
    }

    /// The volumes that all of a workload's replicas share.
    pub fn of_volumes(profile: &Profile) -> Self {
        Self(Profile { volumes: profile.volumes.clone(), ..Profile::default() }.into())
    }

    pub fn profile(&self) -> &Shared<Profile> {
        &self.0
    }

    pub fn nodes(&self, nodes: &NodeIndex) -> NodeSet {
        passing_all(nodes, checks(&self.0, nodes).iter().filter(|check| check.rule.category() == Category::Storage))
    }
}
