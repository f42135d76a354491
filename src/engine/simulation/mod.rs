//! Takes nodes away from a copy of the cluster, evicts as Kubernetes would, and places the replacements.
//!
//! A `Simulator` plays a `Plan` as several `Run`s, each with its own `Tactic`. They share one `Sandbox`, whose `Ledger`
//! is rewound after each. It knows nothing of findings or of time.

mod budgets;
mod cause;
mod filter;
mod forecast;
mod growth;
mod ledger;
mod places;
mod plan;
mod preemption;
mod proof;
mod replacement;
mod run;
mod sandbox;
mod selecting;
mod settle;
mod shape;
mod simulator;
mod spread;
mod summary;
mod tactic;
mod tallies;

pub use budgets::{Quorum, is_switched_over};
pub use cause::{Cause, Fate, Hindrance, Outcome};
pub use forecast::{Forecast, PodFate, PoolRoom, Room};
pub use places::unreachable;
pub use plan::Plan;
pub use sandbox::WorkloadEdit;
pub use simulator::{MoreNodes, Simulator};
