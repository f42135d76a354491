//! Places many pods in turn on a copy of the cluster, as kube-scheduler does: assume, forget, rewind and preempt.
//!
//! `placement` is the reference for one pod, and a property test holds the two equal. This module knows nothing of why
//! pods come and go.

mod cache;
mod claims;
mod column;
mod counters;
mod devices;
mod filter;
mod moves;
mod nodes;
mod preemption;
mod queued_pod;
mod queueing_hint;
mod spread;

pub use cache::{Cache, Delta, PodInfo};
pub use column::Supply;
pub use filter::Filter;
pub use nodes::{NodeInfo, NodeState, unreachable};
pub use preemption::{Preemption, Victim, select_victims};
pub use queued_pod::{Constraint, QueuedPod, QueuedPods};
pub use queueing_hint::QueueingHint;
