//! The lower half of the program, compiled apart so that a build takes half the memory. It is no public API.

// Clippy reads these modules as part of the binary, where it can tell which of them are unused.
#![cfg(not(clippy))]

pub mod chart;
pub mod demo;
pub mod engine;
pub mod lint;
pub mod source;
pub mod text;
