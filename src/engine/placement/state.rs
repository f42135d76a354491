//! What the filters are given: a pod that asks for a node, and the cluster as it stands.

use std::sync::Arc;

use super::devices::{DeviceInventory, DeviceUsage, UnallocatedClaim};
use super::filters::dynamic_resources::DeviceOutcomes;
use super::{NodeIndex, Profile};
use crate::engine::model::{Cluster, Labels, Memo, Needs, Node, Pod, Text};

/// A pod that asks for a node now.
pub struct Candidate<'a> {
    pub namespace: &'a Text,
    pub labels: &'a Labels,
    pub profile: &'a Profile,
    /// After admission.
    pub needs: &'a Needs,
    /// Pods that it stands in for, in order of key.
    pub leave_out: &'a [Arc<Pod>],
}

impl Candidate<'_> {
    pub(super) fn counts(&self, pod: &Pod) -> bool {
        self.leave_out.binary_search_by(|left_out| left_out.key.cmp(&pod.key)).is_err()
    }
}

/// One state of the cluster, with what has been worked out about it so far.
pub struct ClusterState<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a NodeIndex,
    /// By resource, then by slot.
    pub(super) free: Memo<Text, Arc<[i64]>>,
    /// By storage driver, then by slot.
    pub(super) attach_slots: Memo<Text, Arc<[i64]>>,
    device_inventory: Memo<(), Arc<DeviceInventory>>,
    device_usage: Memo<(), Arc<DeviceUsage>>,
    pub(super) device_outcomes: Memo<Vec<UnallocatedClaim>, Arc<DeviceOutcomes>>,
    newest_pods: Memo<Text, Option<Arc<Pod>>>,
}

impl<'a> ClusterState<'a> {
    pub fn new(cluster: &'a Cluster, nodes: &'a NodeIndex) -> Self {
        Self {
            cluster,
            nodes,
            free: Memo::default(),
            attach_slots: Memo::default(),
            device_inventory: Memo::default(),
            device_usage: Memo::default(),
            device_outcomes: Memo::default(),
            newest_pods: Memo::default(),
        }
    }

    pub fn device_inventory(&self) -> Arc<DeviceInventory> {
        self.device_inventory.get(&self.cluster.log, &(), || DeviceInventory::of(self.cluster).into())
    }

    pub fn device_usage(&self) -> Arc<DeviceUsage> {
        self.device_usage.get(&self.cluster.log, &(), || DeviceUsage::of(self.cluster).into())
    }

    /// The namespace's latest pod from a controller: it shows which admission plugins are on.
    pub(super) fn newest_pod(&self, namespace: &Text) -> Option<Arc<Pod>> {
        self.newest_pods.get(&self.cluster.log, namespace, || {
            let made = self.cluster.pods(Some(namespace)).filter(|pod| pod.is_admitted() && pod.owner.is_some());
            made.max_by_key(|pod| pod.since).cloned()
        })
    }

    /// Each of these pods that is on a known node and counts against the candidate, with that node.
    pub(super) fn placed<'b>(
        &'b self,
        candidate: &'b Candidate,
        pods: impl Iterator<Item = &'b Arc<Pod>>,
    ) -> impl Iterator<Item = (&'b Pod, &'b Node)> {
        pods.filter(|pod| candidate.counts(pod))
            .filter_map(|pod| Some((&**pod, &**self.nodes.get(pod.node.as_ref()?)?)))
    }
}
