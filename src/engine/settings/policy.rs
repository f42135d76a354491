//! Placement policies, ignore rules and assumptions.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, de};
use wildmatch::WildMatch;

use crate::engine::model::{Code, Key, Labels, Text, or_default};

pub fn glob(pattern: &str, text: &str) -> bool {
    if pattern.contains(['*', '?']) { WildMatch::new(pattern).matches(text) } else { pattern == text }
}

fn names(patterns: &[Text], subject: &Key) -> bool {
    !patterns.is_empty() && {
        let subject = subject.to_string();
        patterns.iter().any(|pattern| glob(pattern, &subject))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub name: Text,
    #[serde(default, deserialize_with = "or_default")]
    pub namespaces: Vec<Text>,
    #[serde(default, deserialize_with = "or_default")]
    pub workloads: Vec<Text>,
    #[serde(default, deserialize_with = "super::labels")]
    pub node_selector: Labels,
    #[serde(default)]
    pub exclusive: bool,
    #[serde(default)]
    pub every_node: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub except: Vec<Text>,
}

impl Policy {
    pub fn covers(&self, subject: &Key) -> bool {
        let in_namespace = !subject.namespace.is_empty() && self.namespaces.iter().any(|p| glob(p, &subject.namespace));
        (in_namespace || names(&self.workloads, subject)) && !self.excepts(subject)
    }

    pub fn excepts(&self, subject: &Key) -> bool {
        names(&self.except, subject)
    }

    fn validate(&self) -> Result<(), String> {
        let fault = if self.name.is_empty() {
            "has an empty name"
        } else if self.node_selector.is_empty() && !self.every_node {
            "asks for nothing: give it a nodeSelector, or everyNode: true"
        } else if self.exclusive && self.every_node {
            "cannot be both exclusive and everyNode"
        } else if self.workloads.iter().chain(&self.except).any(|pattern| !pattern.contains(['/', '*'])) {
            "names a workload without its kind: write Kind/namespace/name"
        } else {
            return Ok(());
        };
        Err(format!("policy {:?} {fault}", self.name))
    }
}

/// Gives a `#[serde(remote = "Self")]` type its impls, with validation where the parser still knows the line.
macro_rules! validated {
    ($($name:ident),*) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let read = Self::deserialize(deserializer)?;
                read.validate().map_err(serde::de::Error::custom)?;
                Ok(read)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }
    )*};
}
pub(super) use validated;

validated!(Policy, Ignore, Assumption);

pub fn distinct<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Policy>, D::Error> {
    let policies: Vec<Policy> = or_default(deserializer)?;
    match repeated(policies.iter().map(|policy| &policy.name)) {
        Some(name) => Err(de::Error::custom(format!("two policies are named {name:?}"))),
        None => Ok(policies),
    }
}

pub fn repeated<'a>(mut names: impl Iterator<Item = &'a Text>) -> Option<Text> {
    let mut seen = std::collections::BTreeSet::new();
    names.find(|name| !seen.insert(*name)).cloned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Ignore {
    pub code: Option<Code>,
    pub subject: Option<Text>,
    pub reason: Text,
    /// The last day, in UTC, on which the rule holds.
    #[serde(default, deserialize_with = "super::units::date")]
    pub until: Option<Date>,
}

impl Ignore {
    pub fn expires(&self) -> Option<Timestamp> {
        Offset::UTC.to_timestamp(self.until?.tomorrow().ok()?.into()).ok()
    }

    /// Whether the rule names this finding, expired or not.
    pub fn names(&self, code: Code, subject: &Key) -> bool {
        self.code.is_none_or(|ignored| ignored == code)
            && self.subject.as_ref().is_none_or(|pattern| glob(pattern, &subject.to_string()))
    }

    fn validate(&self) -> Result<(), String> {
        if self.code.is_none() && self.subject.is_none() {
            Err("an ignore rule needs a code or a subject".to_owned())
        } else if self.reason.trim().is_empty() {
            Err("an ignore rule needs a reason".to_owned())
        } else {
            Ok(())
        }
    }
}

/// Something that the simulator does not model, and that the team has judged harmless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Assumption {
    /// As an answer names it, such as `webhook/guard.example.com`. The name may have `*` in it.
    pub harmless: Text,
    pub reason: Text,
}

impl Assumption {
    pub const SORTS: [&str; 8] = ["field", "finalizer", "gate", "kind", "owner", "pdb", "scheduler", "webhook"];

    pub fn covers(&self, name: &str) -> bool {
        glob(&self.harmless, name)
    }

    fn validate(&self) -> Result<(), String> {
        match self.harmless.split_once('/') {
            Some((sort, name)) if Self::SORTS.contains(&sort) && !name.is_empty() => {
                if self.reason.trim().is_empty() {
                    Err("an assumption needs a reason".to_owned())
                } else {
                    Ok(())
                }
            }
            _ => Err(format!("{:?} must be SORT/NAME, where SORT is one of {}", self.harmless, Self::SORTS.join(", "))),
        }
    }
}
