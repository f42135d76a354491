//! A way out of a finding.

use serde::{Deserialize, Serialize};

use crate::engine::model::Text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fix {
    /// What to change, which nodes that opens, what it strands, and where the lasting change belongs.
    pub summary: String,
    pub command: Option<String>,
    /// What to put in the chart or manifest.
    pub yaml: Option<String>,
    /// The query string of the what-if that makes this change.
    pub what_if: Option<String>,
    /// The label that it puts back. It is stored, so that after a restart the nodes that lost it are still known.
    pub restores: Option<LostLabel>,
    /// Set where it holds passing figures or the names of pods: what it says without them.
    #[serde(skip)]
    pub steady: Option<String>,
    /// For a stopgap, the same change where it lasts. It becomes a fix of its own once the fixes are chosen.
    #[serde(skip)]
    pub lasting: Option<Box<Fix>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LostLabel {
    pub key: Text,
    pub value: Text,
    pub nodes: Vec<Text>,
}

impl Fix {
    /// Advice that has no command, because only a person can decide or do it.
    pub(super) fn next_step(advice: &str) -> Self {
        Self { summary: format!("Next step: {advice}"), steady: Some("next step".to_owned()), ..Self::default() }
    }
}
