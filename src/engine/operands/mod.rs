//! Reads a custom resource's constraints and install state through its adapter.

mod install;
mod phase;
mod placements;
mod predicate;
mod provides;
mod stages;
mod status;

pub use install::Install;
pub use phase::Progress;
pub use placements::{Fields, Placement, placements};
pub use status::{NodeStage, Operand};
