//! Every way to read a cluster. Each notes its topic in the cluster's log.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::engine::model::{
    Attachment, Cluster, Controller, Event, FailedPod, Hpa, Key, Kind, Labels, LimitRange, Namespace, Node, Object,
    OfKind, Pod, Pvc, QueuedWorkload, Resources, RuntimeClass, Startup, StorageClass, Text, Topic, Volume,
};

impl Cluster {
    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.log.note(Topic::Object(key));
        self.objects.get(key)
    }

    /// One object of a type; the namespace is empty for a cluster-scoped one.
    pub fn find<T: OfKind>(&self, namespace: impl Into<Text>, name: impl Into<Text>) -> Option<&Arc<T>> {
        T::within(self.get(&Key::of(T::KIND, namespace, name))?)
    }

    /// The objects of a type in one namespace, or in all, in order of key.
    pub fn all<T: OfKind>(&self, namespace: Option<&Text>) -> impl Iterator<Item = (&Key, &Arc<T>)> + use<'_, T> {
        self.range_of(&self.objects, T::KIND.text(), namespace)
            .filter_map(|(key, object)| Some((key, T::within(object)?)))
    }

    pub fn of_kind<K: AsRef<str>>(&self, kind: K) -> impl Iterator<Item = (&Key, &Object)> + use<'_, K> {
        self.range_of(&self.objects, &kind.as_ref().into(), None)
    }

    /// The objects of a namespace that have a pod template.
    pub fn controllers_in<'a>(&'a self, namespace: &'a Text) -> impl Iterator<Item = &'a Key> {
        use Kind::{CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet};
        let kinds = [CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet];
        kinds
            .into_iter()
            .flat_map(move |kind| self.range_of(&self.objects, kind.text(), Some(namespace)))
            .map(|(key, _)| key)
    }

    pub(super) fn range_of<'a, T: Clone>(
        &self,
        map: &'a OrdMap<Key, T>,
        kind: &Text,
        namespace: Option<&Text>,
    ) -> impl Iterator<Item = (&'a Key, &'a T)> + use<'a, T> {
        self.log.note(namespace.map_or(Topic::Kind(kind), |namespace| Topic::KindInNamespace(kind, namespace)));
        let first =
            Key { kind: kind.clone(), namespace: namespace.cloned().unwrap_or_default(), name: Text::default() };
        let is_anywhere = namespace.is_none();
        let rest = map.range(first.clone()..);
        rest.take_while(move |(key, _)| key.kind == first.kind && (is_anywhere || key.namespace == first.namespace))
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Key, &Object)> {
        self.log.note(Topic::Everything);
        self.objects.iter()
    }

    pub fn namespace(&self, name: impl Into<Text>) -> Option<&Arc<Namespace>> {
        self.find("", name)
    }

    pub fn runtime_class(&self, name: impl Into<Text>) -> Option<&Arc<RuntimeClass>> {
        self.find("", name)
    }

    pub fn volume(&self, name: impl Into<Text>) -> Option<&Arc<Volume>> {
        self.find("", name)
    }

    pub fn storage_class(&self, name: impl Into<Text>) -> Option<&Arc<StorageClass>> {
        self.find("", name)
    }

    pub fn claim(&self, namespace: impl Into<Text>, name: impl Into<Text>) -> Option<&Arc<Pvc>> {
        self.find(namespace, name)
    }

    pub fn controller(&self, key: &Key) -> Option<&Arc<Controller>> {
        match self.get(key)? {
            Object::Controller(controller) => Some(controller),
            _ => None,
        }
    }

    /// In order of name.
    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.all(None).map(|(_, node)| node)
    }

    /// Each node whose labels were seen to go or change, with the values that they had.
    pub fn former_labels(&self) -> impl Iterator<Item = (&Text, &Labels)> {
        self.log.note(Topic::Nodes);
        self.former_labels.iter()
    }

    /// The unfinished pods of one namespace, or of all.
    pub fn pods(&self, namespace: Option<&Text>) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.all(namespace).map(|(_, pod)| pod)
    }

    /// The pods that were written by hand, and so lack what admission adds.
    pub fn unadmitted_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods(None).filter(|pod| !pod.is_admitted()).take(self.unadmitted_count)
    }

    /// In order of key.
    pub fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.log.note(Topic::PodsOn(node));
        self.load_by_node.get(node).map_or(&[], |load| &load.pods)
    }

    /// The sum of the requests of the pods on a node.
    pub fn requested(&self, node: &str, resource: &str) -> i64 {
        self.log.note(Topic::PodsOn(node));
        self.load_by_node.get(node).map_or(0, |load| load.requested(|name| name == resource))
    }

    /// Each node that has pods, with their number and the sum of their requests.
    pub fn loads(&self, resource: &Text) -> impl Iterator<Item = (&Text, usize, i64)> + use<'_> {
        let resource = resource.clone();
        self.log.note(Topic::Kind(Kind::Pod.as_str()));
        self.load_by_node
            .iter()
            .map(move |(node, load)| (node, load.pods.len(), load.requested(|name| *name == resource)))
    }

    /// Each node that has pods, with the lowest of their `Pod::known_priority`.
    pub fn lowest_priorities(&self) -> impl Iterator<Item = (&Text, i32)> {
        self.log.note(Topic::Kind(Kind::Pod.as_str()));
        self.load_by_node.iter().map(|(node, load)| (node, load.lowest_priority()))
    }

    /// Bound pods with a claim.
    pub fn storage_users(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.log.note(Topic::Kind(Kind::Pod.as_str()));
        self.storage_users.values()
    }

    /// Bound pods with a host port.
    pub fn port_holders(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.log.note(Topic::NotablePods);
        self.port_holders.values()
    }

    /// Pending pods for which the scheduler holds resources on a node.
    pub fn nominated_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.log.note(Topic::NotablePods);
        self.nominated.values()
    }

    pub fn unschedulable_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.log.note(Topic::UnschedulablePods);
        self.waiting.values().filter(|pod| pod.is_unschedulable())
    }

    /// The pods that are waiting for the scheduler, in order of key.
    pub fn waiting_pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.log.note(Topic::Kind(Kind::Pod.as_str()));
        self.waiting.values()
    }

    /// In order of key.
    pub fn pods_owned_by(&self, owner: &Key) -> &[Arc<Pod>] {
        self.log.note(Topic::Dependants(owner));
        self.pods_by_owner.get(owner).map_or(&[], |pods| pods)
    }

    /// This owner's pods that a kubelet rejected, or else the last such pod that it has deleted.
    pub fn rejected_pods(&self, owner: &Key) -> impl Iterator<Item = &Arc<FailedPod>> + use<'_> {
        self.log.note(Topic::Dependants(owner));
        let present = self.rejected.get(owner);
        let deleted = self.last_rejected.get(owner).filter(|_| present.is_none());
        present.into_iter().flat_map(OrdMap::values).chain(deleted)
    }

    /// Whether the pod has been bound, and the kubelet is likely to reject it as it did its owner's other pods.
    pub fn is_about_to_be_rejected(&self, pod: &Pod) -> bool {
        let has_rejections = |owner| self.rejected_pods(owner).next().is_some();
        pod.node.is_some() && pod.startup == Startup::NotAccepted && pod.owner.as_ref().is_some_and(has_rejections)
    }

    /// The owners that have `rejected_pods`.
    pub fn owners_of_rejected_pods(&self) -> impl Iterator<Item = &Key> {
        self.log.note(Topic::Kind(Kind::Pod.as_str()));
        self.rejected.keys().chain(self.last_rejected.keys().filter(|owner| !self.rejected.contains_key(*owner)))
    }

    /// Everything that pods name as their owner, from `first` on.
    pub fn pod_owners(&self, first: Key) -> impl Iterator<Item = &Key> {
        self.log.note(Topic::Kind(Kind::Pod.as_str()));
        self.pods_by_owner.range(first..).map(|(owner, _)| owner)
    }

    /// Every key by which something names an owner of this kind; some may repeat.
    pub fn owners_of_kind<'a>(&'a self, kind: &'a Text) -> impl Iterator<Item = &'a Key> {
        self.log.note(Topic::Everything);
        let first = Key::new(kind, "", "");
        let of_others = self.ownership.range((first.clone(), Key::default())..).map(|(owner, _)| owner);
        let is_kind = move |owner: &&Key| owner.kind == *kind;
        self.pod_owners(first).take_while(is_kind).chain(of_others.take_while(is_kind))
    }

    /// The controllers and resources that name this owner.
    pub fn children<'a>(&'a self, owner: &Key) -> impl Iterator<Item = &'a Key> + use<'a> {
        self.log.note(Topic::Dependants(owner));
        seconds(&self.ownership, owner)
    }

    pub fn events_about<'a>(&'a self, subject: &Key) -> impl Iterator<Item = &'a Arc<Event>> + use<'a> {
        self.mentions_of(subject)
    }

    /// The Events about the pods whose names start with this prefix, deleted pods included.
    pub fn events_about_pods<'a>(
        &'a self,
        namespace: &str,
        prefix: &str,
    ) -> impl Iterator<Item = &'a Arc<Event>> + use<'a> {
        self.log.note(Topic::KindInNamespace(Kind::Event.as_str(), namespace));
        let first = Key::of(Kind::Pod, namespace, prefix);
        let pairs = self.mentions.range((first.clone(), Key::default())..).take_while(move |(pod, _)| {
            pod.kind == first.kind && pod.namespace == first.namespace && pod.name.starts_with(first.name.as_str())
        });
        pairs.filter_map(|(_, key)| Event::within(self.objects.get(key)?))
    }

    /// The attachments of a volume, or to a node.
    pub fn attachments<'a>(&'a self, subject: &Key) -> impl Iterator<Item = &'a Arc<Attachment>> + use<'a> {
        self.mentions_of(subject)
    }

    pub fn pods_in_group<'a>(&'a self, group: &Key) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.mentions_of(group)
    }

    pub fn hpa_of(&self, target: &Key) -> Option<(&Key, &Arc<Hpa>)> {
        self.log.note(Topic::Dependants(target));
        seconds(&self.mentions, target).find_map(|key| Some((key, Hpa::within(self.objects.get(key)?)?)))
    }

    /// The Kueue Workloads that stand for a job or pod.
    pub fn queued_workloads<'a>(
        &'a self,
        owner: &Key,
    ) -> impl Iterator<Item = (&'a Key, &'a Arc<QueuedWorkload>)> + use<'a> {
        self.log.note(Topic::Dependants(owner));
        seconds(&self.mentions, owner).filter_map(|key| Some((key, QueuedWorkload::within(self.objects.get(key)?)?)))
    }

    fn mentions_of<'a, T: OfKind>(&'a self, subject: &Key) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        self.log.note(Topic::Dependants(subject));
        seconds(&self.mentions, subject).filter_map(|key| T::within(self.objects.get(key)?))
    }

    /// What the namespace's LimitRanges give a container that requests nothing.
    pub fn default_requests(&self, namespace: &Text) -> Resources {
        let mut defaults = Resources::new();
        self.all::<LimitRange>(Some(namespace)).for_each(|(_, it)| defaults.fill_from(&it.container.default_request));
        defaults
    }

    /// Whether the kind was listed at all. A change to that disturbs every reader, so it has no topic.
    pub fn is_listed(&self, kind: impl AsRef<str>) -> bool {
        !self.unlisted.keys().any(|scope| scope.kind == kind.as_ref())
    }

    /// Whether the object is known not to exist.
    pub fn lacks(&self, key: &Key) -> bool {
        self.get(key).is_none() && self.is_listed(&key.kind) && !self.unreadable.contains_key(key)
    }
}

fn seconds<'a>(pairs: &'a OrdSet<(Key, Key)>, first: &Key) -> impl Iterator<Item = &'a Key> + use<'a> {
    let first = first.clone();
    pairs.range((first.clone(), Key::default())..).take_while(move |pair| pair.0 == first).map(|pair| &pair.1)
}
