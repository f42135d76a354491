//! How many evictions a PodDisruptionBudget allows, worked out as the disruption controller does.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::selecting::{PodFinder, Selectors};
use crate::engine::model::{Amount, Budget, Cluster, Key, Kind, Labels, Pod, Text};

const SCALABLE: [Kind; 4] = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController];

/// How many pods a budget expects, and how many of them it wants healthy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quorum {
    pub expected: u32,
    pub desired: u32,
}

impl Quorum {
    /// Given the pods that it covers. `None` when it cannot count them, and so allows nothing.
    pub fn of(cluster: &Cluster, budget: &Budget, pods: &[&Arc<Pod>]) -> Option<Self> {
        let replicas = replicas(cluster, budget, pods).filter(|replicas| *replicas > 0);
        let (expected, desired) = match (budget.max_unavailable, budget.min_available) {
            (Some(most), _) => (replicas?, replicas?.saturating_sub(most.rounded_up(replicas?))),
            (None, Some(Amount::Count(least))) => {
                // Not the pods of the moment, which a rollout or an eviction changes.
                let others = pods.iter().filter(|pod| !pod.terminating && (replicas.is_none() || !pod.controlled));
                (replicas.unwrap_or(0).saturating_add(others.count() as u32), least)
            }
            (None, Some(share)) => (replicas?, share.rounded_up(replicas?)),
            (None, None) => return None,
        };
        Some(Self { expected, desired })
    }

    pub fn never_allows(self) -> bool {
        self.desired >= self.expected
    }
}

/// The sum of the replicas of the pods' owners. A pod with no controller adds none.
fn replicas(cluster: &Cluster, budget: &Budget, pods: &[&Arc<Pod>]) -> Option<u32> {
    let owners: BTreeSet<&Key> =
        pods.iter().filter(|pod| pod.controlled).filter_map(|pod| pod.owner.as_ref()).collect();
    let deployment_of = |owner: &Key| {
        let above = cluster.controller(owner)?.meta.owner.as_ref();
        above.filter(|above| above.is(Kind::Deployment) && cluster.controller(above).is_some())
    };
    let owners: BTreeSet<&Key> = owners.into_iter().map(|owner| deployment_of(owner).unwrap_or(owner)).collect();
    let mut total: u32 = 0;
    for owner in owners {
        match cluster.controller(owner).filter(|_| owner.is_any(&SCALABLE)) {
            Some(controller) => total = total.saturating_add(controller.replicas.unwrap_or(1)),
            None if owner.is_any(&[Kind::DaemonSet, Kind::Job]) || budget.sync_failed => return None,
            // Its `scale` is not read, but the budget's status tells.
            None => return Some(budget.expected.unwrap_or(pods.len() as u32)),
        }
    }
    Some(total)
}

/// CloudNativePG guards its primary with a budget that allows nothing, and switches over once the node is cordoned.
pub fn is_switched_over(cluster: &Cluster, pod: &Pod) -> bool {
    pod.template.labels.get("cnpg.io/instanceRole").is_some_and(|role| role == "primary")
        && pod.owner.as_ref().is_some_and(|owner| cluster.pods_owned_by(owner).len() > 1)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// It may turn ready by itself.
    Starting,
    Unready,
}

impl Readiness {
    pub fn of(pod: &Pod) -> Self {
        match () {
            () if pod.terminating || pod.node.is_none() => Self::Unready,
            () if pod.ready => Self::Ready,
            () if pod.running || pod.trouble.is_some() => Self::Unready,
            () => Self::Starting,
        }
    }
}

/// A budget in the cluster as it is.
#[derive(Clone, Copy)]
pub struct BudgetState {
    pub quorum: Option<Quorum>,
    pub healthy: i64,
    pub starting: i64,
}

/// The budgets of the namespaces met so far, numbered.
pub struct Budgets<'a> {
    cluster: &'a Cluster,
    pub all: Vec<(&'a Key, &'a Budget)>,
    standings: Vec<Option<BudgetState>>,
    namespaces: FxHashSet<Text>,
    selectors: Selectors,
}

impl<'a> Budgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (namespaces, selectors) = Default::default();
        Self { cluster, all: Vec::new(), standings: Vec::new(), namespaces, selectors }
    }

    /// In order of name.
    pub fn covering(&mut self, namespace: &Text, labels: &Labels) -> Vec<usize> {
        if self.namespaces.insert(namespace.clone()) {
            for (key, budget) in self.cluster.all::<Budget>(Some(namespace)) {
                budget.selector.iter().for_each(|by| self.selectors.insert(Some(&key.namespace), by, self.all.len()));
                self.all.push((key, budget));
                self.standings.push(None);
            }
        }
        let covers = |number: &usize| self.all[*number].1.selector.as_ref().is_some_and(|by| by.matches(labels));
        let mut found: Vec<usize> = self.selectors.candidates(namespace, labels).filter(covers).collect();
        found.sort();
        found
    }

    pub fn standing(&mut self, finder: &mut PodFinder, number: usize) -> BudgetState {
        *self.standings[number].get_or_insert_with(|| {
            let (key, budget) = self.all[number];
            let pods = budget.selector.as_ref().map(|by| finder.matching(Some(&key.namespace), by)).unwrap_or_default();
            let count = |health: Readiness| pods.iter().filter(|pod| Readiness::of(pod) == health).count() as i64;
            let quorum = Quorum::of(self.cluster, budget, &pods);
            BudgetState { quorum, healthy: count(Readiness::Ready), starting: count(Readiness::Starting) }
        })
    }
}
