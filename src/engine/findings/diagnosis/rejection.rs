//! Whether a kubelet keeps rejecting a workload's pods, as against the Failed pods that a reboot leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::pending::lower_ordinal;
use crate::engine::findings::{RuleContext, Wording};
use crate::engine::model::{Activity, Controller, EventReason, FailedPod, Key, Kind, Pod, Startup, Text, words};

/// A DaemonSet waits up to 15 minutes before it tries a node again, which is the longest of any controller.
const MAX_RETRY_DELAY: SignedDuration = SignedDuration::from_mins(16);

/// The rejections that keep one controller short.
#[derive(Clone, Debug)]
pub struct Rejections {
    pub reason: Text,
    /// The kubelet's latest message.
    pub message: Text,
    /// Empty when only Events without a host tell of it.
    pub nodes: BTreeSet<Text>,
    pub count: usize,
    pub first: Option<Timestamp>,
    /// The replacements that no kubelet has seen yet, in order of key.
    pub next_pods: Vec<Arc<Pod>>,
    /// How many rejected pods have no replacement yet.
    pub absent: u32,
}

impl Rejections {
    pub fn of(cx: &RuleContext) -> Vec<Self> {
        let subject = cx.subject;
        if subject.is_manifest() || subject.activity != Activity::Active {
            return Vec::new();
        }
        if subject.resource.is_some() {
            return Self::of_owner(cx, &subject.key, None).into_iter().collect();
        }
        if subject.absent_pods() == 0 && subject.live_pods().all(|pod| pod.startup != Startup::NotAccepted) {
            return Vec::new();
        }
        let owners = subject.controllers().filter(|(key, it)| it.wanted > 0 && !key.is(Kind::Deployment));
        owners.filter_map(|(key, controller)| Self::of_owner(cx, key, Some(controller))).collect()
    }

    /// An operator has no `controller`, and does not say how many pods it wants.
    fn of_owner(cx: &RuleContext, owner: &Key, controller: Option<&Controller>) -> Option<Self> {
        let pods: Vec<&Arc<Pod>> = cx.subject.live_pods().filter(|pod| pod.owner.as_ref() == Some(owner)).collect();
        let rejected = since_last_success(cx, owner, controller, &pods);
        let mut by_reason: BTreeMap<&Text, Vec<&Arc<FailedPod>>> = BTreeMap::new();
        rejected.iter().for_each(|pod| by_reason.entry(&pod.reason).or_default().push(pod));
        let rejected = by_reason.into_values().max_by_key(Vec::len)?;
        let latest = *rejected.iter().max_by_key(|pod| pod.since)?;
        let mut nodes: BTreeSet<Text> = rejected.iter().filter_map(|pod| pod.node.clone()).collect();

        let follows_it = |pod: &Pod| {
            pod.since.zip(latest.since).is_none_or(|(next, last)| next.duration_since(last) <= MAX_RETRY_DELAY)
        };
        let is_next = |pod: &Pod| {
            let goes_there = pod.intended_node().is_none_or(|node| nodes.is_empty() || nodes.contains(node));
            pod.startup == Startup::NotAccepted && pod.scheduler_message.is_none() && goes_there && follows_it(pod)
        };
        let next_pods: Vec<Arc<Pod>> = pods.iter().copied().filter(|pod| is_next(pod)).cloned().collect();
        let absent = match controller {
            Some(controller) if is_refused(cx, owner, controller, latest) => 0,
            Some(_) if next_pods.is_empty() && lower_ordinal(cx).is_some() => 0,
            Some(controller) => controller.wanted.saturating_sub(pods.len() as u32),
            None => pods.iter().all(|pod| pod.since < latest.since).into(),
        };
        let is_recent =
            || !cx.has_lasted(latest.since, cx.settings.grace_period) && pods.iter().any(|it| it.is_waiting());
        // A ReplicaSet replaces a pod at once and keeps the Failed one, so one that is replaced has not been repeated.
        let is_repeated =
            rejected.len() > 1 || absent > 0 || !owner.is_any(&[Kind::ReplicaSet, Kind::ReplicationController]);
        if !is_repeated || absent == 0 && next_pods.is_empty() && (rejected.len() == 1 || !is_recent()) {
            return None;
        }
        nodes.extend(next_pods.iter().filter_map(|pod| pod.node.clone()));
        Some(Self {
            reason: latest.reason.clone(),
            message: latest.rejection.clone().unwrap_or_default(),
            absent: if owner.is(Kind::DaemonSet) { absent.min(nodes.len().max(1) as u32) } else { absent },
            nodes,
            count: rejected.len(),
            first: rejected.iter().filter_map(|pod| pod.since).min(),
            next_pods,
        })
    }

    pub fn sentence(&self) -> String {
        let nodes = if self.nodes.is_empty() { String::new() } else { format!(" on {}", words::some(&self.nodes)) };
        format!("{}{nodes}: {}.", self.reason, Wording::READER.quote(&self.message))
    }
}

/// The owner's rejected pods that no accepted pod has followed. For a DaemonSet, that goes node by node.
fn since_last_success(
    cx: &RuleContext,
    owner: &Key,
    controller: Option<&Controller>,
    pods: &[&Arc<Pod>],
) -> Vec<Arc<FailedPod>> {
    let mut rejected: Vec<Arc<FailedPod>> = cx.cluster().rejected_pods(owner).cloned().collect();
    if owner.is_any(&[Kind::StatefulSet, Kind::DaemonSet]) || rejected.is_empty() && controller.is_some() {
        let told = from_events(cx, owner, &rejected);
        rejected.extend(told);
    }
    let created = controller.and_then(|it| it.meta.created);
    rejected.retain(|pod| pod.since.is_none() || pod.since >= created);
    let accepted = pods.iter().filter(|pod| pod.startup != Startup::NotAccepted);
    // While a pod is still absent, a sibling that started at about the same time does not end the rejections.
    let is_short = !owner.is(Kind::StatefulSet) && controller.is_some_and(|it| it.wanted as usize > pods.len());
    let slack = if is_short { MAX_RETRY_DELAY } else { SignedDuration::ZERO };
    let last_success = accepted.clone().filter_map(|pod| pod.since?.checked_sub(slack).ok()).max();
    let served: BTreeSet<&Text> = accepted.filter_map(|pod| pod.node.as_ref()).collect();
    let is_eligible = |node: &Text| {
        let slot = cx.nodes().slot(node);
        slot.zip(cx.subject.specs.first()).is_some_and(|(slot, spec)| spec.eligible.contains(slot))
    };
    rejected.retain(|pod| match &pod.node {
        Some(node) if owner.is(Kind::DaemonSet) => !served.contains(node) && is_eligible(node),
        Some(node) if cx.cluster().lacks(&Key::node(node)) => false,
        _ => pod.since.is_none() || pod.since >= last_success,
    });
    rejected
}

/// StatefulSets and DaemonSets delete their rejected pods, which leaves only the kubelet's Events.
fn from_events(cx: &RuleContext, owner: &Key, known: &[Arc<FailedPod>]) -> Vec<Arc<FailedPod>> {
    let prefix = format!("{}-", owner.name);
    let is_own = |name: &str| match &name[prefix.len()..] {
        suffix if owner.is(Kind::StatefulSet) => suffix.parse::<u32>().is_ok(),
        suffix => suffix.len() == 5 && !suffix.contains('-'),
    };
    let events = cx.cluster().events_about_pods(&owner.namespace, &prefix);
    let events = events.filter(|event| event.reason == EventReason::Rejected && is_own(&event.about.name));
    let events = events.filter(|event| event.host.is_some() || known.is_empty());
    let failed = events.map(|event| FailedPod {
        owner: None,
        node: event.host.clone(),
        reason: event.written_reason.clone(),
        rejection: Some(event.message.clone()),
        since: event.last,
    });
    failed.map(Arc::new).collect()
}

/// Whether the API server has refused a replacement since, which is then why the pod is absent.
fn is_refused(cx: &RuleContext, owner: &Key, controller: &Controller, latest: &FailedPod) -> bool {
    let mut events = cx.cluster().events_about(owner);
    controller.refusal.is_some() || events.any(|it| it.reason == EventReason::FailedCreate && it.last > latest.since)
}
