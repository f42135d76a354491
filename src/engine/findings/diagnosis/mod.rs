//! Works out why a pod cannot run. Several rules share each diagnosis; none of them reports a finding itself.

pub mod autoscaler;
pub mod devices;
pub mod lost_label;
pub mod mismatch;
pub mod near_miss;
pub mod obstacle;
pub mod owner;
pub mod pending;
pub mod plugin;
pub mod pod_group;
pub mod policy;
pub mod queue;
pub mod rejection;
pub mod spread;
pub mod supplier;
pub mod taints;
pub mod windows;
