//! `/workloads`, and the explanation of one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::list::{Asked, At, List, Listed, Paging, Standing, passes};
use super::nodes::pool_nodes;
use crate::engine::analysis::Workload;
use crate::engine::findings::Verdict;
use crate::engine::model::{Constraints, Key, Text};
use crate::query::ExplanationJson;
use crate::web::{Error, Moment, blocking};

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
    eligible_node_count: usize,
    /// Its own `nodeSelector`, `affinity` terms, `tolerations`, `runtimeClass` and so on.
    #[schema(value_type = Object)]
    constraints: Constraints,
    /// The Helm release, Argo CD application or owner in which a lasting change belongs.
    managed_by: Option<String>,
    /// The severity of its worst finding that is not ignored.
    severity: Option<&'static str>,
    /// By the policy's name.
    verdicts: BTreeMap<String, &'static str>,
}

/// Workloads and operands, by subject
#[utoipa::path(
    get, path = "/workloads", params(Paging, At, WorkloadFilter), responses((status = OK, body = List<WorkloadJson>))
)]
pub async fn workloads(
    Asked(paging): Asked<Paging>,
    Asked(filter): Asked<WorkloadFilter>,
    moment: Moment,
) -> Listed<WorkloadJson> {
    let eligible_on = filter.eligible_pool.as_ref().map(|pool| pool_nodes(&moment.view, pool));
    let all = moment.view.workloads.values().map(Arc::as_ref).filter(|workload| {
        paging.takes(&workload.subject)
            && filter.takes(workload)
            && eligible_on.as_ref().is_none_or(|nodes| workload.eligible.intersects(nodes))
    });
    paging.page(&moment, all, |workload| workload.subject.clone(), WorkloadJson::from)
}

impl WorkloadFilter {
    fn takes(&self, workload: &Workload) -> bool {
        let has_pod_on = |places: &[(Text, u32)], wanted: &Option<String>| {
            wanted.as_deref().is_none_or(|wanted| places.iter().any(|(place, _)| place == wanted))
        };
        let mut verdicts = workload.facts.verdicts.iter();
        passes(&workload.subject.namespace, self.namespace.as_deref())
            && self.kind.as_ref().is_none_or(|kind| workload.subject.kind.eq_ignore_ascii_case(kind))
            && has_pod_on(&workload.pods_by_pool, &self.pool)
            && has_pod_on(&workload.pods_by_node, &self.node)
            && (self.policy.is_none() && self.verdict.is_none()
                || verdicts
                    .any(|(policy, verdict)| passes(policy, self.policy.as_deref()) && passes(verdict, self.verdict)))
    }
}

impl From<&Workload> for WorkloadJson {
    fn from(workload: &Workload) -> Self {
        let open = workload.findings.iter().filter(|finding| finding.ignored.is_none());
        let verdicts = workload.facts.verdicts.iter();
        Self {
            subject: workload.subject.to_string(),
            pods_by_pool: workload.pods_by_pool.iter().map(|(pool, count)| (pool.to_string(), *count)).collect(),
            unbound_pod_count: workload.facts.unbound,
            eligible_node_count: workload.eligible.len(),
            constraints: workload.profile.own.clone(),
            managed_by: workload.facts.managed_by.as_ref().map(ToString::to_string),
            severity: open.map(|finding| finding.severity).max().map(|worst| worst.as_str()),
            verdicts: verdicts.map(|(policy, verdict)| (policy.to_string(), verdict.as_str())).collect(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Explained {
    #[serde(flatten)]
    explanation: ExplanationJson,
    #[serde(flatten)]
    standing: Standing,
}

/// Which nodes a workload or pod may use, and why not the others
#[utoipa::path(
    get,
    path = "/workloads/{*subject}",
    params(("subject" = String, Path, example = "Deployment/shop/web"), At),
    responses((status = OK, body = Explained))
)]
pub async fn explain(path: Path<String>, moment: Moment) -> Result<Json<Explained>, Error> {
    let subject: Key = path.parse().map_err(Error::bad_request)?;
    blocking(move || {
        let explanation = moment.view.explain(&subject).ok_or_else(|| moment.lacks("workload or pod", &subject))?;
        let explanation = ExplanationJson::new(&moment.view, &explanation);
        Ok(Json(Explained { explanation, standing: Standing::from(&moment) }))
    })
    .await?
}
