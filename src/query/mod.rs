//! The JSON that the API and the commands share. Fields may be added, and never renamed.

mod acknowledgement;
mod explanation;
mod finding;
pub mod resilience;
pub mod scenario;
mod strings;
mod what_if;

pub use self::acknowledgement::AcknowledgementJson;
pub use self::explanation::ExplanationJson;
pub use self::finding::{FindingJson, LocationJson};
pub use self::resilience::LossJson;
pub use self::strings::strings;
pub use self::what_if::WhatIfJson;
