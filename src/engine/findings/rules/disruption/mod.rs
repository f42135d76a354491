//! Rules on what a drain, or the loss of one node, would do to a workload.

pub mod drain_blocked;
pub mod single_point_of_failure;
