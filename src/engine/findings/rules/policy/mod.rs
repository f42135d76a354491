//! Rules on which nodes a workload is meant to run on.

pub mod coverage_gap;
pub mod off_policy;
pub mod pool_intruder;
