//! The JSON that the database holds, as types of its own, so that no change to the engine's types changes the file.
//! A form may gain a field that is left out while it has its default. Nothing in one is ever renamed or removed.

mod cluster;
mod constraints;
mod convert;
mod digest;
mod history;
mod notices;
pub mod rows;
mod settings;
#[cfg(test)]
mod tests;
mod workload;

pub use self::convert::{Stored, from_json, to_json};
pub use self::workload::StageOnNode;
