//! Copies a record from a file, value for value and in one transaction, so that its seal still holds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::StreamExt;

use super::clusters::{check_name, record_id, store_digest};
use super::handle::Postgres;
use super::heartbeat::EXPIRY;
use crate::engine::model::Text;
use crate::store::db::copy::{self, Opened};
use crate::store::db::{Source, Transaction, file, query};
use crate::store::seal::{self, Altered, Seal, Trust, Verified};
use crate::store::write::resume;
use crate::store::{Writer, backup};

const ROWS_PER_STATEMENT: usize = 500;
/// Without those that the target fills by itself, or has no use for.
const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'
    AND name NOT IN ('_sqlx_migrations', 'vocabulary', 'label', 'lengths', 'history_by_pool')
    ORDER BY name <> 'record'";

pub struct Migrated {
    pub name: Text,
    /// Where the file's key is by default.
    pub key: PathBuf,
    /// Of the record in PostgreSQL.
    pub verdict: Result<Verified, Altered>,
}

/// The file is left as it is. By default the cluster keeps the name that `serve` last knew it by, or the file's.
pub async fn migrate(postgres: &Postgres, path: &Path, name: Option<Text>) -> Result<Migrated> {
    let Opened { source, is_sealed } = copy::open(path).await?;
    file::check_unused(path)?;
    if is_sealed {
        return copy_record(postgres, &source, path, name).await;
    }
    let upgraded = file::with_suffix(path, &format!(".{:08x}.upgraded", fastrand::u32(..)));
    let moved = async {
        backup(path, &upgraded).await?;
        Writer::open_with_key(Some(&upgraded), Some(&file::default_key(path)?)).await?.close().await?;
        copy_record(postgres, &copy::open(&upgraded).await?.source, path, name).await
    };
    let moved = moved.await;
    for suffix in ["", "-lock", "-wal", "-shm"] {
        fs::remove_file(file::with_suffix(&upgraded, suffix)).ok();
    }
    moved
}

async fn copy_record(postgres: &Postgres, source: &Source, path: &Path, name: Option<Text>) -> Result<Migrated> {
    let mut from = source.begin().await?;
    let head = resume::read_head(&mut from, Seal::default(), "", None).await?;
    if head.began.is_none() {
        bail!("nothing is recorded in the database {}", path.display());
    }
    let label: Option<String> = query("SELECT name FROM label").optional(&mut from).await?;
    let name = name.or(label.map(Text::from));
    let name = name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().as_ref().into());
    check_name(&name)?;

    let mut to = postgres.unfenced(&name).begin().await?;
    let unused = format!(
        "DELETE FROM clusters WHERE id = ? AND (holder IS NULL OR renewed < {EXPIRY})
        AND NOT EXISTS (SELECT FROM record WHERE began IS NOT NULL)"
    );
    query(unused).bind(record_id(&name)).execute(&mut to).await?;
    let enter = query("INSERT INTO clusters (id, name) VALUES (?, ?) ON CONFLICT DO NOTHING");
    if enter.bind(record_id(&name)).bind(name.as_str()).execute(&mut to).await? == 0 {
        bail!("{postgres} has a cluster named {name:?} already; pass another --cluster-name");
    }
    for table in query(TABLES).all::<String>(&mut from).await? {
        let copied = copy_table(&mut from, &mut to, &table).await;
        copied.with_context(|| format!("nothing was moved, as the table {table} could not be"))?;
    }
    store_digest(&head.view)?.execute(&mut to).await?;
    let verdict = seal::check(&mut to, &Trust::default()).await?;
    to.commit().await?;
    Ok(Migrated { name, key: file::default_key(path)?, verdict })
}

async fn copy_table(from: &mut Transaction, to: &mut Transaction, table: &str) -> Result<()> {
    // All clusters draw the numbers of their messages from one sequence.
    let columns = query("SELECT name FROM pragma_table_info(?1) WHERE (?1, name) <> ('outbox', 'number')");
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let columns: Vec<_> = columns.bind(table).all::<String>(from).await?.iter().map(|name| quoted(name)).collect();
    let (order, columns) = (if table == "outbox" { "ORDER BY number" } else { "" }, columns.join(", "));
    let table = quoted(table);
    let mut batches = query(format!("SELECT {columns} FROM {table} {order}")).stream(from).chunks(ROWS_PER_STATEMENT);
    while let Some(rows) = batches.next().await {
        let rows: Vec<_> = rows.into_iter().map(|row| Ok(row?.0)).collect::<Result<_>>()?;
        let mut insert = query(format!("INSERT INTO {table} ({columns})"));
        insert.push_rows(rows);
        insert.execute(to).await?;
    }
    Ok(())
}
