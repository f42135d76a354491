//! What the simulator predicts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::{Cause, Outcome, PodOutcome};
use super::unknown::Unknown;
use crate::engine::model::{Key, Pod, Resources, Template, Text, quantity, words};

#[derive(Debug)]
pub struct Forecast {
    pub outcome: Outcome,
    /// Every pod that moves or is created: the worst results first, and then in order of key.
    pub pods: Vec<PodResult>,
    /// What is wrong that is no one pod's, each with the object that it is about; an empty key is the whole cluster.
    pub other_causes: Vec<(Key, Cause)>,
    pub growth: Vec<PoolGrowth>,
    /// By quota, the `hard` limits that would admit the pods which it refuses.
    pub quota_needed: BTreeMap<Key, Resources>,
    /// `None` when the outcome is proved for every order of pods and choice of nodes.
    pub simulations: Option<Simulations>,
    pub not_modelled: BTreeSet<Unknown>,
    /// What the answer takes as harmless, with the reason that the settings give.
    pub assumed: BTreeMap<Unknown, Text>,
    /// Empty unless asked for.
    pub details: Details,
}

/// Of the example simulation.
#[derive(Debug, Default)]
pub struct Details {
    /// The pools whose use changes.
    pub pools: Vec<PoolUsage>,
    /// The workloads that have no ready pod at some moment, in order of key.
    pub unavailable: Vec<Key>,
    /// The cluster's pods that their controller scales down or replaces.
    pub deleted: Vec<Arc<Pod>>,
    /// By workload and then by pool, how many pods it gains or loses.
    pub pods_gained: BTreeMap<Key, BTreeMap<Text, i64>>,
}

#[derive(Debug)]
pub struct PodResult {
    /// The cluster's pod that is replaced. For an additional pod, a stand-in that has no node.
    pub pod: Arc<Pod>,
    pub subject: Key,
    pub cause: Cause,
    /// An example.
    pub to: Option<Text>,
    /// The new pod, if one is created.
    pub next: Option<Template>,
    pub preempted_by: Option<Key>,
}

#[derive(Clone, Copy, Debug)]
pub struct Simulations {
    pub run: usize,
    /// Those that end blocked, or with some pod not Running.
    pub failed: usize,
    pub blocked: usize,
}

/// A pool that an autoscaler would have to grow.
#[derive(Debug, Default)]
pub struct PoolGrowth {
    pub pool: Text,
    pub nodes: usize,
    /// The requests of the pods for which no node can be copied. With any, `nodes` is only a lower bound.
    pub unsized_requests: Option<Resources>,
}

#[derive(Debug)]
pub struct PoolUsage {
    pub pool: Text,
    pub before: Usage,
    pub after: Usage,
}

/// Of the nodes that take pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub nodes: usize,
    /// Requested and allocatable.
    pub cpu: (i64, i64),
    pub memory: (i64, i64),
}

impl Usage {
    /// How much of its CPU and of its memory is requested; `None` where it has none.
    pub fn percents(&self) -> (Option<usize>, Option<usize>) {
        let percent =
            |(part, whole): (i64, i64)| (whole > 0).then(|| (part as f64 * 100.0 / whole as f64).round() as usize);
        (percent(self.cpu), percent(self.memory))
    }

    /// `free` is the node's free CPU and memory.
    pub(super) fn add_node(&mut self, allocatable: &Resources, free: [i64; 2]) {
        self.nodes += 1;
        for (((requested, total), name), free) in
            [&mut self.cpu, &mut self.memory].into_iter().zip(["cpu", "memory"]).zip(free)
        {
            let allocatable = allocatable.get(name).copied().unwrap_or(0);
            *requested = requested.saturating_add(allocatable.saturating_sub(free));
            *total = total.saturating_add(allocatable);
        }
    }
}

/// The pods that have one cause.
pub struct CauseGroup<'a> {
    pub cause: &'a Cause,
    pub pods: usize,
    /// In order of key.
    pub workloads: Vec<&'a Key>,
}

impl PodResult {
    pub fn outcome(&self) -> PodOutcome {
        self.cause.pod_outcome()
    }

    pub fn why(&self) -> String {
        let preempted = self.preempted_by.as_ref().map(|by| format!("{}/{} preempts it; ", by.namespace, by.name));
        format!("{}{}", preempted.unwrap_or_default(), self.cause)
    }
}

impl Forecast {
    /// A sentence for each assumption in the settings that the outcome rests on.
    pub fn assumptions(&self) -> impl Iterator<Item = String> {
        self.assumed.iter().map(|(unknown, reason)| {
            format!("The settings assume that {} is harmless: {}.", unknown.name(), reason.trim_end_matches('.'))
        })
    }

    /// The worst results first, and then the largest groups.
    pub fn by_cause(&self) -> Vec<CauseGroup<'_>> {
        let (mut groups, mut positions) = (Vec::new(), FxHashMap::default());
        let of_pods = self.pods.iter().map(|pod| (&pod.subject, &pod.cause, 1));
        for (subject, cause, pods) in of_pods.chain(self.other_causes.iter().map(|(key, cause)| (key, cause, 0))) {
            let position = *positions.entry(cause).or_insert(groups.len());
            if position == groups.len() {
                groups.push(CauseGroup { cause, pods: 0, workloads: Vec::new() });
            }
            groups[position].pods += pods;
            groups[position].workloads.extend(Some(subject).filter(|key| !key.kind.is_empty()));
        }
        for group in &mut groups {
            group.workloads.sort();
            group.workloads.dedup();
        }
        groups.sort_by_key(|group| Reverse((group.cause.pod_outcome(), group.pods)));
        groups
    }

    /// The workloads with a pod that is not sure to run, in order of key.
    pub fn affected(&self) -> Vec<Key> {
        let affected = self.pods.iter().filter(|pod| pod.outcome() != PodOutcome::Runs);
        affected.map(|pod| pod.subject.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The verdict in one sentence, which starts with `action`, such as "Draining worker-1".
    pub fn summary(&self, action: &str) -> String {
        let groups = self.by_cause();
        let why = groups.first().map(|first| {
            let is_alike = |other: &&CauseGroup| other.cause.outcome() == first.cause.outcome();
            let more = match groups.iter().skip(1).filter(is_alike).count() {
                0 => String::new(),
                others => format!(", and {}", words::count(others, "other cause")),
            };
            match words::some(&first.workloads) {
                none if none.is_empty() => format!("{}{more}", first.cause),
                workloads => format!("{} ({workloads}){more}", first.cause),
            }
        });
        let why = why.unwrap_or_default();
        let down = self.pods.iter().filter(|pod| pod.cause.outcome() == Outcome::Breaks).count();
        match (self.outcome, self.pods.len()) {
            (Outcome::Safe, 0) => format!("{action} is safe: no pod has to move."),
            (Outcome::Safe, 1) => format!("{action} is safe: the one pod that needs a node gets one."),
            (Outcome::Safe, 2) => format!("{action} is safe: both pods that need a node get one."),
            (Outcome::Safe, all) => format!("{action} is safe: all {all} pods that need a node get one."),
            (Outcome::Uncertain, _) => format!("{action} may not be safe: {why}."),
            (Outcome::Breaks, _) if down == 0 => format!("{action} fails in every simulation: {why}."),
            (Outcome::Breaks, _) => format!("{action} would leave {} not Running: {why}.", words::count(down, "pod")),
            (Outcome::Blocked, _) => format!("{action} would never finish: {why}."),
        }
    }
}

impl fmt::Display for PoolGrowth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pool, nodes) = (&self.pool, words::count(self.nodes, "node"));
        let Some(requests) = &self.unsized_requests else { return write!(f, "Pool {pool} must grow by {nodes}.") };
        let wanted = requests.iter().filter(|(_, amount)| **amount > 0);
        match words::all(wanted.map(|(name, amount)| format!("{} {name}", quantity::display(name, *amount)))) {
            none if none.is_empty() => write!(f, "Pool {pool} must grow by at least {nodes}."),
            wanted => write!(f, "Pool {pool} must grow by at least {nodes}, to hold {wanted}."),
        }
    }
}
