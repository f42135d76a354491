//! Cluster state in; an immutable view out.

mod analyze;
mod closest;
mod explain;
mod find;
mod judging;
mod policies;
mod preview;
mod stale;
mod survey;
mod view;

pub use analyze::{Supposition, analyze};
pub use explain::{Explanation, ReplicaCount};
pub use policies::PolicyReport;
pub use preview::preview;
pub use view::{ClusterWide, Facts, Part, View, Workload};
