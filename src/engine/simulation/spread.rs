//! A hard topology spread constraint, as nodes come and go.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::places::{PlaceStatus, Places, unreachable};
use super::tallies::{Tally, Topology};
use crate::engine::model::{Spread, Taint};
use crate::engine::placement::filters::pod_topology_spread::counted_nodes;
use crate::engine::placement::{NodeIndex, NodeSet, Profile};

/// The domains that a constraint compares. Workloads with the same constraints on nodes share them.
pub struct Domains {
    pub topology: Rc<Topology>,
    counted: NodeSet,
    /// Those that count once they are rid of passing taints.
    counted_when_renewed: NodeSet,
    drops_cordoned: bool,
    drops_silent: bool,
    /// How many counted nodes each shared domain has in the cluster as it is.
    sizes: FxHashMap<u32, i32>,
    /// A version of the places, and the number of domains then.
    known: Cell<Option<(u64, usize)>>,
}

impl Domains {
    pub fn new(
        (nodes, places): (&NodeIndex, &Places),
        profile: &Profile,
        (all, spread): (&[Spread], &Spread),
        topology: Rc<Topology>,
    ) -> Self {
        let counted = counted_nodes(nodes, profile, all, spread);
        let heeds_taints = spread.node_taints_policy == "Honor";
        let heedless = Spread { node_taints_policy: "Ignore".into(), ..spread.clone() };
        let mut sizes = FxHashMap::default();
        for place in places.all().iter().filter(|at| !topology.is_per_node && !at.is_copy && counted.contains(at.slot))
        {
            topology.domain(places, place.original).into_iter().for_each(|at| *sizes.entry(at).or_default() += 1);
        }
        Self {
            counted_when_renewed: counted_nodes(nodes, profile, all, &heedless).and(&profile.reach(nodes)).or(&counted),
            drops_cordoned: heeds_taints && profile.is_blocked_by(&Taint::cordon()),
            drops_silent: heeds_taints && profile.is_blocked_by(&unreachable("NoSchedule")),
            known: Cell::new(None),
            topology,
            counted,
            sizes,
        }
    }

    fn counts(&self, places: &Places, place: usize) -> bool {
        let place = places.all()[place];
        match place.status {
            PlaceStatus::Open => self.counted.contains(place.slot),
            PlaceStatus::Renewed => self.counted_when_renewed.contains(place.slot),
            PlaceStatus::Cordoned => !self.drops_cordoned && self.counted.contains(place.slot),
            PlaceStatus::Silent => !self.drops_silent && self.counted.contains(place.slot),
            PlaceStatus::Gone => false,
        }
    }

    fn len(&self, places: &Places) -> usize {
        if let Some((_, known)) = self.known.get().filter(|(version, _)| *version == places.version()) {
            return known;
        }
        let (mut nodes, mut sizes) = (self.counted.len(), self.sizes.clone());
        for place in places.changed() {
            let at = places.all()[place];
            let change =
                i32::from(self.counts(places, place)) - i32::from(!at.is_copy && self.counted.contains(at.slot));
            match self.topology.domain(places, place) {
                Some(domain) if !self.topology.is_per_node => *sizes.entry(domain).or_default() += change,
                _ => nodes = nodes.saturating_add_signed(change as isize),
            }
        }
        let len = if self.topology.is_per_node { nodes } else { sizes.values().filter(|size| **size > 0).count() };
        self.known.set(Some((places.version(), len)));
        len
    }
}

pub struct SpreadRule {
    pub domains: Rc<Domains>,
    /// Its siblings by node; `None` if the selector counts nothing.
    pub siblings: Option<usize>,
    pub max_skew: i32,
    pub min_domains: usize,
    pub counts_itself: bool,
}

/// A constraint at one moment.
pub struct Skew {
    pub topology: Rc<Topology>,
    counts: FxHashMap<u32, i32>,
    /// The most siblings that a domain may have, and still take the pod.
    most: i32,
}

impl SpreadRule {
    pub fn now(&self, places: &Places, tallies: &[Tally]) -> Skew {
        let (domains, mut counts) = (&self.domains, FxHashMap::<u32, i32>::default());
        for (place, pods) in self.siblings.iter().flat_map(|tally| &tallies[*tally].counts) {
            let place = *place as usize;
            if let Some(domain) = domains.topology.domain(places, place).filter(|_| domains.counts(places, place)) {
                *counts.entry(domain).or_default() += pods;
            }
        }
        let len = domains.len(places);
        let least = counts.values().min().filter(|_| counts.len() == len && len >= self.min_domains).map_or(0, |n| *n);
        let most = least.saturating_add(self.max_skew).saturating_sub(self.counts_itself.into());
        Skew { topology: domains.topology.clone(), counts, most }
    }
}

impl Skew {
    pub fn allows(&self, places: &Places, place: usize) -> bool {
        self.topology.domain(places, place).is_some_and(|at| self.counts.get(&at).map_or(0, |n| *n) <= self.most)
    }
}
