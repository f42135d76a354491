//! What the `q` parameter finds.

use std::cell::RefCell;
use std::fmt::Display;

use rustc_hash::FxHashMap;

use crate::engine::model::{Key, Text};

/// What stands before a name in a pasted command or alert.
const NOISE: [&str; 5] = ["--namespace=", "--namespace", "namespace=", "pod=", "node="];

/// The words of a search, in lower case.
pub struct Search(Vec<String>);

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
        let words: Vec<_> = self.names().into_iter().map(Word::new).collect();
        move |key| words.iter().all(|word| word.finds(key))
    }
}

struct Word {
    parts: Vec<String>,
    /// For each kind met so far, whether the first part names it.
    kinds: RefCell<FxHashMap<Text, bool>>,
}

impl Word {
    fn new(word: String) -> Self {
        Self { parts: word.splitn(3, '/').map(str::to_owned).collect(), kinds: RefCell::default() }
    }

    fn finds(&self, key: &Key) -> bool {
        let is_kind = |word: &str| {
            let names_it = || key.is_kind(word) || key.kind.to_lowercase().contains(word);
            *self.kinds.borrow_mut().entry(key.kind.clone()).or_insert_with(names_it)
        };
        match &self.parts[..] {
            [word] => key.name.contains(word) || key.namespace.contains(word) || is_kind(word),
            [first, name] if key.name.contains(name) => key.namespace.ends_with(first) || is_kind(first),
            [kind, namespace] => key.namespace.starts_with(namespace) && is_kind(kind),
            [kind, namespace, name] => key.name.contains(name) && key.namespace == namespace.as_str() && is_kind(kind),
            _ => false,
        }
    }
}
