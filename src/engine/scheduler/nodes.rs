//! The nodes of a simulation: the cluster's own in order of name, then the copies that the simulation adds.

use fixedbitset::FixedBitSet;

use crate::engine::model::Taint;
use crate::engine::placement::{NodeIndex, Topology};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeState {
    /// As the cluster has it.
    AsIs,
    /// Back from an upgrade in place, without the cordon or temporary taints that it had.
    Rebooted,
    /// Made from its pool's template, so it has a new name and lacks the labels that were set with kubectl.
    New,
    Cordoned,
    /// The Node object exists, and no kubelet answers.
    Down,
    Gone,
}

/// The taint that the node lifecycle controller puts on a node that is down.
pub fn unreachable(effect: &str) -> Taint {
    Taint::new("node.kubernetes.io/unreachable", "", effect)
}

#[derive(Clone, Copy, Debug)]
pub struct NodeInfo {
    /// The position, in name order, of the cluster's node that it is or is a copy of.
    pub original: usize,
    /// That node's slot in the index.
    pub slot: usize,
    pub is_copy: bool,
    pub state: NodeState,
}

impl NodeInfo {
    pub fn takes_pods(&self) -> bool {
        matches!(self.state, NodeState::AsIs | NodeState::Rebooted | NodeState::New)
    }
}

pub struct NodeList {
    all: Vec<NodeInfo>,
    /// The nodes in each state but `AsIs`.
    by_state: [FixedBitSet; NodeState::Gone as usize + 1],
    /// Grows with every change.
    version: u64,
}

impl NodeList {
    pub fn new(index: &NodeIndex) -> Self {
        let info = |(original, (slot, _))| NodeInfo { original, slot, is_copy: false, state: NodeState::AsIs };
        let all = index.iter().enumerate().map(info).collect();
        Self { all, by_state: Default::default(), version: 0 }
    }

    pub fn all(&self) -> &[NodeInfo] {
        &self.all
    }

    /// The nodes that are not `AsIs`.
    pub fn changed(&self) -> FixedBitSet {
        self.by_state.iter().fold(FixedBitSet::new(), |all, set| &all | set)
    }

    /// For any state but `AsIs`.
    pub fn in_state(&self, state: NodeState) -> &FixedBitSet {
        &self.by_state[state as usize]
    }

    pub fn domain(&self, topology: &Topology, node: usize) -> Option<u32> {
        let of_original = topology.domain(self.all[node].original)?;
        Some(if topology.is_per_node { node as u32 } else { of_original })
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns the state that the node had.
    pub(super) fn set(&mut self, node: usize, state: NodeState) -> NodeState {
        self.version += 1;
        let before = std::mem::replace(&mut self.all[node].state, state);
        if self.in_state(before).contains(node) {
            self.by_state[before as usize].remove(node);
        }
        self.by_state[state as usize].extend((state != NodeState::AsIs).then_some(node));
        before
    }

    pub(super) fn push_copy(&mut self, original: usize) -> usize {
        self.all.push(NodeInfo { is_copy: true, ..self.all[original] });
        self.set(self.all.len() - 1, NodeState::New);
        self.all.len() - 1
    }

    pub(super) fn pop_copy(&mut self) {
        self.set(self.all.len() - 1, NodeState::AsIs);
        self.all.pop();
    }
}
