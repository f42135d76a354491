//! `/nodes` and `/nodes/{name}`: each node's state, and how it differs from the rest of its pool.

mod baseline;
pub mod devices;
pub mod health;
mod list;
mod node;

pub use list::list;
pub use node::show;
