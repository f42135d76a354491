//! The nodes, indexed by name, label, taint and pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{NodeSet, Pool, pools};
use crate::model::{Constraints, Labels, Node, Operator, Requirement, ScalablePool, Taint, Term, Text, label};

/// The positions of the nodes that have each value of one label.
pub type Values = BTreeMap<Text, Vec<usize>>;

/// A label's value is kept as a set too once one node in this many has it; the set is then the smaller form.
const COMMON: usize = 64;

#[derive(Debug, Default)]
pub struct NodeIndex {
    nodes: Vec<Arc<Node>>,
    /// By the address of the name.
    positions: FxHashMap<usize, usize>,
    labels: BTreeMap<Text, Values>,
    /// By the addresses of key and value.
    common_labels: FxHashMap<(usize, usize), NodeSet>,
    taints: BTreeMap<Taint, NodeSet>,
    pools: BTreeMap<Text, Pool>,
    pool_names: Vec<Text>,
    scalable: Vec<ScalablePool>,
    windows: NodeSet,
}

impl NodeIndex {
    pub fn new(mut nodes: Vec<Arc<Node>>, pool_labels: &[Text], scalable: Vec<ScalablePool>) -> Self {
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let size = nodes.len();
        let mut pairs: FxHashMap<(usize, usize), (&Text, &Text, Vec<usize>)> = FxHashMap::default();
        let mut taints: BTreeMap<Taint, Vec<usize>> = BTreeMap::new();
        let mut members: BTreeMap<Text, (Text, Vec<usize>)> = BTreeMap::new();
        let mut pool_names = Vec::with_capacity(size);
        for (position, node) in nodes.iter().enumerate() {
            for (key, value) in &node.labels {
                pairs.entry((key.address(), value.address())).or_insert((key, value, Vec::new())).2.push(position);
            }
            for taint in node.taints.iter().cloned().chain(node.cordoned.then(Taint::cordon)).filter(Taint::blocks) {
                taints.entry(taint).or_default().push(position);
            }
            let (name, named_by) = pools::name(node, pool_labels);
            members.entry(name.clone()).or_insert_with(|| (named_by, Vec::new())).1.push(position);
            pool_names.push(name);
        }
        let (mut labels, mut common_labels) = (BTreeMap::<Text, Values>::new(), FxHashMap::default());
        for (addresses, (key, value, positions)) in pairs {
            if positions.len() > size / COMMON + 1 {
                common_labels.insert(addresses, NodeSet::of(size, positions.iter().copied()));
            }
            labels.entry(key.clone()).or_default().insert(value.clone(), positions);
        }
        for pool in &scalable {
            members.entry(pool.name.clone()).or_insert_with(|| ("autoscaler".into(), Vec::new()));
        }
        let pool = |(name, (named_by, positions)): (Text, (Text, Vec<usize>))| {
            let autoscaled = scalable.iter().any(|pool| pool.name == name);
            (name.clone(), Pool { name, named_by, autoscaled, nodes: NodeSet::of(size, positions) })
        };
        let is_windows = |position: &usize| nodes[*position].os().is_some_and(|os| os == "windows");
        Self {
            positions: nodes.iter().enumerate().map(|(position, node)| (node.name.address(), position)).collect(),
            taints: taints.into_iter().map(|(taint, positions)| (taint, NodeSet::of(size, positions))).collect(),
            pools: members.into_iter().map(pool).collect(),
            windows: NodeSet::of(size, (0..size).filter(is_windows)),
            nodes,
            labels,
            common_labels,
            pool_names,
            scalable,
        }
    }

    /// In order of name; a node's position is its place here.
    pub fn nodes(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    pub fn position(&self, name: &Text) -> Option<usize> {
        self.positions.get(&name.address()).copied()
    }

    pub fn get(&self, name: &Text) -> Option<&Arc<Node>> {
        self.nodes.get(self.position(name)?)
    }

    pub fn members<'a>(&'a self, set: &'a NodeSet) -> impl Iterator<Item = &'a Arc<Node>> {
        set.iter().filter_map(|position| self.nodes.get(position))
    }

    pub fn names<'a>(&'a self, set: &'a NodeSet) -> impl Iterator<Item = &'a Text> {
        self.members(set).map(|node| &node.name)
    }

    pub fn set(&self, positions: impl IntoIterator<Item = usize>) -> NodeSet {
        NodeSet::of(self.nodes.len(), positions)
    }

    pub fn none(&self) -> NodeSet {
        self.set([])
    }

    pub fn all(&self) -> NodeSet {
        self.none().others()
    }

    /// The nodes of these names that exist.
    pub fn named<'a>(&self, names: impl IntoIterator<Item = &'a Text>) -> NodeSet {
        self.set(names.into_iter().filter_map(|name| self.position(name)))
    }

    pub fn filter(&self, mut keep: impl FnMut(&Node) -> bool) -> NodeSet {
        self.set((0..self.nodes.len()).filter(|position| keep(&self.nodes[*position])))
    }

    pub fn windows(&self) -> &NodeSet {
        &self.windows
    }

    /// Every label key, with the nodes that have each of its values.
    pub fn labels(&self) -> &BTreeMap<Text, Values> {
        &self.labels
    }

    /// Every taint that keeps pods off, a cordon included, with the nodes that have it.
    pub fn taints(&self) -> &BTreeMap<Taint, NodeSet> {
        &self.taints
    }

    pub fn pools(&self) -> &BTreeMap<Text, Pool> {
        &self.pools
    }

    pub fn pool_of(&self, node: &Text) -> Option<&Text> {
        self.pool_names.get(self.position(node)?)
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

    pub fn matching(&self, wanted: &Requirement) -> NodeSet {
        let values = self.labels.get(&wanted.key);
        let add = |set: NodeSet, (value, positions): (&Text, &Vec<usize>)| match self
            .common_labels
            .get(&(wanted.key.address(), value.address()))
        {
            Some(common) => set.or(common),
            None => set.with(positions.iter().copied()),
        };
        if wanted.operator == Operator::In {
            return wanted.values.iter().filter_map(|value| values?.get_key_value(value)).fold(self.none(), add);
        }
        let absent_passes = wanted.accepts(None);
        let unlike_absent =
            values.into_iter().flatten().filter(|(value, _)| wanted.accepts(Some(value)) != absent_passes);
        let set = unlike_absent.fold(self.none(), add);
        if absent_passes { set.others() } else { set }
    }

    pub fn matching_field(&self, wanted: &Requirement) -> NodeSet {
        match wanted.operator {
            _ if wanted.key != "metadata.name" => self.none(),
            Operator::In => self.named(&wanted.values),
            Operator::NotIn => self.named(&wanted.values).others(),
            _ => self.none(),
        }
    }

    pub fn matching_labels(&self, selector: &Labels) -> NodeSet {
        label::requirements(selector).fold(self.all(), |set, wanted| set.and(&self.matching(&wanted)))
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
