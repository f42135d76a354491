//! The pure core: no I/O and no clock. Each module imports only those before it in ARCHITECTURE.md.

pub mod alerts;
pub mod analysis;
pub mod decode;
pub mod findings;
pub mod history;
pub mod model;
pub mod operands;
pub mod placement;
pub mod plan;
pub mod scheduler;
pub mod settings;
pub mod simulation;
#[cfg(test)]
pub mod tests;
