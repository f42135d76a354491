//! A hard topology spread constraint, as nodes come and go.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::counters::Counter;
use super::nodes::{NodeList, NodeState, unreachable};
use crate::engine::model::{Spread, Taint};
use crate::engine::placement::filters::pod_topology_spread::counted_nodes;
use crate::engine::placement::{NodeIndex, Profile, Topology};

/// The domains that a constraint compares. Workloads with the same constraints on nodes share them.
pub struct Domains {
    pub topology: Arc<Topology>,
    counted: FixedBitSet,
    /// Those that count once they have lost their temporary taints.
    counted_when_renewed: FixedBitSet,
    drops_cordoned: bool,
    drops_unreachable: bool,
    /// A version of the nodes, and the number of domains then.
    known: Cell<Option<(u64, usize)>>,
}

impl Domains {
    pub fn new(index: &NodeIndex, profile: &Profile, all: &[Spread], spread: &Spread) -> Self {
        let counted = counted_nodes(index, profile, all, spread);
        let heeds_taints = spread.node_taints_policy == "Honor";
        let heedless = Spread { node_taints_policy: "Ignore".into(), ..spread.clone() };
        let when_renewed = counted_nodes(index, profile, all, &heedless).and(&profile.reach(index)).or(&counted);
        Self {
            counted_when_renewed: index.ranks(&when_renewed),
            drops_cordoned: heeds_taints && profile.is_blocked_by(&Taint::cordon()),
            drops_unreachable: heeds_taints && profile.is_blocked_by(&unreachable("NoSchedule")),
            known: Cell::new(None),
            topology: index.topology(&spread.topology_key),
            counted: index.ranks(&counted),
        }
    }

    fn counts(&self, nodes: &NodeList, node: usize) -> bool {
        let node = nodes.all()[node];
        match node.state {
            NodeState::AsIs => self.counted.contains(node.original),
            NodeState::Rebooted | NodeState::New => self.counted_when_renewed.contains(node.original),
            NodeState::Cordoned => !self.drops_cordoned && self.counted.contains(node.original),
            NodeState::Down => !self.drops_unreachable && self.counted.contains(node.original),
            NodeState::Gone => false,
        }
    }

    fn len(&self, nodes: &NodeList) -> usize {
        if let Some((_, known)) = self.known.get().filter(|(version, _)| *version == nodes.version()) {
            return known;
        }
        let counts = |node: &usize| self.counts(nodes, *node);
        let len = if self.topology.is_per_node {
            let changed = nodes.changed();
            self.counted.difference_count(&changed) + changed.ones().filter(counts).count()
        } else {
            let is_present = |members: &&FixedBitSet| {
                let copies =
                    (members.len()..nodes.all().len()).filter(|it| members.contains(nodes.all()[*it].original));
                let mut members = members.intersection(&self.counted_when_renewed).chain(copies);
                members.any(|node| counts(&node))
            };
            self.topology.members.iter().filter(is_present).count()
        };
        self.known.set(Some((nodes.version(), len)));
        len
    }

    /// Stays the same unless a change to nodes alone could alter the skew.
    pub fn stamp(&self, nodes: &NodeList) -> u64 {
        let heeds_states = self.drops_cordoned || self.drops_unreachable || self.counted != self.counted_when_renewed;
        if heeds_states { nodes.version() } else { self.len(nodes) as u64 }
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
    pub topology: Arc<Topology>,
    counts: FxHashMap<u32, i32>,
    /// The most selected pods that a domain may have, and still take the pod.
    most: i32,
}

impl SpreadRule {
    pub fn now(&self, nodes: &NodeList, counters: &[Counter]) -> Skew {
        let (domains, mut counts) = (&self.domains, FxHashMap::<u32, i32>::default());
        for (node, pods) in self.siblings.iter().flat_map(|counter| &counters[*counter].counts) {
            let node = *node as usize;
            if let Some(domain) = nodes.domain(&domains.topology, node).filter(|_| domains.counts(nodes, node)) {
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
        nodes.domain(&self.topology, node).is_some_and(|domain| self.allows_domain(domain))
    }

    pub fn allows_domain(&self, domain: u32) -> bool {
        self.counts.get(&domain).map_or(0, |count| *count) <= self.most
    }
}
