//! The nodes of a simulation: the cluster's own in order of name, then the copies that the simulation adds.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use crate::engine::model::{Taint, Text};
use crate::engine::placement::{NodeIndex, NodeSet};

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
    by_slot: Vec<usize>,
    /// The nodes that are not `AsIs`.
    changed: FxHashSet<usize>,
    /// Grows with every change.
    version: u64,
    /// The slots of the nodes that are down and have no copy, once asked for.
    down: RefCell<Option<NodeSet>>,
}

impl NodeList {
    pub fn new(index: &NodeIndex) -> Self {
        let info = |(original, (slot, _))| NodeInfo { original, slot, is_copy: false, state: NodeState::AsIs };
        let all: Vec<NodeInfo> = index.iter().enumerate().map(info).collect();
        let mut by_slot = vec![0; index.slot_count()];
        all.iter().for_each(|node| by_slot[node.slot] = node.original);
        Self { all, by_slot, changed: FxHashSet::default(), version: 0, down: RefCell::default() }
    }

    pub fn all(&self) -> &[NodeInfo] {
        &self.all
    }

    pub fn named(&self, index: &NodeIndex, name: &Text) -> Option<usize> {
        index.slot(name).map(|slot| self.by_slot[slot])
    }

    pub fn changed(&self) -> impl Iterator<Item = usize> {
        self.changed.iter().copied()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether each of these nodes is down, and has no copy.
    pub fn are_down(&self, index: &NodeIndex, set: &NodeSet) -> bool {
        let slots = |wanted: fn(&NodeInfo) -> bool| {
            index.set(self.changed().map(|node| self.all[node]).filter(wanted).map(|node| node.slot))
        };
        let work_out = || slots(|node| node.state == NodeState::Down).minus(&slots(|node| node.is_copy));
        set.is_subset(self.down.borrow_mut().get_or_insert_with(work_out))
    }

    /// Returns the state that the node had.
    pub(super) fn set(&mut self, node: usize, state: NodeState) -> NodeState {
        self.version += 1;
        if [state, self.all[self.all[node].original].state].contains(&NodeState::Down) {
            self.down.take();
        }
        let _ = if state == NodeState::AsIs { self.changed.remove(&node) } else { self.changed.insert(node) };
        std::mem::replace(&mut self.all[node].state, state)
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
