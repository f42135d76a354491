//! Takes out of a sentence whatever a viewer who is limited to some namespaces may not know.
//!
//! Sentences are made with the whole cluster in view, and stored ones may name objects that are long gone. So nothing
//! here looks for what is foreign. A word stays only if Bayplan itself writes it (`words.txt`), or if the viewer could
//! read it in their own objects or on a node. A new sentence is therefore safe without anyone thinking about it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::engine::model::{Key, Kind, Text};

pub const HIDDEN: &str = "[hidden]";

/// What Kubernetes makes the generated parts of a name from.
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz0123456789";

static BAYPLAN_WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| include_str!("words.txt").lines().collect());

pub type Namespaces = Arc<BTreeSet<Text>>;

/// The words of some texts, in the form in which they are compared.
#[derive(Default)]
pub struct Words(FxHashSet<String>);

impl Words {
    pub fn add(&mut self, text: &str) {
        for (word, _) in pieces(text).filter(|(_, is_word)| *is_word) {
            self.0.extend(word.split('/').chain([word]).map(normalized));
        }
    }

    /// Every string that a value holds, in whichever field.
    pub fn add_all(&mut self, value: &impl std::fmt::Debug) {
        self.add(&format!("{value:?}").replace("\\n", " "));
    }
}

#[derive(Clone)]
pub struct Redactor {
    namespaces: Namespaces,
    known: Vec<Arc<Words>>,
    /// A workload whose pods may be named though they are gone.
    workload: Option<Text>,
}

enum Verdict<'a> {
    Known,
    Unknown,
    /// `Kind/namespace/name` or `namespace/name` of another namespace, with the kind if it is there.
    Foreign(Option<&'a str>),
}

impl Redactor {
    pub fn new(namespaces: Namespaces, known: Words) -> Self {
        Self { namespaces, known: vec![known.into()], workload: None }
    }

    pub fn knowing(&self, more: Words) -> Self {
        Self { known: self.known.iter().cloned().chain([more.into()]).collect(), ..self.clone() }
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.known.extend(other.known.iter().cloned());
        self
    }

    /// For sentences about one of the viewer's own workloads.
    pub fn about(&self, subject: &Key) -> Self {
        let mut words = Words::default();
        words.add(&subject.kubectl_kind());
        Self { workload: Some(subject.name.clone()), ..self.knowing(words) }
    }

    pub fn namespaces(&self) -> &BTreeSet<Text> {
        &self.namespaces
    }

    pub fn owns(&self, subject: &Key) -> bool {
        self.namespaces.contains(&subject.namespace)
    }

    pub fn text(&self, text: &str) -> String {
        self.redact(text, true)
    }

    /// For a text that was made from one of the viewer's objects or a node alone, whose old values are known nowhere else.
    pub fn subjects_in(&self, text: &str) -> String {
        self.redact(text, false)
    }

    pub fn is_clean(&self, text: &str) -> bool {
        // A JSON patch writes a slash in a key as `~1`.
        let text = text.replace("~1", "/");
        self.text(&text) == text
    }

    /// For a message that would make no sense with holes in it.
    pub fn clean_or(&self, text: &str, otherwise: &str) -> String {
        if self.is_clean(text) { text } else { otherwise }.to_owned()
    }

    /// Drops the items of a list that are about another namespace, and redacts every other string.
    pub fn json(&self, value: &mut Value) {
        let is_foreign = |value: &Value| {
            let subject = value.as_str().filter(|text| pieces(text).count() == 1);
            subject.is_some_and(|subject| matches!(self.evaluate(subject), Verdict::Foreign(_)))
        };
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => {
                items.retain(|item| {
                    !is_foreign(item) && !item.as_object().is_some_and(|it| it.values().any(is_foreign))
                });
                items.iter_mut().for_each(|item| self.json(item));
            }
            Value::Object(fields) => {
                fields.retain(|name, _| self.is_clean(name));
                for (name, value) in fields {
                    match (name.as_str(), value.as_str()) {
                        // Half a command is worse than none.
                        ("command" | "yaml", Some(text)) if !self.is_clean(text) => *value = Value::Null,
                        ("whatIf", Some(query)) if !self.is_clean_query(query) => *value = Value::Null,
                        ("whatIf", Some(_)) => {}
                        _ => self.json(value),
                    }
                }
            }
            _ => {}
        }
    }

    pub fn is_clean_query(&self, query: &str) -> bool {
        form_urlencoded::parse(query.as_bytes()).all(|(name, value)| self.is_clean(&name) && self.is_clean(&value))
    }

    fn redact(&self, text: &str, hides_unknown: bool) -> String {
        let mut shown = String::with_capacity(text.len());
        let mut rest = text;
        for (piece, is_word) in pieces(text) {
            rest = &rest[piece.len()..];
            let is_cut = shown.ends_with("...") || rest.starts_with("...");
            let follows_flag = [" -n ", "--namespace ", "--namespace="].iter().any(|flag| shown.ends_with(flag));
            let verdict = match () {
                _ if !is_word => Verdict::Known,
                _ if follows_flag && !self.namespaces.contains(piece) => Verdict::Unknown,
                _ if is_cut && self.has_word_with_end(piece) => Verdict::Known,
                _ => self.evaluate(piece),
            };
            match verdict {
                Verdict::Foreign(kind) if hides_unknown || kind.is_some() => describe_foreign(&mut shown, kind),
                Verdict::Unknown if hides_unknown => {
                    shown.truncate(shown.strip_suffix(&format!("{HIDDEN} ")).map_or(shown.len(), str::len));
                    shown += HIDDEN;
                }
                _ => shown += piece,
            }
        }
        shown
    }

    fn evaluate<'a>(&self, word: &'a str) -> Verdict<'a> {
        let is_kind = |part: &str| part.starts_with(char::is_uppercase);
        let parts: Vec<&str> = word.split('/').filter(|part| !part.is_empty()).collect();
        match parts[..] {
            _ if BAYPLAN_WORDS.contains(&*normalized(word)) => Verdict::Known,
            [kind, namespace, _] if is_kind(kind) && !self.namespaces.contains(namespace) => {
                Verdict::Foreign(Some(kind))
            }
            [kind, _, _] if is_kind(kind) => Verdict::Known,
            [namespace, _] if self.namespaces.contains(namespace) => Verdict::Known,
            _ if self.has(word) => Verdict::Known,
            [first, _]
                if !is_kind(first) && !first.contains('.') && !is_figure(first) && built_in_kind(first).is_none() =>
            {
                Verdict::Foreign(None)
            }
            _ if parts.iter().all(|part| self.knows(part)) => Verdict::Known,
            _ => Verdict::Unknown,
        }
    }

    fn has(&self, word: &str) -> bool {
        let word = normalized(word);
        self.known.iter().any(|words| words.0.contains(&word))
    }

    /// The excerpt of a long line of a manifest begins and ends within words. The manifest's words were added last.
    fn has_word_with_end(&self, end: &str) -> bool {
        let end = normalized(end);
        self.known.last().is_some_and(|words| words.0.iter().any(|word| word.starts_with(&end) || word.ends_with(&end)))
    }

    fn knows(&self, word: &str) -> bool {
        let is_listed = |word: &str| BAYPLAN_WORDS.contains(&*normalized(word)) || self.has(word);
        let is_plain = |word: &str| is_listed(word) || word.strip_suffix('s').is_some_and(is_listed) || is_figure(word);
        let is_numbered = word.rsplit_once('-').is_some_and(|(name, number)| is_figure(number) && self.has(name));
        let generated = self.workload.as_ref().and_then(|name| word.strip_prefix(&**name)?.strip_prefix('-'));
        is_plain(word)
            || is_numbered
            || word.split('.').all(is_plain)
            || generated.is_some_and(|rest| rest.chars().all(|c| c == '-' || GENERATED_LETTERS.contains(c)))
    }
}

/// A number with its unit, a part of a time, or the id of a cause.
fn is_figure(word: &str) -> bool {
    let number = word.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let is_number = number.starts_with(|c: char| c.is_ascii_digit())
        && word.len() - number.len() <= 2
        && number.chars().all(|c| c.is_ascii_digit() || ['.', '-', 'T'].contains(&c));
    is_number || word.len() == 16 && word.chars().all(|c| c.is_ascii_hexdigit())
}

fn built_in_kind(word: &str) -> Option<Kind> {
    Kind::ALL.iter().copied().find(|kind| kind.as_str().eq_ignore_ascii_case(word))
}

/// Adds `a pod in another namespace`. A kind that was written just before, as in `Pod shop/web`, becomes part of that.
fn describe_foreign(shown: &mut String, kind: Option<&str>) {
    let before = shown.strip_suffix(' ').and_then(|text| text.rsplit([' ', '(']).next());
    let before = before.and_then(|word| Some((built_in_kind(word)?, word.len() + 1)));
    shown.truncate(shown.len() - before.map_or(0, |(_, length)| length));
    let noun = match kind.and_then(built_in_kind).or(before.map(|(kind, _)| kind)) {
        Some(Kind::Pod) => "pod",
        Some(kind) => kind.as_str(),
        None => "workload",
    };
    let article = if shown.is_empty() || shown.ends_with(". ") { "A" } else { "a" };
    *shown += &format!("{article} {noun} in another namespace");
}

/// `node_selector` and `nodeSelector` are one word.
fn normalized(word: &str) -> String {
    word.to_lowercase().replace('_', "")
}

/// Cuts a text into words and what lies between them. A word is as long as a name, a label key or a subject can be.
fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, bool)> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let length = match first {
            // A terminal's colour.
            '\u{1b}' => rest[1..]
                .find(|c: char| !c.is_ascii_digit() && c != '[' && c != ';')
                .map_or(1, |end| if rest[1 + end..].starts_with('m') { end + 2 } else { 1 }),
            _ if first.is_alphanumeric() => {
                let run = rest.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c)).next().unwrap_or(rest);
                run.trim_end_matches(|c: char| !c.is_alphanumeric()).len()
            }
            _ => first.len_utf8(),
        };
        let piece;
        (piece, rest) = rest.split_at(length);
        Some((piece, first.is_alphanumeric()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn for_shop() -> Redactor {
        let mut words = Words::default();
        words.add(r#"shop web w1 example.com/disk="ssd""#);
        Redactor::new(Arc::new(["shop".into()].into()), words)
    }

    #[test]
    fn what_the_viewer_knows_stays() {
        for text in [
            "Deployment/shop/web needs 1500m cpu, and 2 nodes have 1.5Gi free since 2026-03-01T14:30:00Z.",
            r#"Pod web-0 needs example.com/disk="ssd" on Node/w1, with host port 80/TCP."#,
            "kubectl -n shop patch deployment/web",
            r#"...ple.com/disk="ssd" exam..."#,
            "\u{1b}[1mDeployment/shop/web\u{1b}[0m",
        ] {
            assert_eq!(for_shop().text(text), text);
        }
    }

    #[test]
    fn another_namespace_is_hidden_however_it_is_written() {
        for (text, shown) in [
            ("The port is taken by Pod/bank/web.", "The port is taken by a pod in another namespace."),
            // Every word of these is one that Bayplan writes.
            ("DaemonSet storage/node is missing", "A DaemonSet in another namespace is missing"),
            ("kubectl -n storage patch", "kubectl -n [hidden] patch"),
            ("Vault.bank.io/bank/web is missing", "A workload in another namespace is missing"),
            ("DaemonSet zebra is missing (okapi gnu)", "DaemonSet [hidden] is missing ([hidden])"),
            ("pod web-okapi has okapi.io/disk=é", "pod [hidden] has [hidden]=[hidden]"),
        ] {
            assert_eq!(for_shop().text(text), shown);
        }
    }

    #[test]
    fn json_loses_foreign_items_keys_and_commands() {
        let mut answer = json!({
            "pods": [{"pod": "Pod/shop/web", "command": "kubectl -n bank patch"}, {"pod": "Pod/bank/web"}],
            "workloads": ["Job/bank/web", "Job/shop/web"],
            "okapi": 1,
        });
        for_shop().json(&mut answer);
        assert_eq!(answer, json!({"pods": [{"pod": "Pod/shop/web", "command": null}], "workloads": ["Job/shop/web"]}));
    }
}
