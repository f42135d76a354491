//! Which nodes had a label that they now lack.

use std::sync::Arc;

use super::mismatch::Mismatch;
use crate::engine::findings::{Nodes, RuleContext};
use crate::engine::model::{Key, Pod, Requirement, Term, Text, Topic};
use crate::engine::placement::{NodeSet, Owners};

/// Workloads whose pods are asked; a mass failure has thousands.
const MAX_SAMPLED_WORKLOADS: usize = 100;

/// The nodes that had the one label for want of which nothing matches.
pub fn lost(cx: &RuleContext, mismatch: &Mismatch) -> Option<Nodes> {
    let Mismatch::Absent { demands, .. } = mismatch else { return None };
    let [demand] = &demands[..] else { return None };
    Some(former_nodes(cx, &demand.wanted)).filter(|nodes| !nodes.is_empty()).map(|set| Nodes::of(cx.nodes(), &set))
}

/// The nodes that were seen to lose it.
pub fn seen_to_lose(cx: &RuleContext, wanted: &Requirement) -> NodeSet {
    let had_it = cx
        .cluster()
        .former_labels()
        .chain(cx.labels_lost_earlier().iter())
        .filter(|(_, former)| former.contains_key(&wanted.key) && wanted.matches(former));
    cx.nodes().named(had_it.map(|(node, _)| node)).minus(&cx.nodes().matching(wanted))
}

/// For a requirement that no node meets. Where the loss was not seen, the pods that were placed by the label tell.
pub fn former_nodes(cx: &RuleContext, wanted: &Requirement) -> NodeSet {
    let nodes = cx.nodes();
    let own = nodes.named(cx.subject.live_pods().filter_map(|pod| placed_by(pod, wanted)));
    let seen = seen_to_lose(cx, wanted);
    if !seen.is_empty() && own.is_subset(&seen) || !cx.offers_fixes() {
        return seen.or(&own);
    }
    let others = stranded(cx, &wanted.key);
    seen.or(&own).or(&nodes.named(others.bound_pods.iter().filter_map(|pod| placed_by(pod, wanted))))
}

/// The workloads that read one label and have no eligible node.
pub struct Stranded {
    pub count: usize,
    /// Of a sample of them.
    bound_pods: Vec<Arc<Pod>>,
}

pub fn stranded(cx: &RuleContext, label: &Text) -> Arc<Stranded> {
    cx.stranded(label, || {
        let stranded = cx.peers().iter().filter(|peer| peer.eligible.is_empty() && peer.profile.reads_label(label));
        let mut subjects: Vec<&Key> = stranded.map(|peer| &peer.subject).collect();
        subjects.sort();
        let owners = Owners { cluster: cx.cluster(), settings: cx.settings };
        // The lookups would count as a read of every pod.
        let pods_of = |key: &&Key| {
            owners.cluster.log.note(Topic::Workload(key));
            owners.cluster.log.apart(|| owners.members(key).pods).0
        };
        let pods = subjects.iter().take(MAX_SAMPLED_WORKLOADS).flat_map(pods_of);
        Stranded { count: subjects.len(), bound_pods: pods.filter(|pod| pod.node.is_some()).collect() }
    })
}

/// Its node, if it could not have been placed there without the label.
fn placed_by<'a>(pod: &'a Pod, wanted: &Requirement) -> Option<&'a Text> {
    let own = &pod.template.constraints;
    let in_every_term = |terms: &Vec<Term>| terms.iter().all(|term| term.match_expressions.contains(wanted));
    let is_selected = own.node_selector.get(&wanted.key).is_some_and(|value| wanted.accepts(Some(value)));
    pod.node.as_ref().filter(|_| !pod.is_static && (is_selected || own.affinity.as_ref().is_some_and(in_every_term)))
}
