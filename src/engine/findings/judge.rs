//! Runs the rules on one subject, then applies the judgement calls that hold for all of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::finding::Grounds;
use super::rules::{self, operand};
use super::voice::Audience;
use super::{Fault, Finding, Fix, Ignored, RuleContext, Verdict};
use crate::engine::model::{Activity, Code, Severity, Text};
use crate::engine::operands::Operand;

const MOST_FIXES: usize = 3;

#[derive(Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    pub verdicts: BTreeMap<Text, Verdict>,
    pub operand: Option<Operand>,
}

/// `of_children` are the findings of the workloads that it owns.
pub fn judge(
    cx: &RuleContext,
    earlier: &[Finding],
    earlier_operand: Option<&Operand>,
    of_children: &[&Finding],
) -> Judgement {
    let (mut faults, verdicts) =
        if is_open_to_fault(cx) { (rules::faults(cx), rules::verdicts(cx)) } else { Default::default() };
    let operand = assess_operand(cx, &mut faults, earlier_operand, of_children);
    faults.sort_by_key(|fault| (fault.code, Reverse(fault.severity)));
    let mut findings: Vec<Finding> = Vec::new();
    let mut causes = Vec::new();
    for fault in faults {
        let cause = (fault.code, fault.cause.clone());
        if !causes.contains(&cause) {
            causes.push(cause);
            findings.push(settle(cx, fault, earlier));
        }
    }
    findings.sort_by(|a, b| (b.severity, a.code, &a.cause).cmp(&(a.severity, b.code, &b.cause)));
    Judgement { findings, verdicts, operand }
}

fn is_open_to_fault(cx: &RuleContext) -> bool {
    let subject = cx.subject;
    let of_nodes = cx.settings.adapters().filter_map(|adapter| adapter.nodes.as_ref());
    let mut idle = of_nodes.flat_map(|rules| &rules.idle_daemon_sets);
    subject.activity != Activity::Finished
        && !subject.meta.is_some_and(|meta| meta.deleting)
        && !(subject.is_daemon_set() && idle.any(|name| *name == subject.key.name))
}

/// An operand's phase rests on its other faults and its workloads', so it is worked out after the rules have run.
fn assess_operand(
    cx: &RuleContext,
    faults: &mut Vec<Fault>,
    earlier: Option<&Operand>,
    of_children: &[&Finding],
) -> Option<Operand> {
    let install = cx.install().filter(|_| !cx.subject.is_manifest())?;
    let say = |fault: &Fault| Grounds::of(fault).say(Audience::Reader);
    let blocks = |code, severity| severity == Severity::Error && rules::KEEPS_PODS_AWAY.contains(&code);
    let own = faults.iter().filter(|fault| blocks(fault.code, fault.severity) || fault.code == Code::OperandStalled);
    let own = own.min_by_key(|fault| fault.code).map(say);
    let of_child = of_children.iter().find(|finding| blocks(finding.code, finding.severity));
    let of_child = of_child.map(|finding| format!("{}: {}", finding.subject, finding.summary));
    let (mut operand, fault) = operand::assess(cx, &install, earlier, own, of_child);
    operand.notes.extend(faults.iter().filter(|fault| fault.code == Code::SelectorIgnored).map(say));
    faults.extend(fault);
    Some(operand)
}

fn settle(cx: &RuleContext, fault: Fault, earlier: &[Finding]) -> Finding {
    let known = earlier.iter().find(|before| cx.is_supposed() && before.tells_of(&fault));
    let fixes = known.map_or_else(|| fixes_for(cx, &fault), |known| known.fixes.clone());
    let continued = earlier.iter().find(|before| fault.is_fallback && before.code == fault.code);
    let mut finding = Finding::of(fault, &cx.subject.key, fixes, cx.now);
    finding.cause = continued.map_or(finding.cause, |before| before.cause.clone());
    if cx.subject.activity == Activity::Idle {
        finding.severity = finding.severity.min(Severity::Warning);
    }
    if let Some(before) = earlier.iter().find(|before| before.is_same(&finding)) {
        finding.since = before.since;
    }
    let named = cx.settings.ignore.iter().filter(|rule| rule.names(finding.code, &finding.subject));
    let mut in_force = named.filter(|rule| !rule.expires().is_some_and(|moment| cx.is_due(moment)));
    finding.ignored = in_force.next().map(|rule| Ignored { reason: rule.reason.clone(), until: rule.until });
    finding
}

/// The first few fixes that the engine has seen work.
fn fixes_for(cx: &RuleContext, fault: &Fault) -> Vec<Fix> {
    let spec = fault.spec.as_ref().or(cx.subject.specs.first());
    let Some(spec) = spec.filter(|_| fault.wants_fixes && cx.offers_fixes()) else {
        return Vec::new();
    };
    let mut fixes: Vec<Fix> = Vec::new();
    for fix in fault.evidence.fixes(cx, spec).into_iter().flatten() {
        let is_known = |known: &Fix| (&known.what_if, &known.command) == (&fix.what_if, &fix.command);
        if fixes.len() < MOST_FIXES && !fixes.iter().any(is_known) {
            fixes.push(fix);
        }
    }
    fixes
}
