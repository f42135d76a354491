//! The difference between two views, as history entries.

mod entry;

pub use entry::{Dating, Detail, Entry, EntryType, FieldChange, FindingName, Gap, Trigger};

use super::View;

/// What differs between two moments: nodes first, then workloads in order of subject.
pub fn compare(_before: &View, _after: &View) -> Vec<Entry> {
    Vec::new()
}
