//! `/resilience`.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::list::{Asked, List, Paging};
use crate::engine::plan::resilience::Loss;
use crate::engine::simulation::Outcome;
use crate::query::{LossJson, passes};
use crate::web::{App, Error, Moment};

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
#[serde(rename_all = "camelCase")]
pub struct Losses {
    #[serde(flatten)]
    list: List<LossJson>,
    /// The moment of the cluster that the table is worked out from.
    #[schema(format = DateTime)]
    as_of: String,
    /// The cluster has changed since, and a new table will follow.
    behind: bool,
}

/// What draining each node, upgrading each pool, and losing each zone and pool, would do; worst first
///
/// `subject` is what is lost, or a workload that its loss would harm.
#[utoipa::path(get, path = "/resilience", params(Paging, LossFilter), responses((status = OK, body = Losses)))]
pub async fn resilience(
    app: App,
    Asked(paging): Asked<Paging>,
    Asked(filter): Asked<LossFilter>,
    moment: Moment,
) -> Result<Json<Losses>, Error> {
    let moment = moment.live()?;
    if moment.at.is_some() {
        return Err(Error::bad_request("at: resilience is known for the present only"));
    }
    let table = app.service.resilience()?.soon().await;
    let table = table.ok_or_else(|| Error::unavailable("Bayplan is still working this out. Try again in a moment."))?;
    let wanted = table.result.losses.iter().filter(|loss| {
        (paging.takes(&loss.lost) || loss.workloads.iter().any(|workload| paging.takes(workload)))
            && passes(&loss.outcome, filter.outcome)
            && filter.kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(&loss.lost.kind))
    });
    let list = paging.page(&moment, wanted, |loss: &&Loss| loss.rank(), LossJson::from)?;
    Ok(Json(Losses { list, as_of: table.result.time.to_string(), behind: table.is_behind(&moment.view) }))
}
