//! `/what-if`. It changes nothing in the cluster, so it is a GET with a URL that can be shared.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use crate::query::{WhatIfJson, scenario};
use crate::web::{Error, Moment, Params, blocking};

#[derive(Serialize, ToSchema)]
pub struct Prediction {
    #[serde(flatten)]
    answer: WhatIfJson,
    /// It starts from the cluster as last seen, since that is out of reach.
    stale: bool,
}

/// What a drain, an outage, an upgrade or an edit would do
///
/// `node`, `pool` and `having` add up to their union. They and the edits may repeat, or hold a comma-separated list.
#[utoipa::path(
    get,
    path = "/what-if",
    params(
        ("node" = Option<String>, Query, description = "Choose this node."),
        ("pool" = Option<String>, Query, description = "Choose the nodes of this pool."),
        ("having" = Option<String>, Query, description = "Choose the nodes that match this label selector; a repeated key takes either value."),
        ("label" = Option<String>, Query, description = "`key=value` sets a label, and `key-` removes it."),
        ("taint" = Option<String>, Query, description = "`key=value:Effect` sets a taint, and `key-` removes it."),
        ("action" = Option<String>, Query, description = "`drain`, `outage`, `remove`, `roll`, `cordon` or `uncordon`."),
        ("surge" = Option<String>, Query, description = "In a roll, how many nodes, or what percentage, are added first."),
        ("max-unavailable" = Option<String>, Query, description = "In a roll, how many, or what percentage, may be down."),
        ("workload" = Option<String>, Query, description = "Edit this workload; any part of its subject may have `*`."),
        ("policy" = Option<String>, Query, description = "Move this policy's workloads to its nodes."),
        ("replicas" = Option<u32>, Query, description = "Scale the workloads to this many replicas."),
        ("add" = Option<u32>, Query, description = "Add this many nodes."),
        ("like" = Option<String>, Query, description = "The node or pool that the new nodes are like."),
        ("size" = Option<String>, Query, description = "Their allocatable resources, as `cpu=8,memory=32Gi`."),
        ("select" = Option<String>, Query, description = "`key=value` or `key-`, in its nodeSelector."),
        ("tolerate" = Option<String>, Query, description = "`key=value:Effect`, added to its tolerations."),
        ("constraints" = Option<String>, Query, description = "JSON that replaces its constraints."),
    ),
    responses((status = OK, body = Prediction))
)]
pub async fn what_if(params: Params, moment: Moment) -> Result<impl IntoResponse, Error> {
    let moment = moment.live()?;
    let scenario = scenario::read(params.pairs()).map_err(Error::bad_request)?;
    let request = scenario::CancelOnDrop::default();
    let cancelled = request.flag();
    let stale = moment.is_stale();
    let write = move |answer: &_| serde_json::to_string(&Prediction { answer: WhatIfJson::from(answer), stale });
    let json = blocking(move || scenario::answer(&moment, &scenario, &cancelled, write)).await??;
    Ok(([(CONTENT_TYPE, "application/json")], json))
}
