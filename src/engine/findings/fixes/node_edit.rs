//! What an edit to some nodes would do to every workload.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use crate::engine::model::{Key, Kind};
use crate::engine::placement::{LabelEdit, NodeIndex, NodeSet, Profile, Proposal};

pub struct NodeEditEffect {
    /// The edited nodes alone, as they would be.
    pub edited: NodeIndex,
    /// Every node as it would be, once a fix has needed that.
    pub whole: OnceLock<NodeIndex>,
    pub stranded: Vec<Key>,
    /// Those that would lose some of their nodes.
    pub shrunk: Vec<Key>,
    /// The DaemonSets that would create a pod on one of the edited nodes.
    pub gaining: Vec<Key>,
}

impl NodeEditEffect {
    /// `workloads` come with their profiles and eligible nodes.
    pub fn of<'a>(
        proposal: &Proposal,
        nodes: &NodeIndex,
        targets: &NodeSet,
        workloads: impl Iterator<Item = (&'a Key, &'a Profile, &'a NodeSet)>,
    ) -> Self {
        let edited = nodes.members(targets).filter_map(|node| proposal.edit_node(node)).map(Arc::new).collect();
        let edited = NodeIndex::sample(edited);
        let (mut stranded, mut shrunk, mut gaining) = (Vec::new(), Vec::new(), Vec::new());
        for (subject, profile, eligible) in
            workloads.filter(|(key, _, eligible)| key.is(Kind::DaemonSet) || eligible.intersects(targets))
        {
            if !proposal.labels.iter().any(|(LabelEdit::Set(key, _) | LabelEdit::Remove(key))| profile.reads_label(key))
            {
                continue;
            }
            let kept = profile.eligible(&edited).len();
            match kept.cmp(&targets.clone().and(eligible).len()) {
                Ordering::Less if kept == 0 && eligible.is_subset(targets) => stranded.push(subject.clone()),
                Ordering::Less => shrunk.push(subject.clone()),
                Ordering::Greater if subject.is(Kind::DaemonSet) => gaining.push(subject.clone()),
                _ => {}
            }
        }
        stranded.sort();
        shrunk.sort();
        Self { edited, whole: OnceLock::new(), stranded, shrunk, gaining }
    }
}
