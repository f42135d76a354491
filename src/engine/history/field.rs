//! What an entry says has changed: a field, with its value before and after.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use crate::engine::model::{Text, words};

/// Declares each field with its name in JSON, in exports and in the database. Those names are released, and fixed.
macro_rules! fields {
    (plain { $($plain:ident = $name:literal,)* } named { $($(#[$doc:meta])* $named:ident = $before:literal _ $after:literal,)* }) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Field {
            $($plain,)*
            $($(#[$doc])* $named(Text),)*
            /// A field that no logic depends on, by its whole name.
            Other(Text),
        }

        impl Display for Field {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$plain => f.write_str($name),)*
                    $(Self::$named(name) => write!(f, "{}{name}{}", $before, $after),)*
                    Self::Other(name) => f.write_str(name),
                }
            }
        }

        impl From<&str> for Field {
            fn from(stored: &str) -> Self {
                $(if stored == $name {
                    return Self::$plain;
                })*
                $(if let Some(name) = stored.strip_prefix($before).and_then(|rest| rest.strip_suffix($after)) {
                    return Self::$named(name.into());
                })*
                Self::Other(stored.into())
            }
        }
    };
}

fields! {
    plain {
        Uid = "uid",
        Pool = "pool",
        Cordoned = "cordoned",
        Ready = "ready",
        Refusal = "refusal",
        AddedByOperator = "what its operator adds",
        AddedByAdmission = "what admission adds",
    }
    named {
        Label = "label " _ "",
        /// As `key:effect`.
        Taint = "taint " _ "",
        Allocatable = "allocatable " _ "",
        NodeSelector = "nodeSelector " _ "",
        AddedByNamespace = "what namespace " _ " adds",
        AddedByRuntimeClass = "what RuntimeClass " _ " adds",
        PodsInPool = "pods in pool " _ "",
        PodsOnNode = "pods on node " _ "",
    }
}

impl Field {
    pub(super) fn other(name: impl Display) -> Self {
        Self::Other(name.to_string().into())
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// `None` is absent, which differs from an empty value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub field: Field,
    pub before: Option<String>,
    pub after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<Text>,
}

impl FieldChange {
    pub(super) fn new(field: Field, before: Option<impl Display>, after: Option<impl Display>) -> Self {
        let (before, after) = (before.map(|value| value.to_string()), after.map(|value| value.to_string()));
        Self { field, before, after, manager: None }
    }

    /// Names the field's present manager, unless the field was removed: managedFields does not say who did that.
    pub(super) fn written_by(self, manager: Option<&Text>) -> Self {
        Self { manager: manager.filter(|_| self.after.is_some()).and_then(Text::non_empty), ..self }
    }

    /// Every node is in a pool, so the field `pool` appears when a node is added, and goes when it is removed.
    pub(super) fn adds_node(&self) -> bool {
        self.field == Field::Pool && self.before.is_none()
    }

    pub fn removes_node(&self) -> bool {
        self.field == Field::Pool && self.after.is_none()
    }

    pub(super) fn is_set_to_true(&self) -> bool {
        self.after.as_deref() == Some("true")
    }

    /// A clause about these nodes: `label disk "ssd" was removed on w1 and w2`.
    pub(super) fn on_nodes(&self, names: &[&Text]) -> String {
        match self.field {
            Field::Cordoned if self.is_set_to_true() => nodes_were(names, "cordoned"),
            Field::Cordoned => nodes_were(names, "uncordoned"),
            _ => format!("{self} on {}", words::some(names)),
        }
    }
}

/// A clause: `nodes w1 and w2 were removed`.
pub(super) fn nodes_were(names: &[&Text], participle: &str) -> String {
    let (noun, verb) = (words::agree(names.len(), "node", "nodes"), words::agree(names.len(), "was", "were"));
    format!("{noun} {} {verb} {participle}", words::some(names))
}

/// A clause: `label disk went from "ssd" to "hdd"`.
impl Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |value: &str| match words::one_line(value, 120) {
            line if line.contains('"') => format!("[{line}]"),
            line => format!("\"{line}\""),
        };
        let field = &self.field;
        match (field, self.before.as_deref(), self.after.as_deref()) {
            (Field::Cordoned, ..) => f.write_str(if self.is_set_to_true() { "was cordoned" } else { "was uncordoned" }),
            (Field::Ready, ..) => f.write_str(if self.is_set_to_true() { "became Ready" } else { "became NotReady" }),
            (Field::Taint(_), None, Some("")) => write!(f, "{field} was added"),
            (Field::Taint(_), Some(""), None) => write!(f, "{field} was removed"),
            (_, Some(before), Some(after)) => write!(f, "{field} went from {} to {}", quoted(before), quoted(after)),
            (_, None, Some(after)) => write!(f, "{field} was set to {}", quoted(after)),
            (_, before, None) => write!(f, "{field} {} was removed", quoted(before.unwrap_or_default())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_names_keep_their_meaning_and_are_written_back_unchanged() {
        for (stored, field) in [
            ("pool", Field::Pool),
            ("pools.labels", Field::other("pools.labels")),
            ("taint gpu:NoSchedule", Field::Taint("gpu:NoSchedule".into())),
            ("what namespace operator adds", Field::AddedByNamespace("operator".into())),
            ("what its operator adds", Field::AddedByOperator),
            ("pods on node w1", Field::PodsOnNode("w1".into())),
        ] {
            assert_eq!((Field::from(stored), field.to_string()), (field, stored.to_owned()));
        }
    }
}
