//! The difference between two views, as history entries.

mod actor;
mod clues;
mod cluster_wide;
mod credit;
mod difference;
mod edits;
mod entry;
mod figures;
mod findings;
mod nodes;
mod pairs;
mod search;
mod step;
#[cfg(test)]
pub mod tests;
mod unseen;
mod unseen_owners;
mod workloads;

pub use self::actor::{Actor, AuditEvent, Match, Verb};
pub use self::clues::{CREDITABLE, Clue, Witness, clues};
pub use self::credit::Credit;
pub use self::difference::{compare, entries, to_record};
pub use self::edits::{Edit, Edits};
pub use self::entry::{Dating, Detail, Entry, EntryType, FieldChange, FindingName, Gap, Trigger};
pub use self::pairs::{changed_findings, changed_node_findings, changed_nodes, changed_workloads, differing};
pub use self::search::TriggerSearch;
pub use self::unseen::as_restored;
