//! How many evictions a PodDisruptionBudget allows, worked out as the disruption controller does, and who else has a
//! say in an eviction.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::engine::model::understood::{PDB_OPERATORS, PdbOperator};
use crate::engine::model::{Amount, Cluster, Key, Kind, Labels, Node, Object, Pdb, Pod, Text, label, provider};

const SCALABLE: [Kind; 4] = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController];

/// A PDB's `expectedPods` and `desiredHealthy`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PdbCounts {
    pub expected: u32,
    pub desired: u32,
}

impl PdbCounts {
    /// Given the pods that the PDB covers. `None` when it cannot count them, and so allows nothing.
    pub fn of(cluster: &Cluster, pdb: &Pdb, pods: &[&Arc<Pod>]) -> Option<Self> {
        let replicas = replicas(cluster, pdb, pods).filter(|replicas| *replicas > 0);
        let (expected, desired) = match (pdb.max_unavailable, pdb.min_available) {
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

/// The pods that a PDB covers.
pub fn covered_pods<'c>(cluster: &'c Cluster, key: &Key, pdb: &Pdb) -> Vec<&'c Arc<Pod>> {
    pdb.selector.as_ref().map(|by| cluster.pods_matching(Some(&key.namespace), by)).unwrap_or_default()
}

/// The PDB changed to let this many of its pods be unavailable, and the fields of its spec to patch for that.
pub fn relaxed(cluster: &Cluster, pdb: &Pdb, pods: &[&Arc<Pod>], unavailable: u32) -> Option<(Pdb, Value)> {
    let available = (pods.len() as u32).saturating_sub(unavailable);
    [(None, Some(unavailable)), (Some(available), None)].into_iter().find_map(|(least, most): (Option<u32>, _)| {
        let new =
            Pdb { min_available: least.map(Amount::Count), max_unavailable: most.map(Amount::Count), ..pdb.clone() };
        let allows = PdbCounts::of(cluster, &new, pods).is_some_and(|counts| !counts.never_allows());
        allows.then(|| (new, json!({"minAvailable": least, "maxUnavailable": most})))
    })
}

/// The sum of the replicas of the pods' owners. A pod with no controller adds none.
fn replicas(cluster: &Cluster, pdb: &Pdb, pods: &[&Arc<Pod>]) -> Option<u32> {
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
            None if owner.is_any(&[Kind::DaemonSet, Kind::Job]) || pdb.sync_failed => return None,
            // Its `scale` is not read, but the PDB's status tells.
            None => return Some(pdb.expected.unwrap_or(pods.len() as u32)),
        }
    }
    Some(total)
}

/// The operator that is known to lift this pod's PDB during a drain.
pub fn operator_of(cluster: &Cluster, pod: &Pod) -> Option<&'static PdbOperator> {
    let marks = |(key, value): (&str, Option<&str>)| {
        pod.template.labels.get(key).is_some_and(|actual| value.is_none_or(|value| actual == value))
    };
    let has_sibling = || pod.owner.as_ref().is_some_and(|owner| cluster.pods_owned_by(owner).len() > 1);
    PDB_OPERATORS.iter().find(|operator| marks(operator.label) && (!operator.needs_sibling || has_sibling()))
}

/// Whether Karpenter would wait for ever to evict this pod. A duration as the annotation's value runs out by itself.
pub fn karpenter_blocks(cluster: &Cluster, node: &Node, pod: &Pod) -> bool {
    let pool = || cluster.get(&Key::of(Kind::NodePool, "", node.labels.get(label::KARPENTER_POOL)?));
    pod.template.needs.annotations.get(provider::DO_NOT_DISRUPT).is_some_and(|value| value == "true")
        && !pod.terminating
        && !matches!(pool(), Some(Object::ScalablePool(pool)) if pool.has_termination_grace_period)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The pod may become ready by itself.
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

/// A PDB before any pod has moved.
#[derive(Clone, Copy)]
pub struct PdbStatus {
    pub counts: Option<PdbCounts>,
    pub ready: i64,
    pub starting: i64,
}

/// The PDBs met so far, numbered.
pub struct Pdbs<'a> {
    cluster: &'a Cluster,
    pub all: Vec<(&'a Key, &'a Pdb)>,
    statuses: Vec<Option<PdbStatus>>,
    numbers: FxHashMap<*const Key, usize>,
}

impl<'a> Pdbs<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, all: Vec::new(), statuses: Vec::new(), numbers: FxHashMap::default() }
    }

    /// In order of name.
    pub fn covering(&mut self, namespace: &Text, labels: &Labels) -> Vec<usize> {
        let covering = self.cluster.pdbs_covering(namespace, labels);
        let number = |(key, pdb): (&'a Key, &'a Arc<Pdb>)| {
            *self.numbers.entry(key).or_insert_with(|| {
                self.all.push((key, pdb));
                self.statuses.push(None);
                self.all.len() - 1
            })
        };
        covering.into_iter().map(number).collect()
    }

    pub fn status(&mut self, number: usize) -> PdbStatus {
        *self.statuses[number].get_or_insert_with(|| {
            let (key, pdb) = self.all[number];
            let pods = covered_pods(self.cluster, key, pdb);
            let count = |wanted: Readiness| pods.iter().filter(|pod| Readiness::of(pod) == wanted).count() as i64;
            let counts = PdbCounts::of(self.cluster, pdb, &pods);
            PdbStatus { counts, ready: count(Readiness::Ready), starting: count(Readiness::Starting) }
        })
    }

    /// Each PDB that covers the pod, and whether it allows a disruption now.
    pub fn of(&mut self, pod: &Pod) -> Vec<(&'a Key, &'a Pdb, bool)> {
        let covering = self.covering(&pod.key.namespace, &pod.template.labels);
        let describe = |number: usize| {
            let ((key, pdb), status) = (self.all[number], self.status(number));
            (key, pdb, status.counts.is_some_and(|counts| status.ready > counts.desired.into()))
        };
        covering.into_iter().map(describe).collect()
    }
}
