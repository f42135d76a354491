//! Every question that a user can ask, with its filters and its JSON. Pages, the API and commands share them.
//! JSON fields may be added, and never renamed.

mod acknowledgement;
mod background_table;
pub mod capacity;
pub mod clusters;
pub mod command;
pub mod explanation;
mod finding;
pub mod findings;
pub mod history;
pub mod nodes;
pub mod operands;
pub mod policies;
mod request;
pub mod resilience;
pub mod scenario;
pub mod status;
mod strings;
mod viewer;
mod what_if;
pub mod workloads;

pub use self::acknowledgement::AcknowledgementJson;
pub use self::finding::{FindingJson, LocationJson};
pub use self::request::{Error, Freshness, LabelFilter, List, Paging, Params, Search, cursor_of, passes, unless_away};
pub use self::resilience::LossJson;
pub use self::strings::strings;
pub use self::viewer::{Grants, Moment, Reader, Record, Viewer, needs_whole_cluster};
pub use self::what_if::{PodJson, PoolUsageJson, RemedyJson, WhatIfJson};
