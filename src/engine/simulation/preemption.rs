//! Which node a pod preempts on, and what becomes of the victims.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::cause::Cause;
use super::run::Run;
use super::snapshot::Role;
use super::strategy::shuffled;
use crate::engine::placement::keep_at_least;
use crate::engine::scheduler::{Preemption, QueuedPod, Victim, select_victims};

/// The scheduler too compares only a sample of the nodes.
const MAX_CANDIDATES: usize = 20;

/// The priority below which the pod may preempt others. One that never preempts still waits for Terminating pods.
pub fn preempts_below(run: &Run, pod: usize, queued: &QueuedPod) -> Option<i32> {
    let may_preempt = !queued.info.template.needs.never_preempts && queued.profile.own.node_name.is_none();
    // Had a pod that was already Pending been able to preempt, it would have.
    (!run.pods[pod].is_backlog).then_some(if may_preempt { queued.info.priority } else { i32::MIN + 1 })
}

pub fn may_have_victims(run: &Run, node: usize, below: Option<i32>) -> bool {
    below.is_some_and(|priority| {
        run.snapshot.lowest_priorities().0.get(node).is_some_and(|lowest| *lowest < priority.into())
            || run.bound_by_priority.range(..priority).any(|(_, nodes)| nodes.contains(node))
    })
}

pub fn nodes_with_victims(run: &Run, below: i32) -> FixedBitSet {
    let ((by_node, lowest), mut nodes) = (run.snapshot.lowest_priorities(), FixedBitSet::new());
    if *lowest < below.into() {
        nodes.grow(by_node.len());
        nodes.insert_range(..);
        keep_at_least(&mut nodes, by_node, below.into());
        nodes.toggle_range(..);
    }
    run.bound_by_priority.range(..below).for_each(|(_, bound)| nodes.union_with(bound));
    run.without_victims.range(below..).for_each(|(_, empty)| nodes.difference_with(empty));
    nodes
}

/// Evicts pods of lower priority, and says where. Waiting for a Terminating pod to go works the same way.
pub fn preempt(run: &mut Run, pod: usize, queued: &QueuedPod, among: Option<&[usize]>) -> Option<(usize, Cause)> {
    let priority = preempts_below(run, pod, queued)?;
    let nodes: Vec<usize> = match among {
        Some(nodes) => nodes.iter().copied().filter(|node| may_have_victims(run, *node, Some(priority))).collect(),
        None => {
            let mut nodes = Some(queued.usable_nodes(&run.snapshot.cache)).filter(|nodes| !nodes.is_clear())?;
            nodes.intersect_with(&nodes_with_victims(run, priority));
            nodes.ones().collect()
        }
    };
    let mut found: Vec<Preemption> = Vec::new();
    for node in shuffled(&mut run.random, nodes.len()).map(|position| nodes[position]) {
        if queued.may_use(&run.snapshot.cache.nodes.all()[node]) {
            let candidates = victims_on(run, node, priority);
            run.work += 100 * candidates.len();
            run.without_victims.entry(priority).or_default().extend(candidates.is_empty().then_some(node));
            found.extend(select_victims(&mut run.snapshot.cache, queued, node, candidates));
        }
        if found.len() == MAX_CANDIDATES {
            break;
        }
    }
    let best = found.into_iter().min_by_key(|preemption| preemption.cost)?;
    let waits = best.victims.iter().any(|victim| run.is_terminating(*victim));
    for victim in best.victims {
        run.pods[victim].preempted_by = Some(run.pods[pod].pod.key.clone());
        if run.pods[victim].role != Role::Movable && !run.is_terminating(victim) {
            run.conclude(victim, Cause::DaemonPodPreempted);
        }
        run.disrupt(victim);
    }
    Some((best.node, if waits { Cause::AfterTerminating } else { Cause::Preempts }))
}

/// The node's pods that are below this priority or Terminating, the most important first.
fn victims_on(run: &mut Run, node: usize, priority: i32) -> Vec<Victim> {
    let mut lower = run.pods_on(node);
    run.work += lower.len();
    lower.retain(|pod| {
        run.is_terminating(*pod) || run.pods[*pod].info.priority < priority && !run.pods[*pod].pod.is_static
    });
    // The scheduler spares the older of two equals, to the second.
    run.random.shuffle(&mut lower);
    lower.sort_by_key(|pod| Reverse(run.pods[*pod].info.priority));
    let mut allowed: FxHashMap<usize, i64> = FxHashMap::default();
    let victim = |id: usize| {
        let (info, is_terminating) = (run.pods[id].info.clone(), run.is_terminating(id));
        let mut violates_pdb = false;
        for pdb in info.pdbs.iter().filter(|_| !is_terminating) {
            let left = allowed.entry(*pdb).or_insert_with(|| run.disruptions_allowed(*pdb).0);
            *left -= 1;
            violates_pdb |= *left < 0;
        }
        Victim { id, info, is_terminating, violates_pdb }
    };
    lower.into_iter().map(victim).collect()
}
