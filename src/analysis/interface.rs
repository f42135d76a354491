//! The engine's entry points; their bodies follow.

use std::sync::Arc;

use jiff::Timestamp;

use super::{View, Workload};
use crate::findings::{Finding, Verdict};
use crate::model::{Cluster, Key, Object, Text};
use crate::placement::{Check, NodeSet, Scenario};
use crate::settings::{Policy, Settings};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Depends;

/// Works out a view. `previous` is all that is known of the past: the last view, whose untouched results are reused,
/// or one restored from the store, or `None` for `check`. Call it again at `View::next_review` if nothing changes.
pub fn analyze(cluster: &Cluster, settings: &Arc<Settings>, previous: Option<&View>, now: Timestamp) -> View {
    let _ = previous;
    let surroundings = super::Surroundings { not_checked: cluster.holes(), ..Default::default() };
    let view = View::restore(now, settings.clone(), surroundings, cluster.nodes().cloned().collect(), []);
    View { cluster: Some(cluster.clone()), ..view }
}

/// Judges objects as if they were applied to the view's cluster, at the cost of those objects alone. Gives a workload
/// for each one that has pod constraints, in order. Nodes, namespaces, RuntimeClasses and the like among them count too.
/// For `--offline`, give a view of a cluster in which every kind is `Unlisted`.
pub fn preview(_view: &View, _objects: &[(Key, Object)], _now: Timestamp) -> Preview {
    Preview::default()
}

#[derive(Debug, Default)]
pub struct Preview {
    /// The index that `eligible` refers to.
    pub nodes: Arc<crate::placement::NodeIndex>,
    pub workloads: Vec<Workload>,
}

/// Why a workload, or one of its pods, can and cannot use each node.
#[derive(Debug)]
pub struct Explanation {
    pub subject: Key,
    /// Every constraint with the nodes that pass it. In a past view, only those that need nothing but the nodes.
    pub checks: Vec<Check>,
    pub eligible: NodeSet,
    /// `None` in a past view.
    pub fits: Option<NodeSet>,
    /// Sentences on what is not modelled or not checked for this workload.
    pub caveats: Vec<String>,
    /// The scheduler's own words on a waiting pod, or the API server's on refusing one.
    pub scheduler_message: Option<Text>,
    /// Its pods that have no node yet; each can be explained in turn.
    pub waiting_pods: Vec<Key>,
}

/// How one policy stands.
#[derive(Debug)]
pub struct PolicyReport<'a> {
    pub policy: &'a Policy,
    /// The nodes that its selector matches.
    pub nodes: NodeSet,
    /// In order of subject.
    pub workloads: Vec<(&'a Workload, Verdict)>,
    /// Sentences on faults of the policy itself: its selector matches no node, or it covers nothing.
    pub notes: Vec<String>,
}

/// What a scenario would do.
#[derive(Debug, Default)]
pub struct Outcome {
    pub edited_nodes: Vec<Text>,
    pub opened: Vec<Finding>,
    pub closed: Vec<Finding>,
    /// Workloads that would lose their last eligible node.
    pub stranded: Vec<Key>,
    /// Workloads whose number of eligible nodes would change, with the number before and after.
    pub moved: Vec<(Key, usize, usize)>,
    /// DaemonSet pods that their controller would delete.
    pub deleted: Vec<Displaced>,
    /// Pods that a `NoExecute` taint would evict, or that would go with their node.
    pub evicted: Vec<Displaced>,
}

#[derive(Debug)]
pub struct Displaced {
    pub pod: Key,
    pub workload: Key,
    pub node: Text,
    pub why: String,
}

impl View {
    /// `None` when the subject is neither a workload nor a pod.
    pub fn explain(&self, _subject: &Key) -> Option<Explanation> {
        None
    }

    pub fn policies(&self) -> Vec<PolicyReport<'_>> {
        Vec::new()
    }

    /// The error says what is wrong with the scenario, or that a past view has no what-if.
    pub fn what_if(&self, _scenario: &Scenario) -> Result<Outcome, String> {
        Ok(Outcome::default())
    }
}
