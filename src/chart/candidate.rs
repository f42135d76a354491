//! A value that may set a placement field, and how to write entries into it.

use serde_json::{Value, json};

use super::field::Field;
use super::package::{merge, parse_values};
use crate::engine::model::FieldPath;

/// A line of a template.
#[derive(Clone, Debug, PartialEq)]
pub struct TemplateLine {
    /// As Helm names it: `CHART/templates/FILE`.
    pub template: String,
    pub line: usize,
}

/// How much says that the chart's author meant the value to be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Only worth a try, so the chart is never blamed for what the value does.
    Guess,
    ReadByTemplate,
    /// In `values.yaml` or the schema.
    Declared,
}

/// How the chart wants the value written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// As in a pod spec.
    Plain,
    /// A string of YAML, for `tpl`.
    Text,
    /// What goes under `affinity.nodeAffinity`.
    NodeAffinity,
    /// A selector as a list of `{key, value}`.
    Pairs,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub path: FieldPath,
    pub field: Field,
    pub basis: Basis,
    pub form: Form,
    /// The lines that print it come first.
    pub read_at: Vec<TemplateLine>,
}

impl Candidate {
    /// Adds `entries` to this value in `overlay`, a values file that is given after `values`. Helm replaces lists and
    /// strings whole, so what `values` has in them is repeated.
    pub fn write(&self, entries: &[Value], values: &Value, overlay: &mut Value) {
        for length in 1..self.path.0.len() {
            let parent = FieldPath(self.path.0[..length].to_vec());
            if let Some(list) = parent.get(values).filter(|it| it.is_array() && parent.get(overlay).is_none()) {
                parent.set(overlay, list.clone());
            }
        }
        let structured = |root: &Value| match self.path.get(root) {
            Some(Value::String(text)) => parse_text(text),
            other => other.cloned(),
        };
        let current = structured(overlay).or_else(|| structured(values)).unwrap_or_default();
        let is_merged_by_helm = self.form != Form::Text && self.path.get(overlay).is_none();
        let mut value = if current.is_object() && !is_merged_by_helm { current.clone() } else { json!({}) };
        let appended = |list: Option<&Value>, entries: &[Value]| {
            let mut items = list.and_then(Value::as_array).cloned().unwrap_or_default();
            for entry in entries {
                if !items.contains(entry) {
                    items.push(entry.clone());
                }
            }
            Value::Array(items)
        };
        match (self.field, self.form) {
            (Field::NodeSelector, Form::Pairs) => {
                let labels = entries.iter().filter_map(Value::as_object).flatten();
                let pairs: Vec<_> = labels.map(|(key, value)| json!({"key": key, "value": value})).collect();
                value = appended(Some(&current), &pairs);
            }
            (Field::NodeSelector, _) => entries.iter().for_each(|entry| merge(&mut value, entry)),
            (Field::Tolerations, _) => value = appended(Some(&current), entries),
            (Field::Affinity, form) => {
                let terms = FieldPath(FieldPath::node_terms().0.split_off(usize::from(form == Form::NodeAffinity)));
                terms.set(&mut value, appended(terms.get(&current), entries));
            }
        }
        if self.form == Form::Text {
            value = to_yaml(&value).into();
        }
        self.path.set(overlay, value);
    }
}

/// A map or a list that is written in a string.
pub fn parse_text(text: &str) -> Option<Value> {
    let indented: String = text.lines().map(|line| format!("  {line}\n")).collect();
    let parsed = parse_values(&format!("value:\n{indented}")).ok()?["value"].take();
    (parsed.is_object() || parsed.is_array()).then_some(parsed)
}

pub fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON can be written as YAML")
}
