//! `platform-unpinned`: nothing keeps a Linux workload off the cluster's Windows nodes.

use crate::findings::fixes::Draft;
use crate::findings::{Finding, Judge, Spec, SpecSource};
use crate::model::{Code, Severity, label};
use crate::settings::Role;

pub fn check(judge: &Judge, known: &[Finding]) -> Option<Finding> {
    let (case, windows) = (judge.case, judge.nodes.windows());
    let is_said = known
        .iter()
        .any(|finding| finding.code == Code::WrongPlatform && finding.keys.iter().any(|key| key == label::OS));
    // Overrides and default templates are not the whole spec, and an operator's own workloads speak for themselves.
    if windows.is_empty()
        || is_said
        || case.role().is_some_and(|role| role != Role::Operand)
        || !case.children.is_empty()
    {
        return None;
    }
    let is_whole =
        |spec: &&Spec| spec.written.name.is_empty() && (spec.source != SpecSource::BoundPod || case.key.kind != "Pod");
    let (spec, open) = case.specs.iter().filter(is_whole).find_map(|spec| {
        let open = windows.clone().and(&spec.eligible);
        (!open.is_empty() && spec.profile.own.node_name.is_none() && !judge.spec_is_for_windows(spec))
            .then_some((spec, open))
    })?;
    let summary = format!(
        "It does not select {}=\"linux\", so its pods may land on Windows: {}.",
        label::OS,
        judge.counted(&open)
    );
    let finding = judge.finding(Code::PlatformUnpinned, Severity::Warning, "os not pinned", summary);
    let pin = || vec![Draft::new(judge, spec).pin(label::OS, "linux").offer()];
    Some(judge.with_fixes(finding.about([label::OS.into()]).at(spec.selector_path()), pin))
}
