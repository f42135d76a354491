//! What only PostgreSQL has: many clusters in one database, and processes that share them.

mod follower;
mod handle;
mod heartbeat;
mod migrate;
mod requests;
mod roster;
mod seat;
mod sessions;

pub use self::follower::Follower;
pub use self::handle::Postgres;
pub use self::migrate::Moved;
pub(in crate::store) use self::requests::take_requests;
pub use self::roster::Standing;
pub(in crate::store) use self::roster::store_digest;
pub(in crate::store) use self::seat::Seat;
