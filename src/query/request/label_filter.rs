//! The `label` parameter of pages and API.

use serde::Deserialize;

use crate::engine::model::Selector;
use crate::engine::placement::{NodeIndex, NodeSet};

/// A label selector, as kubectl takes it.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct LabelFilter(Selector);

impl TryFrom<String> for LabelFilter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl LabelFilter {
    pub fn nodes(&self, nodes: &NodeIndex) -> NodeSet {
        self.0.match_expressions.iter().fold(nodes.all(), |set, wanted| set.and(&nodes.matching(wanted)))
    }
}
