//! The rows of `profiles`: a workload's lasting constraints.

use super::convert::{Stored, enum_forms, sparse_forms};
use crate::engine::model::{self, Labels, Text};
use crate::engine::placement;

sparse_forms! {
    struct Profile for placement::Profile {
        own: Constraints,
        mode: Mode,
        added: Vec<Added>,
        refusal: Option<Refusal>,
        volumes: Vec<VolumeReach>,
    }

    struct Constraints for model::Constraints {
        node_name: Option<Text>,
        node_selector: Labels,
        affinity: Option<Vec<Term>>,
        tolerations: Vec<Toleration>,
        runtime_class: Option<Text>,
        os: Option<Text>,
        host_network: bool,
    }

    struct Added for placement::Added {
        origin: Origin,
        node_selector: Labels,
        requirements: Vec<Requirement>,
        tolerations: Vec<Toleration>,
        binds_daemon_sets: bool,
    }

    struct VolumeReach for placement::VolumeReach {
        claim: Text,
        volume: Text,
        affinity: Option<Vec<Term>>,
        zones: Vec<Requirement>,
    }

    struct Term for model::Term { match_expressions: Vec<Requirement>, match_fields: Vec<Requirement> }

    struct Requirement for model::Requirement { key: Text, operator: Operator, values: Vec<Text> }

    struct Taint for model::Taint { key: Text, value: Text, effect: Text }

    struct Toleration for model::Toleration {
        key: Text,
        operator: Text,
        value: Text,
        effect: Text,
        toleration_seconds: Option<i64>,
    }
}

enum_forms! {
    #[derive(Default)]
    enum Operator for model::Operator {
        In = "In",
        NotIn = "NotIn",
        Exists = "Exists",
        DoesNotExist = "DoesNotExist",
        Gt = "Gt",
        Lt = "Lt",
        Gte = "Gte",
        Lte = "Lte",
        #[default]
        Unknown = "Unknown",
    }

    #[derive(Default)]
    enum Mode for placement::Mode {
        #[default]
        Scheduled = "scheduled",
        PerNode = "perNode",
        Static = "static",
    }

    #[derive(Default)]
    enum Origin for placement::Origin {
        #[default]
        Workload = "workload",
        RuntimeClass(name: Text) = "runtimeClass",
        Namespace(name: Text) = "namespace",
        Operator = "operator",
        Admission = "admission",
    }

    enum Refusal for placement::Refusal {
        UnknownRuntimeClass(name: Text) = "unknownRuntimeClass",
        Clash { key: Text, first: (Origin, Text), second: (Origin, Text) } = "clash",
    }
}

impl Stored for (placement::Origin, Text) {
    type Form = (Origin, Text);

    fn to_form(&self) -> Self::Form {
        (self.0.to_form(), self.1.clone())
    }

    fn from_form((origin, value): Self::Form) -> Self {
        (Stored::from_form(origin), value)
    }
}
