//! One cluster's row in a fleet.

use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::alerts::Digest;
use crate::engine::model::{Kind, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: Text,
    /// That of `kube-system`, once it is known. Two names with one uid are one cluster.
    pub uid: Option<Text>,
    /// As it was last seen; `None` if it never was.
    pub digest: Option<Arc<Digest>>,
    /// The digest is of the present.
    pub connected: bool,
    pub last_contact: Option<Timestamp>,
    /// Why it is not connected.
    pub trouble: Option<String>,
    /// For a cluster that another process watches, the address of its pages there.
    pub collector: Option<String>,
}

impl Member {
    /// A cluster that answers, and lists no node or no pod, is as unknown as one that is unreachable.
    pub(super) fn unless_forbidden(self) -> Self {
        let unlisted = self.digest.iter().flat_map(|digest| {
            let empty =
                [(Kind::Node, digest.nodes), (Kind::Pod, digest.pods)].into_iter().filter(|(_, count)| *count == 0);
            empty.map(|(kind, _)| kind).filter(|kind| digest.not_checked.contains(kind.text()))
        });
        let why = unlisted.map(|kind| format!("{}s cannot be listed", kind.as_str())).next();
        match why {
            Some(why) if self.connected => Self { connected: false, trouble: Some(why), ..self },
            _ => self,
        }
    }
}
