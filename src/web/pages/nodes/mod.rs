//! `/nodes` and `/nodes/{name}`: each node's state, and how it differs from the rest of its pool.

pub mod devices;
pub mod health;
mod list;
mod node;
mod norm;

pub use list::list;
pub use node::show;
