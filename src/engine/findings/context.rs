//! The only way in which a rule reads the cluster. It notes what was read, so a rule cannot forget to say so.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::analysis::{Analysis, FormerLabels, Peer};
use super::diagnosis::lost_label::Stranded;
use super::diagnosis::pod_group::Overflow;
use super::fixes::NodeEditEffect;
use super::reads::{Answer, Question, Reads};
use super::{Finding, Fix, Nodes, Spec, SpecSource, Subject, Wording, evaluate, gather};
use crate::engine::model::{Cluster, Key, Kind, Needs, Node, Pod, Shared, Template, Text, Topic};
use crate::engine::operands::Install;
use crate::engine::placement::admission::quota::{Charges, charge};
use crate::engine::placement::{Check, ClusterState, NodeIndex, NodeSet, Owners, Profile, Proposal, admit_needs};
use crate::engine::settings::{Role, Settings};
use crate::engine::simulation::{Baseline, Change, Forecast};

const MAX_FIX_DELAY: SignedDuration = SignedDuration::from_secs(3);

pub struct RuleContext<'a> {
    pub subject: &'a Subject<'a>,
    pub settings: &'a Settings,
    pub now: Timestamp,
    analysis: &'a Analysis<'a>,
    reads: RefCell<Reads>,
    /// It evaluates a subject for the sake of another. It does not go on to a third, so two cannot wait for each other.
    is_nested: bool,
    is_shortage_overdue: OnceCell<bool>,
}

impl<'a> RuleContext<'a> {
    pub fn new(analysis: &'a Analysis<'a>, subject: &'a Subject<'a>) -> Self {
        Self {
            subject,
            settings: analysis.settings,
            now: analysis.now,
            analysis,
            reads: RefCell::default(),
            is_nested: false,
            is_shortage_overdue: OnceCell::new(),
        }
    }

    /// Without the topics, which are in the cluster's log.
    pub fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    pub(super) fn cluster(&self) -> &'a Cluster {
        self.analysis.state.cluster
    }

    /// After this, a change to any node evaluates the subject again: a rule first tries `ask` and `node`.
    pub(super) fn state(&self) -> &'a ClusterState<'a> {
        self.cluster().log.note(Topic::Nodes);
        &self.analysis.state
    }

    /// As costly as `state`.
    pub(super) fn nodes(&self) -> &'a NodeIndex {
        self.state().nodes
    }

    pub(super) fn node(&self, name: &Text) -> Option<&'a Arc<Node>> {
        self.cluster().log.note(Topic::Node(name));
        self.analysis.state.nodes.get(name)
    }

    /// A change to nodes evaluates the subject again only if it changes the answer.
    pub(super) fn ask(&self, profile: &Shared<Profile>, question: Question) -> bool {
        let answer = Answer { profile: profile.clone(), question, holds: self.analysis.answer(profile, question) };
        let answers = &mut self.reads.borrow_mut().answers;
        if !answers.contains(&answer) {
            answers.reserve_exact(1);
            answers.push(answer.clone());
        }
        answer.holds
    }

    pub(super) fn eligible(&self, profile: &Shared<Profile>) -> Arc<NodeSet> {
        self.cluster().log.note(Topic::Nodes);
        self.analysis.eligible(profile)
    }

    /// Every check on one more pod of this template.
    pub(super) fn fit(&self, key: &Key, profile: &Profile, template: &Template, leave_out: &[Arc<Pod>]) -> Vec<Check> {
        self.analysis.fit(key, profile, template, leave_out)
    }

    /// What its next pod of this template would need, after admission.
    pub(super) fn next_needs(&self, template: &Template) -> Needs {
        admit_needs(&self.analysis.state, &self.subject.key.namespace, template)
    }

    /// The nodes that hold its live pods.
    pub(super) fn occupied(&self) -> NodeSet {
        self.nodes().named(self.subject.live_pods().filter_map(|pod| pod.node.as_ref()))
    }

    /// Nothing can be said about nodes.
    pub(super) fn are_nodes_unread(&self) -> bool {
        !self.cluster().is_listed(Kind::Node) && self.nodes().nodes().is_empty()
    }

    pub(super) fn scheduled_specs(&self) -> impl Iterator<Item = &'a Spec> + Clone + use<'a> {
        self.subject.specs.iter().filter(|spec| spec.is_scheduled())
    }

    pub(super) fn is_default_template(&self) -> bool {
        self.subject.role() == Some(Role::DefaultTemplate)
    }

    /// The specs that its next pods will have.
    pub(super) fn next_specs(&self) -> impl Iterator<Item = &'a Spec> + use<'a> {
        self.subject.specs.iter().filter(|spec| spec.source != SpecSource::BoundPod)
    }

    /// `2 nodes (w1 and w2)`, for a fix: only readers are shown those.
    pub(super) fn counted(&self, set: &NodeSet) -> String {
        Wording::READER.counted(&Nodes::of(self.nodes(), set))
    }

    pub(super) fn install(&self) -> Option<Install<'a>> {
        static NO_BODY: Value = Value::Null;
        static UNCONSTRAINED: LazyLock<Profile> = LazyLock::new(Profile::default);
        let subject = self.subject;
        let adapter = subject.adapter.filter(|adapter| adapter.role == Role::Operand)?;
        let object = (&subject.key, subject.meta?, subject.resource.map_or(&NO_BODY, |resource| &resource.body));
        let profile = subject.specs.first().map_or(&*UNCONSTRAINED, |spec| &spec.profile);
        Some(Install::new(self.state(), object, adapter, profile, subject.pods.iter().chain(&subject.child_pods)))
    }

    /// Whether it is not ready, or is known to have been deleted.
    pub(super) fn is_node_lost(&self, name: &Text) -> bool {
        self.node(name).map_or_else(|| self.cluster().lacks(&Key::node(name)), |node| !node.ready)
    }

    /// A fact about the whole cluster, worked out once for all subjects.
    pub(super) fn shared_fact(&self, name: &'static str, work_out: impl FnOnce() -> bool) -> bool {
        self.analysis.facts.get(&self.cluster().log, &name, work_out)
    }

    pub(super) fn offers_fixes(&self) -> bool {
        self.analysis.peers.get().is_some()
    }

    /// Whether an unchanged finding keeps its fixes for now, so that a new fault does not wait for hundreds of them.
    pub(super) fn postpones_fixes(&self) -> bool {
        const STATE: &str = "fixes postponed";
        let Analysis { touched, retrials_left, .. } = self.analysis;
        if touched.as_ref().is_none_or(|touched| touched.contains(&self.subject.key))
            || retrials_left.replace(retrials_left.get().saturating_sub(1)) > 0
        {
            return false;
        }
        let mut earlier = self.subject.noticed.iter().flatten();
        let since = earlier.find(|(state, _)| *state == STATE).map_or(self.now, |(_, since)| *since);
        let is_postponed = !self.has_lasted(Some(since), MAX_FIX_DELAY);
        is_postponed.then(|| self.notice_from(STATE, since)).is_some()
    }

    pub(super) fn is_what_if(&self) -> bool {
        self.analysis.is_what_if
    }

    pub(super) fn peers(&self) -> &'a [Peer] {
        [Topic::Peers, Topic::Nodes].into_iter().for_each(|topic| self.cluster().log.note(topic));
        self.analysis.peers.get().map_or(&[], Vec::as_slice)
    }

    /// What an edit to nodes does to every workload, worked out once for all subjects.
    pub(super) fn node_edit(
        &self,
        proposal: &Proposal,
        work_out: impl FnOnce() -> NodeEditEffect,
    ) -> Arc<NodeEditEffect> {
        self.analysis.node_edits.get(&self.cluster().log, proposal, || work_out().into())
    }

    /// Worked out once for all subjects.
    pub(super) fn stranded(&self, label: &Text, work_out: impl FnOnce() -> Stranded) -> Arc<Stranded> {
        self.analysis.stranded.get(&self.cluster().log, label, || work_out().into())
    }

    /// Why a pod group does not fit as a whole, worked out once for all its members.
    pub(super) fn overflow_of(
        &self,
        group: &Key,
        work_out: impl FnOnce() -> Option<Arc<Overflow>>,
    ) -> Option<Arc<Overflow>> {
        self.analysis.overflows.get(&self.cluster().log, group, work_out)
    }

    fn in_context_of<T: Default>(&self, key: &Key, work: impl FnOnce(&RuleContext) -> T) -> T {
        [Topic::Workload(key), Topic::Nodes].into_iter().for_each(|topic| self.cluster().log.note(topic));
        let subject = gather(self.analysis, key, self.cluster().get(key), false);
        let nested = |subject| RuleContext { is_nested: true, ..RuleContext::new(self.analysis, subject) };
        subject.as_ref().map(|subject| work(&nested(subject))).unwrap_or_default()
    }

    /// The findings of another workload, worked out once for all subjects.
    pub(super) fn findings_of(&self, key: &Key) -> Arc<[Finding]> {
        if self.is_nested {
            return Arc::default();
        }
        let (findings, review) = self.analysis.findings.get(&self.cluster().log, key, || {
            self.in_context_of(key, |cx| {
                let findings = evaluate(cx, &[], None, &[]).findings.into();
                (findings, cx.reads.borrow().review)
            })
        });
        review.into_iter().for_each(|moment| _ = self.is_due(moment));
        findings
    }

    /// The sum over the workloads of the subject's namespace, worked out once for them all.
    pub(super) fn quota_demand_of_namespace(&self, demand: fn(&RuleContext) -> Charges) -> Charges {
        let (cluster, namespace) = (self.cluster(), &self.subject.key.namespace);
        self.analysis.quota_demands.get(&cluster.log, namespace, || {
            let owners = Owners { cluster, settings: self.settings };
            let workloads: BTreeSet<Key> =
                cluster.controllers_in(namespace).map(|key| owners.workload_of(key)).collect();
            let mut sum = Charges::new();
            for (quota, amounts) in workloads.iter().flat_map(|key| self.in_context_of(key, demand)) {
                amounts.iter().for_each(|(name, amount)| charge(&mut sum, &quota, name, *amount));
            }
            sum
        })
    }

    /// One simulation of these changes on these nodes, in which the pods are packed. It reads every pod of the cluster,
    /// unless `nodes` is a sample.
    pub(super) fn simulate(&self, nodes: &NodeIndex, changes: &[Change]) -> Forecast {
        self.simulate_with(nodes, changes, &[])
    }

    /// As `simulate`, with Pending pods that compete for the nodes. Nominated ones always do.
    pub(super) fn simulate_with(&self, nodes: &NodeIndex, changes: &[Change], pending: &[&Arc<Pod>]) -> Forecast {
        let (cluster, settings) = (self.state().cluster, self.settings);
        let is_here = |pod: &&Arc<Pod>| pod.nominated.as_ref().is_some_and(|node| nodes.slot(node).is_some());
        let pending = cluster.nominated_pods().filter(is_here).chain(pending.iter().copied()).cloned().collect();
        let baseline = Baseline::for_rule(self.state().edited(cluster, nodes), settings, pending);
        baseline.after(changes, |simulator| simulator.best_case())
    }

    /// The labels that nodes lost before Bayplan was last started.
    pub(super) fn labels_lost_earlier(&self) -> &'a FormerLabels {
        &self.analysis.labels_lost_earlier
    }

    /// Fixes to another workload, worked out once for all subjects that give the same `purpose`.
    pub(super) fn fixes_of(
        &self,
        key: &Key,
        purpose: String,
        build: impl FnOnce(&RuleContext, &Spec) -> Vec<Option<Fix>>,
    ) -> Vec<Fix> {
        if self.is_nested || !self.offers_fixes() {
            return Vec::new();
        }
        self.analysis.fixes.get(&self.cluster().log, &(key.clone(), purpose), || {
            self.in_context_of(key, |cx| {
                cx.subject.specs.first().map(|spec| build(cx, spec)).into_iter().flatten().flatten().collect()
            })
        })
    }

    /// Whether the workload has been without some pod for the grace period, with no pod starting meanwhile. The
    /// workload is timed and not the pod, so pods that keep being replaced do not restart the clock.
    pub(super) fn is_shortage_overdue(&self) -> bool {
        *self.is_shortage_overdue.get_or_init(|| {
            let pods = self.subject.live_pods();
            let is_ordered = self.subject.controller.is_some_and(|own| own.rollout.ordered);
            let waits_for_ordinal = is_ordered && pods.clone().any(|pod| !pod.ready);
            let is_short = pods.clone().any(|pod| pod.is_waiting() || pod.lacks_sandbox())
                || !waits_for_ordinal && self.subject.absent_pods() > 0;
            if !is_short {
                return false;
            }
            let started = pods.filter(|pod| pod.node.is_some() && !pod.lacks_sandbox()).filter_map(|pod| pod.since);
            let since = self.first_seen("short", self.now);
            self.has_lasted(Some(started.fold(since, Timestamp::max)), self.settings.grace_period)
        })
    }

    /// Whether this pod, or the shortage that it is part of, has lasted the grace period.
    pub(super) fn is_overdue(&self, pod: &Pod) -> bool {
        self.has_lasted(pod.since, self.settings.grace_period) || self.is_shortage_overdue()
    }

    /// Says that the subject is in a state that the cluster gives no date for. Returns since when it has been so without
    /// a break; `None` when it already was at the first look.
    pub(super) fn notice(&self, state: &'static str) -> Option<Timestamp> {
        Some(self.first_seen(state, Timestamp::MIN)).filter(|since| *since != Timestamp::MIN)
    }

    /// Whether the subject was in this state when it was last evaluated.
    pub(super) fn was_noticed(&self, state: &'static str) -> bool {
        self.subject.noticed.iter().flatten().any(|(known, _)| *known == state)
    }

    fn first_seen(&self, state: &'static str, at_first_look: Timestamp) -> Timestamp {
        self.notice_from(state, if self.subject.noticed.is_some() { self.now } else { at_first_look })
    }

    /// As `notice`, for a state that began at `start` unless the subject was in it already.
    pub(super) fn notice_from(&self, state: &'static str, start: Timestamp) -> Timestamp {
        let mut earlier = self.subject.noticed.iter().flatten();
        let since = earlier.find(|(known, _)| *known == state).map_or(start, |(_, since)| *since);
        let noticed = &mut self.reads.borrow_mut().noticed;
        if !noticed.contains(&(state, since)) {
            noticed.push((state, since));
        }
        since
    }

    /// Whether the moment has come. If not, the subject is evaluated again then.
    pub(super) fn is_due(&self, moment: Timestamp) -> bool {
        if moment > self.now {
            let review = &mut self.reads.borrow_mut().review;
            *review = Some(review.map_or(moment, |known| known.min(moment)));
        }
        moment <= self.now
    }

    /// What has no timestamp has lasted for ever.
    pub(super) fn has_lasted(&self, since: Option<Timestamp>, length: SignedDuration) -> bool {
        since.is_none_or(|since| since.checked_add(length).is_ok_and(|moment| self.is_due(moment)))
    }
}
