//! A row of the resilience table as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use super::strings;
use crate::engine::plan::resilience::Loss;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Loss)]
pub struct LossJson {
    /// `Node/name` for a drain; `Roll/pool` for an upgrade; `Zone/name` or `Pool/name` for an outage.
    lost: String,
    /// `blocked`, `breaks`, `uncertain` or `safe`.
    outcome: &'static str,
    summary: String,
    /// Those with a pod that is not sure to run again.
    workloads: Vec<String>,
    /// How many pods must move.
    pod_count: usize,
    /// How many of them are not sure to run again.
    troubled_pod_count: usize,
    /// The query string of the what-if that tells the rest.
    what_if: String,
}

impl From<&Loss> for LossJson {
    fn from(loss: &Loss) -> Self {
        Self {
            lost: loss.lost.to_string(),
            outcome: loss.outcome.as_str(),
            summary: loss.summary.clone(),
            workloads: strings(&loss.workloads),
            pod_count: loss.pods,
            troubled_pod_count: loss.affected_pods,
            what_if: what_if_query(loss),
        }
    }
}

pub fn what_if_query(loss: &Loss) -> String {
    let proposal = &loss.proposal;
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(proposal.nodes.iter().map(|node| ("node", node.as_str())));
    query.extend_pairs(proposal.pools.iter().map(|pool| ("pool", pool.as_str())));
    query.extend_pairs(proposal.having.iter().map(|(key, value)| ("having", format!("{key}={value}"))));
    query.extend_pairs(proposal.surge.map(|surge| ("surge", surge.to_string())));
    query.extend_pairs(proposal.action.map(|action| ("action", action.as_str()))).finish()
}
