//! How many more replicas of a workload would run now.

use super::cause::Cause;
use super::controllers::stand_in;
use super::next_pod::ordinal;
use super::pdb::Readiness;
use super::steps::Simulation;
use crate::engine::model::{Controller, Key, Kind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headroom {
    pub replicas: usize,
    /// What stops the next replica. `None` when the count was stopped first, so that it is a lower bound.
    pub limited_by: Option<Cause>,
    /// How many pods of lower priority those replicas would preempt.
    pub preempted: usize,
    /// How many more would run once the pools had grown, up to the number asked about.
    pub with_autoscaler: usize,
    /// What stops the next replica even then.
    pub limited_even_then: Option<Cause>,
    /// Something on the replicas' way that makes the count uncertain.
    pub doubt: Option<Cause>,
}

/// Creates replicas one at a time: up to `most` on the present nodes, and up to `wanted` with the autoscaler's help.
pub fn count(simulation: &mut Simulation, key: &Key, controller: &Controller, most: usize, wanted: usize) -> Headroom {
    simulation.add_backlog(false);
    let existing = simulation.run.snapshot.factory.owners.members(key).pods;
    let newest = existing.iter().filter(|pod| !pod.terminating).max_by_key(|pod| pod.since);
    let last = existing.iter().filter_map(|pod| ordinal(pod)).max();
    let first = last.map_or(controller.rollout.first_ordinal as usize, |at| at as usize + 1);
    let mut headroom = Headroom::default();
    // Only a StatefulSet's pods differ by their names.
    let unnamed = (!key.is(Kind::StatefulSet)).then(|| stand_in(key, &key.name));
    for count in 0.. {
        let is_growing = headroom.limited_by.is_some();
        if count >= if is_growing { wanted } else { most.max(wanted) } || simulation.is_given_up() {
            break;
        }
        let known_as = unnamed.clone().unwrap_or_else(|| stand_in(key, &format!("{}-{}", key.name, first + count)));
        let next = simulation.run.snapshot.new_replica(key, &known_as.key.name, controller, newest);
        let pod = simulation.run.want(known_as, next, None);
        let runs = |simulation: &Simulation| simulation.run.pods[pod].readiness == Readiness::Ready;
        if !is_growing {
            simulation.settle_without_autoscaler();
            let cause = simulation.run.pods[pod].cause.take();
            if runs(simulation) {
                headroom.doubt = headroom.doubt.or(cause.filter(|cause| cause.unknown().is_some()));
                (headroom.replicas, headroom.with_autoscaler) = (count + 1, count + 1);
                continue;
            }
            (headroom.limited_by, headroom.preempted) = (cause, preempted(simulation));
            if count >= wanted {
                break;
            }
        }
        simulation.settle(Vec::new());
        if !runs(simulation) {
            headroom.limited_even_then = simulation.run.pods[pod].cause.take().or(headroom.limited_by.clone());
            break;
        }
        headroom.with_autoscaler = count + 1;
    }
    if headroom.limited_by.is_none() {
        headroom.preempted = preempted(simulation);
    }
    headroom
}

fn preempted(simulation: &Simulation) -> usize {
    simulation.run.pods.iter().filter(|pod| pod.preempted_by.is_some() && !pod.pod.terminating).count()
}
