//! The one simulator: what Kubernetes would do after a scenario's changes and steps, on a copy of the cluster.
//!
//! A `Baseline` applies the changes and gives a `Simulator`. That plays the controllers' reactions and the steps as
//! several `Simulation`s, each with its own `Strategy` for the order of pods and the choice of nodes. They share one
//! `Snapshot`, which is rewound after each. This module knows nothing of findings, operands or time.

mod autoscaler;
mod backlog;
mod cause;
mod changes;
mod controllers;
mod forecast;
mod headroom;
mod more_nodes;
mod next_pod;
mod pdb;
mod preemption;
mod proof;
mod queue;
mod run;
mod scenario;
mod simulator;
mod snapshot;
mod steps;
mod strategy;
mod unknown;
mod waiting;
mod webhooks;

pub use cause::{Cause, Outcome, PdbBlock, PodOutcome};
pub use forecast::{Forecast, PodResult, PoolUsage, Usage};
pub use headroom::Headroom;
pub use more_nodes::{MoreNodes, NodesLike};
pub use pdb::{PdbCounts, Pdbs, covered_pods, karpenter_blocks, operator_of, relaxed};
pub use run::out_of_service;
pub use scenario::{Change, Scenario, Step};
pub use simulator::{Baseline, Simulator};
pub use unknown::Unknown;
