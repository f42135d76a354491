//! The working copy of a cluster, with what is worked out about its pods and holds for every simulation on it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::backlog::Backlog;
use super::cause::Cause;
use super::changes::{Changed, RolloutPlan};
use super::next_pod::{PodFactory, PodSpec, ordinal};
use super::pdb::{Pdbs, Readiness};
use super::unknown::Unknown;
use super::webhooks::Webhooks;
use crate::engine::model::understood::PER_NODE_OWNERS;
use crate::engine::model::{Controller, Key, Kind, Labels, Node, Pod, Quota, Resources, Template, Text};
use crate::engine::placement::ClusterState;
use crate::engine::placement::admission::quota::Charges;
use crate::engine::scheduler::{Cache, PodInfo, QueuedPod, QueuedPods};

/// The labels by which controllers tell revisions apart, and that `matchLabelKeys` may name.
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "controller-revision-hash"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Movable,
    /// A DaemonSet's or a static pod: a drain leaves it, and a new node gets one like it.
    Daemon,
    /// An operator's pod for one node: a drain evicts it, and nothing replaces it elsewhere.
    PerNode,
}

/// What a pod counts for against each quota of its namespace.
pub type Cost = Rc<[(Key, Arc<Quota>, Resources)]>;

/// A pod that has yet to get a node, and perhaps to be created.
pub struct NextPod {
    pub queued: QueuedPod,
    pub cost: Cost,
    /// The webhooks that are asked before it is created.
    pub webhooks: Vec<usize>,
    pub unknowns: Vec<Unknown>,
    pub is_ordered: bool,
    pub waits_for_old_pod: bool,
}

/// The pod, or why none is created.
pub type Next = Result<Rc<NextPod>, Cause>;

/// What holds of one of the cluster's pods in every simulation.
pub struct KnownPod {
    pub info: Rc<PodInfo>,
    pub role: Role,
    pub node: Option<usize>,
    pub cost: OnceCell<Cost>,
    pub replacement: OnceCell<Next>,
    pub workload: OnceCell<Key>,
}

pub struct Snapshot<'a> {
    pub state: &'a ClusterState<'a>,
    pub factory: PodFactory<'a>,
    pub changed: &'a Changed,
    pub cache: Cache<'a>,
    pub pdbs: Pdbs<'a>,
    pub webhooks: Webhooks<'a>,
    pub backlog: Backlog,
    /// Each DaemonSet that lacks pods, with their nodes.
    pub missing_daemon_pods: &'a [(Key, Vec<Text>)],
    queued_pods: QueuedPods,
    infos: FxHashMap<(usize, Template), Rc<PodInfo>>,
    known: FxHashMap<*const Pod, Rc<KnownPod>>,
    existing: FxHashMap<(usize, Template), Rc<NextPod>>,
    /// By owner and spec.
    costs: FxHashMap<(Key, Template), Cost>,
    /// By owner and spec; for a StatefulSet, by pod.
    replacements: FxHashMap<(Key, Template), Next>,
    /// By controller; for a StatefulSet, by pod.
    new_pods: FxHashMap<Key, Next>,
    lowest_priorities: OnceCell<(Arc<[i64]>, i64)>,
}

impl<'a> Snapshot<'a> {
    pub fn new(
        factory: PodFactory<'a>,
        changed: &'a Changed,
        pending: &[Arc<Pod>],
        missing_daemon_pods: &'a [(Key, Vec<Text>)],
    ) -> Self {
        let state = factory.state;
        Self {
            state,
            factory,
            changed,
            cache: Cache::new(state),
            pdbs: Pdbs::new(state.cluster),
            webhooks: Webhooks::new(state.cluster),
            backlog: Backlog::new(changed, pending),
            missing_daemon_pods,
            queued_pods: QueuedPods::default(),
            infos: FxHashMap::default(),
            known: FxHashMap::default(),
            existing: FxHashMap::default(),
            costs: FxHashMap::default(),
            replacements: FxHashMap::default(),
            new_pods: FxHashMap::default(),
            lowest_priorities: OnceCell::new(),
        }
    }

    pub fn node(&self, node: usize) -> &'a Arc<Node> {
        &self.state.nodes.nodes()[self.cache.nodes.all()[node].original]
    }

    pub fn node_named(&self, name: Option<&Text>) -> Option<usize> {
        self.state.nodes.rank_of(name?)
    }

    /// For a pod of the cluster, which outlives the snapshot and so keeps its address.
    pub fn describe(&mut self, pod: &Arc<Pod>) -> Rc<KnownPod> {
        if let Some(known) = self.known.get(&Arc::as_ptr(pod)) {
            return known.clone();
        }
        let role = match &pod.owner {
            _ if pod.is_static => Role::Daemon,
            Some(owner) if owner.is(Kind::DaemonSet) && !self.state.cluster.lacks(owner) => Role::Daemon,
            Some(owner) if PER_NODE_OWNERS.contains(&owner.kind.as_str()) => Role::PerNode,
            _ => Role::Movable,
        };
        let (info, node) =
            (self.info(&pod.key.namespace, self.state.admitted(pod)), self.node_named(pod.node.as_ref()));
        let (cost, replacement, workload) = Default::default();
        let known = Rc::new(KnownPod { info, role, node, cost, replacement, workload });
        self.known.insert(Arc::as_ptr(pod), known.clone());
        known
    }

    pub fn pods_described(&self) -> usize {
        self.known.len()
    }

    /// For a pod that is never created.
    pub fn empty_info(&mut self, pod: &Pod) -> Rc<PodInfo> {
        self.info(&pod.key.namespace, Template::default())
    }

    fn info(&mut self, namespace: &Text, template: Template) -> Rc<PodInfo> {
        let make = |(_, template): &(usize, Template)| {
            let pdbs = self.pdbs.covering(namespace, &template.labels);
            Rc::new(self.cache.pod_info(namespace, template.clone(), pdbs))
        };
        self.infos.entry((namespace.address(), template)).or_insert_with_key(make).clone()
    }

    fn prepare(&mut self, namespace: &Text, spec: PodSpec) -> Rc<NextPod> {
        let PodSpec { profile, template, cost, unknowns, is_ordered, waits_for_old_pod } = spec;
        let webhooks = self.webhooks.on_create(namespace, &template.labels);
        let info = self.info(namespace, template);
        let queued = self.queued_pods.make(&mut self.cache, profile, info);
        Rc::new(NextPod { queued, cost: self.with_quotas(cost), webhooks, unknowns, is_ordered, waits_for_old_pod })
    }

    fn with_quotas(&self, charges: Charges) -> Cost {
        let quota = |key: &Key| self.state.cluster.find::<Quota>(&key.namespace, &key.name).cloned();
        charges.into_iter().filter_map(|(key, amounts)| Some((key.clone(), quota(&key)?, amounts))).collect()
    }

    /// Of one of the cluster's pods.
    pub fn cost_of(&mut self, pod: &Pod) -> Cost {
        let key = (pod.owner.as_ref().unwrap_or(&pod.key).clone(), pod.template.clone());
        self.costs.get(&key).cloned().unwrap_or_else(|| {
            let cost = self.with_quotas(self.factory.cost_of(pod));
            self.costs.insert(key, cost.clone());
            cost
        })
    }

    /// A Pending pod, by its own spec.
    pub fn existing(&mut self, pod: &Pod) -> Rc<NextPod> {
        let key = (pod.key.namespace.address(), pod.template.clone());
        self.existing.get(&key).cloned().unwrap_or_else(|| {
            let next = self.prepare(&pod.key.namespace, self.factory.existing(pod));
            self.existing.insert(key, next.clone());
            next
        })
    }

    pub fn replacement(&mut self, pod: &Pod) -> Next {
        let given = self.changed.recreated.get(&pod.key).and_then(Option::as_ref);
        let is_unique = given.is_some() || ordinal(pod).is_some() || !pod.controlled;
        let key = (pod.owner.as_ref().filter(|_| !is_unique).unwrap_or(&pod.key).clone(), pod.template.clone());
        self.replacements.get(&key).cloned().unwrap_or_else(|| {
            let spec = match given {
                Some(template) => self.factory.of_template(&pod.key, &pod.key.name, template, None),
                None => self.factory.replacement(pod),
            };
            let next = spec.map(|spec| self.prepare(&pod.key.namespace, spec));
            self.replacements.insert(key, next.clone());
            next
        })
    }

    /// A pod from the present template of the controller `owner`, or the pod `owner` as it is written.
    pub fn new_pod(&mut self, owner: &Key, name: &str, written: &Template, plan: Option<&RolloutPlan>) -> Next {
        let of_plan = plan.and_then(|plan| plan.current.first().or(plan.old.first()));
        let sibling = of_plan.or_else(|| self.state.cluster.pods_owned_by(owner).first());
        let (is_new, is_ordered) =
            plan.map_or((false, false), |it| (it.is_new_template, it.controller.rollout.ordered));
        self.make(owner, name, written, sibling, (is_new, is_ordered))
    }

    /// One more pod of a controller that has not changed.
    pub fn new_replica(
        &mut self,
        owner: &Key,
        name: &str,
        controller: &Controller,
        sibling: Option<&Arc<Pod>>,
    ) -> Next {
        // A StatefulSet's new replicas are all alike, but for those that find a PVC waiting for them.
        let (cluster, mut templates) = (self.state.cluster, controller.template.needs.claim_templates.iter());
        let has_pvc =
            templates.any(|(template, _)| cluster.claim(&owner.namespace, format!("{template}-{name}")).is_some());
        let name = if has_pvc { name } else { &owner.name };
        self.make(owner, name, &controller.template, sibling, (false, controller.rollout.ordered))
    }

    fn make(
        &mut self,
        owner: &Key,
        name: &str,
        written: &Template,
        sibling: Option<&Arc<Pod>>,
        (is_new_template, is_ordered): (bool, bool),
    ) -> Next {
        let key = if owner.is(Kind::StatefulSet) { Key::of(Kind::Pod, &owner.namespace, name) } else { owner.clone() };
        self.new_pods.get(&key).cloned().unwrap_or_else(|| {
            let mut labels = Labels::clone(&written.labels);
            if is_new_template {
                labels.extend(REVISION_LABELS.map(|label| (label.into(), "next".into())));
            }
            let written = Template { labels: labels.into(), ..written.clone() };
            let spec = self.factory.of_template(owner, name, &written, sibling.map(|pod| &**pod));
            let waits_for_old_pod = owner.is(Kind::StatefulSet);
            let next = spec.map(|it| self.prepare(&owner.namespace, PodSpec { is_ordered, waits_for_old_pod, ..it }));
            self.new_pods.insert(key, next.clone());
            next
        })
    }

    /// For each of the cluster's nodes and for them all, before any pod has moved.
    pub fn lowest_priorities(&self) -> &(Arc<[i64]>, i64) {
        self.lowest_priorities.get_or_init(|| {
            let by_node = self.state.lowest_priorities();
            (by_node.clone(), by_node.iter().copied().min().unwrap_or(i64::MAX))
        })
    }

    /// The ordinals of a StatefulSet's replicas that are not ready, and not about to be.
    pub fn replicas_down(&self, set: &Key) -> BTreeSet<u32> {
        let live = self.state.cluster.pods_owned_by(set).iter().filter(|pod| !pod.terminating);
        live.filter(|pod| Readiness::of(pod) == Readiness::Unready).filter_map(|pod| ordinal(pod)).collect()
    }
}
