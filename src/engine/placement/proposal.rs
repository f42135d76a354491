//! What a what-if proposes to do, as a person writes it, and how kubectl writes each.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::engine::model::{
    Amount, Constraints, Key, Labels, Node, Requirement, Resources, Taint, Text, Toleration, label, named_enum,
};

/// As `kubectl label` takes it: `key=value` or `key-`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LabelEdit {
    Set(Text, Text),
    Remove(Text),
}

/// As `kubectl taint` takes it: `key=value:Effect`, `key:Effect-` or `key-`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TaintEdit {
    Set(Taint),
    /// An empty effect stands for every effect.
    Remove(Text, Text),
}

named_enum! {
    /// A way in which nodes go.
    pub enum Action {
        Drain = "drain",
        Outage = "outage",
        Remove = "remove",
        Roll = "roll",
    }
}

impl Action {
    /// Such as "Draining worker-1".
    pub fn describe(self, nodes: &str) -> String {
        let doing = match self {
            Self::Drain => "Draining",
            Self::Outage => "Losing",
            Self::Remove => "Removing",
            Self::Roll => "Rolling",
        };
        format!("{doing} {nodes}")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proposal {
    /// The nodes to edit: these, those of these pools, and those that have, for each key of `having`, one of its values.
    pub nodes: Vec<Text>,
    pub pools: Vec<Text>,
    pub having: BTreeSet<(Text, Text)>,
    /// What else a label selector demands of the nodes that `having` chooses.
    pub matching: Vec<Requirement>,
    pub labels: Vec<LabelEdit>,
    pub taints: Vec<TaintEdit>,
    pub cordon: Option<bool>,
    pub action: Option<Action>,
    /// These two are for a roll.
    pub surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    /// Any part of one may have `*` in it.
    pub workloads: Vec<Key>,
    /// Its workloads move to its nodes.
    pub policy: Option<Text>,
    pub replicas: Option<u32>,
    /// How many nodes to add, like which node or pool, and their allocatable resources where those differ.
    pub add: Option<usize>,
    pub like: Option<Text>,
    pub size: Resources,
    /// Replaces the workload's constraints before `select` and `tolerate` apply.
    pub constraints: Option<Constraints>,
    pub select: Vec<LabelEdit>,
    pub tolerate: Vec<Taint>,
}

impl Proposal {
    /// For a link to its what-if. It has the parts that fixes and the resilience table use.
    pub fn query_string(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.nodes.iter().map(|node| ("node", node.as_str())));
        query.extend_pairs(self.pools.iter().map(|pool| ("pool", pool.as_str())));
        query.extend_pairs(self.having.iter().map(|(key, value)| ("having", format!("{key}={value}"))));
        query.extend_pairs(self.labels.iter().map(|edit| ("label", edit.to_string())));
        query.extend_pairs(self.cordon.map(|on| ("action", if on { "cordon" } else { "uncordon" })));
        query.extend_pairs(self.surge.map(|surge| ("surge", surge.to_string())));
        query.extend_pairs(self.action.map(|action| ("action", action.as_str())));
        query.extend_pairs(self.workloads.iter().map(|workload| ("workload", workload.to_string())));
        let constraints = self.constraints.iter().filter_map(|constraints| serde_json::to_string(constraints).ok());
        query.extend_pairs(constraints.map(|json| ("constraints", json))).finish()
    }

    pub fn edits_nodes(&self) -> bool {
        !self.labels.is_empty() || !self.taints.is_empty() || self.cordon.is_some()
    }

    pub fn edits_workload(&self) -> bool {
        self.changes_constraints() || self.replicas.is_some() || self.policy.is_some()
    }

    pub fn changes_constraints(&self) -> bool {
        self.constraints.is_some() || !self.select.is_empty() || !self.tolerate.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.edits_nodes() && !self.edits_workload() && self.action.is_none() && self.add.is_none()
    }

    /// The node after the edits; `None` when they remove it.
    pub fn edit_node(&self, node: &Node) -> Option<Node> {
        let mut node = Node { cordoned: self.cordon.unwrap_or(node.cordoned), ..node.clone() };
        edit_labels(&mut node.labels, &self.labels);
        for edit in &self.taints {
            let (TaintEdit::Set(Taint { key, effect, .. }) | TaintEdit::Remove(key, effect)) = edit;
            node.taints.retain(|taint| taint.key != *key || !effect.is_empty() && taint.effect != *effect);
            if let TaintEdit::Set(taint) = edit {
                node.taints.push(taint.clone());
            }
        }
        node.taints.sort();
        (self.action != Some(Action::Remove)).then_some(node)
    }

    pub fn edit_constraints(&self, constraints: &Constraints) -> Constraints {
        let mut edited = self.constraints.as_ref().unwrap_or(constraints).clone();
        edit_labels(&mut edited.node_selector, &self.select);
        for taint in &self.tolerate {
            if !edited.tolerations.iter().any(|known| known.tolerates(taint) && known.toleration_seconds.is_none()) {
                edited.tolerations.push(Toleration::of(taint));
            }
        }
        edited
    }
}

fn edit_labels(labels: &mut Labels, edits: &[LabelEdit]) {
    for edit in edits {
        match edit {
            LabelEdit::Set(key, value) => labels.insert(key.clone(), value.clone()),
            LabelEdit::Remove(key) => labels.remove(key),
        };
    }
}

/// `key=value`.
pub fn read_label(text: &str) -> Result<(Text, Text), String> {
    let (key, value) = text.split_once('=').ok_or("write key=value")?;
    let value = value.trim_matches(['"', '\'']);
    label::check_key(key).and(label::check_value(value))?;
    Ok((key.into(), value.into()))
}

/// `key=value:Effect` or `key:Effect`.
pub fn read_taint(text: &str) -> Result<Taint, String> {
    let known = |(_, effect): &(&str, &str)| ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(effect);
    let (name, effect) =
        text.split_once(':').filter(known).ok_or("write key=value:NoSchedule, :PreferNoSchedule or :NoExecute")?;
    let (key, value) = if name.contains('=') { read_label(name)? } else { read_label(&format!("{name}="))? };
    Ok(Taint::new(&key, &value, effect))
}

impl FromStr for LabelEdit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('-') {
            _ if text.contains('=') => read_label(text).map(|(key, value)| Self::Set(key, value)),
            Some(key) => label::check_key(key).map(|()| Self::Remove(key.into())),
            None => Err("write key=value to set a label, or key- to remove it".to_owned()),
        }
    }
}

impl FromStr for TaintEdit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(rest) = text.strip_suffix('-') else { return read_taint(text).map(Self::Set) };
        let (pair, effect) = rest.split_once(':').unwrap_or((rest, ""));
        Ok(Self::Remove(pair.split('=').next().unwrap_or(pair).into(), effect.into()))
    }
}

impl LabelEdit {
    pub fn key(&self) -> &Text {
        let (Self::Set(key, _) | Self::Remove(key)) = self;
        key
    }
}

impl fmt::Display for LabelEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(key, value) => write!(f, "{key}={value}"),
            Self::Remove(key) => write!(f, "{key}-"),
        }
    }
}

impl fmt::Display for TaintEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(taint) => write!(f, "{taint}"),
            Self::Remove(key, effect) if effect.is_empty() => write!(f, "{key}-"),
            Self::Remove(key, effect) => write!(f, "{key}:{effect}-"),
        }
    }
}
