//! Tells cheaply whether a pod that other pods kept off some nodes is worth trying again, as the scheduler's queueing
//! hints do.

use std::hash::Hasher;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHasher;

use super::cache::{Cache, PodInfo};
use super::queued_pod::{Constraint, QueuedPod};
use super::spread::Domains;

/// All that a node's answer depends on, other than the node's own pods.
pub struct QueueingHint {
    pod: Rc<PodInfo>,
    counters: Vec<usize>,
    domains: Vec<Rc<Domains>>,
    stamp: u64,
    /// The cluster's nodes in the domains that refused the pod.
    closed: FixedBitSet,
}

impl QueueingHint {
    pub(super) fn new(cache: &Cache, pod: &QueuedPod, closed: FixedBitSet) -> Self {
        let is_shared = |counter: &usize| !cache.counters.all[*counter].topology.is_per_node;
        let (mut counters, mut domains) = (cache.counters.repelling(&pod.info).to_vec(), Vec::new());
        counters.retain(is_shared);
        for constraint in &pod.constraints {
            match constraint {
                Constraint::Apart(counter) => counters.extend(Some(*counter).filter(is_shared)),
                Constraint::Colocated { counters: near, .. } => counters.extend(near),
                Constraint::Spread(rule) => {
                    counters.extend(rule.siblings);
                    domains.push(rule.domains.clone());
                }
            }
        }
        let hint = Self { pod: pod.info.clone(), counters, domains, stamp: 0, closed };
        Self { stamp: hint.stamp(cache), ..hint }
    }

    fn stamp(&self, cache: &Cache) -> u64 {
        let mut hasher = FxHasher::default();
        self.counters.iter().for_each(|counter| hasher.write_u64(cache.counters.all[*counter].fingerprint));
        self.domains.iter().for_each(|domains| hasher.write_u64(domains.stamp(&cache.nodes)));
        let exclusive = self.pod.claims.iter().filter(|claim| claim.is_for_one_pod);
        exclusive.for_each(|claim| hasher.write_i32(cache.claim_users.count(claim)));
        hasher.write_u64(if self.pod.uses_devices { cache.devices.time } else { 0 });
        hasher.finish()
    }

    /// Whether only a change on a node itself can have changed its answer.
    pub fn holds(&self, cache: &Cache) -> bool {
        self.stamp == self.stamp(cache)
    }

    /// While it holds, no change on such a node helps.
    pub fn rules_out(&self, cache: &Cache, node: usize) -> bool {
        self.closed.contains(cache.nodes.all()[node].original)
    }

    /// Whether placing a pod that these counters count could end it.
    pub fn depends_on(&self, is_counting: impl Fn(usize) -> bool) -> bool {
        self.counters.iter().copied().any(is_counting)
    }
}
