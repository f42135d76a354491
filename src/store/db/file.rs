//! Finds, checks, locks and opens a SQLite file. A file that is refused is never written to.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow, bail};
use sha2::{Digest, Sha256};
use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::store::db::{Source, Transaction, error_code, plain_cause, query};

/// Listed by hand, since `sqlx::migrate!` would build sqlx and SQLite a second time.
static MIGRATIONS: std::sync::LazyLock<Migrator> = std::sync::LazyLock::new(|| {
    let files = [
        ("record", include_str!("../../../migrations/0001_record.sql")),
        ("vocabulary", include_str!("../../../migrations/0002_vocabulary.sql")),
        ("format 3", include_str!("../../../migrations/0003_format_3.sql")),
    ];
    let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations((1..).zip(files).map(migration).collect())
});
const APPLICATION_ID: i64 = 0x4261_7950;
/// A larger file would hold up the start, and is checked in the background.
pub const CHECKED_AT_START: u64 = 256 << 20;
pub const READERS: u32 = 2;
/// A reader holds a thread and a third of a MiB, and takes a millisecond to open. Only so many databases keep theirs.
const MAX_DATABASES_WITH_IDLE_READERS: u64 = 8;

static OPENED: AtomicU64 = AtomicU64::new(0);

pub struct Database {
    /// The one connection that writes.
    pub connection: Source,
    pub readers: Source,
    /// `None` for a database in memory.
    pub file: Option<DatabaseFile>,
}

/// Locked against other writers until it is dropped.
pub struct DatabaseFile {
    pub path: PathBuf,
    /// Whether the whole file was checked for corruption as it was opened.
    pub is_checked: bool,
    _lock: Lock,
}

struct Lock(File);

/// Closing is not enough: a child process that is just being started holds a copy of the handle.
impl Drop for Lock {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

pub fn data_folder() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("bayplan"))
}

/// One file for each server, in the user's data folder.
pub fn default_path(server: &str) -> Result<PathBuf> {
    let folder = data_folder().context("there is no home folder to keep the database in; pass --db FILE")?;
    let address = server.split_once("://").map_or(server, |(_, address)| address);
    let plain = address.chars().map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' });
    let name: String = plain.take(80).collect();
    Ok(folder.join(format!("{name}-{}.db", short_hash(server, 4))))
}

pub fn default_key(database: &Path) -> Result<PathBuf> {
    Ok(with_suffix(&database.canonicalize()?, ".key"))
}

/// The first bytes of SHA-256, in hexadecimal.
pub fn short_hash(text: &str, bytes: usize) -> String {
    Sha256::digest(text).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens a file for writing without changing it, or makes one that only its owner can read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false);
    options
}

pub fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).disable_statement_logging()
}

pub fn corrupt(path: &Path, cause: &str) -> anyhow::Error {
    let path = path.display();
    anyhow!("the database {path} is corrupt ({cause}); restore a backup, or move it away to start a new history")
}

fn unwritable(path: &Path, cause: &str) -> anyhow::Error {
    anyhow!("cannot write the database {}: {cause}; pass --db with a file that Bayplan may write", path.display())
}

pub fn result_code(error: &anyhow::Error) -> Option<u32> {
    error_code(error)?.parse::<u32>().ok().map(|code| code & 0xff)
}

/// Tells a failure to get at the file from a fault in it.
pub fn open_error(path: &Path, error: &anyhow::Error) -> anyhow::Error {
    let cause = plain_cause(error);
    match result_code(error) {
        // SQLITE_BUSY, SQLITE_LOCKED
        Some(5 | 6) => in_use(path),
        // SQLITE_PERM, SQLITE_READONLY, SQLITE_IOERR, SQLITE_FULL, SQLITE_CANTOPEN
        Some(3 | 8 | 10 | 13 | 14) => unwritable(path, &cause),
        _ => corrupt(path, &cause),
    }
}

fn in_use(path: &Path) -> anyhow::Error {
    let path = path.display();
    anyhow!("the database {path} is locked: it is in use by another process; stop that one, or pass another --db")
}

/// Fails while `serve` writes the file.
pub fn check_unused(path: &Path) -> Result<()> {
    let lock = fs::canonicalize(path).and_then(|path| File::open(with_suffix(&path, "-lock")));
    match lock.map(|lock| Lock(lock).0.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Err(in_use(path)),
        _ => Ok(()),
    }
}

/// Refuses a file that this release did not or could not have written. Returns whether it holds a record yet.
pub async fn check_format(connection: &mut SqliteConnection, path: &Path) -> Result<bool> {
    let read = async {
        let header = "SELECT application_id, user_version,
                (SELECT count(*) FROM sqlite_schema WHERE tbl_name <> '_sqlx_migrations')
            FROM pragma_application_id, pragma_user_version";
        let (application, mut format, tables): (i64, i64, i64) =
            sqlx::query_as(header).fetch_one(&mut *connection).await?;
        if application == APPLICATION_ID {
            let applied = sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations");
            format = format.max(applied.fetch_one(connection).await?);
        }
        Ok((application, format, tables))
    };
    let (application, format, tables) = read.await.map_err(|error| open_error(path, &error))?;
    let (name, known) = (path.display(), MIGRATIONS.iter().map(|step| step.version).max().unwrap_or_default());
    match application {
        0 if tables == 0 => Ok(false),
        APPLICATION_ID if format <= known => Ok(true),
        APPLICATION_ID => bail!(
            "the database {name} is from a newer release of Bayplan (format {format}; this one reads up to {known}); \
             upgrade, or pass another --db"
        ),
        _ => bail!("{name} is an SQLite file, but not a Bayplan database; pass another --db"),
    }
}

/// Locks a file, checks its format, and returns whether all of it was checked for corruption. The connection is read-only, so that closing it does
/// not even move the log into the file.
async fn inspect(path: &Path, checked_at_start: u64) -> Result<(Lock, bool)> {
    let cannot_write = |error: std::io::Error| unwritable(path, &error.to_string());
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot_write)?;
    let size = private().open(path).and_then(|file| file.metadata()).map_err(cannot_write)?.len();
    // Not on the file itself: closing any handle to it would drop SQLite's own locks.
    let lock =
        fs::canonicalize(path).and_then(|path| private().open(with_suffix(&path, "-lock"))).map_err(cannot_write)?;
    let lock = match lock.try_lock() {
        Ok(()) => Lock(lock),
        Err(TryLockError::WouldBlock) => return Err(in_use(path)),
        Err(TryLockError::Error(error)) => return Err(cannot_write(error)),
    };
    if size == 0 {
        return Ok((lock, true));
    }
    // SQLite takes a file of one byte for an empty database.
    if size < 512 {
        return Err(corrupt(path, "file is not a database"));
    }
    let refuse = |error: sqlx::Error| open_error(path, &error.into());
    // A crash while the file was being set up leaves a journal, which must be rolled back before anything can be read.
    let has_journal = fs::canonicalize(path).is_ok_and(|path| with_suffix(&path, "-journal").exists());
    let mut reader = options(path).read_only(!has_journal).connect().await.map_err(refuse)?;
    let checked = async {
        let is_small = size <= checked_at_start;
        if check_format(&mut reader, path).await?
            && is_small
            && let Some(fault) = first_fault(&mut reader).await.map_err(refuse)?
        {
            return Err(corrupt(path, &fault));
        }
        Ok((lock, is_small))
    };
    let checked = checked.await;
    reader.close().await.map_err(refuse)?;
    checked
}

/// The first fault in the file, if it has one.
async fn first_fault(connection: &mut SqliteConnection) -> sqlx::Result<Option<String>> {
    let answer: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(connection).await?;
    Ok(answer.lines().last().filter(|line| *line != "ok").map(str::to_owned))
}

/// Reads the whole of a file that is in use. One that merely cannot be read now is not called corrupt.
pub async fn find_corruption(path: &Path) -> Option<anyhow::Error> {
    let check = async { first_fault(&mut options(path).read_only(true).connect().await?).await };
    match check.await.map_err(anyhow::Error::from) {
        Ok(fault) => fault.map(|fault| corrupt(path, &fault)),
        // SQLITE_CORRUPT, SQLITE_NOTADB
        Err(error) if matches!(result_code(&error), Some(11 | 26)) => Some(corrupt(path, &plain_cause(&error))),
        Err(error) => {
            tracing::warn!("cannot check the database {}: {}", path.display(), plain_cause(&error));
            None
        }
    }
}

/// Whether the file was upgraded from format 1 and has not been sealed since.
pub async fn take_unsealed_marker(transaction: &mut Transaction) -> Result<bool> {
    let marker = query("SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'unsealed')");
    let is_unsealed = transaction.is_sqlite() && marker.one(transaction).await?;
    if is_unsealed {
        query("DROP TABLE unsealed").execute(transaction).await?;
    }
    Ok(is_unsealed)
}

impl Database {
    pub async fn open(path: &Path, checked_at_start: u64) -> Result<Self> {
        // Once SIGXFSZ is handled, a limit on file size fails a write like a full disk, and does not end the process.
        #[cfg(unix)]
        drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::from_raw(25))?);
        let (given, path) = (path, &std::path::absolute(path)?);
        let (lock, is_checked) = inspect(path, checked_at_start).await?;
        let writing = |options: SqliteConnectOptions| {
            // A checkpoint is served as soon as its commit returns, so a power cut must not take the commit back.
            let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
            options.pragma("fullfsync", "on").pragma("journal_size_limit", (4 << 20).to_string())
        };
        let opened = Self::connect(options(path), writing).await.map_err(|error| open_error(path, &error))?;
        Ok(Self { file: Some(DatabaseFile { path: given.to_owned(), is_checked, _lock: lock }), ..opened })
    }

    pub async fn in_memory() -> Result<Self> {
        static NAMED: AtomicU64 = AtomicU64::new(0);
        let name = format!("/bayplan-{}", NAMED.fetch_add(1, Ordering::Relaxed));
        Self::connect(options(name.as_ref()).vfs("memdb"), |options| options).await
    }

    async fn connect(
        options: SqliteConnectOptions,
        for_writing: fn(SqliteConnectOptions) -> SqliteConnectOptions,
    ) -> Result<Self> {
        // Sorting must not need a writable temporary folder.
        let options = options.pragma("temp_store", "memory");
        // The system caches the file too, and a fleet has a connection for each cluster.
        let options = options.pragma("cache_size", "-192");
        let mut plain = options.clone().create_if_missing(true).connect().await?;
        let is_new = sqlx::query_scalar::<_, i64>("PRAGMA page_count").fetch_one(&mut plain).await? == 0;
        plain.close().await?;
        // These hold only for a new file, and asking for them writes to an old one. A node's row fits in such a page.
        let writing = match is_new {
            true => options.clone().create_if_missing(true).page_size(8192).auto_vacuum(SqliteAutoVacuum::Incremental),
            false => options.clone(),
        };
        let writer = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let writer = writer.test_before_acquire(false).connect_with(for_writing(writing)).await?;
        // Fails if any other program is writing.
        writer.begin_with("BEGIN IMMEDIATE").await?.rollback().await?;
        // The table lasts until `take_unsealed_marker`, so that a crash between the upgrade and the seal does no harm.
        if sqlx::query_scalar::<_, i64>("PRAGMA user_version").fetch_one(&writer).await? == 1 {
            sqlx::query("CREATE TABLE IF NOT EXISTS unsealed (unused)").execute(&writer).await?;
        }
        MIGRATIONS.run_direct(None, &mut *writer.acquire().await?, false).await?;
        let keeps_readers = OPENED.fetch_add(1, Ordering::Relaxed) < MAX_DATABASES_WITH_IDLE_READERS;
        let readers = SqlitePoolOptions::new().max_connections(READERS).test_before_acquire(false);
        let readers = readers.after_release(move |_, _| Box::pin(async move { Ok(keeps_readers) }));
        Ok(Self {
            connection: Source::Sqlite(writer, "BEGIN IMMEDIATE"),
            readers: Source::Sqlite(readers.connect_lazy_with(options.read_only(true)), "BEGIN"),
            file: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_server_has_a_file_of_its_own() {
        let name = |server| default_path(server).unwrap().file_name().unwrap().to_str().unwrap().to_owned();
        assert!(name("https://10.0.0.1:6443").starts_with("10.0.0.1-6443-"));
        assert_ne!(name("https://rancher/k8s/a-b"), name("https://rancher/k8s/a/b"));
        assert!(name(&format!("https://x/{}", "../".repeat(200))).len() < 100);
    }
}
