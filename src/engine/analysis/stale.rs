//! Which subjects a change can affect: those whose own objects it touches, and those that read what it disturbs.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{View, Workload};
use crate::engine::findings::{Analysis, Eligible};
use crate::engine::model::{Key, Kind, Object, Text, Topic, TopicId};
use crate::engine::placement::{NodeIndex, NodeSet, Owners};

pub fn every_subject(owners: Owners, previous: Option<&View>) -> BTreeSet<Key> {
    let own = owners.cluster.objects().filter_map(|(key, object)| match object {
        Object::Pod(pod) if pod.owner.is_none() => Some(key.clone()),
        Object::Controller(_) | Object::Resource(_) => Some(owners.workload_of(key)),
        _ => None,
    });
    let of_pods = owners.cluster.pod_owners(Key::default()).map(|owner| owners.workload_of(owner));
    let queued = owners.cluster.of_kind(Kind::QueuedWorkload).flat_map(|(key, object)| owners.touched_by(key, object));
    own.chain(of_pods).chain(queued).chain(previous.iter().flat_map(|view| view.workloads.keys().cloned())).collect()
}

/// `None` when the change bears on every subject. `owners` reads the new cluster without noting it. The analysis is told
/// which subjects the change touches.
pub fn stale_subjects(view: &View, analysis: &mut Analysis, owners: Owners) -> Option<BTreeSet<Key>> {
    let (before, nodes) = (Owners { cluster: view.cluster.as_ref()?, ..owners }, analysis.state.nodes);
    let mut topics = owners.cluster.disturbed_since(before.cluster)?;
    if *view.settings != *owners.settings || view.nodes.platform() != nodes.platform() {
        return None;
    }
    let mut subjects = BTreeSet::new();
    for (key, old, new) in owners.cluster.changes_since(before.cluster) {
        for object in old.into_iter().chain(new) {
            subjects.extend([before, owners].iter().flat_map(|owners| owners.touched_by(key, object)));
        }
    }
    analysis.touched = (!topics.is_empty()).then(|| subjects.clone());
    let have_nodes_changed = !std::ptr::eq(&*view.nodes, nodes);
    if have_nodes_changed {
        topics.insert(Topic::Nodes.id());
        topics.extend(changed_nodes(&view.nodes, nodes).map(|name| Topic::Node(name).id()));
    }
    let has_other_nodes = |workload: &Workload| {
        let has_looked = workload.reads.topics.binary_search(&Topic::OwnNodes.id()).is_ok();
        let differ = |old: &NodeSet, new: &NodeSet| old != new && (has_looked || !Eligible::are_alike(old, new));
        workload.all_parts().any(|(profile, eligible)| differ(eligible, &analysis.eligible(profile)))
            || workload.reads.answers.iter().any(|it| analysis.answer(&it.profile, it.question) != it.holds)
    };
    let is_stale = |workload: &&Arc<Workload>| {
        workload.reads.review.is_some_and(|moment| moment <= analysis.now)
            || workload.has_read(&topics)
            || have_nodes_changed && has_other_nodes(workload)
    };
    subjects.extend(view.workloads.values().filter(is_stale).map(|workload| workload.subject.clone()));
    Some(subjects)
}

/// The index's nodes can differ while the cluster's do not, as when a pool names a startup taint.
fn changed_nodes<'a>(before: &'a NodeIndex, after: &'a NodeIndex) -> impl Iterator<Item = &'a Text> {
    let differing = after.iter().filter(|(slot, node)| before.at(*slot).is_none_or(|old| !Arc::ptr_eq(old, node)));
    differing.map(|(_, node)| &node.name)
}

impl Workload {
    pub(super) fn has_read(&self, topics: &FxHashSet<TopicId>) -> bool {
        match topics.len() < self.reads.topics.len() {
            true => topics.iter().any(|topic| self.reads.topics.binary_search(topic).is_ok()),
            false => self.reads.topics.iter().any(|topic| topics.contains(topic)),
        }
    }
}
