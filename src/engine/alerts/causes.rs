//! A view's findings by cause, and whether a cause that is no longer there has really been resolved.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::notice::{MAX_TEXT_CHARS, Notice, NoticeType};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::history::{Entry, EntryType, Trigger};
use crate::engine::model::{Key, Kind, Severity, Text, words};

const MAX_SUBJECTS: usize = 100;
/// A longer command is left out, since half a command is worse than none.
const MAX_COMMAND_BYTES: usize = 2000;

/// Findings that share a cause.
pub struct Cause<'a> {
    /// The oldest of the most severe findings.
    pub lead: &'a Finding,
    /// In order, without repeats.
    pub subjects: Vec<&'a Key>,
    pub findings: Vec<&'a Finding>,
}

pub type Causes<'a> = BTreeMap<&'a Text, Cause<'a>>;

/// Names a whole cause, or its findings in one namespace.
pub fn cause_key(cause: &str, namespace: Option<&str>) -> Text {
    namespace.map_or_else(|| cause.into(), |namespace| format!("{cause}/{namespace}").into())
}

/// `filter` is given ignored findings too.
pub fn by_cause<'a>(view: &'a View, filter: impl Fn(&Finding) -> bool) -> Causes<'a> {
    let of_workloads = view.workloads.values().flat_map(|workload| &workload.findings);
    let findings = of_workloads.chain(view.node_findings.values().flatten());
    group(findings.filter(|finding| filter(finding)), |finding| &finding.cause)
}

fn group<'a>(findings: impl Iterator<Item = &'a Finding>, key: fn(&Finding) -> &Text) -> Causes<'a> {
    let mut groups = Causes::new();
    let rank = |finding: &Finding| (finding.ignored.is_some(), Reverse(finding.severity), finding.since);
    for finding in findings {
        let new = Cause { lead: finding, subjects: Vec::new(), findings: Vec::new() };
        let cause = groups.entry(key(finding)).or_insert(new);
        if rank(finding) < rank(cause.lead) {
            cause.lead = finding;
        }
        if cause.subjects.last() != Some(&&finding.subject) {
            cause.subjects.push(&finding.subject);
        }
        cause.findings.push(finding);
    }
    groups
}

impl<'a> Cause<'a> {
    pub fn severity(&self) -> Severity {
        self.lead.severity
    }

    /// Cluster-scoped subjects are under the empty name.
    pub fn by_namespace(&self) -> Causes<'a> {
        group(self.findings.iter().copied(), |finding| &finding.subject.namespace)
    }

    /// The summary and the fix are those of `lead`, and the subjects in its namespace come first.
    pub fn notice(&self, lead: &Finding) -> Notice {
        let mut subjects = self.subjects.clone();
        subjects.sort_by_key(|subject| (**subject != lead.subject, subject.namespace != lead.subject.namespace));
        let fix = lead.fixes.first();
        Notice {
            severity: self.severity(),
            subjects: subjects.iter().take(MAX_SUBJECTS).map(ToString::to_string).collect(),
            subject_count: subjects.len(),
            fix: fix.map(|fix| words::one_line(&fix.summary, MAX_TEXT_CHARS)),
            command: fix.and_then(|fix| fix.command.clone()).filter(|command| command.len() <= MAX_COMMAND_BYTES),
            ..Notice::new(NoticeType::Opened, &lead.cause, lead.code.as_str(), &lead.summary, lead.since)
        }
    }
}

/// What one step's history entries say about each cause.
pub struct Events<'a> {
    by_cause: FxHashMap<(EntryType, &'a str), &'a Entry>,
    /// The kinds that cannot be read, in whole or in part, after the step.
    pub unread: Vec<Text>,
}

impl<'a> Events<'a> {
    pub fn new(view: &View, entries: &'a [Entry]) -> Self {
        let mut by_cause = FxHashMap::default();
        for entry in entries {
            let Some(finding) = &entry.detail.finding else { continue };
            let known: &mut &Entry = by_cause.entry((entry.kind, finding.cause.as_str())).or_insert(entry);
            if known.detail.trigger.is_none() {
                *known = entry;
            }
        }
        Self { by_cause, unread: view.not_checked() }
    }

    pub fn trigger(&self, kind: EntryType, cause: &'a str) -> Option<&'a Trigger> {
        self.by_cause.get(&(kind, cause))?.detail.trigger.as_ref()
    }

    pub fn is_resolved(&self, cause: &'a str) -> bool {
        self.by_cause.contains_key(&(EntryType::FindingResolved, cause))
    }

    /// Whether a missing cause may still be there: a kind has become unreadable since the cause was last seen, and no
    /// change is known to have resolved the cause.
    pub fn may_hide(&self, cause: &'a str, unread_then: &[Text]) -> bool {
        self.unread.iter().any(|kind| !unread_then.contains(kind))
            && self.trigger(EntryType::FindingResolved, cause).is_none()
    }
}

/// A clause, if the view's nodes or pods cannot be listed: without them, little else can be checked.
pub fn unlisted_essentials(view: &View) -> Option<String> {
    let mut unlisted = view.cluster_wide.not_checked.iter().filter(|unread| !unread.partial);
    let unread = unlisted.find(|unread| unread.kind == Kind::Node || unread.kind == Kind::Pod)?;
    Some(format!("{}s cannot be listed ({})", unread.kind.to_lowercase(), unread.reason))
}
