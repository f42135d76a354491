//! `/resilience`.

use axum::Json;

use super::list::Asked;
use crate::query::resilience::{self, LossFilter, Losses};
use crate::query::{Error, Moment, Paging};
use crate::web::App;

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
    resilience::list(&app.service, moment, &filter, &paging).await.map(Json)
}
