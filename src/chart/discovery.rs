//! Collects candidates from a chart's values, schema and templates, and from those of its subcharts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::candidate::{Basis, Candidate, Form, TemplateLine};
use super::field::Field;
use super::package::Package;
use super::template::{Read, Reads};
use super::workload::{Object, Placement};
use crate::engine::model::FieldPath;

/// Schemas may refer to themselves, so the walk is bounded in depth and in all.
const MAX_SCHEMA_DEPTH: usize = 12;
const MAX_SCHEMA_NODES: usize = 200_000;
/// A map with one of these keys describes a workload.
const COMPONENT_KEYS: [&str; 7] =
    ["image", "replicas", "replicaCount", "resources", "nodeSelector", "tolerations", "affinity"];
/// A map whose name ends like this is printed whole, and describes no workload.
const PLAIN_MAPS: [&str; 9] =
    ["labels", "annotations", "resources", "context", "probe", "image", "env", "selector", "affinity"];
/// A map whose name ends like this may be printed whole into a pod spec.
const POD_SPEC_PARTS: [&str; 4] = ["podspec", "podoptions", "scheduling", "placement"];
/// A value that is printed under one of these keys is only a part of a field, whatever its name says.
const INNER_KEYS: [&str; 6] = [
    "podAffinity",
    "podAntiAffinity",
    "nodeSelectorTerms",
    "matchExpressions",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
];

/// `values` are the chart's defaults with the user's on top.
pub fn candidates(package: &Package, values: &Value, objects: &[Object]) -> Vec<Candidate> {
    let nests = objects.iter().filter(|object| object.placements.iter().any(Placement::has_selector_in_affinity));
    let selector_in_affinity = nests.map(|object| object.template.as_str()).collect();
    let mut discovery =
        Discovery { values, selector_in_affinity, found: BTreeMap::new(), reads: Vec::new(), schema_nodes: 0 };
    discovery.walk_values(values, &FieldPath::default(), None);
    discovery.package(package, &package.name, &FieldPath::default());
    discovery.finish()
}

struct Discovery<'a> {
    values: &'a Value,
    /// The templates of operands that keep their selector and tolerations inside `affinity`, as CloudNativePG does.
    selector_in_affinity: BTreeSet<&'a str>,
    /// By dotted path.
    found: BTreeMap<String, Candidate>,
    /// Each with its template, and its path from the top of the values.
    reads: Vec<(String, Read)>,
    schema_nodes: usize,
}

impl Discovery<'_> {
    /// Says whether the value can hold the field at all.
    fn add(&mut self, path: &FieldPath, field: Field, basis: Basis) -> bool {
        let path = with_global_at_top(path);
        let current = path.get(self.values);
        let mut parents = (1..path.0.len()).filter_map(|length| FieldPath(path.0[..length].to_vec()).get(self.values));
        if path.0.is_empty() || !can_hold(field, current) || parents.any(|it| !it.is_object() && !it.is_array()) {
            return false;
        }
        let form = match current {
            Some(Value::String(_)) => Form::Text,
            Some(Value::Array(items)) if field == Field::NodeSelector && !items.is_empty() => Form::Pairs,
            _ if last_step(&path).to_lowercase().ends_with("nodeaffinity") => Form::NodeAffinity,
            _ => Form::Plain,
        };
        let new = Candidate { path: path.clone(), field, basis, form, read_at: Vec::new() };
        let candidate = self.found.entry(path.to_string()).or_insert(new);
        if candidate.field == field {
            candidate.basis = candidate.basis.max(basis);
        }
        true
    }

    /// `inherited` is the field of a parent such as `nodeSelector: {server: {}, worker: {}}`.
    fn walk_values(&mut self, value: &Value, path: &FieldPath, inherited: Option<Field>) {
        for (path, child) in children(value, path) {
            let named = Field::suggested_by(last_step(&path));
            let is_added = match (named, inherited) {
                (Some(field), _) => self.add(&path, field, Basis::Declared),
                (None, Some(field)) => !child.is_string() && self.add(&path, field, Basis::Guess),
                (None, None) => false,
            };
            // An affinity may hold the other two fields.
            if !is_added || named == Some(Field::Affinity) {
                self.walk_values(child, &path, named.filter(|_| !is_added && child.is_object()));
            }
        }
    }

    fn package(&mut self, package: &Package, folder: &str, prefix: &FieldPath) {
        self.walk_schema(&package.schema, &package.schema, prefix, 0);
        let (mut unresolved, mut components) = (BTreeSet::new(), vec![prefix.clone()]);
        let libraries = package.subcharts.iter().filter(|subchart| subchart.is_library);
        let owners = libraries.map(|library| (format!("{folder}/charts/{}", library.name), library));
        for (folder, owner) in owners.chain([(folder.to_owned(), package)]) {
            for (file, text) in owner.templates.iter().filter(|(file, _)| !file.ends_with("NOTES.txt")) {
                let reads = Reads::of(text);
                unresolved.extend(reads.unresolved);
                for read in reads.values {
                    let pattern = with_global_at_top(&prefix.join(&read.path));
                    // `index .Values.web $field` may ask for any key.
                    let is_any_key = last_step(&pattern) == "*";
                    if is_any_key && !read.is_printed {
                        components.extend(self.expand(&pattern.parent()));
                    }
                    for path in self.expand(&pattern) {
                        if read.is_passed_on && path.get(self.values).is_some_and(Value::is_object) {
                            components.push(path.clone());
                        }
                        let under_key = read.under_key.clone().filter(|_| !is_any_key);
                        let read = Read { path, under_key, ..read };
                        self.add_read(&read, prefix.0.len());
                        let template = format!("{folder}/{file}");
                        if read.is_printed && self.selector_in_affinity.contains(&*template) {
                            let is_affinity = read.under_key.as_deref() == Some("affinity");
                            let affinity = if is_affinity { read.path.clone() } else { read.path.child("affinity") };
                            if is_affinity || self.found.contains_key(&affinity.to_string()) {
                                self.guess_inside(&affinity, &[Field::NodeSelector, Field::Tolerations]);
                            }
                        }
                        self.reads.push((template, read));
                    }
                }
            }
        }
        let subcharts: Vec<_> = package.subcharts.iter().filter(|subchart| !subchart.is_library).collect();
        if let Some(values) = prefix.get(self.values) {
            for (path, child) in children(values, prefix) {
                if subcharts.iter().all(|subchart| subchart.name != last_step(&path)) {
                    find_components(child, &path, &mut components);
                }
            }
        }
        for parent in components.iter().filter(|path| !is_plain_map(path) || *path == prefix) {
            for (name, field) in unresolved.iter().filter_map(|name| Some((name, Field::suggested_by(name)?))) {
                self.add(&parent.child(name), field, Basis::Guess);
            }
        }
        for subchart in subcharts {
            self.package(subchart, &format!("{folder}/charts/{}", subchart.name), &prefix.child(&subchart.name));
        }
    }

    fn add_read(&mut self, read: &Read, prefix_length: usize) {
        let own_steps = if read.path.0.first().is_some_and(|step| *step == "global") { 0 } else { prefix_length };
        let mut steps = read.path.0.iter().enumerate().skip(own_steps);
        let named = steps.find_map(|(at, step)| Some((at, Field::suggested_by(step)?)));
        let key = read.under_key.as_deref();
        match (named, key.and_then(Field::of_key)) {
            (Some((at, field)), _) if at + 1 == read.path.0.len() => {
                self.add(&read.path, field, Basis::ReadByTemplate);
            }
            // Only a part is read, as in `.Values.affinity.nodeAffinity` or `.Values.tolerations.worker`.
            (Some((at, field)), printed_as) => {
                if let Some(field) = Field::suggested_by(last_step(&read.path)).or(printed_as.filter(|it| *it == field))
                    && read.path.0.len() == at + 2
                    && !FieldPath(read.path.0[..=at].to_vec()).get(self.values).is_some_and(Value::is_array)
                    && (read.fills_key || read.is_passed_on || !read.is_printed)
                {
                    self.add(&read.path, field, Basis::Guess);
                }
            }
            (None, Some(field)) if read.path.0.len() > own_steps => {
                // With no name to go by, only a declared map or list is surely meant for the field.
                let current = read.path.get(self.values);
                let is_sure = read.fills_key && current.is_some();
                if current.is_none_or(|it| if field == Field::Tolerations { it.is_array() } else { it.is_object() }) {
                    self.add(&read.path, field, if is_sure { Basis::ReadByTemplate } else { Basis::Guess });
                }
            }
            _ => {}
        }
        let is_whole_spec = matches!(key, Some("spec" | "grpcPodConfig")) && !read.is_passed_on
            || POD_SPEC_PARTS.iter().any(|ending| last_step(&read.path).to_lowercase().ends_with(ending));
        let fills_field = key.and_then(Field::of_key).is_some() && read.fills_key;
        if read.is_printed && is_whole_spec && !fills_field && named.is_none() && read.path.0.len() > own_steps {
            self.guess_inside(&read.path, &Field::ALL);
        }
    }

    /// For a map that is printed whole, so that any key in it reaches the output.
    fn guess_inside(&mut self, map: &FieldPath, fields: &[Field]) {
        for field in fields {
            self.add(&map.child(field.name()), *field, Basis::Guess);
        }
    }

    fn walk_schema(&mut self, root: &Value, schema: &Value, path: &FieldPath, depth: usize) {
        self.schema_nodes += 1;
        if depth > MAX_SCHEMA_DEPTH || self.schema_nodes > MAX_SCHEMA_NODES {
            return;
        }
        let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let parts = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|name| schema[name].as_array()).flatten();
        for part in parts.chain(referred) {
            self.walk_schema(root, part, path, depth + 1);
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = path.child(name);
            match Field::suggested_by(name) {
                Some(_) if property["type"] == "boolean" || property["enum"].is_array() => {}
                Some(field) => drop(self.add(&path, field, Basis::Declared)),
                None => self.walk_schema(root, property, &path, depth + 1),
            }
        }
        for each in [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|it| it.is_object()) {
            for item in self.expand(&path.child("*")).iter().filter(|it| schema["properties"][last_step(it)].is_null())
            {
                self.walk_schema(root, each, item, depth + 1);
            }
        }
    }

    /// Replaces each `*` with the keys or indexes that the values have there.
    fn expand(&self, path: &FieldPath) -> Vec<FieldPath> {
        let Some(at) = path.0.iter().position(|step| *step == "*") else { return vec![path.clone()] };
        let (parent, rest) = (FieldPath(path.0[..at].to_vec()), FieldPath(path.0[at + 1..].to_vec()));
        let items = parent.get(self.values).map(|value| children(value, &parent)).unwrap_or_default();
        let items = items.iter().filter(|(item, _)| last_step(item) != "*");
        items.flat_map(|(item, _)| self.expand(&item.join(&rest))).collect()
    }

    fn finish(mut self) -> Vec<Candidate> {
        self.reads.sort_by_key(|(_, read)| !read.is_printed);
        for (template, read) in self.reads {
            let Some(candidate) = self.found.get_mut(&read.path.to_string()) else { continue };
            match read.under_key.as_deref().filter(|_| read.fills_key) {
                Some("nodeAffinity") if candidate.form == Form::Plain => candidate.form = Form::NodeAffinity,
                Some(key) if INNER_KEYS.contains(&key) => candidate.basis = Basis::Guess,
                _ => {}
            }
            candidate.read_at.push(TemplateLine { template, line: read.line });
        }
        let is_part_of_another = |candidate: &Candidate| {
            let parent = candidate.path.parent();
            candidate.field == Field::Affinity
                && last_step(&candidate.path) == "nodeAffinity"
                && self.found.get(&parent.to_string()).is_some_and(|it| it.field == Field::Affinity)
        };
        self.found.values().filter(|candidate| !is_part_of_another(candidate)).cloned().collect()
    }
}

fn last_step(path: &FieldPath) -> &str {
    path.0.last().map_or("", |step| step.as_str())
}

/// Every subchart gets the top chart's `global`.
fn with_global_at_top(path: &FieldPath) -> FieldPath {
    FieldPath(path.0[path.0.iter().position(|step| *step == "global").unwrap_or(0)..].to_vec())
}

fn children<'a>(value: &'a Value, path: &FieldPath) -> Vec<(FieldPath, &'a Value)> {
    match value {
        Value::Object(map) => map.iter().map(|(key, child)| (path.child(key), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (path.child(&at.to_string()), item)).collect(),
        _ => Vec::new(),
    }
}

/// False for a switch such as `useNodeSelector: true`, a preset such as `affinity: soft`, or a map of other values.
fn can_hold(field: Field, current: Option<&Value>) -> bool {
    match (current, field) {
        (None, _) | (Some(Value::Array(_)), Field::Tolerations) => true,
        (Some(Value::String(text)), _) => text.trim().is_empty() || text.contains([':', '{', '[']),
        (Some(Value::Array(items)), _) => items.iter().all(|item| item.get("key").is_some()),
        (Some(Value::Object(map)), Field::NodeSelector) => map.values().all(|it| !it.is_object() && !it.is_array()),
        (Some(Value::Object(map)), Field::Tolerations) => map.is_empty(),
        (Some(Value::Object(map)), Field::Affinity) => {
            let is_own = |key: &str| key.ends_with("Affinity") || key.ends_with("DuringExecution");
            map.is_empty() || map.iter().any(|(key, value)| is_own(key) || !value.is_object())
        }
        _ => false,
    }
}

fn is_plain_map(path: &FieldPath) -> bool {
    let name = last_step(path).to_lowercase();
    PLAIN_MAPS.iter().any(|ending| name.ends_with(ending))
}

fn find_components(value: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
    if is_plain_map(path) {
        return;
    }
    if COMPONENT_KEYS.iter().any(|key| value.get(key).is_some()) {
        found.push(path.clone());
    }
    children(value, path).iter().for_each(|(path, child)| find_components(child, path, found));
}
