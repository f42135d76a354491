//! All the entries between two views, in order.

use std::sync::Arc;

use jiff::Timestamp;

use super::entry::{Dating, Entry};
use super::figures::with_first_figures;
use super::pairs::{changed_node_findings, changed_nodes, changed_workloads};
use super::step::Step;
use super::unseen::with_last_known;
use super::unseen_owners::GO_BETWEENS;
use super::{cluster_wide, findings, nodes, workloads};
use crate::engine::analysis::View;
use crate::engine::model::Kind;

/// A view as the record takes it after `before`.
pub fn to_record(before: &View, after: Arc<View>) -> Arc<View> {
    let known = with_last_known(before, &after).map_or(after, Arc::new);
    with_first_figures(before, &known).map_or(known, Arc::new)
}

/// What the record says of the step from one view to the next, causes before their effects.
pub fn entries(before: &View, after: &View, time: Timestamp, dating: Dating) -> Vec<Entry> {
    let step = Step { before, after, time, dating };
    let mut entries = cluster_wide::entries(step);
    let mut causes = findings::Causes::new(step);
    for (old, new) in changed_nodes(before, after) {
        entries.extend(nodes::entry(step, old, new, &mut causes.nodes));
    }
    for (node, findings) in changed_node_findings(before, after) {
        entries.extend(causes.of_node(node, findings));
    }
    for (old, new) in changed_workloads(before, after) {
        let own = workloads::entries(step, old, new);
        let findings = causes.of_workload(old, new, &own);
        entries.extend(own.into_iter().chain(findings));
    }
    // What turns up when a kind can be read again happened at some time before.
    let regained = cluster_wide::only_unlisted_in(before, after);
    let is_regained = |kind: Kind| regained.contains(kind.text());
    let regained_pods = is_regained(Kind::Pod) || GO_BETWEENS.iter().any(|(kind, _)| is_regained(*kind));
    for entry in &mut entries {
        let was_unseen =
            entry.subject.as_ref().is_some_and(|subject| regained.contains(&subject.kind) || regained_pods);
        entry.date_as(match dating {
            Dating::Observed if was_unseen => Dating::AfterGap,
            Dating::AfterGap if entry.subject.is_none() => Dating::Observed,
            dating => dating,
        });
    }
    entries
}

/// What differs between two moments: settings, then nodes, then workloads in order of subject.
pub fn compare(before: &View, after: &View) -> Vec<Entry> {
    entries(before, with_last_known(before, after).as_ref().unwrap_or(after), after.time, Dating::Observed)
}
