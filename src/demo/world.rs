//! The demo's API server: it keeps objects as JSON, and turns each write into a change through the real decoder.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::engine::decode::Decoder;
use crate::engine::model::{Change, Cluster, Key, subject_kind};
use crate::engine::settings::Settings;

pub struct World {
    pub now: Timestamp,
    pub cluster: Cluster,
    pub changes: Vec<Change>,
    objects: BTreeMap<Key, Value>,
    decoder: Decoder,
}

impl World {
    pub fn new(settings: Arc<Settings>) -> Self {
        let decoder = Decoder::new(settings);
        Self { now: Timestamp::MIN, cluster: Cluster::default(), changes: vec![], objects: BTreeMap::new(), decoder }
    }

    pub fn get(&self, key: &Key) -> &Value {
        self.objects.get(key).unwrap_or(&Value::Null)
    }

    pub fn create(&mut self, mut object: Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let kind = subject_kind(text("/apiVersion"), text("/kind"));
        let key = Key::new(&kind, text("/metadata/namespace"), text("/metadata/name"));
        let uid = format!("{:016x}", digest((&key, self.now)));
        merge(&mut object, json!({"metadata": {"uid": uid, "creationTimestamp": self.now}}));
        self.store(key, object);
    }

    /// A JSON merge patch, which `managedFields` then credits to `manager`.
    pub fn patch(&mut self, subject: &str, manager: &str, patch: Value) {
        let Some((key, mut object)) = subject.parse().ok().and_then(|key| self.objects.remove_entry(&key)) else {
            return;
        };
        let mut entries = object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        let known = entries.iter().position(|entry| entry["manager"] == manager);
        let mut entry = known.map_or(Value::Null, |position| entries.remove(position));
        merge(&mut entry, json!({"manager": manager, "time": self.now, "fieldsV1": fields(&patch)}));
        entries.push(entry);
        merge(&mut object, patch);
        object["metadata"]["managedFields"] = entries.into();
        self.store(key, object);
    }

    pub fn label(&mut self, node: &str, manager: &str, labels: Value) {
        self.patch(&format!("Node/{node}"), manager, json!({"metadata": {"labels": labels}}));
    }

    pub fn patch_template(&mut self, subject: &str, manager: &str, spec: Value) {
        self.patch(subject, manager, json!({"spec": {"template": {"spec": spec}}}));
    }

    pub fn delete(&mut self, key: &Key) {
        self.objects.remove(key);
        self.emit(Change::Delete(key.clone()));
    }

    pub fn drain(&mut self, node: &str) {
        for pod in self.cluster.pods_on(node).to_vec() {
            match pod.owner.as_ref().is_some_and(|owner| owner.kind == "Cluster") {
                // The database operator recreates the same pod.
                true => {
                    self.patch(&pod.key.to_string(), "manager", json!({"spec": {"nodeName": null}, "status": null}))
                }
                false => self.delete(&pod.key),
            }
        }
    }

    pub fn remove_node(&mut self, node: &str) {
        self.drain(node);
        self.delete(&Key::new("Node", "", node));
    }

    fn store(&mut self, key: Key, object: Value) {
        if let Some(change) = self.decoder.decode(&key.kind, object.to_string().as_bytes()) {
            self.emit(change);
        }
        self.objects.insert(key, object);
    }

    fn emit(&mut self, change: Change) {
        if self.cluster.apply(change.clone()) {
            self.changes.push(change);
        }
    }
}

pub fn digest(value: impl std::hash::Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(value)
}

pub fn merge(target: &mut Value, patch: Value) {
    let Value::Object(changes) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in changes {
        match target.as_object_mut() {
            Some(fields) if value.is_null() => drop(fields.remove(&name)),
            _ => merge(&mut target[&name], value),
        }
    }
}

pub fn merged(mut target: Value, patch: Value) -> Value {
    merge(&mut target, patch);
    target
}

/// The fields that a patch writes, in the form of `fieldsV1`.
fn fields(patch: &Value) -> Value {
    let written = patch.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    Value::Object(written.map(|(name, value)| (format!("f:{name}"), fields(value))).collect())
}
