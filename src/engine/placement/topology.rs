//! The domains into which a label divides the nodes, as numbers. Nodes are given by rank.

use std::hash::Hash;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::NodeIndex;
use crate::engine::model::{Text, label};

#[derive(Debug)]
pub struct Topology {
    pub key: Text,
    /// Each node is a domain, and so is a copy of it.
    pub is_per_node: bool,
    /// The nodes that are in no domain.
    pub unlabelled: FixedBitSet,
    /// The nodes of each domain. Empty if each node is one.
    pub members: Vec<FixedBitSet>,
    domains: Vec<Option<u32>>,
}

impl Topology {
    pub(super) fn of_label(index: &NodeIndex, key: &Text) -> Self {
        let is_own = |(value, slots): (&Text, &Vec<usize>)| {
            slots.len() == 1 && (key == label::HOSTNAME || index.slot(value) == Some(slots[0]))
        };
        let values =
            index.nodes().iter().map(|node| if key.is_empty() { Some(&node.name) } else { node.labels.get(key) });
        Self::new(key.clone(), values.collect(), index.labels().get(key).into_iter().flatten().all(is_own))
    }

    /// Given each node's value.
    pub(super) fn new<T: Hash + Eq>(key: Text, values: Vec<Option<T>>, is_per_node: bool) -> Self {
        let none = FixedBitSet::with_capacity(values.len());
        let (mut unlabelled, mut members, mut numbers) = (none.clone(), Vec::new(), FxHashMap::default());
        let domain = |(rank, value): (usize, Option<T>)| {
            unlabelled.set(rank, value.is_none());
            let value = value?;
            if is_per_node {
                return Some(rank as u32);
            }
            let number = *numbers.entry(value).or_insert(members.len());
            members.extend((number == members.len()).then(|| none.clone()));
            members[number].insert(rank);
            Some(number as u32)
        };
        let domains = values.into_iter().enumerate().map(domain).collect();
        Self { key, is_per_node, unlabelled, members, domains }
    }

    pub fn domain(&self, rank: usize) -> Option<u32> {
        self.domains[rank]
    }
}
