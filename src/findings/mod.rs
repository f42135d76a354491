//! The rules, one file each, and the fixes that they offer.

mod case;
mod context;
mod finding;
mod fixes;
mod mismatch;
mod near_miss;
mod rules;
mod windows;

pub use case::{Case, Spec, SpecSource};
pub use context::{Context, Depends, Judge, Peer};
pub use finding::{Finding, Fix, Ignored};
pub use rules::{Verdict, policy_notes};
