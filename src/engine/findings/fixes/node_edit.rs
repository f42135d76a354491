//! What an edit to some nodes would do to every workload.

use std::sync::{Arc, OnceLock};

use crate::engine::model::Key;
use crate::engine::placement::{LabelEdit, NodeIndex, NodeSet, Profile, Scenario};

pub struct NodeEditEffect {
    /// The edited nodes alone, as they would be.
    pub edited: NodeIndex,
    /// Every node as it would be, once a fix has needed that.
    pub whole: OnceLock<NodeIndex>,
    pub stranded: Vec<Key>,
    /// Those that would lose some of their nodes.
    pub shrunk: Vec<Key>,
}

impl NodeEditEffect {
    /// `workloads` come with their profiles and eligible nodes.
    pub fn of<'a>(
        scenario: &Scenario,
        nodes: &NodeIndex,
        targets: &NodeSet,
        workloads: impl Iterator<Item = (&'a Key, &'a Profile, &'a NodeSet)>,
    ) -> Self {
        let edited = nodes.members(targets).filter_map(|node| scenario.edit_node(node)).map(Arc::new).collect();
        let edited = NodeIndex::new(edited, &[], Vec::new());
        let (mut stranded, mut shrunk) = (Vec::new(), Vec::new());
        for (subject, profile, eligible) in workloads.filter(|(_, _, eligible)| eligible.intersects(targets)) {
            if !scenario.labels.iter().any(|(LabelEdit::Set(key, _) | LabelEdit::Remove(key))| profile.reads_label(key))
            {
                continue;
            }
            let kept = profile.eligible(&edited).len();
            if kept == 0 && eligible.is_subset(targets) {
                stranded.push(subject.clone());
            } else if kept < targets.clone().and(eligible).len() {
                shrunk.push(subject.clone());
            }
        }
        stranded.sort();
        shrunk.sort();
        Self { edited, whole: OnceLock::new(), stranded, shrunk }
    }
}
