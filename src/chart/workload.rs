//! A rendered object that places pods, and where in it the placement fields are.

use serde_json::Value;

use super::candidate::parse_text;
use super::field::Field;
use crate::engine::model::{FieldPath, Key, Kind, kind_info};
use crate::engine::settings::{self, Adapter, Settings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Workload,
    /// A DaemonSet, or an operand that runs on every node that it selects.
    PerNode,
    /// A ConfigMap for pods that the chart's own operator creates later.
    PodTemplate,
    /// A ConfigMap for pods that users create later, in any namespace.
    DefaultPodTemplate,
}

impl Role {
    /// Whether it should follow the chart to another pool.
    pub fn should_move(self) -> bool {
        matches!(self, Self::Workload | Self::PodTemplate)
    }
}

/// One pod spec, or one set of an operand's constraints.
#[derive(Clone, Debug)]
pub struct Placement {
    pub at: FieldPath,
    pub role: Role,
    /// It is not known to be about pods, so it counts only once a value is seen to reach it.
    pub is_tentative: bool,
    fields: Vec<(Field, FieldPath)>,
    /// What the operator uses for each field while the object leaves it empty.
    defaults: Vec<(Field, Value)>,
}

impl Placement {
    fn pod_spec(at: FieldPath, role: Role) -> Self {
        let fields = Field::ALL.map(|field| (field, at.child(field.name()))).to_vec();
        Self { at, role, is_tentative: false, fields, defaults: Vec::new() }
    }

    pub fn path(&self, field: Field) -> Option<&FieldPath> {
        self.fields.iter().find(|(own, _)| *own == field).map(|(_, path)| path)
    }

    pub fn has_selector_in_affinity(&self) -> bool {
        self.path(Field::NodeSelector)
            .zip(self.path(Field::Affinity))
            .is_some_and(|(inner, outer)| inner.0.starts_with(&outer.0))
    }

    /// The entries that are in force in `object`.
    pub fn entries(&self, field: Field, object: &Value) -> Vec<Value> {
        let written = self.path(field).and_then(|path| path.get(object)).map(|value| field.entries(value));
        let default = || self.defaults.iter().find(|(own, _)| *own == field).map(|(_, value)| field.entries(value));
        written.filter(|entries| !entries.is_empty()).or_else(default).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub key: Key,
    /// As Helm names it.
    pub template: String,
    /// With embedded documents in place of their strings.
    pub body: Value,
    pub placements: Vec<Placement>,
}

impl Object {
    /// `None` for a kind that places no pods.
    pub fn new(key: Key, template: String, mut body: Value, settings: &Settings) -> Option<Self> {
        let mut placements = Vec::new();
        if let Some(at) = pod_spec_path(&key) {
            let role = if key.is(Kind::DaemonSet) { Role::PerNode } else { Role::Workload };
            placements.push(Placement::pod_spec(at, role));
        } else if kind_info(&key.kind).is_some_and(|info| info.is_config_map()) {
            // Charts put the release's name before a ConfigMap's, so these go by their keys alone.
            for adapter in settings.adapters().filter(|adapter| adapter.is_for_config_maps()) {
                for path in &adapter.embedded {
                    if let Some(document) = path.get(&body).and_then(Value::as_str).and_then(parse_text) {
                        path.set(&mut body, document);
                    }
                }
                let role = match adapter.role {
                    settings::Role::DefaultTemplate => Role::DefaultPodTemplate,
                    _ => Role::PodTemplate,
                };
                let found = adapted(adapter, &body).into_iter();
                placements.extend(found.map(|placement| Placement { role, is_tentative: true, ..placement }));
            }
        } else if key.kind.contains('.') || settings.adapter_for(&key).is_some() {
            placements = settings.adapter_for(&key).map(|adapter| adapted(adapter, &body)).unwrap_or_default();
            if key.kind.ends_with(".k8s.io") && !key.kind.ends_with(".x-k8s.io") && placements.is_empty() {
                return None;
            }
            let is_per_node = key.kind.contains("DaemonSet") || body["spec"]["mode"] == "daemonset";
            // An adapter that was inferred from the manifest knows only its pod templates.
            if settings.adapter_for(&key).is_none_or(|adapter| adapter.manifests_only) {
                find_placements(&body["spec"], &FieldPath::of(&["spec"]), &mut placements);
            }
            placements.iter_mut().filter(|_| is_per_node).for_each(|placement| placement.role = Role::PerNode);
        } else {
            return None;
        }
        Some(Self { key, template, body, placements })
    }

    pub fn is_built_in(&self) -> bool {
        pod_spec_path(&self.key).is_some()
    }

    /// The events of a Helm hook, such as `pre-install` or `test`.
    pub fn hook(&self) -> Option<&str> {
        self.body["metadata"]["annotations"]["helm.sh/hook"].as_str()
    }

    pub fn is_test(&self) -> bool {
        self.hook().is_some_and(|events| events.split(',').all(|event| event.trim().starts_with("test")))
    }
}

fn pod_spec_path(key: &Key) -> Option<FieldPath> {
    Some(FieldPath::of(match Kind::of(&key.kind)? {
        Kind::Pod => &["spec"],
        Kind::CronJob => &["spec", "jobTemplate", "spec", "template", "spec"],
        Kind::Deployment
        | Kind::StatefulSet
        | Kind::DaemonSet
        | Kind::ReplicaSet
        | Kind::ReplicationController
        | Kind::Job => &["spec", "template", "spec"],
        _ => return None,
    }))
}

fn adapted(adapter: &Adapter, body: &Value) -> Vec<Placement> {
    let mut placements = Vec::new();
    for fields in &adapter.placements {
        let mut places: Vec<_> = fields.at.find_all(body).into_iter().map(|(at, _)| at).collect();
        // An operand that leaves all of them out still has pods.
        if places.is_empty() && placements.is_empty() && adapter.placements.last() == Some(fields) {
            places.push(fields.at.clone());
        }
        let own = [
            (Field::NodeSelector, fields.node_selector.as_ref().or(fields.label_selector.as_ref())),
            (Field::Tolerations, fields.tolerations.as_ref()),
            (Field::Affinity, fields.affinity.as_ref()),
        ];
        placements.extend(places.into_iter().map(|at| Placement {
            role: if fields.per_node.is_some() { Role::PerNode } else { Role::Workload },
            is_tentative: false,
            fields: own.iter().filter_map(|(field, path)| Some((*field, at.join((*path)?)))).collect(),
            defaults: vec![
                (Field::NodeSelector, serde_json::json!(fields.default_selector)),
                (Field::Tolerations, serde_json::json!(fields.default_tolerations)),
            ],
            at,
        }));
    }
    placements
}

/// Adds each map with a placement field that no known placement has. Most operators use a pod spec's own names.
fn find_placements(value: &Value, at: &FieldPath, found: &mut Vec<Placement>) {
    let is_known = |path: &FieldPath, found: &[Placement]| {
        found.iter().flat_map(|placement| &placement.fields).any(|(_, known)| known == path)
    };
    match value {
        Value::Object(map) => {
            for (key, child) in map {
                let path = at.child(key);
                match Field::of_key(key) {
                    _ if is_known(&path, found) => {}
                    Some(_) => {
                        found.push(Placement { is_tentative: true, ..Placement::pod_spec(at.clone(), Role::Workload) });
                    }
                    None => find_placements(child, &path, found),
                }
            }
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| find_placements(item, &at.child(&index.to_string()), found));
        }
        _ => {}
    }
}
