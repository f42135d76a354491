//! The shape of a custom resource or ConfigMap, from its adapter, and the documents inside its strings.

use std::sync::Arc;

use anyhow::Result;

use super::fault::{Fault, span_of};
use super::location::File;
use super::schema;
use super::shape::{Role, Shape};
use super::syntax::Explainer;
use super::walk;
use crate::engine::model::{FieldPath, Key, Text};
use crate::engine::settings::{self, Adapter, PlacementFields, Settings};
use crate::text::yaml::{self, Document, Entry, Node, Problem, Span, Value};

fn is_built_in(adapter: &Arc<Adapter>) -> bool {
    Settings::default().adapters().any(|built_in| Arc::ptr_eq(built_in, adapter))
}

pub fn shape(adapter: &Arc<Adapter>) -> Shape {
    // A built-in adapter names every placement field on its way; a user's may name only those of interest.
    let is_complete = is_built_in(adapter);
    let role = if is_complete { Role::Operand } else { Role::Open };
    let mut shape = Shape::empty(Role::Operand);
    for fields in &adapter.placements {
        if let Some((last, template)) = fields.at.0.split_last()
            && is_pod_spec(&fields.at)
            && *last == "spec"
        {
            shape.insert(template, schema::pod_template(), role);
            continue;
        }
        let mut insert = |path: &FieldPath, inner| {
            shape.insert(&fields.at.join(path).0, inner, role);
        };
        if is_pod_spec(&fields.at) || (is_complete && adapter.embedded.contains(&fields.at)) {
            insert(&FieldPath::default(), schema::pod_spec().one());
            continue;
        }
        if let Some(path) = &fields.affinity {
            let holds_more = fields.node_selector.iter().chain(&fields.tolerations).any(|it| it.0.starts_with(&path.0));
            if holds_more || !is_complete {
                insert(&path.child("nodeAffinity"), schema::node_affinity());
            } else {
                insert(path, schema::affinity());
            }
            if *path == FieldPath::of(&["affinity"]) {
                insert(&FieldPath::of(&["topologySpreadConstraints"]), schema::topology_spread());
            }
        }
        fields.node_selector.iter().for_each(|path| insert(path, Shape::Labels));
        fields.label_selector.iter().for_each(|path| insert(path, schema::label_selector()));
        fields.tolerations.iter().for_each(|path| insert(path, schema::tolerations()));
    }
    shape
}

/// The object with its embedded documents in place of their strings, and its faults. `None` if the
/// adapter takes every object of the kind on the off chance, and this one has nothing for it.
pub fn examine(
    adapter: &Arc<Adapter>,
    root: &Node,
    file: &File,
    budget: &mut usize,
) -> Result<Option<(Node, Vec<Fault>)>> {
    let shape = shape(adapter);
    let (mut tree, mut faults, mut has_embedded) = (root.clone(), Vec::new(), false);
    let is_guess = adapter.manifests_only && adapter.names.is_empty() && !adapter.embedded.is_empty();
    for path in &adapter.embedded {
        let Some(entry) = entry_at(root, &path.0).filter(|entry| !entry.value.is_null()) else { continue };
        if is_guess && !entry.value.as_str().is_some_and(is_plainly_a_patch) {
            continue;
        }
        has_embedded = true;
        let graft = |inner: &Node| grafted(&tree, &path.0, inner);
        let problem_count = |inner: &Node| walk::problems(&graft(inner), &shape).faults.len();
        // A string that is one whole field, and not a template, is read by its operator as JSON.
        let is_json = is_built_in(adapter) && adapter.placements.iter().all(|fields| !fields.at.0.starts_with(&path.0));
        let inner = parse_embedded(entry, is_json, file, Explainer { problem_count: &problem_count, budget })?;
        tree = graft(&inner.map(|inner| quoted(adapter, &inner, false)).unwrap_or_else(|fault| {
            faults.push(Fault { summary: format!("In `{path}`: {}", fault.summary), ..fault });
            Node { value: Value::Null, span: entry.value.span }
        }));
    }
    if is_guess && !has_embedded {
        return Ok(None);
    }
    faults.extend(walk::problems(&tree, &shape).faults);
    Ok(Some((tree, faults)))
}

/// The document as an operator that quotes scalars reads it.
fn quoted(adapter: &Adapter, node: &Node, is_text: bool) -> Node {
    let entry =
        |it: &Entry| Entry { value: quoted(adapter, &it.value, is_text || adapter.quotes(&it.name)), ..it.clone() };
    let value = match &node.value {
        _ if !adapter.quotes_scalars => return node.clone(),
        Value::Typed(json, _) if is_text => Value::Text(json.to_string().into()),
        Value::List(items) => Value::List(items.iter().map(|item| quoted(adapter, item, is_text)).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
        other => other.clone(),
    };
    Node { value, span: node.span }
}

fn is_plainly_a_patch(text: &str) -> bool {
    let has_spec = text.lines().any(|line| line.starts_with("spec:")) || text.starts_with('{');
    has_spec && text.contains("template") && !text.contains("{{") && !text.contains("${")
}

fn entry_at<'a>(root: &'a Node, path: &[Text]) -> Option<&'a Entry> {
    let (last, parents) = path.split_last()?;
    parents.iter().try_fold(root, |node, step| node.get(step))?.entry(last)
}

fn grafted(node: &Node, path: &[Text], inner: &Node) -> Node {
    let Some((step, rest)) = path.split_first() else { return inner.clone() };
    let entries = node.entries().iter().map(|entry| match step.as_str() == &*entry.name {
        true => Entry { value: grafted(&entry.value, rest, inner), ..entry.clone() },
        false => entry.clone(),
    });
    Node { value: Value::Map(entries.collect()), span: node.span }
}

fn parse_embedded(entry: &Entry, is_json: bool, file: &File, mut explainer: Explainer) -> Result<Result<Node, Fault>> {
    let fault = |summary: String| Ok(Err(Fault { span: span_of(entry), summary }));
    let Some(text) = entry.value.as_str() else {
        return fault("the value must be one string that holds the document; add `|` after the key.".into());
    };
    if is_json
        && !text.trim().is_empty()
        && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text)
    {
        return fault(format!("the string must hold JSON, and does not ({error}); pass it through `toJson`."));
    }
    // A literal block is parsed as it stands in the file, so that its lines and columns are the file's.
    let first_line = entry.key.span.start.line + 1;
    let in_place = text.lines().zip(first_line..).map(|(line, number)| {
        file.line(number).filter(|written| written.trim() == line.trim()).map(|written| format!("{written}\n"))
    });
    let in_place: Option<String> = in_place.collect();
    let in_place = in_place.filter(|_| !text.lines().any(|line| yaml::is_separator(line.as_bytes())));
    let (document, is_in_place) =
        (Document { text: in_place.as_deref().unwrap_or(text), first_line }, in_place.is_some());
    match yaml::parse(document, &mut yaml::Allowance::default()) {
        Ok(inner) if is_in_place => Ok(Ok(inner)),
        Ok(inner) => Ok(Ok(placed_at(&inner, span_of(entry)))),
        Err(yaml::Error { at, problem: Problem::Syntax(message) }) if is_in_place => {
            Ok(Err(explainer.explain(document, at, &message).0))
        }
        Err(yaml::Error { problem: Problem::Syntax(message), .. }) => fault(format!("the YAML is broken: {message}.")),
        Err(limit) => Err(limit.into()),
    }
}

fn placed_at(node: &Node, span: Span) -> Node {
    let entry = |entry: &Entry| Entry {
        key: placed_at(&entry.key, span),
        value: placed_at(&entry.value, span),
        ..entry.clone()
    };
    let value = match &node.value {
        Value::List(items) => Value::List(items.iter().map(|item| placed_at(item, span)).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
        scalar => scalar.clone(),
    };
    Node { value, span }
}

/// An adapter for this one object, if it is a custom resource with something in it that is plainly a pod template.
pub fn infer(key: &Key, root: &Node) -> Option<Adapter> {
    let (kind, group) = key.kind.split_once('.').filter(|(_, group)| !group.ends_with(".k8s.io"))?;
    let mut places = Vec::new();
    find_pod_specs(root.get("spec")?, &FieldPath::of(&["spec"]), &mut places);
    let field = |name| Some(FieldPath::of(&[name]));
    let fields = |at| PlacementFields {
        at,
        node_selector: field("nodeSelector"),
        affinity: field("affinity"),
        tolerations: field("tolerations"),
        ..PlacementFields::default()
    };
    (!places.is_empty()).then(|| Adapter {
        group: group.into(),
        kind: kind.into(),
        names: vec![key.name.clone()],
        manifests_only: true,
        role: settings::Role::Template,
        placements: places.into_iter().map(fields).collect(),
        ..Adapter::default()
    })
}

fn is_pod_spec(path: &FieldPath) -> bool {
    match path.0.as_slice() {
        [.., template, spec] if *spec == "spec" => template.to_lowercase().ends_with("template"),
        [.., last] => last.to_lowercase().ends_with("podspec"),
        [] => false,
    }
}

fn find_pod_specs(node: &Node, path: &FieldPath, places: &mut Vec<FieldPath>) {
    // Policy engines and composers hold patterns of pod templates, and objects meant for other clusters.
    const NOT_PODS: [&str; 7] = ["rules", "resources", "objects", "manifests", "values", "patches", "forProvider"];
    if is_pod_spec(path) && node.get("containers").is_some_and(|containers| !containers.items().is_empty()) {
        let placement = ["nodeSelector", "affinity", "tolerations"].map(|name| node.get(name).map(Node::to_json));
        let has_placeholder =
            placement.iter().flatten().map(ToString::to_string).any(|it| it.contains("{{") || it.contains('$'));
        if !has_placeholder && !places.contains(path) {
            places.push(path.clone());
        }
    } else if path.0.len() < 8 {
        for entry in node.entries().iter().filter(|entry| !NOT_PODS.contains(&&*entry.name)) {
            find_pod_specs(&entry.value, &path.child(&entry.name), places);
        }
        node.items().iter().for_each(|item| find_pod_specs(item, &path.child("*"), places));
    }
}
