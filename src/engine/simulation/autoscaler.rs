//! Adds nodes for the pods that have none: as an autoscaler would, or to find out how many more would do.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::cause::Cause;
use super::forecast::PoolGrowth;
use super::queue::hardest_last;
use super::run::{Run, SimPod, Stage};
use crate::engine::model::{PoolSource, Resources, ScalablePool, Text};
use crate::engine::placement::{NodeSet, growth_among};
use crate::engine::scheduler::{Filter, NodeInfo, NodeState, QueuedPod};

/// How many sorts of node to try a copy of for one pod.
const MAX_NODE_SORTS: usize = 24;
/// The name under which a pool's limits count its nodes.
const NODES: &str = "nodes";

#[derive(Default)]
pub struct Autoscaler<'a> {
    /// Set when a person adds the nodes, in any pool: the nodes that are not to be copied.
    by_hand: Option<&'a NodeSet>,
    /// The pools that can grow, with what has been added counted against their limits.
    pools: Option<Vec<ScalablePool>>,
    /// The copies that have been added, with their pools.
    pub added: Vec<(usize, Text)>,
    /// By pool, the requests of the pods that need a node which is like none here.
    promised: BTreeMap<Text, Resources>,
}

impl<'a> Autoscaler<'a> {
    pub fn by_hand(not_like: &'a NodeSet) -> Self {
        Self { by_hand: Some(not_like), ..Self::default() }
    }

    /// Returns whether some pod got a node.
    pub fn scale_up(&mut self, run: &mut Run, unschedulable: &mut Vec<usize>) -> bool {
        if self.by_hand.is_none() && run.snapshot.state.nodes.scalable().is_empty() {
            return false;
        }
        let (mut hopeless, mut has_moved) = (FxHashSet::default(), false);
        for pod in hardest_last(run, std::mem::take(unschedulable)).into_iter().rev() {
            let next = match &run.pods[pod] {
                SimPod { next, stage: Stage::Pending, is_backlog: false, only_node: None, .. } => next.clone(),
                _ => None,
            };
            let next = next.filter(|next| !hopeless.contains(&Rc::as_ptr(next)));
            if next.as_ref().is_some_and(|next| self.place(run, pod, &next.queued)) {
                has_moved = true;
            } else {
                hopeless.extend(next.as_ref().map(Rc::as_ptr));
                unschedulable.push(pod);
            }
        }
        has_moved
    }

    pub fn has_added(&self, node: usize) -> bool {
        self.added.binary_search_by_key(&node, |(added, _)| *added).is_ok()
    }

    /// Whatever lands on an added node depends on the autoscaler too.
    pub fn conclude(&self, run: &mut Run) {
        for (node, pool) in &self.added {
            run.pods_on(*node).into_iter().for_each(|pod| run.conclude(pod, Cause::Autoscaler { pool: pool.clone() }));
        }
    }

    fn place(&mut self, run: &mut Run, pod: usize, queued: &QueuedPod) -> bool {
        let filter = Filter::new(&run.snapshot.cache, queued);
        let added = self.added.iter().rev().map(|(node, _)| *node);
        let mut node = added.inspect(|_| run.work += 1).find(|node| filter.allows(*node));
        let (index, requests) = (run.snapshot.state.nodes, &queued.info.template.needs.requests);
        if self.by_hand.is_some() {
            node = node.or_else(|| self.add_node(run, queued, None));
        } else {
            let mut pools = self.pools.get_or_insert_with(|| index.scalable().to_vec()).clone();
            while let Some((pool, None)) =
                growth_among(&pools, &queued.profile, requests, index).filter(|_| node.is_none())
            {
                let pool = pool.clone();
                node = self.add_node(run, queued, Some(&pool));
                if node.is_none() && is_open_ended(run, &pool) && self.promise(&pool, requests) {
                    run.bind(pod, None, Cause::Autoscaler { pool: pool.name });
                    return true;
                }
                pools.retain(|other| other.name != pool.name);
            }
        }
        node.inspect(|node| run.bind(pod, Some(*node), Cause::Fits)).is_some()
    }

    /// Counts a pod against a pool whose next node cannot be copied. Returns whether the limits allow it.
    fn promise(&mut self, pool: &ScalablePool, requests: &Resources) -> bool {
        let mut total = self.promised.get(&pool.name).cloned().unwrap_or_default();
        add(&mut total, requests);
        if pool.left(NODES).is_some_and(|left| (nodes_for(&total, &pool.size) as i64) > left) {
            return false;
        }
        self.promised.insert(pool.name.clone(), total);
        self.use_up(pool, requests);
        true
    }

    fn use_up(&mut self, pool: &ScalablePool, amounts: &Resources) {
        self.pools.iter_mut().flatten().filter(|it| it.name == pool.name).for_each(|it| add(&mut it.used, amounts));
    }

    /// Tries a copy of each sort of node: first of those copied before, then of those that go.
    fn add_node(&mut self, run: &mut Run, queued: &QueuedPod, pool: Option<&ScalablePool>) -> Option<usize> {
        let (index, nodes) = (run.snapshot.state.nodes, &run.snapshot.cache.nodes);
        let copied = self.added.iter().rev().take(MAX_NODE_SORTS).map(|(node, _)| nodes.all()[*node].original);
        let (mut copied, leaving) = (copied.collect::<Vec<_>>().into_iter(), nodes.changed());
        let eligible = queued.eligible.when_healthy.clone();
        let eligible = match (self.by_hand, pool.and_then(|pool| index.pools().get(&pool.name))) {
            (Some(not_like), _) => eligible.minus(not_like),
            (None, pool) => eligible.and(&pool?.nodes),
        };
        let (mut untried, mut tried) = (queued.within_reach_of_volumes(index.ranks(&eligible)), 0);
        // A copy of a node that is down in an outage would be in the same failed zone.
        if self.by_hand.is_none() && run.stopped.count_ones(..) > 1 {
            untried.difference_with(&run.stopped);
        }
        while let Some(original) =
            copied.find(|it| untried.contains(*it)).or_else(|| (&untried & &leaving).minimum()).or(untried.minimum())
        {
            let (info, node) = (run.snapshot.cache.nodes.all()[original], &index.nodes()[original]);
            run.work += 1;
            untried.remove(original);
            if !queued.may_use(&NodeInfo { is_copy: true, state: NodeState::New, ..info }) {
                continue;
            }
            let (its_pool, shapes): (Text, _) = (index.pool_of(&node.name)?.clone(), index.shapes());
            untried.difference_with(&shapes.members[shapes.domain(original)? as usize]);
            tried += 1;
            let mut size = node.allocatable.clone();
            size.insert(NODES.into(), 1);
            if pool.is_some_and(|pool| size.iter().any(|(name, amount)| pool.left(name).is_some_and(|it| it < *amount)))
            {
                continue;
            }
            let (mark, opened) = (run.snapshot.cache.mark(), run.opened.len());
            let copy = run.add_copy(original);
            if Filter::new(&run.snapshot.cache, queued).allows(copy) {
                pool.into_iter().for_each(|pool| self.use_up(pool, &size));
                self.added.push((copy, its_pool));
                return Some(copy);
            }
            run.snapshot.cache.rewind(mark);
            run.opened.truncate(opened);
            if tried >= MAX_NODE_SORTS {
                break;
            }
        }
        None
    }

    pub fn growth(&self) -> Vec<PoolGrowth> {
        let mut pools: BTreeMap<&Text, PoolGrowth> = BTreeMap::new();
        self.added.iter().for_each(|(_, pool)| pools.entry(pool).or_default().nodes += 1);
        for (name, total) in &self.promised {
            let size = self.pools.iter().flatten().find(|pool| pool.name == *name).map(|pool| &pool.size);
            let growth = pools.entry(name).or_default();
            growth.nodes += nodes_for(total, size.unwrap_or(&Resources::new()));
            growth.unsized_requests = Some(total.clone());
        }
        pools.into_iter().map(|(pool, growth)| PoolGrowth { pool: pool.clone(), ..growth }).collect()
    }
}

/// Whether the pool could add a node that is unlike any that can be copied.
fn is_open_ended(run: &Run, pool: &ScalablePool) -> bool {
    let members = run.snapshot.state.nodes.pools().get(&pool.name).map(|pool| &pool.nodes);
    let mut nodes = run.snapshot.cache.nodes.all().iter().enumerate();
    matches!(pool.source, PoolSource::Karpenter | PoolSource::Autopilot)
        || !nodes
            .any(|(number, node)| !run.stopped.contains(number) && members.is_some_and(|it| it.contains(node.slot)))
}

fn add(total: &mut Resources, amounts: &Resources) {
    amounts.iter().for_each(|(name, amount)| _ = total.add(name, *amount));
}

/// The fewest nodes of this size that hold these requests; one, where the size is not known.
fn nodes_for(requests: &Resources, size: &Resources) -> usize {
    let each = |(name, total): (&Text, &i64)| {
        Some(total.unsigned_abs().div_ceil(size.get(name).filter(|size| **size > 0)?.unsigned_abs()) as usize)
    };
    requests.iter().filter_map(each).max().unwrap_or(1).max(1)
}
