//! NodeVolumeLimits: a storage driver can attach only so many volumes to a node.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, PoisonError};

use rustc_hash::FxHashMap;

use super::volume_binding::class_of;
use crate::engine::model::{
    Attachment, Cluster, CsiNode, Key, Needs, Node, Pod, Pvc, SlotsByNode, Text, Topic, Volume, provider, words,
};
use crate::engine::placement::{Candidate, Category, Check, ClusterState, Obstacle, Rule, Unschedulable};

/// A volume that exists, or a claim that has none yet.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Disk {
    Volume(Text),
    /// Its namespace and name.
    Pvc(Text, Text),
    Template(Text),
}

#[derive(Debug)]
struct AttachLimit {
    driver: Text,
    wanted: usize,
    /// The highest limit among the nodes that are at theirs.
    limit: i64,
}

pub fn checks(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    let own = disks(state.cluster, candidate.namespace, candidate.needs);
    let drivers: BTreeSet<&Text> = own.iter().map(|(driver, _)| driver).collect();
    let check = |driver: &Text| {
        let own: Vec<&Disk> = own.iter().filter(|(of, _)| of == driver).map(|(_, disk)| disk).collect();
        let slots_left = attach_slots(state, driver);
        let is_full = |(_, node): &(usize, &Arc<Node>)| {
            let (used, left) = usage(state.cluster, node, driver, |pod| candidate.counts(pod));
            let new = own.iter().filter(|disk| !used.contains(disk)).count() as i64;
            new > 0 && new > left
        };
        let short = state.nodes.outside(&state.nodes.all().with_at_least(&slots_left, own.len() as i64));
        let full: Vec<_> = state.cluster.log.apart(|| state.nodes.slotted(&short).filter(is_full).collect()).0;
        let limit = full.iter().filter_map(|(_, node)| limit(state.cluster, node, driver)).max()?;
        let rule = Rule::Other(Arc::new(AttachLimit { driver: driver.clone(), wanted: own.len(), limit }));
        Some(Check::for_now(rule, state.nodes.outside(&state.nodes.set(full.iter().map(|(slot, _)| *slot)))))
    };
    drivers.into_iter().filter_map(check).collect()
}

/// The distinct disks that a pod has attached, each after its driver.
pub fn disks(cluster: &Cluster, namespace: &Text, needs: &Needs) -> BTreeSet<(Text, Disk)> {
    let (claim, volume) = (|name: &Text| cluster.claim(namespace, name), |name: &Text| cluster.volume(name));
    disks_by(cluster, namespace, needs, claim, volume).collect()
}

fn disks_by<'a>(
    cluster: &Cluster,
    namespace: &Text,
    needs: &Needs,
    claim: impl Fn(&Text) -> Option<&'a Arc<Pvc>>,
    volume: impl Fn(&Text) -> Option<&'a Arc<Volume>>,
) -> impl Iterator<Item = (Text, Disk)> {
    let by_class = |claim: &Pvc| class_of(cluster, claim)?.1.provisioner.clone();
    let existing = needs.claims.iter().filter_map(move |name| {
        let claim = claim(name)?;
        match claim.volume.as_ref().and_then(|name| Some((name, volume(name)?))) {
            Some((name, volume)) => Some((volume.driver.clone()?, Disk::Volume(name.clone()))),
            None => Some((by_class(claim)?, Disk::Pvc(namespace.clone(), name.clone()))),
        }
    });
    let templates = needs.claim_templates.iter();
    let made = templates.filter_map(move |(name, claim)| Some((by_class(claim)?, Disk::Template(name.clone()))));
    let migrated = |driver: Text| provider::migration(&driver).map_or(driver, |migration| migration.driver.into());
    existing.chain(made).map(move |(driver, disk)| (migrated(driver), disk))
}

/// How many more volumes of a driver each node can take, by slot; `i64::MAX` where it has no limit.
pub fn attach_slots(state: &ClusterState, driver: &Text) -> Arc<[i64]> {
    let ClusterState { cluster, nodes, .. } = state;
    // It reads every claim in use, which is too many to list.
    cluster.log.note(Topic::Everything);
    state.memos.attach_slots.get(&cluster.log, driver, || {
        let known = || cluster.attach_slots_by_driver.lock().unwrap_or_else(PoisonError::into_inner);
        let remembered = known().get(driver).cloned();
        let by_node = remembered.unwrap_or_else(|| cluster.log.apart(|| slots_on_each(cluster, driver)).0);
        let mut slots_left = vec![i64::MAX; nodes.slot_count()];
        for (slot, left) in by_node.iter().filter_map(|(node, left)| Some((nodes.slot(node)?, *left))) {
            slots_left[slot] = left;
        }
        known().insert(driver.clone(), by_node);
        slots_left.into()
    })
}

/// What `usage` says of one node. Looking each claim and volume up in the cluster would take several times as long.
fn slots_on_each(cluster: &Cluster, driver: &Text) -> SlotsByNode {
    let id = |namespace: &Text, name: &Text| (namespace.address(), name.address());
    let claims: FxHashMap<_, _> = cluster.all(None).map(|(key, it)| (id(&key.namespace, &key.name), it)).collect();
    let volumes: FxHashMap<_, _> = cluster.all(None).map(|(key, it)| (key.name.address(), it)).collect();
    let mut used: FxHashMap<usize, Vec<Disk>> = FxHashMap::default();
    for (pod, node) in cluster.storage_users().filter_map(|pod| Some((pod, pod.node.as_ref()?))) {
        let claim = |name: &Text| claims.get(&id(&pod.key.namespace, name)).copied();
        let volume = |name: &Text| volumes.get(&name.address()).copied();
        let own = disks_by(cluster, &pod.key.namespace, &pod.template.needs, claim, volume);
        used.entry(node.address()).or_default().extend(own.filter(|(of, _)| of == driver).map(|(_, disk)| disk));
    }
    for (_, attachment) in cluster.all::<Attachment>(None).filter(|(_, it)| it.driver == *driver) {
        used.entry(attachment.node.address()).or_default().push(Disk::Volume(attachment.volume.clone()));
    }
    let slots_left = |(key, node): (&Key, &Arc<CsiNode>)| {
        let distinct = BTreeSet::from_iter(used.get(&key.name.address()).into_iter().flatten()).len();
        Some((key.name.clone(), node.limits.get(driver)?.saturating_sub(distinct as i64)))
    };
    cluster.all(None).filter_map(slots_left).collect()
}

fn limit(cluster: &Cluster, node: &Node, driver: &Text) -> Option<i64> {
    cluster.find::<CsiNode>("", &node.name)?.limits.get(driver).copied()
}

/// The disks of the node's pods, and the slots left beside them and the attachments that no pod accounts for.
fn usage(cluster: &Cluster, node: &Node, driver: &Text, counts: impl Fn(&Pod) -> bool) -> (BTreeSet<Disk>, i64) {
    let Some(limit) = limit(cluster, node, driver) else { return (BTreeSet::new(), i64::MAX) };
    let pods = cluster.pods_on(&node.name).iter().filter(|pod| pod.template.needs.uses_storage());
    let (mut used, mut leaving) = (BTreeSet::new(), BTreeSet::new());
    for pod in pods {
        let own = disks(cluster, &pod.key.namespace, &pod.template.needs).into_iter().filter(|(of, _)| of == driver);
        if counts(pod) { &mut used } else { &mut leaving }.extend(own.map(|(_, disk)| disk));
    }
    let attached = cluster.attachments(&Key::node(&node.name)).filter(|it| it.driver == *driver);
    let others =
        attached.map(|it| Disk::Volume(it.volume.clone())).filter(|it| !used.contains(it) && !leaving.contains(it));
    let left = limit.saturating_sub((used.len() + others.count()) as i64);
    (used, left)
}

impl fmt::Display for AttachLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "to attach {} of {}, within the attach limit", words::count(self.wanted, "volume"), self.driver)
    }
}

impl Obstacle for AttachLimit {
    fn category(&self) -> Category {
        Category::Resources
    }

    fn refusal(&self) -> String {
        format!("is at its attach limit for {}", self.driver)
    }

    fn reason(&self) -> Unschedulable {
        Unschedulable::AttachLimit { driver: self.driver.clone(), limit: Some(self.limit) }
    }
}
