//! YAML, read as kubectl reads it.

mod documents;
mod leniency;
mod parse;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;

pub use documents::{Document, documents, is_separator};
pub use parse::{Allowance, Error, MAX_BYTES, Problem, parse, parse_list};
pub use scalar::resolve;
pub use tree::{Entry, Node, Position, Span, Value};
