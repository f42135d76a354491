//! SQLite and PostgreSQL. Statements, rows and transactions are the same on both, so that the rest of the store is
//! written, and compiled, once.

mod address;
pub mod backup;
mod cause;
pub mod copy;
pub mod file;
pub mod folder;
pub mod location;
mod pool;
pub mod postgres;
mod query;
mod row;
mod schema;
mod tls;
mod transaction;

pub use self::address::Address;
pub use self::cause::{Refused, Unavailable, error_code, plain_cause};
pub use self::pool::{Pool, Purpose, Server};
pub use self::query::{Query, query};
#[cfg(test)]
pub use self::row::FromValues;
pub use self::row::{Row, Value};
pub use self::schema::NotSetUp;
pub use self::transaction::{Source, Transaction};
