//! Writes kubectl lines. Every word is quoted, so text from the cluster stays text.

use serde_json::{Map, Value, json};

use crate::engine::findings::RuleContext;
use crate::engine::model::{Cluster, Constraints, FieldPath, Key, Text};
use crate::engine::operands::Fields;

/// More names than this make no pasteable line.
const MAX_DELETED: usize = 500;

/// Each line is `None` when a word cannot be passed safely.
#[derive(Clone, Copy)]
pub struct Kubectl<'a> {
    /// Named on every line, so that a pasted one cannot reach another cluster.
    context: Option<&'a Text>,
}

impl<'a> Kubectl<'a> {
    pub fn of(cx: &RuleContext<'a>) -> Self {
        Self::for_cluster(cx.cluster())
    }

    pub fn for_cluster(cluster: &'a Cluster) -> Self {
        Self { context: cluster.context() }
    }

    pub fn line(self, namespace: &str, words: &[&str]) -> Option<String> {
        let context = self.context.into_iter().flat_map(|name| ["--context", name]);
        let scope = ["-n", namespace].into_iter().filter(|_| !namespace.is_empty());
        let all = ["kubectl"].into_iter().chain(context).chain(scope).chain(words.iter().copied());
        shell_line(&all.collect::<Vec<_>>())
    }

    pub fn on(self, key: &Key, verb: &[&str], flags: &[&str]) -> Option<String> {
        self.line(&key.namespace, &[verb, &[&key.kubectl_kind(), name(&key.name)?], flags].concat())
    }

    /// The objects are of one kind, in one namespace.
    pub fn delete<'k>(self, objects: impl IntoIterator<Item = &'k Key>) -> Option<String> {
        let keys: Vec<&Key> = objects.into_iter().collect();
        let first = keys.first().filter(|_| keys.len() <= MAX_DELETED)?;
        let names = keys.iter().map(|key| name(&key.name)).collect::<Option<Vec<_>>>()?;
        self.line(&first.namespace, &[&["delete", &first.kubectl_kind()], &names[..], &["--ignore-not-found"]].concat())
    }

    pub fn patch(self, key: &Key, patch: &Patch) -> Option<String> {
        self.on(key, &["patch"], &["--type", patch.kind, "-p", &patch.body.to_string()])
    }

    /// Deletes the object, and creates an edited copy of it.
    pub fn replace(self, key: &Key, patch: &Patch) -> Option<String> {
        let edit = ["patch", "--local", "-f", "-", "-o", "json", "--type", patch.kind, "-p", &patch.body.to_string()];
        let replace = self.line(&key.namespace, &["replace", "--force", "-f", "-"])?;
        Some([self.on(key, &["get"], &["-o", "json"])?, self.line("", &edit)?, replace].join(" | "))
    }
}

/// `None` when a word cannot be passed safely.
pub fn shell_line(words: &[&str]) -> Option<String> {
    Some(words.iter().copied().map(quote).collect::<Option<Vec<_>>>()?.join(" "))
}

fn quote(word: &str) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,".contains(c);
    match word {
        _ if word.chars().any(char::is_control) => None,
        _ if !word.is_empty() && word.chars().all(is_plain) => Some(word.to_owned()),
        _ => Some(format!("'{}'", word.replace('\'', r"'\''"))),
    }
}

/// A name that kubectl would read as a flag is no name.
pub fn name(text: &str) -> Option<&str> {
    (!text.starts_with('-')).then_some(text)
}

pub struct Patch {
    kind: &'static str,
    body: Value,
}

impl Patch {
    /// Gives each path its new value; null removes it. `old` holds at least the present values at those paths.
    pub fn new(old: &Value, edits: &[(FieldPath, Value)]) -> Self {
        match edits.iter().flat_map(|(path, _)| &path.0).any(|step| step.parse::<usize>().is_ok()) {
            true => Self { kind: "json", body: json_patch(old, edits) },
            false => Self { kind: "merge", body: merge_patch(old, edits) },
        }
    }

    /// For one of Kubernetes' own kinds, of which only the constraints are known.
    pub fn of_template(fields: &Fields, old: &Constraints, edits: &[(FieldPath, Value)]) -> Self {
        let mut object = json!({});
        if let Some(path) = &fields.node_selector {
            path.set(&mut object, json!(old.node_selector));
        }
        Self::new(&object, edits)
    }

    /// A merge patch, or the operations of a JSON patch.
    pub fn body(&self) -> &Value {
        &self.body
    }

    /// Sets one more field of one of Kubernetes' own kinds.
    pub fn add(&mut self, path: &FieldPath, value: Value) {
        path.set(&mut self.body, value);
    }

    /// As `add`, for a list whose items are merged by their key.
    pub fn add_items(&mut self, path: &FieldPath, items: Value) {
        self.kind = "strategic";
        self.add(path, items);
    }
}

fn merge_patch(old: &Value, edits: &[(FieldPath, Value)]) -> Value {
    let mut patch = json!({});
    for (path, new) in edits {
        let mut value = new.clone();
        if let (Some(fields), Some(before)) = (value.as_object_mut(), path.get(old).and_then(Value::as_object)) {
            let removed: Map<String, Value> =
                before.keys().filter(|key| !fields.contains_key(*key)).map(|key| (key.clone(), Value::Null)).collect();
            fields.extend(removed);
        }
        path.set(&mut patch, value);
    }
    patch
}

/// A merge patch would replace the whole list, so an item of one is reached by JSON patch.
fn json_patch(old: &Value, edits: &[(FieldPath, Value)]) -> Value {
    let mut object = old.clone();
    let operation = |(path, new): &(FieldPath, Value)| {
        let prefixes = (1..=path.0.len()).map(|length| FieldPath(path.0[..length].to_vec()));
        let target = prefixes.into_iter().find(|prefix| prefix.get(&object).is_none()).unwrap_or_else(|| path.clone());
        path.set(&mut object, new.clone());
        let pointer: String =
            target.0.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
        match target.get(&object) {
            Some(value) => json!({"op": "add", "path": pointer, "value": value}),
            None => json!({"op": "remove", "path": pointer}),
        }
    };
    edits.iter().map(operation).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_every_word() {
        let words = ["a b", "it's", "$(reboot)", "`x`", "", "{\"k\":\"\\\"\"}", "a;b", "*", "é"];
        let context = Text::from("ann's cluster");
        let kubectl = Kubectl { context: Some(&context) };
        let line = shlex::split(&kubectl.line("", &words).unwrap()).unwrap();
        assert_eq!(line, [&["kubectl", "--context", &context], &words[..]].concat());
        assert_eq!(kubectl.line("", &["a\nb"]), None);
        assert_eq!(kubectl.delete([&Key::new("Pod", "a", "--all")]), None);
    }

    #[test]
    fn a_merge_patch_removes_dropped_keys() {
        let edits = [(FieldPath::of(&["spec", "selector"]), json!({"b": "2"}))];
        let patch = merge_patch(&json!({"spec": {"selector": {"a": "1"}}}), &edits);
        assert_eq!(patch, json!({"spec": {"selector": {"a": null, "b": "2"}}}));
    }

    #[test]
    fn a_json_patch_adds_missing_parents() {
        let edits = [(FieldPath::of(&["items", "0", "affinity", "terms"]), json!([1]))];
        let patch = json_patch(&json!({"items": [{"name": "a"}]}), &edits);
        assert_eq!(patch, json!([{"op": "add", "path": "/items/0/affinity", "value": {"terms": [1]}}]));
    }
}
