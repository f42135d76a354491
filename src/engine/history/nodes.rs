//! Entries for nodes.

use super::difference::{Step, is_unlisted};
use super::entry::{Dating, Entry, EntryType, written_by};
use super::field::{Field, FieldChange};
use super::pairs::differing;
use crate::engine::model::{Key, Kind, Node, Text, label, quantity, words};

/// A change to one node that a finding could depend on.
pub struct NodeEdit<'a> {
    pub node: &'a Node,
    pub change: NodeChange,
}

pub enum NodeChange {
    Added,
    Removed,
    Label(Text, FieldChange),
    /// Also a cordon, under its taint's key.
    Taint(Text, FieldChange),
}

pub fn entry<'a>(
    step: Step,
    old: Option<&'a Node>,
    new: Option<&'a Node>,
    edits: &mut Vec<NodeEdit<'a>>,
) -> Option<Entry> {
    let node = new.or(old)?;
    let name = &node.name;
    let pools = [step.before, step.after].map(|view| view.nodes.pool_of(name));
    let pool = pools[1].or(pools[0]).map_or("", Text::as_str);
    let absent = Node::default();
    let keyed = match step.dating {
        // Every label of every node would be tens of megabytes at once, and the stored rows have them.
        Dating::FirstSeen => Vec::new(),
        _ => keyed_changes(old.unwrap_or(&absent), new.unwrap_or(&absent)),
    };
    let mut changes: Vec<FieldChange> = keyed.iter().filter_map(NodeChange::field).cloned().collect();
    if pools[0] != pools[1] && step.dating != Dating::FirstSeen {
        changes.push(FieldChange::new(Field::Pool, pools[0], pools[1]));
    }

    let (kind, summary) = match (old, new) {
        (None, _) if step.dating == Dating::FirstSeen => {
            (EntryType::FirstSeen, format!("Node {name} first seen, in pool {pool}"))
        }
        (None, _) => {
            edits.push(NodeEdit { node, change: NodeChange::Added });
            let verb = if is_unlisted(step.before, Kind::Node.as_str()) { "was found" } else { "was added" };
            (EntryType::NodeChanged, format!("Node {name} {verb}, in pool {pool}"))
        }
        (_, None) => {
            edits.push(NodeEdit { node, change: NodeChange::Removed });
            (EntryType::NodeChanged, format!("Node {name} was removed, from pool {pool}"))
        }
        (Some(old), Some(new)) => {
            edits.extend(keyed.into_iter().map(|change| NodeEdit { node, change }));
            changes.extend(other_changes(old, new));
            if changes.is_empty() {
                return None;
            }
            let mut managers = changes.iter().map(|change| change.manager.as_ref());
            let sole = managers.next().flatten().filter(|first| managers.flatten().all(|other| other == *first));
            (EntryType::NodeChanged, format!("Node {name}: {}{}", words::some(&changes), written_by(sole)))
        }
    };
    let entry = Entry::new(step.time, kind, Some(&Key::node(name)), summary);
    let mut entry = entry.with_changes(changes).in_pools(pools.into_iter().flatten());
    if old.is_none() {
        // Whoever last wrote one of its labels did not add the node.
        entry.manager = None;
    }
    Some(entry)
}

impl NodeChange {
    pub fn field(&self) -> Option<&FieldChange> {
        match self {
            Self::Label(_, change) | Self::Taint(_, change) => Some(change),
            Self::Added | Self::Removed => None,
        }
    }
}

fn keyed_changes(old: &Node, new: &Node) -> Vec<NodeChange> {
    let labels = differing(&old.labels, &new.labels).map(|(key, before, after)| {
        let change = FieldChange::new(Field::Label(key.clone()), before, after);
        NodeChange::Label(key.clone(), change.written_by(new.writers.labels.get(key)))
    });
    let taints = |node: &Node| -> std::collections::BTreeMap<_, _> {
        node.taints.iter().map(|taint| ((taint.key.clone(), taint.effect.clone()), taint.value.clone())).collect()
    };
    let taints = differing(taints(old), taints(new)).map(|((key, effect), before, after)| {
        let change = FieldChange::new(Field::Taint(format!("{key}:{effect}").into()), before, after);
        NodeChange::Taint(key, change.written_by(new.writers.fields.get("taints")))
    });
    let cordon = (old.cordoned != new.cordoned).then(|| {
        let change = FieldChange::new(Field::Cordoned, Some(old.cordoned), Some(new.cordoned));
        let writer = new.writers.fields.get("unschedulable").filter(|_| new.cordoned);
        NodeChange::Taint(label::UNSCHEDULABLE.into(), change.written_by(writer))
    });
    labels.chain(taints).chain(cordon).collect()
}

fn other_changes(old: &Node, new: &Node) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    if old.uid != new.uid {
        changes.push(FieldChange::new(Field::Uid, old.uid.non_empty(), new.uid.non_empty()));
    }
    if old.ready != new.ready {
        changes.push(FieldChange::new(Field::Ready, Some(old.ready), Some(new.ready)));
    }
    changes.extend(differing(&old.allocatable, &new.allocatable).map(|(resource, before, after)| {
        let show = |amount: &i64| quantity::display(resource, *amount);
        FieldChange::new(Field::Allocatable(resource.clone()), before.map(show), after.map(show))
    }));
    changes
}
