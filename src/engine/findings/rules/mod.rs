//! The table of rules, and which finding supersedes which.

mod constraints;
mod disruption;
mod kubelet;
pub mod operand;
mod policy;
mod scheduling;

use std::collections::BTreeMap;

use self::constraints::{
    constraint_removed, deprecated_label, partial_match, placement_drift, platform_unpinned, selector_ignored,
    wildcard_toleration,
};
use self::disruption::{drain_blocked, single_point_of_failure};
use self::kubelet::{node_not_joining, node_plugin_missing, pod_rejected, volume_held, wrong_platform};
use self::operand::stuck_install;
use self::policy::{coverage_gap, off_policy, pool_intruder};
use self::scheduling::{
    manifest_rollout, next_pod, no_matching_device, no_matching_node, not_admitted, pods_not_created, rollout_deadlock,
    taint_not_tolerated, unschedulable,
};
use super::diagnosis::{pod_group, taints};
use super::{Fault, RuleContext, Verdict};
use crate::engine::model::{Code, Kind, Severity, Text};

const NO_NODE: &[Code] = &[Code::NoMatchingNode, Code::TaintNotTolerated];

/// As errors, these say why a pod is missing or cannot run.
pub const KEEPS_PODS_AWAY: &[Code] = &[
    Code::NoMatchingNode,
    Code::TaintNotTolerated,
    Code::Unschedulable,
    Code::WrongPlatform,
    Code::PodsNotCreated,
    Code::RolloutDeadlock,
    Code::VolumeHeld,
    Code::PodRejected,
    Code::NodePluginMissing,
];

/// These follow the chain further than the rules on scheduling do.
const ON_THE_NODE: &[Code] = &[Code::PodRejected, Code::NodePluginMissing];
const REJECTED: &[Code] = &[Code::PodRejected];
/// A queued workload has no pods yet, and its queue's finding covers the nodes of its flavors.
const QUEUED: &[Code] = &[Code::NotAdmitted];

/// Their order means nothing: every rule runs, and none sees what another found.
const RULES: &[Rule] = &[
    rule(constraint_removed::check),
    rule(coverage_gap::check).superseded_by(&[(NO_NODE, is_error)]),
    rule(deprecated_label::check).even_without_nodes(),
    rule(drain_blocked::check).even_without_nodes(),
    rule(manifest_rollout::check).superseded_by(&[(KEEPS_PODS_AWAY, says_more), (&[Code::NotAdmitted], is_error)]),
    rule(next_pod::check).superseded_by(&[(QUEUED, is_error)]),
    rule(no_matching_device::check)
        .superseded_by(&[(&[Code::Unschedulable, Code::NodePluginMissing], is_error_about_pods)]),
    rule(no_matching_node::check).superseded_by(&[
        (QUEUED, is_error),
        (NO_NODE, is_of_later_spec),
        (REJECTED, pod_rejected::is_for_constraints),
    ]),
    rule(node_plugin_missing::check).superseded_by(&[(&[Code::WrongPlatform], covers_its_pods)]),
    rule(not_admitted::check).even_without_nodes(),
    rule(off_policy::check).even_without_nodes(),
    rule(stuck_install::outdated_installer).superseded_by(&[(KEEPS_PODS_AWAY, is_error)]),
    rule(stuck_install::tainted_nodes).superseded_by(&[(KEEPS_PODS_AWAY, is_error)]),
    rule(partial_match::check),
    rule(placement_drift::check).superseded_by(&[(&[Code::NoMatchingNode], is_alarm_on_same_key)]),
    rule(platform_unpinned::check).superseded_by(&[(&[Code::WrongPlatform, Code::PodRejected], is_alarm_on_same_key)]),
    rule(pod_rejected::check),
    rule(pods_not_created::check).even_without_nodes().superseded_by(&[(KEEPS_PODS_AWAY, explains)]),
    rule(pool_intruder::check).even_without_nodes(),
    rule(rollout_deadlock::check),
    rule(selector_ignored::check).even_without_nodes(),
    rule(single_point_of_failure::check),
    rule(taint_not_tolerated::check).superseded_by(&[
        (QUEUED, is_error),
        (&[Code::NoMatchingNode], is_of_same_spec),
        (NO_NODE, is_of_later_spec),
        (REJECTED, pod_rejected::is_for_constraints),
        (ON_THE_NODE, is_about_unready_nodes),
    ]),
    rule(unschedulable::check).superseded_by(&[(&[Code::RolloutDeadlock], is_error), (ON_THE_NODE, covers_its_pods)]),
    rule(volume_held::check).even_without_nodes(),
    rule(wildcard_toleration::check).even_without_nodes().superseded_by(&[(REJECTED, is_error)]),
    rule(wrong_platform::check).superseded_by(&[(REJECTED, covers_its_pods)]),
];

/// A workload that is not among the manifests answers only for what they do to it.
const OUTSIDE_MANIFESTS_RULES: &[Rule] = &[rule(manifest_rollout::check)];

const NODE_RULES: &[Rule] = &[rule(node_not_joining::check)];

/// Whether the first fault supersedes the second.
type Supersedes = fn(&Fault, &Fault) -> bool;

struct Rule {
    check: fn(&RuleContext) -> Vec<Fault>,
    /// It is not run when the nodes cannot be read.
    needs_nodes: bool,
    /// Its fault is left out when the subject has another of one of these codes that supersedes it.
    superseded_by: &'static [(&'static [Code], Supersedes)],
}

const fn rule(check: fn(&RuleContext) -> Vec<Fault>) -> Rule {
    Rule { check, needs_nodes: true, superseded_by: &[] }
}

impl Rule {
    const fn even_without_nodes(self) -> Self {
        Self { needs_nodes: false, ..self }
    }

    const fn superseded_by(self, superseded_by: &'static [(&'static [Code], Supersedes)]) -> Self {
        Self { superseded_by, ..self }
    }

    fn is_superseded(&self, own: &Fault, other: &Fault) -> bool {
        !std::ptr::eq(own, other)
            && self
                .superseded_by
                .iter()
                .any(|(codes, supersedes)| codes.contains(&other.code) && supersedes(other, own))
    }
}

fn is_error(other: &Fault, _: &Fault) -> bool {
    other.severity == Severity::Error
}

fn is_error_about_pods(other: &Fault, own: &Fault) -> bool {
    is_error(other, own) && !other.pods.is_empty()
}

fn covers_its_pods(other: &Fault, own: &Fault) -> bool {
    !own.pods.is_empty() && own.pods.iter().all(|pod| other.pods.binary_search(pod).is_ok())
}

fn is_about_unready_nodes(_: &Fault, own: &Fault) -> bool {
    own.cause == taints::cause(&[])
}

fn explains(other: &Fault, own: &Fault) -> bool {
    own.is_fallback && is_error(other, own)
}

/// The simulator names the last obstacle, and a rule its reason and its fixes.
fn says_more(other: &Fault, own: &Fault) -> bool {
    // A pod that the API server refuses never meets the scheduler.
    let is_earlier = own.code == Code::PodsNotCreated && other.code == Code::Unschedulable;
    !other.is_fallback && other.severity >= own.severity && !is_earlier
}

fn is_alarm_on_same_key(other: &Fault, own: &Fault) -> bool {
    other.severity > Severity::Info && own.keys.iter().any(|key| other.keys.contains(key))
}

fn is_of_same_spec(other: &Fault, own: &Fault) -> bool {
    other.spec.as_ref().map(|spec| &spec.written) == own.spec.as_ref().map(|spec| &spec.written)
}

fn is_of_later_spec(other: &Fault, own: &Fault) -> bool {
    own.is_of_earlier_spec && !other.is_of_earlier_spec
}

pub fn faults(cx: &RuleContext) -> Vec<Fault> {
    let are_nodes_unread = cx.are_nodes_unread();
    let rules = match cx.subject.prediction {
        Some(prediction) if prediction.is_outside_manifests => OUTSIDE_MANIFESTS_RULES,
        _ if cx.subject.key.is(Kind::Node) => NODE_RULES,
        _ => RULES,
    };
    let runnable = rules.iter().filter(|rule| !(are_nodes_unread && rule.needs_nodes));
    let found: Vec<(&Rule, Fault)> =
        runnable.flat_map(|rule| (rule.check)(cx).into_iter().map(move |fault| (rule, fault))).collect();
    let keeps = |(rule, own): &(&Rule, Fault)| !found.iter().any(|(_, other)| rule.is_superseded(own, other));
    let is_kept: Vec<bool> = found.iter().map(keeps).collect();
    let kept = found.into_iter().zip(is_kept).filter_map(|((_, fault), keeps)| keeps.then_some(fault));
    kept.map(|fault| pod_group::note_bound_members(cx, not_admitted::blame_flavor(cx, fault))).collect()
}

/// Whether a finding of this code stays as it was, although its rule has no evidence at this moment.
pub fn stays_open(cx: &RuleContext, code: Code) -> bool {
    code == Code::NotAdmitted && not_admitted::is_between_pods(cx)
}

/// The subject's verdict under each policy that bears on it.
pub fn verdicts(cx: &RuleContext) -> BTreeMap<Text, Verdict> {
    let all = [off_policy::verdicts(cx), pool_intruder::verdicts(cx), coverage_gap::verdicts(cx)];
    all.into_iter().flatten().collect()
}
