//! The objects in a parsed document, as they are written: before anything is decoded.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::fault::{Fault, span_of};
use super::shape::{Role, Shape};
use super::{adapted, schema, walk};
use crate::engine::model::{Key, Text, kind_info, subject_kind};
use crate::engine::settings::Settings;
use crate::text::yaml::{Node, Value};

pub struct Written<'a> {
    pub node: &'a Node,
    /// As a subject writes it.
    pub kind: Option<Text>,
}

/// The `apiVersion` and `kind` of the items that state none.
pub type ItemType<'a> = (&'a str, Option<&'a str>);

/// The objects in a document, with lists opened up.
pub fn flatten<'a>(node: &'a Node, inherited: ItemType) -> Vec<Written<'a>> {
    let (api_version, kind) = (node.text("apiVersion").unwrap_or(inherited.0), node.text("kind").or(inherited.1));
    let is_list = kind.is_some_and(|kind| kind.ends_with("List")) && node.get("spec").is_none();
    if is_list || (kind.is_none() && node.get("items").is_some()) {
        let items = node.get("items").into_iter().flat_map(Node::items);
        items.flat_map(|item| flatten(item, (api_version, item_type(node).1))).collect()
    } else if !node.items().is_empty() {
        node.items().iter().flat_map(|item| flatten(item, inherited)).collect()
    } else if node.is_null() {
        Vec::new()
    } else {
        vec![Written { node, kind: kind.map(|kind| current_kind(api_version, kind)) }]
    }
}

pub fn item_type(list: &Node) -> ItemType<'_> {
    let kind = list.text("kind").and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    (list.text("apiVersion").unwrap_or_default(), kind)
}

fn current_kind(api_version: &str, kind: &str) -> Text {
    if api_version.is_empty() { kind.into() } else { subject_kind(api_version, kind) }
}

impl Written<'_> {
    /// Just enough JSON to name the object.
    pub fn identity(&self) -> String {
        let field = |name| match &self.node.get("metadata")?.get(name)?.value {
            Value::Text(text) | Value::Typed(_, text) => Some(&**text),
            _ => None,
        };
        let metadata: Json =
            ["name", "generateName", "namespace"].map(|name| (name, field(name))).into_iter().collect();
        json!({"metadata": metadata}).to_string()
    }

    /// How much is amiss in it, placement or not.
    pub fn problem_count(&self, settings: &Settings) -> usize {
        let Some(kind) = &self.kind else { return 1 };
        let name = self.node.get("metadata").and_then(|metadata| metadata.text("name")).unwrap_or_default();
        let key = Key::new(kind, "", name);
        let adapter = || settings.adapter_for(&key).cloned().or_else(|| adapted::infer(&key, self.node).map(Arc::new));
        let shape = schema::built_in(kind).or_else(|| Some(adapted::shape(&adapter()?)));
        let problems = walk::problems(self.node, &shape.unwrap_or_else(|| Shape::empty(Role::Open)));
        problems.faults.len() + problems.oddities
    }
}

/// Two objects with no `---` between them are one map, in which the first is lost without a word.
pub fn run_together(root: &Node) -> Option<Fault> {
    let named = |name: &'static str| root.entries().iter().filter(move |entry| &*entry.name == name && !entry.merged);
    let (lost, second) = (named("kind").next()?, named("kind").nth(1)?);
    named("metadata").nth(1)?;
    let lost_kind = lost.value.as_str().filter(|kind| kind_info(kind).is_some_and(|info| !info.is_config_map()))?;
    let start = named("apiVersion").nth(1).filter(|entry| entry.key.span < second.key.span).unwrap_or(second);
    let summary = format!(
        "`kind` and `metadata` are given twice in one document, so the {lost_kind} on line {} is overwritten; \
         put `---` between the two objects.",
        lost.key.span.start.line
    );
    Some(Fault { span: span_of(start), summary })
}
