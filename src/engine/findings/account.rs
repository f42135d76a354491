//! What became of each pod that a workload wants. Wanted minus Running is the sum of its shortages, and every count
//! of pods that are not Running comes from here.

use std::sync::Arc;

use super::diagnosis::pending::lower_ordinal;
use super::diagnosis::plugin::start_events;
use super::diagnosis::rejection::Rejections;
use super::{Finding, RuleContext, Wording};
use crate::engine::model::{Activity, Code, Kind, Pod, Startup, Text, named_enum, words};

named_enum! {
    /// Why a wanted pod is not Running.
    pub enum PodState {
        /// The scheduler has not bound it.
        Pending = "pending",
        NotCreated = "not-created",
        /// A kubelet rejects each pod that is created.
        Rejected = "rejected",
        /// It is bound, and its kubelet reports a failure with its sandbox, volumes or devices.
        CannotStart = "cannot-start",
        NodeNotReady = "node-not-ready",
        NotKnown = "not-known",
        Gated = "scheduling-gated",
        Starting = "starting",
        /// It crashes or cannot pull its image, which is not placement.
        Failing = "failing",
        Suspended = "suspended",
    }
}

impl PodState {
    /// What follows `3 pods are`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::NotCreated => "not created",
            Self::Rejected => "rejected by a kubelet",
            Self::CannotStart => "stuck in ContainerCreating",
            Self::NodeNotReady => "on a NotReady node",
            Self::NotKnown => "not known to be Running",
            Self::Gated => "SchedulingGated",
            Self::Starting => "starting",
            Self::Failing => "crashing or unable to pull an image",
            Self::Suspended => "Suspended",
        }
    }

    /// `3 pods are Pending`.
    pub fn clause(self, pods: usize) -> String {
        format!("{} {} {}", words::count(pods, "pod"), words::agree(pods, "is", "are"), self.label())
    }

    /// False for a pod that has its place, or is not meant to run yet.
    pub fn is_unplaced(self) -> bool {
        !matches!(self, Self::Starting | Self::Failing | Self::Suspended)
    }

    /// The findings about a whole workload that can explain this state.
    pub fn codes(self) -> &'static [Code] {
        match self {
            Self::Pending => &[
                Code::NoMatchingNode,
                Code::TaintNotTolerated,
                Code::RolloutDeadlock,
                Code::Unschedulable,
                Code::NotAdmitted,
            ],
            Self::NotCreated => &[Code::PodsNotCreated, Code::NoMatchingNode, Code::NotAdmitted],
            Self::Gated | Self::Suspended => &[Code::NotAdmitted],
            _ => &[],
        }
    }
}

/// Pods of one workload that are not Running for the same cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortage {
    pub state: PodState,
    pub pods: u32,
    /// The position, among the workload's findings, of the one that says why.
    pub finding: Option<usize>,
    /// It may be only a passing state, so no finding is due yet.
    pub is_within_grace: bool,
    /// What is known beside the finding, in sentences. Empty only when there is a finding.
    pub detail: String,
}

impl Shortage {
    /// False for pods that have only just been bound, and for a Job that someone suspended on purpose.
    pub fn needs_mention(&self) -> bool {
        match self.state {
            PodState::Starting => !self.is_within_grace,
            PodState::Suspended => self.finding.is_some(),
            _ => true,
        }
    }

    /// `3 pods are Pending within the grace period`.
    pub fn clause(&self) -> String {
        self.state.clause(self.pods as usize) + if self.is_within_grace { " within the grace period" } else { "" }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    /// What its controllers want, or the pods that exist if those are more.
    pub wanted: u32,
    pub running: u32,
    /// In order of state.
    pub shortages: Vec<Shortage>,
}

impl Account {
    /// For a past moment, of which the record keeps only how many pods had no node.
    pub fn of_record(unbound: u32) -> Self {
        let detail = "No finding was open on it.".to_owned();
        let pending =
            Shortage { state: PodState::Pending, pods: unbound, finding: None, is_within_grace: false, detail };
        Self { wanted: unbound, running: 0, shortages: Vec::from_iter((unbound > 0).then_some(pending)) }
    }

    /// In order of state.
    pub fn mentioned(&self) -> impl Iterator<Item = &Shortage> + Clone {
        self.shortages.iter().filter(|it| it.needs_mention())
    }

    pub fn count(&self, state: PodState) -> u32 {
        self.shortages.iter().filter(|it| it.state == state).fold(0, |sum, it| sum.saturating_add(it.pods))
    }

    pub fn unplaced(&self) -> u32 {
        self.shortages.iter().filter(|it| it.state.is_unplaced()).fold(0, |sum, it| sum.saturating_add(it.pods))
    }

    pub(super) fn of(cx: &RuleContext, findings: &[Finding]) -> Self {
        let subject = cx.subject;
        if subject.is_manifest() {
            return Self::default();
        }
        // Keeps the shortage's clock running, whichever rules have asked about it.
        cx.is_shortage_overdue();
        let mut builder = Builder { cx, findings, rejections: Rejections::of(cx), account: Self::default() };
        subject.live_pods().for_each(|pod| builder.add_pod(pod));
        builder.add_absent_pods();
        builder.add_suspended_pods();
        let mut account = builder.account;
        account.shortages.sort_by_key(|it| (it.state, it.finding));
        account
    }
}

struct Builder<'a> {
    cx: &'a RuleContext<'a>,
    findings: &'a [Finding],
    rejections: Vec<Rejections>,
    account: Account,
}

impl Builder<'_> {
    /// The first pod of a shortage gives its detail.
    fn add(
        &mut self,
        state: PodState,
        pods: u32,
        finding: Option<usize>,
        is_overdue: bool,
        detail: impl FnOnce() -> String,
    ) {
        if pods == 0 {
            return;
        }
        self.account.wanted = self.account.wanted.saturating_add(pods);
        let is_within_grace = !is_overdue && finding.is_none();
        let is_alike =
            |it: &&mut Shortage| (it.state, it.finding, it.is_within_grace) == (state, finding, is_within_grace);
        match self.account.shortages.iter_mut().find(is_alike) {
            Some(known) => known.pods = known.pods.saturating_add(pods),
            None => self.account.shortages.push(Shortage { state, pods, finding, is_within_grace, detail: detail() }),
        }
    }

    fn finding_for(&self, state: PodState, pod: Option<&Pod>) -> Option<usize> {
        let by_name = pod.and_then(|pod| self.findings.iter().position(|it| it.names_pod(&pod.key.name)));
        by_name.or_else(|| {
            self.findings.iter().position(|it| match state {
                PodState::Rejected => it.code == Code::PodRejected,
                _ => it.pods.is_empty() && state.codes().contains(&it.code),
            })
        })
    }

    fn add_pod(&mut self, pod: &Arc<Pod>) {
        let cx = self.cx;
        let Some(state) = self.state_of(pod) else {
            self.account.wanted += 1;
            self.account.running += 1;
            return;
        };
        let finding = self.finding_for(state, Some(pod));
        let is_timed =
            matches!(state, PodState::Pending | PodState::Rejected | PodState::CannotStart | PodState::Starting);
        let rejection = self.rejections.first().map(Rejections::sentence).filter(|_| state == PodState::Rejected);
        self.add(state, 1, finding, !is_timed || cx.is_overdue(pod), || match finding {
            Some(_) => String::new(),
            None => rejection.unwrap_or_else(|| describe(cx, pod, state)),
        });
    }

    /// `None` for a pod that is Running.
    fn state_of(&self, pod: &Arc<Pod>) -> Option<PodState> {
        let cx = self.cx;
        if self.rejections.iter().any(|it| it.next_pods.binary_search_by(|it| it.key.cmp(&pod.key)).is_ok()) {
            return Some(PodState::Rejected);
        }
        let Some(node) = &pod.node else {
            return Some(if pod.is_waiting() { PodState::Pending } else { PodState::Gated });
        };
        let is_named = || self.findings.iter().any(|it| it.names_pod(&pod.key.name));
        // A pod that is written by hand has no status.
        let is_running = pod.running || !pod.is_admitted() && pod.startup == Startup::NotAccepted;
        Some(match pod.lacks_sandbox() && !is_running {
            true if is_named() || start_events(cx, pod).next().is_some() => PodState::CannotStart,
            _ if cx.node(node).is_some_and(|node| !node.ready) => PodState::NodeNotReady,
            _ if pod.trouble.is_some() => PodState::Failing,
            true if cx.has_lasted(pod.since, cx.settings.grace_period) => PodState::NotKnown,
            _ if is_running => return None,
            _ => PodState::Starting,
        })
    }

    fn add_absent_pods(&mut self) {
        let (cx, subject) = (self.cx, self.cx.subject);
        let mut absent = subject.absent_pods();
        if absent == 0 {
            return;
        }
        let is_overdue = cx.is_shortage_overdue();
        if let Some(first) = self.rejections.first().map(Rejections::sentence) {
            let rejected = self.rejections.iter().fold(0u32, |sum, it| sum.saturating_add(it.absent)).min(absent);
            self.add(PodState::Rejected, rejected, self.finding_for(PodState::Rejected, None), is_overdue, || first);
            absent -= rejected;
        }
        let has_status = subject.controllers().any(|(_, it)| it.counted.is_some());
        let is_listed = cx.cluster().is_listed(Kind::Pod);
        let not_created = if has_status || !is_listed { subject.missing_pods().min(absent) } else { absent };
        match lower_ordinal(cx) {
            Some(lower) => {
                let finding = self.state_of(lower).and_then(|state| self.finding_for(state, Some(lower)));
                self.add(PodState::NotCreated, not_created, finding, true, || {
                    format!("The StatefulSet creates no later pod until {} is Ready.", lower.key.name)
                });
            }
            None => {
                let finding = self.finding_for(PodState::NotCreated, None);
                let terminating = subject.pods.iter().find(|pod| pod.terminating);
                let is_paused = subject.controller.is_some_and(|own| own.rollout.paused);
                self.add(PodState::NotCreated, not_created, finding, is_overdue || is_paused, || match terminating {
                    _ if finding.is_some() => String::new(),
                    _ if is_paused => "The rollout is paused.".to_owned(),
                    Some(pod) => format!("Pod {} is still Terminating.", pod.key.name),
                    None => "No Event or condition says why.".to_owned(),
                });
            }
        }
        self.add(PodState::NotKnown, absent - not_created, None, is_overdue || !is_listed, || match is_listed {
            true => "The controller's status counts pods that Bayplan has not seen.".to_owned(),
            false => "Pods could not be listed.".to_owned(),
        });
    }

    fn add_suspended_pods(&mut self) {
        let jobs = self.cx.subject.controllers().filter(|(_, it)| it.suspended && it.activity == Activity::Idle);
        let pods = jobs.fold(0u32, |sum, (_, job)| sum.saturating_add(job.suspended_pods));
        let finding = self.finding_for(PodState::Suspended, None);
        self.add(PodState::Suspended, pods, finding, true, || "The Job has spec.suspend set.".to_owned());
    }
}

/// What is known of a pod that no finding is about.
fn describe(cx: &RuleContext, pod: &Pod, state: PodState) -> String {
    let (name, node) = (&pod.key.name, pod.node.clone().unwrap_or_default());
    let quote = |message: &Text| Wording::READER.quote(message);
    match state {
        PodState::Pending => match &pod.scheduler_message {
            Some(message) => format!("FailedScheduling on pod {name}: {}.", quote(message)),
            None => format!("The scheduler has not reported on pod {name}."),
        },
        PodState::Gated => format!("Pod {name} has the scheduling gate {}.", words::all(&pod.template.needs.gates)),
        PodState::NodeNotReady => format!("Pod {name} is on node {node}, which is NotReady."),
        PodState::Failing => {
            let reason = pod.trouble.as_ref().map(|trouble| quote(&trouble.reason)).unwrap_or_default();
            format!("Pod {name} reports {reason}. It has its node, so this is not placement.")
        }
        PodState::NotKnown if pod.startup == Startup::NotAccepted => {
            format!("The kubelet of {node} has not reported on pod {name}, and the cause is not known.")
        }
        PodState::NotKnown => {
            format!("Pod {name} has not started on {node}, and no Event says why. It may be pulling a large image.")
        }
        _ => match start_events(cx, pod).filter(|_| state == PodState::CannotStart).max_by_key(|event| event.last) {
            Some(event) => format!("{} on pod {name}: {}.", event.written_reason, quote(&event.message)),
            None => format!("Pod {name} is starting on {node}."),
        },
    }
}
