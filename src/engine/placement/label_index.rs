//! Which nodes have each label.

use std::collections::{BTreeMap, btree_map};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::NodeSet;
use crate::engine::model::{Node, Text};

/// The slots of the nodes that have each value of one label. Indexes share it while that label stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Values(Arc<BTreeMap<Text, Vec<usize>>>);

impl Deref for Values {
    type Target = BTreeMap<Text, Vec<usize>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> IntoIterator for &'a Values {
    type Item = (&'a Text, &'a Vec<usize>);
    type IntoIter = btree_map::Iter<'a, Text, Vec<usize>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// A label's value is kept as a set too once one node in this many has it; the set is then the smaller form.
const COMMON: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct LabelIndex {
    pub values: BTreeMap<Text, Values>,
    /// By the addresses of key and value.
    common: FxHashMap<(usize, usize), NodeSet>,
    /// By key, the nodes that have it.
    having: FxHashMap<Text, NodeSet>,
}

impl LabelIndex {
    /// Given the nodes with their slots, and the number of slots.
    pub fn new<'a>(nodes: impl Iterator<Item = (&'a Arc<Node>, &'a usize)>, size: usize) -> Self {
        Self::default().with(nodes.flat_map(|(node, slot)| node.labels.iter().map(|label| (label, *slot))), size)
    }

    /// The same, where the nodes are those that it has, and only these keys may have changed.
    pub fn renewed<'a>(
        &self,
        keys: &FxHashSet<&Text>,
        nodes: impl Iterator<Item = (&'a Arc<Node>, &'a usize)>,
        size: usize,
    ) -> Self {
        let mut rest = self.clone();
        rest.values.retain(|key, _| !keys.contains(key));
        rest.having.retain(|key, _| !keys.contains(key));
        rest.common.retain(|(address, _), _| keys.iter().all(|key| key.address() != *address));
        let own = |(node, slot): (&'a Arc<Node>, &'a usize)| {
            keys.iter().filter_map(move |key| Some((node.labels.get_key_value(*key)?, *slot)))
        };
        rest.with(nodes.flat_map(own), size)
    }

    fn with<'a>(mut self, labels: impl Iterator<Item = ((&'a Text, &'a Text), usize)>, size: usize) -> Self {
        let mut pairs: FxHashMap<(usize, usize), (&Text, &Text, Vec<usize>)> = FxHashMap::default();
        labels.for_each(|((key, value), slot)| {
            pairs.entry((key.address(), value.address())).or_insert((key, value, Vec::new())).2.push(slot);
        });
        for (addresses, (key, value, mut slots)) in pairs {
            if slots.len() > size / COMMON + 1 {
                self.common.insert(addresses, NodeSet::of(size, slots.iter().copied()));
            }
            let having = self.having.entry(key.clone()).or_insert_with(|| NodeSet::of(size, []));
            *having = std::mem::take(having).with(slots.iter().copied());
            slots.shrink_to_fit();
            Arc::make_mut(&mut self.values.entry(key.clone()).or_default().0).insert(value.clone(), slots);
        }
        self
    }

    pub fn having(&self, key: &Text) -> Option<&NodeSet> {
        self.having.get(key)
    }

    pub fn common(&self, key: &Text, value: &Text) -> Option<&NodeSet> {
        self.common.get(&(key.address(), value.address()))
    }
}
