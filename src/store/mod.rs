//! Placement results and their history, in SQLite or PostgreSQL. All the SQL is here. One `Writer` stores what
//! changed between views; any number of `Record`s read, and never wait for it.

mod audit;
mod db;
mod outbox;
mod read;
mod schema;
mod seal;
#[cfg(test)]
mod tests;
mod write;

pub use self::audit::AuditWrite;
pub use self::db::backup::backup;
pub use self::db::copy::verify;
pub use self::db::file::default_path;
pub use self::db::folder::{file_in, files_in};
pub use self::db::location::Location;
pub use self::db::postgres::{CollectorStatus, Follower, Migrated, Postgres, migrate};
pub use self::db::{Unavailable, plain_cause};
pub use self::read::entries::Filter;
pub use self::read::moment::Coverage;
pub use self::read::period::Period;
pub use self::read::record::{Head, Record, timestamp, with_read_timeout};
pub use self::read::series::{Breach, Span, Timeline, TrendPoint};
pub use self::seal::{Altered, Checkpoint, PublicKey, Trust, Verified};
pub use self::write::commit::Commit;
pub use self::write::writer::{Leadership, Writer};
