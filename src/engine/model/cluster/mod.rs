//! The cluster's state. Its maps are persistent, so a copy costs nothing and two copies compare quickly.

mod lookup;
pub mod pod_index;
pub mod reads;

use std::sync::{Arc, Mutex, OnceLock};

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use rustc_hash::{FxHashMap, FxHashSet};

use self::pod_index::PodIndex;
use super::{FailedPod, Key, Kind, Labels, Node, Object, OfKind, Pod, PodTerm, ReadLog, Text, Topic, TopicId, words};

/// What one list call covers: a kind, or the objects of that kind with one name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    pub kind: Text,
    pub name: Option<Text>,
}

#[derive(Clone, Debug)]
pub enum Change {
    Apply(Key, Object),
    Delete(Key),
    /// The object exists but cannot be decoded. Its last readable version stays.
    Unreadable(Key, Text),
    /// A list is complete: every other object in the scope is gone.
    Listed(Scope, Vec<Key>),
    /// The scope cannot be listed, and why. What was known of it stays.
    Unlisted(Scope, Text),
}

/// Something that Bayplan could not check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unread {
    pub kind: Text,
    pub reason: Text,
    /// Only some objects of the kind are missing.
    pub partial: bool,
}

#[derive(Clone, Debug, Default)]
struct Load {
    pub pods: Vec<Arc<Pod>>,
    /// Wide enough that adding and taking away are exact.
    requested: Vec<(Text, i128)>,
    lowest_priority: OnceLock<i32>,
}

impl Unread {
    /// The reason for a kind of which saved files show no sign.
    pub const NOT_SAVED: &str = "not in the saved files";

    pub fn not_evaluated(subject: &Key) -> Self {
        let reason =
            format!("{subject} could not be evaluated, through a fault in Bayplan; its log has the details").into();
        Self { kind: subject.kind.clone(), reason, partial: true }
    }
}

impl Load {
    fn lowest_priority(&self) -> i32 {
        *self
            .lowest_priority
            .get_or_init(|| self.pods.iter().filter_map(|pod| pod.known_priority()).min().unwrap_or(i32::MAX))
    }

    fn requested(&self, is_wanted: impl Fn(&Text) -> bool) -> i64 {
        let total = self.requested.iter().find(|(name, _)| is_wanted(name));
        total.map_or(0, |(_, total)| i64::try_from(*total).unwrap_or(i64::MAX))
    }
}

/// How many more volumes of one driver each node can take, where it has a limit.
pub type SlotsByNode = Arc<[(Text, i64)]>;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    objects: OrdMap<Key, Object>,
    pods_by_owner: OrdMap<Key, Arc<Vec<Arc<Pod>>>>,
    /// By owner, then by the pod's name.
    rejected: OrdMap<Key, OrdMap<Text, Arc<FailedPod>>>,
    /// A StatefulSet or DaemonSet deletes a rejected pod at once. This is each one's last, until a pod of its own runs there.
    last_rejected: OrdMap<Key, Arc<FailedPod>>,
    load_by_node: OrdMap<Text, Arc<Load>>,
    /// Pairs of owner and owned controller or resource.
    ownership: OrdSet<(Key, Key)>,
    /// Pairs of an object and an event or attachment that tells of it.
    mentions: OrdSet<(Key, Key)>,
    /// Those whose anti-affinity stays within their own namespace, and the others.
    repelling_within: OrdMap<Key, Arc<Pod>>,
    repelling_widely: OrdMap<Key, Arc<Pod>>,
    port_holders: OrdMap<Key, Arc<Pod>>,
    nominated: OrdMap<Key, Arc<Pod>>,
    waiting: OrdMap<Key, Arc<Pod>>,
    storage_users: OrdMap<Key, Arc<Pod>>,
    /// By node: the values that its removed or changed labels last had.
    former_labels: OrdMap<Text, Labels>,
    unadmitted_count: usize,
    /// How many pods and controllers have a ResourceClaim, and how many name a queue.
    device_users: isize,
    queue_users: isize,
    unlisted: OrdMap<Scope, Text>,
    unreadable: OrdMap<Key, Text>,
    context: Option<Text>,
    /// Of the whole cluster, and of each namespace that has a pod or a PDB.
    pod_index: Arc<PodIndex>,
    pod_indexes: OrdMap<Text, Arc<PodIndex>>,
    /// Shared with its copies, until something that bears on volumes changes.
    pub attach_slots_by_driver: Arc<Mutex<FxHashMap<Text, SlotsByNode>>>,
    /// Shared with its copies.
    pub log: ReadLog,
}

impl Cluster {
    /// Returns whether anything that bears on placement changed.
    pub fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Apply(key, object) => self.replace(key, Some(object)),
            Change::Delete(key) => self.replace(key, None),
            Change::Unreadable(key, cause) => self.unreadable.insert(key, cause.clone()) != Some(cause),
            Change::Unlisted(scope, cause) => self.unlisted.insert(scope, cause.clone()) != Some(cause),
            Change::Listed(scope, mut present) => {
                present.sort_unstable();
                let known = self.objects.range(Key::new(&scope.kind, "", "")..).map(|(key, _)| key);
                let known = known.take_while(|key| key.kind == scope.kind).chain(self.unreadable.keys());
                let in_scope =
                    |key: &&Key| key.kind == scope.kind && scope.name.as_ref().is_none_or(|name| *name == key.name);
                let gone: Vec<Key> =
                    known.filter(in_scope).filter(|key| present.binary_search(key).is_err()).cloned().collect();
                let changed = self.unlisted.remove(&scope).is_some() || !gone.is_empty();
                for key in gone {
                    self.replace(key, None);
                }
                changed
            }
        }
    }

    fn replace(&mut self, key: Key, new: Option<Object>) -> bool {
        let was_unreadable = self.unreadable.remove(&key).is_some();
        if self.objects.get(&key) == new.as_ref() {
            return was_unreadable;
        }
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(&key),
        };
        if let Some(Object::Node(old)) = &old {
            self.remember_labels(old, new.as_ref());
        }
        if old.iter().chain(&new).any(Object::bears_on_volumes) {
            self.attach_slots_by_driver = Arc::default();
        }
        if old.iter().chain(&new).any(|object| matches!(object, Object::Pod(_) | Object::Pdb(_))) {
            self.reset_pod_indexes(&key.namespace, new.is_none());
        }
        self.remember_rejection(&key, new.as_ref());
        for (object, present) in [(old, false), (new, true)] {
            let step = if present { 1 } else { -1 };
            self.device_users += step * isize::from(object.as_ref().is_some_and(Object::has_resource_claims));
            self.queue_users += step * isize::from(object.as_ref().is_some_and(Object::names_queue));
            match object {
                Some(Object::Pod(pod)) => self.index_pod(&pod, present),
                Some(Object::FailedPod(pod)) => self.index_failed_pod(&key, &pod, present),
                Some(object) => {
                    for subject in object.mentions() {
                        toggle(&mut self.mentions, (subject, key.clone()), present);
                    }
                    if let Some(owner) = object.meta().and_then(|meta| meta.owner.clone()) {
                        toggle(&mut self.ownership, (owner, key.clone()), present);
                    }
                }
                None => {}
            }
        }
        true
    }

    fn reset_pod_indexes(&mut self, namespace: &Text, may_be_empty: bool) {
        let has = |kind: Kind| self.range_of(&self.objects, kind.text(), Some(namespace)).next().is_some();
        _ = match may_be_empty && !has(Kind::Pod) && !has(Kind::PodDisruptionBudget) {
            true => self.pod_indexes.remove(namespace),
            false => self.pod_indexes.insert(namespace.clone(), Arc::default()),
        };
        self.pod_index = Arc::default();
    }

    fn remember_labels(&mut self, old: &Node, new: Option<&Object>) {
        let mut former = self.former_labels.remove(&old.name).unwrap_or_default();
        let Some(Object::Node(new)) = new else { return };
        former.extend(old.labels.clone().into_iter().filter(|(key, value)| new.labels.get(key) != Some(value)));
        former.retain(|key, value| new.uid == old.uid && new.labels.get(key) != Some(value));
        self.former_labels.extend((!former.is_empty()).then(|| (old.name.clone(), former)));
    }

    fn remember_rejection(&mut self, key: &Key, new: Option<&Object>) {
        let deletes_failed_pods = |owner: &&Key| owner.is_any(&[Kind::StatefulSet, Kind::DaemonSet]);
        match new {
            Some(Object::FailedPod(pod)) if pod.rejection.is_some() => {
                let owner = pod.owner.as_ref().filter(deletes_failed_pods);
                self.last_rejected.extend(owner.map(|owner| (owner.clone(), pod.clone())));
            }
            Some(Object::Pod(pod)) if pod.running => {
                let is_replaced = |last: &Arc<FailedPod>| last.node == pod.node && last.since <= pod.since;
                if let Some(owner) =
                    pod.owner.as_ref().filter(|it| self.last_rejected.get(*it).is_some_and(is_replaced))
                {
                    self.last_rejected.remove(owner);
                }
            }
            None if self.last_rejected.contains_key(key) => drop(self.last_rejected.remove(key)),
            _ => {}
        }
    }

    fn index_failed_pod(&mut self, key: &Key, pod: &Arc<FailedPod>, present: bool) {
        let Some(owner) = pod.owner.as_ref().filter(|_| pod.rejection.is_some()) else { return };
        let pods = self.rejected.entry(owner.clone()).or_default();
        _ = if present { pods.insert(key.name.clone(), pod.clone()) } else { pods.remove(&key.name) };
        if pods.is_empty() {
            self.rejected.remove(owner);
        }
    }

    fn index_pod(&mut self, pod: &Arc<Pod>, present: bool) {
        if let Some(group) = pod.group_key() {
            toggle(&mut self.mentions, (group, pod.key.clone()), present);
        }
        if !pod.is_admitted() {
            self.unadmitted_count = if present { self.unadmitted_count + 1 } else { self.unadmitted_count - 1 };
        }
        if let Some(owner) = &pod.owner {
            let pods = Arc::make_mut(self.pods_by_owner.entry(owner.clone()).or_default());
            toggle_pod(pods, pod, present);
            if pods.is_empty() {
                self.pods_by_owner.remove(owner);
            }
        }
        let (needs, [repels_widely, holds_port, is_nominated]) = (&pod.template.needs, notable(pod));
        let lists = [
            (&mut self.repelling_widely, repels_widely),
            (&mut self.port_holders, holds_port),
            (&mut self.nominated, is_nominated),
            (&mut self.waiting, pod.is_waiting()),
            (&mut self.repelling_within, pod.node.is_some() && !needs.anti_affinity.is_empty() && !repels_widely),
            (&mut self.storage_users, pod.node.is_some() && needs.uses_storage()),
        ];
        for (list, _) in lists.into_iter().filter(|(_, belongs)| *belongs) {
            _ = if present { list.insert(pod.key.clone(), pod.clone()) } else { list.remove(&pod.key) };
        }
        let Some(node) = &pod.node else { return };
        let load = Arc::make_mut(self.load_by_node.entry(node.clone()).or_default());
        toggle_pod(&mut load.pods, pod, present);
        load.lowest_priority.take();
        for (name, amount) in &pod.template.needs.requests {
            let amount = i128::from(*amount) * if present { 1 } else { -1 };
            match load.requested.iter_mut().find(|(known, _)| known == name) {
                Some((_, total)) => *total += amount,
                None => load.requested.push((name.clone(), amount)),
            }
        }
        if load.pods.is_empty() {
            self.load_by_node.remove(node);
        }
    }

    /// The kubeconfig context that the user named, which printed commands must name too.
    pub fn context(&self) -> Option<&Text> {
        self.context.as_ref()
    }

    pub fn set_context(&mut self, context: Option<&str>) {
        self.context = context.map(Text::from);
    }

    /// Takes each kind that saved files lack as having no objects.
    pub fn assume_complete(&mut self) {
        let is_unknown = |(_, why): &(Scope, Text)| why != Unread::NOT_SAVED;
        self.unlisted = std::mem::take(&mut self.unlisted).into_iter().filter(is_unknown).collect();
    }

    /// A copy that notes what is read of it.
    pub fn tracked(&self) -> Self {
        Self { log: ReadLog::open(), ..self.clone() }
    }

    /// At most one a kind, in order of kind.
    pub fn unread(&self) -> Vec<Unread> {
        let unlisted =
            self.unlisted.iter().filter(|(scope, why)| **why != Unread::NOT_SAVED || self.may_use(&scope.kind));
        let unlisted = unlisted.map(|(scope, why)| (&scope.kind, why.clone(), false));
        let unreadable = self.unreadable.iter().map(|(key, cause)| {
            (&key.kind, format!("{key} cannot be read: {}", words::one_line(cause, 200)).into(), true)
        });
        let mut unread: Vec<Unread> = unlisted
            .chain(unreadable)
            .map(|(kind, reason, partial)| Unread { kind: kind.clone(), reason, partial })
            .collect();
        unread.sort_by(|a, b| a.kind.cmp(&b.kind));
        unread.dedup_by(|a, b| a.kind == b.kind);
        unread
    }

    /// False for a kind that serves only devices or queues, in a cluster that shows no sign of them.
    fn may_use(&self, kind: &Text) -> bool {
        const QUEUES: [Kind; 4] = [Kind::QueuedWorkload, Kind::LocalQueue, Kind::ClusterQueue, Kind::ResourceFlavor];
        let has = |kind: &Kind| self.objects.get_next(&Key::of(*kind, "", "")).is_some_and(|(key, _)| key.is(*kind));
        match Kind::of(kind) {
            Some(Kind::ResourceClaimTemplate | Kind::ResourceSlice | Kind::DeviceTaintRule) => {
                self.device_users > 0 || [Kind::DeviceClass, Kind::ResourceSlice].iter().any(has)
            }
            Some(kind) if QUEUES.contains(&kind) => self.queue_users > 0 || QUEUES.iter().any(has),
            _ => true,
        }
    }

    /// Each object that differs from an earlier copy, with its old and new version.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Key, Option<&'a Object>, Option<&'a Object>)> {
        earlier.objects.diff(&self.objects).map(|item| match item {
            DiffItem::Add(key, new) => (key, None, Some(new)),
            DiffItem::Update { old, new } => (new.0, Some(old.1), Some(new.1)),
            DiffItem::Remove(key, old) => (key, Some(old), None),
        })
    }

    /// The topics on which it differs from an earlier copy; `None` when that is all of them.
    pub fn disturbed_since(&self, earlier: &Self) -> Option<FxHashSet<TopicId>> {
        if self.unlisted != earlier.unlisted || self.context != earlier.context {
            return None;
        }
        let mut topics = FxHashSet::default();
        let mut add = |topic: Topic| _ = topics.insert(topic.id());
        for DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. } in
            earlier.unreadable.diff(&self.unreadable)
        {
            add(Topic::Object(key));
        }
        for DiffItem::Add(owner, _) | DiffItem::Remove(owner, _) | DiffItem::Update { new: (owner, _), .. } in
            earlier.last_rejected.diff(&self.last_rejected)
        {
            add(Topic::Dependants(owner));
            add(Topic::Kind(Kind::Pod.as_str()));
        }
        for (key, old, new) in self.changes_since(earlier) {
            [
                Topic::Everything,
                Topic::Object(key),
                Topic::Kind(&key.kind),
                Topic::KindInNamespace(&key.kind, &key.namespace),
            ]
            .into_iter()
            .for_each(&mut add);
            // The scheduler rewrites its message at every attempt, which changes nothing.
            let [was, is] = [old, new].map(|it| it.and_then(Pod::within).filter(|pod| pod.is_unschedulable()));
            if was.map(|pod| &pod.template) != is.map(|pod| &pod.template) {
                add(Topic::UnschedulablePods);
            }
            for object in old.into_iter().chain(new) {
                let mut owner = object.meta().and_then(|meta| meta.owner.as_ref());
                if let Object::FailedPod(pod) = object {
                    owner = pod.owner.as_ref();
                } else if let Object::Pod(pod) = object {
                    owner = pod.owner.as_ref();
                    pod.node.iter().for_each(|node| add(Topic::PodsOn(node)));
                    notable(pod).contains(&true).then(|| add(Topic::NotablePods));
                    (!pod.template.needs.anti_affinity.is_empty()).then(|| add(Topic::RepellingPods(&key.namespace)));
                    for (label, value) in pod.template.labels.iter() {
                        add(Topic::PodsLabelled(&key.namespace, label, value));
                    }
                }
                object.mentions().iter().chain(owner).for_each(|other| add(Topic::Dependants(other)));
            }
        }
        Some(topics)
    }
}

/// Whether it repels pods of other namespaces, holds a port, and is nominated.
fn notable(pod: &Pod) -> [bool; 3] {
    let (needs, is_bound) = (&pod.template.needs, pod.node.is_some());
    let reaches_far = !needs.anti_affinity.iter().all(PodTerm::is_local);
    [is_bound && reaches_far, is_bound && !needs.ports.is_empty(), pod.nominated.is_some()]
}

fn toggle(pairs: &mut OrdSet<(Key, Key)>, pair: (Key, Key), present: bool) {
    let _ = if present { pairs.insert(pair) } else { pairs.remove(&pair) };
}

fn toggle_pod(pods: &mut Vec<Arc<Pod>>, pod: &Arc<Pod>, present: bool) {
    match pods.binary_search_by(|known| known.key.cmp(&pod.key)) {
        Err(position) if present => pods.insert(position, pod.clone()),
        Ok(position) if !present => drop(pods.remove(position)),
        _ => {}
    }
}
