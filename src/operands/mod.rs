//! Reads a custom resource's constraints and install state through its adapter.

mod placements;
mod predicate;
mod status;

pub use placements::{Fields, Placement, placements};
pub use status::{NodeStage, Operand};
