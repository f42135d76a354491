//! Cluster state in; an immutable view out.

mod analyze;
mod closest;
mod evaluate;
mod explain;
mod find;
mod index_nodes;
mod policies;
mod preview;
mod stale;
mod view;

pub use analyze::{WhatIfInput, analyze};
pub use explain::{Explanation, ReplicaCount};
pub use policies::PolicyReport;
pub use preview::preview;
pub use view::{ClusterWide, Facts, Part, View, Workload};
