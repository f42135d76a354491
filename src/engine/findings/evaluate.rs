//! Runs the rules on one subject, then applies the judgement calls that hold for all of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::finding::FaultEvidence;
use super::rules::{self, operand};
use super::wording::Audience;
use super::{Account, Fault, Finding, Fix, Ignored, RuleContext, Verdict, Wording};
use crate::engine::model::{Activity, Code, Severity, Text};
use crate::engine::operands::Operand;

const MAX_FIXES: usize = 3;

#[derive(Default)]
pub struct Evaluation {
    pub findings: Vec<Finding>,
    pub verdicts: BTreeMap<Text, Verdict>,
    pub operand: Option<Operand>,
    pub account: Account,
}

/// `of_children` are the findings of the workloads that it owns.
pub fn evaluate(
    cx: &RuleContext,
    earlier: &[Finding],
    earlier_operand: Option<&Operand>,
    of_children: &[&Finding],
) -> Evaluation {
    let (mut faults, mut verdicts): (_, BTreeMap<Text, Verdict>) =
        if is_open_to_fault(cx) { (rules::faults(cx), rules::verdicts(cx)) } else { Default::default() };
    let operand = assess_operand(cx, &mut faults, earlier_operand, of_children);
    faults.sort_by_key(|fault| (fault.code, Reverse(fault.severity)));
    let mut distinct: Vec<Fault> = Vec::new();
    for fault in faults {
        match distinct.iter_mut().find(|known| known.code == fault.code && known.cause_id() == fault.cause_id()) {
            Some(known) if !known.pods.is_empty() => {
                known.pods.extend(fault.pods);
                known.pods.sort();
            }
            Some(_) => {}
            None => distinct.push(fault),
        }
    }
    let mut findings: Vec<Finding> = distinct.into_iter().map(|fault| settle(cx, fault, earlier)).collect();
    let is_kept = |it: &&Finding| findings.iter().all(|new| new.code != it.code) && rules::stays_open(cx, it.code);
    findings.extend(Vec::from_iter(earlier.iter().filter(is_kept).cloned()));
    findings.sort_by(|a, b| (b.severity, a.code, &a.cause).cmp(&(a.severity, b.code, &b.cause)));
    let account = Account::of(cx, &findings);
    // The record waits for a kubelet to accept a pod, and needs a new view if none does.
    cx.subject.pods.iter().filter_map(|pod| pod.acceptance_deadline()).for_each(|deadline| _ = cx.is_due(deadline));
    if is_down(&account, &findings) {
        verdicts.values_mut().filter(|it| **it == Verdict::Compliant).for_each(|it| *it = Verdict::Nowhere);
    }
    Evaluation { findings, verdicts, operand, account }
}

/// Whether an error leaves it without one placed pod.
fn is_down(account: &Account, findings: &[Finding]) -> bool {
    let is_error = |it: &Finding| it.severity == Severity::Error && rules::KEEPS_PODS_AWAY.contains(&it.code);
    account.unplaced() == account.wanted && account.wanted > 0 && findings.iter().any(is_error)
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
    let say = |fault: &Fault| FaultEvidence::of(fault).say(Audience::Reader);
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
    let is_unchanged = |before: &Finding| before.summary == FaultEvidence::of(&fault).say(Audience::Reader);
    let known = earlier.iter().find(|before| before.tells_of(&fault));
    let known = known.filter(|it| cx.is_what_if() || !it.fixes.is_empty() && is_unchanged(it) && cx.postpones_fixes());
    let fixes = known.map_or_else(|| fixes_for(cx, &fault), |known| known.fixes.clone());
    let continued = earlier.iter().find(|before| fault.is_fallback && before.code == fault.code);
    let mut finding = Finding::of(fault, &cx.subject.key, fixes, cx.now);
    finding.cause = continued.map_or(finding.cause, |before| before.cause.clone());
    // A queue suspends a Job that is meant to run.
    if cx.subject.activity == Activity::Idle && finding.code != Code::NotAdmitted {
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

/// The first few fixes that the engine has seen work, or else a next step.
fn fixes_for(cx: &RuleContext, fault: &Fault) -> Vec<Fix> {
    if !fault.wants_fixes || !cx.offers_fixes() {
        return Vec::new();
    }
    let spec = fault.spec.as_ref().or(cx.subject.specs.first());
    let own = spec.into_iter().flat_map(|spec| fault.evidence.fixes(cx, spec)).flatten();
    let mut fixes: Vec<Fix> = Vec::new();
    for fix in fault.shared_fixes.iter().cloned().chain(own) {
        let is_known = |known: &Fix| {
            (&known.what_if, &known.command) == (&fix.what_if, &fix.command)
                && known.yaml.is_some() == fix.yaml.is_some()
        };
        if fixes.len() < MAX_FIXES && !fixes.iter().any(is_known) {
            fixes.push(fix);
        }
    }
    if fixes.is_empty() {
        fixes.extend(fault.evidence.next_step(cx, &Wording::READER).as_deref().map(Fix::next_step));
    }
    super::fixes::lead_with_lasting_change(&mut fixes);
    fixes
}
