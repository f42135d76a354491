//! What the rules on policies share.

use super::mismatch::alternatives;
use super::near_miss::near_misses;
use crate::engine::findings::RuleContext;
use crate::engine::model::{Pod, Requirement, label, named_enum};
use crate::engine::placement::{ClusterState, NodeIndex, NodeSet, Profile, VolumeAffinity};
use crate::engine::settings::Policy;

named_enum! {
    /// A workload's verdict under one policy.
    pub enum Verdict {
        /// Its constraints keep it on the policy's nodes, or it reaches every node that it should.
        Compliant = "compliant",
        /// Nothing makes its next pod comply.
        NotPinned = "lucky",
        /// Only its bound volumes keep its pods on the policy's nodes.
        PinnedByVolumes = "held",
        /// It has no node at all.
        Nowhere = "nowhere",
        /// It runs outside the policy's nodes or could only run there, or it misses nodes that it should be on.
        Outside = "outside",
        /// An exclusive policy does not cover it, and it runs on that policy's nodes or is pinned to them.
        Intruder = "intruder",
    }
}

impl Verdict {
    /// For pages. `as_str` is the name in the API, the metrics and the record.
    pub fn label(self) -> &'static str {
        match self {
            Self::NotPinned => "not pinned",
            Self::PinnedByVolumes => "pinned by its volumes",
            Self::Nowhere => "no node",
            Self::Compliant | Self::Outside | Self::Intruder => self.as_str(),
        }
    }
}

/// Faults of the policy itself.
pub fn policy_notes(policy: &Policy, nodes: Option<&NodeIndex>, covered: usize) -> Vec<String> {
    let Policy { name, node_selector, .. } = policy;
    let mut notes = Vec::new();
    if let Some(nodes) =
        nodes.filter(|nodes| nodes.matching_labels(node_selector).is_empty() && !node_selector.is_empty())
    {
        let near = Requirement::each_of(node_selector).flat_map(|wanted| near_misses(&wanted, nodes)).next();
        let hint = near.map(|miss| format!("; some have {}={:?}", miss.key, miss.value)).unwrap_or_default();
        notes.push(format!(
            "Policy {name} selects {}, which matches no node{hint}.",
            Requirement::describe_all(node_selector)
        ));
    }
    if covered == 0 {
        notes.push(format!("Policy {name} covers no workload."));
    }
    notes
}

/// Whether the profile spells out the policy's selector, so that it holds whatever nodes come.
pub fn spells_out(profile: &Profile, policy: &Policy) -> bool {
    let ways = alternatives(profile, &NodeIndex::default());
    let demands = |wanted: Requirement| ways.iter().all(|way| way.iter().any(|demand| demand.wanted == wanted));
    Requirement::each_of(&policy.node_selector).all(demands)
}

/// Whether the pod's bound volumes keep it, and its replacement, within these nodes.
pub fn is_held(state: &ClusterState, pod: &Pod, within: &NodeSet) -> bool {
    VolumeAffinity::of(state, pod).is_some_and(|affinity| affinity.nodes(state.nodes).is_subset(within))
}

/// The policies that name nodes and could bear on the subject.
pub fn node_policies<'a>(cx: &RuleContext<'a>) -> impl Iterator<Item = &'a Policy> + use<'a> {
    let subject = cx.subject;
    // An operator's own workloads speak for it.
    let is_spoken_for = !subject.children.is_empty() && subject.pods.is_empty() && !subject.is_manifest();
    let is_evaluated = !is_spoken_for && cx.scheduled_specs().next().is_some();
    let policies = cx.settings.policies.iter();
    policies.filter(move |policy| is_evaluated && !policy.every_node && !policy.excepts(&subject.key))
}

/// Whether the policy keeps its nodes for others, and no other policy sends the subject to those nodes.
pub fn is_shut_out_by(cx: &RuleContext, policy: &Policy) -> bool {
    let sends_it = |other: &Policy| other.node_selector == policy.node_selector && other.covers(&cx.subject.key);
    policy.exclusive && (cx.is_default_template() || !cx.settings.policies.iter().any(sends_it))
}

/// For each node that holds one of its live pods, whether that is one of the policy's.
pub fn is_inside_by_pod(cx: &RuleContext, policy: &Policy) -> impl Iterator<Item = bool> {
    let nodes = cx.subject.live_pods().filter_map(|pod| cx.node(pod.node.as_ref()?));
    nodes.map(|node| label::contains_all(&node.labels, &policy.node_selector))
}
