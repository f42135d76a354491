//! Turns a live cluster or saved files into one stream of changes, and audit logs into the writes behind them.

pub mod audit;
pub mod files;
mod json;
pub mod live;
