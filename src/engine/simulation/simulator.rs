//! Turns runs into a forecast: proves what can be proved, and tries seeded orders for the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::cause::{Cause, Fate, Outcome};
use super::forecast::{Forecast, Orders, PodFate, PoolRoom};
use super::plan::Plan;
use super::run::{Growing, Run};
use super::sandbox::{Sandbox, WorkloadEdit};
use super::tactic::Tactic;
use crate::engine::model::{Key, Kind, Pod, Text};
use crate::engine::placement::scenario::Action;
use crate::engine::placement::{ClusterState, Owners};

/// Orders are tried until this much work is done, within these bounds. Work is counted and not timed, so the same
/// cluster gets the same answer on any machine.
const WORK: usize = 400_000;
const FEWEST_ORDERS: usize = 4;
const MOST_ORDERS: usize = 400;
/// How often to add nodes and try again, in looking for the fewest that are enough.
const MOST_ROUNDS: usize = 8;

/// It keeps what it works out, so that many plans on one cluster cost little more than one.
pub struct Simulator<'a> {
    sandbox: Sandbox<'a>,
    /// The pods that moved in the last example, those with the least choice first.
    cramped: Vec<Arc<Pod>>,
}

/// Nodes that would let every pod be placed, where nodes can.
#[derive(Debug, Default)]
pub struct MoreNodes {
    /// How many copies of which node.
    pub like: Vec<(Text, usize)>,
    /// Some order was still short of a node with these.
    pub is_least: bool,
}

impl<'a> Simulator<'a> {
    /// `waiting` are the pods that have no node.
    pub fn new(
        state: &'a ClusterState<'a>,
        owners: Owners<'a>,
        waiting: &[Arc<Pod>],
        edit: Option<WorkloadEdit<'a>>,
    ) -> Self {
        Self { sandbox: Sandbox::new(state, owners, waiting, edit), cramped: Vec::new() }
    }

    fn run<T>(&mut self, number: usize, growing: Growing, play: impl FnOnce(&mut Run) -> T) -> T {
        let result = play(&mut Run::new(&mut self.sandbox, Tactic::numbered(number, &self.cramped), growing));
        self.sandbox.ledger.rewind(0);
        result
    }

    /// `rooms` is given each pool's room in the example.
    pub fn forecast(&mut self, plan: &Plan, rooms: Option<&mut Vec<PoolRoom>>) -> Forecast {
        let stops_control_plane = plan.stops_control_plane(self.sandbox.state.nodes);
        let mut is_decided = false;
        let (mut forecast, mut work, cramped) = self.run(0, Growing::ByAutoscaler, |run| {
            run.play(plan, &[], |run| rooms.into_iter().for_each(|rooms| *rooms = run.rooms()));
            is_decided = run.is_decided(plan);
            let mut cramped: Vec<_> = run.displaced().map(|(pod, _)| pod).filter(|pod| pod.choices > 0).collect();
            cramped.sort_by_key(|pod| pod.choices);
            let cramped = cramped.iter().take(MOST_ORDERS).map(|pod| pod.tenant.pod.clone()).collect();
            let (outcome, pods, growth) = (run.outcome(), run.fates(|_| true), run.growth());
            (
                Forecast { outcome, pods, growth, orders: None, unseen: Vec::new(), stops_control_plane },
                run.work,
                cramped,
            )
        });
        self.cramped = cramped;
        if !is_decided && !self.run(0, Growing::ByAutoscaler, |run| run.is_certain(plan)) {
            let mut outcomes = vec![forecast.outcome];
            let mut worst: BTreeMap<Key, PodFate> = BTreeMap::new();
            while outcomes.len() < FEWEST_ORDERS || outcomes.len() < MOST_ORDERS && work < WORK {
                self.run(outcomes.len(), Growing::ByAutoscaler, |run| {
                    run.play(plan, &[], |_| {});
                    for fate in run.fates(|fate| fate != Fate::Moves) {
                        if worst.get(&fate.pod.key).is_none_or(|known| known.fate() < fate.fate()) {
                            worst.insert(fate.pod.key.clone(), fate);
                        }
                    }
                    if forecast.growth.is_empty() {
                        forecast.growth = run.growth();
                    }
                    outcomes.push(run.outcome());
                    work += run.work;
                });
            }
            let failed = outcomes.iter().filter(|outcome| **outcome >= Outcome::Breaks).count();
            forecast.orders = Some(Orders { tried: outcomes.len(), failed });
            if outcomes.iter().any(|outcome| *outcome != forecast.outcome) {
                forecast.outcome = Outcome::Uncertain;
                doubt(&mut forecast.pods, worst);
            }
        }
        let has_evictions = plan.evicts() && !forecast.pods.is_empty();
        let bearing = [(Kind::Pod, true), (Kind::PodDisruptionBudget, has_evictions)].into_iter();
        let unseen = bearing.filter(|(kind, bears)| *bears && self.sandbox.unseen.contains(kind.text()));
        forecast.unseen = unseen.map(|(kind, _)| kind.text().clone()).collect();
        if !forecast.unseen.is_empty() || stops_control_plane {
            forecast.outcome = forecast.outcome.max(Outcome::Uncertain);
        }
        forecast.pods.sort_unstable_by(|a, b| (Reverse(a.fate()), &a.pod.key).cmp(&(Reverse(b.fate()), &b.pod.key)));
        forecast
    }

    /// Call it after `forecast`. From the tightest packing on, it adds nodes until no order tried needs another.
    pub fn more_nodes(&mut self, plan: &Plan) -> MoreNodes {
        // A copy of a dead node would be in the dead zone or pool.
        let growing = Growing::ByHand { like_leaving: plan.action != Some(Action::Outage) || plan.nodes.len() == 1 };
        let (mut spares, mut work, mut is_least) = (Vec::new(), 0, true);
        for round in 0..MOST_ROUNDS {
            let mut more = Vec::new();
            for number in [Tactic::TIGHTEST].into_iter().chain(0..MOST_ORDERS) {
                more = self.run(number, growing, |run| {
                    run.play(plan, &spares, |_| {});
                    work += run.work;
                    run.added.iter().map(|(place, _)| run.sandbox.ledger.places.all()[*place].original).collect()
                });
                is_least = !more.is_empty() || number < FEWEST_ORDERS;
                if !more.is_empty() || work > 2 * WORK {
                    break;
                }
            }
            let is_done = more.is_empty() || work > 2 * WORK;
            // Only the tightest packing shows that all of its nodes are needed.
            spares.extend(more.into_iter().take(if round == 0 { usize::MAX } else { 1 }));
            if is_done {
                break;
            }
        }
        spares.sort();
        let named = |same: &[usize]| (self.sandbox.node(same[0]).name.clone(), same.len());
        MoreNodes { like: spares.chunk_by(|a, b| a == b).map(named).collect(), is_least }
    }
}

/// Lays over the example what befell pods in the other orders. A fate that differs between them is unknown.
fn doubt(pods: &mut Vec<PodFate>, mut worst: BTreeMap<Key, PodFate>) {
    let sometimes = |cause: Cause| if cause.fate() == Fate::Unknown { cause } else { Cause::Sometimes(cause.into()) };
    for pod in pods.iter_mut() {
        let other = worst.remove(&pod.pod.key).map(|other| other.cause).filter(|other| other.fate() > pod.fate());
        let is_sure =
            other.is_none() && (pod.fate() == Fate::Moves || pod.fate() == Fate::Lost && pod.preempted_by.is_none());
        if !is_sure {
            pod.cause = sometimes(other.unwrap_or_else(|| pod.cause.clone()));
        }
    }
    pods.extend(worst.into_values().map(|pod| PodFate { cause: sometimes(pod.cause), ..pod }));
}
