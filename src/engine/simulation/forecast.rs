//! What a simulation foretells.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::{Cause, Fate, Outcome};
use crate::engine::model::{Key, Pod, Resources, Template, Text, quantity, words};

#[derive(Debug)]
pub struct Forecast {
    pub outcome: Outcome,
    /// Every pod that must go: the worst fates first, and then in order of key.
    pub pods: Vec<PodFate>,
    pub growth: Vec<PoolGrowth>,
    /// `None` when the outcome is proved for every order.
    pub orders: Option<Orders>,
    /// Kinds that bear on the outcome and were not checked, so that it cannot be safe.
    pub unseen: Vec<Text>,
    /// Nor can it if too few control plane nodes are left for a quorum.
    pub stops_control_plane: bool,
}

#[derive(Debug)]
pub struct PodFate {
    pub pod: Arc<Pod>,
    pub subject: Key,
    pub cause: Cause,
    /// An example.
    pub to: Option<Text>,
    /// The replacement, if one is made.
    pub next: Option<Template>,
    pub preempted_by: Option<Key>,
    /// An operator is taken to make it again.
    pub is_assumed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Orders {
    pub tried: usize,
    /// Those that end blocked, or with some pod short of a node.
    pub failed: usize,
}

/// A pool that an autoscaler would have to grow.
#[derive(Debug, Default)]
pub struct PoolGrowth {
    pub pool: Text,
    pub nodes: usize,
    /// What the pods request for which no node's size is known; if any do, `nodes` is only the least.
    pub unsized_requests: Resources,
}

/// A pool's room: in the cluster as it is, and with the nodes away.
#[derive(Debug)]
pub struct PoolRoom {
    pub pool: Text,
    pub before: Room,
    pub after: Room,
}

/// Of the nodes that take pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room {
    pub nodes: usize,
    /// Requested and allocatable.
    pub cpu: (i64, i64),
    pub memory: (i64, i64),
}

impl Room {
    /// How much of its CPU and of its memory is requested; `None` where it has none.
    pub fn percents(&self) -> (Option<usize>, Option<usize>) {
        let percent =
            |(part, whole): (i64, i64)| (whole > 0).then(|| (part as f64 * 100.0 / whole as f64).round() as usize);
        (percent(self.cpu), percent(self.memory))
    }
}

/// The pods that have one cause.
pub struct CauseGroup<'a> {
    pub cause: &'a Cause,
    pub pods: usize,
    /// In order of key.
    pub workloads: Vec<&'a Key>,
}

impl PodFate {
    pub fn fate(&self) -> Fate {
        self.cause.fate()
    }

    pub fn why(&self) -> String {
        let preempted = self.preempted_by.as_ref().map(|by| format!("{}/{} preempts it; ", by.namespace, by.name));
        let assumed = if self.is_assumed { ", if its operator makes the same pod again" } else { "" };
        format!("{}{}{assumed}", preempted.unwrap_or_default(), self.cause)
    }
}

impl Forecast {
    /// The worst fates first, and then the largest.
    pub fn rows(&self) -> Vec<CauseGroup<'_>> {
        let (mut rows, mut positions) = (Vec::new(), FxHashMap::default());
        for pod in &self.pods {
            let position = *positions.entry(&pod.cause).or_insert(rows.len());
            if position == rows.len() {
                rows.push(CauseGroup { cause: &pod.cause, pods: 0, workloads: Vec::new() });
            }
            rows[position].pods += 1;
            rows[position].workloads.push(&pod.subject);
        }
        for row in &mut rows {
            row.workloads.sort();
            row.workloads.dedup();
        }
        rows.sort_by_key(|row| Reverse((row.cause.fate(), row.pods)));
        rows
    }

    /// The workloads with a pod that would not simply move, in order of key.
    pub fn troubled(&self) -> Vec<Key> {
        let troubled = self.pods.iter().filter(|pod| pod.fate() != Fate::Moves);
        let mut subjects: Vec<Key> = troubled.map(|pod| pod.subject.clone()).collect();
        subjects.sort();
        subjects.dedup();
        subjects
    }

    /// The verdict on `deed`, such as "Draining worker-1", in one sentence.
    pub fn sentence(&self, deed: &str) -> String {
        let count = |fates: &[Fate]| self.pods.iter().filter(|pod| fates.contains(&pod.fate())).count();
        let (all, rows) = (self.pods.len(), self.rows());
        let why = rows.first().filter(|row| row.cause.fate() != Fate::Moves).map(|row| {
            let others = rows.iter().skip(1).filter(|other| other.cause.fate().outcome() == self.outcome).count();
            let more =
                if others > 0 { format!(", and {}", words::count(others, "other cause")) } else { String::new() };
            format!("{} ({}){more}", row.cause, words::some(&row.workloads))
        });
        let why = why.unwrap_or_else(|| match self.unseen.len() {
            0 => {
                "half or more of the control plane's nodes would be down, and with it perhaps the scheduler".to_owned()
            }
            kinds => format!("{} {} not checked", words::all(&self.unseen), words::agree(kinds, "was", "were")),
        });
        match (self.outcome, all) {
            (Outcome::Safe, 0) => format!("{deed} is safe: no pod has to move."),
            (Outcome::Safe, 1) => format!("{deed} is safe: the one pod that must move gets a node."),
            (Outcome::Safe, 2) => format!("{deed} is safe: both pods that must move get a node."),
            (Outcome::Safe, _) => format!("{deed} is safe: all {all} pods that must move get a node."),
            (Outcome::Uncertain, _) if self.orders.is_some_and(|orders| orders.failed == orders.tried) => {
                format!("{deed} fails one way or another: {why}.")
            }
            (Outcome::Uncertain, _) => format!("{deed} is not sure to be safe: {why}."),
            (Outcome::Breaks, _) => {
                let down = words::count(count(&[Fate::Waits, Fate::Lost]), "pod");
                format!("{deed} would leave {down} down: {why}.")
            }
            (Outcome::Blocked, _) => format!("{deed} would never finish: {why}."),
        }
    }
}

impl std::fmt::Display for PoolGrowth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (pool, nodes) = (&self.pool, words::count(self.nodes, "node"));
        let wanted = self.unsized_requests.iter().filter(|(_, amount)| **amount > 0);
        match words::all(wanted.map(|(name, amount)| format!("{} {name}", quantity::display(name, *amount)))) {
            none if none.is_empty() => write!(f, "Pool {pool} must grow by {nodes}."),
            wanted => write!(f, "Pool {pool} must grow by at least {nodes}, with room for {wanted}."),
        }
    }
}
