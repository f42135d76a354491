//! DefaultPreemption: which pods of lower priority must leave a node for a pod to fit there.

use std::rc::Rc;

use super::cache::{Cache, Delta, PodInfo};
use super::filter::Filter;
use super::queued_pod::QueuedPod;

/// A pod that could be preempted, or that is terminating anyway.
pub struct Victim {
    /// The caller's number for it.
    pub id: usize,
    pub info: Rc<PodInfo>,
    pub is_terminating: bool,
    pub violates_pdb: bool,
}

pub struct Preemption {
    pub node: usize,
    pub victims: Vec<usize>,
    /// Least is best: PDBs violated, the highest priority, the sum of priorities, the number of victims.
    pub cost: (usize, i32, i64, usize),
}

/// `candidates` are in order of importance, most first. Returns `None` if the pod would not fit even without them all.
pub fn select_victims(
    cache: &mut Cache,
    pod: &QueuedPod,
    node: usize,
    mut candidates: Vec<Victim>,
) -> Option<Preemption> {
    let could_free = |(column, amount): &(usize, i64)| {
        let demands = candidates.iter().flat_map(|victim| &victim.info.demands);
        let held = demands.filter(|(other, _)| other == column).map(|(_, amount)| *amount);
        held.fold(cache.columns[*column].free[node], i64::saturating_add) >= *amount
    };
    if candidates.is_empty() || !pod.info.demands.iter().all(could_free) {
        return None;
    }
    let start = cache.mark();
    for victim in &candidates {
        cache.update(
            &victim.info,
            node,
            if victim.is_terminating { Delta::FINISH_TERMINATING } else { Delta::FORGET.keeping_devices() },
        );
    }
    let preemption = Filter::new(cache, pod).allows(node).then(|| {
        let terminating = candidates.extract_if(.., |victim| victim.is_terminating).map(|victim| victim.id);
        let mut preemption = Preemption { node, victims: terminating.collect(), cost: (0, i32::MIN, 0, 0) };
        // Each is put back if the pod still fits, first those that a PDB protects.
        candidates.sort_by_key(|victim| !victim.violates_pdb);
        for Victim { id, info, violates_pdb, .. } in candidates {
            let mark = cache.mark();
            cache.update(&info, node, Delta::ASSUME.keeping_devices());
            if !Filter::new(cache, pod).allows(node) {
                cache.rewind(mark);
                let (pdbs, highest, sum, count) = preemption.cost;
                let weight = i64::from(info.priority) - i64::from(i32::MIN);
                preemption.cost =
                    (pdbs + usize::from(violates_pdb), highest.max(info.priority), sum + weight, count + 1);
                preemption.victims.push(id);
            }
        }
        preemption
    });
    cache.rewind(start);
    preemption
}
