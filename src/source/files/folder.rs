//! Which files under a folder hold Kubernetes objects.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::text;

/// `path` itself unless it is a folder; then the files under it that hold objects, in order of name.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    walk(path, &mut BTreeSet::new(), &mut files)?;
    Ok(files)
}

fn walk(folder: &Path, visited: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    let context = || format!("cannot read the folder {}", folder.display());
    // Symbolic links are followed, and may form a loop.
    if !visited.insert(folder.canonicalize().with_context(context)?) {
        return Ok(());
    }
    let entries = fs::read_dir(folder).with_context(context)?.map(|entry| Ok(entry?.path()));
    for path in entries.collect::<std::io::Result<BTreeSet<_>>>().with_context(context)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.starts_with('.') {
            continue;
        } else if path.is_dir() {
            walk(&path, visited, files)?;
        } else if holds_objects(&path, name.trim_end_matches(".gz")) {
            files.push(path);
        }
    }
    Ok(())
}

fn holds_objects(path: &Path, name: &str) -> bool {
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    // `kubectl cluster-info dump` saves each pod's output, which may look like anything, as logs.txt.
    let is_log_or_leftover = name == "logs.txt" || ends_with_any(&[".log", ".bak", ".orig", ".rej", ".tpl", "~"]);
    ends_with_any(&[".yaml", ".yml", ".json"]) || (!is_log_or_leftover && path.is_file() && starts_like_an_object(path))
}

fn starts_like_an_object(path: &Path) -> bool {
    let mut head = Vec::new();
    // A file that cannot be read might hold objects, so it is left to the reader to say what is wrong with it.
    let Ok(file) = fs::File::open(path) else { return true };
    if text::decode(file).and_then(|input| input.take(64 << 10).read_to_end(&mut head)).is_err() {
        return false;
    }
    let head = String::from_utf8_lossy(&head);
    let mut content = head.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '-', '%']));
    let openings = ["apiVersion:", "kind:", "items:", "metadata:", "spec:", "{", "["];
    content.next().is_some_and(|line| openings.iter().any(|opening| line.starts_with(opening)))
        && head.contains("apiVersion")
}
