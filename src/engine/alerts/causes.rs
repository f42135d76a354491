//! A view's findings by cause, and whether a cause that is no longer there has really ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::notice::{LONGEST_TEXT, Notice, NoticeType};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::history::{Entry, EntryType, Trigger};
use crate::engine::model::{Key, Kind, Severity, Text, words};

const MOST_SUBJECTS: usize = 100;
/// A longer one is left out, since half a command is worse than none.
const LONGEST_COMMAND: usize = 2000;

/// The findings that share a cause.
pub struct Cause<'a> {
    /// The worst, and of those the oldest.
    pub lead: &'a Finding,
    /// In order, each once.
    pub subjects: Vec<&'a Key>,
}

pub type Causes<'a> = BTreeMap<&'a Text, Cause<'a>>;

/// Ignored findings are offered too.
pub fn by_cause<'a>(view: &'a View, takes: impl Fn(&Finding) -> bool) -> Causes<'a> {
    let mut causes = Causes::new();
    let rank = |finding: &Finding| (finding.ignored.is_some(), Reverse(finding.severity), finding.since);
    let of_workloads = view.workloads.values().flat_map(|workload| &workload.findings);
    for finding in of_workloads.chain(view.node_findings.values().flatten()).filter(|finding| takes(finding)) {
        let cause = causes.entry(&finding.cause).or_insert(Cause { lead: finding, subjects: Vec::new() });
        if rank(finding) < rank(cause.lead) {
            cause.lead = finding;
        }
        if cause.subjects.last() != Some(&&finding.subject) {
            cause.subjects.push(&finding.subject);
        }
    }
    causes
}

impl Cause<'_> {
    pub fn severity(&self) -> Severity {
        self.lead.severity
    }

    pub fn notice(&self) -> Notice {
        let Self { lead, subjects } = self;
        let others = subjects.iter().copied().filter(|subject| **subject != lead.subject);
        let fix = lead.fixes.first();
        Notice {
            severity: lead.severity,
            subjects: [&lead.subject].into_iter().chain(others).take(MOST_SUBJECTS).map(Key::to_string).collect(),
            subject_count: subjects.len(),
            fix: fix.map(|fix| words::one_line(&fix.summary, LONGEST_TEXT)),
            command: fix.and_then(|fix| fix.command.clone()).filter(|command| command.len() <= LONGEST_COMMAND),
            ..Notice::new(NoticeType::Opened, &lead.cause, lead.code.as_str(), &lead.summary, lead.since)
        }
    }
}

/// What one step's history entries say of each cause.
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

    /// Whether a cause that is missing may only be out of sight: a kind has become unreadable since it was seen, and
    /// no change is known to have ended it.
    pub fn may_hide(&self, cause: &'a str, unread_then: &[Text]) -> bool {
        self.unread.iter().any(|kind| !unread_then.contains(kind))
            && self.trigger(EntryType::FindingResolved, cause).is_none()
    }
}

/// A clause, if the view's nodes or pods cannot be listed: without them, little else can be judged.
pub fn unlisted_essentials(view: &View) -> Option<String> {
    let mut unlisted = view.cluster_wide.not_checked.iter().filter(|unread| !unread.partial);
    let unread = unlisted.find(|unread| unread.kind == Kind::Node || unread.kind == Kind::Pod)?;
    Some(format!("{}s cannot be listed ({})", unread.kind.to_lowercase(), unread.reason))
}
