//! What cannot be read has not gone away. A running watch keeps the last it knew of such objects; after a restart only
//! the record has them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::unseen_owners::with_unsure_pods;
use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Code, Key, Kind, Node};

/// `after`, with what `before` knew of the things that `after` cannot see. `None` when there are no such things.
pub fn with_last_known(before: &View, after: &View) -> Option<View> {
    let unread = &after.cluster_wide.not_checked;
    // A view from the record has been through this already.
    let cluster = after.cluster.as_ref().filter(|_| !unread.is_empty())?;
    let is_unseen = |key: &Key| {
        unread.iter().any(|unread| unread.kind == key.kind) && cluster.get(key).is_none() && !cluster.lacks(key)
    };
    let is_blind_to = |kind: Kind| !cluster.is_listed(kind) && cluster.of_kind(kind).next().is_none();

    let mut nodes: Vec<Arc<Node>> = Vec::new();
    if unread.iter().any(|unread| unread.kind == Kind::Node) {
        let missing = before.nodes.nodes().iter().filter(|node| after.nodes.get(&node.name).is_none());
        nodes.extend(missing.filter(|node| is_unseen(&Key::node(&node.name))).cloned());
    }
    let (no_nodes, no_pods) = (is_blind_to(Kind::Node) && !nodes.is_empty(), is_blind_to(Kind::Pod));
    let unsure = with_unsure_pods(before, after, cluster);
    let mut kept: BTreeMap<&Key, Workload> = BTreeMap::new();
    for (subject, old) in &before.workloads {
        let new = after.workloads.get(subject);
        if new.is_some_and(|new| Arc::ptr_eq(old, new)) {
            continue;
        }
        let had_pods = !old.pods_by_node.is_empty() || old.facts.unbound > 0;
        let was_only_its_pods = had_pods && old.facts.uid.is_empty();
        let workload = match new {
            _ if no_nodes => Workload::clone(old),
            Some(new) if unsure.contains(subject) && !new.facts.uid.is_empty() => with_pods_of(old, new),
            _ if unsure.contains(subject) => Workload::clone(old),
            None if no_pods && was_only_its_pods => Workload::clone(old),
            _ if is_unseen(subject) && !was_only_its_pods => {
                let pods = if no_pods { Some(old) } else { new }.map(|known| known.pods_by_node.clone());
                Workload { pods_by_node: pods.unwrap_or_default(), ..Workload::clone(old) }
            }
            Some(new) if no_pods && had_pods => with_pods_of(old, new),
            _ => continue,
        };
        kept.insert(subject, workload);
    }
    if nodes.is_empty() && kept.is_empty() && unsure.is_empty() {
        return None;
    }
    let mut node_findings = after.node_findings.clone();
    for subject in nodes.iter().map(|node| Key::node(&node.name)) {
        node_findings.extend(before.node_findings.get(&subject).map(|findings| (subject.clone(), findings.clone())));
    }
    nodes.extend(after.nodes.nodes().iter().cloned());
    let is_replaced = |subject: &Key| {
        kept.contains_key(subject) || unsure.contains(subject) && !before.workloads.contains_key(subject)
    };
    let seen = after.workloads.values().filter(|new| !is_replaced(&new.subject)).map(|new| Workload::clone(new));
    let workloads: Vec<Workload> = seen.collect();
    let workloads = workloads.into_iter().chain(kept.into_values());
    let restored = View::restore(after.time, after.settings.clone(), after.cluster_wide.clone(), nodes, workloads);
    Some(View { node_findings, ..restored })
}

/// A view with no more in it than the store would give back.
pub fn as_restored(view: &View) -> View {
    let workloads = view.workloads.values().map(|workload| Workload::clone(workload));
    let nodes = view.nodes.nodes().to_vec();
    let restored = View::restore(view.time, view.settings.clone(), view.cluster_wide.clone(), nodes, workloads);
    View { node_findings: view.node_findings.clone(), ..restored }
}

/// The new workload, with what was known of its pods and what followed from them.
fn with_pods_of(old: &Workload, new: &Workload) -> Workload {
    let mut workload = Workload { pods_by_node: old.pods_by_node.clone(), operand: old.operand.clone(), ..new.clone() };
    workload.facts.unbound = old.facts.unbound;
    workload.facts.verdicts.clone_from(&old.facts.verdicts);
    let needs_no_pods = [Code::NoMatchingNode, Code::TaintNotTolerated, Code::PartialMatch, Code::DeprecatedLabel];
    workload.findings.retain(|finding| needs_no_pods.contains(&finding.code));
    workload.findings.extend(old.findings.iter().filter(|finding| !needs_no_pods.contains(&finding.code)).cloned());
    workload
}
