//! Fixes. Each is simulated, with every replica, before it is offered.

mod admission;
mod allowances;
mod bounds;
mod command;
mod draft;
mod installers;
mod labels;
mod managed;
mod needs;
mod node_edit;
mod nodes;
mod offer;
mod pods;
mod restart;
mod taints;
mod trial;

pub use admission::{for_refusal, narrowed_to, without_node_name};
pub use allowances::{create_account, raise_quotas};
pub use command::{Kubectl, Patch};
pub use draft::{Draft, replace_requirement};
pub use installers::update_installers;
pub use labels::{for_mismatch, widened};
pub use managed::{lead_with_lasting_change, with_lasting_change};
pub use needs::{for_obstacles, lower_request, priority_class_for};
pub use node_edit::NodeEditEffect;
pub use nodes::{relabel, restore_label};
pub use pods::{move_pods, old_pod_first, renew, replace_stuck};
pub use restart::keeps_old_pods;
pub use taints::for_taints;
