//! `operand-stalled` and `operand-failed`, and the operand's phase, which its other findings bear on.

use serde_json::Value;

use super::Judgement;
use super::taint_not_tolerated::{by_blockers, cause, obstacle, path};
use crate::findings::fixes::Draft;
use crate::findings::{Finding, Fix, Judge};
use crate::model::{Code, Phase, Severity, Stage, Taint, label, words};
use crate::operands::{Install, Operand, Progress};
use crate::placement::{NodeSet, Profile};
use crate::settings::Role;

impl<'a> Judge<'a> {
    pub(in crate::findings) fn install(&self) -> Option<Install<'a>> {
        static NO_BODY: Value = Value::Null;
        static UNCONSTRAINED: std::sync::LazyLock<Profile> = std::sync::LazyLock::new(Profile::default);
        let case = self.case;
        let adapter = case.adapter.filter(|adapter| adapter.role == Role::Operand)?;
        let object = (&case.key, case.meta?, case.resource.map_or(&NO_BODY, |resource| &resource.body));
        let profile = case.specs.first().map_or(&*UNCONSTRAINED, |spec| &spec.profile);
        Some(Install::new(&self.cx.site, object, adapter, profile, case.pods.iter().chain(&case.child_pods)))
    }
}

pub fn check(judge: &Judge, judgement: &mut Judgement, previous: Option<&Operand>, of_children: &[&Finding]) {
    let Some(install) = judge.install() else { return };
    judge.depend_on_everything();
    let stages = install.stages();
    let findings = &mut judgement.findings;
    let blocks = |finding: &&Finding| {
        let codes = [Code::NoMatchingNode, Code::TaintNotTolerated, Code::Unschedulable, Code::WrongPlatform];
        finding.severity == Severity::Error && codes.contains(&finding.code)
    };
    let mut blocked = findings.iter().find(blocks).map(|finding| finding.summary.clone());
    if blocked.is_none() && !install.meta.deleting {
        let unfinished =
            judge.nodes.named(stages.iter().filter(|node| node.stage != Stage::Done).map(|node| &node.node));
        let trap = tainted_nodes(judge, &unfinished).or_else(|| outdated_installer(judge, &install, &unfinished));
        blocked = trap.as_ref().map(|finding| finding.summary.clone());
        findings.extend(trap);
    }
    if judge.case.is_manifest() {
        return;
    }
    let is_finished = !stages.is_empty() && stages.iter().all(|node| node.stage == Stage::Done);
    let of_child = of_children.iter().copied().find(blocks).filter(|_| !is_finished);
    let blocked = blocked.or_else(|| of_child.map(|finding| format!("{}: {}", finding.subject, finding.summary)));
    let progress = Progress {
        blocked: blocked.as_deref(),
        previous,
        now: judge.cx.now,
        stall_after: judge.cx.settings.operands.stall_after,
    };
    let (mut operand, deadline) = install.assess(stages, &progress);
    let is_overdue = deadline.is_some_and(|deadline| judge.is_due(deadline));
    let code = if operand.phase == Phase::Failed {
        Some(Code::OperandFailed)
    } else {
        is_overdue.then_some(Code::OperandStalled)
    };
    findings.extend(code.map(|code| {
        judge.finding(code, Severity::Error, &format!("{code} {}", judge.case.key), operand.reason.clone())
    }));
    let default = judge.case.specs.first().filter(|spec| spec.written.is_default && !spec.is_scheduled());
    operand.notes.extend(default.map(|spec| {
        format!(
            "It has no selector, so the operator's default applies: {}.",
            label::describe(&spec.profile.own.node_selector)
        )
    }));
    operand.notes.extend(
        findings.iter().filter(|finding| finding.code == Code::SelectorIgnored).map(|finding| finding.summary.clone()),
    );
    judgement.operand = Some(operand);
}

/// The operator waits for a node that its pods can never reach.
fn tainted_nodes(judge: &Judge, unfinished: &NodeSet) -> Option<Finding> {
    let spec = judge.case.specs.first()?;
    let stuck = unfinished.clone().minus(&spec.profile.reach(judge.nodes));
    let groups = by_blockers(judge, spec, &stuck);
    let (first, nodes) = groups.first()?;
    let mut taints: Vec<Taint> =
        groups.iter().flat_map(|(taints, _)| taints).filter(|taint| !taint.is_passing()).cloned().collect();
    taints.sort();
    taints.dedup();
    let summary = format!(
        "The install cannot finish: the operator waits for every matching node, and {} {} ({}).",
        words::agree(nodes.len(), "one", "each of several"),
        obstacle(first),
        judge.place(nodes)
    );
    let finding = judge.finding(Code::TaintNotTolerated, Severity::Error, &cause(first), summary);
    Some(judge.with_fixes(finding.about(taints.iter().map(|taint| taint.key.clone())).at(path(spec)), || {
        vec![
            Draft::new(judge, spec)
                .tolerate(&taints)
                .offer_if(|profile, _| stuck.is_subset(&profile.reach(judge.nodes))),
        ]
    }))
}

fn outdated_installer(judge: &Judge, install: &Install, unfinished: &NodeSet) -> Option<Finding> {
    let reachable = unfinished.clone().and(&install.profile.eligible(judge.nodes));
    let installer = install.outdated_installers().find(|installer| !reachable.is_subset(&installer.eligible))?;
    let left_out = reachable.minus(&installer.eligible);
    let (old, new) = (&installer.controller.template.constraints, &install.profile.own);
    let kept = match old.node_selector == new.node_selector {
        true => "its earlier tolerations".to_owned(),
        false => format!(
            "the earlier selector {}, where the spec says {}",
            label::describe(&old.node_selector),
            label::describe(&new.node_selector)
        ),
    };
    let summary = format!(
        "The operator never updates DaemonSet {}, which keeps {kept}, and so misses {}.",
        installer.key.name,
        judge.counted(&left_out)
    );
    let finding = judge.finding(
        Code::OperandStalled,
        Severity::Error,
        &format!("outdated installer {}", judge.case.key),
        summary,
    );
    Some(judge.with_fixes(finding.at(judge.case.specs.first()?.selector_path()), || {
        let summary = format!(
            "Give its DaemonSets the present selector and tolerations, which restarts their pods. That opens {}.",
            judge.counted(&left_out)
        );
        vec![Some(Fix { summary, command: Some(install.patches_toward(new).join(" && ")), ..Fix::default() })]
    }))
}
