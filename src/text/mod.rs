//! Bytes to text, and YAML with positions. Knows nothing of Kubernetes objects.

mod encoding;
pub mod yaml;

pub use encoding::{decode, name, open, read, read_all};
