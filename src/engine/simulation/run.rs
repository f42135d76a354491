//! The pods of one simulation: where each is, and what the API server and the owners do as they come and go. `queue`
//! decides what happens next.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::{Cause, PdbBlock};
use super::next_pod::ordinal;
use super::pdb::{Readiness, karpenter_blocks, operator_of};
use super::snapshot::{Cost, KnownPod, Next, NextPod, Role, Snapshot};
use super::strategy::Strategy;
use super::unknown::Unknown;
use super::webhooks::{Backend, WEBHOOK_KINDS};
use crate::engine::model::{FailureAction, Key, Kind, Pod, Quota, Resources, Taint, Text, provider};
use crate::engine::placement::admission::denial::Excess;
use crate::engine::placement::admission::quota::{Charges, charge, excesses};
use crate::engine::scheduler::{Delta, NodeState, PodInfo};

/// What an entry of the cache's log costs, in nodes looked at.
const ENTRY_WORK: usize = 40;

pub fn out_of_service() -> Taint {
    Taint::new("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute")
}

/// A pod and then its replacements, or a pod that a rollout creates.
pub struct SimPod {
    /// The cluster's pod that it is or replaces; for an additional one, a stand-in that has only a name and an owner.
    pub pod: Arc<Pod>,
    /// Set if it began as one of the cluster's pods.
    pub known: Option<Rc<KnownPod>>,
    pub info: Rc<PodInfo>,
    pub role: Role,
    /// Set once it has needed a node.
    pub next: Option<Rc<NextPod>>,
    pub node: Option<usize>,
    /// The node that a DaemonSet made it for.
    pub only_node: Option<usize>,
    pub readiness: Readiness,
    pub stage: Stage,
    /// It is still the cluster's own pod, and no replacement.
    pub is_original: bool,
    pub is_from_rollout: bool,
    /// It was Pending or missing to begin with, so its result is not the scenario's doing.
    pub is_backlog: bool,
    /// The worst that has happened to it; `None` while it has not had to move.
    pub cause: Option<Cause>,
    pub preempted_by: Option<Key>,
    /// How many nodes it had to choose from, up to the number looked for.
    pub choices: usize,
    disruptions: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    NotCreated,
    Pending,
    Bound,
    Deleted,
}

/// Which workloads have no ready pod at some moment.
#[derive(Default)]
pub struct Availability {
    /// By owner, the workload; and by workload, how many pods are ready.
    subjects: FxHashMap<Key, Key>,
    ready: FxHashMap<Key, i64>,
    pub unavailable: BTreeSet<Key>,
}

pub struct Run<'s, 'a> {
    pub snapshot: &'s mut Snapshot<'a>,
    pub strategy: Strategy,
    pub random: Rng,
    pub pods: Vec<SimPod>,
    /// What is wrong that is no one pod's, each with the object that it is about.
    pub other_causes: Vec<(Key, Cause)>,
    pub not_modelled: BTreeSet<Unknown>,
    /// With the reason that the settings give.
    pub assumed: BTreeMap<Unknown, Text>,
    /// Followed only where the answer shows it.
    pub availability: Option<Availability>,
    /// Pods that need a node, and that the queue has not been told of.
    pub arrivals: Vec<usize>,
    /// Each node on which something has been freed, in order.
    pub opened: Vec<usize>,
    /// The nodes whose kubelets have stopped.
    pub stopped: FixedBitSet,
    /// By priority, the nodes to which a pod has been bound.
    pub bound_by_priority: BTreeMap<i32, FixedBitSet>,
    /// By priority, the nodes that were found to have no pod below it, and have got none since.
    pub without_victims: BTreeMap<i32, FixedBitSet>,
    /// The pods of the backlog that have been bound, and that the queue has not been told of.
    pub bound_backlog: Vec<usize>,
    /// Roughly how many nodes have been looked at.
    pub work: usize,
    numbers: FxHashMap<*const Pod, usize>,
    /// By node. The cluster's own pods are all among them once the node is in `listed`.
    pods_by_node: FxHashMap<usize, Vec<usize>>,
    listed: FxHashSet<usize>,
    /// By node, the pods that DaemonSets have made for it.
    new_daemon_pods: FxHashMap<usize, Vec<usize>>,
    /// By PDB, the change in its ready and in its starting pods, and, once it has allowed an eviction, whether an operator
    /// then tightens it.
    pdb_changes: FxHashMap<usize, (i64, i64)>,
    pdb_evictions: FxHashMap<usize, bool>,
    /// By webhook, the change in its ready pods.
    webhook_changes: FxHashMap<usize, i64>,
    /// By quota, the change in its use.
    quota_changes: FxHashMap<*const Quota, Resources>,
    job_failures: FxHashMap<Key, u32>,
    replicas_down: FxHashMap<Key, BTreeSet<u32>>,
}

impl<'s, 'a> Run<'s, 'a> {
    pub fn new(snapshot: &'s mut Snapshot<'a>, strategy: Strategy) -> Self {
        Self {
            snapshot,
            random: Rng::with_seed(strategy.seed),
            strategy,
            pods: Vec::new(),
            other_causes: Vec::new(),
            not_modelled: BTreeSet::new(),
            assumed: BTreeMap::new(),
            availability: None,
            arrivals: Vec::new(),
            opened: Vec::new(),
            stopped: FixedBitSet::new(),
            bound_by_priority: BTreeMap::new(),
            without_victims: BTreeMap::new(),
            bound_backlog: Vec::new(),
            work: 0,
            numbers: FxHashMap::default(),
            pods_by_node: FxHashMap::default(),
            listed: FxHashSet::default(),
            new_daemon_pods: FxHashMap::default(),
            pdb_changes: FxHashMap::default(),
            pdb_evictions: FxHashMap::default(),
            webhook_changes: FxHashMap::default(),
            quota_changes: FxHashMap::default(),
            job_failures: FxHashMap::default(),
            replicas_down: FxHashMap::default(),
        }
    }

    fn push(&mut self, pod: Arc<Pod>, info: Rc<PodInfo>, role: Role) -> usize {
        self.pods.push(SimPod {
            pod,
            known: None,
            info,
            role,
            next: None,
            node: None,
            only_node: None,
            readiness: Readiness::Unready,
            stage: Stage::Deleted,
            is_original: false,
            is_from_rollout: false,
            is_backlog: false,
            cause: None,
            preempted_by: None,
            choices: usize::MAX,
            disruptions: 0,
        });
        self.pods.len() - 1
    }

    /// The number of one of the cluster's pods.
    pub fn find(&mut self, pod: &Arc<Pod>) -> usize {
        if let Some(number) = self.numbers.get(&Arc::as_ptr(pod)) {
            return *number;
        }
        let known = self.snapshot.describe(pod);
        let (number, node) = (self.push(pod.clone(), known.info.clone(), known.role), known.node);
        let found = &mut self.pods[number];
        (found.node, found.readiness, found.is_original, found.known) = (node, Readiness::of(pod), true, Some(known));
        found.stage = if pod.node.is_some() { Stage::Bound } else { Stage::Pending };
        node.into_iter().for_each(|node| self.pods_by_node.entry(node).or_default().push(number));
        self.numbers.insert(Arc::as_ptr(pod), number);
        number
    }

    /// As `find`, and a Pending pod looks for a node.
    pub fn adopt(&mut self, pod: &Arc<Pod>, is_backlog: bool) -> usize {
        let number = self.find(pod);
        if pod.is_waiting() && self.pods[number].next.is_none() {
            (self.pods[number].next, self.pods[number].is_backlog) = (Some(self.snapshot.existing(pod)), is_backlog);
            let nominated = self.snapshot.node_named(pod.nominated.as_ref());
            match nominated.filter(|node| self.snapshot.cache.nodes.all()[*node].takes_pods()) {
                Some(node) => self.bind(number, Some(node), Cause::Fits),
                None => self.arrivals.push(number),
            }
        }
        number
    }

    /// A controller wants one more pod, which the answer knows by the name of `known_as`.
    pub fn want(&mut self, known_as: Arc<Pod>, next: Next, only_node: Option<usize>) -> usize {
        let info = next.as_ref().map_or_else(|_| self.snapshot.empty_info(&known_as), |next| next.queued.info.clone());
        let number = self.push(known_as, info, if only_node.is_some() { Role::Daemon } else { Role::Movable });
        (self.pods[number].only_node, self.pods[number].is_from_rollout) = (only_node, true);
        only_node.into_iter().for_each(|node| self.new_daemon_pods.entry(node).or_default().push(number));
        self.set_readiness(number, Readiness::Unready);
        self.enqueue(number, next);
        number
    }

    fn enqueue(&mut self, pod: usize, next: Next) {
        match next {
            Ok(next) => {
                let queued = &mut self.pods[pod];
                (queued.info, queued.stage) = (next.queued.info.clone(), Stage::NotCreated);
                (queued.next, queued.is_original) = (Some(next), false);
                self.arrivals.push(pod);
            }
            Err(cause) => self.conclude(pod, cause),
        }
    }

    /// The pods that are on a node now.
    pub fn pods_on(&mut self, node: usize) -> Vec<usize> {
        if !self.snapshot.cache.nodes.all()[node].is_copy && self.listed.insert(node) {
            let pods = self.snapshot.state.cluster.pods_on(&self.snapshot.node(node).name);
            pods.iter().for_each(|pod| _ = self.find(pod));
        }
        self.pods_by_node.get(&node).cloned().unwrap_or_default()
    }

    pub fn set_state(&mut self, node: usize, state: NodeState) {
        self.opened.extend(matches!(state, NodeState::Rebooted | NodeState::New).then_some(node));
        self.snapshot.cache.set_state(node, state);
    }

    /// Adds a node like this one, with only the pods that come with a node.
    pub fn add_copy(&mut self, node: usize) -> usize {
        let (original, name) = (self.snapshot.cache.nodes.all()[node].original, &self.snapshot.node(node).name);
        let pods = self.snapshot.state.cluster.pods_on(name).iter();
        let pods: Vec<_> = pods.map(|pod| (pod.terminating, self.snapshot.describe(pod))).collect();
        let copy = self.snapshot.cache.add_copy(original, pods.iter().map(|(_, known)| &known.info));
        let living = pods.into_iter().filter(|(terminating, known)| !terminating && known.role != Role::Movable);
        let mut daemons: Vec<Rc<PodInfo>> = living.map(|(_, known)| known.info.clone()).collect();
        // The original's DaemonSet pods may have yet to be created.
        let pods = self.new_daemon_pods.get(&original).into_iter().flatten().map(|pod| &self.pods[*pod]);
        daemons.extend(pods.filter(|it| it.pod.node.is_none()).map(|it| it.info.clone()));
        daemons.iter().for_each(|info| self.snapshot.cache.update(info, copy, Delta::ASSUME));
        self.opened.push(copy);
        copy
    }

    /// Records a cause, unless the pod has had a worse one.
    pub fn conclude(&mut self, pod: usize, cause: Cause) {
        if self.pods[pod].is_backlog || self.is_assumed(&cause) {
            return;
        }
        let known = &mut self.pods[pod].cause;
        // What is not modelled is listed apart, so an obstacle that is no worse says more.
        let rank = |it: &Cause| (it.pod_outcome(), *it != Cause::Fits, !matches!(it, Cause::NotModelled(_)));
        if known.as_ref().is_none_or(|known| rank(known) < rank(&cause)) {
            *known = Some(cause);
        }
    }

    pub fn conclude_about(&mut self, key: Key, cause: Cause) {
        let other = (key, cause);
        if !self.is_assumed(&other.1) && !self.other_causes.contains(&other) {
            self.other_causes.push(other);
        }
    }

    fn is_assumed(&mut self, cause: &Cause) -> bool {
        let Some(unknown) = cause.unknown() else { return false };
        if self.not_modelled.contains(&unknown) {
            return false;
        }
        if self.assumed.contains_key(&unknown) || self.snapshot.changed.assumed.contains(&unknown) {
            return true;
        }
        let name = unknown.name();
        match self.snapshot.factory.owners.settings.assume.iter().find(|assumption| assumption.covers(&name)) {
            Some(assumption) => self.assumed.insert(unknown, assumption.reason.clone()).is_none(),
            None => !self.not_modelled.insert(unknown),
        }
    }

    fn doubt_if_unread(&mut self, pod: usize, kinds: &[Kind]) {
        for kind in kinds.iter().filter(|kind| self.snapshot.factory.unread.contains(kind.text())).collect::<Vec<_>>() {
            self.conclude(pod, Cause::NotModelled(Unknown::kind(*kind)));
        }
    }

    /// Whether it is the cluster's own pod, and on its way out already.
    pub fn is_terminating(&self, pod: usize) -> bool {
        self.pods[pod].is_original && self.pods[pod].pod.terminating
    }

    /// Whether no kubelet is there to finish a deletion on this node, and nobody has declared it out of service.
    pub fn is_unreachable(&self, node: usize) -> bool {
        let (info, known) = (self.snapshot.cache.nodes.all()[node], self.snapshot.node(node));
        let is_as_known =
            !info.is_copy && matches!(info.state, NodeState::AsIs | NodeState::Cordoned | NodeState::Down);
        self.stopped.contains(node)
            || is_as_known && known.unreachable && !known.taints.iter().any(|it| it.key == out_of_service().key)
    }

    /// Deletes a pod, and nothing replaces it. On an unreachable node it stays Terminating, with all that it holds.
    pub fn delete(&mut self, pod: usize) {
        let is_stuck = self.pods[pod].node.is_some_and(|node| self.is_unreachable(node));
        let delta = match (is_stuck, self.is_terminating(pod)) {
            (false, false) => Delta::FORGET,
            (false, true) => Delta::FINISH_TERMINATING,
            (true, false) => Delta::BEGIN_TERMINATING,
            (true, true) => Delta::NONE,
        };
        if matches!(self.pods[pod].stage, Stage::Pending | Stage::Bound) && !self.is_terminating(pod) {
            let cost = self.cost_of(pod);
            self.charge_quotas(&cost, -1);
        }
        self.unbind(pod, delta);
        self.pods[pod].stage = Stage::Deleted;
    }

    /// Takes a pod out of service, and with `delta` off its node.
    pub fn unbind(&mut self, pod: usize, delta: Delta) {
        self.set_readiness(pod, Readiness::Unready);
        let Some(node) = self.pods[pod].node.take() else { return };
        self.pods_by_node.entry(node).or_default().retain(|other| *other != pod);
        let state = self.snapshot.cache.nodes.all()[node].state;
        self.opened.extend((!matches!(state, NodeState::Down | NodeState::Gone)).then_some(node));
        self.snapshot.cache.update(&self.pods[pod].info, node, delta);
        self.work += ENTRY_WORK;
    }

    /// Deletes a pod against its owner's will, so that the owner replaces it.
    pub fn disrupt(&mut self, pod: usize) {
        let (was_terminating, node) = (self.is_terminating(pod), self.pods[pod].node);
        let is_stuck = node.is_some_and(|node| self.is_unreachable(node));
        self.delete(pod);
        let SimPod { pod: old, known, role, next, is_original, .. } = &self.pods[pod];
        // Only a StatefulSet has not replaced a Terminating pod already.
        if *role != Role::Movable || was_terminating && (is_stuck || !self.is_wanted_replica(old)) {
            return;
        }
        let next = match (next.clone().filter(|_| !is_original), known) {
            (Some(next), _) => Ok(next),
            (None, Some(known)) => known.replacement.get_or_init(|| self.snapshot.replacement(old)).clone(),
            (None, None) => self.snapshot.replacement(old),
        };
        match self.count_job_failure(pod) {
            Some(cause) if cause != Cause::JobMayFail => return self.conclude(pod, cause),
            cause => cause.into_iter().for_each(|cause| self.conclude(pod, cause)),
        }
        match next {
            Ok(next) if is_stuck && next.waits_for_old_pod => self.conclude(pod, Cause::StaysTerminating),
            next => self.enqueue(pod, next),
        }
    }

    fn is_wanted_replica(&self, pod: &Pod) -> bool {
        let set = pod.owner.as_ref().and_then(|owner| self.snapshot.state.cluster.controller(owner));
        ordinal(pod).zip(set).is_some_and(|(at, set)| at < set.rollout.first_ordinal.saturating_add(set.wanted))
    }

    fn count_job_failure(&mut self, pod: usize) -> Option<Cause> {
        let failed = &mut self.pods[pod];
        let is_on_purpose = failed.is_original && self.snapshot.changed.recreated.contains_key(&failed.pod.key);
        let job = failed.pod.owner.as_ref().filter(|owner| owner.is(Kind::Job) && !is_on_purpose)?;
        let retries = self.snapshot.state.cluster.controller(job)?.retries?;
        let action = retries.on_disruption.unwrap_or(FailureAction::Count);
        match action {
            FailureAction::Ignore => return None,
            FailureAction::Fail => return Some(Cause::PodFailurePolicy),
            FailureAction::Count | FailureAction::FailByExitCode => {}
        }
        let failures = self.job_failures.entry(job.clone()).or_default();
        *failures += 1;
        failed.disruptions += 1;
        let annotations = &failed.pod.template.needs.annotations;
        let earlier: u32 = annotations.get(provider::INDEX_FAILURE_COUNT).and_then(|it| it.parse().ok()).unwrap_or(0);
        let is_per_index = retries.per_index.is_some_and(|limit| earlier.saturating_add(failed.disruptions) > limit);
        match action {
            FailureAction::Count if is_per_index || *failures > retries.left => {
                Some(Cause::BackoffLimit { is_per_index })
            }
            FailureAction::FailByExitCode => Some(Cause::JobMayFail),
            _ => None,
        }
    }

    fn cost_of(&mut self, pod: usize) -> Cost {
        let mut of_original = || self.snapshot.cost_of(&self.pods[pod].pod);
        match &self.pods[pod] {
            SimPod { next: Some(next), is_original: false, .. } => next.cost.clone(),
            SimPod { known: Some(known), .. } => known.cost.get_or_init(of_original).clone(),
            _ => of_original(),
        }
    }

    fn charge_quotas(&mut self, cost: &Cost, sign: i64) {
        for (_, quota, amounts) in cost.iter() {
            let changes = self.quota_changes.entry(Arc::as_ptr(quota)).or_default();
            amounts.iter().for_each(|(name, amount)| _ = changes.add(name, amount * sign));
        }
    }

    fn excesses(&self, quota: &Arc<Quota>, asked: &Resources) -> Vec<Excess> {
        let changes = self.quota_changes.get(&Arc::as_ptr(quota));
        excesses(quota, asked, |name| changes.and_then(|it| it.get(name)).copied().unwrap_or(0))
    }

    /// Why the pod cannot be created now.
    pub fn creation_block(&self, pod: usize) -> Option<Cause> {
        let SimPod { pod: known_as, next, .. } = &self.pods[pod];
        let next = next.as_ref()?;
        let down = known_as.owner.as_ref().filter(|_| next.is_ordered).and_then(|set| self.replicas_down.get(set));
        if let Some(lower) = down.and_then(BTreeSet::first).filter(|lowest| Some(**lowest) < ordinal(known_as)) {
            return Some(Cause::AfterReplica(format!("{}-{lower}", known_as.owner.as_ref()?.name).into()));
        }
        let exceeded = |(key, quota, asked): &(Key, Arc<Quota>, Resources)| {
            let resources: Vec<Text> = self.excesses(quota, asked).into_iter().map(|excess| excess.resource).collect();
            (!resources.is_empty()).then(|| Cause::Quota { quota: key.clone(), resources })
        };
        self.failing_webhook(&next.webhooks).or_else(|| next.cost.iter().find_map(exceeded))
    }

    /// By quota, the `hard` limits that would admit the pods which have not been created.
    pub fn quota_needed(&self) -> Charges {
        let mut needed = Charges::new();
        let uncreated = self.pods.iter().filter(|pod| pod.stage == Stage::NotCreated && !pod.is_backlog);
        for (quota, _, amounts) in uncreated.filter_map(|pod| pod.next.as_ref()).flat_map(|next| &*next.cost) {
            amounts.iter().for_each(|(name, amount)| charge(&mut needed, quota, name, *amount));
        }
        let raised = needed.iter().filter_map(|(key, asked)| {
            let quota = self.snapshot.state.cluster.find::<Quota>(&key.namespace, &key.name)?;
            let over = self.excesses(quota, asked);
            let hard = over.iter().map(|it| (it.resource.clone(), it.used.saturating_add(it.asked)));
            (!over.is_empty()).then(|| (key.clone(), hard.collect()))
        });
        raised.collect()
    }

    pub fn create(&mut self, pod: usize) {
        let Some(next) = self.pods[pod].next.clone() else { return };
        self.charge_quotas(&next.cost, 1);
        self.pods[pod].stage = Stage::Pending;
        self.doubt_webhooks(pod, &next.webhooks);
    }

    /// `None` for a webhook that no pods of the cluster answer for.
    pub fn ready_webhook_pods(&self, webhook: usize) -> Option<i64> {
        let Backend::Pods { ready, .. } = self.snapshot.webhooks.all[webhook].1 else { return None };
        Some(ready + self.webhook_changes.get(&webhook).copied().unwrap_or(0))
    }

    fn failing_webhook(&self, asked: &[usize]) -> Option<Cause> {
        let down = asked.iter().filter(|webhook| self.ready_webhook_pods(**webhook) == Some(0));
        let webhook = down.map(|webhook| self.snapshot.webhooks.all[*webhook].0).find(|it| !it.has_conditions)?;
        Some(Cause::WebhookDown { webhook: webhook.name.clone() })
    }

    fn doubt_webhooks(&mut self, pod: usize, asked: &[usize]) {
        for number in asked {
            let unknown = match &self.snapshot.webhooks.all[*number] {
                (_, Backend::Unknown(unknown)) => unknown.clone(),
                (webhook, _) if self.ready_webhook_pods(*number) == Some(0) => Unknown::Webhook(webhook.name.clone()),
                _ => continue,
            };
            self.conclude(pod, Cause::NotModelled(unknown));
        }
    }

    /// With no node, the pod is taken to have found one that is not modelled.
    pub fn bind(&mut self, pod: usize, node: Option<usize>, cause: Cause) {
        let bound = &mut self.pods[pod];
        (bound.node, bound.stage) = (node, Stage::Bound);
        if let Some(node) = node {
            self.bound_by_priority.entry(bound.info.priority).or_default().grow_and_insert(node);
            self.without_victims.values_mut().filter(|it| it.contains(node)).for_each(|it| it.remove(node));
            self.bound_backlog.extend(bound.is_backlog.then_some(pod));
            self.snapshot.cache.update(&bound.info, node, Delta::ASSUME);
            self.pods_by_node.entry(node).or_default().push(pod);
        }
        let mut unknowns = bound.next.as_ref().map(|next| next.unknowns.clone()).unwrap_or_default();
        if node.is_some() && bound.info.uses_devices && self.snapshot.cache.devices.is_last_in_doubt {
            unknowns.push(Unknown::Field("resourceClaims".into()));
        }
        unknowns.into_iter().map(Cause::NotModelled).chain([cause]).for_each(|cause| self.conclude(pod, cause));
        self.start(pod);
        self.work += ENTRY_WORK;
    }

    /// Why a bound pod cannot start now.
    pub fn start_block(&self, pod: usize) -> Option<Cause> {
        let (claim, other) = self.snapshot.cache.attached_elsewhere(&self.pods[pod].info, self.pods[pod].node?)?;
        if !self.snapshot.state.cluster.is_listed(Kind::VolumeAttachment) {
            return Some(Cause::NotModelled(Unknown::kind(Kind::VolumeAttachment)));
        }
        Some(Cause::MultiAttach { claim: claim.clone(), is_node_down: self.is_unreachable(other) })
    }

    /// Returns whether the pod has started.
    pub fn start(&mut self, pod: usize) -> bool {
        let SimPod { pod: old, is_from_rollout, .. } = &self.pods[pod];
        // What kept the old pod from being ready may well do the same to its replacement.
        let was_unready = !is_from_rollout && old.node.is_some() && !old.terminating && !old.ready && old.running;
        let readiness = if was_unready || !is_from_rollout && old.trouble.is_some() {
            Readiness::Starting
        } else {
            Readiness::Ready
        };
        let starts = self.start_block(pod).is_none();
        if starts {
            self.set_readiness(pod, readiness);
        }
        starts
    }

    fn set_readiness(&mut self, number: usize, readiness: Readiness) {
        let before = std::mem::replace(&mut self.pods[number].readiness, readiness);
        let change = |state: Readiness| i64::from(readiness == state) - i64::from(before == state);
        let (pod, info) = (self.pods[number].pod.clone(), self.pods[number].info.clone());
        for pdb in &info.pdbs {
            let (ready, starting) = self.pdb_changes.entry(*pdb).or_default();
            (*ready, *starting) = (*ready + change(Readiness::Ready), *starting + change(Readiness::Starting));
        }
        if let Some((ordinal, set)) = ordinal(&pod).zip(pod.owner.as_ref()) {
            let down = self.replicas_down.entry(set.clone()).or_insert_with(|| self.snapshot.replicas_down(set));
            let _ = if readiness == Readiness::Unready { down.insert(ordinal) } else { down.remove(&ordinal) };
        }
        let gained = change(Readiness::Ready);
        if gained == 0 {
            return;
        }
        for webhook in self.snapshot.webhooks.served_by(&info.namespace, &info.template.labels) {
            *self.webhook_changes.entry(webhook).or_default() += gained;
            if self.ready_webhook_pods(webhook) == Some(0) && self.snapshot.webhooks.is_in_use(webhook) {
                let webhook = self.snapshot.webhooks.all[webhook].0.name.clone();
                self.conclude_about(pod.key.clone(), Cause::LastWebhookPod { webhook });
            }
        }
        if let Some((subject, ready)) = self.ready_pods_of(number) {
            *ready += gained;
            if *ready == 0 {
                self.availability.iter_mut().for_each(|all| _ = all.unavailable.insert(subject.clone()));
            }
        }
    }

    /// The pod's workload and its number of ready pods, where that is followed. A Job serves nobody meanwhile.
    fn ready_pods_of(&mut self, pod: usize) -> Option<(Key, &mut i64)> {
        let (SimPod { pod, role, .. }, owners) = (&self.pods[pod], self.snapshot.factory.owners);
        let owner = pod.owner.as_ref().filter(|owner| *role == Role::Movable && !owner.is(Kind::Job))?;
        let Availability { subjects, ready, .. } = self.availability.as_mut()?;
        let subject = subjects.entry(owner.clone()).or_insert_with(|| owners.workload_of(owner));
        let count = |subject: &Key| {
            owners.members(subject).pods.iter().filter(|pod| Readiness::of(pod) == Readiness::Ready).count() as i64
        };
        Some((subject.clone(), ready.entry(subject.clone()).or_insert_with_key(count)))
    }

    /// These pods are stopped at the same moment, unless a PDB spaces them out. No replacement is ready that soon.
    pub fn note_stopped_together(&mut self, pods: &[usize], heeds_pdbs: bool) {
        let mut left: FxHashMap<Key, i64> = FxHashMap::default();
        let ready: Vec<usize> =
            pods.iter().copied().filter(|pod| self.pods[*pod].readiness == Readiness::Ready).collect();
        let mut webhooks_left: BTreeMap<usize, i64> = BTreeMap::new();
        for pod in ready {
            let info = self.pods[pod].info.clone();
            let keeps_one = |pdb: &usize| self.snapshot.pdbs.status(*pdb).counts.is_some_and(|it| it.desired > 0);
            if heeds_pdbs && info.pdbs.iter().any(keeps_one) {
                continue;
            }
            if let Some((subject, ready)) = self.ready_pods_of(pod) {
                *left.entry(subject).or_insert(*ready) -= 1;
            }
            for webhook in self.snapshot.webhooks.served_by(&info.namespace, &info.template.labels) {
                let left = webhooks_left.entry(webhook).or_insert(self.ready_webhook_pods(webhook).unwrap_or(0));
                *left -= 1;
                if *left == 0 && self.snapshot.webhooks.is_in_use(webhook) {
                    let webhook = self.snapshot.webhooks.all[webhook].0.name.clone();
                    self.conclude_about(self.pods[pod].pod.key.clone(), Cause::LastWebhookPod { webhook });
                }
            }
        }
        if let Some(availability) = &mut self.availability {
            availability.unavailable.extend(left.into_iter().filter(|(_, ready)| *ready == 0).map(|(key, _)| key));
        }
    }

    /// The ordinals of a StatefulSet's replicas that are not ready.
    pub fn replicas_down(&mut self, set: &Key) -> &mut BTreeSet<u32> {
        self.replicas_down.entry(set.clone()).or_insert_with(|| self.snapshot.replicas_down(set))
    }

    /// How many evictions a PDB allows now, and how many it would if its starting pods became ready.
    pub fn disruptions_allowed(&mut self, pdb: usize) -> (i64, i64) {
        let status = self.snapshot.pdbs.status(pdb);
        let (ready, starting) = self.pdb_changes.get(&pdb).copied().unwrap_or_default();
        let spare = status.counts.map(|counts| status.ready + ready - i64::from(counts.desired));
        spare.map_or((-1, -1), |spare| (spare, spare + status.starting + starting))
    }

    /// Why the pod would not be evicted now. A cause that is only uncertain may pass in time.
    pub fn eviction_block(&mut self, pod: usize, is_by_karpenter: bool) -> Option<Cause> {
        let SimPod { info, readiness, pod: known, is_original, node, next, .. } = &self.pods[pod];
        let cluster = self.snapshot.state.cluster;
        if self.is_terminating(pod) {
            return None;
        }
        if is_by_karpenter {
            let template =
                next.as_ref().filter(|_| !is_original).map_or(&known.template, |it| &it.queued.info.template);
            let now = Pod { template: template.clone(), ..Pod::default() };
            if karpenter_blocks(cluster, self.snapshot.node((*node)?), &now) {
                return Some(Cause::DoNotDisrupt);
            }
        }
        if let Some(cause) = self.failing_webhook(&self.snapshot.webhooks.on_eviction(&info.namespace)) {
            return Some(cause);
        }
        let is_pending = *is_original && *readiness != Readiness::Ready && !known.running;
        let key = |pdb: &usize| self.snapshot.pdbs.all[*pdb].0.clone();
        let number = match info.pdbs[..] {
            _ if is_pending => return None,
            [] => return None,
            [only] => only,
            _ => return Some(Cause::SeveralPdbs(info.pdbs.iter().map(key).collect())),
        };
        let is_ready = *readiness == Readiness::Ready;
        let ((key, pdb), (spare, hoped)) = (self.snapshot.pdbs.all[number], self.disruptions_allowed(number));
        let counts = self.snapshot.pdbs.status(number).counts;
        // An unready pod spends nothing, so it may go as long as the PDB is met.
        let is_free = pdb.always_allows_unhealthy || counts.is_some_and(|counts| counts.desired > 0);
        let needed = i64::from(is_ready || !is_free);
        let known = &self.pods[pod].pod;

        let tightens = self.pdb_evictions.get(&number).is_some_and(|tightens| *tightens);
        let block = match counts {
            _ if !is_ready && pdb.always_allows_unhealthy || spare >= needed && !tightens => return None,
            _ if hoped >= needed && !tightens => return Some(Cause::PdbPodStarting(key.clone())),
            None => PdbBlock::Uncountable,
            Some(counts) if counts.never_allows() || tightens => PdbBlock::Always,
            Some(_) if self.pdb_changes.get(&number).is_some_and(|(ready, _)| *ready < 0) => PdbBlock::Replacement,
            Some(_) => PdbBlock::Unready,
        };
        let is_sole_pod = || known.owner.as_ref().is_some_and(|owner| cluster.pods_owned_by(owner).len() == 1);
        let is_lone_primary = known.template.labels.contains_key("cnpg.io/instanceRole") && is_sole_pod();
        let is_by_design = matches!(block, PdbBlock::Always | PdbBlock::Uncountable) && !is_lone_primary;
        Some(match operator_of(cluster, known) {
            Some(it) if is_by_design => {
                Cause::PdbOperator { pdb: key.clone(), operator: it.name, until: it.waits_until }
            }
            None if is_by_design && pdb.is_managed() => Cause::NotModelled(Unknown::Pdb(key.clone())),
            _ => Cause::Pdb(key.clone(), block),
        })
    }

    /// Evicts a pod whose eviction is allowed.
    pub fn evict(&mut self, pod: usize) {
        let (info, node) = (self.pods[pod].info.clone(), self.pods[pod].node);
        let mut unknowns: Vec<Unknown> =
            info.template.needs.unknown_finalizers.iter().cloned().map(Unknown::Finalizer).collect();
        if !self.is_terminating(pod) {
            let webhooks = &self.snapshot.webhooks;
            let asked = webhooks.on_eviction(&info.namespace);
            let intercepting = asked.iter().filter(|webhook| !webhooks.lets_evictions_pass(**webhook));
            unknowns.extend(intercepting.map(|webhook| Unknown::Webhook(webhooks.all[*webhook].0.name.clone())));
            for pdb in &info.pdbs {
                let operator = || operator_of(self.snapshot.state.cluster, &self.pods[pod].pod);
                self.pdb_evictions.entry(*pdb).or_insert_with(|| operator().is_some_and(|it| it.tightens));
                let fields = self.snapshot.pdbs.all[*pdb].1.unknown_fields.iter();
                unknowns.extend(fields.map(|field| Unknown::Field(format!("PodDisruptionBudget.{field}").into())));
            }
            self.doubt_webhooks(pod, &asked);
            self.doubt_if_unread(pod, &[Kind::PodDisruptionBudget, WEBHOOK_KINDS[0], WEBHOOK_KINDS[1]]);
        }
        unknowns.into_iter().for_each(|unknown| self.conclude(pod, Cause::NotModelled(unknown)));
        if let Some(node) = node.filter(|node| self.is_unreachable(*node)) {
            self.conclude(pod, Cause::NodeUnreachable(self.snapshot.node(node).name.clone()));
        }
        self.disrupt(pod);
    }
}
