//! The resilience table: its filter and its JSON.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::background_table::{self, TableAge};
use super::{Error, List, Moment, Paging, Reader, passes, strings};
use crate::engine::plan::resilience::Loss;
use crate::engine::simulation::Outcome;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LossFilter {
    /// `blocked`, `breaks`, `uncertain` or `safe`.
    #[param(value_type = Option<String>)]
    outcome: Option<Outcome>,
    /// `Node`, `Roll`, `Zone` or `Pool`.
    kind: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Losses {
    #[serde(flatten)]
    list: List<LossJson>,
    #[serde(flatten)]
    age: TableAge,
}

pub async fn list(reader: &Reader, moment: Moment, filter: &LossFilter, paging: &Paging) -> Result<Losses, Error> {
    let (moment, table) = background_table::latest(reader, moment, Reader::resilience).await?;
    let wanted = table.result.losses.iter().filter(|loss| {
        (paging.takes(&loss.lost) || loss.workloads.iter().any(|workload| paging.takes(workload)))
            && passes(&loss.outcome, filter.outcome)
            && filter.kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(&loss.lost.kind))
    });
    let list = paging.page(&moment, wanted, |loss: &&Loss| loss.rank(), LossJson::from)?;
    Ok(Losses { list, age: TableAge { as_of: table.result.time.to_string(), behind: table.is_behind(&moment.view) } })
}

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
            what_if: loss.proposal.query_string(),
        }
    }
}
