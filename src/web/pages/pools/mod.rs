//! `/pools` and `/pools/{name}`: what runs on each pool, pinned or not, and what else may enter.

pub mod capacity;
mod group;
mod growth;
mod list;
mod placed_workloads;
mod pool;
mod tiles;

pub use list::{filters, list};
pub use pool::show;
