//! Why a node stays: by the rules of a drain, and by those of the autoscaler that owns it, at its default settings.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::engine::analysis::View;
use crate::engine::model::{Cluster, Consolidation, Key, Kind, Node, Object, Pod, Taint, label, named_enum, provider};
use crate::engine::placement::{Owners, Pool};
use crate::engine::simulation::{Cause, Pdbs};

/// cluster-autoscaler's `--scale-down-utilization-threshold`.
const UTILIZATION_THRESHOLD: f64 = 0.5;
/// How long a kube-system pod with no PDB keeps its node.
const SYSTEM_POD_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);

named_enum! {
    pub enum Autoscaler {
        ClusterAutoscaler = "cluster-autoscaler",
        Karpenter = "Karpenter",
    }
}

impl Autoscaler {
    /// A sentence on the defaults that its reasons rest on.
    pub fn assumed_defaults(self) -> &'static str {
        match self {
            Self::ClusterAutoscaler => {
                "cluster-autoscaler's defaults are assumed: a utilization threshold of 50%, and no removal of a node with \
                 local storage, kube-system pods or pods of custom controllers. The group's minimum size is not known."
            }
            Self::Karpenter => {
                "Karpenter is assumed to remove a node whose pods fit elsewhere. Prices, and so replacing a node by a \
                 cheaper one, are not modelled."
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    /// A clause that is the same for every node which one cause keeps.
    pub why: String,
    /// When the pod that keeps the node came there.
    pub since: Option<Timestamp>,
}

impl Reason {
    fn of_node(why: impl Into<String>) -> Self {
        Self { why: why.into(), since: None }
    }

    pub(super) fn needed_by_others() -> Self {
        Self::of_node("needed once the removable nodes have gone, although safe to drain alone")
    }
}

/// How a pod keeps its node.
enum Hold {
    /// An autoscaler does not wait for a PDB, as a drain does: one that allows no disruption now keeps the node.
    Pdb(Key),
    /// What its workload has.
    Has(String),
}

/// The larger of its CPU and memory requests, over what is allocatable. A GPU node counts its GPUs only.
pub fn utilization(cluster: &Cluster, node: &Node) -> f64 {
    let share = |(name, total): (&str, i64)| cluster.requested(&node.name, name) as f64 / total.max(1) as f64;
    let resources = || node.allocatable.iter().map(|(name, total)| (name.as_str(), *total));
    let gpus = resources().find(|(name, total)| name.ends_with("/gpu") && *total > 0);
    gpus.map_or_else(
        || resources().filter(|(name, _)| ["cpu", "memory"].contains(name)).map(share).fold(0.0, f64::max),
        share,
    )
}

pub struct Rules<'a> {
    view: &'a View,
    cluster: &'a Cluster,
    runs_cluster_autoscaler: bool,
    pdbs: RefCell<Pdbs<'a>>,
}

impl<'a> Rules<'a> {
    pub fn new(view: &'a View, cluster: &'a Cluster) -> Self {
        let mut deployments = cluster.of_kind(Kind::Deployment);
        let runs_cluster_autoscaler = deployments.any(|(key, _)| key.name.contains("cluster-autoscaler"));
        Self { view, cluster, runs_cluster_autoscaler, pdbs: Pdbs::new(cluster).into() }
    }

    pub fn autoscaler_of(&self, pool: &Pool) -> Option<Autoscaler> {
        let can_grow = self.view.nodes.scalable().iter().any(|it| it.name == pool.name);
        match self.view.nodes.members(&pool.nodes).any(|node| node.labels.contains_key(label::KARPENTER_POOL)) {
            true => Some(Autoscaler::Karpenter),
            false => (can_grow || self.runs_cluster_autoscaler).then_some(Autoscaler::ClusterAutoscaler),
        }
    }

    /// Every reason. `drain` has the causes that keep a drain of this node alone from being safe.
    pub fn keeping(&self, node: &Node, autoscaler: Option<Autoscaler>, drain: &[(Key, Cause)]) -> Vec<Reason> {
        let owners = Owners { cluster: self.cluster, settings: &self.view.settings };
        let pods: Vec<&Arc<Pod>> =
            self.cluster.pods_on(&node.name).iter().filter(|it| !it.is_static && !it.terminating).collect();
        let (mut reasons, mut told) = (BTreeMap::<String, Option<Timestamp>>::new(), Vec::new());
        for pod in &pods {
            let holds = match autoscaler {
                Some(Autoscaler::Karpenter) => self.for_karpenter(pod),
                _ => self.for_cluster_autoscaler(pod, autoscaler.is_some()),
            };
            for hold in holds {
                let (key, why) = match hold {
                    Hold::Pdb(key) => {
                        (key.clone(), format!("PDB {}/{} allows no disruption now", key.namespace, key.name))
                    }
                    Hold::Has(what) => {
                        (owners.workload_of_pod(pod), format!("{} has {what}", owners.workload_of_pod(pod)))
                    }
                };
                told.push(key);
                reasons.entry(why).and_modify(|since| *since = pod.since.min(*since)).or_insert(pod.since);
            }
        }
        for (workload, cause) in drain {
            let why = match cause.at_worst() {
                Cause::Pdb(pdb, _) if told.contains(pdb) => continue,
                Cause::NoController if told.contains(workload) => continue,
                Cause::Autoscaler { .. } => format!("a pod of {workload} would fit on no other node"),
                _ if workload.kind.is_empty() || matches!(cause, Cause::Pdb(..) | Cause::NotModelled(_)) => {
                    cause.to_string()
                }
                _ => format!("for {workload}, {cause}"),
            };
            let own = pods.iter().filter(|pod| owners.workload_of_pod(pod) == *workload);
            reasons.insert(why, own.filter_map(|pod| pod.since).min());
        }
        let of_pods = reasons.into_iter().map(|(why, since)| Reason { why, since });
        self.of_node(node, autoscaler, &pods).into_iter().map(Reason::of_node).chain(of_pods).collect()
    }

    fn of_node(&self, node: &Node, autoscaler: Option<Autoscaler>, pods: &[&Arc<Pod>]) -> Vec<String> {
        let is_karpenters = autoscaler == Some(Autoscaler::Karpenter);
        let pool =
            node.labels.get(label::KARPENTER_POOL).and_then(|it| self.cluster.get(&Key::of(Kind::NodePool, "", it)));
        let consolidation =
            if let Some(Object::ScalablePool(pool)) = pool { pool.consolidation } else { Consolidation::default() };
        let annotation = if is_karpenters { provider::DO_NOT_DISRUPT } else { provider::SCALE_DOWN_DISABLED };
        let is_busy = autoscaler == Some(Autoscaler::ClusterAutoscaler)
            && utilization(self.cluster, node) >= UTILIZATION_THRESHOLD;
        let is_joining = is_karpenters && !node.has_joined() && node.labels.contains_key("karpenter.sh/registered");
        let reasons = [
            node.labels
                .keys()
                .any(|key| label::current(key) == label::CONTROL_PLANE)
                .then_some("it is a control plane node"),
            is_busy.then_some("its requests are at or above cluster-autoscaler's utilization threshold of 50%"),
            is_joining.then_some("Karpenter has not yet marked it as initialized"),
            match consolidation {
                Consolidation::WhenEmpty if !pods.iter().all(|pod| is_daemon(pod)) => {
                    Some("its NodePool has consolidationPolicy: WhenEmpty")
                }
                Consolidation::Never => Some("its NodePool has consolidateAfter: Never, or a fixed number of replicas"),
                Consolidation::NoBudget => Some("its NodePool's disruption budget allows 0 nodes"),
                Consolidation::WhenEmpty | Consolidation::WhenUnderutilized => None,
            },
        ];
        let annotated = node.annotations.get(annotation).filter(|value| *value == "true");
        let annotated = annotated.map(|_| format!("the node has the annotation {annotation}"));
        reasons.into_iter().flatten().map(str::to_owned).chain(annotated).collect()
    }

    /// Where cluster-autoscaler is not known to run, only its explicit annotation counts.
    fn for_cluster_autoscaler(&self, pod: &Pod, is_running: bool) -> Vec<Hold> {
        let needs = &pod.template.needs;
        let safe_to_evict = needs.annotations.get(provider::SAFE_TO_EVICT).map_or("", |value| value.as_str());
        if is_daemon(pod) || safe_to_evict == "true" {
            return Vec::new();
        }
        let is_refused = ["false", "on-completion"].contains(&safe_to_evict);
        let mut has =
            Vec::from_iter(is_refused.then(|| format!("the annotation {}={safe_to_evict}", provider::SAFE_TO_EVICT)));
        let pdbs = if is_running { self.pdbs.borrow_mut().of(pod) } else { Vec::new() };
        if is_running {
            let replicated = [Kind::ReplicaSet, Kind::ReplicationController, Kind::StatefulSet, Kind::Job];
            let is_young = pod.since.is_some_and(|since| self.view.time.duration_since(since) < SYSTEM_POD_TIMEOUT);
            let safe_volumes =
                needs.annotations.get(provider::SAFE_TO_EVICT_LOCAL_VOLUMES).map_or("", |it| it.as_str());
            let mut local =
                needs.local_volumes.iter().filter(|name| !safe_volumes.split(',').any(|it| *name == it.trim()));
            if !pod.controlled || !pod.owner.as_ref().is_some_and(|owner| owner.is_any(&replicated)) {
                has.push("a pod that no ReplicaSet, StatefulSet or Job controls".to_owned());
            }
            if pod.key.namespace == "kube-system" && pdbs.is_empty() && is_young {
                has.push("a kube-system pod with no PDB that is under an hour old".to_owned());
            }
            has.extend(local.next().map(|name| format!("local storage, in the emptyDir or hostPath volume {name}")));
        }
        let closed = pdbs.into_iter().filter(|(.., allows)| !allows).map(|(key, ..)| Hold::Pdb(key.clone()));
        has.into_iter().map(Hold::Has).chain(closed).collect()
    }

    fn for_karpenter(&self, pod: &Pod) -> Vec<Hold> {
        let value = pod.template.needs.annotations.get(provider::DO_NOT_DISRUPT);
        let until = value.and_then(|it| pod.since?.checked_add(it.parse::<SignedDuration>().ok()?).ok());
        let is_protected =
            value.is_some_and(|value| value == "true") || until.is_some_and(|until| self.view.time < until);
        let is_left = Taint::new("karpenter.sh/disrupted", "", "NoSchedule")
            .is_tolerated_by(&pod.template.constraints.tolerations);
        let pdbs = if is_left { Vec::new() } else { self.pdbs.borrow_mut().of(pod) };
        let closed = pdbs.into_iter().filter(|(_, pdb, allows)| !allows && (pod.ready || !pdb.always_allows_unhealthy));
        let protected = is_protected.then(|| Hold::Has(format!("the annotation {}", provider::DO_NOT_DISRUPT)));
        protected.into_iter().chain(closed.map(|(key, ..)| Hold::Pdb(key.clone()))).collect()
    }
}

fn is_daemon(pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::DaemonSet))
}
