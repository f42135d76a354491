//! Volumes and devices: their claims, their classes, and where they are attached.

use jiff::Timestamp;

use crate::engine::model::{Key, Labels, Selector, Term, Text, TextMap};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pvc {
    pub volume: Option<Text>,
    /// The volume controller has completed the binding.
    pub bound: bool,
    /// `None` takes the default class; `""` takes none.
    pub class: Option<Text>,
    pub attributes_class: Text,
    pub access_modes: Vec<Text>,
    pub size: i64,
    pub block: bool,
    pub selector: Option<Selector>,
    pub selected_node: Option<Text>,
    pub lost: bool,
    pub deleting: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub labels: Labels,
    pub affinity: Option<Vec<Term>>,
    pub class: Text,
    pub attributes_class: Text,
    pub access_modes: Vec<Text>,
    pub size: i64,
    pub block: bool,
    pub claim: Option<Key>,
    pub available: bool,
    pub deleting: bool,
    /// Its CSI driver or in-tree plugin; `None` for one that is never attached, such as a local disk or NFS.
    pub driver: Option<Text>,
}

impl Volume {
    /// Whether it is attached to one node at a time.
    pub fn is_single_node(&self) -> bool {
        self.driver.is_some()
            && !self.access_modes.is_empty()
            && !self.access_modes.iter().any(|mode| mode.ends_with("Many"))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    pub waits_for_consumer: bool,
    /// `None` when its volumes are made by hand.
    pub provisioner: Option<Text>,
    pub topologies: Vec<Term>,
    pub is_default: bool,
    pub created: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiNode {
    /// The drivers that are registered on the node.
    pub drivers: Vec<Text>,
    /// How many volumes each driver can attach to the node.
    pub limits: TextMap<i64>,
    /// The in-tree plugins that a driver stands in for.
    pub migrated: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub volume: Text,
    pub node: Text,
    pub driver: Text,
    pub attached: bool,
}
