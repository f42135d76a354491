//! All the entries between two views, in order.

use std::sync::Arc;

use jiff::Timestamp;

use super::entry::{Dating, Entry, EntryType};
use super::figures::with_first_figures;
use super::findings::FindingEntries;
use super::last_known::with_last_known;
use super::pairs::{changed_node_findings, changed_nodes, changed_workloads};
use super::{cluster_wide, nodes, workloads};
use crate::engine::analysis::View;
use crate::engine::model::{Key, Text};

/// Two views, and how the entries between them are dated.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub before: &'a View,
    pub after: &'a View,
    pub time: Timestamp,
    pub dating: Dating,
    /// A comparison also reports more or fewer pods on the same nodes, which would flood the history.
    pub counts_pods: bool,
}

/// A view as the record takes it after `before`. The analysis must not go on from it: see `as_restored`.
pub fn to_record(before: &View, after: Arc<View>) -> Arc<View> {
    let known = with_last_known(before, &after).map_or(after, Arc::new);
    with_first_figures(before, &known).map_or(known, Arc::new)
}

/// What the record says of the step from one view to the next, causes before their effects.
pub fn entries(before: &View, after: &View, time: Timestamp, dating: Dating) -> Vec<Entry> {
    let step = Step { before, after, time, dating, counts_pods: false };
    let is_catching_up = step.is_catching_up();
    let mut entries = step.entries();
    for entry in &mut entries {
        // While its object cannot be read, an edit of a workload shows only later, in its pods.
        let is_late = |subject: &Key| {
            is_catching_up || entry.kind != EntryType::PlacementChanged && is_unlisted(before, &subject.kind)
        };
        entry.date_as(match dating {
            Dating::Observed if entry.subject.as_ref().is_some_and(is_late) => Dating::AfterGap,
            Dating::AfterGap if entry.subject.is_none() => Dating::Observed,
            dating => dating,
        });
    }
    entries
}

/// What differs between two recorded views: settings, then nodes, then workloads in order of subject. With no
/// `before`, as for a moment before the record, everything is first seen.
pub fn compare(before: Option<&View>, after: &View) -> Vec<Entry> {
    let dating = if before.is_some() { Dating::Observed } else { Dating::FirstSeen };
    Step { before: before.unwrap_or(&View::default()), after, time: after.time, dating, counts_pods: true }.entries()
}

impl Step<'_> {
    fn entries(self) -> Vec<Entry> {
        let mut entries = cluster_wide::entries(self);
        let mut findings = FindingEntries::new(self);
        for (old, new) in changed_nodes(self.before, self.after) {
            entries.extend(nodes::entry(self, old, new, &mut findings.node_edits));
        }
        for (node, sides) in changed_node_findings(self.before, self.after) {
            entries.extend(findings.of_node(node, sides));
        }
        for (old, new) in changed_workloads(self.before, self.after) {
            let own = workloads::entries(self, old, new);
            let of_findings = findings.of_workload(old, new, &own);
            entries.extend(own.into_iter().chain(of_findings));
        }
        entries
    }

    /// Whether objects arrived of a kind that could not be listed. What they show happened at some earlier time.
    fn is_catching_up(self) -> bool {
        let clusters = self.before.cluster.as_ref().zip(self.after.cluster.as_ref());
        let has_arrivals = |kind: &Text| {
            clusters.is_some_and(|(before, after)| after.changes_since(before).any(|(key, ..)| key.kind == *kind))
        };
        unlisted(self.before).any(|kind| !is_unlisted(self.after, kind) || has_arrivals(kind))
    }
}

/// The kinds that could not be listed at all.
pub fn unlisted(view: &View) -> impl Iterator<Item = &Text> {
    view.cluster_wide.not_checked.iter().filter(|unread| !unread.partial).map(|unread| &unread.kind)
}

pub fn is_unlisted(view: &View, kind: &str) -> bool {
    unlisted(view).any(|known| known == kind)
}
