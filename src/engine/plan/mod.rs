//! The questions that are put to the simulator about a view.

pub mod resilience;
pub mod what_if;
