//! Keeps `src/query/viewer/words.txt` up to date: the words that Bayplan's own sentences are made of.
//!
//! Where a name could stand too, a word is also listed with what comes before it: a noun, a quote or `=`.
//!
//! A word that is missing there is hidden from viewers who are limited to their namespaces. Words are only ever added,
//! since the record holds the sentences of earlier releases.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const LIST: &str = "src/query/viewer/words.txt";
const NOUNS: &str = include_str!("../../../src/query/viewer/nouns.txt");
/// Where the sentences are written that go through the redactor.
const SOURCES: [&str; 7] =
    ["src/engine", "src/lint", "src/text", "src/query", "src/cli/check", "src/cli/what_if", "src/web/api/what_if.rs"];

fn files(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        _ if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "cases")
            || path.extension().is_some_and(|it| it == "txt") =>
        {
            Vec::new()
        }
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The text of the string literals in Rust source.
fn literals(mut rest: &str) -> String {
    let mut found = String::new();
    while let Some(first) = rest.chars().next() {
        let after = |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let length = match first {
            '/' if rest.starts_with("//") => after("\n", 0),
            '\'' if rest.starts_with("'\"'") => 3,
            'r' if rest.starts_with("r#\"") => {
                found += &format!("\n{}", &rest[3..after("\"#", 3) - 2]);
                after("\"#", 3)
            }
            '"' => {
                let mut characters = rest.char_indices().skip(1);
                found.push('\n');
                loop {
                    match characters.next() {
                        Some((_, '\\')) => {
                            found.push(if matches!(characters.next(), Some((_, '"'))) { '"' } else { ' ' })
                        }
                        Some((end, '"')) => break end + 1,
                        Some((_, character)) => found.push(character),
                        None => break rest.len(),
                    }
                }
            }
            _ => first.len_utf8(),
        };
        rest = &rest[length..];
    }
    found
}

/// Without `{name}`, which is no word of the sentence.
fn without_placeholders(text: &str) -> String {
    let mut parts = text.split('{');
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| match part.split_once('}') {
        Some((inside, after)) if !inside.contains([' ', '"']) => after,
        _ => part,
    });
    [first].into_iter().chain(rest).collect::<Vec<_>>().join("\n")
}

fn words_of(path: &Path) -> Vec<String> {
    let whole = std::fs::read_to_string(path).unwrap();
    let source = whole.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut text = match path.extension().is_some_and(|extension| extension == "rs") {
        true => without_placeholders(&literals(source)),
        // An adapter's path is a nest of keys in a patch.
        false => format!("{source} {}", source.replace('.', " ")),
    };
    // The fields of serialized structs are the names in JSON, and the table of kinds spells each as an identifier.
    let (mut has_fields, is_kinds) = (false, path.ends_with("model/kind.rs"));
    for line in source.lines() {
        has_fields = line.starts_with("#[derive(") && line.contains("Serialize") || has_fields && line != "}";
        let field = line.trim().trim_start_matches("pub ").split_once(": ").filter(|(name, _)| !name.contains(' '));
        text.extend(field.filter(|_| has_fields || is_kinds).map(|(name, _)| format!("\n{name}")));
    }
    let (mut words, mut lead) = (Vec::new(), String::new());
    for piece in text.split_inclusive(|c: char| !c.is_alphanumeric() && !"-_./".contains(c)) {
        let written = piece.trim_matches(|c: char| !c.is_alphanumeric());
        let word = written.to_lowercase().replace('_', "");
        if word.contains(char::is_alphabetic) {
            words.extend((!lead.is_empty() && !written.contains(char::is_uppercase)).then(|| format!("{lead}{word}")));
            words.push(word.clone());
        }
        lead = match piece.chars().last() {
            Some(mark @ ('"' | '=')) => mark.to_string(),
            Some(' ') if written.is_empty() && lead.ends_with(' ') => lead,
            Some(' ') if piece.ends_with(&format!("{written} ")) && NOUNS.lines().any(|it| it == word) => word + " ",
            _ => String::new(),
        };
    }
    words
}

#[test]
fn the_word_list_has_every_word_that_bayplan_writes() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed: BTreeSet<String> = std::fs::read_to_string(root.join(LIST)).unwrap().lines().map(Into::into).collect();
    let sources = SOURCES.iter().flat_map(|source| files(root.join(source)));
    let written: BTreeSet<String> = sources.flat_map(|path| words_of(&path)).collect();
    assert!(written.contains("eligible") && written.contains("daemonset"));
    if std::env::var_os("UPDATE_WORDS").is_some() {
        let lines: String = listed.union(&written).map(|word| format!("{word}\n")).collect();
        return std::fs::write(root.join(LIST), lines).unwrap();
    }
    let missing: Vec<_> = written.difference(&listed).collect();
    assert!(missing.is_empty(), "run `UPDATE_WORDS=1 scripts/test the_word_list` to add {missing:?}");
}
