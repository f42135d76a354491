//! Which nodes a pod may use, and why not the others. Knows nothing of findings, operands or time.

pub mod admission;
mod check;
pub mod devices;
pub mod filters;
mod growth;
mod index;
mod label_index;
mod node_set;
mod owners;
mod platform;
mod pools;
mod profile;
pub mod proposal;
mod reason;
mod scalable;
mod state;
mod topology;
mod volume_affinity;

pub use admission::mutating::{ObservedPod, admit, admit_pod, extended_resource_tolerations};
pub use admission::needs::admit_needs;
pub use check::{Category, Check, Obstacle, Rule, passing_all};
pub use filters::checks;
pub use growth::{ScaleUpBlocker, could_add_node, growth, growth_among};
pub use index::NodeIndex;
pub use node_set::{NodeSet, bits_at_least, keep_at_least};
pub use owners::{Members, Owners};
pub use platform::Platform;
pub use pools::{Pool, is_managed, is_pool_label, kubectl_labels};
pub use profile::{Added, Mode, Origin, Profile, Refusal, VolumeReach};
pub use proposal::{LabelEdit, Proposal};
pub use reason::{NearbyPod, Unschedulable};
pub use scalable::{declared_pools, mark_startup_taints, remember_autoscaled};
pub use state::{Candidate, ClusterState};
pub use topology::Topology;
pub use volume_affinity::VolumeAffinity;
