//! `/capacity`.

use axum::Json;

use super::list::Asked;
use crate::query::capacity::{self, Capacities};
use crate::query::{Error, Moment, Paging};
use crate::web::App;

/// How many nodes each pool can lose, which can be removed, and why each other node stays
///
/// `subject` is `Pool/name`, or a node of the pool.
#[utoipa::path(get, path = "/capacity", params(Paging), responses((status = OK, body = Capacities)))]
pub async fn capacity(app: App, Asked(paging): Asked<Paging>, moment: Moment) -> Result<Json<Capacities>, Error> {
    capacity::list(&app.service, moment, &paging).await.map(Json)
}
