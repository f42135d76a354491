//! Rules on pods that are not created, not admitted or Pending.

pub mod manifest_rollout;
pub mod next_pod;
pub mod no_matching_device;
pub mod no_matching_node;
pub mod not_admitted;
pub mod pods_not_created;
pub mod rollout_deadlock;
pub mod taint_not_tolerated;
pub mod unschedulable;
