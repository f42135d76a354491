//! What an edit to some nodes would do to every workload.

use std::cmp::{Ordering, Reverse};
use std::sync::{Arc, OnceLock};

use crate::engine::findings::{Peer, RuleContext};
use crate::engine::model::{Key, Kind, Node, Pod, Template, Text, label};
use crate::engine::placement::{LabelEdit, NodeIndex, NodeSet, Proposal};
use crate::engine::simulation::{Cause, Change, Outcome};

/// A cluster may have thousands of Pending pods. Those of the highest priority are simulated.
const MAX_COMPETING_PODS: usize = 500;

pub struct NodeEditEffect {
    /// The edited nodes alone, as they would be.
    pub edited: NodeIndex,
    /// Every node as it would be, once a fix has needed that.
    pub whole: OnceLock<NodeIndex>,
    pub stranded: Vec<Key>,
    /// Those that would lose some of their nodes.
    pub shrunk: Vec<Key>,
    /// Who would be left without a pod, and why, once DaemonSets create theirs on the edited nodes.
    pub not_running: Vec<(Key, Cause)>,
}

impl NodeEditEffect {
    pub fn of(cx: &RuleContext, proposal: &Proposal, targets: &NodeSet) -> Self {
        let nodes = cx.nodes();
        let edited = nodes.members(targets).filter_map(|node| proposal.edit_node(node)).map(Arc::new).collect();
        let edited = NodeIndex::sample(edited);
        let (mut stranded, mut shrunk, mut gaining) = (Vec::new(), Vec::new(), Vec::new());
        for Peer { subject, profile, eligible } in
            cx.peers().iter().filter(|peer| peer.subject.is(Kind::DaemonSet) || peer.eligible.intersects(targets))
        {
            if !proposal.labels.iter().any(|(LabelEdit::Set(key, _) | LabelEdit::Remove(key))| profile.reads_label(key))
            {
                continue;
            }
            let kept = profile.eligible(&edited).len();
            match kept.cmp(&targets.clone().and(eligible).len()) {
                Ordering::Less if kept == 0 && eligible.is_subset(targets) => stranded.push(subject.clone()),
                Ordering::Less => shrunk.push(subject.clone()),
                Ordering::Greater if subject.is(Kind::DaemonSet) => gaining.push(Change::Retry(subject.clone())),
                _ => {}
            }
        }
        stranded.sort();
        shrunk.sort();
        let not_running = if gaining.is_empty() { Vec::new() } else { not_running(cx, &edited, &gaining) };
        Self { edited, whole: OnceLock::new(), stranded, shrunk, not_running }
    }
}

/// The Pending pods that the edit lets onto a node were there first, and may leave nothing for a DaemonSet's new pod.
fn not_running(cx: &RuleContext, edited: &NodeIndex, changes: &[Change]) -> Vec<(Key, Cause)> {
    let cluster = cx.cluster();
    let may_fit = |Template { constraints, needs, .. }: &Template, node: &Node| {
        let free = |name: &Text| node.allocatable.get(name).map_or(0, |all| all - cluster.requested(&node.name, name));
        label::contains_all(&node.labels, &constraints.node_selector)
            && needs.requests.iter().all(|(name, amount)| *amount <= free(name).max(0))
    };
    let competes = |pod: &&Arc<Pod>| edited.nodes().iter().any(|node| may_fit(&pod.template, node));
    let mut pending: Vec<_> = cluster.unschedulable_pods().collect();
    pending.sort_by_key(|pod| Reverse(pod.template.needs.priority()));
    let competing: Vec<_> = pending.into_iter().filter(competes).take(MAX_COMPETING_PODS).collect();
    let forecast = cx.simulate_with(edited, changes, &competing);
    let causes = forecast.pods.into_iter().map(|pod| (pod.subject, pod.cause)).chain(forecast.other_causes);
    causes.filter(|(_, cause)| cause.outcome() >= Outcome::Breaks).collect()
}
