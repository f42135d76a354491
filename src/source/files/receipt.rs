//! What `bayplan snapshot` saves beside the objects, so that the file is evaluated as the cluster was.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::model::{Key, Text};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Receipt {
    /// How long a pod has waited is counted to this moment.
    pub taken: Option<Timestamp>,
    /// The kinds that were listed, as subjects write them, even those of which there was nothing.
    pub listed: BTreeSet<Text>,
    /// Why each other kind could not be listed.
    pub unlisted: BTreeMap<Text, Text>,
    /// Why each of these objects could not be decoded.
    pub unreadable: BTreeMap<Key, Text>,
}

impl Receipt {
    pub const API_VERSION: &str = "bayplan/v1";
    pub const KIND: &str = "Snapshot";
}
