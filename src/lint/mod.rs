//! Takes the text of manifests that are not applied yet: their objects, where each field is written, and what is
//! wrong with their placement fields. Reads no file, and knows nothing of the cluster.

mod adapted;
mod fault;
mod items;
mod location;
mod manifests;
mod schema;
mod shape;
mod stray;
mod syntax;
#[cfg(test)]
mod tests;
mod undecodable;
mod values;
mod walk;
mod written;

pub use location::{Location, helm_source};
pub use manifests::{Invalid, Manifests};
