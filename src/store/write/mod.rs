//! Writes a record, one sealed commit at a time, and prunes it.

pub mod commit;
mod pruner;
pub mod resume;
mod tables;
pub mod writer;
