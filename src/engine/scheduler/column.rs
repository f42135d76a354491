//! What each node has free of one supply.

use std::cell::Cell;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::nodes::NodeList;
use crate::engine::model::{Pvc, Text};
use crate::engine::placement::filters::node_resources::{free, is_from_devices};
use crate::engine::placement::filters::node_volume_limits::attach_slots;
use crate::engine::placement::filters::volume_binding::free_volumes;
use crate::engine::placement::{ClusterState, bits_at_least};

/// Stands for no limit, and leaves space to count above it when a pod leaves.
const UNLIMITED: i64 = i64::MAX / 4;

/// Something of which a node has only so much.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    /// `pods` is one of them.
    Resource(Text),
    /// Volumes of this driver.
    Attachments(Text),
    /// The available PersistentVolumes that suit such a PVC, whose class has no provisioner.
    Volumes(Box<Pvc>),
}

pub struct Column {
    pub supply: Supply,
    /// What the cluster has free, by slot.
    at_first: Arc<[i64]>,
    /// By node.
    pub free: Vec<i64>,
    /// The most that any node has free at first, which makes amounts of different supplies comparable.
    pub largest: i64,
    /// For each word of a set that has only the cluster's own nodes, a floor and a ceiling for what they have free.
    bounds: Vec<Cell<(i64, i64)>>,
}

impl Column {
    const WORD: usize = usize::BITS as usize;

    pub(super) fn new(state: &ClusterState, nodes: &NodeList, supply: Supply) -> Self {
        let at_first = match &supply {
            Supply::Resource(name) => free_without_devices(state, name),
            Supply::Attachments(driver) => attach_slots(state, driver),
            Supply::Volumes(claim) => free_volumes(state, claim),
        };
        let mut free = state.nodes.by_rank(&at_first);
        let words = free.len() / Self::WORD;
        free.extend(nodes.all()[free.len()..].iter().map(|copy| at_first[copy.slot]));
        let mut largest = free.iter().copied().max().unwrap_or(0);
        if largest > UNLIMITED {
            free.iter_mut().for_each(|free| *free = UNLIMITED.min(*free));
            largest = UNLIMITED;
        }
        Self { supply, at_first, free, largest, bounds: vec![Cell::new((i64::MIN, largest)); words] }
    }

    /// For a new copy of the node in this slot.
    pub(super) fn push_copy(&mut self, slot: usize) {
        let is_made_by_hand = matches!(self.supply, Supply::Volumes(_));
        self.free.push(if is_made_by_hand { 0 } else { self.at_first[slot].min(UNLIMITED) });
    }

    pub(super) fn set(&mut self, node: usize, free: i64) {
        self.free[node] = free;
        if let Some(bounds) = self.bounds.get(node / Self::WORD) {
            bounds.update(|(floor, ceiling)| (floor.min(free), ceiling.max(free)));
        }
    }

    /// On a full cluster and on an empty one, the bounds save looking at most nodes.
    pub(super) fn keep_at_least(&self, nodes: &mut FixedBitSet, least: i64) {
        let words = nodes.as_mut_slice().iter_mut().zip(self.free.chunks(Self::WORD)).enumerate();
        for (at, (word, free)) in words.filter(|(_, (word, _))| **word != 0) {
            let bounds = self.bounds.get(at);
            match bounds.map(Cell::get) {
                Some((floor, _)) if floor >= least => {}
                Some((_, ceiling)) if ceiling < least => *word = 0,
                _ => {
                    let enough = bits_at_least(free, least);
                    *word &= enough;
                    if let Some(bounds) = bounds.filter(|_| enough == 0 || enough == usize::MAX) {
                        bounds.set(
                            free.iter().fold((i64::MAX, i64::MIN), |(low, high), it| (low.min(*it), high.max(*it))),
                        );
                    }
                }
            }
        }
    }
}

/// A node that lists none of an extended resource may have devices that supply it, which `Devices` counts.
fn free_without_devices(state: &ClusterState, resource: &Text) -> Arc<[i64]> {
    let mut free = free(state, resource);
    if is_from_devices(state.cluster, resource) {
        let unlisted = state.nodes.iter().filter(|(_, node)| node.allocatable.get(resource).is_none_or(|it| *it == 0));
        unlisted.for_each(|(slot, _)| Arc::make_mut(&mut free)[slot] = UNLIMITED);
    }
    free
}
