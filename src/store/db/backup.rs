//! A consistent copy of a database, taken in one read transaction while its writer carries on.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use sqlx::{ConnectOptions, Connection};

use crate::store::db::file::{self, with_suffix};
use crate::store::db::plain_cause;

/// The copy appears under its name only once it is whole. It never replaces a file.
pub async fn backup(database: &Path, copy: &Path) -> Result<()> {
    if !database.is_file() {
        bail!("there is no database at {}; name the one that `serve` uses with --db", database.display());
    }
    if copy.symlink_metadata().is_ok() {
        bail!("{} exists already; name a new file", copy.display());
    }
    let source = file::options(&std::path::absolute(database)?).read_only(true);
    let mut connection = source.connect().await.map_err(|error| file::open_error(database, &error.into()))?;
    if !file::check_format(&mut connection, database).await? {
        bail!("the database {} is empty", database.display());
    }

    let cannot_write = || format!("cannot write {}", copy.display());
    let partial = with_suffix(&std::path::absolute(copy)?, &format!(".{}.partial", std::process::id()));
    let handle = file::private().create_new(true).open(&partial).with_context(cannot_write)?;
    let copied = async {
        let name = partial.to_str().context("its name is not UTF-8")?;
        sqlx::query("VACUUM INTO ?").bind(name).execute(&mut connection).await?;
        handle.sync_all()?;
        anyhow::Ok(fs::rename(&partial, copy)?)
    };
    if let Err(error) = copied.await {
        fs::remove_file(&partial).ok();
        bail!("cannot copy {} to {}: {}", database.display(), copy.display(), plain_cause(&error));
    }
    Ok(connection.close().await?)
}
