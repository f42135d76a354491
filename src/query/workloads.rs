//! Which workloads there are, and where they run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::nodes::pool_nodes;
use super::{Error, LabelFilter, List, Moment, Paging, Search, passes};
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::{PodState, Verdict};
use crate::engine::model::{Activity, Constraints, Key, Phase, Severity, Text, kind_info, named_enum};
use crate::engine::placement::NodeSet;

named_enum! {
    pub enum WorkloadState {
        Troubled = "troubled",
        Pending = "waiting",
        ShortOfPods = "short-of-pods",
        Failing = "failing",
        RunsNowhere = "runs-nowhere",
        CannotBeRescheduled = "could-not-restart",
    }
}

impl WorkloadState {
    fn holds_for(self, workload: &Workload) -> bool {
        match self {
            Self::Troubled => worst(workload) > Some(Severity::Info),
            Self::Pending => workload.facts.unbound > 0,
            Self::ShortOfPods => workload.account.mentioned().any(|it| it.state != PodState::Failing),
            Self::Failing => workload.account.count(PodState::Failing) > 0,
            Self::RunsNowhere => runs_nowhere(workload),
            Self::CannotBeRescheduled => workload.bound_pods() > 0 && workload.eligible.is_empty(),
        }
    }
}

/// The severity of its worst finding that is not ignored.
pub fn worst(workload: &Workload) -> Option<Severity> {
    workload.findings.iter().filter(|finding| finding.ignored.is_none()).map(|finding| finding.severity).max()
}

/// A default template, or an operand at work whose pods belong to the workloads that it made.
pub fn only_steers(workload: &Workload) -> bool {
    let is_at_work = |phase| matches!(phase, Phase::Installing | Phase::Ready | Phase::Degraded | Phase::Uninstalling);
    workload.pods_by_node.is_empty()
        && workload.facts.unbound == 0
        && (kind_info(&workload.subject.kind).is_some_and(|info| info.is_config_map())
            || workload.operand.as_ref().is_some_and(|operand| is_at_work(operand.phase)))
}

pub fn is_managed_by(workload: &Workload, filter: &str) -> bool {
    workload.facts.managed_by.as_ref().is_some_and(|manager| manager.is_named_by(filter))
}

pub fn runs_nowhere(workload: &Workload) -> bool {
    let has_no_work = workload.facts.activity == Activity::Finished || is_between_runs(workload);
    workload.pods_by_node.is_empty() && !only_steers(workload) && !has_no_work
}

/// A CronJob that has no pod now, and whose next would have a node.
pub fn is_between_runs(workload: &Workload) -> bool {
    let has_pods = workload.account.unplaced() > 0 || !workload.pods_by_node.is_empty();
    workload.subject.is(crate::engine::model::Kind::CronJob) && !has_pods && !workload.eligible.is_empty()
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct WorkloadFilter {
    namespace: Option<String>,
    /// As a subject writes it, such as `Deployment`.
    kind: Option<String>,
    /// Only those with a pod on this pool.
    pool: Option<String>,
    /// Only those with a pod on this node.
    node: Option<String>,
    /// Only those that may run on this pool.
    eligible_pool: Option<String>,
    /// Only those that this policy bears on.
    policy: Option<String>,
    /// `compliant`, `lucky`, `held`, `nowhere`, `outside` or `intruder`, under `policy` or under any.
    #[param(value_type = Option<String>)]
    verdict: Option<Verdict>,
    /// `troubled` (has an error or a warning), `waiting` (has Pending pods), `short-of-pods` (those, or pods that were
    /// not created, were rejected or cannot start), `failing`, `runs-nowhere` or `could-not-restart` (runs, but has no eligible node).
    #[param(value_type = Option<String>)]
    state: Option<WorkloadState>,
    /// Only those with a pod on a node that matches this label selector, as kubectl takes it.
    #[param(value_type = Option<String>)]
    label: Option<LabelFilter>,
    /// Only those that this manages: `helm`, `argoCd`, `flux` or `owner`, alone or with a name, as in `helm/shop`.
    managed_by: Option<String>,
    /// Words to find in the kind, namespace or name.
    q: Option<String>,
    #[param(ignore, value_type = Option<String>)]
    subject: Option<Key>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Workload)]
pub struct WorkloadJson {
    subject: String,
    /// Bound, unfinished pods, Running or not.
    pods_by_pool: BTreeMap<String, u32>,
    /// Unfinished pods that have no node.
    unbound_pod_count: u32,
    /// Why wanted pods are not Running. For the past, only the pods that had no node.
    shortages: Vec<ShortageJson>,
    eligible_node_count: usize,
    /// Its own `nodeSelector`, `affinity` terms, `tolerations`, `runtimeClass` and so on.
    #[schema(value_type = Object)]
    constraints: Constraints,
    /// The Helm release, Argo CD application or owner in which a lasting change belongs.
    managed_by: Option<String>,
    /// The same, as data.
    manager: Option<ManagerJson>,
    /// The severity of its worst finding that is not ignored.
    severity: Option<&'static str>,
    /// By the policy's name.
    verdicts: BTreeMap<String, &'static str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Manager)]
pub struct ManagerJson {
    /// `helm`, `argoCd`, `flux` or `owner`.
    tool: &'static str,
    /// Of the release, application or Kustomization; an owner's is its subject.
    name: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Shortage)]
pub struct ShortageJson {
    /// `pending`, `not-created`, `rejected`, `cannot-start`, `node-not-ready`, `not-known`, `scheduling-gated`,
    /// `starting`, `failing` or `suspended`.
    state: &'static str,
    pods: u32,
    /// The `cause` of the finding that says why; null when there is none.
    cause: Option<String>,
    within_grace_period: bool,
    /// What is known beside the finding.
    detail: String,
}

impl ShortageJson {
    pub fn all(workload: &Workload) -> impl Iterator<Item = Self> {
        workload.account.shortages.iter().map(|shortage| Self {
            state: shortage.state.as_str(),
            pods: shortage.pods,
            cause: shortage.finding.and_then(|at| workload.findings.get(at)).map(|it| it.cause.to_string()),
            within_grace_period: shortage.is_within_grace,
            detail: shortage.detail.clone(),
        })
    }
}

pub fn list(moment: &Moment, filter: &WorkloadFilter, paging: &Paging) -> Result<List<WorkloadJson>, Error> {
    paging.page(
        moment,
        filter.select(&moment.view).into_iter(),
        |workload| workload.subject.clone(),
        WorkloadJson::from,
    )
}

impl WorkloadFilter {
    pub fn select<'a>(&self, view: &'a View) -> Vec<&'a Workload> {
        let eligible_on = self.eligible_pool.as_ref().map(|pool| pool_nodes(view, pool));
        let labelled = self.label.as_ref().map(|label| label.nodes(&view.nodes));
        let is_named = Search::new(self.q.as_deref()).object_matcher();
        let runs_on = |workload: &Workload, nodes: &NodeSet| {
            workload.pods_by_node.iter().filter_map(|(node, _)| view.nodes.slot(node)).any(|slot| nodes.contains(slot))
        };
        let selected = view.workloads.values().map(|workload| &**workload).filter(|workload| {
            self.takes(workload)
                && eligible_on.as_ref().is_none_or(|nodes| workload.eligible.intersects(nodes))
                && labelled.as_ref().is_none_or(|nodes| runs_on(workload, nodes))
                && is_named(&workload.subject)
        });
        selected.collect()
    }

    fn takes(&self, workload: &Workload) -> bool {
        let has_pod_on = |places: &[(Text, u32)], wanted: &Option<String>| {
            wanted.as_deref().is_none_or(|wanted| places.iter().any(|(place, _)| place == wanted))
        };
        let mut verdicts = workload.facts.verdicts.iter();
        passes(&workload.subject, self.subject.clone())
            && self.state.is_none_or(|state| state.holds_for(workload))
            && passes(&workload.subject.namespace, self.namespace.as_deref())
            && self.kind.as_ref().is_none_or(|kind| workload.subject.kind.eq_ignore_ascii_case(kind))
            && self.managed_by.as_ref().is_none_or(|filter| is_managed_by(workload, filter))
            && has_pod_on(&workload.pods_by_pool, &self.pool)
            && has_pod_on(&workload.pods_by_node, &self.node)
            && (self.policy.is_none() && self.verdict.is_none()
                || verdicts
                    .any(|(policy, verdict)| passes(policy, self.policy.as_deref()) && passes(verdict, self.verdict)))
    }
}

impl From<&Workload> for WorkloadJson {
    fn from(workload: &Workload) -> Self {
        let verdicts = workload.facts.verdicts.iter();
        Self {
            subject: workload.subject.to_string(),
            pods_by_pool: workload.pods_by_pool.iter().map(|(pool, count)| (pool.to_string(), *count)).collect(),
            unbound_pod_count: workload.facts.unbound,
            shortages: ShortageJson::all(workload).collect(),
            eligible_node_count: workload.eligible.len(),
            constraints: workload.profile.own.clone(),
            managed_by: workload.facts.managed_by.as_ref().map(ToString::to_string),
            manager: workload.facts.managed_by.as_ref().map(|it| ManagerJson { tool: it.tool(), name: it.name() }),
            severity: worst(workload).map(Severity::as_str),
            verdicts: verdicts.map(|(policy, verdict)| (policy.to_string(), verdict.as_str())).collect(),
        }
    }
}
