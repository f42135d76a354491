//! The table of rules, and which finding stands in place of which.

mod constraint_removed;
mod coverage_gap;
mod deprecated_label;
mod drain_blocked;
mod manifest_rollout;
mod next_pod;
mod no_matching_device;
mod no_matching_node;
mod node_not_joining;
mod node_plugin_missing;
mod not_admitted;
mod off_policy;
pub mod operand;
mod operand_traps;
mod partial_match;
mod placement_drift;
mod platform_unpinned;
mod pod_rejected;
mod pods_not_created;
mod pool_intruder;
mod rollout_deadlock;
mod selector_ignored;
mod single_point_of_failure;
mod taint_not_tolerated;
mod unschedulable;
mod volume_held;
mod wildcard_toleration;
mod wrong_platform;

use std::collections::BTreeMap;

use super::diagnosis::taints;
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
    rule(coverage_gap::check).yielding(&[(NO_NODE, is_error)]),
    rule(deprecated_label::check).even_without_nodes(),
    rule(drain_blocked::check).even_without_nodes(),
    rule(manifest_rollout::check).yielding(&[(KEEPS_PODS_AWAY, says_more), (&[Code::NotAdmitted], is_error)]),
    rule(next_pod::check).yielding(&[(QUEUED, is_error)]),
    rule(no_matching_device::check).yielding(&[(&[Code::Unschedulable, Code::NodePluginMissing], is_error_about_pods)]),
    rule(no_matching_node::check).yielding(&[
        (QUEUED, is_error),
        (NO_NODE, is_of_later_spec),
        (REJECTED, pod_rejected::is_for_constraints),
    ]),
    rule(node_plugin_missing::check).yielding(&[(&[Code::WrongPlatform], covers_its_pods)]),
    rule(not_admitted::check).even_without_nodes(),
    rule(off_policy::check).even_without_nodes(),
    rule(operand_traps::outdated_installer).yielding(&[(KEEPS_PODS_AWAY, is_error)]),
    rule(operand_traps::tainted_nodes).yielding(&[(KEEPS_PODS_AWAY, is_error)]),
    rule(partial_match::check),
    rule(placement_drift::check).yielding(&[(&[Code::NoMatchingNode], is_alarm_on_same_key)]),
    rule(platform_unpinned::check).yielding(&[(&[Code::WrongPlatform, Code::PodRejected], is_alarm_on_same_key)]),
    rule(pod_rejected::check),
    rule(pods_not_created::check).even_without_nodes().yielding(&[(KEEPS_PODS_AWAY, explains)]),
    rule(pool_intruder::check).even_without_nodes(),
    rule(rollout_deadlock::check),
    rule(selector_ignored::check).even_without_nodes(),
    rule(single_point_of_failure::check),
    rule(taint_not_tolerated::check).yielding(&[
        (QUEUED, is_error),
        (&[Code::NoMatchingNode], is_of_same_spec),
        (NO_NODE, is_of_later_spec),
        (REJECTED, pod_rejected::is_for_constraints),
        (ON_THE_NODE, is_about_unready_nodes),
    ]),
    rule(unschedulable::check).yielding(&[(&[Code::RolloutDeadlock], is_error), (ON_THE_NODE, covers_its_pods)]),
    rule(volume_held::check).even_without_nodes(),
    rule(wildcard_toleration::check).even_without_nodes().yielding(&[(REJECTED, is_error)]),
    rule(wrong_platform::check).yielding(&[(REJECTED, covers_its_pods)]),
];

/// A workload that is not among the manifests answers only for what they do to it.
const BYSTANDER_RULES: &[Rule] = &[rule(manifest_rollout::check)];

const NODE_RULES: &[Rule] = &[rule(node_not_joining::check)];

/// Whether the first fault stands in place of the second.
type StandsIn = fn(&Fault, &Fault) -> bool;

struct Rule {
    check: fn(&RuleContext) -> Vec<Fault>,
    /// It is not run when the nodes cannot be read.
    needs_nodes: bool,
    /// Its fault is left out when the subject has another of one of these codes that stands in its place.
    yields_to: &'static [(&'static [Code], StandsIn)],
}

const fn rule(check: fn(&RuleContext) -> Vec<Fault>) -> Rule {
    Rule { check, needs_nodes: true, yields_to: &[] }
}

impl Rule {
    const fn even_without_nodes(self) -> Self {
        Self { needs_nodes: false, ..self }
    }

    const fn yielding(self, yields_to: &'static [(&'static [Code], StandsIn)]) -> Self {
        Self { yields_to, ..self }
    }

    fn yields(&self, own: &Fault, other: &Fault) -> bool {
        !std::ptr::eq(own, other)
            && self.yields_to.iter().any(|(codes, stands_in)| codes.contains(&other.code) && stands_in(other, own))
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
    let is_blind = cx.is_blind();
    let rules = match cx.subject.prediction {
        Some(prediction) if prediction.is_bystander => BYSTANDER_RULES,
        _ if cx.subject.key.is(Kind::Node) => NODE_RULES,
        _ => RULES,
    };
    let runnable = rules.iter().filter(|rule| !(is_blind && rule.needs_nodes));
    let found: Vec<(&Rule, Fault)> =
        runnable.flat_map(|rule| (rule.check)(cx).into_iter().map(move |fault| (rule, fault))).collect();
    let stands = |(rule, own): &(&Rule, Fault)| !found.iter().any(|(_, other)| rule.yields(own, other));
    let standing: Vec<bool> = found.iter().map(stands).collect();
    let kept = found.into_iter().zip(standing).filter_map(|((_, fault), stands)| stands.then_some(fault));
    kept.map(|fault| not_admitted::blame_flavor(cx, fault)).collect()
}

/// The subject's standing under each policy that bears on it.
pub fn verdicts(cx: &RuleContext) -> BTreeMap<Text, Verdict> {
    let all = [off_policy::verdicts(cx), pool_intruder::verdicts(cx), coverage_gap::verdicts(cx)];
    all.into_iter().flatten().collect()
}
