//! History entries as a list.

use askama::Template;
use jiff::SignedDuration;

use super::{Badge, SubjectLink, Time, Value, clip, finding};
use crate::engine::history::{Dating, Entry, EntryType, FieldChange};
use crate::engine::model::{Kind, Text};
use crate::store::Filter;
use crate::web::Error;
use crate::web::error::unless_away;
use crate::web::pages::Page;
use crate::web::pages::page::escape;

const MOST_CHANGES: usize = 8;

#[derive(Template)]
#[template(path = "parts/entries.html")]
pub struct Entries {
    rows: Vec<Row>,
}

struct Row {
    id: String,
    is_gap: bool,
    time: Time,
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
        Self { rows: entries.iter().map(|entry| row(page, entry)).collect() }
    }

    /// The latest entries up to the page's moment, gaps among them.
    pub async fn latest(page: &Page, filter: Filter, most: usize) -> Result<Self, Error> {
        let filter = Filter { to: page.at, with_gaps: true, ..filter };
        Ok(Self::new(page, &unless_away(page.record().history(&filter, None, most).await)?.items))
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

/// The summary without the subject that it starts with, as the link before it names that.
fn after_subject(entry: &Entry) -> &str {
    let names = entry.subject.iter().flat_map(|key| [key.to_string(), format!("{} {}", key.kind, key.name)]);
    let rest = names.filter_map(|name| entry.summary.strip_prefix(&name)?.strip_prefix([' ', ':'])).next();
    rest.unwrap_or(&entry.summary)
}

fn row(page: &Page, entry: &Entry) -> Row {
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
        // What is gone is shown as it was: just before this change, unless the change brought it.
        let is_arrival =
            matches!(entry.kind, EntryType::FirstSeen | EntryType::WorkloadAdded | EntryType::FindingOpened);
        let then = entry.time.checked_sub(SignedDuration::from_millis((!is_arrival).into())).unwrap_or(entry.time);
        match exists {
            true => page.subject(key),
            false => page.subject(key).at(page.url(&escape(&SubjectLink::path(key)), [("at", &*then.to_string())])),
        }
    });
    let trigger = entry.detail.trigger.as_ref().map(|trigger| format!("After {}", finding::tell(trigger)));
    let manager = entry.manager.as_ref().filter(|manager| trigger.is_none() && !entry.summary.contains(&***manager));
    let is_late = entry.dating == Dating::AfterGap && entry.kind != EntryType::WatchGap;
    let remarks = [
        trigger.filter(|_| entry.detail.trigger.as_ref().is_some_and(|cause| !entry.summary.contains(&cause.summary))),
        manager.map(|manager| format!("Written by {}", clip(manager, 128))),
        entry.actor.as_ref().map(|actor| format!("Change made by {actor}")),
        is_late.then(|| "Noticed after a gap; it happened at some time during it".to_owned()),
    ];
    let value = |text: &Option<String>| Value(text.as_ref().map(|text| Text::from(clip(text, 140))));
    let change =
        |change: &FieldChange| (clip(&change.field.to_string(), 140), value(&change.before), value(&change.after));
    Row {
        id: super::id((entry.id, entry.kind, &entry.subject, &entry.summary)),
        is_gap: entry.kind == EntryType::WatchGap,
        time: page.time(entry.time),
        then: page.url("/", [("at", &*entry.time.to_string())]),
        badge: Badge::new(tone, entry.kind),
        subject,
        summary: clip(after_subject(entry), 600),
        remarks: remarks.into_iter().flatten().collect(),
        changes: entry.detail.changes.iter().take(MOST_CHANGES).map(change).collect(),
        more_changes: entry.detail.changes.len().saturating_sub(MOST_CHANGES),
    }
}
