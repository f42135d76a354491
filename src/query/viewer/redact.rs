//! Takes out of a sentence whatever a viewer who is limited to some namespaces may not know.
//!
//! Sentences are made with the whole cluster in view, and stored ones may name objects that are long gone. So they
//! are not searched for what is foreign. A word stays only if Bayplan itself writes it (`words.txt`), or if the
//! viewer could read it in their own objects or on a node. So a new sentence is safe without anyone thinking about it.
//!
//! An object may be named with one of Bayplan's words. So where a name can stand (after one of `nouns.txt`, in quotes or
//! as a label's value), such a word stays only if Bayplan writes it in that very place, as in `pod anti-affinity`.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::engine::model::{Key, Kind, Text};

pub const HIDDEN: &str = "[hidden]";

/// What Kubernetes makes the generated parts of a name from.
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz0123456789";

static BAYPLAN_WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| include_str!("words.txt").lines().collect());

static NOUNS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| include_str!("nouns.txt").lines().collect());

/// A noun that follows one of these is not followed by a name.
const QUANTIFIERS: [&str; 12] =
    ["a", "an", "another", "any", "each", "every", "more", "no", "one", "other", "that", "this"];
/// These join the parts of a sentence, so they can follow any noun.
const GRAMMAR: &str = "a an and are as at because but by can cannot could does for from had has have if in is it may must \
    not of on or since so than that the to was were when which while will with would";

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
        let written = format!("{value:?}").replace("\\\\", " ").replace("\\\"", " ").replace("\\n", " ");
        written.split('"').skip(1).step_by(2).for_each(|string| self.add(string));
    }
}

#[derive(Clone)]
pub struct Redactor {
    namespaces: Namespaces,
    known: Vec<Arc<Words>>,
    /// The names of other namespaces and of their workloads that are also Bayplan's words.
    ordinary_names: Arc<FxHashSet<Text>>,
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
        Self { namespaces, known: vec![known.into()], ordinary_names: Arc::default(), workload: None }
    }

    /// Tells it the cluster's workloads, for text that is not Bayplan's own and so could name one anywhere.
    pub fn among<'a>(self, workloads: impl Iterator<Item = &'a Key>) -> Self {
        let names = workloads.filter(|key| !self.owns(key)).flat_map(|key| [&key.namespace, &key.name]);
        let ordinary = names.filter(|name| BAYPLAN_WORDS.contains(name.as_str()) && !self.has(name));
        Self { ordinary_names: Arc::new(ordinary.cloned().collect()), ..self }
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

    /// For free text, such as a person's note, which would make no sense with holes in it.
    pub fn clean_or(&self, text: &str, otherwise: &str) -> String {
        let names_another = pieces(text).any(|(word, _)| self.ordinary_names.contains(&*word.to_lowercase()));
        if self.is_clean(text) && !names_another { text } else { otherwise }.to_owned()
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
                        ("namespace", Some(text)) if !text.is_empty() && !self.knows_name(text) => {
                            *value = HIDDEN.into()
                        }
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
                _ if stands_as_name(&shown, piece) && !self.knows_name(piece) => match self.evaluate(piece) {
                    Verdict::Known if !piece.contains('/') && !is_known_path(piece) => Verdict::Unknown,
                    verdict => verdict,
                },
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
            // The key of a label, whose domain may be made of ordinary words.
            [domain, _]
                if domain.contains('.') && !is_kind(domain) && !is_known_path(domain) && !self.knows_name(domain) =>
            {
                Verdict::Unknown
            }
            [kind, name] if built_in_kind(kind).is_some() && !self.knows_name(name) => Verdict::Unknown,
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
        // The path of a field, but not the address of a Service.
        let is_path = word.split('.').all(|part| is_plain(part) && part != "svc");
        is_plain(word) || is_path || self.knows_name(word)
    }

    /// Whether the viewer could have read it anywhere but in Bayplan's own sentences.
    fn knows_name(&self, word: &str) -> bool {
        let is_numbered = word.rsplit_once('-').is_some_and(|(name, number)| is_figure(number) && self.has(name));
        let generated = self.workload.as_ref().and_then(|name| word.strip_prefix(&**name)?.strip_prefix('-'));
        self.has(word)
            || is_figure(word)
            || is_numbered
            || generated.is_some_and(|rest| rest.chars().all(|c| c == '-' || GENERATED_LETTERS.contains(c)))
    }
}

/// Whether a word that follows this text is taken for a name, even if it is also one of Bayplan's words.
fn stands_as_name(before: &str, word: &str) -> bool {
    let is_unusual_after = |lead: &str| !BAYPLAN_WORDS.contains(&*format!("{lead}{}", normalized(word)));
    let mut tokens = before.rsplit([' ', '(', '`', '\n']);
    match (tokens.next().unwrap_or_default(), tokens.next(), tokens.next().unwrap_or_default()) {
        _ if word.contains(char::is_uppercase) || ["true", "false"].contains(&word) => false,
        (token, ..) if token.contains("system:serviceaccount:") => true,
        (token, ..) if token.ends_with("\"value\":\"") => is_unusual_after("\""),
        // Within a JSON patch, whose object is named outside it.
        (token, ..) if token.contains("{\"") => false,
        (token, ..) if token.ends_with('"') => is_unusual_after("\""),
        (token, ..) if token.ends_with('=') => is_unusual_after("="),
        // A custom kind, as kubectl takes it.
        ("", Some(kind), "patch" | "delete") if kind.contains('.') && !kind.contains(['/', ',']) => true,
        ("", Some(noun), quantifier) => {
            let (noun, quantifier) = (noun.trim_start_matches('-').to_lowercase(), quantifier.to_lowercase());
            NOUNS.contains(&*noun)
                && !(QUANTIFIERS.contains(&&*quantifier) || is_figure(&quantifier))
                && GRAMMAR.split(' ').all(|joining| joining != word)
                && is_unusual_after(&format!("{noun} "))
        }
        _ => false,
    }
}

/// A field's path, or a domain that Bayplan writes whole.
fn is_known_path(word: &str) -> bool {
    let is_field = |(first, _)| ["spec", "status", "metadata"].contains(&first);
    word.split_once('.').is_some_and(|parts| is_field(parts) || BAYPLAN_WORDS.contains(word))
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

/// Adds `a pod in another namespace`. A kind that was written just before, as in `Pod shop/web`, becomes part of that,
/// and several in a row become `pods in other namespaces`.
fn describe_foreign(shown: &mut String, kind: Option<&str>) {
    let before = shown.strip_suffix(' ').and_then(|text| text.rsplit([' ', '(']).next());
    let before = before.and_then(|word| Some((built_in_kind(word)?, word.len() + 1)));
    shown.truncate(shown.len() - before.map_or(0, |(_, length)| length));
    let noun = match kind.and_then(built_in_kind).or(before.map(|(kind, _)| kind)) {
        Some(Kind::Pod) => "pod",
        Some(kind) => kind.as_str(),
        None => "workload",
    };
    let (one, many) = (format!("{noun} in another namespace"), format!("{noun}s in other namespaces"));
    let listed = shown.strip_suffix(", ").or_else(|| shown.strip_suffix(" and ")).unwrap_or_default();
    let before_list = listed.strip_suffix(&format!("a {one}")).or_else(|| listed.strip_suffix(&many));
    // It cannot serve as an example of other pods.
    let before_example = shown.strip_suffix("pods such as ").filter(|it| it.ends_with("by ") || it.ends_with("of "));
    *shown = match (before_list, before_example) {
        (Some(before), _) => format!("{before}{many}"),
        (_, Some(before)) => format!("{before}a {one}"),
        _ if shown.ends_with("pods such as ") || shown.ends_with("pods, such as ") => {
            format!("{shown}one in another namespace")
        }
        _ if shown.is_empty() || shown.ends_with(". ") => format!("{shown}A {one}"),
        _ => format!("{shown}a {one}"),
    };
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
            "Its pod anti-affinity allows no other pod on the same platform, and 1 pod fits.",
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
            ("held by Pod/bank/a and Pod/bank/b.", "held by pods in other namespaces."),
            ("held by Pod/bank/a, Pod/bank/b, Pod/mint/c and 2 more", "held by pods in other namespaces and 2 more"),
            ("held by Pod/bank/a and Pod/shop/web", "held by a pod in another namespace and Pod/shop/web"),
            ("in use, by pods such as Pod/bank/a.", "in use, by a pod in another namespace."),
            ("other pods, such as Pod/bank/a, do", "other pods, such as one in another namespace, do"),
            // Every word of these is one that Bayplan writes.
            ("DaemonSet storage/node is missing", "A DaemonSet in another namespace is missing"),
            ("kubectl -n storage patch deployment/platform", "kubectl -n [hidden] patch [hidden]"),
            ("no node has platform.storage/driver", "no node has [hidden]"),
            ("Deployment platform is in namespace storage.", "Deployment [hidden] is in namespace [hidden]."),
            (r#"service "platform" has web=storage"#, r#"service "[hidden]" has web=[hidden]"#),
            ("Helm release platform, at https://platform.storage.svc", "Helm release [hidden], at https://[hidden]"),
            ("by system:serviceaccount:storage:platform", "by system:serviceaccount:[hidden]:[hidden]"),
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
