//! A folder with one database for each cluster, named after it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::engine::model::Text;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

pub fn file_in(folder: &Path, cluster: &str) -> PathBuf {
    folder.join(format!("{}.db", utf8_percent_encode(cluster, ESCAPED)))
}

/// Each cluster's name and file, in order.
pub fn files_in(folder: &Path) -> Result<Vec<(Text, PathBuf)>> {
    let named = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        Some((percent_decode_str(name.strip_suffix(".db")?).decode_utf8_lossy().as_ref().into(), entry.path()))
    };
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<(Text, PathBuf)> = entries.flatten().filter_map(named).collect();
    ensure!(!files.is_empty(), "there is no database, a file whose name ends in .db, in {}", folder.display());
    files.sort();
    Ok(files)
}
