//! Turns a live cluster, files or the demo script into one stream of changes.

pub mod decode;
pub mod demo;
pub mod files;
pub mod live;
pub mod manifests;
pub mod yaml;
