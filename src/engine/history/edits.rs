//! The resource versions behind a step. The model holds none, as a new version alone is no change.

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::engine::model::{Key, Kind, Node, Object, Text};

/// The objects whose changes since the last view can make an entry.
#[derive(Clone, Debug, Default)]
pub struct Edits(FxHashMap<Key, Edit>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit {
    pub version: Option<Text>,
    /// This version made the whole change: it came by a watch, and was the only one in its step.
    pub is_alone: bool,
}

impl Edits {
    /// `edit` is the write that turns `old` into `new`.
    pub fn note<'a>(&mut self, key: &Key, old: impl FnOnce() -> Option<&'a Object>, new: &Object, edit: Edit) {
        if can_have_actor(key, new) && old().is_none_or(|old| differs(old, new)) {
            self.add(key.clone(), edit);
        }
    }

    pub fn append(&mut self, later: Self) {
        later.0.into_iter().for_each(|(key, edit)| self.add(key, edit));
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Edit> {
        self.0.get(key)
    }

    fn add(&mut self, key: Key, edit: Edit) {
        let is_alone = edit.is_alone && !self.0.contains_key(&key);
        self.0.insert(key, Edit { is_alone, ..edit });
    }
}

fn can_have_actor(key: &Key, object: &Object) -> bool {
    match object {
        Object::Pod(pod) => pod.owner.is_none(),
        Object::Controller(it) => it.meta.owner.is_none() || !key.is_any(&[Kind::ReplicaSet, Kind::Job]),
        Object::Node(_) | Object::Resource(_) | Object::Namespace(_) | Object::RuntimeClass(_) => true,
        _ => false,
    }
}

/// Ignores a controller's status update, which follows an edit at once and must not be mistaken for that edit.
fn differs(old: &Object, new: &Object) -> bool {
    fn of_node(node: &Node) -> impl PartialEq {
        (&node.uid, &node.labels, &node.taints, node.cordoned, node.ready, &node.allocatable)
    }
    fn without_status(body: &Value) -> impl Iterator<Item = (&String, &Value)> {
        body.as_object().into_iter().flatten().filter(|(field, _)| *field != "status")
    }
    match (old, new) {
        (Object::Node(old), Object::Node(new)) => of_node(old) != of_node(new),
        (Object::Pod(old), Object::Pod(new)) => old.template.constraints != new.template.constraints,
        (Object::Controller(old), Object::Controller(new)) => old.template != new.template,
        (Object::Resource(old), Object::Resource(new)) => without_status(&old.body).ne(without_status(&new.body)),
        _ => old != new,
    }
}
