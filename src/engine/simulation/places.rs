//! The nodes of a simulation: the real ones in order of name, then the ones that it adds.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use crate::engine::model::{Taint, Text};
use crate::engine::placement::{NodeIndex, NodeSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlaceStatus {
    Open,
    /// Back from an upgrade, and so without the cordon or the passing taints that it had.
    Renewed,
    Cordoned,
    /// Its object stays, and its kubelet does not answer.
    Silent,
    Gone,
}

/// What the node lifecycle controller puts on a silent node.
pub fn unreachable(effect: &str) -> Taint {
    Taint::new("node.kubernetes.io/unreachable", "", effect)
}

#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The real node that it is, or is a copy of: its place in name order, and its slot.
    pub original: usize,
    pub slot: usize,
    pub is_copy: bool,
    pub status: PlaceStatus,
}

pub struct Places {
    all: Vec<Place>,
    by_slot: Vec<usize>,
    /// Those that are not as the cluster has them.
    changed: FxHashSet<usize>,
    /// Grows with every change.
    version: u64,
    /// The slots whose only place is silent, once asked for.
    silent: RefCell<Option<NodeSet>>,
}

impl Places {
    pub fn new(nodes: &NodeIndex) -> Self {
        let place = |(original, (slot, _))| Place { original, slot, is_copy: false, status: PlaceStatus::Open };
        let all: Vec<Place> = nodes.iter().enumerate().map(place).collect();
        let mut by_slot = vec![0; nodes.slot_count()];
        all.iter().for_each(|place| by_slot[place.slot] = place.original);
        Self { all, by_slot, changed: FxHashSet::default(), version: 0, silent: RefCell::default() }
    }

    pub fn all(&self) -> &[Place] {
        &self.all
    }

    pub fn named(&self, nodes: &NodeIndex, name: &Text) -> Option<usize> {
        nodes.slot(name).map(|slot| self.by_slot[slot])
    }

    pub fn changed(&self) -> impl Iterator<Item = usize> {
        self.changed.iter().copied()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether each of these nodes is silent, and has no copy.
    pub fn are_silent(&self, nodes: &NodeIndex, set: &NodeSet) -> bool {
        let slots = |wanted: fn(&Place) -> bool| {
            nodes.set(self.changed().map(|place| self.all[place]).filter(wanted).map(|place| place.slot))
        };
        let work_out = || slots(|place| place.status == PlaceStatus::Silent).minus(&slots(|place| place.is_copy));
        set.is_subset(self.silent.borrow_mut().get_or_insert_with(work_out))
    }

    /// Gives the status that it had.
    pub fn set(&mut self, place: usize, status: PlaceStatus) -> PlaceStatus {
        self.version += 1;
        if [status, self.all[self.all[place].original].status].contains(&PlaceStatus::Silent) {
            self.silent.take();
        }
        let _ = if status == PlaceStatus::Open { self.changed.remove(&place) } else { self.changed.insert(place) };
        std::mem::replace(&mut self.all[place].status, status)
    }

    pub fn push_copy(&mut self, original: usize) -> usize {
        self.all.push(Place { is_copy: true, ..self.all[original] });
        self.set(self.all.len() - 1, PlaceStatus::Renewed);
        self.all.len() - 1
    }

    pub fn pop_copy(&mut self) {
        self.set(self.all.len() - 1, PlaceStatus::Open);
        self.all.pop();
    }
}

impl Place {
    pub fn takes_pods(&self) -> bool {
        matches!(self.status, PlaceStatus::Open | PlaceStatus::Renewed)
    }
}
