//! Makes a scenario's changes on a copy of the cluster, and works out what they leave for the controllers to do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::scenario::Change;
use super::unknown::Unknown;
use crate::engine::model::{
    self, Activity, Cluster, Controller, Key, Kind, Node, NodeSelection, Object, Pod, Pvc, Quota, ResourceSlice,
    Resources, ScalablePool, Strategy, Template, Text, Topic, label, words,
};
use crate::engine::placement::{
    ClusterState, Members, Mode, NodeIndex, Owners, Profile, admit, admit_needs, kubectl_labels,
};

/// What one controller has to do.
pub struct RolloutPlan {
    pub key: Key,
    pub controller: Arc<Controller>,
    /// The pods that it replaces, and those that it keeps; each in order of key.
    pub old: Vec<Arc<Pod>>,
    pub current: Vec<Arc<Pod>>,
    pub is_new_template: bool,
    /// How many replicas it has gained.
    pub gained: u32,
    /// Its Pending pods are a part of the answer.
    pub is_retried: bool,
    /// For a DaemonSet: the nodes that need a pod, and the pods that it deletes, with why.
    pub new_nodes: Vec<Text>,
    pub deleted: Vec<(Arc<Pod>, Text)>,
}

/// The cluster after the changes, and before any pod has moved.
#[derive(Default)]
pub struct Changed {
    pub cluster: Cluster,
    /// `None` if no node has changed.
    pub nodes: Option<Arc<NodeIndex>>,
    pub rollouts: Vec<RolloutPlan>,
    /// The pods that somebody deletes, each with the template of its replacement unless the owner makes that.
    pub recreated: BTreeMap<Key, Option<Template>>,
    /// Pods that somebody creates.
    pub created: Vec<Arc<Pod>>,
    /// Pending pods that are a part of the answer, and that no rollout looks after.
    pub retried: Vec<Arc<Pod>>,
    /// Pods that a `NoExecute` taint evicts.
    pub tainted_off: Vec<Arc<Pod>>,
    /// Pods that go with their deleted controller.
    pub deleted: Vec<Arc<Pod>>,
    pub assumed: Vec<Unknown>,
}

impl Changed {
    pub fn new(state: &ClusterState, before: Owners, changes: &[Change]) -> Self {
        let index = state.nodes;
        let mut changed = Self { cluster: before.cluster.clone(), ..Self::default() };
        let (mut workloads, mut restarted, mut retried) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut has_new_index = false;
        for change in changes {
            match change {
                Change::Apply(key, object) => {
                    has_new_index |= matches!(object, Object::Node(_) | Object::ScalablePool(_));
                    workloads.extend(matches!(object, Object::Controller(_)).then(|| key.clone()));
                    changed.apply(key, object);
                }
                Change::Delete(key) => {
                    has_new_index |= key.is(Kind::Node);
                    changed.deleted.extend(before.members(key).pods);
                    changed.cluster.apply(model::Change::Delete(key.clone()));
                }
                Change::Restart(key) => _ = restarted.insert(key.clone()),
                Change::Retry(key) => _ = retried.insert(key.clone()),
                Change::Recreate { pod, template } => _ = changed.recreated.insert(pod.clone(), template.clone()),
                Change::AddNodes { like, count, size } => {
                    has_new_index = true;
                    changed.add_nodes(index, like, *count, size);
                }
                Change::Assume(unknown) => changed.assumed.push(unknown.clone()),
            }
        }
        let mut edited_nodes = Vec::new();
        if has_new_index {
            changed.nodes = Some(changed.index(before, index).into());
            let differences = changed.cluster.changes_since(before.cluster);
            edited_nodes =
                differences.filter(|(key, ..)| key.is(Kind::Node)).map(|(key, ..)| key.name.clone()).collect();
            changed.tainted_off = tainted_off(&changed.cluster, index, &edited_nodes);
            workloads.extend(changed.cluster.of_kind(Kind::DaemonSet).map(|(key, _)| key.clone()));
        }
        workloads.extend(restarted.iter().chain(&retried).cloned());
        let after = state.edited(&changed.cluster, changed.nodes.as_deref().unwrap_or(index));
        let planner = Planner { before, index, after: &after, recreated: &changed.recreated, edited_nodes };
        let plan = |key: &Key| planner.plan(key, restarted.contains(key), retried.contains(key));
        let rollouts = workloads.iter().filter_map(plan).collect();
        let without_controller = retried.iter().filter(|key| changed.cluster.controller(key).is_none());
        let pods = without_controller.flat_map(|key| pods_of(planner.owners(), key));
        changed.retried = pods.filter(|pod| pod.is_waiting() && !changed.recreated.contains_key(&pod.key)).collect();
        changed.rollouts = rollouts;
        changed
    }

    /// Applying an object leaves alone what the cluster itself has written there.
    fn apply(&mut self, key: &Key, object: &Object) {
        let merged = match (object, self.cluster.get(key)) {
            (Object::Pod(new), Some(Object::Pod(_))) if !new.is_admitted() => {
                self.recreated.insert(key.clone(), Some(as_written(new)));
                return;
            }
            (Object::Pod(new), None) => {
                self.created.push(Arc::new(Pod { template: as_written(new), node: None, ..Pod::clone(new) }));
                return;
            }
            (Object::Controller(new), Some(Object::Controller(old))) => {
                Controller { meta: old.meta.clone(), counted: old.counted, ..Controller::clone(new) }.into()
            }
            (Object::Quota(new), Some(Object::Quota(old))) => {
                Quota { used: old.used.clone(), ..Quota::clone(new) }.into()
            }
            (Object::Pvc(new), Some(Object::Pvc(old))) => Pvc { size: new.size, ..Pvc::clone(old) }.into(),
            (Object::ResourceClaim(new), Some(Object::ResourceClaim(old))) if new.spec == old.spec => return,
            _ => object.clone(),
        };
        self.cluster.apply(model::Change::Apply(key.clone(), merged));
    }

    fn add_nodes(&mut self, index: &NodeIndex, like: &Node, count: usize, size: &Resources) {
        let csi_node = self.cluster.get(&Key::of(Kind::CSINode, "", &like.name)).cloned();
        let static_pods: Vec<_> =
            self.cluster.pods_on(&like.name).iter().filter(|pod| pod.is_static).cloned().collect();
        let own = Some(NodeSelection::Name(like.name.clone()));
        let slices = self.cluster.all::<ResourceSlice>(None).filter(|(_, slice)| slice.nodes == own);
        let slices: Vec<_> = slices.map(|(key, slice)| (key.name.clone(), slice.clone())).collect();
        let stem = index.pool_of(&like.name).unwrap_or(&like.name);
        let pool_label = index.pools().get(stem).map(|pool| &pool.named_by);
        let names = (1..).map(|number| Text::from(format!("{stem}-new-{number}")));
        let names: Vec<Text> = names.filter(|name| self.cluster.get(&Key::node(name)).is_none()).take(count).collect();
        for name in names {
            let mut node = Node {
                name: name.clone(),
                ready: true,
                labels: like.labels.clone(),
                taints: like.taints.iter().filter(|taint| !taint.is_transient()).cloned().collect(),
                allocatable: like.allocatable.clone().into_iter().chain(size.clone()).collect(),
                kubelet_minor: like.kubelet_minor,
                annotated_pool: like.annotated_pool.clone(),
                ..Node::default()
            };
            kubectl_labels(like).for_each(|key| _ = node.labels.remove(key));
            // A pool's only node may have the pool's name.
            let is_own_name =
                |key: &Text| key == label::HOSTNAME || index.get(&like.name).is_some() && Some(key) != pool_label;
            let own = node.labels.iter_mut().filter(|(key, value)| **value == like.name && is_own_name(key));
            own.for_each(|(_, value)| *value = name.clone());
            node.labels.insert(label::HOSTNAME.into(), name.clone());
            let pods = static_pods.iter().map(|pod| {
                let key = Key::of(Kind::Pod, &pod.key.namespace, format!("{}-{name}", pod.key.name));
                (key.clone(), Pod { key, node: Some(name.clone()), ..Pod::clone(pod) }.into())
            });
            let csi_node = csi_node.clone().map(|object| (Key::of(Kind::CSINode, "", &name), object));
            let slices = slices.iter().map(|(slice_name, slice)| {
                let (pool, nodes) = (format!("{name}/{}", slice.pool).into(), Some(NodeSelection::Name(name.clone())));
                let key = Key::of(Kind::ResourceSlice, "", format!("{name}-{slice_name}"));
                (key, ResourceSlice { pool, nodes, ..ResourceSlice::clone(slice) }.into())
            });
            for (key, object) in pods.chain(csi_node).chain(slices).chain([(Key::node(&name), node.into())]) {
                self.cluster.apply(model::Change::Apply(key, object));
            }
        }
    }

    fn index(&self, before: Owners, earlier: &NodeIndex) -> NodeIndex {
        let mut scalable = earlier.scalable().to_vec();
        for (_, old, new) in self.cluster.changes_since(before.cluster) {
            if let Some(Object::ScalablePool(new)) = new {
                let used = if let Some(Object::ScalablePool(old)) = old { &old.used } else { &new.used };
                scalable.retain(|pool| pool.name != new.name);
                scalable.push(ScalablePool { used: used.clone(), ..ScalablePool::clone(new) });
            }
        }
        // The index has marked the startup taints of the nodes that it knows.
        let as_indexed = |node: &Arc<Node>| {
            let is_same = before.cluster.find::<Node>("", &node.name).is_some_and(|old| Arc::ptr_eq(old, node));
            earlier.get(&node.name).filter(|_| is_same && !node.taints.is_empty()).unwrap_or(node).clone()
        };
        let nodes = self.cluster.nodes().map(|it| if it.taints.is_empty() { it.clone() } else { as_indexed(it) });
        earlier.followed_by(nodes.collect(), &before.settings.pools.labels, scalable)
    }
}

/// A pod's template with its `nodeName`, which the model keeps apart.
fn as_written(pod: &Pod) -> Template {
    let constraints = model::Constraints { node_name: pod.node.clone(), ..(*pod.template.constraints).clone() };
    Template { constraints: constraints.into(), ..pod.template.clone() }
}

fn pods_of(owners: Owners, key: &Key) -> Vec<Arc<Pod>> {
    if let Some(Object::Pod(pod)) = owners.cluster.get(key) {
        return vec![pod.clone()];
    }
    let own = members(owners, key);
    own.children.iter().flat_map(|child| members(owners, child).pods).chain(own.pods).collect()
}

/// The lookups would count as a read of every pod, and a rule that simulates would be evaluated again whenever one changes.
fn members<'a>(owners: Owners<'a>, key: &Key) -> Members<'a> {
    owners.cluster.log.note(Topic::Workload(key));
    owners.cluster.log.apart(|| owners.members(key)).0
}

fn tainted_off(cluster: &Cluster, before: &NodeIndex, edited: &[Text]) -> Vec<Arc<Pod>> {
    let mut pods = Vec::new();
    for (old, new) in edited.iter().filter_map(|name| before.get(name).zip(cluster.find::<Node>("", name))) {
        let added = || new.taints.iter().filter(|taint| taint.evicts() && !old.taints.contains(taint));
        let is_evicted = |pod: &&Arc<Pod>| {
            let tolerations = &pod.template.constraints.tolerations;
            let first = |taint| tolerations.iter().find(|toleration| toleration.tolerates(taint));
            added().any(|taint| first(taint).is_none_or(|toleration| toleration.toleration_seconds.is_some()))
        };
        let is_movable =
            |pod: &&Arc<Pod>| !pod.is_static && !pod.owner.as_ref().is_some_and(|it| it.is(Kind::DaemonSet));
        pods.extend(cluster.pods_on(&new.name).iter().filter(is_movable).filter(is_evicted).cloned());
    }
    pods
}

/// The profile by which the DaemonSet controller chooses nodes.
pub fn daemon_profile(state: &ClusterState, key: &Key, daemon_set: &Controller) -> Profile {
    let own = Profile { own: (*daemon_set.template.constraints).clone(), mode: Mode::PerNode, ..Profile::default() };
    admit(state, &key.namespace, own, &admit_needs(state, &key.namespace, &daemon_set.template), None)
}

struct Planner<'a> {
    before: Owners<'a>,
    /// Before the changes.
    index: &'a NodeIndex,
    after: &'a ClusterState<'a>,
    recreated: &'a BTreeMap<Key, Option<Template>>,
    edited_nodes: Vec<Text>,
}

impl<'a> Planner<'a> {
    fn owners(&self) -> Owners<'a> {
        Owners { cluster: self.after.cluster, ..self.before }
    }

    fn plan(&self, key: &Key, is_restarted: bool, is_retried: bool) -> Option<RolloutPlan> {
        let (controller, earlier) = (self.after.cluster.controller(key)?, self.before.cluster.controller(key));
        let is_new_template = is_restarted || earlier.is_none_or(|earlier| earlier.template != controller.template);
        let wanted_before = earlier.map_or(0, |earlier| earlier.wanted);
        let mut plan = RolloutPlan {
            key: key.clone(),
            controller: controller.clone(),
            old: Vec::new(),
            current: Vec::new(),
            is_new_template,
            gained: controller.wanted.saturating_sub(wanted_before),
            is_retried,
            new_nodes: Vec::new(),
            deleted: Vec::new(),
        };
        if key.is(Kind::DaemonSet) {
            return self.plan_daemon_set(plan, earlier);
        }
        let is_run_over =
            key.is(Kind::Job) && !is_restarted && earlier.is_some_and(|job| job.activity == Activity::Finished);
        if is_run_over || !is_new_template && !is_retried && controller.wanted == wanted_before {
            return None;
        }
        let members = members(self.owners(), key);
        let newest = members.runs.iter().max_by_key(|(_, run)| run.revision).map(|(key, _)| *key);
        let is_outdated = |pod: &Pod| match &controller.current_label {
            Some((label, value)) => pod.template.labels.get(label).is_some_and(|own| own != value),
            None => key.is(Kind::Deployment) && newest.is_some() && pod.owner.as_ref() != newest,
        };
        let replaces = controller.rollout.strategy != Strategy::OnDelete && !controller.rollout.paused;
        let is_old = |pod: &Arc<Pod>| {
            let is_recreated_as_new = !key.is(Kind::Deployment) && self.recreated.contains_key(&pod.key);
            replaces && !is_recreated_as_new && (is_new_template || is_retried && is_outdated(pod))
        };
        (plan.old, plan.current) = members.pods.iter().filter(|pod| !pod.terminating).cloned().partition(is_old);
        Some(plan)
    }

    fn plan_daemon_set(&self, mut plan: RolloutPlan, earlier: Option<&Arc<Controller>>) -> Option<RolloutPlan> {
        let (key, cluster, nodes) = (&plan.key, self.after.cluster, self.after.nodes);
        let profile = daemon_profile(self.after, key, &plan.controller);
        let earlier = earlier.map(|earlier| daemon_profile(self.after, key, earlier));
        let is_whole = plan.is_new_template || plan.is_retried;
        let scope = if is_whole { nodes.all() } else { nodes.named(&self.edited_nodes) };
        let wanted = profile.eligible(nodes).and(&scope);
        let wanted_before = earlier.as_ref().filter(|_| !is_whole).map(|earlier| earlier.eligible(self.index));
        let mut pods: FxHashMap<usize, &Arc<Pod>> = FxHashMap::default();
        for pod in cluster.pods_owned_by(key).iter().filter(|pod| !pod.terminating) {
            pods.extend(
                pod.intended_node()
                    .and_then(|node| nodes.slot(node))
                    .filter(|slot| scope.contains(*slot))
                    .map(|slot| (slot, pod)),
            );
        }
        let replaces = plan.is_new_template && plan.controller.rollout.strategy != Strategy::OnDelete;
        for (slot, node) in nodes.slotted(&scope) {
            let old_slot = self.index.slot(&node.name);
            let Some(pod) = pods.get(&slot).copied() else {
                let was_missing = wanted_before.as_ref().zip(old_slot).is_some_and(|(set, slot)| set.contains(slot));
                plan.new_nodes.extend((wanted.contains(slot) && !was_missing).then(|| node.name.clone()));
                continue;
            };
            let was_kept = earlier.as_ref().zip(self.index.get(&node.name));
            let was_kept = was_kept.is_none_or(|(earlier, old)| why_deleted(earlier, old).is_none());
            match why_deleted(&profile, node) {
                Some(why) if was_kept => plan.deleted.push((pod.clone(), why.into())),
                None if replaces && wanted.contains(slot) => plan.old.push(pod.clone()),
                None if plan.is_retried && pod.node.is_none() => plan.current.push(pod.clone()),
                _ => {}
            }
        }
        let is_idle = plan.new_nodes.is_empty() && plan.deleted.is_empty() && plan.old.len() + plan.current.len() == 0;
        (!is_idle).then_some(plan)
    }
}

/// A DaemonSet keeps a pod while the node's labels match and no `NoExecute` taint is untolerated.
fn why_deleted(profile: &Profile, node: &Node) -> Option<String> {
    if !profile.own.selects(&node.name, &node.labels) {
        return Some("the node would no longer match".to_owned());
    }
    let evicting: Vec<_> = profile.blockers(node).into_iter().filter(|taint| taint.evicts()).collect();
    (!evicting.is_empty()).then(|| format!("it does not tolerate {}", words::all(evicting)))
}

/// Each DaemonSet that lacks pods, with the eligible nodes that have none of its. Those pods will come first.
pub fn missing_daemon_pods(state: &ClusterState) -> Vec<(Key, Vec<Text>)> {
    let missing = |(key, object): (&Key, &Object)| {
        let Object::Controller(daemon_set) = object else { return None };
        let served = state.nodes.named(state.cluster.pods_owned_by(key).iter().filter_map(|pod| pod.intended_node()));
        let eligible = daemon_profile(state, key, daemon_set).eligible(state.nodes);
        let nodes: Vec<Text> = state.nodes.names(&eligible.minus(&served)).cloned().collect();
        (!nodes.is_empty() && !daemon_set.meta.deleting).then(|| (key.clone(), nodes))
    };
    state.cluster.of_kind(Kind::DaemonSet).filter_map(missing).collect()
}
