//! What the record keeps of a view, and the history entries that say how one view differs from the one before.

mod actor;
mod attribution;
mod bounds;
mod cluster_wide;
mod difference;
mod edits;
mod entry;
mod expected_write;
mod field;
mod figures;
mod findings;
mod last_known;
mod nodes;
mod pairs;
mod search;
#[cfg(test)]
pub mod tests;
mod workloads;

pub use self::actor::{Actor, AuditEvent, Match, Verb};
pub use self::attribution::Attribution;
pub use self::bounds::Interruptions;
pub use self::difference::{compare, entries, to_record};
pub use self::edits::{Edit, Edits};
pub use self::entry::{CLOCK_LEEWAY, Dating, Detail, Entry, EntryType, FindingName, Gap, Trigger};
pub use self::expected_write::{ExpectedWrite, StepContext, expected_writes};
pub use self::field::{Field, FieldChange};
pub use self::last_known::as_restored;
pub use self::pairs::{changed_findings, changed_node_findings, changed_nodes, changed_workloads, differing};
pub use self::search::{TriggerSearch, resolution};
