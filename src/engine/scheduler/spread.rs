//! A hard topology spread constraint, as nodes come and go.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::counters::{Counter, Topology};
use super::nodes::{NodeList, NodeState, unreachable};
use crate::engine::model::{Spread, Taint};
use crate::engine::placement::filters::pod_topology_spread::counted_nodes;
use crate::engine::placement::{NodeIndex, NodeSet, Profile};

/// The domains that a constraint compares. Workloads with the same constraints on nodes share them.
pub struct Domains {
    pub topology: Rc<Topology>,
    counted: NodeSet,
    /// Those that count once they have lost their temporary taints.
    counted_when_renewed: NodeSet,
    drops_cordoned: bool,
    drops_unreachable: bool,
    /// How many counted nodes each shared domain has in the cluster as it is.
    sizes: FxHashMap<u32, i32>,
    /// A version of the nodes, and the number of domains then.
    known: Cell<Option<(u64, usize)>>,
}

impl Domains {
    pub fn new(
        (index, nodes): (&NodeIndex, &NodeList),
        profile: &Profile,
        (all, spread): (&[Spread], &Spread),
        topology: Rc<Topology>,
    ) -> Self {
        let counted = counted_nodes(index, profile, all, spread);
        let heeds_taints = spread.node_taints_policy == "Honor";
        let heedless = Spread { node_taints_policy: "Ignore".into(), ..spread.clone() };
        let mut sizes = FxHashMap::default();
        for node in nodes.all().iter().filter(|at| !topology.is_per_node && !at.is_copy && counted.contains(at.slot)) {
            topology.domain(nodes, node.original).into_iter().for_each(|at| *sizes.entry(at).or_default() += 1);
        }
        Self {
            counted_when_renewed: counted_nodes(index, profile, all, &heedless).and(&profile.reach(index)).or(&counted),
            drops_cordoned: heeds_taints && profile.is_blocked_by(&Taint::cordon()),
            drops_unreachable: heeds_taints && profile.is_blocked_by(&unreachable("NoSchedule")),
            known: Cell::new(None),
            topology,
            counted,
            sizes,
        }
    }

    fn counts(&self, nodes: &NodeList, node: usize) -> bool {
        let node = nodes.all()[node];
        match node.state {
            NodeState::AsIs => self.counted.contains(node.slot),
            NodeState::Rebooted | NodeState::New => self.counted_when_renewed.contains(node.slot),
            NodeState::Cordoned => !self.drops_cordoned && self.counted.contains(node.slot),
            NodeState::Down => !self.drops_unreachable && self.counted.contains(node.slot),
            NodeState::Gone => false,
        }
    }

    fn len(&self, nodes: &NodeList) -> usize {
        if let Some((_, known)) = self.known.get().filter(|(version, _)| *version == nodes.version()) {
            return known;
        }
        let (mut count, mut sizes) = (self.counted.len(), self.sizes.clone());
        for node in nodes.changed() {
            let at = nodes.all()[node];
            let change = i32::from(self.counts(nodes, node)) - i32::from(!at.is_copy && self.counted.contains(at.slot));
            match self.topology.domain(nodes, node) {
                Some(domain) if !self.topology.is_per_node => *sizes.entry(domain).or_default() += change,
                _ => count = count.saturating_add_signed(change as isize),
            }
        }
        let len = if self.topology.is_per_node { count } else { sizes.values().filter(|size| **size > 0).count() };
        self.known.set(Some((nodes.version(), len)));
        len
    }
}

pub struct SpreadRule {
    pub domains: Rc<Domains>,
    /// The counter of the pods that it selects, by node; `None` if the selector counts nothing.
    pub siblings: Option<usize>,
    pub max_skew: i32,
    pub min_domains: usize,
    pub counts_itself: bool,
}

/// A constraint at one moment.
pub struct Skew {
    pub topology: Rc<Topology>,
    counts: FxHashMap<u32, i32>,
    /// The most selected pods that a domain may have, and still take the pod.
    most: i32,
}

impl SpreadRule {
    pub fn now(&self, nodes: &NodeList, counters: &[Counter]) -> Skew {
        let (domains, mut counts) = (&self.domains, FxHashMap::<u32, i32>::default());
        for (node, pods) in self.siblings.iter().flat_map(|counter| &counters[*counter].counts) {
            let node = *node as usize;
            if let Some(domain) = domains.topology.domain(nodes, node).filter(|_| domains.counts(nodes, node)) {
                *counts.entry(domain).or_default() += pods;
            }
        }
        let len = domains.len(nodes);
        let least = counts.values().min().filter(|_| counts.len() == len && len >= self.min_domains).map_or(0, |n| *n);
        let most = least.saturating_add(self.max_skew).saturating_sub(self.counts_itself.into());
        Skew { topology: domains.topology.clone(), counts, most }
    }
}

impl Skew {
    pub fn allows(&self, nodes: &NodeList, node: usize) -> bool {
        self.topology.domain(nodes, node).is_some_and(|at| self.counts.get(&at).map_or(0, |n| *n) <= self.most)
    }
}
