//! What the record is asked, and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::analysis::View;
use crate::engine::findings::Verdict;
use crate::engine::history::{Entry, EntryType, Gap};
use crate::engine::model::{Key, Phase, Stage, Text};

/// The cluster as it was recorded at a moment.
#[derive(Clone, Debug)]
pub struct Past {
    pub view: Arc<View>,
    pub coverage: Coverage,
}

/// Whether the record can vouch for a moment.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    Recorded,
    /// The view is the last one before the gap.
    InGap(Gap),
    /// The view is empty. Holds when the record begins, if it has.
    BeforeRecord(Option<Timestamp>),
    /// The view is empty. Holds the earliest moment that is kept.
    Pruned(Timestamp),
    /// The view is the latest one.
    Future,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Inclusive. A gap that began by then counts, although its entry is dated at its end.
    pub to: Option<Timestamp>,
    pub subject: Option<Key>,
    pub namespace: Option<String>,
    pub pool: Option<String>,
    /// A user, who acted or was impersonated.
    pub actor: Option<String>,
    /// Empty takes every type.
    pub types: Vec<EntryType>,
    /// Keeps `watch-gap` and `history-pruned` entries whatever the other filters say.
    pub with_gaps: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Newest first.
    pub items: Vec<Entry>,
    /// The cursor of the next page.
    pub next: Option<i64>,
}

/// The causes that were open at the worst moment of the step that starts at `time`. Ignored ones do not count.
#[derive(Clone, Debug, PartialEq)]
pub struct TrendPoint {
    pub time: Timestamp,
    pub errors: u32,
    pub warnings: u32,
    pub infos: u32,
}

/// A value and the time in which it held.
#[derive(Clone, Debug, PartialEq)]
pub struct Span<T> {
    pub value: T,
    pub since: Timestamp,
    /// `None` while it holds.
    pub until: Option<Timestamp>,
}

/// An operand's life, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub phases: Vec<Span<Phase>>,
    /// By node.
    pub stages: BTreeMap<Text, Vec<Span<Stage>>>,
}

/// A workload that was outside a policy, or intruded on its nodes.
pub type Breach = Span<(Key, Verdict)>;

impl<T: PartialEq> Span<T> {
    /// Adds a span to those before it, as part of the last one if it only continues that.
    pub(in crate::store) fn extend(spans: &mut Vec<Self>, value: T, since: Timestamp, until: Option<Timestamp>) {
        match spans.last_mut() {
            Some(last) if last.value == value && last.until == Some(since) => last.until = until,
            _ => spans.push(Self { value, since, until }),
        }
    }
}

impl Coverage {
    /// `recorded`, `gap`, `before-record`, `pruned` or `future`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::InGap(_) => "gap",
            Self::BeforeRecord(_) => "before-record",
            Self::Pruned(_) => "pruned",
            Self::Future => "future",
        }
    }

    /// A sentence for whoever asked, unless the moment was recorded.
    pub fn warning(&self) -> Option<String> {
        Some(match self {
            Self::Recorded => return None,
            Self::InGap(Gap { since, until, cause }) => {
                let end = until.map_or_else(|| "now".to_owned(), |until| format!("{until:.0}"));
                format!(
                    "This moment is in a gap in the record, from {since:.0} to {end}: {cause}. Shown is the last state known before it."
                )
            }
            Self::BeforeRecord(Some(began)) => format!("This moment is before the record, which begins at {began:.0}."),
            Self::BeforeRecord(None) => "This moment is before the record: nothing has been recorded yet.".to_owned(),
            Self::Pruned(kept) => {
                format!("This moment is before the record: history before {kept:.0} has been pruned.")
            }
            Self::Future => "This moment is in the future. Shown is the latest state known.".to_owned(),
        })
    }
}
