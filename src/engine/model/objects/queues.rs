//! Kueue's objects: what waits for admission, the queues, and the flavors of node that they hand out.

use jiff::Timestamp;

use crate::engine::model::{Key, Labels, Resources, Selector, Taint, Template, Text, TextMap, Toleration};

/// A Kueue Workload that has not finished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueuedWorkload {
    /// The job that it stands for, or each pod of a pod group.
    pub owners: Vec<Key>,
    /// A LocalQueue of its namespace.
    pub queue: Text,
    /// `spec.active: false`.
    pub deactivated: bool,
    pub pod_sets: Vec<PodSet>,
    pub quota_reserved: bool,
    pub admitted: bool,
    /// When it was created or, if it has been admitted, when that ended.
    pub queued_since: Option<Timestamp>,
    /// Why it has no quota, by its `QuotaReserved` condition.
    pub pending: Option<QueueCondition>,
    pub evicted: Option<QueueCondition>,
    /// The admission checks that are not Ready, by name, with the state as the reason.
    pub open_checks: Vec<(Text, QueueCondition)>,
}

impl QueuedWorkload {
    /// Empty until Kueue has said why it has no quota.
    pub fn pending_message(&self) -> &str {
        self.pending.as_ref().map_or("", |pending| &pending.message)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSet {
    pub name: Text,
    /// The fewest pods with which it can be admitted.
    pub min_count: u32,
    pub template: Template,
    /// By resource, once quota is reserved.
    pub flavors: TextMap<Text>,
}

/// Kueue's own words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueCondition {
    pub reason: Text,
    pub message: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalQueue {
    pub cluster_queue: Text,
    /// `Hold` or `HoldAndDrain`.
    pub stop_policy: Option<Text>,
}

impl LocalQueue {
    /// The label by which a job or pod names its queue.
    pub const LABEL: &str = "kueue.x-k8s.io/queue-name";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterQueue {
    /// `None` admits no namespace.
    pub namespace_selector: Option<Selector>,
    pub stop_policy: Option<Text>,
    pub cohort: Option<Text>,
    pub resource_groups: Vec<ResourceGroup>,
    pub has_admission_checks: bool,
    /// Its `Active` condition, when that is false.
    pub inactive: Option<QueueCondition>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceGroup {
    pub covered: Vec<Text>,
    /// In the order in which they are tried.
    pub flavors: Vec<FlavorQuota>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlavorQuota {
    pub flavor: Text,
    pub nominal: Resources,
    pub borrowing_limits: Resources,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceFlavor {
    pub node_labels: Labels,
    pub node_taints: Vec<Taint>,
    pub tolerations: Vec<Toleration>,
    /// With a topology, Kueue itself looks at the nodes before it admits.
    pub has_topology: bool,
}
