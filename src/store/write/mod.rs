//! Writes a record, one sealed commit at a time, and prunes it.

pub mod commit;
pub mod opening;
pub mod prune;
pub mod resume;
pub mod retention;
pub mod turns;
pub mod writer;
