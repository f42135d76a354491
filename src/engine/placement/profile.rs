//! Everything lasting that decides which nodes a workload may use. Equal profiles are evaluated once.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{NodeIndex, NodeSet};
use crate::engine::model::{
    Constraints, Labels, Requirement, Term, Text, Toleration, interned, kubernetes_form, words,
};

interned!(Profile);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Scheduled,
    /// By the DaemonSet controller's rules.
    PerNode,
    /// A static pod: it is on its node, whatever that node says.
    Static,
}

/// Where a constraint is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    #[default]
    Workload,
    RuntimeClass(Text),
    Namespace(Text),
    /// The operator's default, or its fixed addition.
    Operator,
    /// Seen on live pods, or usual on this provider.
    Admission,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workload => f.write_str("its own spec"),
            Self::RuntimeClass(name) => write!(f, "RuntimeClass {name}"),
            Self::Namespace(name) => write!(f, "namespace {name}"),
            Self::Operator => f.write_str("its operator"),
            Self::Admission => f.write_str("admission"),
        }
    }
}

/// Why the API server will not create the pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Refusal {
    UnknownRuntimeClass(Text),
    Clash { key: Text, first: (Origin, Text), second: (Origin, Text) },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownRuntimeClass(name) => write!(f, "RuntimeClass {name} does not exist"),
            Self::Clash { key, first, second } => {
                write!(f, "{key}={:?} from {} clashes with {key}={:?} from {}", first.1, first.0, second.1, second.0)
            }
        }
    }
}

kubernetes_form! {
    /// What something other than the workload's own spec adds to its pods.
    #[derive(Eq, Hash)]
    pub struct Added {
        origin: Origin,
        node_selector: Labels,
        requirements: Vec<Requirement>,
        tolerations: Vec<Toleration>,
        /// The DaemonSet controller obeys it too, as on OpenShift.
        binds_daemon_sets: bool,
    }

    /// Where a bound volume can be used.
    #[derive(Eq, Hash)]
    pub struct VolumeReach { claim: Text, volume: Text, affinity: Option<Vec<Term>>, zones: Vec<Requirement> }

    #[derive(Eq, Hash)]
    pub struct Profile {
        own: Constraints,
        mode: Mode,
        added: Vec<Added>,
        refusal: Option<Refusal>,
        volumes: Vec<VolumeReach>,
    }
}

impl VolumeReach {
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.affinity.iter().flatten().flat_map(|term| &term.match_expressions).chain(&self.zones)
    }

    /// The labels of the nodes on which the volume can be used.
    pub fn describe_nodes(&self) -> String {
        let terms = self.affinity.iter().map(|terms| Term::describe_any(terms));
        words::all(terms.chain(self.zones.iter().map(ToString::to_string)))
    }
}

impl Profile {
    /// The nodes that its selectors and affinity accept, with what admission adds.
    pub fn selected(&self, nodes: &NodeIndex) -> NodeSet {
        let added =
            self.added.iter().flat_map(|it| Requirement::each_of(&it.node_selector).chain(it.requirements.clone()));
        added.fold(nodes.selected_by(&self.own), |set, wanted| set.and(&nodes.matching(&wanted)))
    }

    /// The requirements that hold whatever the affinity says, each with its origin.
    pub fn anded(&self) -> impl Iterator<Item = (Requirement, &Origin)> {
        let added = self.added.iter().flat_map(|added| {
            let new = Requirement::each_of(&added.node_selector)
                .filter(|wanted| !self.own.node_selector.get(&wanted.key).is_some_and(|own| wanted.accepts(Some(own))));
            new.chain(added.requirements.iter().cloned()).map(|wanted| (wanted, &added.origin))
        });
        Requirement::each_of(&self.own.node_selector).map(|wanted| (wanted, &Origin::Workload)).chain(added)
    }

    /// Every requirement on a node label, from any origin and any affinity term.
    pub fn requirements(&self) -> impl Iterator<Item = Requirement> {
        let terms = self.own.affinity.iter().flatten().flat_map(|term| term.match_expressions.iter().cloned());
        self.anded().map(|(wanted, _)| wanted).chain(terms)
    }

    /// Whether something that it selects by, or one of its volumes, reads this label.
    pub fn reads_label(&self, key: &str) -> bool {
        self.own.node_selector.contains_key(key)
            || self.added.iter().any(|added| added.node_selector.contains_key(key))
            || (self.own.affinity.iter().flatten().flat_map(|term| &term.match_expressions))
                .chain(self.added.iter().flat_map(|added| &added.requirements))
                .chain(self.volumes.iter().flat_map(VolumeReach::requirements))
                .any(|wanted| wanted.key == key)
    }

    /// Its own tolerations and the added ones, without those that Kubernetes gives every pod.
    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration> + Clone {
        self.own.tolerations.iter().chain(self.added.iter().flat_map(|added| &added.tolerations))
    }
}
