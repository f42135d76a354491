//! `coverage-gap`: a DaemonSet misses nodes.

use super::policy::spells_out;
use super::taint_not_tolerated::{by_blockers, cause, obstacle, path};
use super::{Judgement, Verdict};
use crate::findings::fixes::{Draft, replace_requirement};
use crate::findings::{Finding, Fix, Judge, Spec};
use crate::model::{Code, Node, Severity, Taint, label, words};
use crate::placement::NodeSet;

pub fn check(judge: &Judge, judgement: &mut Judgement) {
    let case = judge.case;
    let Some(spec) = case.specs.first().filter(|_| case.is_daemon_set() && !judge.cx.is_blind()) else { return };
    let missed = missed(judge, spec);
    let is_said = judgement
        .findings
        .iter()
        .any(|f| f.severity == Severity::Error && matches!(f.code, Code::NoMatchingNode | Code::TaintNotTolerated));
    let mut by_policy = None;
    for policy in judge.cx.settings.policies.iter().filter(|policy| !policy.excepts(&case.key)) {
        let theirs = judge.nodes.matching_labels(&policy.node_selector);
        if policy.every_node && policy.covers(&case.key) {
            let gap = missed.clone().and(&theirs);
            judgement
                .verdicts
                .insert(policy.name.clone(), if gap.is_empty() { Verdict::Compliant } else { Verdict::Outside });
            let lead = format!("Policy {} wants it on every node", policy.name);
            by_policy = (!gap.is_empty()).then_some((policy, gap, lead)).or(by_policy);
        } else if !policy.every_node && spells_out(&spec.written.profile, policy) {
            let gap = missed.clone().minus(&theirs);
            let lead = format!("It carries the selector of policy {}, from which DaemonSets are exempt", policy.name);
            by_policy = by_policy.or((!gap.is_empty()).then_some((policy, gap, lead)));
        }
    }
    judgement.findings.extend(match by_policy {
        _ if is_said => None,
        Some((policy, gap, lead)) => {
            let summary = format!("{lead}, and it misses {}: {}.", judge.counted(&gap), why(judge, spec, &gap));
            let finding =
                judge.finding(Code::CoverageGap, Severity::Warning, &format!("coverage {}", policy.name), summary);
            let keys = spec
                .profile
                .requirements()
                .map(|wanted| wanted.key)
                .chain(blockers(judge, spec, &gap).into_iter().map(|taint| taint.key));
            Some(judge.with_fixes(finding.about(keys).at(spec.selector_path()), || vec![cover(judge, spec, &gap)]))
        }
        None if spec.eligible.is_empty() => None,
        None => by_taints(judge, spec, &missed.and(&spec.profile.selected(judge.nodes))),
    });
}

/// The nodes that could run it and do not, leaving out those that are only passing through some state.
fn missed(judge: &Judge, spec: &Spec) -> NodeSet {
    let is_virtual = |node: &Node| {
        let has = |key: &str, value: &str| node.labels.get(key).is_some_and(|own| own == value);
        has(label::COMPUTE_TYPE, "fargate") || has("type", "virtual-kubelet")
    };
    let windows = judge.nodes.windows().clone();
    let other_os = if judge.spec_is_for_windows(spec) { windows.others() } else { windows };
    spec.profile
        .reach(judge.nodes)
        .or(&spec.eligible)
        .or(&judge.occupied())
        .or(&other_os)
        .or(&judge.nodes.filter(is_virtual))
        .others()
}

fn blockers(judge: &Judge, spec: &Spec, gap: &NodeSet) -> Vec<Taint> {
    let present = judge.nodes.taints().iter().filter(|(_, tainted)| tainted.intersects(gap)).map(|(taint, _)| taint);
    present.filter(|taint| !taint.is_passing() && spec.profile.is_blocked_by(taint)).cloned().collect()
}

fn why(judge: &Judge, spec: &Spec, gap: &NodeSet) -> String {
    let unmet = spec.profile.requirements().filter(|wanted| !gap.is_subset(&judge.nodes.matching(wanted)));
    let clauses = [("requires", words::some(unmet)), ("does not tolerate", words::some(blockers(judge, spec, gap)))];
    let clauses =
        clauses.into_iter().filter(|(_, what)| !what.is_empty()).map(|(verb, what)| format!("it {verb} {what}"));
    clauses.collect::<Vec<_>>().join(", and ")
}

fn cover(judge: &Judge, spec: &Spec, gap: &NodeSet) -> Option<Fix> {
    let own = spec.written.profile.own.requirements();
    let unmet = own.filter(|wanted| {
        !gap.is_subset(&judge.nodes.matching(wanted))
            && ![label::OS, label::ARCH].contains(&label::current(&wanted.key))
    });
    let draft = unmet.fold(Draft::new(judge, spec), |draft, wanted| {
        draft.edit(format!("drop the requirement {wanted}"), |own| replace_requirement(own, &wanted, None))
    });
    draft.tolerate(&blockers(judge, spec, gap)).offer_if(|profile, _| gap.is_subset(&profile.reach(judge.nodes)))
}

fn by_taints(judge: &Judge, spec: &Spec, gap: &NodeSet) -> Option<Finding> {
    let groups = by_blockers(judge, spec, gap);
    let tolerations = &spec.profile.own.tolerations;
    let near = groups.iter().find_map(|(taints, nodes)| {
        let mut lasting = taints.iter().filter(|taint| !taint.is_passing());
        lasting
            .find_map(|taint| Some((taint, tolerations.iter().find(|toleration| toleration.key == taint.key)?, nodes)))
    });
    let (severity, taints, gap, summary) = match near {
        Some((taint, toleration, nodes)) => {
            let summary =
                format!("It tolerates {toleration}, but the taint is {taint}, so it misses {}.", judge.counted(nodes));
            (Severity::Warning, vec![taint.clone()], nodes, summary)
        }
        None => {
            let taints = Some(blockers(judge, spec, gap)).filter(|taints| !taints.is_empty())?;
            let summary = format!(
                "It misses {}, {} {}.",
                judge.counted(gap),
                words::agree(gap.len(), "which", "each of which"),
                groups.iter().take(3).map(|(taints, _)| obstacle(taints)).collect::<Vec<_>>().join(" or ")
            );
            (Severity::Info, taints, gap, summary)
        }
    };
    let finding = judge.finding(Code::CoverageGap, severity, &format!("coverage {}", cause(&taints)), summary);
    Some(judge.with_fixes(finding.about(taints.into_iter().map(|taint| taint.key)).at(path(spec)), || {
        vec![cover(judge, spec, gap)]
    }))
}
