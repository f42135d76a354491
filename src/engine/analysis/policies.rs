//! How each policy stands.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::{View, Workload};
use crate::engine::findings::{Verdict, policy_notes};
use crate::engine::model::Kind;
use crate::engine::placement::NodeSet;
use crate::engine::settings::Policy;

#[derive(Debug)]
pub struct PolicyReport<'a> {
    pub policy: &'a Policy,
    /// The nodes that its selector matches.
    pub nodes: NodeSet,
    /// In order of subject.
    pub workloads: Vec<(&'a Workload, Verdict)>,
    /// Sentences on faults of the policy itself: its selector matches no node, or a name in it matches nothing.
    pub notes: Vec<String>,
}

impl View {
    pub fn policies(&self) -> Vec<PolicyReport<'_>> {
        let knows_nodes = !self.cluster_wide.not_checked.iter().any(|it| it.kind == Kind::Node && !it.partial);
        let reports = self.settings.policies.iter().map(|policy| {
            let Policy { name, node_selector, .. } = policy;
            let evaluated =
                self.workloads.values().filter_map(|workload| Some((&**workload, *workload.facts.verdicts.get(name)?)));
            let workloads: Vec<(&Workload, Verdict)> = evaluated.collect();
            let covered = workloads.iter().filter(|(_, verdict)| *verdict != Verdict::Intruder).count();
            let mut notes = policy_notes(policy, knows_nodes.then_some(&self.nodes), covered);
            if covered > 0 {
                notes.extend(self.idle_patterns(policy));
            }
            PolicyReport { policy, nodes: self.nodes.matching_labels(node_selector), workloads, notes }
        });
        reports.collect()
    }

    /// A misspelt name hides behind the right ones beside it: what it was meant to cover goes unchecked.
    fn idle_patterns(&self, policy: &Policy) -> Vec<String> {
        let existing =
            self.cluster.iter().flat_map(|cluster| cluster.of_kind(Kind::Namespace)).map(|(key, _)| &*key.name);
        let namespaces: BTreeSet<&str> = existing.chain(self.workloads.keys().map(|key| &*key.namespace)).collect();
        let subjects = self.workloads.keys().filter(|_| !policy.workloads.is_empty());
        let subjects: Vec<String> = subjects.map(ToString::to_string).collect();
        let idle_namespaces = policy.namespaces.iter().filter_map(|pattern| {
            let hint = unmatched(pattern, namespaces.iter().filter(|name| !name.is_empty()))?;
            Some(format!("Policy {} names {pattern}, which matches no namespace{hint}.", policy.name))
        });
        let idle_workloads = policy.workloads.iter().filter_map(|pattern| {
            let hint = unmatched(pattern, subjects.iter())?;
            Some(format!("Policy {} names {pattern}, which matches no workload{hint}.", policy.name))
        });
        idle_namespaces.chain(idle_workloads).collect()
    }
}

/// `None` if the pattern matches a name; otherwise a clause on the name that it nearly is, if there is one.
fn unmatched(pattern: &str, names: impl Iterator<Item = impl AsRef<str>> + Clone) -> Option<String> {
    let glob = WildMatch::new(pattern);
    if names.clone().any(|name| glob.matches(name.as_ref())) {
        return None;
    }
    let is_near = |name: &str| name.len().abs_diff(pattern.len()) <= 2 && strsim::osa_distance(name, pattern) <= 2;
    let near = names.into_iter().find(|name| is_near(name.as_ref()));
    Some(near.map(|name| format!("; there is {}", name.as_ref())).unwrap_or_default())
}
