//! Opens a record that is only read: a backup on an auditor's laptop, or one in use that is being verified.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{ConnectOptions, Connection, Executor};

use crate::store::db::file::{self, with_suffix};
use crate::store::db::{Source, plain_cause};
use crate::store::read::record::Head;
use crate::store::seal::{self, Altered, Seal, Trust, Verified};
use crate::store::write::resume;

/// What pages read and format 1 lacks. Such a file cannot be migrated, so each connection has them in memory.
const LATER_TABLES: &str = "
    CREATE TEMP TABLE acknowledgements (cause, value);
    CREATE TEMP TABLE actors (entry, revision, username, acting_as, audit_id, matched);
    CREATE TEMP TABLE audit_minutes (minute);";

pub struct Opened {
    pub source: Source,
    pub is_sealed: bool,
}

/// Makes no file, and needs no right to write.
pub async fn open(path: &Path) -> Result<Opened> {
    let readable = fs::File::open(path).and_then(|_| fs::canonicalize(path));
    let real = readable.with_context(|| format!("cannot read the database {}", path.display()))?;
    // With no log beside it nothing has it open, and SQLite must not try to make one.
    let is_at_rest = !with_suffix(&real, "-wal").exists();
    let options = file::options(&real).read_only(true).immutable(is_at_rest).pragma("temp_store", "memory");
    // The threads that read and check the rows then wake each other less often.
    let options = options.row_buffer_size(256);
    let mut connection = options.connect().await.map_err(|error| unreadable(path, &error.into()))?;
    if !file::check_format(&mut connection, path).await? {
        bail!("the database {} is empty", path.display());
    }
    let format: i64 =
        sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations").fetch_one(&mut connection).await?;
    connection.close().await?;
    let is_sealed = format > 1;
    let pool = SqlitePoolOptions::new().max_connections(file::READERS).after_connect(move |connection, _| {
        Box::pin(async move { if is_sealed { Ok(()) } else { connection.execute(LATER_TABLES).await.map(drop) } })
    });
    Ok(Opened { source: Source::Sqlite(pool.connect_lazy_with(options), "BEGIN"), is_sealed })
}

fn unreadable(path: &Path, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("cannot read the database {}: {}", path.display(), plain_cause(error))
}

pub async fn open_with_head(path: &Path) -> Result<(Source, Head)> {
    let Opened { source, is_sealed } = open(path).await?;
    let read = async {
        let mut snapshot = source.begin().await?;
        let seal = if is_sealed { resume::read_seal(&mut snapshot).await? } else { Seal::default() };
        resume::read_head(&mut snapshot, seal, "this copy of the record ends there", None).await
    };
    let head = read.await.map_err(|error| unreadable(path, &error))?;
    if head.began.is_none() {
        bail!("nothing is recorded in the database {}", path.display());
    }
    Ok((source, head))
}

/// Reads one snapshot, so the writer may carry on.
pub async fn verify(path: &Path, trust: &Trust) -> Result<Result<Verified, Altered>> {
    let Opened { source, is_sealed } = open(path).await?;
    if !is_sealed && trust.checkpoints.is_empty() && trust.keys.is_empty() {
        bail!("the database {} is of format 1, which has no seal; `serve` seals it as it upgrades it", path.display());
    } else if !is_sealed {
        return Ok(Err(Altered(
            "it is of format 1, so it was replaced, or rolled back to before it was sealed".to_owned(),
        )));
    }
    let checked = seal::check(&mut source.begin().await?, trust).await;
    source.close().await;
    match checked {
        // SQLITE_ERROR: a table or a column is gone.
        Err(error) if file::result_code(&error) == Some(1) => Ok(Err(Altered(plain_cause(&error)))),
        Err(error) if error.is::<sqlx::Error>() => Err(unreadable(path, &error)),
        outcome => outcome,
    }
}
