//! Rules on what goes wrong on a node: a bound pod that cannot start there, or a node that does not join.

pub mod node_not_joining;
pub mod node_plugin_missing;
pub mod pod_rejected;
pub mod volume_held;
pub mod wrong_platform;
