//! What the `q` parameter finds.

use std::cell::RefCell;
use std::fmt::Display;

use memchr::memmem::Finder;

use crate::engine::model::{Key, Text};

/// What stands before a name in a pasted command or alert.
const NOISE: [&str; 5] = ["--namespace=", "--namespace", "namespace=", "pod=", "node="];

/// The labels by which an alert names an object.
const NAME_LABELS: [&str; 8] =
    ["pod", "node", "deployment", "statefulset", "daemonset", "replicaset", "cronjob", "job_name"];
/// The flags of kubectl whose value names no object.
const VALUE_FLAGS: [&str; 7] = ["-o", "--output", "-c", "--container", "--context", "-l", "--tail"];

/// The words of a search, in lower case.
pub struct Search(Vec<String>);

/// What a pasted alert or kubectl command names.
#[derive(Default)]
struct Pasted {
    /// Each may have a kind or a namespace before a slash.
    names: Vec<String>,
    namespace: Option<String>,
    /// A command such as `kubectl get pods -n shop`, whose one name may be a kind.
    may_list: bool,
}

impl Pasted {
    /// `None` for the few words that a person types.
    fn read(words: &[String]) -> Option<Self> {
        let is_command = words.iter().take(2).any(|word| ["kubectl", "oc", "k"].contains(&word.as_str()));
        let is_sentence = words.len() > 3 && words.iter().any(|word| word.contains(['-', '/']));
        if !is_command && !is_sentence && !words.iter().any(|word| word.contains('=')) {
            return None;
        }
        let text = words.join(" ").replace(" = ", "=").replace(['"', '\'', '`', '\\'], "");
        let tokens =
            text.split([' ', ',', ';', '{', '}', '(', ')', '[', ']']).map(|it| it.trim_end_matches(['.', ':']));
        let mut tokens = tokens.filter(|token| !token.is_empty()).take_while(|token| !["--", "|"].contains(token));
        let mut pasted = Self::default();
        while let Some(token) = tokens.next() {
            match token.split_once('=') {
                Some(("namespace" | "--namespace" | "-n", value)) => pasted.namespace = Some(value.to_owned()),
                Some((label, value)) => pasted.names.extend(NAME_LABELS.contains(&label).then(|| value.to_owned())),
                None if ["-n", "--namespace"].contains(&token) => pasted.namespace = tokens.next().map(str::to_owned),
                None if VALUE_FLAGS.contains(&token) => _ = tokens.next(),
                None => pasted.names.push(token.to_owned()),
            }
        }
        // In a sentence, a plain word is English unless nothing else looks like a name.
        let looks_like_name = |name: &String| !name.starts_with('-') && name.contains(['-', '/']);
        if pasted.names.iter().any(looks_like_name) {
            pasted.names.retain(looks_like_name);
        } else if is_command {
            pasted.names.retain(|name| !name.starts_with('-'));
            pasted.names.drain(..pasted.names.len().saturating_sub(1));
            pasted.may_list = pasted.namespace.is_some() && !text.contains(" -l") && !text.contains("selector");
        }
        Some(pasted)
    }

    /// Only a whole name counts, since most of the words are not names at all.
    fn finds(&self, key: &Key) -> bool {
        let names_it =
            |name: &String| match name.strip_suffix(key.name.as_str()).map(|rest| rest.strip_suffix('/').ok_or(rest)) {
                Some(Ok(before)) => before.split('/').all(|part| key.namespace == part || key.is_kind(part)),
                Some(Err(before)) => before.is_empty(),
                None => false,
            };
        self.namespace.as_ref().is_none_or(|it| key.namespace.is_empty() || key.namespace == it.as_str())
            && self.names.iter().any(|name| names_it(name) || self.may_list && key.is_kind(name))
    }
}

impl Search {
    pub fn new(text: Option<&str>) -> Self {
        Self(text.unwrap_or_default().split_whitespace().map(str::to_lowercase).collect())
    }

    /// Whether the text holds every word, in any letter case.
    pub fn text_matcher(&self) -> impl Fn(&dyn Display) -> bool + use<> {
        let words = self.0.clone();
        move |text| {
            words.is_empty() || {
                let text = text.to_string().to_lowercase();
                words.iter().all(|word| text.contains(word))
            }
        }
    }

    /// The words as names of objects, without what kubectl or an alert puts around them.
    pub fn names(&self) -> Vec<String> {
        Pasted::read(&self.0).map_or_else(|| self.bare_words(), |pasted| pasted.names)
    }

    fn bare_words(&self) -> Vec<String> {
        let bare = |word: &String| {
            let word = word.trim_start_matches(['{', '(']);
            let word = NOISE.iter().find_map(|noise| word.strip_prefix(noise)).unwrap_or(word);
            word.trim_matches(['"', '\'', ',', '}', ')']).to_owned()
        };
        self.0.iter().map(bare).filter(|word| word != "-n").collect()
    }

    /// Whether every word is in an object's kind, namespace or name; `deploy/web` and `shop/web` are words too. It is
    /// asked of every pod, so it builds no text.
    pub fn object_matcher(&self) -> impl Fn(&Key) -> bool + use<> {
        let matches = self.matcher_with_states();
        move |key| matches(key, &|_| false)
    }

    /// As `object_matcher`, but a word may also be one of the object's states, such as `Pending`: the second argument
    /// says whether it is. It is asked only about words that could be one, since reading every pod is slow.
    pub fn matcher_with_states(&self) -> impl Fn(&Key, &dyn Fn(&str) -> bool) -> bool + use<> {
        let (words, pasted): (Vec<_>, _) =
            (self.bare_words().into_iter().map(Word::new).collect(), Pasted::read(&self.0));
        move |key, has_state| {
            let is_state = |word: &Word| word.may_be_state && has_state(&word.parts[0]);
            words.iter().all(|word| word.finds(key) || is_state(word))
                || pasted.as_ref().is_some_and(|it| it.finds(key))
        }
    }
}

struct Word {
    parts: Vec<String>,
    may_be_state: bool,
    /// For the last part.
    finder: Finder<'static>,
    /// The last kind and namespace that were met, and what the first part says of them. Objects come in that order.
    kind: LastAnswer,
    namespace: LastAnswer,
}

#[derive(Default)]
struct LastAnswer(RefCell<Option<(Text, bool)>>);

impl LastAnswer {
    fn about(&self, text: &Text, answer: impl FnOnce() -> bool) -> bool {
        let mut last = self.0.borrow_mut();
        last.take_if(|(known, _)| known != text);
        last.get_or_insert_with(|| (text.clone(), answer())).1
    }
}

impl Word {
    fn new(word: String) -> Self {
        // A kubelet's reason may end in a resource, as in OutOfhugepages-2Mi.
        let may_be_state = word.chars().all(char::is_alphabetic) || word.starts_with("outof") && !word.contains('/');
        let parts: Vec<String> = word.splitn(3, '/').map(str::to_owned).collect();
        let finder = Finder::new(&parts[parts.len() - 1]).into_owned();
        Self { parts, may_be_state, finder, kind: LastAnswer::default(), namespace: LastAnswer::default() }
    }

    fn finds(&self, key: &Key) -> bool {
        let is_kind =
            |word: &str| self.kind.about(&key.kind, || key.is_kind(word) || key.kind.to_lowercase().contains(word));
        let is_in_name = || self.finder.find(key.name.as_bytes()).is_some();
        match &self.parts[..] {
            [word] => {
                is_kind(word) || self.namespace.about(&key.namespace, || key.namespace.contains(word)) || is_in_name()
            }
            [first, _] if is_in_name() => key.namespace.ends_with(first) || is_kind(first),
            [kind, namespace] => key.namespace.starts_with(namespace) && is_kind(kind),
            [kind, namespace, _] => key.namespace == namespace.as_str() && is_in_name() && is_kind(kind),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_found_in_what_people_paste() {
        let keys = [("data", "db-0"), ("data", "db-01"), ("other", "db-0"), ("data", "state"), ("data", "logs")];
        for text in [
            "Pod data/db-0 has been in a non-ready state for longer than 15 minutes.",
            r#"{alertname="KubePodNotReady",namespace="data",pod="db-0",container="logs"}"#,
            "namespace = data pod = db-0 severity = warning",
            "kubectl --context prod-1 -n data logs db-0 -c state --previous",
            "$ kubectl describe pod/db-0 --namespace=data | less",
        ] {
            let finds = Search::new(Some(text)).object_matcher();
            let found: Vec<_> =
                keys.iter().filter(|(namespace, name)| finds(&Key::new("Pod", namespace, name))).collect();
            assert_eq!(found, [&keys[0]], "{text}");
        }
    }

    #[test]
    fn a_command_that_lists_a_namespace_finds_its_objects_of_that_kind() {
        let keys =
            [("Pod", "data"), ("Pod", "other"), ("Deployment", "data")].map(|(kind, at)| Key::new(kind, at, "db"));
        let found = |text| keys.each_ref().map(Search::new(Some(text)).object_matcher());
        assert_eq!(found("kubectl get pods -n data"), [true, false, false]);
        assert_eq!(found("kubectl get pods -n data -l app=web"), [false; 3]);
    }
}
