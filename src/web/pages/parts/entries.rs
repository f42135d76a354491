//! History entries as a list.

use askama::Template;
use jiff::{SignedDuration, Timestamp};

use super::{Badge, Field, SubjectLink, Time, Value, clip, finding};
use crate::engine::history::{Dating, Entry, EntryType, FieldChange};
use crate::engine::model::{Kind, Text};
use crate::query::history::Difference;
use crate::store::Filter;
use crate::web::Error;
use crate::web::error::unless_away;
use crate::web::pages::Page;
use crate::web::pages::page::escape;

const MAX_CHANGES: usize = 8;

#[derive(Template)]
#[template(path = "parts/entries.html")]
pub struct Entries {
    rows: Vec<Row>,
    /// Dates and clock times, in place of how long ago each entry was.
    shows_clock: bool,
    is_unavailable: bool,
}

struct Row {
    id: String,
    is_gap: bool,
    /// `None` for a difference that history has no entry for.
    time: Option<Time>,
    /// The overview at that moment.
    then: String,
    badge: Badge,
    subject: Option<SubjectLink>,
    summary: String,
    remarks: Vec<String>,
    changes: Vec<(String, Value, Value)>,
    more_changes: usize,
}

impl Entries {
    pub fn new(page: &Page, entries: &[Entry]) -> Self {
        // A reader who asks for a range thinks in clock times.
        let has_range = ["from", "to"].iter().any(|name| page.params.get(name).is_some());
        let row = |entry: &Entry| row(page, entry, Some(page.time(entry.time)), last_existed(entry));
        Self { rows: entries.iter().map(row).collect(), shows_clock: has_range, is_unavailable: false }
    }

    pub fn of_differences(page: &Page, differences: &[Difference], [from, to]: [Timestamp; 2]) -> Self {
        let removed: Vec<_> =
            differences.iter().filter(|it| is_removal(&it.entry)).map(|it| &it.entry.subject).collect();
        let row = |Difference { entry, is_dated }: &Difference| {
            let is_gone = removed.contains(&&entry.subject) || entry.kind == EntryType::FindingResolved;
            row(page, entry, is_dated.then(|| page.time(entry.time)), if is_gone { from } else { to })
        };
        Self { rows: differences.iter().map(row).collect(), shows_clock: true, is_unavailable: false }
    }

    /// The latest entries up to the page's moment, gaps among them.
    pub async fn latest(page: &Page, filter: Filter, limit: usize) -> Result<Self, Error> {
        let filter = Filter { to: page.at, with_gaps: true, ..filter };
        let read = unless_away(page.record().history(&filter, None, limit).await.map(Some))?;
        Ok(Self { is_unavailable: read.is_none(), ..Self::new(page, &read.unwrap_or_default().items) })
    }

    /// For a narrow column.
    pub fn brief(mut self) -> Self {
        for row in &mut self.rows {
            row.changes.clear();
            row.summary = clip(&row.summary, 160);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl Page {
    pub fn entry_type_choice(&self) -> Field {
        let choice = self.choice("type", "Type", EntryType::ALL.iter().map(|kind| kind.as_str()));
        choice.labelled(|name| Some(name.parse::<EntryType>().ok()?.label()))
    }
}

fn is_removal(entry: &Entry) -> bool {
    let is_last = |change: &FieldChange| change.after.is_none();
    match entry.kind {
        EntryType::WorkloadRemoved => true,
        EntryType::NodeChanged => entry.detail.changes.iter().any(FieldChange::removes_node),
        EntryType::PlacementChanged | EntryType::OperandChanged => entry.detail.changes.iter().all(is_last),
        EntryType::FindingChanged => entry.detail.changes.is_empty(),
        _ => false,
    }
}

/// A moment at which the entry's subject existed: just before an entry that may have ended it.
fn last_existed(entry: &Entry) -> Timestamp {
    let may_be_gone =
        is_removal(entry) || matches!(entry.kind, EntryType::FindingResolved | EntryType::AcknowledgementEnded);
    entry.time.checked_sub(SignedDuration::from_millis(may_be_gone.into())).unwrap_or(entry.time)
}

/// The summary without the subject that it starts with, as the link before it names that.
fn after_subject(entry: &Entry) -> &str {
    let names = entry.subject.iter().flat_map(|key| [key.to_string(), format!("{} {}", key.kind, key.name)]);
    let rest = names.filter_map(|name| entry.summary.strip_prefix(&name)?.strip_prefix([' ', ':'])).next();
    rest.unwrap_or(&entry.summary)
}

/// A subject that is gone is linked to its page at `existed`.
fn row(page: &Page, entry: &Entry, time: Option<Time>, existed: Timestamp) -> Row {
    let tone = match entry.kind {
        EntryType::FindingOpened => entry.detail.finding.as_ref().map_or("error", |finding| finding.severity.as_str()),
        EntryType::FindingResolved => "ok",
        EntryType::Acknowledged => "info",
        EntryType::WatchGap | EntryType::VisibilityChanged | EntryType::HistoryPruned => "warning",
        _ => "idle",
    };
    let subject = entry.subject.as_ref().map(|key| {
        let exists =
            page.view.workloads.contains_key(key) || key.is(Kind::Node) && page.view.nodes.get(&key.name).is_some();
        match exists {
            true => page.subject(key),
            false => page.subject(key).at(page.url(&escape(&SubjectLink::path(key)), [("at", &*existed.to_string())])),
        }
    });
    let trigger = entry.detail.trigger.as_ref().map(|trigger| format!("After {}", finding::tell(trigger)));
    let manager = entry.manager.as_ref().filter(|manager| trigger.is_none() && !entry.summary.contains(&***manager));
    let is_late = entry.dating == Dating::AfterGap && entry.kind != EntryType::WatchGap;
    let remarks = [
        trigger.filter(|_| entry.detail.trigger.as_ref().is_some_and(|cause| !entry.summary.contains(&cause.summary))),
        manager.map(|manager| format!("Written by {}", clip(manager, 128))),
        entry.actor.as_ref().map(|actor| format!("Change made by {actor}")),
        is_late.then(|| {
            "This is when Bayplan noticed. It happened earlier, in a gap or while some kind could not be read"
                .to_owned()
        }),
    ];
    let value = |text: &Option<String>| Value(text.as_ref().map(|text| Text::from(clip(text, 140))));
    let change =
        |change: &FieldChange| (clip(&change.field.to_string(), 140), value(&change.before), value(&change.after));
    Row {
        id: super::id((entry.id, entry.kind, &entry.subject, &entry.summary)),
        is_gap: entry.kind == EntryType::WatchGap,
        time,
        then: page.url("/", [("at", &*entry.time.to_string())]),
        badge: Badge::new(tone, entry.kind.label()),
        subject,
        summary: clip(after_subject(entry), 600),
        remarks: remarks.into_iter().flatten().collect(),
        changes: entry.detail.changes.iter().take(MAX_CHANGES).map(change).collect(),
        more_changes: entry.detail.changes.len().saturating_sub(MAX_CHANGES),
    }
}
