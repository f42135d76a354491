//! Each workload of a plan, before and after.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::apply::{Applied, Effect};
use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Constraints, Key, Kind, Object, Resources, Text};
use crate::engine::placement::{ClusterState, Owners, admit_needs};
use crate::engine::simulation::{Forecast, PodResult};

pub struct PlannedWorkload {
    /// With its findings and its eligible nodes, once the manifests are applied.
    pub evaluated: Workload,
    pub effect: Effect,
    pub before: WorkloadState,
    pub after: WorkloadState,
    /// How many of its pods are replaced, and how many are if every restart that may happen does.
    pub restarts: usize,
    pub possible_restarts: usize,
    pub preempted: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct WorkloadState {
    /// For a DaemonSet, its eligible nodes; for an operator's workload, its pods.
    pub replicas: usize,
    /// Of one pod.
    pub requests: Resources,
    /// Its pods that have a node. After the manifests, it is one simulation's example.
    pub pods_by_pool: BTreeMap<Text, usize>,
}

pub fn compare(
    view: &View,
    applied: &Applied,
    evaluated: Vec<Workload>,
    certain: Option<&Forecast>,
    possible: Option<&Forecast>,
) -> Vec<PlannedWorkload> {
    let cluster = view.cluster.clone().unwrap_or_default();
    let (state, owners) =
        (ClusterState::new(&cluster, &view.nodes), Owners { cluster: &cluster, settings: &view.settings });
    let manifests: FxHashMap<&Key, &Object> = applied.objects.iter().map(|(key, object)| (key, object)).collect();
    let is_replaced = |pod: &PodResult| pod.pod.node.is_some() && pod.preempted_by.is_none();
    let (restarts, possible_restarts) = (count(certain, is_replaced), count(possible.or(certain), is_replaced));
    let preempted = count(certain, |pod| pod.preempted_by.is_some());
    let planned = |evaluated: Workload| {
        let (key, live) = (&evaluated.subject, view.workloads.get(&evaluated.subject));
        let mut pods = owners.members(key).pods;
        pods.extend(if let Some(Object::Pod(pod)) = cluster.get(key) { Some(pod.clone()) } else { None });
        pods.retain(|pod| !pod.terminating);
        let mut pods_by_pool: BTreeMap<Text, usize> = BTreeMap::new();
        for pool in pods.iter().filter_map(|pod| view.nodes.pool_of(pod.node.as_ref()?)) {
            *pods_by_pool.entry(pool.clone()).or_default() += 1;
        }
        let state_of = |object: Option<&Object>, eligible: usize| {
            let (replicas, template) = match object {
                Some(Object::Controller(it)) if key.is(Kind::DaemonSet) => (eligible, Some(&it.template)),
                Some(Object::Controller(it)) if key.is(Kind::CronJob) => (pods.len(), Some(&it.template)),
                Some(Object::Controller(it)) => (it.wanted as usize, Some(&it.template)),
                Some(Object::Pod(pod)) => (1, Some(&pod.template)),
                _ => (pods.len(), None),
            };
            let requests = template.map(|it| admit_needs(&state, &key.namespace, it).requests).unwrap_or_default();
            WorkloadState { replicas, requests, pods_by_pool: pods_by_pool.clone() }
        };
        let before = state_of(cluster.get(key), live.map_or(0, |live| live.eligible.len()));
        let mut after = state_of(manifests.get(key).copied().or(cluster.get(key)), evaluated.eligible.len());
        for (pool, gained) in certain.and_then(|it| it.details.pods_gained.get(key)).into_iter().flatten() {
            let pods = after.pods_by_pool.entry(pool.clone()).or_default();
            *pods = pods.saturating_add_signed(*gained as isize);
        }
        after.pods_by_pool.retain(|_, pods| *pods > 0);
        let of_custom_resource = || match live {
            _ if !manifests.contains_key(key) => Effect::Nothing,
            None => Effect::Create,
            Some(_) if cluster.get(key).is_none() => Effect::MayRestart,
            Some(live) if constraints(live).eq(constraints(&evaluated)) => Effect::Nothing,
            Some(_) => Effect::Update,
        };
        let effect = applied.effects.get(key).copied().unwrap_or_else(of_custom_resource);
        let [restarts, possible_restarts, preempted] =
            [&restarts, &possible_restarts, &preempted].map(|counts| counts.get(key).copied().unwrap_or(0));
        PlannedWorkload { evaluated, effect, before, after, restarts, possible_restarts, preempted }
    };
    evaluated.into_iter().map(planned).collect()
}

fn constraints(workload: &Workload) -> impl Iterator<Item = &Constraints> {
    [&workload.profile].into_iter().chain(workload.parts.iter().map(|part| &part.profile)).map(|profile| &profile.own)
}

/// By workload, how many of its pods in the forecast are wanted.
fn count(forecast: Option<&Forecast>, is_wanted: impl Fn(&PodResult) -> bool) -> FxHashMap<&Key, usize> {
    let mut counts = FxHashMap::default();
    for pod in forecast.iter().flat_map(|forecast| &forecast.pods).filter(|pod| is_wanted(pod)) {
        *counts.entry(&pod.subject).or_default() += 1;
    }
    counts
}

impl PlannedWorkload {
    pub fn changes(&self) -> bool {
        self.effect >= Effect::Update || self.preempted > 0 || self.before != self.after
    }
}
