//! The invariants of ARCHITECTURE.md that one crate cannot enforce by itself.

use std::path::{Path, PathBuf};

/// A module may import only those of a lower rank.
const RANKS: &[(&str, u8)] = &[
    ("text", 0),
    ("engine::model", 0),
    ("engine::settings", 1),
    ("engine::decode", 2),
    ("engine::placement", 3),
    ("engine::scheduler", 4),
    ("engine::simulation", 5),
    ("engine::operands", 6),
    ("engine::findings", 7),
    ("engine::analysis", 8),
    ("engine::history", 9),
    ("engine::plan", 10),
    ("engine::alerts", 10),
    ("lint", 11),
    ("source", 12),
    ("demo", 12),
    ("chart", 12),
    ("store", 13),
    ("notify", 14),
    ("service", 15),
    ("query", 16),
    ("web", 17),
    ("cli", 18),
];

/// Each source file of a module, without its tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.extension() {
        _ if path.file_stem().is_some_and(|stem| stem == "tests") => Vec::new(),
        None => sources(&path),
        Some(_) => {
            let text = std::fs::read_to_string(&path).unwrap();
            vec![(path, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned())]
        }
    };
    paths.flat_map(read).collect()
}

fn module(name: &str) -> Vec<(PathBuf, String)> {
    sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name.replace("::", "/")))
}

#[test]
fn imports_point_one_way() {
    for &(name, rank) in RANKS {
        for (path, text) in module(name) {
            for (other, _) in RANKS.iter().filter(|(other, other_rank)| *other != name && *other_rank >= rank) {
                assert!(!text.contains(&format!("crate::{other}")), "{} imports {other}", path.display());
            }
        }
    }
}

#[test]
fn the_engine_has_no_io_and_no_clock() {
    for (path, text) in RANKS.iter().filter(|(name, _)| name.starts_with("engine")).flat_map(|(name, _)| module(name)) {
        for word in ["kube::", "sqlx::", "axum::", "tokio::", "std::fs", "std::io", "std::env", "::now()"] {
            assert!(!text.contains(word), "{} uses {word}", path.display());
        }
    }
}
