//! Who owns, manages and last wrote an object.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::model::{Key, Labels, Shared, Text};

/// Which field manager last wrote each field that bears on placement.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Writers {
    /// By label key; nodes only.
    pub labels: Shared<Labels>,
    /// By field: `taints`, `unschedulable`, `nodeName`, `nodeSelector`, `affinity`, `tolerations`, `runtimeClassName`.
    pub fields: Shared<Labels>,
    /// When a cordoned node was cordoned, if that is known.
    pub cordoned_at: Option<Timestamp>,
    /// When a node was made or, if later, was given a startup taint.
    pub joining_since: Option<Timestamp>,
}

/// Where a lasting change to an object belongs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ManagedBy {
    Helm(Text),
    ArgoCd(Text),
    Flux(Text),
    Owner(Key),
}

impl ManagedBy {
    /// `helm`, `argoCd`, `flux` or `owner`.
    pub fn tool(&self) -> &'static str {
        match self {
            Self::Helm(_) => "helm",
            Self::ArgoCd(_) => "argoCd",
            Self::Flux(_) => "flux",
            Self::Owner(_) => "owner",
        }
    }

    /// Of the release, application or Kustomization; an owner's is its subject.
    pub fn name(&self) -> String {
        match self {
            Self::Helm(name) | Self::ArgoCd(name) | Self::Flux(name) => name.to_string(),
            Self::Owner(owner) => owner.to_string(),
        }
    }

    /// Whether a filter names it: by `TOOL`, by `TOOL/NAME`, or as it is displayed.
    pub fn is_named_by(&self, filter: &str) -> bool {
        let (tool, name) = filter.split_once('/').map_or((filter, None), |(tool, name)| (tool, Some(name)));
        (tool.eq_ignore_ascii_case(self.tool()) && name.is_none_or(|name| name == self.name()))
            || filter == self.to_string()
    }
}

impl fmt::Display for ManagedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Helm(release) => write!(f, "Helm release {release}"),
            Self::ArgoCd(application) => write!(f, "Argo CD application {application}"),
            Self::Flux(name) => write!(f, "Flux Kustomization {name}"),
            Self::Owner(owner) => write!(f, "owner {owner}"),
        }
    }
}

/// What an object that was rendered from a Helm chart says of its release.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChartSource {
    pub namespace: Option<Text>,
    /// The Flux HelmRelease that holds the release's values.
    pub flux_release: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Meta {
    pub uid: Text,
    pub owner: Option<Key>,
    pub managed_by: Option<ManagedBy>,
    pub chart: Option<Arc<ChartSource>>,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    pub writers: Writers,
}
