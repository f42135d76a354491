//! The nodes, indexed by name, label, taint and pool.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::label_index::{LabelIndex, Values};
use super::{NodeSet, Platform, Pool, Topology, pools};
use crate::engine::model::{Constraints, Labels, Node, Operator, Requirement, ScalablePool, Taint, Term, Text, label};

/// With more changed label keys than this, indexing all of them again is as quick.
const FEW_KEYS: usize = 8;

/// A node keeps its slot from one index to the next, so a set of slots outlives changes to other nodes.
#[derive(Debug, Default)]
pub struct NodeIndex {
    /// In order of name.
    nodes: Vec<Arc<Node>>,
    /// The slot of each of `nodes`.
    slots: Vec<usize>,
    /// For each slot, its node's place in `nodes`.
    ranks: Vec<Option<usize>>,
    /// By the address of the name.
    slot_by_name: FxHashMap<usize, usize>,
    occupied: NodeSet,
    labels: LabelIndex,
    taints: BTreeMap<Taint, NodeSet>,
    pools: BTreeMap<Text, Pool>,
    /// The pool of each of `nodes`.
    pool_names: Vec<Text>,
    /// The configured labels that those were named by.
    pool_labels: Vec<Text>,
    scalable: Vec<ScalablePool>,
    windows: NodeSet,
    platform: Platform,
    is_sample: bool,
    /// Each node's slot is its rank, as it is until nodes come and go.
    is_in_order: bool,
    topologies: Mutex<FxHashMap<Text, Arc<Topology>>>,
    allocatable: Mutex<FxHashMap<Text, Arc<[i64]>>>,
    shapes: OnceLock<Topology>,
    kubectl_labels: OnceLock<FxHashMap<Text, Vec<usize>>>,
}

impl NodeIndex {
    pub fn new(nodes: Vec<Arc<Node>>, pool_labels: &[Text], scalable: Vec<ScalablePool>) -> Self {
        Self::default().followed_by(nodes, pool_labels, scalable)
    }

    /// An index of a few of the cluster's nodes, for work that should read only their pods.
    pub fn sample(nodes: Vec<Arc<Node>>) -> Self {
        Self { is_sample: true, ..Self::new(nodes, &[], Vec::new()) }
    }

    pub fn is_sample(&self) -> bool {
        self.is_sample
    }

    /// An index of these nodes, in which those that this one has keep their slots.
    pub fn followed_by(
        &self,
        mut nodes: Vec<Arc<Node>>,
        pool_labels: &[Text],
        mut scalable: Vec<ScalablePool>,
    ) -> Self {
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        // A slot rests for one index before it is used again, so equal sets of two neighbours hold the same nodes.
        let mut free = (0..).filter(|slot| !self.occupied.contains(*slot));
        let slots: Vec<usize> = nodes.iter().filter_map(|node| self.slot(&node.name).or_else(|| free.next())).collect();
        let size = slots.iter().max().map_or(0, |last| last + 1);
        let mut taints: BTreeMap<Taint, Vec<usize>> = BTreeMap::new();
        let mut members: FxHashMap<Text, (Text, Vec<usize>)> = FxHashMap::default();
        let mut windows = Vec::new();
        let (mut pool_names, mut ranks) = (Vec::with_capacity(nodes.len()), vec![None; size]);
        for (rank, (node, &slot)) in nodes.iter().zip(&slots).enumerate() {
            for taint in node.taints.iter().cloned().chain(node.cordoned.then(Taint::cordon)).filter(Taint::blocks) {
                taints.entry(taint).or_default().push(slot);
            }
            let unchanged = self.rank(slot).filter(|rank| Arc::ptr_eq(&self.nodes[*rank], node));
            let name = match unchanged.filter(|_| self.pool_labels == pool_labels) {
                Some(rank) => self.pool_names[rank].clone(),
                None => pools::name(node, pool_labels).0,
            };
            members.entry(name.clone()).or_insert_with(|| (pools::name(node, pool_labels).1, Vec::new())).1.push(slot);
            let is_windows =
                unchanged.map_or_else(|| node.os().is_some_and(|os| os == "windows"), |_| self.windows.contains(slot));
            windows.extend(is_windows.then_some(slot));
            pool_names.push(name);
            ranks[slot] = Some(rank);
        }
        let labels =
            match (slots == self.slots).then(|| self.changed_keys(&nodes)).filter(|keys| keys.len() <= FEW_KEYS) {
                Some(keys) => self.labels.renewed(&keys, nodes.iter().zip(&slots), size),
                None => LabelIndex::new(nodes.iter().zip(&slots), size),
            };
        let platform = Platform::of(&nodes, |key| labels.values.contains_key(key));
        scalable.extend(platform.own_pool());
        for pool in &scalable {
            members.entry(pool.name.clone()).or_insert_with(|| ("autoscaler".into(), Vec::new()));
        }
        let pool = |(name, (named_by, slots)): (Text, (Text, Vec<usize>))| {
            let autoscaled = scalable.iter().any(|pool| pool.name == name);
            (name.clone(), Pool { name, named_by, autoscaled, nodes: NodeSet::of(size, slots) })
        };
        Self {
            slot_by_name: nodes.iter().zip(&slots).map(|(node, slot)| (node.name.address(), *slot)).collect(),
            occupied: NodeSet::of(size, slots.iter().copied()),
            taints: taints.into_iter().map(|(taint, slots)| (taint, NodeSet::of(size, slots))).collect(),
            pools: members.into_iter().map(pool).collect(),
            windows: NodeSet::of(size, windows),
            platform,
            is_sample: false,
            is_in_order: slots.iter().copied().eq(0..slots.len()),
            topologies: Mutex::default(),
            allocatable: Mutex::default(),
            pool_labels: pool_labels.to_vec(),
            shapes: OnceLock::new(),
            kubectl_labels: OnceLock::new(),
            nodes,
            slots,
            ranks,
            labels,
            pool_names,
            scalable,
        }
    }

    /// The label keys on which any of its nodes differs from its counterpart.
    fn changed_keys<'a>(&'a self, nodes: &'a [Arc<Node>]) -> FxHashSet<&'a Text> {
        let changed = self.nodes.iter().zip(nodes).filter(|(old, new)| !Arc::ptr_eq(old, new));
        let differing = |(old, new): (&'a Arc<Node>, &'a Arc<Node>)| {
            old.labels.keys().chain(new.labels.keys()).filter(|key| old.labels.get(*key) != new.labels.get(*key))
        };
        changed.flat_map(differing).collect()
    }

    /// In order of name.
    pub fn nodes(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    /// Every node with its slot, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Arc<Node>)> {
        self.slots.iter().copied().zip(&self.nodes)
    }

    /// The length of a table that has a place for every slot.
    pub fn slot_count(&self) -> usize {
        self.ranks.len()
    }

    pub fn slot(&self, name: &Text) -> Option<usize> {
        self.slot_by_name.get(&name.address()).copied()
    }

    /// The place in order of name of the node in this slot.
    fn rank(&self, slot: usize) -> Option<usize> {
        *self.ranks.get(slot)?
    }

    pub fn rank_of(&self, name: &Text) -> Option<usize> {
        self.rank(self.slot(name)?)
    }

    pub fn at(&self, slot: usize) -> Option<&Arc<Node>> {
        self.nodes.get(self.rank(slot)?)
    }

    pub fn get(&self, name: &Text) -> Option<&Arc<Node>> {
        self.at(self.slot(name)?)
    }

    /// The ranks of a set's nodes.
    pub fn ranks(&self, set: &NodeSet) -> FixedBitSet {
        let mut ranks = FixedBitSet::with_capacity(self.nodes.len());
        match self.is_in_order {
            true => ranks = self.all().and(set).into_bits(),
            false => ranks.extend(set.iter().filter_map(|slot| self.rank(slot))),
        }
        ranks
    }

    /// A table by slot, put in order of name.
    pub fn by_rank(&self, by_slot: &[i64]) -> Vec<i64> {
        if self.is_in_order { by_slot.to_vec() } else { self.slots.iter().map(|slot| by_slot[*slot]).collect() }
    }

    /// The nodes of a set with their slots, in order of name.
    pub fn slotted<'a>(&'a self, set: &NodeSet) -> impl Iterator<Item = (usize, &'a Arc<Node>)> + use<'a> {
        let ranks = self.ranks(set);
        let (count, mut ranks) = (ranks.count_ones(..), ranks.into_ones());
        // Going through a range tells the length, so that nobody has to count.
        (0..count).map(move |_| ranks.next().unwrap_or_default()).map(|rank| (self.slots[rank], &self.nodes[rank]))
    }

    /// In order of name.
    pub fn members<'a>(&'a self, set: &NodeSet) -> impl Iterator<Item = &'a Arc<Node>> + use<'a> {
        self.slotted(set).map(|(_, node)| node)
    }

    pub fn names<'a>(&'a self, set: &NodeSet) -> impl Iterator<Item = &'a Text> + use<'a> {
        self.members(set).map(|node| &node.name)
    }

    pub fn set(&self, slots: impl IntoIterator<Item = usize>) -> NodeSet {
        NodeSet::of(self.slot_count(), slots)
    }

    pub fn none(&self) -> NodeSet {
        self.set([])
    }

    pub fn all(&self) -> NodeSet {
        self.occupied.clone()
    }

    pub fn outside(&self, set: &NodeSet) -> NodeSet {
        self.all().minus(set)
    }

    /// The nodes of these names that exist.
    pub fn named<'a>(&self, names: impl IntoIterator<Item = &'a Text>) -> NodeSet {
        self.set(names.into_iter().filter_map(|name| self.slot(name)))
    }

    pub fn filter(&self, mut keep: impl FnMut(&Node) -> bool) -> NodeSet {
        self.set(self.iter().filter(|(_, node)| keep(node)).map(|(slot, _)| slot))
    }

    pub fn platform(&self) -> Platform {
        self.platform
    }

    pub fn windows(&self) -> &NodeSet {
        &self.windows
    }

    /// Every label key, with the nodes that have each of its values.
    pub fn labels(&self) -> &BTreeMap<Text, Values> {
        &self.labels.values
    }

    /// Every taint that keeps pods off, a cordon included, with the nodes that have it.
    pub fn taints(&self) -> &BTreeMap<Taint, NodeSet> {
        &self.taints
    }

    pub fn pools(&self) -> &BTreeMap<Text, Pool> {
        &self.pools
    }

    pub fn pool_of(&self, node: &Text) -> Option<&Text> {
        self.pool_names.get(self.rank_of(node)?)
    }

    /// The pools that a set reaches, each with how many of its nodes are in the set.
    pub fn by_pool<'a>(&'a self, set: &'a NodeSet) -> impl Iterator<Item = (&'a Pool, usize)> {
        let reached = self.pools.values().filter(|pool| pool.nodes.intersects(set));
        reached.map(|pool| (pool, pool.nodes.clone().and(set).len()))
    }

    /// What autoscalers could add.
    pub fn scalable(&self) -> &[ScalablePool] {
        &self.scalable
    }

    /// The nodes that have any of these labels.
    pub fn labelled<'a>(&self, labels: impl IntoIterator<Item = (&'a Text, &'a Text)>) -> NodeSet {
        labels.into_iter().fold(self.none(), |set, (key, value)| match self.labels.common(key, value) {
            Some(common) => set.or(common),
            None => {
                set.with(self.labels().get(key).and_then(|values| values.get(value)).into_iter().flatten().copied())
            }
        })
    }

    pub fn matching(&self, wanted: &Requirement) -> NodeSet {
        let key = &wanted.key;
        let listed = || self.labelled(wanted.values.iter().map(|value| (key, value)));
        let having = || self.labels.having(key).map_or_else(|| self.none(), NodeSet::clone);
        match wanted.operator {
            Operator::In => listed(),
            Operator::NotIn if !wanted.values.is_empty() => self.outside(&listed()),
            Operator::Exists => having(),
            Operator::DoesNotExist => self.outside(&having()),
            _ => {
                let values = self.labels().get(key).into_iter().flat_map(|values| values.keys());
                self.labelled(values.filter(|value| wanted.accepts(Some(value))).map(|value| (key, value)))
            }
        }
    }

    /// The domains of a topology key. With no key, each node is one.
    pub fn topology(&self, key: &Text) -> Arc<Topology> {
        let mut known = self.topologies.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(key.clone()).or_insert_with(|| Topology::of_label(self, key).into()).clone()
    }

    /// What each slot's node has of a resource in all.
    pub fn allocatable(&self, resource: &Text) -> Arc<[i64]> {
        let amount = |slot| self.at(slot).and_then(|node| node.allocatable.get(resource)).copied().unwrap_or(0);
        let mut known = self.allocatable.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(resource.clone()).or_insert_with(|| (0..self.slot_count()).map(amount).collect()).clone()
    }

    /// The slots of the nodes in managed pools on which kubectl has set this label.
    pub fn labelled_with_kubectl(&self, key: &Text) -> &[usize] {
        let by_key = self.kubectl_labels.get_or_init(|| {
            let mut by_key: FxHashMap<Text, Vec<usize>> = FxHashMap::default();
            for (slot, node) in self.iter() {
                pools::kubectl_labels(node).for_each(|key| by_key.entry(key.clone()).or_default().push(slot));
            }
            by_key
        });
        by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// The nodes by pool, zone and size.
    pub fn shapes(&self) -> &Topology {
        let nodes = self.nodes.iter().zip(&self.pool_names);
        let shapes = nodes.map(|(node, pool)| Some((pool, node.labels.get(label::ZONE), &node.allocatable)));
        self.shapes.get_or_init(|| Topology::new(Text::default(), shapes.collect(), false))
    }

    pub fn matching_field(&self, wanted: &Requirement) -> NodeSet {
        match wanted.operator {
            _ if wanted.key != "metadata.name" => self.none(),
            Operator::In => self.named(&wanted.values),
            Operator::NotIn => self.outside(&self.named(&wanted.values)),
            _ => self.none(),
        }
    }

    pub fn matching_labels(&self, selector: &Labels) -> NodeSet {
        Requirement::each_of(selector).fold(self.all(), |set, wanted| set.and(&self.matching(&wanted)))
    }

    /// The nodes that a selector and required affinity accept.
    pub fn selected_by(&self, constraints: &Constraints) -> NodeSet {
        let selected = self.matching_labels(&constraints.node_selector);
        constraints.affinity.iter().fold(selected, |selected, terms| selected.and(&self.matching_terms(terms)))
    }

    pub fn matching_terms(&self, terms: &[Term]) -> NodeSet {
        terms.iter().filter(|term| !term.is_empty()).fold(self.none(), |any, term| {
            let labels = term.match_expressions.iter().map(|wanted| self.matching(wanted));
            let fields = term.match_fields.iter().map(|wanted| self.matching_field(wanted));
            any.or(&labels.chain(fields).fold(self.all(), |all, set| all.and(&set)))
        })
    }
}
