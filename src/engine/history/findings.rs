//! Entries for findings, each linked to the change that opened or closed it.

use super::difference::{Step, is_unlisted, unlisted};
use super::entry::{Dating, Entry, EntryType, FindingName, Trigger, written_by};
use super::field::{Field, FieldChange, nodes_were};
use super::last_known::{follows_from_placement, is_about_policy};
use super::nodes::{NodeChange, NodeEdit};
use super::workloads;
use crate::engine::analysis::Workload;
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Key, Kind, Text, words};

/// Makes one step's entries for findings.
pub struct FindingEntries<'a> {
    step: Step<'a>,
    /// In order of name.
    pub node_edits: Vec<NodeEdit<'a>>,
    /// Kinds that could be read before this step, and not after.
    lost: Vec<&'a Text>,
}

impl<'a> FindingEntries<'a> {
    pub fn new(step: Step<'a>) -> Self {
        let lost = unlisted(step.after).filter(|kind| !is_unlisted(step.before, kind)).collect();
        Self { step, node_edits: Vec::new(), lost }
    }

    /// `own` are the workload's other entries in this step.
    pub fn of_workload(&self, old: Option<&Workload>, new: Option<&Workload>, own: &[Entry]) -> Vec<Entry> {
        let findings = [old, new].map(|side| side.map_or(&[][..], |workload| &workload.findings));
        let trigger = |finding: &Finding, is_opening| self.trigger(finding, is_opening, old, new, own);
        match findings {
            [[], []] => Vec::new(),
            [before, _] if new.is_none() && old.is_some_and(|old| workloads::still_exists(self.step, old)) => {
                let moved = |finding: &Finding| {
                    let summary = format!("No longer reported on this subject; {}: {}", finding.code, finding.summary);
                    self.entry(EntryType::FindingChanged, finding, summary)
                        .in_pools(workloads::pools(self.step, old, new))
                };
                before.iter().map(moved).collect()
            }
            _ => self.entries(findings, workloads::pools(self.step, old, new), trigger),
        }
    }

    /// A node's finding depends on its own taints, and ends with the node.
    pub fn of_node(&self, node: &Key, findings: [&[Finding]; 2]) -> Vec<Entry> {
        let pools = [self.step.before, self.step.after].into_iter().filter_map(|view| view.nodes.pool_of(&node.name));
        let first = self.node_edits.partition_point(|edit| edit.node.name < node.name);
        let trigger = |finding: &Finding, _| {
            let mut edits = self.node_edits[first..].iter().take_while(|edit| edit.node.name == node.name);
            let (summary, manager) = edits.find_map(|edit| match &edit.change {
                NodeChange::Removed => Some((nodes_were(&[&node.name], "removed"), None)),
                NodeChange::Taint(key, change) if finding.keys.contains(key) => {
                    Some((change.on_nodes(&[&node.name]), change.manager.clone()))
                }
                _ => None,
            })?;
            Some(Trigger { subject: Some(node.clone()), summary, manager })
        };
        self.entries(findings, pools.collect(), trigger)
    }

    fn entry(&self, kind: EntryType, finding: &Finding, summary: String) -> Entry {
        let mut entry = Entry::new(self.step.time, kind, Some(&finding.subject), summary);
        entry.detail.finding =
            Some(FindingName { code: finding.code, severity: finding.severity, cause: finding.cause.clone() });
        entry
    }

    /// `trigger` is told whether the finding opens or ends.
    fn entries(
        &self,
        [before, after]: [&[Finding]; 2],
        pools: Vec<&Text>,
        trigger: impl Fn(&Finding, bool) -> Option<Trigger>,
    ) -> Vec<Entry> {
        let entry =
            |kind, finding: &Finding, summary| self.entry(kind, finding, summary).in_pools(pools.iter().copied());
        let linked = |kind, finding: &Finding, lead: &str, link: &str| {
            let mut entry = entry(kind, finding, format!("{lead}{}: {}", finding.code, finding.summary));
            let Some(trigger) = trigger(finding, kind == EntryType::FindingOpened) else {
                return entry;
            };
            let sentence = entry.summary.trim_end_matches('.');
            entry.summary = format!("{sentence}. {link} {}{}.", trigger.summary, written_by(trigger.manager.as_ref()));
            entry.manager = trigger.manager.clone();
            let node = trigger.subject.clone().filter(|subject| subject.is(Kind::Node));
            entry.detail.trigger = Some(trigger);
            let views = [self.step.before, self.step.after];
            entry.in_pools(views.into_iter().filter_map(|view| view.nodes.pool_of(&node.as_ref()?.name)))
        };

        let mut entries = Vec::new();
        for finding in before.iter().filter(|finding| !after.iter().any(|other| other.is_same(finding))) {
            let mut resolved = linked(EntryType::FindingResolved, finding, "Resolved ", "It ended when");
            if let Some(successor) = with_same_cause(finding, after, before) {
                resolved.summary += &format!(" The same cause is now reported as {}.", successor.code);
            } else if resolved.detail.trigger.is_none() && !self.lost.is_empty() {
                let (kinds, Finding { code, summary, .. }) = (words::some(&self.lost), finding);
                let summary = format!("No longer checked, as {kinds} cannot be read; {code}: {summary}");
                resolved = entry(EntryType::FindingChanged, finding, summary);
            }
            entries.push(resolved);
        }
        for finding in after {
            let Some(earlier) = before.iter().find(|other| other.is_same(finding)) else {
                let lead = if finding.ignored.is_some() { "Ignored " } else { "" };
                let mut opened = linked(EntryType::FindingOpened, finding, lead, "Since");
                if let Some(replaced) =
                    with_same_cause(finding, before, after).filter(|_| opened.detail.trigger.is_none())
                {
                    opened.summary += &format!(" The same cause was reported as {} before.", replaced.code);
                }
                entries.push(opened);
                continue;
            };
            let changes = changes(earlier, finding);
            if !changes.is_empty() {
                let summary = format!("{}: {}. {}", finding.code, words::all(&changes), finding.summary);
                entries.push(entry(EntryType::FindingChanged, finding, summary).with_changes(changes));
            }
        }
        entries
    }

    fn trigger(
        &self,
        finding: &Finding,
        is_opening: bool,
        old: Option<&Workload>,
        new: Option<&Workload>,
        own: &[Entry],
    ) -> Option<Trigger> {
        if self.step.dating == Dating::FirstSeen {
            return None;
        }
        let of_own = |kind| {
            let entry = own.iter().find(|entry| entry.kind == kind)?;
            let summary = match kind {
                EntryType::ConstraintsChanged => words::some(&entry.detail.changes),
                _ => entry.summary.clone(),
            };
            Some(Trigger { subject: entry.subject.clone(), summary, manager: entry.manager.clone() })
        };
        let Some((old, new)) = old.zip(new) else {
            return of_own(EntryType::WorkloadAdded).or_else(|| of_own(EntryType::WorkloadRemoved));
        };
        if is_opening && finding.code == Code::PlacementDrift {
            return self.drift_trigger(finding, old, new, of_own(EntryType::PlacementChanged));
        }
        // A change that made a node eligible cannot have caused these findings, only uncovered them.
        let needs_a_loss = is_opening
            && matches!(
                finding.code,
                Code::NoMatchingNode | Code::TaintNotTolerated | Code::Unschedulable | Code::PartialMatch
            );
        let is_gain = |node: &Text| !old.may_use(self.step.before, node) && new.may_use(self.step.after, node);
        let policies = (is_about_policy(finding.code)
            && self.step.before.settings.policies != self.step.after.settings.policies)
            .then(|| Trigger {
                subject: None,
                summary: "the policies in the settings changed".to_owned(),
                manager: None,
            });
        (of_own(EntryType::ConstraintsChanged).or(policies))
            .or_else(|| self.node_trigger(finding, old, new, |node| !(needs_a_loss && is_gain(node))))
            .or_else(|| of_own(EntryType::PlacementChanged).filter(|_| follows_from_placement(finding.code)))
    }

    /// Pods drift by a change to the node under them, or by arriving there. Each is evaluated by its own spec, so no edit
    /// of the workload is to blame.
    fn drift_trigger(
        &self,
        finding: &Finding,
        old: &Workload,
        new: &Workload,
        moved: Option<Trigger>,
    ) -> Option<Trigger> {
        let is_on_ineligible = |node: &Text| new.has_pods_on(node) && !new.may_use(self.step.after, node);
        let has_moved_there = new.pods_by_node.iter().any(|(node, _)| is_on_ineligible(node) && !old.has_pods_on(node));
        self.node_trigger(finding, old, new, is_on_ineligible).or(moved.filter(|_| has_moved_there))
    }

    /// Prefers a change to a key that the finding names, on a node that the workload gained or lost by it.
    fn node_trigger(
        &self,
        finding: &Finding,
        old: &Workload,
        new: &Workload,
        counts: impl Fn(&Text) -> bool,
    ) -> Option<Trigger> {
        let rank = |NodeEdit { node, change }: &NodeEdit| {
            let has_flipped = || old.may_use(self.step.before, &node.name) != new.may_use(self.step.after, &node.name);
            let (is_named, has_flipped) = match change {
                NodeChange::Label(key, _) => {
                    (finding.keys.contains(key), new.profile.reads_label(key) && has_flipped())
                }
                NodeChange::Taint(key, _) => (finding.keys.contains(key), has_flipped()),
                NodeChange::Added | NodeChange::Removed => {
                    let has_key = |key| node.labels.contains_key(key) || node.taints.iter().any(|t| t.key == *key);
                    (finding.keys.iter().any(has_key), has_flipped())
                }
            };
            if counts(&node.name) { 2 * u8::from(has_flipped) + u8::from(is_named) } else { 0 }
        };
        // Of equals, `max_by_key` takes the last.
        let (best_rank, best) =
            self.node_edits.iter().rev().map(|edit| (rank(edit), edit)).max_by_key(|(rank, _)| *rank)?;
        if best_rank == 0 {
            return None;
        }
        let is_alike = |edit: &&NodeEdit| {
            std::mem::discriminant(&edit.change) == std::mem::discriminant(&best.change)
                && edit.change.field() == best.change.field()
                && rank(edit) == best_rank
        };
        let names: Vec<&Text> = self.node_edits.iter().filter(is_alike).map(|edit| &edit.node.name).collect();
        let summary = match &best.change {
            NodeChange::Added => nodes_were(&names, "added"),
            NodeChange::Removed => nodes_were(&names, "removed"),
            NodeChange::Label(_, change) | NodeChange::Taint(_, change) => change.on_nodes(&names),
        };
        let manager = best.change.field().and_then(|change| change.manager.clone());
        Some(Trigger { subject: Some(Key::node(&best.node.name)), summary, manager })
    }
}

/// A finding with the same cause that only `side` has, and that so replaces `finding` or is replaced by it.
fn with_same_cause<'a>(finding: &Finding, side: &'a [Finding], other_side: &[Finding]) -> Option<&'a Finding> {
    side.iter().find(|known| known.cause == finding.cause && !other_side.iter().any(|other| other.is_same(known)))
}

fn changes(old: &Finding, new: &Finding) -> Vec<FieldChange> {
    let [before, after] = [old, new].map(|finding| finding.ignored.as_ref().map(|ignored| &ignored.reason));
    let severity = FieldChange::new(Field::other("severity"), Some(old.severity), Some(new.severity));
    let ignored = FieldChange::new(Field::other("ignore rule"), before, after);
    [severity, ignored].into_iter().filter(|change| change.before != change.after).collect()
}
