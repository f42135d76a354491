//! Readies a connection to PostgreSQL, and makes the schema `bayplan` if need be.

use std::fmt;

use anyhow::{Result, bail};
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row};

use super::cause::Refused;

const MIGRATIONS: [&str; 2] = [
    include_str!("../../../migrations/postgres/0001_clusters.sql"),
    include_str!("../../../migrations/postgres/0002_format_2.sql"),
];

/// Each statement is written for an index and for nested loops, as SQLite runs it. Statistics that are averaged over
/// all clusters would only mislead the planner.
const SETTINGS: &str = "SET search_path = bayplan; SET standard_conforming_strings = on; SET bytea_output = hex;
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;
    SET plan_cache_mode = force_custom_plan; SET max_parallel_workers_per_gather = 0;
    SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '30s'";

/// A checkpoint is served as soon as its commit returns, so the commit must be on disk by then. Every value but `off`
/// ensures that.
const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// No collector has written to the database yet.
#[derive(Debug)]
pub struct NotSetUp;

impl fmt::Display for NotSetUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing is recorded in this database yet")
    }
}

impl std::error::Error for NotSetUp {}

pub async fn prepare(connection: &mut PgConnection, may_write: bool) -> Result<()> {
    connection.execute(SETTINGS).await?;
    connection.execute(DURABLE).await?;
    match format(connection).await? {
        format if format == MIGRATIONS.len() => Ok(()),
        _ if may_write => migrate(connection).await,
        0 => bail!(NotSetUp),
        // A hub, or `verify`, may be upgraded before the collectors, so readers must work on every format.
        _ => Ok(()),
    }
}

async fn format(connection: &mut PgConnection) -> Result<usize> {
    let exists = "SELECT FROM pg_tables WHERE schemaname = 'bayplan' AND tablename = 'formats'";
    if connection.execute(exists).await?.rows_affected() == 0 {
        return Ok(0);
    }
    let (format, known) = (connection.execute("SELECT FROM bayplan.formats").await?.rows_affected(), MIGRATIONS.len());
    if format > known as u64 {
        bail!(Refused(format!(
            "it is from a newer release of Bayplan (format {format}; this one reads up to {known})"
        )));
    }
    Ok(usize::try_from(format)?)
}

/// Several processes may start at once, so they take turns.
async fn migrate(connection: &mut PgConnection) -> Result<()> {
    let encoding = connection.fetch_one("SHOW server_encoding").await?;
    let encoding: &str = encoding.try_get(0)?;
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        bail!(Refused(format!("its encoding is {encoding}; create the database with ENCODING 'UTF8'")));
    }
    connection.execute("BEGIN; SELECT pg_advisory_xact_lock(1113684304, 0)").await?;
    // Even with IF NOT EXISTS, this would need a right that the owner of the schema may lack.
    if connection.execute("SELECT FROM pg_namespace WHERE nspname = 'bayplan'").await?.rows_affected() == 0 {
        connection.execute("CREATE SCHEMA bayplan").await?;
    }
    connection.execute("CREATE TABLE IF NOT EXISTS bayplan.formats (format INTEGER PRIMARY KEY)").await?;
    for (number, sql) in (1..).zip(MIGRATIONS).skip(format(connection).await?) {
        connection.execute(AssertSqlSafe(format!("{sql}; INSERT INTO formats VALUES ({number})"))).await?;
    }
    connection.execute("COMMIT").await?;
    Ok(())
}
