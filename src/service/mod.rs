//! The tasks that join source, analysis, store and notify: one cluster's, and a fleet of clusters'.

mod cluster;
mod fleet;

pub use self::cluster::{AuditIntake, AuditRefusal, Options, Service, Source, Status, Table, Tables};
#[cfg(test)]
pub use self::cluster::{When, commits};
pub use self::fleet::{Fleet, Member};
