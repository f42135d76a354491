//! Reads a record: its history, and the view at any recorded time.

pub mod acknowledgements;
pub mod entries;
pub mod minutes;
pub mod moment;
pub mod period;
pub mod record;
pub mod series;
mod view_builder;
