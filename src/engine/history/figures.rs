//! A finding's figures, such as free CPU, change with every pod. The record keeps the wording that it has until
//! something else about the finding changes, or these rows would crowd out the history.

use super::last_known::shallow_copy;
use super::pairs::{changed_node_findings, changed_workloads};
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::Finding;

/// `after`, with the wording of `before` wherever only figures differ. `None` when there is no such place.
pub fn with_first_figures(before: &View, after: &View) -> Option<View> {
    let pairs: Vec<_> = changed_workloads(before, after).into_iter().filter_map(|(old, new)| old.zip(new)).collect();
    let differs_in_figures = |old: &[Finding], new: &[Finding]| {
        old != new && old.len() == new.len() && old.iter().zip(new).all(|(old, new)| old.is_unchanged(new))
    };
    let differing = pairs.iter().filter(|(old, new)| differs_in_figures(&old.findings, &new.findings));
    let wordings: Vec<_> = differing.flat_map(|(old, new)| old.findings.iter().zip(&new.findings)).collect();
    let of_nodes = changed_node_findings(before, after).filter(|(_, [old, new])| differs_in_figures(old, new));
    let of_nodes: Vec<_> = of_nodes.map(|(node, [old, _])| (node.clone(), old.to_vec())).collect();
    if wordings.is_empty() && of_nodes.is_empty() {
        return None;
    }

    let (mut workloads, mut node_findings) = (after.workloads.clone(), after.node_findings.clone());
    node_findings.extend(of_nodes);
    for (old, new) in pairs {
        let findings = differs_in_figures(&old.findings, &new.findings).then_some(&old.findings);
        // An operand's reason may quote a finding, its own or that of a workload that it owns.
        let reason = old.operand.as_ref().zip(new.operand.as_ref()).and_then(|(old, new)| {
            let quotes = |(was, is): &(&Finding, &Finding)| new.reason.replace(&is.summary, &was.summary) == old.reason;
            (old.reason != new.reason && wordings.iter().any(quotes)).then_some(&old.reason)
        });
        if findings.is_some() || reason.is_some() {
            let mut kept = Workload { findings: findings.unwrap_or(&new.findings).clone(), ..new.clone() };
            kept.operand.iter_mut().zip(reason).for_each(|(operand, reason)| operand.reason.clone_from(reason));
            workloads.insert(new.subject.clone(), kept.into());
        }
    }
    Some(View { workloads, node_findings, ..shallow_copy(after) })
}
