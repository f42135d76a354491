//! Keeps out of the record what a view shows only for want of information.
//!
//! An object that cannot be read has not been deleted, so the record keeps what it last knew. The pods that outlive a
//! deleted owner are not a new workload, so the record leaves them out.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use super::pairs::changed_workloads;
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::Finding;
use crate::engine::model::{Cluster, Code, Key, Kind, Node, OfKind, Pod, Severity, Startup, Text};
use crate::engine::placement::{Origin, Owners, Profile};
use crate::engine::settings::Settings;

/// The kinds that stand between a workload and its pods, each with the built-in kind that creates them.
const INTERMEDIATE_OWNERS: [(Kind, Kind); 2] = [(Kind::ReplicaSet, Kind::Deployment), (Kind::Job, Kind::CronJob)];
/// Pods that outlive their owner by this much are not being garbage collected.
const GARBAGE_COLLECTION_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// `after` as the record takes it, or `None` if that is `after` itself.
pub fn with_last_known(before: &View, after: &View) -> Option<View> {
    let owners = Owners { cluster: after.cluster.as_ref()?, settings: &after.settings };
    let known = LastKnown {
        before,
        after,
        owners,
        unsure: with_unsure_pods(before, after, owners),
        has_kubelets: OnceCell::new(),
    };
    let (mut workloads, mut is_revised) = (after.workloads.clone(), false);
    for (old, new) in changed_workloads(before, after) {
        let subject = &new.or(old)?.subject;
        let recorded = known.workload(subject, old, new);
        if recorded.as_deref().map(std::ptr::from_ref) == new.map(std::ptr::from_ref) {
            continue;
        }
        is_revised = true;
        match recorded.map(Cow::into_owned) {
            Some(mut workload) => {
                workload.eligible = workload.profile.eligible(&after.nodes).into();
                workload.count_by_pool(&after.nodes);
                workloads.insert(subject.clone(), workload.into())
            }
            None => workloads.remove(subject),
        };
    }
    let view = View { workloads, ..shallow_copy(after) };
    let kept = known.unread_nodes();
    if kept.is_empty() {
        return is_revised.then_some(view);
    }
    let (mut nodes, mut node_findings) = (kept, after.node_findings.clone());
    for subject in nodes.iter().map(|node| Key::node(&node.name)) {
        node_findings.remove(&subject);
        node_findings.extend(before.node_findings.get(&subject).map(|findings| (subject.clone(), findings.clone())));
    }
    nodes.extend(after.nodes.nodes().iter().filter(|_| !known.are_nodes_unknown()).cloned());
    Some(View { node_findings, cluster: view.cluster.clone(), ..with_nodes(&view, nodes) })
}

/// A view with no more in it than the store would give back.
pub fn as_restored(view: &View) -> View {
    with_nodes(view, view.nodes.nodes().to_vec())
}

fn with_nodes(view: &View, nodes: Vec<Arc<Node>>) -> View {
    let workloads = view.workloads.values().map(|workload| Workload::clone(workload));
    let restored = View::restore(view.time, view.settings.clone(), view.cluster_wide.clone(), nodes, workloads);
    View { node_findings: view.node_findings.clone(), ..restored }
}

pub(super) fn shallow_copy(view: &View) -> View {
    View {
        time: view.time,
        settings: view.settings.clone(),
        nodes: view.nodes.clone(),
        workloads: view.workloads.clone(),
        node_findings: view.node_findings.clone(),
        cluster_wide: view.cluster_wide.clone(),
        cluster: view.cluster.clone(),
        ..View::default()
    }
}

/// Whether Bayplan lists objects of this kind, as against only meeting them in owner references.
pub(super) fn is_watched(key: &Key, settings: &Settings) -> bool {
    Kind::of(&key.kind).is_some() || settings.adapter_for(key).is_some()
}

pub(super) fn is_intermediate_owner(key: &Key) -> bool {
    INTERMEDIATE_OWNERS.iter().any(|(kind, _)| key.is(*kind))
}

struct LastKnown<'a> {
    before: &'a View,
    after: &'a View,
    owners: Owners<'a>,
    /// The subjects whose pods cannot be told from those of others.
    unsure: FxHashSet<Key>,
    has_kubelets: OnceCell<bool>,
}

impl<'a> LastKnown<'a> {
    fn cluster(&self) -> &'a Cluster {
        self.owners.cluster
    }

    fn is_first_view(&self) -> bool {
        self.before.workloads.is_empty() && self.before.nodes.nodes().is_empty()
    }

    /// False for a bare control plane, where no pod is ever accepted.
    fn has_kubelets(&self) -> bool {
        *self.has_kubelets.get_or_init(|| self.cluster().pods(None).any(|pod| pod.startup != Startup::NotAccepted))
    }

    fn are_nodes_unknown(&self) -> bool {
        !self.cluster().is_listed(Kind::Node) && !self.before.nodes.nodes().is_empty()
    }

    fn are_pods_unknown(&self, subject: &Key) -> bool {
        !self.cluster().is_listed(Kind::Pod) || self.unsure.contains(subject)
    }

    fn is_deleted(&self, subject: &Key) -> bool {
        is_watched(subject, &self.after.settings) && self.cluster().lacks(subject)
    }

    /// The recorded nodes that cannot be read now.
    fn unread_nodes(&self) -> Vec<Arc<Node>> {
        if !self.after.cluster_wide.not_checked.iter().any(|unread| unread.kind == Kind::Node) {
            return Vec::new();
        }
        let is_unread = |node: &&Arc<Node>| {
            self.are_nodes_unknown()
                || self.after.nodes.get(&node.name).is_none() && !self.cluster().lacks(&Key::node(&node.name))
        };
        self.before.nodes.nodes().iter().filter(is_unread).cloned().collect()
    }

    fn workload(
        &self,
        subject: &Key,
        old: Option<&'a Workload>,
        new: Option<&'a Workload>,
    ) -> Option<Cow<'a, Workload>> {
        let mut workload = match old {
            Some(old) => self.with_known_object(subject, old, new)?,
            None => Cow::Borrowed(new.filter(|new| self.is_known_to_exist(new))?),
        };
        self.await_kubelets(old, &mut workload);
        if let Some(old) = old {
            self.keep_admission(old, &mut workload);
            self.keep_rejection(old, &mut workload);
            if self.are_pods_unknown(subject) && (has_pods(old) || has_pods(&workload)) {
                keep_pods(old, workload.to_mut());
            }
        }
        if self.are_nodes_unknown() {
            let workload = workload.to_mut();
            workload.findings = old.map(|old| old.findings.clone()).unwrap_or_default();
            workload.facts.verdicts = old.map(|old| old.facts.verdicts.clone()).unwrap_or_default();
            workload.operand = old.and_then(|old| old.operand.clone()).or(workload.operand.take());
        }
        // A policy may cover or except its owner by name, and who that is cannot be read.
        let mut policies = self.after.settings.policies.iter();
        if is_intermediate_owner(subject)
            && workload.facts.uid.is_empty()
            && !self.cluster().is_listed(&subject.kind)
            && policies.any(|policy| !policy.except.is_empty() || !policy.workloads.is_empty())
        {
            workload.to_mut().facts.verdicts.clear();
            workload.to_mut().findings.retain(|finding| !is_about_policy(finding.code));
        }
        Some(workload)
    }

    /// Whether a workload that the record does not have yet belongs in it.
    fn is_known_to_exist(&self, new: &Workload) -> bool {
        let (subject, cluster) = (&new.subject, self.cluster());
        let is_first_view = self.is_first_view();
        if cluster.get(subject).is_some() {
            // A list that is under way counts once it is complete.
            return is_first_view || cluster.is_listed(&subject.kind);
        }
        if self.are_pods_unknown(subject) && !is_first_view {
            return false;
        }
        let is_lasting = |finding: &Finding| {
            finding.code.keeps_pods_off() && self.after.time.duration_since(finding.since) >= GARBAGE_COLLECTION_TIMEOUT
        };
        match self.is_deleted(subject) {
            true => has_live_pods(self.owners, subject) && (is_first_view || new.findings.iter().any(is_lasting)),
            false => is_first_view || cluster.is_listed(&subject.kind) || has_live_pods(self.owners, subject),
        }
    }

    /// `new`, unless the workload's own object is deleted or cannot be read.
    fn with_known_object(
        &self,
        subject: &Key,
        old: &'a Workload,
        new: Option<&'a Workload>,
    ) -> Option<Cow<'a, Workload>> {
        let cluster = self.cluster();
        let has_object = cluster.get(subject).is_some();
        if old.facts.uid.is_empty() && !has_object {
            // It is known only from its pods or, if it has none, from its ReplicaSets or Jobs.
            let mut owners = INTERMEDIATE_OWNERS.iter();
            let may_own_unread = new.is_none() && !has_pods(old) && owners.any(|(kind, _)| !cluster.is_listed(kind));
            if self.are_pods_unknown(subject) && has_pods(old) || may_own_unread && !self.is_deleted(subject) {
                return Some(Cow::Borrowed(old));
            }
            return new.filter(|_| !self.is_deleted(subject) || has_live_pods(self.owners, subject)).map(Cow::Borrowed);
        }
        if self.is_deleted(subject) {
            return self.unsure.contains(subject).then_some(Cow::Borrowed(old));
        }
        let is_edited = |new: &Workload| new.facts.uid != old.facts.uid || new.profile.own != old.profile.own;
        let is_being_listed = !cluster.is_listed(&subject.kind) && new.is_none_or(is_edited);
        if cluster.lacks(subject) || has_object && !is_being_listed {
            return new.map(Cow::Borrowed);
        }
        let pods_by_node = new.map(|new| new.pods_by_node.clone()).unwrap_or_default();
        let mut workload = Workload { pods_by_node, ..old.clone() };
        workload.facts.unbound = new.map_or(0, |new| new.facts.unbound);
        workload.findings = with_new_errors(old, new);
        Some(Cow::Owned(workload))
    }

    /// A workload has not reached a node while the kubelet may yet reject every pod that it has there. What follows
    /// from being on that node waits too.
    fn await_kubelets(&self, old: Option<&Workload>, workload: &mut Cow<Workload>) {
        let is_new = |node: &Text| !old.is_some_and(|old| old.has_pods_on(node));
        if self.is_first_view() || !workload.pods_by_node.iter().any(|(node, _)| is_new(node)) {
            return;
        }
        let pods = self.owners.members(&workload.subject).pods;
        let own = self.cluster().get(&workload.subject).and_then(Pod::within);
        let (mut waiting, mut reached) = (FxHashSet::default(), FxHashSet::default());
        for pod in pods.iter().chain(own) {
            let is_waiting = pod.acceptance_deadline().is_some_and(|deadline| deadline > self.after.time);
            if is_waiting { &mut waiting } else { &mut reached }.extend(pod.node.as_ref());
        }
        let is_awaited = |(node, _): &(Text, u32)| is_new(node) && waiting.contains(node) && !reached.contains(node);
        let (awaited, placed): (Vec<_>, Vec<_>) = workload.pods_by_node.iter().cloned().partition(is_awaited);
        if awaited.is_empty() || !self.has_kubelets() {
            return;
        }
        let first_bound = pods.iter().chain(own).filter(|pod| pod.acceptance_deadline() > Some(self.after.time));
        let first_bound = first_bound.filter_map(|pod| pod.since).min();
        let workload = workload.to_mut();
        workload.pods_by_node = placed.into();
        workload.facts.unbound += awaited.iter().map(|(_, count)| count).sum::<u32>();
        let Some(old) = old.filter(|old| old.profile.own == workload.profile.own) else { return };
        let is_early = |finding: &Finding| {
            follows_from_placement(finding.code)
                && Some(finding.since) >= first_bound
                && !old.findings.iter().any(|known| known.is_same(finding))
        };
        if workload.findings.extract_if(.., |finding| is_early(finding)).count() > 0 {
            workload.facts.verdicts.clone_from(&old.facts.verdicts);
        }
    }

    /// A replacement that went to another node has not ended the rejections until that node's kubelet accepts it.
    fn keep_rejection(&self, old: &Workload, workload: &mut Cow<Workload>) {
        let is_rejection = |finding: &Finding| finding.code == Code::PodRejected;
        let Some(rejection) = old.findings.iter().find(|finding| is_rejection(finding)) else { return };
        let is_undecided = |pod: &Arc<Pod>| self.cluster().is_about_to_be_rejected(pod);
        if !workload.findings.iter().any(is_rejection)
            && self.owners.members(&old.subject).pods.iter().any(is_undecided)
        {
            workload.to_mut().findings.insert(0, rejection.clone());
        }
    }

    /// Keeps what a namespace, RuntimeClass, volume or webhook was known to add, while its source cannot be read.
    fn keep_admission(&self, old: &Workload, workload: &mut Cow<Workload>) {
        let is_unlisted = |kind: Kind| !self.cluster().is_listed(kind);
        let (was, is) = (&old.profile, &workload.profile);
        let is_unread = |origin: &Origin| match origin {
            Origin::Namespace(_) => is_unlisted(Kind::Namespace),
            Origin::RuntimeClass(_) => is_unlisted(Kind::RuntimeClass),
            Origin::Admission => {
                self.are_pods_unknown(&old.subject)
                    || self.cluster().controller(&old.subject).is_some_and(|own| own.has_stale_revision)
            }
            _ => false,
        };
        let volume_sources = [Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::Pod];
        let has_unread_part = was.added.iter().any(|added| is_unread(&added.origin) && !is.added.contains(added))
            || was.volumes.len() > is.volumes.len() && volume_sources.into_iter().any(is_unlisted)
            || was.refusal != is.refusal && [Kind::Namespace, Kind::RuntimeClass].into_iter().any(is_unlisted);
        if !has_unread_part || was.own.runtime_class != is.own.runtime_class {
            return;
        }
        let (profile, findings) =
            (Profile { own: is.own.clone(), ..Profile::clone(was) }, with_new_errors(old, Some(workload)));
        let workload = workload.to_mut();
        if profile.own == was.own {
            (workload.findings, workload.facts.verdicts) = (findings, old.facts.verdicts.clone());
        }
        workload.profile = profile.into();
    }
}

pub(super) fn has_pods(workload: &Workload) -> bool {
    !workload.pods_by_node.is_empty() || workload.facts.unbound > 0
}

fn has_live_pods(owners: Owners, subject: &Key) -> bool {
    owners.members(subject).pods.iter().any(|pod| !pod.terminating)
}

pub(super) fn follows_from_placement(code: Code) -> bool {
    matches!(code, Code::PlacementDrift | Code::WrongPlatform | Code::OffPolicy | Code::PoolIntruder)
}

pub(super) fn is_about_policy(code: Code) -> bool {
    matches!(code, Code::OffPolicy | Code::PolicyUnenforced | Code::PoolIntruder | Code::CoverageGap)
}

/// The old findings, for a workload whose constraints cannot all be read. An outage must still be recorded and sent.
fn with_new_errors(old: &Workload, new: Option<&Workload>) -> Vec<Finding> {
    let has_pending_pods = new.is_some_and(|new| new.facts.unbound > 0);
    let kept = old.findings.iter().filter(|finding| finding.code != Code::Unschedulable || has_pending_pods);
    let is_new_error = |finding: &&Finding| {
        finding.severity == Severity::Error
            && !is_about_policy(finding.code)
            && old.findings.iter().all(|known| known.code != finding.code)
    };
    new.into_iter().flat_map(|new| &new.findings).filter(is_new_error).chain(kept).cloned().collect()
}

/// Keeps what was known of the workload's pods, and what was concluded from them.
fn keep_pods(old: &Workload, workload: &mut Workload) {
    const NEED_NO_PODS: [Code; 4] =
        [Code::NoMatchingNode, Code::TaintNotTolerated, Code::PartialMatch, Code::DeprecatedLabel];
    (workload.pods_by_node, workload.operand) = (old.pods_by_node.clone(), old.operand.clone());
    (workload.facts.unbound, workload.facts.verdicts) = (old.facts.unbound, old.facts.verdicts.clone());
    workload.findings.retain(|finding| NEED_NO_PODS.contains(&finding.code));
    workload.findings.extend(old.findings.iter().filter(|finding| !NEED_NO_PODS.contains(&finding.code)).cloned());
}

/// While ReplicaSets or Jobs cannot be read, only their names tell whose a pod is. A pod that its owner's name sends
/// to another workload than the record had has not moved.
fn with_unsure_pods(before: &View, after: &View, owners: Owners) -> FxHashSet<Key> {
    let cluster = owners.cluster;
    let pods = |workload: &Workload| workload.bound_pods() + workload.facts.unbound as usize;
    let mut unsure = FxHashSet::default();
    for (kind, creator) in INTERMEDIATE_OWNERS.into_iter().filter(|(kind, _)| !cluster.is_listed(kind)) {
        let is_unread = |key: &Key| key.kind == kind && cluster.get(key).is_none();
        // A Job of its own, such as `backup-manual`, is mistaken for a run of the CronJob `backup`.
        for (subject, old) in before.workloads.iter().filter(|(subject, _)| is_unread(subject)) {
            let presumed_owner = owners.workload_of(subject);
            if presumed_owner != *subject && pods(old) > 0 && !cluster.pods_owned_by(subject).is_empty() {
                unsure.extend([subject.clone(), presumed_owner]);
            }
        }

        // One whose name tells nothing turns up as a workload, with the pods that its owner seems to have lost.
        let is_unowned =
            |key: &&Key| is_unread(key) && !before.workloads.contains_key(*key) && has_live_pods(owners, key);
        let unowned: Vec<&Key> = after.workloads.keys().filter(is_unowned).collect();
        let namespaces: FxHashSet<&str> = unowned.iter().map(|key| key.namespace.as_str()).collect();
        let mut with_lost_pods: FxHashSet<&str> = FxHashSet::default();
        for (subject, old) in before.workloads.iter().filter(|_| !unowned.is_empty()) {
            let left = after.workloads.get(subject).map_or(0, |new| pods(new));
            let is_custom = subject.kind.contains('.') || old.operand.is_some();
            let is_near = subject.namespace.is_empty() || namespaces.contains(subject.namespace.as_str());
            if (is_custom || subject.kind == creator) && is_near && left < pods(old) {
                with_lost_pods.insert(&subject.namespace);
                unsure.insert(subject.clone());
            }
        }
        let may_be_owned = |key: &&Key| with_lost_pods.contains("") || with_lost_pods.contains(key.namespace.as_str());
        unsure.extend(unowned.into_iter().filter(may_be_owned).cloned());
    }
    unsure
}
