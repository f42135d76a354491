//! Findings. The framework is at the top, `diagnosis` works out causes, `rules` reports them with typed evidence, and
//! `fixes` builds and tests the changes that would resolve them.

mod account;
mod analysis;
mod context;
mod diagnosis;
mod eligible;
mod evaluate;
mod fault;
mod finding;
mod fix;
mod fixes;
mod gather;
mod reads;
mod redact;
mod rules;
mod subject;
mod wording;

pub use account::{Account, PodState, Shortage};
pub use analysis::{Analysis, FormerLabels, Peer};
pub use context::RuleContext;
pub use diagnosis::devices::is_near_device;
pub use diagnosis::near_miss::near_misses;
pub use diagnosis::policy::{Verdict, policy_notes};
pub use eligible::Eligible;
pub use evaluate::evaluate;
use fault::{Evidence, Fault, Row};
pub use finding::{Finding, Ignored};
pub use fix::{Fix, LostLabel};
pub use fixes::{Kubectl, Patch};
pub use gather::{gather, spec_of_pod};
pub use reads::Reads;
pub use subject::{Prediction, Spec, SpecSource, Subject};
use wording::{Nodes, Wording};
