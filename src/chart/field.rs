//! The three placement fields that a chart's values can set.

use serde_json::{Value, json};

use crate::engine::model::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    NodeSelector,
    Tolerations,
    Affinity,
}

impl Field {
    pub const ALL: [Self; 3] = [Self::NodeSelector, Self::Tolerations, Self::Affinity];

    /// As a pod spec spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NodeSelector => "nodeSelector",
            Self::Tolerations => "tolerations",
            Self::Affinity => "affinity",
        }
    }

    pub fn of_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.name() == key)
    }

    /// The field that a value's name suggests, as in `scanJobNodeSelector` or `node_selectors`.
    pub fn suggested_by(name: &str) -> Option<Self> {
        let name = name.to_lowercase().replace(['_', '-'], "");
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        if ends_with(&["nodeselector", "nodeselectors"]) {
            Some(Self::NodeSelector)
        } else if ends_with(&["tolerations"]) {
            Some(Self::Tolerations)
        } else if ends_with(&["sessionaffinity", "podaffinity", "antiaffinity"]) {
            None
        } else {
            ends_with(&["affinity"]).then_some(Self::Affinity)
        }
    }

    /// What the field holds, entry by entry: `{key: value}` pairs, tolerations, or required node selector terms.
    pub fn entries(self, value: &Value) -> Vec<Value> {
        let items = |list: Option<&Value>| list.and_then(Value::as_array).cloned().unwrap_or_default();
        match self {
            Self::NodeSelector => {
                let labels = value.get("matchLabels").unwrap_or(value).as_object();
                labels.into_iter().flatten().map(|(key, value)| json!({key: value})).collect()
            }
            Self::Tolerations => items(Some(value)),
            Self::Affinity => items(FieldPath::node_terms().get(value)),
        }
    }

    /// A valid entry that holds `marker`.
    pub fn marked_entry(self, marker: &str) -> Value {
        match self {
            Self::NodeSelector => json!({marker: "set"}),
            Self::Tolerations => json!({"key": marker, "operator": "Equal", "value": "set", "effect": "NoSchedule"}),
            Self::Affinity => json!({"matchExpressions": [{"key": marker, "operator": "In", "values": ["set"]}]}),
        }
    }
}
