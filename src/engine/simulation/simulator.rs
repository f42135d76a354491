//! Turns simulations into a forecast: proves what can be proved, and tries seeded strategies for the rest.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;

use super::autoscaler::Autoscaler;
use super::cause::{Cause, Outcome, PodOutcome};
use super::changes::{Changed, missing_daemon_pods};
use super::forecast::{Details, Forecast, PodResult, PoolUsage, Simulations, Usage};
use super::headroom::{self, Headroom};
use super::more_nodes::MoreNodes;
use super::next_pod::PodFactory;
use super::proof;
use super::run::{Availability, Run, Stage};
use super::scenario::{Change, Scenario, Step};
use super::snapshot::Snapshot;
use super::steps::{Limit, Simulation};
use super::strategy::Strategy;
use crate::engine::model::{self, Cluster, Key, Kind, Object, Pod, Quota, Text};
use crate::engine::placement::filters::node_resources::free;
use crate::engine::placement::{ClusterState, NodeIndex, NodeSet, Owners};
use crate::engine::scheduler::{NodeState, Supply};
use crate::engine::settings::Settings;

/// Simulations are run until this much work is done, within these bounds. Work is counted and not timed, so the same
/// cluster gets the same answer on any machine.
const WORK: usize = 400_000;
const MIN_SIMULATIONS: usize = 4;
const MAX_SIMULATIONS: usize = 400;
const SIMULATIONS_PER_PAIR: usize = 16;
/// A question that takes more than this, some seconds, is answered `uncertain`.
const MAX_WORK: usize = 200_000_000;
const MAX_HASTY_WORK: usize = 100_000;

/// A search for more nodes tries this many times as hard as a forecast, so that asking again with them finds no failure.
const THOROUGHNESS: usize = 5;
/// The work after which a count of replicas gives a lower bound.
const COUNTING_WORK: usize = 20_000_000;

const ADMISSION_KINDS: [Kind; 6] = [
    Kind::Namespace,
    Kind::ResourceQuota,
    Kind::LimitRange,
    Kind::ServiceAccount,
    Kind::PriorityClass,
    Kind::RuntimeClass,
];

/// The cluster that scenarios start from.
pub struct Baseline<'a> {
    state: ClusterState<'a>,
    owners: Owners<'a>,
    pending: Vec<Arc<Pod>>,
    missing_daemon_pods: Vec<(Key, Vec<Text>)>,
    unread: Vec<Text>,
    cancelled: Option<&'a AtomicBool>,
    max_work: usize,
    work: Cell<usize>,
}

impl<'a> Baseline<'a> {
    /// `pending` are the pods that have no node.
    pub fn new(owners: Owners<'a>, nodes: &'a NodeIndex, pending: Vec<Arc<Pod>>) -> Self {
        let baseline = Self::for_rule(ClusterState::new(owners.cluster, nodes), owners.settings, pending);
        let unread = owners.cluster.unread().into_iter().map(|unread| unread.kind).collect();
        Self { missing_daemon_pods: missing_daemon_pods(&baseline.state), unread, ..baseline }
    }

    /// Reads no more than its changes need. So it leaves out the pods that DaemonSets have yet to create, and names no
    /// kind as unread.
    pub fn for_rule(state: ClusterState<'a>, settings: &'a Settings, pending: Vec<Arc<Pod>>) -> Self {
        let (owners, unread) = (Owners { cluster: state.cluster, settings }, Vec::new());
        Self {
            state,
            owners,
            pending,
            missing_daemon_pods: Vec::new(),
            unread,
            cancelled: None,
            max_work: MAX_WORK,
            work: Cell::new(0),
        }
    }

    /// Once the flag is set, every simulation stops soon, as if it had reached its limit.
    pub fn cancelled_by(self, flag: &'a AtomicBool) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    /// For a caller that cannot wait: no question takes more than about a millisecond of simulation.
    pub fn in_haste(self) -> Self {
        Self { max_work: MAX_HASTY_WORK, ..self }
    }

    /// How much work all its simulations have done, in nodes looked at.
    pub fn work(&self) -> usize {
        self.work.get()
    }

    pub fn forecast(&self, scenario: &Scenario) -> Forecast {
        self.after(&scenario.changes, |simulator| simulator.forecast(&scenario.steps))
    }

    fn count_new_quotas(&self, cluster: &mut Cluster, changes: &[Change]) {
        for change in changes {
            let Change::Apply(key, Object::Quota(_)) = change else { continue };
            let Some(quota) = cluster.find::<Quota>(&key.namespace, &key.name) else { continue };
            if quota.hard.keys().any(|name| !quota.used.contains_key(name)) {
                let (state, owners) = (ClusterState::new(cluster, self.state.nodes), Owners { cluster, ..self.owners });
                let factory = PodFactory {
                    state: &state,
                    owners,
                    before: self.owners.cluster,
                    unread: &[],
                    heeds_refusals: false,
                };
                let counted = factory.counted(key, quota);
                cluster.apply(model::Change::Apply(key.clone(), counted.into()));
            }
        }
    }

    /// Makes the changes once, for any number of questions.
    pub fn after<T>(&self, changes: &[Change], ask: impl FnOnce(&mut Simulator) -> T) -> T {
        let mut changed =
            if changes.is_empty() { Changed::default() } else { Changed::new(&self.state, self.owners, changes) };
        self.count_new_quotas(&mut changed.cluster, changes);
        let cluster = if changes.is_empty() { self.owners.cluster } else { &changed.cluster };
        let state = self.state.edited(cluster, changed.nodes.as_deref().unwrap_or(self.state.nodes));
        let owners = Owners { cluster, ..self.owners };
        let bears_on_admission = |change: &Change| matches!(change, Change::Apply(key, _) | Change::Delete(key) if key.is_any(&ADMISSION_KINDS));
        let heeds_refusals = !changes.iter().any(bears_on_admission);
        let factory =
            PodFactory { state: &state, owners, before: self.owners.cluster, unread: &self.unread, heeds_refusals };
        let snapshot = Snapshot::new(factory, &changed, &self.pending, &self.missing_daemon_pods);

        ask(&mut Simulator {
            snapshot,
            before: &self.state,
            cancelled: self.cancelled,
            max_work: self.max_work,
            work: &self.work,
            constrained: Vec::new(),
        })
    }
}

/// A cluster after a scenario's changes. It keeps what it works out, so many questions cost little more than one.
pub struct Simulator<'a> {
    snapshot: Snapshot<'a>,
    before: &'a ClusterState<'a>,
    cancelled: Option<&'a AtomicBool>,
    max_work: usize,
    work: &'a Cell<usize>,
    /// The pods that moved in the last example, those with the least choice first.
    constrained: Vec<Key>,
}

impl<'a> Simulator<'a> {
    /// The cluster with the changes made, and before any pod has moved.
    pub fn cluster(&self) -> &'a Cluster {
        self.snapshot.state.cluster
    }

    /// How many of the cluster's pods it has worked something out about, and so holds memory for.
    pub fn pods_met(&self) -> usize {
        self.snapshot.pods_described()
    }

    /// `None` if no node has changed.
    pub fn changed_nodes(&self) -> Option<&'a Arc<NodeIndex>> {
        self.snapshot.changed.nodes.as_ref()
    }

    pub fn forecast(&mut self, steps: &[Step]) -> Forecast {
        self.predict(steps, false)
    }

    /// The changes alone, in the one simulation that packs pods best. If that works, they do not fail in every order.
    pub fn best_case(&mut self) -> Forecast {
        self.simulate((Strategy::BIN_PACKING, &mut 0), None, |simulation| {
            simulation.play(&[], &[], &mut |_| {});
            summary(simulation, |_| true)
        })
    }

    pub fn forecast_in_detail(&mut self, steps: &[Step]) -> Forecast {
        self.predict(steps, true)
    }

    /// Runs one simulation, within what is left of the limit after `spent`, and rewinds the snapshot.
    fn simulate<T>(
        &mut self,
        (number, spent): (usize, &mut usize),
        by_hand: Option<&NodeSet>,
        play: impl FnOnce(&mut Simulation) -> T,
    ) -> T {
        let run = Run::new(&mut self.snapshot, Strategy::numbered(number, &self.constrained));
        let limit = Limit { work: self.max_work.saturating_sub(*spent), cancelled: self.cancelled };
        let mut simulation = Simulation::new(run, by_hand.map(Autoscaler::by_hand).unwrap_or_default(), limit);
        let result = play(&mut simulation);
        *spent += simulation.run.work;
        self.work.set(self.work.get() + simulation.run.work);
        self.snapshot.cache.rewind(0);
        result
    }

    fn predict(&mut self, steps: &[Step], in_detail: bool) -> Forecast {
        let (before, mut work) = (self.before, 0);
        let only_step = steps.first().filter(|_| steps.len() == 1 && self.is_unchanged());
        let (mut forecast, is_decided, constrained) = self.simulate((0, &mut work), None, |simulation| {
            let mut pools = Vec::new();
            simulation.run.availability = in_detail.then(Availability::default);
            simulation.play(steps, &[], &mut |it| {
                pools.extend(in_detail.then(|| pool_usage(it, before)).into_iter().flatten())
            });
            let mut forecast = summary(simulation, |_| true);
            forecast.details = Details { pools, ..details(&mut simulation.run) };
            let run = &simulation.run;
            let is_decided = simulation.is_given_up()
                || run.pods.iter().all(|pod| pod.cause.is_none())
                || only_step.is_some_and(|step| proof::is_decided(run, step));
            (forecast, is_decided, most_constrained(run))
        });
        self.constrained = constrained;
        let is_proved = is_decided || only_step.is_some_and(|step| self.is_certain(step));
        if !is_proved {
            self.try_other_strategies(steps, &mut forecast, work);
        }
        forecast
            .pods
            .sort_unstable_by(|a, b| (Reverse(a.outcome()), &a.pod.key).cmp(&(Reverse(b.outcome()), &b.pod.key)));
        forecast
    }

    /// A few pods and nodes have only a few orders.
    fn enough_simulations(&self, steps: &[Step]) -> usize {
        let rolled = steps.iter().filter(|step| matches!(step, Step::Roll { .. })).map(|step| step.nodes().len());
        let choices = self.constrained.len() + self.snapshot.backlog.groups.len() + rolled.sum::<usize>();
        choices.saturating_pow(2).saturating_mul(SIMULATIONS_PER_PAIR).clamp(SIMULATIONS_PER_PAIR, MAX_SIMULATIONS)
    }

    /// A large cluster has a drain to answer for each of its nodes, so each gets less, but most while it still looks safe.
    fn work_to_spend(&self, is_safe_so_far: bool) -> usize {
        let nodes = self.before.nodes.nodes().len();
        let share = if is_safe_so_far { (nodes / 250).clamp(1, 8) } else { (nodes / 50).clamp(1, 40) };
        (WORK / share).min(self.max_work / 10)
    }

    fn try_other_strategies(&mut self, steps: &[Step], forecast: &mut Forecast, mut work: usize) {
        let mut outcomes = vec![forecast.outcome];
        let mut worst: BTreeMap<Key, PodResult> = BTreeMap::new();
        let enough = self.enough_simulations(steps);
        while outcomes.len() < MIN_SIMULATIONS
            || outcomes.len() < enough && work < self.work_to_spend(outcomes.iter().all(|it| *it == Outcome::Safe))
        {
            let (other, is_given_up) = self.simulate((outcomes.len(), &mut work), None, |simulation| {
                simulation.play(steps, &[], &mut |_| {});
                (summary(simulation, |outcome| outcome != PodOutcome::Runs), simulation.is_given_up())
            });
            if is_given_up && forecast.outcome != Outcome::Safe {
                break;
            }
            outcomes.push(other.outcome);
            for result in other.pods {
                if worst.get(&result.pod.key).is_none_or(|known| known.outcome() < result.outcome()) {
                    worst.insert(result.pod.key.clone(), result);
                }
            }
            if forecast.growth.is_empty() {
                forecast.growth = other.growth;
            }
            if other.outcome > forecast.outcome {
                let is_new = |(_, cause): &(Key, Cause)| forecast.other_causes.iter().all(|(_, it)| it != cause);
                let new: Vec<_> = other.other_causes.into_iter().filter(is_new).collect();
                forecast.other_causes.extend(new);
                forecast.not_modelled.extend(other.not_modelled);
            }
            if forecast.quota_needed.is_empty() {
                forecast.quota_needed = other.quota_needed;
            }
            forecast.assumed.extend(other.assumed);
            if is_given_up {
                break;
            }
        }
        let failed = outcomes.iter().filter(|outcome| **outcome >= Outcome::Breaks).count();
        let blocked = outcomes.iter().filter(|outcome| **outcome == Outcome::Blocked).count();
        forecast.simulations = Some(Simulations { run: outcomes.len(), failed, blocked });
        if outcomes.iter().all(|outcome| *outcome == forecast.outcome) {
            return;
        }
        if failed == outcomes.len() {
            forecast.outcome = Outcome::Breaks;
            let blocked = forecast.pods.iter_mut().filter(|pod| pod.outcome() == PodOutcome::Blocked);
            blocked.for_each(|pod| pod.cause = Cause::Sometimes(pod.cause.clone().into()));
        } else {
            forecast.outcome = Outcome::Uncertain;
            merge_worst(&mut forecast.pods, worst);
        }
    }

    /// Whether every cause in the first simulation is acceptable: a quick test for whatever `always` would refuse.
    pub fn at_first(&mut self, steps: &[Step], is_acceptable: impl Fn(&Cause) -> bool) -> bool {
        self.simulate((0, &mut 0), None, |simulation| passes(simulation, steps, &is_acceptable))
    }

    /// Whether every cause in every simulation is acceptable. It stops at the first that is not.
    pub fn always(&mut self, steps: &[Step], is_acceptable: impl Fn(&Cause) -> bool) -> bool {
        let (mut work, mut number) = (0, 0);
        while number < MIN_SIMULATIONS || number < self.enough_simulations(steps) && work < self.work_to_spend(true) {
            let (passes, constrained) = self.simulate((number, &mut work), None, |simulation| {
                (passes(simulation, steps, &is_acceptable), (number == 0).then(|| most_constrained(&simulation.run)))
            });
            if !passes {
                return false;
            }
            if let Some(constrained) = constrained {
                self.constrained = constrained;
                if matches!(steps, [step] if self.is_unchanged() && self.is_certain(step)) {
                    break;
                }
            }
            number += 1;
        }
        true
    }

    fn is_unchanged(&self) -> bool {
        std::ptr::eq(self.cluster(), self.before.cluster)
    }

    fn is_certain(&mut self, step: &Step) -> bool {
        self.simulate((0, &mut 0), None, |simulation| proof::is_certain(simulation, step))
    }

    /// Counts up to `most` more replicas on the present nodes, and up to `wanted` with the pools that can grow. `None`
    /// for a workload that has no replicas to scale.
    pub fn headroom(&mut self, key: &Key, most: usize, wanted: usize) -> Option<Headroom> {
        let controller = self.cluster().controller(key).filter(|controller| controller.replicas.is_some())?;
        let spent = &mut (MAX_WORK - COUNTING_WORK);
        self.constrained.clear();
        Some(self.simulate((Strategy::ANY_NODE, spent), None, |it| headroom::count(it, key, controller, most, wanted)))
    }

    /// Call it after a forecast. No node in `not_like` is copied.
    pub fn more_nodes(&mut self, steps: &[Step], not_like: &NodeSet) -> MoreNodes {
        let mut work = 0;
        MoreNodes::search(self.snapshot.state.nodes, not_like, |spares, limit| {
            (work <= limit).then(|| self.nodes_lacking(steps, (spares, not_like), &mut work))
        })
    }

    /// The nodes that some simulation needs beside the spares, from the tightest packing on.
    fn nodes_lacking(
        &mut self,
        steps: &[Step],
        (spares, not_like): (&[usize], &NodeSet),
        work: &mut usize,
    ) -> Vec<usize> {
        let limit = *work + THOROUGHNESS * self.work_to_spend(true);
        for number in [Strategy::BIN_PACKING].into_iter().chain(0..THOROUGHNESS * self.enough_simulations(steps)) {
            let more: Vec<usize> = self.simulate((number, work), Some(not_like), |simulation| {
                simulation.play(steps, spares, &mut |_| {});
                let nodes = simulation.run.snapshot.cache.nodes.all();
                simulation.autoscaler.added.iter().map(|(node, _)| nodes[*node].original).collect()
            });
            if !more.is_empty() || number >= MIN_SIMULATIONS && *work > limit {
                return more;
            }
        }
        Vec::new()
    }
}

fn passes(simulation: &mut Simulation, steps: &[Step], is_acceptable: impl Fn(&Cause) -> bool) -> bool {
    simulation.play(steps, &[], &mut |_| {});
    let Run { pods, other_causes, .. } = &simulation.run;
    pods.iter()
        .filter_map(|pod| pod.cause.as_ref())
        .chain(other_causes.iter().map(|(_, cause)| cause))
        .all(is_acceptable)
}

/// The pods that moved, those with the least choice of nodes first.
fn most_constrained(run: &Run) -> Vec<Key> {
    let mut moved: Vec<_> = run.pods.iter().filter(|pod| pod.cause.is_some() && pod.choices > 0).collect();
    moved.sort_by_key(|pod| pod.choices);
    moved.iter().take(MAX_SIMULATIONS).map(|pod| pod.pod.key.clone()).collect()
}

/// What one simulation has found, with the pods whose outcome is wanted.
fn summary(Simulation { run, autoscaler, .. }: &Simulation, is_wanted: impl Fn(PodOutcome) -> bool) -> Forecast {
    let owners = run.snapshot.factory.owners;
    let mut subjects: FxHashMap<&Key, Key> = FxHashMap::default();
    let mut pods = Vec::new();
    for moved in &run.pods {
        let Some(cause) = moved.cause.as_ref().filter(|cause| is_wanted(cause.pod_outcome())) else { continue };
        let mut subject = || {
            let subject = subjects.entry(moved.pod.owner.as_ref().unwrap_or(&moved.pod.key));
            subject.or_insert_with(|| owners.workload_of_pod(&moved.pod)).clone()
        };
        let has_moved = moved.next.is_some() && cause.pod_outcome() != PodOutcome::Blocked;
        let is_real = |node: &usize| !autoscaler.has_added(*node);
        pods.push(PodResult {
            pod: moved.pod.clone(),
            subject: match &moved.known {
                Some(known) => known.workload.get_or_init(subject).clone(),
                None => subject(),
            },
            cause: cause.clone(),
            to: moved.node.filter(|node| has_moved && is_real(node)).map(|node| run.snapshot.node(node).name.clone()),
            next: moved.next.as_ref().filter(|_| moved.stage != Stage::NotCreated).map(|_| moved.info.template.clone()),
            preempted_by: moved.preempted_by.clone(),
        });
    }
    let about_workloads = run.other_causes.iter().map(|(key, cause)| {
        let pod = owners.cluster.find::<Pod>(&key.namespace, &key.name).filter(|pod| pod.key == *key);
        (pod.map_or_else(|| key.clone(), |pod| owners.workload_of_pod(pod)), cause.clone())
    });
    let other_causes: Vec<(Key, Cause)> = about_workloads.collect();
    let causes = pods.iter().map(|pod| &pod.cause).chain(other_causes.iter().map(|(_, cause)| cause));
    Forecast {
        outcome: causes.map(Cause::outcome).max().unwrap_or(Outcome::Safe),
        pods,
        other_causes,
        growth: autoscaler.growth(),
        quota_needed: run.quota_needed(),
        simulations: None,
        not_modelled: run.not_modelled.clone(),
        assumed: run.assumed.clone(),
        details: Details::default(),
    }
}

fn details(run: &mut Run) -> Details {
    let Some(availability) = run.availability.take() else { return Details::default() };
    let deleted = run.pods.iter().filter(|pod| pod.is_original && pod.stage == Stage::Deleted && !pod.pod.terminating);
    let is_wanted = |key: &Key| run.snapshot.state.cluster.controller(key).is_none_or(|it| it.replicas != Some(0));
    Details {
        pools: Vec::new(),
        unavailable: availability.unavailable.into_iter().filter(is_wanted).collect(),
        deleted: deleted.filter(|pod| pod.cause.is_none()).map(|pod| pod.pod.clone()).collect(),
        pods_gained: pods_gained(run),
    }
}

fn pods_gained(run: &Run) -> BTreeMap<Key, BTreeMap<Text, i64>> {
    let (nodes, owners) = (run.snapshot.state.nodes, run.snapshot.factory.owners);
    let mut gained: BTreeMap<Key, BTreeMap<Text, i64>> = BTreeMap::new();
    for moved in run.pods.iter().filter(|it| !(it.is_original && it.pod.terminating)) {
        let was_counted = !moved.is_from_rollout && !moved.pod.terminating;
        let from = moved.pod.node.as_ref().filter(|_| was_counted).and_then(|node| nodes.pool_of(node));
        let to = match (moved.node, &moved.cause) {
            (Some(node), _) => nodes.pool_of(&run.snapshot.node(node).name),
            (None, Some(Cause::Autoscaler { pool })) => Some(pool),
            (None, _) => None,
        };
        for (pool, change) in [(from, -1), (to, 1)] {
            if let Some(pool) = pool.filter(|_| from != to) {
                *gained.entry(owners.workload_of_pod(&moved.pod)).or_default().entry(pool.clone()).or_default() +=
                    change;
            }
        }
    }
    gained
}

/// The pools whose use is not what it was. Nodes that only an autoscaler would add are left out.
fn pool_usage(Simulation { run, autoscaler, .. }: &mut Simulation, before: &ClusterState) -> Vec<PoolUsage> {
    let names = ["cpu", "memory"].map(Text::from);
    let mut pools: BTreeMap<&Text, [Usage; 2]> = BTreeMap::new();
    let free_before = names.each_ref().map(|name| free(before, name));
    for (slot, node) in before.nodes.iter().filter(|(_, node)| node.ready && !node.cordoned) {
        let Some(pool) = before.nodes.pool_of(&node.name) else { continue };
        pools.entry(pool).or_default()[0].add_node(&node.allocatable, free_before.each_ref().map(|free| free[slot]));
    }
    let columns = names.map(|name| run.snapshot.cache.column(Supply::Resource(name)));
    let cache = &run.snapshot.cache;
    for (number, info) in cache.nodes.all().iter().enumerate() {
        let node = run.snapshot.node(number);
        let takes_pods = if info.state == NodeState::AsIs { node.ready && !node.cordoned } else { info.takes_pods() };
        let is_added = autoscaler.has_added(number);
        if let Some(pool) = run.snapshot.state.nodes.pool_of(&node.name).filter(|_| takes_pods && !is_added) {
            pools.entry(pool).or_default()[1]
                .add_node(&node.allocatable, columns.map(|it| cache.columns[it].free[number]));
        }
    }
    let changed = pools.into_iter().filter(|(_, [before, after])| before != after);
    changed.map(|(pool, [before, after])| PoolUsage { pool: pool.clone(), before, after }).collect()
}

/// Lays over the example what happened to pods in the other simulations. A result that differs is uncertain.
fn merge_worst(pods: &mut Vec<PodResult>, mut worst: BTreeMap<Key, PodResult>) {
    let sometimes = |it: Cause| if it.pod_outcome() == PodOutcome::Unknown { it } else { Cause::Sometimes(it.into()) };
    for pod in pods.iter_mut() {
        let other = worst.remove(&pod.pod.key).map(|other| other.cause).filter(|it| it.pod_outcome() > pod.outcome());
        if other.is_some() || pod.outcome() != PodOutcome::Runs {
            pod.cause = sometimes(other.unwrap_or_else(|| pod.cause.clone()));
        }
    }
    pods.extend(worst.into_values().map(|pod| PodResult { cause: sometimes(pod.cause), ..pod }));
}
