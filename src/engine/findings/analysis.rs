//! What the rules share within one analysis.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::diagnosis::lost_label::Stranded;
use super::diagnosis::pod_group::Overflow;
use super::fixes::NodeEditEffect;
use super::reads::Question;
use super::{Finding, Fix};
use crate::engine::model::{Activity, Key, Labels, Memo, Pod, Shared, Template, Text};
use crate::engine::placement::admission::quota::Charges;
use crate::engine::placement::{Candidate, Check, ClusterState, NodeSet, Profile, Proposal, admit_needs};
use crate::engine::settings::Settings;

/// The larger the cluster, the more each fix costs to simulate, and the more often something that it read changes.
const RETRIALS_TIMES_NODES: usize = 10_000;
const MIN_RETRIALS: usize = 8;

/// Another workload, which a change to nodes could affect because it has constraints.
#[derive(PartialEq)]
pub struct Peer {
    pub subject: Key,
    pub profile: Shared<Profile>,
    pub eligible: Arc<NodeSet>,
}

impl Peer {
    pub fn new(subject: &Key, activity: Activity, profile: &Shared<Profile>, eligible: &Arc<NodeSet>) -> Option<Self> {
        let peer = || Self { subject: subject.clone(), profile: profile.clone(), eligible: eligible.clone() };
        (activity != Activity::Finished && **profile != Profile::default()).then(peer)
    }
}

/// By node, labels that it no longer has.
pub type FormerLabels = Arc<BTreeMap<Text, Labels>>;

pub struct Analysis<'a> {
    pub state: ClusterState<'a>,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// Every active workload. Fixes are offered only once this is set.
    pub peers: OnceCell<Vec<Peer>>,
    /// A what-if tells only of the findings that are new, so the rest is not brought up to date.
    pub is_what_if: bool,
    /// The subjects whose own objects have changed. `None` when no fix need wait: at a fresh start, or if only time has passed.
    pub touched: Option<BTreeSet<Key>>,
    /// For how many other findings the fixes may be simulated again at once.
    pub(super) retrials_left: Cell<usize>,
    pub labels_lost_earlier: FormerLabels,
    pub(super) quota_demands: Memo<Text, Charges>,
    pub(super) overflows: Memo<Key, Option<Arc<Overflow>>>,
    eligible: Memo<Shared<Profile>, Arc<NodeSet>>,
    answers: Memo<(Shared<Profile>, usize), bool>,
    pub(super) facts: Memo<&'static str, bool>,
    pub(super) stranded: Memo<Text, Arc<Stranded>>,
    pub(super) findings: Memo<Key, (Arc<[Finding]>, Option<Timestamp>)>,
    pub(super) fixes: Memo<(Key, String), Vec<Fix>>,
    about_to_be_rejected: Memo<(), Arc<[Arc<Pod>]>>,
    pub(super) node_edits: Memo<Proposal, Arc<NodeEditEffect>>,
}

impl<'a> Analysis<'a> {
    pub fn new(state: ClusterState<'a>, settings: &'a Settings, now: Timestamp) -> Self {
        let (eligible, answers, facts, stranded, findings, fixes, about_to_be_rejected, node_edits) =
            Default::default();
        let (peers, is_what_if) = (OnceCell::new(), false);
        let retrials_left = Cell::new((RETRIALS_TIMES_NODES / state.nodes.nodes().len().max(1)).max(MIN_RETRIALS));
        Self {
            state,
            settings,
            now,
            peers,
            is_what_if,
            touched: None,
            retrials_left,
            labels_lost_earlier: FormerLabels::default(),
            quota_demands: Memo::default(),
            overflows: Memo::default(),
            eligible,
            answers,
            facts,
            stranded,
            findings,
            fixes,
            about_to_be_rejected,
            node_edits,
        }
    }

    pub fn eligible(&self, profile: &Shared<Profile>) -> Arc<NodeSet> {
        self.eligible.get(&self.state.cluster.log, profile, || profile.eligible(self.state.nodes).into())
    }

    /// Asked once for all who share the profile.
    pub fn answer(&self, profile: &Shared<Profile>, question: Question) -> bool {
        let key = (profile.clone(), question as usize);
        self.answers.get(&self.state.cluster.log, &key, || question(profile, self.state.nodes))
    }

    /// These come and go many times a second, and must not decide whether another pod fits.
    fn about_to_be_rejected(&self) -> Arc<[Arc<Pod>]> {
        let cluster = self.state.cluster;
        self.about_to_be_rejected.get(&cluster.log, &(), || {
            let pods = cluster.owners_of_rejected_pods().flat_map(|owner| cluster.pods_owned_by(owner));
            pods.filter(|pod| cluster.is_about_to_be_rejected(pod)).cloned().collect()
        })
    }

    /// Every check on one more pod of this template. A waiting pod that `key` names does not compete with itself.
    pub fn fit(&self, key: &Key, profile: &Profile, template: &Template, leave_out: &[Arc<Pod>]) -> Vec<Check> {
        let needs = admit_needs(&self.state, &key.namespace, template);
        let itself = self.state.cluster.nominated_pods().find(|pod| pod.key == *key && leave_out.is_empty());
        let leave_out = itself.map_or(leave_out, std::slice::from_ref);
        let doomed = self.about_to_be_rejected();
        let doomed = doomed.iter().filter(|pod| leave_out.binary_search_by(|it| it.key.cmp(&pod.key)).is_err());
        let leave_out = &leave_out.iter().chain(doomed).cloned().collect::<Vec<_>>();
        self.state.fit(&Candidate {
            namespace: &key.namespace,
            labels: &template.labels,
            profile,
            needs: &needs,
            leave_out,
        })
    }
}
