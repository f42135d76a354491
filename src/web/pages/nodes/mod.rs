//! `/nodes` and `/nodes/{name}`: each node's state, and how it differs from the rest of its pool.

pub mod devices;
mod difference;
mod list;
mod node;

pub use list::{filters, list};
pub use node::show;

use super::parts::Badge;
use crate::query::nodes::Health;

fn badge(health: &Health, slot: usize) -> Badge {
    let (tone, name) = health.trouble(slot).unwrap_or(("ok", "ready"));
    Badge::new(tone, name)
}
