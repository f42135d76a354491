//! A row of the resilience table as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use super::strings;
use crate::engine::plan::resilience::Loss;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Loss)]
pub struct LossJson {
    /// `Node/name` for a drain; `Zone/name` or `Pool/name` for an outage.
    lost: String,
    /// `blocked`, `breaks`, `uncertain` or `safe`.
    outcome: &'static str,
    summary: String,
    /// Those with a pod that would not simply move.
    workloads: Vec<String>,
    /// How many pods must go.
    pod_count: usize,
    /// How many of them would not simply move.
    troubled_pod_count: usize,
    /// The query string of the what-if that tells the rest.
    what_if: String,
}

impl From<&Loss> for LossJson {
    fn from(loss: &Loss) -> Self {
        Self {
            lost: loss.lost.to_string(),
            outcome: loss.outcome.as_str(),
            summary: loss.sentence.clone(),
            workloads: strings(&loss.workloads),
            pod_count: loss.pods,
            troubled_pod_count: loss.troubled_pods,
            what_if: what_if_query(loss),
        }
    }
}

pub fn what_if_query(loss: &Loss) -> String {
    let scenario = loss.scenario();
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(scenario.nodes.iter().map(|node| ("node", node.as_str())));
    query.extend_pairs(scenario.pools.iter().map(|pool| ("pool", pool.as_str())));
    query.extend_pairs(scenario.having.iter().map(|(key, value)| ("having", format!("{key}={value}"))));
    query.extend_pairs(scenario.action.map(|action| ("action", action.as_str()))).finish()
}
