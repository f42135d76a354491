//! How objects are named.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Kind, Text, kind_info};

/// An object's identity; it prints as a subject. The namespace is empty when cluster-scoped.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// `Deployment` or `RabbitmqCluster.rabbitmq.com`, as `subject_kind` writes it.
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

impl Key {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(kind: Kind, namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self { kind: kind.text().clone(), namespace: namespace.into(), name: name.into() }
    }

    pub fn node(name: &Text) -> Self {
        Self { kind: Kind::Node.text().clone(), namespace: Text::default(), name: name.clone() }
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind
    }

    pub fn is_any(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.is(*kind))
    }

    /// Takes `Deployment`, `deploy`, `deployments` and `deployments.apps`, in any case.
    pub fn is_kind(&self, written: &str) -> bool {
        let info = kind_info(&self.kind);
        let (kind, group) = self.kind.split_once('.').unwrap_or((&self.kind, info.map_or("", |info| info.group)));
        let (word, qualifier) = written.split_once('.').unwrap_or((written, group));
        let names =
            [kind, &format!("{kind}s"), info.map_or(kind, |info| info.plural), info.map_or(kind, |info| info.short)];
        !word.is_empty() && names.iter().any(|name| name.eq_ignore_ascii_case(word)) && qualifier.ends_with(group)
    }

    /// The kind as kubectl takes it, with its group wherever the name alone could be ambiguous.
    pub fn kubectl_kind(&self) -> String {
        match kind_info(&self.kind) {
            Some(info) if info.version.is_none() => format!("{}.{}", info.plural, info.group),
            _ => self.kind.to_lowercase(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(subject: &str) -> Result<Self, String> {
        match subject.splitn(3, '/').collect::<Vec<_>>()[..] {
            [kind, name] if !kind.is_empty() => Ok(Self::new(kind, "", name)),
            [kind, namespace, name] if !kind.is_empty() => Ok(Self::new(kind, namespace, name)),
            _ => Err(format!("{subject:?} is not a subject: write Kind/namespace/name, or Kind/name")),
        }
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_read_back() {
        for subject in ["Deployment/shop/web", "CcRuntime/sample"] {
            assert_eq!(subject.parse::<Key>().unwrap().to_string(), subject);
        }
        assert!("web".parse::<Key>().is_err());
    }
}
