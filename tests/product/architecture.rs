//! The invariants of ARCHITECTURE.md that one crate cannot enforce by itself.

use std::path::{Path, PathBuf};

/// A module may import only those of a lower rank.
const RANKS: &[(&str, u8)] = &[
    ("text", 0),
    ("engine::model", 0),
    ("engine::settings", 1),
    ("engine::decode", 2),
    ("engine::placement", 3),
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

#[test]
fn only_the_store_speaks_sql() {
    for (path, text) in RANKS.iter().filter(|(name, _)| *name != "store").flat_map(|(name, _)| module(name)) {
        assert!(!text.contains("sqlx::"), "{} uses sqlx", path.display());
    }
}

#[test]
fn lint_and_yaml_do_no_io() {
    for (path, text) in [module("lint"), module("text::yaml")].concat() {
        assert!(!["std::fs", "std::io", "std::env"].iter().any(|word| text.contains(word)), "{}", path.display());
    }
}

#[test]
fn kinds_are_not_compared_as_strings() {
    let table = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/src/engine/model/kind.rs")).unwrap();
    let rows = table.lines().filter(|line| line.contains(") => ")).filter_map(|line| line.trim().split_once(": "));
    let quoted: Vec<String> = rows.map(|(kind, _)| format!("\"{kind}\"")).collect();
    assert!(quoted.len() >= 30);
    let mut found = Vec::new();
    // In these, the same words name a quota's scope and a LimitRange's type.
    let is_exempt = |path: &Path| path.ends_with("admission/quota.rs") || path.ends_with("pods_not_created/message.rs");
    for (path, text) in RANKS.iter().flat_map(|(name, _)| module(name)).filter(|(path, _)| !is_exempt(path)) {
        for pattern in quoted.iter().flat_map(|kind| {
            ["== K", "!= K", "K =>", "K | ", "is_listed(K", "of_kind(K"].map(|it| it.replace('K', kind))
        }) {
            found.extend(text.contains(&pattern).then(|| format!("{}: {pattern}", path.display())));
        }
    }
    assert!(found.is_empty(), "use `Kind` in {found:#?}");
}

/// Whether `user` imports the file `name` beside it, or one of that file's items through their module.
fn imports(user: &str, name: &str, text: &str) -> bool {
    let words = |text: &str| Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
    let items = text.lines().filter(|line| line.starts_with("pub") && !line.contains(" use ")).filter_map(|line| {
        let words = words(line);
        let at = words.iter().position(|it| ["struct", "enum", "trait", "type", "fn"].contains(&it.as_str()))?;
        words.get(at + 1).cloned()
    });
    let own: Vec<String> = items.chain([name.to_owned()]).collect();
    let mut paths = user.split("\nuse super::").skip(1).filter_map(|rest| rest.split(';').next());
    paths.any(|path| match path.split_once("::") {
        Some((file, _)) if !path.starts_with('{') => file == name,
        _ => words(path).iter().any(|word| own.contains(word)),
    })
}

#[test]
fn no_two_files_import_each_other() {
    let files: Vec<_> =
        RANKS.iter().flat_map(|(name, _)| module(name)).filter(|(it, _)| !it.ends_with("mod.rs")).collect();
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let mut pairs = Vec::new();
    for (a, first) in &files {
        for (b, second) in files.iter().filter(|(b, _)| a < b && a.parent() == b.parent()) {
            pairs.extend((imports(first, &stem(b), second) && imports(second, &stem(a), first)).then_some((a, b)));
        }
    }
    assert!(pairs.is_empty(), "{pairs:#?}");
}
