//! The immutable result of an analysis. Every page, list and command reads exactly one.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use imbl::OrdMap;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::engine::findings::{Account, Finding, FormerLabels, Peer, PodState, Reads, Verdict};
use crate::engine::model::{Activity, Cluster, Key, ManagedBy, Node, ScalablePool, Shared, Text, Unread, Writers};
use crate::engine::operands::Operand;
use crate::engine::placement::{NodeIndex, NodeSet, Profile, VolumeAffinity, declared_pools};
use crate::engine::settings::Settings;

#[derive(Debug, Default)]
pub struct View {
    /// When it was worked out, or the past moment that it shows.
    pub time: Timestamp,
    pub settings: Arc<Settings>,
    pub nodes: Arc<NodeIndex>,
    /// Workloads, operands and default templates. Unchanged ones keep their `Arc` from view to view.
    pub workloads: OrdMap<Key, Arc<Workload>>,
    /// By `Node/name`; only nodes that have some.
    pub node_findings: OrdMap<Key, Vec<Finding>>,
    pub cluster_wide: ClusterWide,
    /// `None` in a view that was read back from the store.
    pub cluster: Option<Cluster>,
    /// When the passing of time alone could next change a finding or a phase.
    pub next_review: Option<Timestamp>,
    /// What nodes lost before Bayplan was last started, which the cluster cannot tell.
    pub(in crate::engine) labels_lost_earlier: FormerLabels,
    pub(in crate::engine) totals: OnceLock<Totals>,
}

/// The cluster-wide facts that are stored beside nodes and workloads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterWide {
    pub not_checked: Vec<Unread>,
    /// The pools that an object describes, such as a Karpenter NodePool.
    pub node_pools: Vec<ScalablePool>,
    /// Pools that cluster-autoscaler has been seen at work on.
    pub autoscaled: Vec<ScalablePool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub subject: Key,
    pub facts: Facts,
    /// Its lasting constraints; for an operand with several sets, the first.
    pub profile: Shared<Profile>,
    /// Bound, unfinished pods by node, in order of name.
    pub pods_by_node: Arc<[(Text, u32)]>,
    /// Ignored ones included.
    pub findings: Vec<Finding>,
    pub operand: Option<Operand>,
    /// Worked out from `profile`, and never stored.
    pub eligible: Arc<NodeSet>,
    /// Worked out from `pods_by_node`, and never stored.
    pub pods_by_pool: Vec<(Text, u32)>,
    /// The present only: who wrote its constraints.
    pub writers: Writers,
    /// The present only: each of its sets of constraints, where it has several.
    pub parts: Vec<Part>,
    /// The present only: for each replica that its own volumes hold, its node and where they are.
    pub volume_affinities: Arc<[(Text, VolumeAffinity)]>,
    /// The present only: the labels that its spread and inter-pod affinity go by, and whether a node must have each.
    pub topology: Arc<[(Text, bool)]>,
    /// The present only: the labels that it reads only to rank nodes.
    pub preferences: Arc<[Text]>,
    /// What became of each pod that it wants. Of the past, only the pods that had no node.
    pub account: Account,
    /// Evaluating it panicked, so the rest is what was last known.
    pub(in crate::engine) has_failed: bool,
    pub(in crate::engine) reads: Reads,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub name: Text,
    pub profile: Shared<Profile>,
    pub eligible: Arc<NodeSet>,
}

/// What is stored of a workload, beside its profile, pod counts, findings and operand state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub uid: Text,
    pub managed_by: Option<ManagedBy>,
    pub activity: Activity,
    /// Unbound, unfinished pods.
    pub unbound: u32,
    /// A DaemonSet or operand that has had a node at some time.
    pub had_nodes: bool,
    /// Its verdict under each policy that bears on it, by the policy's name.
    pub verdicts: BTreeMap<Text, Verdict>,
}

/// Sums over all workloads, made when first asked for.
#[derive(Debug, Default)]
pub struct Totals {
    /// Worst first, then by cause and subject, so that one cause's findings are together. Without ignored ones.
    pub findings: Vec<Finding>,
    pub ignored: Vec<Finding>,
    /// Subjects that have an `operand`.
    pub operands: Vec<Key>,
    /// Bound, unfinished pods.
    pub pods_by_pool: BTreeMap<Text, usize>,
    /// Unfinished pods, bound or not.
    pub pod_count: usize,
    /// The wanted pods that are not Running and need a mention, from every workload's account.
    pub shortages: BTreeMap<PodState, usize>,
}

impl Workload {
    /// A workload as the store has it; `View::restore` works out the rest.
    pub fn stored(subject: Key, facts: Facts, profile: Shared<Profile>) -> Self {
        Self { subject, account: Account::of_record(facts.unbound), facts, profile, ..Self::default() }
    }

    pub(super) fn as_peer(&self) -> Option<Peer> {
        Peer::new(&self.subject, self.facts.activity, &self.profile, &self.eligible)
    }

    pub(super) fn all_parts(&self) -> impl Iterator<Item = (&Shared<Profile>, &Arc<NodeSet>)> {
        [(&self.profile, &self.eligible)].into_iter().chain(self.parts.iter().map(|it| (&it.profile, &it.eligible)))
    }

    pub fn has_pods_on(&self, node: &Text) -> bool {
        self.pods_by_node.binary_search_by(|(known, _)| known.cmp(node)).is_ok()
    }

    pub fn bound_pods(&self) -> usize {
        self.pods_by_node.iter().map(|(_, count)| *count as usize).sum()
    }

    pub(in crate::engine) fn count_by_pool(&mut self, nodes: &NodeIndex) {
        let mut counts: Vec<(&Text, u32)> = Vec::new();
        for (pool, count) in self.pods_by_node.iter().filter_map(|(node, count)| Some((nodes.pool_of(node)?, *count))) {
            match counts.iter_mut().find(|(known, _)| *known == pool) {
                Some((_, total)) => *total += count,
                None => counts.push((pool, count)),
            }
        }
        counts.sort();
        self.pods_by_pool = counts.iter().map(|(pool, count)| (Text::clone(pool), *count)).collect();
    }
}

impl View {
    /// Rebuilds a view from what was stored, working out pools and eligible nodes again.
    pub fn restore(
        time: Timestamp,
        settings: Arc<Settings>,
        cluster_wide: ClusterWide,
        nodes: Vec<Arc<Node>>,
        workloads: impl IntoIterator<Item = Workload>,
    ) -> Self {
        let nodes = Arc::new(cluster_wide.index(&NodeIndex::default(), nodes, &settings));
        let mut known: FxHashMap<Shared<Profile>, Arc<NodeSet>> = FxHashMap::default();
        let complete = |mut workload: Workload| {
            let eligible =
                known.entry(workload.profile.clone()).or_insert_with(|| workload.profile.eligible(&nodes).into());
            workload.eligible = eligible.clone();
            workload.count_by_pool(&nodes);
            (workload.subject.clone(), Arc::new(workload))
        };
        let workloads = workloads.into_iter().map(complete).collect();
        Self { time, settings, nodes, workloads, cluster_wide, ..Self::default() }
    }

    pub fn totals(&self) -> &Totals {
        self.totals.get_or_init(|| {
            let mut totals = Totals::default();
            let of_workloads = self.workloads.values().flat_map(|workload| &workload.findings);
            for finding in of_workloads.chain(self.node_findings.values().flatten()) {
                if finding.ignored.is_some() { &mut totals.ignored } else { &mut totals.findings }
                    .push(finding.clone());
            }
            for workload in self.workloads.values() {
                totals.operands.extend(workload.operand.as_ref().map(|_| workload.subject.clone()));
                totals.pod_count += workload.bound_pods() + workload.facts.unbound as usize;
                for shortage in workload.account.mentioned() {
                    *totals.shortages.entry(shortage.state).or_default() += shortage.pods as usize;
                }
                for (pool, count) in &workload.pods_by_pool {
                    *totals.pods_by_pool.entry(pool.clone()).or_default() += *count as usize;
                }
            }
            totals.findings.sort_by(|a, b| b.severity.cmp(&a.severity).then_with(|| a.cause.cmp(&b.cause)));
            totals
        })
    }

    /// Counts of bound pods by node. A node may come several times.
    pub fn pod_counts(&self) -> impl Iterator<Item = (&Text, usize)> {
        let present = self.cluster.iter().flat_map(|it| it.loads(&Text::default()).map(|(node, pods, _)| (node, pods)));
        let recorded = self.workloads.values().take_while(|_| self.cluster.is_none()).flat_map(|it| &*it.pods_by_node);
        present.chain(recorded.map(|(node, count)| (node, *count as usize)))
    }

    /// The kinds that could not be checked, in whole or in part.
    pub fn not_checked(&self) -> Vec<Text> {
        self.cluster_wide.not_checked.iter().map(|unread| unread.kind.clone()).collect()
    }
}

impl ClusterWide {
    /// Nodes that are in `earlier` keep their slots.
    pub(super) fn index(&self, earlier: &NodeIndex, nodes: Vec<Arc<Node>>, settings: &Settings) -> NodeIndex {
        let known = self.node_pools.iter().chain(&self.autoscaled).cloned();
        earlier.followed_by(nodes, &settings.pools.labels, declared_pools(settings).chain(known).collect())
    }

    /// When the next empty pool is forgotten.
    pub(super) fn forgetting(&self) -> Option<Timestamp> {
        self.autoscaled.iter().filter_map(|pool| pool.until).min()
    }
}
