//! How nodes stand: how full they are, and what is wrong with them.

use std::collections::BTreeMap;

use crate::analysis::View;
use crate::model::{Code, Node};
use crate::web::pages::parts::Badge;

/// The share of a resource that pods request on these nodes, in percent. The record does not keep requests.
pub fn requested<'a>(view: &View, nodes: impl IntoIterator<Item = &'a Node>, resource: &str) -> Option<usize> {
    let cluster = view.cluster.as_ref()?;
    let (mut used, mut room) = (0i128, 0i128);
    for node in nodes {
        used += i128::from(cluster.requested(&node.name, resource));
        room += i128::from(node.allocatable.get(resource).copied().unwrap_or(0));
    }
    usize::try_from((used * 100).checked_div(room)?).ok()
}

pub struct Health {
    /// By node position.
    pub pods: Vec<usize>,
    troubles: BTreeMap<usize, (&'static str, &'static str)>,
}

impl Health {
    pub fn of(view: &View) -> Self {
        let mut pods = vec![0; view.nodes.nodes().len()];
        let mut troubles = BTreeMap::new();
        for workload in view.workloads.values() {
            let has = |code| workload.findings.iter().any(|finding| finding.code == code && finding.ignored.is_none());
            let (is_adrift, is_misplaced) =
                (has(Code::PlacementDrift) || has(Code::NoMatchingNode), has(Code::WrongPlatform));
            for (name, count) in &workload.pods_by_node {
                let Some(position) = view.nodes.position(name) else { continue };
                pods[position] += *count as usize;
                if is_misplaced && view.nodes.windows().contains(position) {
                    troubles.insert(position, ("error", "wrong platform"));
                } else if is_adrift && !workload.eligible.contains(position) {
                    troubles.entry(position).or_insert(("warning", "pods adrift"));
                }
            }
        }
        for (position, node) in view.nodes.nodes().iter().enumerate() {
            if !node.ready {
                troubles.insert(position, ("error", "not ready"));
            } else if node.cordoned {
                troubles.entry(position).or_insert(("warning", "cordoned"));
            } else if node.taints.iter().any(|taint| taint.blocks() && taint.is_passing()) {
                troubles.entry(position).or_insert(("warning", "taking no pods"));
            }
        }
        Self { pods, troubles }
    }

    /// Its tone and name.
    pub fn trouble(&self, position: usize) -> Option<(&'static str, &'static str)> {
        self.troubles.get(&position).copied()
    }

    /// Higher is worse.
    pub fn rank(&self, position: usize) -> usize {
        self.trouble(position).map_or(0, |(tone, _)| if tone == "error" { 2 } else { 1 })
    }

    pub fn badge(&self, position: usize) -> Badge {
        let (tone, name) = self.trouble(position).unwrap_or(("ok", "ready"));
        Badge::new(tone, name)
    }
}
