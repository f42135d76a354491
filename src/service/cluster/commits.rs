//! Builds the record's commits, with no database at hand. The store only applies them.

use std::sync::Arc;

use jiff::Timestamp;

use super::clock::When;
use crate::engine::alerts::{self, Acknowledgement, Refusal};
use crate::engine::analysis::View;
use crate::engine::history::{self, CLOCK_LEEWAY, Dating, Edits, Entry, Gap};
use crate::engine::model::Text;
use crate::store::{Commit, Head, timestamp};

/// The commit of a new view, which ends any open gap.
pub fn of_view(before: Head, view: Arc<View>, when: When, edits: Edits) -> Commit {
    let observed = Some(view.clone());
    // Times only move forward, even if the clock does not.
    let floor = [before.latest.max(before.pruned).map(|taken| taken + 1), before.alive].into_iter().flatten();
    let time = floor.fold(when.time.as_millisecond().max(before.seal.time), i64::max);
    let date = timestamp(time);
    let (dating, alive) = match &before {
        Head { began: None, .. } => (Dating::FirstSeen, Some(time)),
        Head { open_gap: Some(_), .. } => (Dating::AfterGap, Some(time)),
        _ => (Dating::Observed, before.alive.max(Some(when.contact.as_millisecond()))),
    };
    let view = history::to_record(&before.view, view);
    let gap = before.open_gap.clone().map(|gap| Entry::of_gap(Gap { until: Some(date), ..gap }, date));
    let mut entries = history::entries(&before.view, &view, date, dating);
    entries.splice(..0, gap);
    let mut acknowledgements = before.acknowledgements.clone();
    for cause in alerts::outlived(&acknowledgements, &view, &entries) {
        entries.extend(acknowledgements.remove(&cause).map(|given| given.outlived_entry(&cause, date)));
    }
    if date.duration_since(when.system_time).abs() > CLOCK_LEEWAY {
        entries.iter_mut().for_each(|entry| entry.mention_clock(when.system_time));
    }
    let began = before.began.or(Some(time));
    let after = Head { view, began, latest: Some(time), alive, open_gap: None, acknowledgements, ..before.clone() };
    Commit { observed, edits, ..Commit::new(time, entries, before, after) }
}

/// With no `note`, the commit that takes an acknowledgement back; `None` if the cause has none.
pub fn of_acknowledgement(
    before: Head,
    cause: &Text,
    by: Option<&str>,
    note: Option<&str>,
    now: Timestamp,
) -> Result<Option<Commit>, Refusal> {
    let time = before.seal.time.max(now.as_millisecond());
    let given = Acknowledgement::new(&before.view, cause, by, note.unwrap_or_default(), timestamp(time));
    let mut after = before.clone();
    let entry = match after.acknowledgements.remove(cause) {
        _ if note.is_some() => after.acknowledgements.entry(cause.clone()).or_insert(given?).given_entry(cause),
        Some(earlier) => earlier.withdrawn_entry(cause, by, timestamp(time)),
        None => return given.map(|_| None),
    };
    Ok(Some(Commit::new(time, vec![entry], before, after)))
}
