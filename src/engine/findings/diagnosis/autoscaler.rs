//! Whether a pod can expect the node that it lacks: one that is joining, or one that an autoscaler would add.

use std::sync::Arc;

use jiff::SignedDuration;

use super::taints::with_assumed_tolerations;
use crate::engine::findings::{RuleContext, Spec, Wording};
use crate::engine::model::{
    Event, EventReason, Node, Pod, Requirement, Resources, Severity, Taint, Text, label, words,
};
use crate::engine::placement::filters::node_resources::is_from_devices;
use crate::engine::placement::filters::volume_binding::class_reaches;
use crate::engine::placement::{Added, Profile, ScaleUpBlocker, growth};

#[derive(Clone, Debug)]
pub enum ScaleUp {
    /// With the time that a pod has waited beyond, if one has.
    Expected(NewNode, Option<SignedDuration>),
    Blocked {
        pool: Text,
        blocker: ScaleUpBlocker,
    },
    /// In the autoscaler's own words.
    Declined(Text),
}

#[derive(Clone, Debug)]
pub enum NewNode {
    Joining,
    Coming,
    FromPool(Text),
}

impl ScaleUp {
    pub fn of(cx: &RuleContext, spec: &Spec, waiting: &[&Arc<Pod>]) -> Option<Self> {
        let stall_after = cx.settings.operands.stall_after;
        let expected = |expected| {
            let is_overdue = waiting.iter().any(|pod| cx.has_lasted(pod.since, stall_after));
            Self::Expected(expected, is_overdue.then_some(stall_after))
        };
        let profile = with_assumed_tolerations(cx, spec).unwrap_or_else(|| Profile::clone(&spec.profile));
        let said: Vec<&Event> = waiting.iter().filter_map(|pod| last_event(cx, pod)).collect();
        let declined = said.iter().find(|event| event.reason == EventReason::NoScaleUp);
        if declined.is_none() && !said.is_empty() {
            return Some(expected(NewNode::Coming));
        }
        if is_node_joining(cx, spec, &profile) {
            return Some(expected(NewNode::Joining));
        }
        let (profile, requests) = asked_of_a_new_node(cx, spec, profile);
        match (growth(&profile, &requests, cx.nodes()), declined) {
            (Some((pool, Some(blocker))), _) => Some(Self::Blocked { pool: pool.name.clone(), blocker }),
            (_, Some(event)) => Some(Self::Declined(event.message.clone())),
            (pool, None) => Some(expected(NewNode::FromPool(pool?.0.name.clone()))),
        }
    }

    pub fn is_expected(&self) -> bool {
        matches!(self, Self::Expected(..))
    }

    pub fn severity(&self) -> Severity {
        if matches!(self, Self::Expected(_, None)) { Severity::Info } else { Severity::Error }
    }

    pub fn clause(&self, wording: &Wording) -> String {
        match self {
            Self::Blocked { pool, blocker } => format!("pool {pool} {blocker}"),
            Self::Declined(said) if said.is_empty() => "the autoscaler will add no node".to_owned(),
            Self::Declined(said) => format!("the autoscaler will add no node, and says: {}", wording.quote(said)),
            Self::Expected(expected, overdue) => {
                let expected = match expected {
                    NewNode::Joining => "a node for it is still joining".to_owned(),
                    NewNode::Coming => "the autoscaler is adding a node".to_owned(),
                    NewNode::FromPool(pool) => format!("the autoscaler can add a node to pool {pool}"),
                };
                let but =
                    overdue.map(|length| format!(", but a pod has been Pending for over {}", words::duration(length)));
                expected + &but.unwrap_or_default()
            }
        }
    }
}

/// What an autoscaler last said of this pod, and not of an earlier one of its name. A refusal wins a tie.
pub fn last_event<'a>(cx: &RuleContext<'a>, pod: &Pod) -> Option<&'a Event> {
    let events = cx.cluster().events_about(&pod.key).filter(|event| {
        matches!(event.reason, EventReason::ScaleUp | EventReason::NoScaleUp)
            && event.last.zip(pod.since).is_none_or(|(said, made)| said >= made)
    });
    events.max_by_key(|event| (event.last, event.reason == EventReason::NoScaleUp)).map(|event| &**event)
}

/// Whether a node that it selects has nothing against it but the taints of its first minutes.
fn is_node_joining(cx: &RuleContext, spec: &Spec, profile: &Profile) -> bool {
    let (nodes, not_ready) = (cx.nodes(), Taint::new("node.kubernetes.io/not-ready", "", "NoSchedule"));
    let is_of_a_new_node = |taint: &Taint| taint.is_for_startup() || *taint == not_ready;
    let tainted = nodes.taints().iter().filter(|(taint, _)| is_of_a_new_node(taint) && profile.is_blocked_by(taint));
    let new = tainted.fold(nodes.none(), |set, (_, on)| set.or(on)).and(&profile.selected(nodes)).minus(&cx.occupied());
    let requests = spec.template.iter().flat_map(|template| &template.needs.requests);
    let is_joining = |node: &Arc<Node>| {
        let blockers = profile.blockers(node);
        let is_young = match node.writers.joining_since {
            Some(since) => !cx.has_lasted(Some(since), cx.settings.operands.stall_after),
            None => blockers.iter().any(Taint::is_for_startup),
        };
        is_young
            && !node.has_joined()
            && blockers.iter().all(|taint| is_of_a_new_node(taint) || taint.key == not_ready.key)
            && requests.clone().all(|(name, amount)| node.allocatable.get(name).is_none_or(|size| size >= amount))
    };
    nodes.members(&new).any(is_joining)
}

/// A DaemonSet calls for no node, so all that matters for one is whether a pool's nodes would match.
pub fn asked_of_a_new_node(cx: &RuleContext, spec: &Spec, mut profile: Profile) -> (Profile, Resources) {
    let Some(template) = spec.template.as_ref().filter(|_| spec.is_scheduled()) else {
        return (profile, Resources::new());
    };
    let mut needs = cx.next_needs(template);
    needs.requests.retain(|name, _| !is_from_devices(cx.cluster(), name));
    let keys = needs.spread.iter().map(|it| &it.topology_key).chain(needs.affinity.iter().map(|it| &it.topology_key));
    let requirements =
        keys.filter(|key| **key != label::HOSTNAME && !cx.nodes().labels().contains_key(*key)).map(Requirement::exists);
    profile.added.push(Added { requirements: requirements.collect(), ..Added::default() });
    profile.volumes.extend(class_reaches(cx.cluster(), &cx.subject.key.namespace, &needs));
    (profile, needs.requests)
}
