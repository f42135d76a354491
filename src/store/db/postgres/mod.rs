//! What only PostgreSQL has: many clusters in one database, and processes that share them.

mod clusters;
mod follower;
mod handle;
mod heartbeat;
mod leader_election;
mod migrate;

pub use self::clusters::CollectorStatus;
pub(in crate::store) use self::clusters::store_digest;
pub use self::follower::Follower;
pub use self::handle::Postgres;
pub(in crate::store) use self::leader_election::{LeaderElector, take_requests};
pub use self::migrate::{Migrated, migrate};
