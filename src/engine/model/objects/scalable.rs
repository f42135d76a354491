//! What autoscalers may add: nodes, and replicas.

use jiff::Timestamp;

use crate::engine::model::{Key, Requirement, Resources, Taint, Text, named_enum};

named_enum! {
    /// Where Bayplan learnt that a pool can grow.
    #[derive(Default)]
    pub enum PoolSource {
        /// cluster-autoscaler was seen at work on its nodes.
        #[default]
        Observed = "observed",
        /// `pools.declared`.
        Declared = "declared",
        Karpenter = "karpenter",
        Autopilot = "autopilot",
        ClusterApi = "cluster-api",
    }
}

/// When Karpenter removes a node of a NodePool.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Consolidation {
    #[default]
    WhenUnderutilized,
    WhenEmpty,
    Never,
    /// A budget with no schedule allows no node to be disrupted.
    NoBudget,
}

/// A HorizontalPodAutoscaler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hpa {
    pub target: Key,
    pub max_replicas: u32,
}

/// The nodes that an autoscaler could add to a pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScalablePool {
    pub name: Text,
    pub source: PoolSource,
    /// For Karpenter, the group of its node class, which says what labels come without being listed.
    pub provider: Text,
    /// What a new node's labels will satisfy.
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    /// A new node has these only until it has joined.
    pub startup_taints: Vec<Taint>,
    /// What a new node has, where all are alike and that is known.
    pub size: Resources,
    /// The most that its nodes may have together; `nodes` is their number.
    pub limits: Resources,
    /// What they have now, of the resources that have a limit.
    pub used: Resources,
    /// Not ready, being deleted, or of a fixed size.
    pub unusable: bool,
    /// Karpenter's `terminationGracePeriod`, after which nothing holds up the draining of a node.
    pub has_termination_grace_period: bool,
    /// Not stored.
    pub consolidation: Consolidation,
    /// When it is forgotten, for a pool that is known only from nodes that have gone.
    pub until: Option<Timestamp>,
}

impl ScalablePool {
    /// How much more of a resource it may add; `None` is no limit.
    pub fn left(&self, resource: &str) -> Option<i64> {
        Some(self.limits.get(resource)?.saturating_sub(self.used.get(resource).copied().unwrap_or(0)))
    }
}
