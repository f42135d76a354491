//! Says what is wrong with one key or value, given the shape that it should have.

use super::shape::Shape;
use crate::engine::model::label::{check_key, check_value};
use crate::text::yaml::{self, Entry, Node, Value};

/// The end of a sentence about the value, if it does not suit `shape`. `key` is the one it is written under.
pub fn complaint(node: &Node, shape: &Shape, key: Option<&str>) -> Option<String> {
    let line = |value: &str| key.map_or_else(|| format!("`{value}`"), |key| format!("`{key}: {value}`"));
    match (shape, &node.value) {
        (_, Value::Null) | (Shape::Record(_) | Shape::Labels, Value::Map(_)) | (Shape::List(_), Value::List(_)) => None,
        (Shape::Record(_) | Shape::Labels, _) => Some(not_a_map(node, shape)),
        (Shape::List(_), Value::Map(entries)) if entries.is_empty() => {
            Some(format!("is an empty map, and must be a list; write {}", line("[]")))
        }
        (Shape::List(_), Value::Map(_)) => Some("is a map, and must be a list; start each item with `- `".into()),
        (Shape::List(_), _) => Some(format!("is {}, and must be a list{}", described(node), go_hint(node))),
        (Shape::Integer, Value::Typed(value, _)) if value.is_i64() => None,
        (Shape::Integer, Value::Text(text)) if text.parse::<i64>().is_ok() => {
            Some(format!("is a string, and must be a number; write {} without quotes", line(text)))
        }
        (Shape::Integer, _) => Some(format!("is {}, and must be a whole number", described(node))),
        (Shape::OneOf(allowed), Value::Typed(_, text) | Value::Text(text)) => not_one_of(text, allowed),
        (_, Value::Typed(value, written)) => Some(format!(
            "is unquoted, so YAML reads it as the {} {value}, and Kubernetes takes only a string; write {}",
            if value.is_boolean() { "boolean" } else { "number" },
            line(&format!("\"{written}\"")),
        )),
        (_, Value::Map(_) | Value::List(_)) => Some(format!("is {}, and must be one string", described(node))),
        (_, Value::Text(text)) if text.is_empty() => None,
        (Shape::LabelKey, Value::Text(text)) => {
            check_key(text).err().map(|why| format!("is {}, which is not a legal label key: {why}", quoted(text)))
        }
        (Shape::LabelValue, Value::Text(text)) => {
            check_value(text).err().map(|why| format!("is {}, which is not a legal label value: {why}", quoted(text)))
        }
        (_, Value::Text(_)) => None,
    }
}

/// The same for one entry of a map of labels.
pub fn label_complaint(entry: &Entry) -> Option<String> {
    let name = &*entry.name;
    if let (Value::Null, Some(pairs)) = (&entry.value.value, respaced(name)) {
        return Some(format!("is read as one key with no value; write {pairs}, with a colon and a space"));
    }
    if let Value::Typed(_, written) = &entry.key.value
        && **written != *name
    {
        return Some(format!("is unquoted, so YAML turns the key {written} into \"{name}\"; write `\"{written}\"`"));
    }
    if let Err(why) = check_key(name) {
        return Some(format!("is not a legal label key: {why}"));
    }
    if entry.value.is_null() {
        return Some(format!(
            "has a blank value, which `kubectl apply` drops with its key and server-side apply stores as \"\"; \
             give it a value, or write `{name}: \"\"` for the empty one"
        ));
    }
    complaint(&entry.value, &Shape::LabelValue, Some(name))
}

fn not_a_map(node: &Node, shape: &Shape) -> String {
    let advice = match (&node.value, shape) {
        (Value::List(items), _) if items.is_empty() => "; an empty map is written `{}`".into(),
        (Value::List(items), _) => match items.first().and_then(Node::as_str).and_then(respaced) {
            Some(pairs) => format!("; write {pairs}, with no `- ` before it"),
            None => "; remove the `- ` before its entries".into(),
        },
        (Value::Text(text), _) if text.contains(": ") || text.starts_with('{') => {
            "; remove the quotes around it, or the `|` before it".into()
        }
        (Value::Text(text), _) if let Some(pairs) = respaced(text) => {
            format!("; write {pairs} on a line of its own, with a space after the colon")
        }
        (_, Shape::Record(record)) if go_hint(node).is_empty() => {
            format!(" with {}", either(record.fields.iter().map(|(name, _)| name.as_str())))
        }
        _ => go_hint(node).into(),
    };
    format!("is {}, and must be a map{advice}", described(node))
}

/// `a:b` or `a=b,c=d` as the entries that were meant.
fn respaced(text: &str) -> Option<String> {
    let pairs = text.split([',', ' ', '\n']).filter(|pair| !pair.is_empty()).take(8).map(|pair| {
        let (key, value) = pair.split_once([':', '=']).filter(|(key, _)| check_key(key).is_ok())?;
        let value = value.trim_matches(['"', '\'']);
        let is_plain = check_value(value).is_ok() && yaml::resolve(value).is_none();
        Some(if is_plain { format!("`{key}: {value}`") } else { format!("`{key}: {}`", quoted(value)) })
    });
    Some(pairs.collect::<Option<Vec<_>>>()?.join(" and ")).filter(|pairs| !pairs.is_empty())
}

/// Go prints a map as `map[a:b]`, which is what a template gives without `toYaml`.
fn go_hint(node: &Node) -> &'static str {
    let printed_by_go = node.as_str().is_some_and(|text| text.contains("map["));
    if printed_by_go { "; pass it through `toYaml` in the template" } else { "" }
}

fn not_one_of(text: &str, allowed: &[&str]) -> Option<String> {
    (!text.is_empty() && !allowed.contains(&text)).then(|| {
        let meant = allowed.iter().find(|word| is_typo(text, word));
        format!(
            "is {}, and must be {}",
            quoted(text),
            either(meant.map_or(allowed, std::slice::from_ref).iter().copied())
        )
    })
}

/// Whether `written` is `word` with a slip in it: letter case, separators, a letter or two.
pub fn is_typo(written: &str, word: &str) -> bool {
    if written.len().abs_diff(word.len()) > 6 {
        return false;
    }
    let bare = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
    let (written, word) = (bare(written), bare(word));
    // `podSelector` is two edits from `nodeSelector`, and another thing altogether.
    let starts_alike = written.get(..2) == word.get(..2) || word.ends_with(&written);
    let allowed = if starts_alike { word.len().div_ceil(8).min(2) } else { usize::from(word.len() > 4) };
    strsim::osa_distance(&written, &word) <= allowed
}

fn described(node: &Node) -> String {
    match &node.value {
        Value::Null => "blank".into(),
        Value::Typed(value, written) if value.is_boolean() => format!("the boolean {written}"),
        Value::Typed(_, written) => format!("the number {written}"),
        Value::Text(text) => format!("the string {}", quoted(text)),
        Value::List(_) => "a list".into(),
        Value::Map(_) => "a map".into(),
    }
}

fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text))
}

/// Keeps a sentence readable whatever the file holds.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(100).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…"),
        None => text.to_owned(),
    }
}

/// "`a`, `b` or `c`".
pub fn either<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut words: Vec<_> = words.map(|word| format!("`{word}`")).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}
