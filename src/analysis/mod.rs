//! Cluster state in; an immutable view, and its difference from the last, out.

mod analyze;
mod cases;
mod explain;
pub mod history;
mod owners;
mod policies;
mod preview;
mod view;
mod what_if;

pub use analyze::analyze;
pub use explain::Explanation;
pub use policies::PolicyReport;
pub use preview::{preview, preview_without_fixes};
pub use view::{Facts, Surroundings, View, Workload};
pub use what_if::{Displaced, Outcome};
