//! `selector-ignored`: the operator accepts `matchExpressions` and takes no notice of them.

use crate::findings::{Finding, Judge, Spec};
use crate::model::{Code, Severity, Term, words};

pub fn check(judge: &Judge, spec: &Spec) -> Option<Finding> {
    let ignored = Some(&spec.written.ignored).filter(|ignored| !ignored.is_empty())?;
    let unwanted = spec.profile.selected(judge.nodes).minus(&judge.nodes.matching_terms(&[Term::of(ignored.clone())]));
    let effect = match unwanted.is_empty() {
        true => "and reads only matchLabels".to_owned(),
        false => format!("so it also targets {}", judge.counted(&unwanted)),
    };
    let summary = format!("Its operator ignores the matchExpressions {}, {effect}.", words::all(ignored));
    let finding = judge.finding(Code::SelectorIgnored, Severity::Info, &format!("ignored {}", judge.case.key), summary);
    Some(finding.at(spec.selector_path()))
}
