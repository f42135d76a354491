//! What `--db` names.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::store::db::postgres::Postgres;

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Postgres(Postgres),
}

impl Location {
    /// Not for clap to call, which would quote a bad URL with its password. It makes no connection.
    pub fn parse(given: &Path) -> Result<Self> {
        let text = given.to_string_lossy();
        let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            Some("postgres" | "postgresql") => Postgres::new(text.trim()).map(Self::Postgres),
            None if !text.starts_with("postgres:") && !text.contains("password=") => Ok(Self::File(given.to_owned())),
            _ => bail!("a database is a file, or a URL that begins with postgres://"),
        }
    }
}
