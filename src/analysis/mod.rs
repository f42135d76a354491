//! Cluster state in; an immutable view, and its difference from the last, out.

pub mod history;
mod interface;
mod view;

pub use interface::*;
pub use view::{Facts, Surroundings, Totals, View, Workload};
