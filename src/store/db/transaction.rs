//! Where transactions come from, and how each database runs a statement in one.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use sqlx::{AssertSqlSafe, Either, Executor, Sqlite, SqlitePool};
use tokio::time::timeout;

use super::pool::{Pool, STATEMENT_TIMEOUT, Session};
use super::row::{Row, escape_nul};

/// Gives transactions on one cluster's record, with the statement that opens each.
#[derive(Clone)]
pub enum Source {
    Sqlite(SqlitePool, &'static str),
    Postgres(Arc<Pool>, Arc<str>),
}

/// Dropping it rolls back.
pub enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(Box<Session>),
}

/// Its parameters are written `?`, `?1` or `$1`.
pub struct Statement {
    pub sql: String,
    pub arguments: Vec<Argument>,
    /// Whether it is worth keeping prepared.
    pub is_common: bool,
}

/// PostgreSQL needs the type even of a null.
pub enum Argument {
    Number(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

/// A number of changed rows, or a row.
pub type Results<'a> = BoxStream<'a, Result<Either<u64, Row>>>;

impl Source {
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(match self {
            Self::Sqlite(pool, opening) => Transaction::Sqlite(pool.begin_with(*opening).await?),
            Self::Postgres(pool, opening) => Transaction::Postgres(pool.acquire(opening).await?.into()),
        })
    }

    /// As `begin`, but it does not wait for SQLite's write lock.
    pub async fn begin_reading(&self) -> Result<Transaction> {
        match self {
            Self::Sqlite(pool, _) => Self::Sqlite(pool.clone(), "BEGIN").begin().await,
            Self::Postgres(..) => self.begin().await,
        }
    }

    /// Runs outside a transaction, and only on SQLite.
    pub async fn pragma(&self, pragma: &'static str) -> Result<()> {
        if let Self::Sqlite(pool, _) = self {
            pool.acquire().await?.execute(pragma).await?;
        }
        Ok(())
    }

    /// PostgreSQL's connections are shared, and stay open.
    pub async fn close(&self) {
        if let Self::Sqlite(pool, _) = self {
            pool.close().await;
        }
    }
}

impl Transaction {
    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

    /// For where the dialects differ.
    pub fn either<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_sqlite() { sqlite } else { postgres }
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.commit().await?,
            Self::Postgres(mut session) => {
                let commit = Statement { sql: "COMMIT".to_owned(), arguments: Vec::new(), is_common: true };
                on_postgres(&mut session, commit).try_collect::<Vec<_>>().await?;
                session.is_in_transaction = false;
            }
        }
        Ok(())
    }

    pub(super) fn run(&mut self, statement: Statement) -> Results<'_> {
        match self {
            Self::Sqlite(transaction) => on_sqlite(transaction, statement),
            Self::Postgres(session) => on_postgres(session, statement),
        }
    }
}

fn on_sqlite<'a>(transaction: &'a mut sqlx::Transaction<Sqlite>, statement: Statement) -> Results<'a> {
    let query = sqlx::query(AssertSqlSafe(statement.sql)).persistent(statement.is_common);
    let query = statement.arguments.into_iter().fold(query, |query, argument| match argument {
        Argument::Number(number) => query.bind(number),
        Argument::Text(text) => query.bind(text),
        Argument::Bytes(bytes) => query.bind(bytes),
    });
    let results = transaction.fetch_many(query);
    results.map(|result| Ok(result?.map_either(|done| done.rows_affected(), |row| Row::of_sqlite(&row)))).boxed()
}

fn on_postgres(session: &mut Session, statement: Statement) -> Results<'_> {
    let query = sqlx::query(AssertSqlSafe(with_dollars(&statement.sql))).persistent(statement.is_common);
    let query = statement.arguments.into_iter().fold(query, |query, argument| match argument {
        Argument::Number(number) => query.bind(number),
        Argument::Text(text) => query.bind(text.as_deref().map(escape_nul).as_deref()),
        Argument::Bytes(bytes) => query.bind(bytes),
    });
    let Session { connection, is_busy, has_failed, .. } = session;
    let Some(connection) = connection.as_mut().filter(|_| !*has_failed) else {
        return stream::iter([Err(anyhow!("an earlier statement of the transaction failed"))]).boxed();
    };
    *is_busy = true;
    let state = (connection.fetch_many(query), is_busy, has_failed);
    let results = stream::try_unfold(state, |(mut results, is_busy, has_failed)| async move {
        let next = async {
            Ok(timeout(STATEMENT_TIMEOUT, results.try_next()).await.ok().context("PostgreSQL does not answer")??)
        };
        let next: Result<_> = next.await;
        (*is_busy, *has_failed) = (!matches!(next, Ok(None)), next.is_err());
        let read = next?.map(|result| result.map_either(|done| done.rows_affected(), |row| Row::of_postgres(&row)));
        Ok(read.map(|result| (result, (results, is_busy, has_failed))))
    });
    results.boxed()
}

fn with_dollars(sql: &str) -> String {
    let mut pieces = sql.split('?');
    let mut written = pieces.next().unwrap_or_default().to_owned();
    for (number, piece) in (1..).zip(pieces) {
        let is_numbered = piece.starts_with(|first: char| first.is_ascii_digit());
        written += &if is_numbered { format!("${piece}") } else { format!("${number}{piece}") };
    }
    written
}
