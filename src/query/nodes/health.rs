//! How full nodes are, and what is wrong with them.

use std::collections::BTreeMap;

use crate::engine::analysis::View;
use crate::engine::model::{Code, Node};

/// The share of a resource that pods request on these nodes, in percent. The record does not keep requests.
pub fn requested<'a>(view: &View, nodes: impl IntoIterator<Item = &'a Node>, resource: &str) -> Option<usize> {
    let cluster = view.cluster.as_ref()?;
    let (mut used, mut allocatable) = (0i128, 0i128);
    for node in nodes {
        used += i128::from(cluster.requested(&node.name, resource));
        allocatable += i128::from(node.allocatable.get(resource).copied().unwrap_or(0));
    }
    usize::try_from((used * 100 + allocatable / 2).checked_div(allocatable)?).ok()
}

pub struct Health {
    /// By node slot.
    pub pods: Vec<usize>,
    troubles: BTreeMap<usize, (&'static str, &'static str)>,
}

impl Health {
    pub fn of(view: &View) -> Self {
        let mut pods = vec![0; view.nodes.slot_count()];
        let mut troubles = BTreeMap::new();
        for (name, count) in view.pod_counts() {
            view.nodes.slot(name).into_iter().for_each(|slot| pods[slot] += count);
        }
        for workload in view.workloads.values().filter(|workload| !workload.findings.is_empty()) {
            let has = |code| workload.findings.iter().any(|finding| finding.code == code && finding.ignored.is_none());
            let (has_drifted, is_misplaced) =
                (has(Code::PlacementDrift) || has(Code::NoMatchingNode), has(Code::WrongPlatform));
            for slot in workload.pods_by_node.iter().filter_map(|(name, _)| view.nodes.slot(name)) {
                if is_misplaced && view.nodes.windows().contains(slot) {
                    troubles.insert(slot, ("error", "wrong platform"));
                } else if has_drifted && !workload.eligible.contains(slot) {
                    troubles.entry(slot).or_insert(("warning", "pods no longer match"));
                }
            }
        }
        for (slot, node) in view.nodes.iter() {
            if !node.ready {
                troubles.insert(slot, ("error", "not ready"));
            } else if node.cordoned {
                troubles.entry(slot).or_insert(("warning", "cordoned"));
            } else if node.taints.iter().any(|taint| taint.blocks() && taint.is_transient()) {
                troubles.entry(slot).or_insert(("warning", "taking no pods"));
            }
        }
        for (key, findings) in &view.node_findings {
            let is_open = findings.iter().any(|it| it.code == Code::NodeNotJoining && it.ignored.is_none());
            if let Some(slot) = view.nodes.slot(&key.name).filter(|_| is_open) {
                let trouble = troubles.entry(slot).or_insert(("warning", ""));
                trouble.1 = "not joining";
            }
        }
        Self { pods, troubles }
    }

    /// Its tone and name.
    pub fn trouble(&self, slot: usize) -> Option<(&'static str, &'static str)> {
        self.troubles.get(&slot).copied()
    }

    /// Higher is worse.
    pub fn rank(&self, slot: usize) -> usize {
        self.trouble(slot).map_or(0, |(tone, _)| if tone == "error" { 2 } else { 1 })
    }
}
