//! The form of an operand adapter, the same for built-in ones and the user's.

use std::sync::{Arc, LazyLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::policy::{glob, validated};
use crate::engine::model::{
    FieldPath, Key, Kind, Labels, Phase, Selector, Stage, Term, Text, Toleration, is_default, kind_info, subject_kind,
};

pub fn built_in() -> &'static [Arc<Adapter>] {
    static ADAPTERS: LazyLock<Vec<Arc<Adapter>>> = LazyLock::new(|| {
        serde_saphyr::from_str(include_str!("adapters.yaml")).expect("the built-in adapters are valid")
    });
    &ADAPTERS
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Has an install phase.
    #[default]
    Operand,
    /// Steers pods that its own operator makes later.
    Template,
    /// Steers pods that users make later, in any namespace.
    DefaultTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Adapter {
    pub group: Text,
    pub kind: Text,
    /// Found by discovery when absent; the chart needs it for its ClusterRole.
    pub plural: Option<Text>,
    pub cluster_scoped: bool,
    /// Patterns for the object's name; none takes every object of the kind.
    pub names: Vec<Text>,
    pub except_names: Vec<Text>,
    pub manifests_only: bool,
    pub role: Role,
    /// Strings that hold YAML or JSON.
    pub embedded: Vec<FieldPath>,
    /// Its operator reads an unquoted boolean or number in them as a string, where one is wanted.
    #[serde(skip_serializing_if = "is_default")]
    pub quotes_scalars: bool,
    pub placements: Vec<PlacementFields>,
    /// The first rule that holds gives the phase; without rules, the standard conditions do.
    pub phases: Vec<PhaseRule>,
    /// It is meant to have no pods for now when one of these tests holds.
    pub idle: Vec<Test>,
    /// Labels of its pods, beside those that it owns. `{name}` and `{namespace}` stand for its own.
    pub pod_labels: Labels,
    pub nodes: Option<NodeRules>,
    /// The names of the RuntimeClasses that a finished install has.
    pub runtime_classes: Option<FieldPath>,
    /// The fields of the operator's own status to show.
    pub reported: Vec<FieldPath>,
}

/// Where one set of pod constraints is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PlacementFields {
    /// The other paths start here; with `[*]` there is one set for each item.
    pub at: FieldPath,
    pub name: Option<FieldPath>,
    pub node_selector: Option<FieldPath>,
    pub label_selector: Option<FieldPath>,
    /// The operator reads only the label selector's `matchLabels`.
    pub ignores_expressions: bool,
    /// A core Affinity, or anything else with a `nodeAffinity` in it.
    pub affinity: Option<FieldPath>,
    pub tolerations: Option<FieldPath>,
    /// Used when the object gives no selector.
    pub default_selector: Labels,
    /// An empty selector counts as one given, and so removes the default.
    #[serde(skip_serializing_if = "is_default")]
    pub empty_replaces_default: bool,
    /// Used when the object gives no tolerations.
    pub default_tolerations: Vec<Toleration>,
    /// What the operator adds whatever the object says.
    pub adds: Vec<Addition>,
    /// One pod on every matching node, by the DaemonSet rules, when these tests hold.
    pub per_node: Option<Vec<Test>>,
    /// When these tests hold, it gets only the nodes that no other object of its kind selects.
    #[serde(skip_serializing_if = "is_default")]
    pub takes_the_rest: Option<Vec<Test>>,
    /// No pods at all when one of these tests holds.
    pub unless: Vec<Test>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Addition {
    pub when: Vec<Test>,
    pub node_selector: Labels,
    /// Nodes with any of these labels are left out.
    pub except_nodes: Labels,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PhaseRule {
    pub phase: Phase,
    pub when: Vec<Test>,
    /// Where the operator explains itself; a tested condition's message otherwise.
    pub message: Option<FieldPath>,
}

/// A test of one field or one condition. With nothing to compare, it holds when there is a value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Test {
    pub path: Option<FieldPath>,
    pub condition: Option<Text>,
    /// Patterns for the value, or for the condition's status.
    pub is: Vec<Text>,
    pub reason: Vec<Text>,
    pub equals_path: Option<FieldPath>,
    /// The value is like `3/3`.
    pub whole: bool,
    pub not: bool,
    /// Further tests that must hold too.
    #[serde(skip_serializing_if = "is_default")]
    pub and: Vec<Test>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeRules {
    /// The first rule that holds gives a node's stage; without rules, its pods do.
    pub stages: Vec<StageRule>,
    /// The phase follows from the nodes' stages, not from the operator's status.
    pub decide_phase: bool,
    /// The operator waits for every matching node, also those whose taints keep its pods off.
    pub counts_tainted_nodes: bool,
    /// The DaemonSets that install it; they are its own even without an owner reference.
    pub installers: Vec<Installer>,
    /// The operator never updates its installers after an edit.
    pub installers_are_fixed: bool,
    /// DaemonSets that rightly match no node most of the time.
    pub idle_daemon_sets: Vec<Text>,
    /// What a node must show for itself before it counts as done.
    #[serde(skip_serializing_if = "is_default")]
    pub provides: Option<Provides>,
    /// The operator's own counts.
    pub reported_targeted: Option<FieldPath>,
    pub reported_done: Option<FieldPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Provides {
    pub when: Vec<Test>,
    /// Only the nodes with these labels are held to it.
    pub node_selector: Labels,
    /// A pattern that one of the node's runtime handlers must match.
    pub handler: Option<Text>,
    /// A pattern that one of the node's allocatable resources must match.
    pub resource: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Installer {
    pub name: Text,
    /// The stage of a node on which its pod is at work.
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StageRule {
    pub stage: Stage,
    #[serde(default)]
    pub when: Vec<Test>,
    #[serde(default)]
    pub node: NodeTest,
    pub why: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeTest {
    /// `{suffix}` in a key stands for what the `*` of the name's pattern matched, or `default`.
    pub labels: Labels,
    /// A map of labels in the object; `labels` is used when it is absent.
    pub labels_at: Option<FieldPath>,
    /// The node has no label key that starts with this.
    pub without_prefix: Option<Text>,
    /// A list of node names in the object.
    pub listed_at: Option<FieldPath>,
}

validated!(Adapter, Test);

impl Adapter {
    /// The kind as a subject writes it.
    pub fn subject_kind(&self) -> Text {
        subject_kind(&format!("{}/", self.group), &self.kind)
    }

    pub fn is_for_config_maps(&self) -> bool {
        kind_info(&self.subject_kind()).is_some_and(|info| info.is_config_map())
    }

    /// Whether the scalars in and under an embedded field of this name are read as strings.
    pub fn quotes(&self, field: &str) -> bool {
        self.quotes_scalars && ["nodeSelector", "key", "value", "values"].contains(&field)
    }

    /// The error names a field of the object that is of the wrong shape.
    pub fn check_shapes(&self, body: &Value) -> Result<(), String> {
        fn check<T: DeserializeOwned>(path: Option<FieldPath>, body: &Value) -> Result<(), String> {
            let mut found = path.iter().flat_map(|path| path.find_all(body));
            found.try_for_each(|(path, value)| {
                T::deserialize(value).map(drop).map_err(|error| format!("{path}: {error}"))
            })
        }
        self.placements.iter().try_for_each(|fields| {
            let at = |path: &Option<FieldPath>| path.as_ref().map(|path| fields.at.join(path));
            check::<Selector>(at(&fields.label_selector), body)?;
            check::<Labels>(at(&fields.node_selector), body)?;
            check::<Vec<Toleration>>(at(&fields.tolerations), body)?;
            check::<Vec<Term>>(at(&fields.affinity).map(|affinity| affinity.join(&FieldPath::node_terms())), body)?;
            check::<Text>(at(&fields.name), body)
        })
    }

    pub fn takes(&self, key: &Key) -> bool {
        let is_kind = match key.kind.split_once('.') {
            Some((kind, group)) => self.kind == kind && self.group == group,
            None => self.kind == key.kind && kind_info(&key.kind).is_none_or(|info| self.group == info.group),
        };
        is_kind
            && Test::suits(&self.names, &key.name)
            && !self.except_names.iter().any(|pattern| glob(pattern, &key.name))
    }

    /// Every field that the adapter reads; nothing else of the object is kept.
    pub fn paths(&self) -> Vec<FieldPath> {
        let mut paths: Vec<FieldPath> = self.reported.iter().chain(&self.runtime_classes).cloned().collect();
        let mut tests: Vec<&Test> = self.idle.iter().collect();
        if self.role == Role::Operand {
            paths.extend(
                [["metadata", "generation"], ["status", "observedGeneration"], ["status", "conditions"]]
                    .map(|p| FieldPath::of(&p)),
            );
        }
        for fields in &self.placements {
            let own =
                [&fields.name, &fields.node_selector, &fields.label_selector, &fields.affinity, &fields.tolerations];
            paths.extend(own.into_iter().flatten().map(|path| fields.at.join(path)));
            tests.extend(fields.per_node.iter().chain(&fields.takes_the_rest).flatten().chain(&fields.unless));
            tests.extend(fields.adds.iter().flat_map(|addition| &addition.when));
        }
        for rule in &self.phases {
            paths.extend(rule.message.clone());
            tests.extend(&rule.when);
        }
        if let Some(nodes) = &self.nodes {
            paths.extend(nodes.reported_targeted.iter().chain(&nodes.reported_done).cloned());
            tests.extend(nodes.provides.iter().flat_map(|provides| &provides.when));
            for rule in &nodes.stages {
                paths.extend(rule.node.labels_at.iter().chain(&rule.node.listed_at).cloned());
                tests.extend(&rule.when);
            }
        }
        while let Some(test) = tests.pop() {
            paths.extend(test.path.iter().chain(&test.equals_path).cloned());
            tests.extend(&test.and);
        }
        paths
    }

    fn validate(&self) -> Result<(), String> {
        let is_name = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-');
        let is_listed_whole = self.names.is_empty() || self.names.iter().any(|name| name.contains(['*', '?']));
        let is_own_kind = kind_info(&self.subject_kind()).is_some_and(|info| info.version.is_some());
        let fault = match self.kind.as_str() {
            "" => "needs a kind",
            _ if ![&self.kind, &self.group].into_iter().chain(&self.plural).all(|text| is_name(text)) => {
                "has a group, kind or plural that is not a name (the group takes no version)"
            }
            "Secret" if self.group.is_empty() => "is refused: Bayplan never reads Secrets",
            _ if self.is_for_config_maps() && is_listed_whole && !self.manifests_only => {
                "needs exact names: Bayplan never lists all ConfigMaps"
            }
            _ if self.is_for_config_maps() || self.subject_kind() == Kind::DaemonSet => return Ok(()),
            _ if is_own_kind => "is refused: of Kubernetes' own kinds, only ConfigMap and DaemonSet take one",
            _ if !self.group.contains('.') => "needs the group of its custom resource",
            _ => return Ok(()),
        };
        Err(format!("the adapter for {:?} {fault}", self.kind))
    }
}

impl Test {
    /// Whether a value suits a list of patterns; any value suits an empty list.
    pub fn suits(patterns: &[Text], value: &str) -> bool {
        patterns.is_empty() || patterns.iter().any(|pattern| glob(pattern, value))
    }

    fn validate(&self) -> Result<(), String> {
        match self.path.is_some() == self.condition.is_some() {
            true => Err("a test needs either a path or a condition".to_owned()),
            false => Ok(()),
        }
    }
}
