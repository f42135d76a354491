//! What the filters are given: a pod that asks for a node, and the cluster as it stands.

use std::rc::Rc;
use std::sync::Arc;

use super::devices::{DeviceInventory, DeviceUsage, UnallocatedClaim};
use super::filters::dynamic_resources::DeviceOutcomes;
use super::{NodeIndex, Profile, admit_needs};
use crate::engine::model::{Cluster, Labels, Memo, Needs, Node, Object, Pod, Template, Text};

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
    pub(super) memos: Rc<Memos>,
    /// By namespace and template. It holds whatever the nodes are.
    admitted: Rc<Memo<(Text, Template), Template>>,
}

#[derive(Default)]
pub(super) struct Memos {
    /// By resource, then by slot.
    pub free: Memo<Text, Arc<[i64]>>,
    /// By storage driver, then by slot.
    pub attach_slots: Memo<Text, Arc<[i64]>>,
    pub device_outcomes: Memo<Vec<UnallocatedClaim>, Arc<DeviceOutcomes>>,
    device_inventory: Memo<(), Arc<DeviceInventory>>,
    device_usage: Memo<(), Arc<DeviceUsage>>,
    newest_pods: Memo<Text, Option<Arc<Pod>>>,
    lowest_priorities: Memo<(), Arc<[i64]>>,
}

impl<'a> ClusterState<'a> {
    pub fn new(cluster: &'a Cluster, nodes: &'a NodeIndex) -> Self {
        Self { cluster, nodes, memos: Rc::default(), admitted: Rc::default() }
    }

    /// The state of an edited copy. What has been worked out is shared, if no filter reads the objects that differ.
    pub fn edited<'b>(&self, cluster: &'b Cluster, nodes: &'b NodeIndex) -> ClusterState<'b> {
        let is_unread = |object: &Object| {
            matches!(object, Object::Controller(_) | Object::Pdb(_) | Object::Quota(_) | Object::ServiceAccount(_))
        };
        let mut differing = cluster.changes_since(self.cluster).flat_map(|(_, old, new)| old.into_iter().chain(new));
        if !differing.all(is_unread) {
            return ClusterState::new(cluster, nodes);
        }
        let memos = if std::ptr::eq(nodes, self.nodes) { self.memos.clone() } else { Rc::default() };
        ClusterState { cluster, nodes, memos, admitted: self.admitted.clone() }
    }

    /// A pod's template, with what admission adds if the pod was written by hand.
    pub fn admitted(&self, pod: &Pod) -> Template {
        let (namespace, template) = (&pod.key.namespace, &pod.template);
        let admit = || Template { needs: admit_needs(self, namespace, template).into(), ..template.clone() };
        match pod.is_admitted() {
            true => template.clone(),
            false => self.admitted.get(&self.cluster.log, &(namespace.clone(), template.clone()), admit),
        }
    }

    /// By rank, the lowest priority among each node's pods. A Terminating pod's is the lowest of all.
    pub fn lowest_priorities(&self) -> Arc<[i64]> {
        let priority = |pod: &Arc<Pod>| pod.known_priority().unwrap_or_else(|| self.admitted(pod).needs.priority());
        let lowest = |pods: &[Arc<Pod>]| i64::from(pods.iter().map(priority).min().unwrap_or(i32::MAX));
        self.memos.lowest_priorities.get(&self.cluster.log, &(), || {
            if self.nodes.is_sample() {
                return self.nodes.nodes().iter().map(|node| lowest(self.cluster.pods_on(&node.name))).collect();
            }
            let mut by_rank = vec![lowest(&[]); self.nodes.nodes().len()];
            let unadmitted = self.cluster.unadmitted_pods().filter_map(|pod| Some((pod.node.as_ref()?, priority(pod))));
            for (node, priority) in self.cluster.lowest_priorities().chain(unadmitted) {
                self.nodes
                    .rank_of(node)
                    .into_iter()
                    .for_each(|rank| by_rank[rank] = by_rank[rank].min(priority.into()));
            }
            by_rank.into()
        })
    }

    pub fn device_inventory(&self) -> Arc<DeviceInventory> {
        self.memos.device_inventory.get(&self.cluster.log, &(), || DeviceInventory::of(self.cluster).into())
    }

    pub fn device_usage(&self) -> Arc<DeviceUsage> {
        self.memos.device_usage.get(&self.cluster.log, &(), || DeviceUsage::of(self.cluster).into())
    }

    /// The namespace's latest pod from a controller: it shows which admission plugins are on.
    pub(super) fn newest_pod(&self, namespace: &Text) -> Option<Arc<Pod>> {
        self.memos.newest_pods.get(&self.cluster.log, namespace, || {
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
