//! The routes that describe a cluster as it is or was. Each hands its parameters to `query`.

use axum::Json;
use axum::extract::Path;

use super::list::{Asked, At, Listed};
use crate::query::clusters::{self, ClusterJson};
use crate::query::explanation::Explained;
use crate::query::findings::{self, FindingFilter};
use crate::query::nodes::{self, NodeFilter, NodeJson, PoolJson};
use crate::query::operands::{self, OperandFilter, OperandJson, OperandLife};
use crate::query::policies::{self, BreachJson, PolicyJson};
use crate::query::status::{self, StatusJson};
use crate::query::workloads::{self, WorkloadFilter, WorkloadJson};
use crate::query::{Error, FindingJson, List, Moment, Paging, Params, Viewer};
use crate::web::{App, blocking};

/// Open findings, worst first, with those of one cause together
#[utoipa::path(
    get, path = "/findings", params(Paging, At, FindingFilter), responses((status = OK, body = List<FindingJson>))
)]
pub async fn findings(
    app: App,
    Asked(paging): Asked<Paging>,
    Asked(filter): Asked<FindingFilter>,
    moment: Moment,
) -> Listed<FindingJson> {
    blocking(move || findings::list(&app.service, &moment, &filter, &paging)).await?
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
    blocking(move || workloads::list(&moment, &filter, &paging)).await?
}

/// Which nodes a workload or pod may use, and why not the others
#[utoipa::path(
    get,
    path = "/workloads/{*subject}",
    params(("subject" = String, Path, example = "Deployment/shop/web"), At),
    responses((status = OK, body = Explained))
)]
pub async fn explain(path: Path<String>, moment: Moment) -> Result<Json<Explained>, Error> {
    let subject = path.parse().map_err(Error::bad_request)?;
    blocking(move || Explained::new(&moment, &subject).map(Json)).await?
}

/// Node pools, by name
///
/// `subject` takes `Pool/NAME`, a node, or a workload, which gives the pools that it runs on.
#[utoipa::path(get, path = "/pools", params(Paging, At), responses((status = OK, body = List<PoolJson>)))]
pub async fn pools(Asked(paging): Asked<Paging>, moment: Moment) -> Listed<PoolJson> {
    nodes::pools(&moment, &paging)
}

/// Nodes, by name
///
/// `subject` takes a node, `Pool/NAME`, or a workload, which gives the nodes that it runs on.
#[utoipa::path(get, path = "/nodes", params(Paging, At, NodeFilter), responses((status = OK, body = List<NodeJson>)))]
pub async fn nodes(Asked(paging): Asked<Paging>, Asked(filter): Asked<NodeFilter>, moment: Moment) -> Listed<NodeJson> {
    nodes::list(&moment, &filter, &paging)
}

/// Operands and their install state, by subject
#[utoipa::path(
    get, path = "/operands", params(Paging, At, OperandFilter), responses((status = OK, body = List<OperandJson>))
)]
pub async fn operands(
    Asked(paging): Asked<Paging>,
    Asked(filter): Asked<OperandFilter>,
    moment: Moment,
) -> Listed<OperandJson> {
    operands::list(&moment, &filter, &paging)
}

/// One operand, with its phases over time and each node's stage
#[utoipa::path(
    get,
    path = "/operands/{*subject}",
    params(("subject" = String, Path, example = "CcRuntime/sample"), At),
    responses((status = OK, body = OperandLife))
)]
pub async fn operand(app: App, path: Path<String>, moment: Moment) -> Result<Json<OperandLife>, Error> {
    operands::life(&app.service, &moment, path.parse().map_err(Error::bad_request)?).await.map(Json)
}

/// The settings' policies and how they stand, by name
#[utoipa::path(get, path = "/policies", params(Paging, At), responses((status = OK, body = List<PolicyJson>)))]
pub async fn policies(Asked(paging): Asked<Paging>, moment: Moment) -> Listed<PolicyJson> {
    policies::list(&moment, &paging)
}

/// From when to when each workload broke a policy, newest first
#[utoipa::path(
    get,
    path = "/policies/{name}/breaches",
    params(("name" = String, Path), Paging, At),
    responses((status = OK, body = List<BreachJson>))
)]
pub async fn breaches(
    app: App,
    name: Path<String>,
    Asked(paging): Asked<Paging>,
    moment: Moment,
) -> Listed<BreachJson> {
    policies::breaches(&app.service, &moment, &name, &paging).await
}

/// How Bayplan is doing, and how large the cluster is
#[utoipa::path(get, path = "/status", params(At), responses((status = OK, body = StatusJson)))]
pub async fn status(app: App, params: Params) -> Result<Json<StatusJson>, Error> {
    Ok(Json(status::of(&app.service, Moment::of(&app.service, params.time("at")?).await?)))
}

/// The clusters that you may see
#[utoipa::path(get, path = "/clusters", params(Paging), responses((status = OK, body = List<ClusterJson>)))]
pub async fn clusters(viewer: Viewer, Asked(paging): Asked<Paging>) -> Listed<ClusterJson> {
    blocking(move || clusters::list(&viewer, &paging)).await?
}

/// The record's latest signed checkpoint, to be kept elsewhere for `bayplan verify`
#[utoipa::path(get, path = "/checkpoint", responses((status = OK, body = String, content_type = "text/plain")))]
pub async fn checkpoint(app: App) -> Result<String, Error> {
    app.service.checkpoint()
}
