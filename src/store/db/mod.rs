//! Statements, rows and transactions that are the same on SQLite and PostgreSQL, so that the rest of the store is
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
mod transaction;

pub use self::address::Address;
pub use self::cause::{Away, Refused, plain_cause};
pub use self::pool::{Pool, Purpose, Server};
pub use self::query::{Query, query};
#[cfg(test)]
pub use self::row::FromValues;
pub use self::row::{Row, Value};
pub use self::schema::NotSetUp;
pub use self::transaction::{Source, Transaction};
