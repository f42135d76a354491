//! `/capacity`.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::list::Asked;
use crate::engine::plan::capacity::PoolCapacity;
use crate::query::capacity::PoolCapacityJson;
use crate::query::{Error, List, Moment, Paging};
use crate::web::App;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacities {
    #[serde(flatten)]
    list: List<PoolCapacityJson>,
    /// The moment of the cluster that the table is worked out from.
    #[schema(format = DateTime)]
    as_of: String,
    /// The cluster has changed since, and a new table will follow.
    behind: bool,
}

/// How many nodes each pool can lose, which can be removed, and why each other node stays
///
/// `subject` is `Pool/name`, or a node of the pool.
#[utoipa::path(get, path = "/capacity", params(Paging), responses((status = OK, body = Capacities)))]
pub async fn capacity(app: App, Asked(paging): Asked<Paging>, moment: Moment) -> Result<Json<Capacities>, Error> {
    let moment = moment.live()?;
    if moment.at.is_some() {
        return Err(Error::bad_request("at: capacity is known for the present only"));
    }
    let table = app.service.capacity()?.soon().await;
    let table = table.ok_or_else(|| Error::unavailable("Bayplan is still working this out. Try again in a moment."))?;
    let wanted = table.result.pools.iter().filter(|pool| pool.subjects().any(|subject| paging.takes(&subject)));
    let list = paging.page(&moment, wanted, |pool: &&PoolCapacity| pool.name.clone(), PoolCapacityJson::from)?;
    Ok(Json(Capacities { list, as_of: table.result.time.to_string(), behind: table.is_behind(&moment.view) }))
}
