//! A parsed document that remembers where, and how, each key and value was written.

use std::rc::Rc;

use serde_json::Value as Json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// From 1, in the file and not in the document.
    pub line: usize,
    /// Characters before it on its line, which for a key is its indentation.
    pub column: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

/// Shared, so that an alias costs nothing until the tree is converted.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// A boolean or number, and how it was spelled.
    Typed(Json, Rc<str>),
    Text(Rc<str>),
    List(Rc<[Node]>),
    /// In the order written, with merges expanded in place and doubled keys kept. The last one wins.
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The key as the API server receives it: `on` has become `true`.
    pub name: Rc<str>,
    pub key: Node,
    pub value: Node,
    /// Brought in by `<<`, and so meant to be overridden.
    pub merged: bool,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_collection(&self) -> bool {
        matches!(self.value, Value::List(_) | Value::Map(_))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    /// Empty unless this is a map.
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// Empty unless this is a list.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| &*entry.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entry(name).map(|entry| &entry.value)
    }

    /// The string under `name`, unless it is missing or empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    /// What kubectl would send.
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null => Json::Null,
            Value::Typed(value, _) => value.clone(),
            Value::Text(text) => Json::from(&**text),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|entry| (&*entry.name, entry.value.to_json())).collect(),
        }
    }
}
