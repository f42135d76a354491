//! Works out a view, evaluating again only the subjects that a change can affect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use jiff::Timestamp;

use super::View;
use super::evaluate::{evaluate_all, evaluate_node, guarded};
use super::index_nodes::{bears_on_nodes, index_nodes};
use super::stale::{every_subject, stale_subjects};
use crate::engine::findings::{Analysis, Finding, FormerLabels, Subject};
use crate::engine::model::{Cluster, Key, Labels, Text, Unread};
use crate::engine::placement::{ClusterState, NodeIndex, Owners};
use crate::engine::settings::Settings;

/// Works out a view. `previous` is all that is known of the past: the last view, whose untouched results are reused,
/// or one restored from the store, or `None` for `check`. Call it again at `View::next_review` if nothing changes.
pub fn analyze(cluster: &Cluster, settings: &Arc<Settings>, previous: Option<&View>, now: Timestamp) -> View {
    work_out(cluster, settings, previous, now, None)
}

/// What a what-if knows beforehand.
pub struct WhatIfInput<'a> {
    /// An index that is closer to the cluster's nodes than the view's.
    pub nodes: Option<&'a NodeIndex>,
    /// The only subjects that are worth evaluating again.
    pub subjects: Option<BTreeSet<Key>>,
}

impl View {
    /// This view on another cluster. Not for serving: what it had already found may be stale.
    pub fn what_if_view(&self, cluster: &Cluster, what_if: WhatIfInput) -> Self {
        work_out(cluster, &self.settings, Some(self), self.time, Some(what_if))
    }

    /// A view that was read back from the store shows them in its fixes, and in its own nodes' labels.
    fn labels_lost_before(&self, present: &NodeIndex) -> FormerLabels {
        if self.cluster.is_some() {
            return self.labels_lost_earlier.clone();
        }
        let findings = self.workloads.values().flat_map(|workload| &workload.findings);
        let restored = findings.flat_map(|finding| &finding.fixes).filter_map(|fix| fix.restores.as_ref());
        let of_fixes = restored.flat_map(|label| label.nodes.iter().map(move |node| (node, &label.key, &label.value)));
        let of_nodes =
            self.nodes.nodes().iter().flat_map(|it| it.labels.iter().map(move |(key, value)| (&it.name, key, value)));
        let mut lost: BTreeMap<Text, Labels> = BTreeMap::new();
        for (node, key, value) in of_fixes.chain(of_nodes) {
            if present.get(node).is_some_and(|now| now.labels.get(key) != Some(value)) {
                lost.entry(node.clone()).or_default().insert(key.clone(), value.clone());
            }
        }
        lost.into()
    }

    fn has_nodes_of(&self, cluster: &Cluster, settings: &Settings, now: Timestamp) -> bool {
        let is_unchanged = |before: &Cluster| {
            !cluster.changes_since(before).flat_map(|(_, old, new)| old.into_iter().chain(new)).any(bears_on_nodes)
        };
        self.settings.pools == settings.pools
            && self.cluster_wide.forgetting().is_none_or(|moment| now < moment)
            && self.cluster.as_ref().is_some_and(is_unchanged)
    }
}

fn work_out(
    cluster: &Cluster,
    settings: &Arc<Settings>,
    previous: Option<&View>,
    now: Timestamp,
    what_if: Option<WhatIfInput>,
) -> View {
    let earlier = what_if.as_ref().and_then(|it| it.nodes).or(previous.map(|view| &*view.nodes));
    let (nodes, mut cluster_wide) = match previous.filter(|view| view.has_nodes_of(cluster, settings, now)) {
        Some(view) => (view.nodes.clone(), view.cluster_wide.clone()),
        None => index_nodes(cluster, settings, previous, earlier.unwrap_or(&NodeIndex::default()), now),
    };
    // No view follows a what-if's, so what it reads is of no use.
    let tracked = if what_if.is_some() { cluster.clone() } else { cluster.tracked() };
    let mut analysis = Analysis::new(ClusterState::new(&tracked, &nodes), settings, now);
    analysis.is_what_if = what_if.is_some();
    analysis.labels_lost_earlier = previous.map(|view| view.labels_lost_before(&nodes)).unwrap_or_default();
    let owners = Owners { cluster, settings };
    let subjects = what_if.and_then(|it| it.subjects).or_else(|| stale_subjects(previous?, &mut analysis, owners));
    let workloads = evaluate_all(&analysis, subjects.unwrap_or_else(|| every_subject(owners, previous)), previous);
    let EvaluatedNodes { findings: node_findings, reviews: node_reviews, failed: failed_nodes } =
        evaluate_nodes(&analysis, previous);

    let failed = workloads.values().filter(|workload| workload.has_failed).map(|workload| &workload.subject);
    cluster_wide.not_checked = cluster.unread();
    cluster_wide.not_checked.extend(failed.chain(&failed_nodes).map(Unread::not_evaluated));
    cluster_wide.not_checked.sort_by(|a, b| a.kind.cmp(&b.kind));
    cluster_wide.not_checked.dedup_by(|a, b| a.kind == b.kind);
    let reviews = workloads.values().filter_map(|workload| workload.reads.review);
    let next_review = reviews.chain(node_reviews).chain(cluster_wide.forgetting()).min();
    let (settings, cluster, nodes) = (settings.clone(), Some(cluster.clone()), nodes.clone());
    let labels_lost_earlier = analysis.labels_lost_earlier.clone();
    View {
        time: now,
        labels_lost_earlier,
        settings,
        nodes,
        workloads,
        node_findings,
        cluster_wide,
        cluster,
        next_review,
        ..View::default()
    }
}

#[derive(Default)]
struct EvaluatedNodes {
    findings: OrdMap<Key, Vec<Finding>>,
    reviews: Vec<Timestamp>,
    /// The nodes on which a rule panicked.
    failed: Vec<Key>,
}

fn evaluate_nodes(analysis: &Analysis, previous: Option<&View>) -> EvaluatedNodes {
    let nodes = analysis.state.nodes;
    let joining = nodes.taints().iter().filter(|(taint, _)| taint.is_for_startup());
    let mut evaluated = EvaluatedNodes::default();
    for node in nodes.members(&joining.fold(nodes.none(), |set, (_, tainted)| set.or(tainted))) {
        let subject = Subject { key: Key::node(&node.name), ..Subject::default() };
        let earlier = previous.and_then(|view| view.node_findings.get(&subject.key)).map_or(&[][..], Vec::as_slice);
        let (findings, review) = guarded(|| evaluate_node(analysis, &subject, earlier)).unwrap_or_else(|| {
            evaluated.failed.push(subject.key.clone());
            (earlier.to_vec(), None)
        });
        evaluated.findings.extend((!findings.is_empty()).then_some((subject.key, findings)));
        evaluated.reviews.extend(review);
    }
    evaluated
}
