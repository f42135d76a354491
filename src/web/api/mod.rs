//! `/api/v1`, and its OpenAPI document. Fields and parameters may be added, and never renamed.

mod acknowledgements;
mod capacity;
mod cluster;
mod commands;
mod history;
mod list;
mod resilience;
mod what_if;

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use utoipa::openapi::path::{Parameter, ParameterIn, PathItem};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, RefOr, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Error, Params};
use crate::service::Fleet;

/// The routes that a viewer who is limited to their namespaces may use. Every other answers them with 403.
pub const FOR_TEAMS: &[&str] = &[
    "/api/v1/status",
    "/api/v1/clusters",
    "/api/v1/pools",
    "/api/v1/nodes",
    "/api/v1/workloads",
    "/api/v1/workloads/{*subject}",
    "/api/v1/findings",
    "/api/v1/acknowledgements/{cause}",
    "/api/v1/operands",
    "/api/v1/operands/{*subject}",
    "/api/v1/history",
    "/api/v1/what-if",
    "/api/v1/explain",
    "/api/v1/check",
];

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Bayplan"), components(schemas(Error)))]
struct Document;

pub fn router() -> Router<Fleet> {
    let version_1 = OpenApiRouter::new()
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::clusters))
        .routes(routes!(cluster::pools))
        .routes(routes!(cluster::nodes))
        .routes(routes!(cluster::workloads))
        .routes(routes!(cluster::explain))
        .routes(routes!(cluster::findings))
        .routes(routes!(acknowledgements::acknowledge, acknowledgements::withdraw))
        .routes(routes!(cluster::operands))
        .routes(routes!(cluster::operand))
        .routes(routes!(cluster::policies))
        .routes(routes!(cluster::breaches))
        .routes(routes!(history::history))
        .routes(routes!(history::compare))
        .routes(routes!(resilience::resilience, commands::run_resilience))
        .routes(routes!(cluster::checkpoint))
        .routes(routes!(what_if::what_if, commands::run_what_if))
        .routes(routes!(commands::check))
        .routes(routes!(commands::run_explain))
        .routes(routes!(capacity::capacity, commands::run_capacity));
    let root = OpenApiRouter::with_openapi(<Document as utoipa::OpenApi>::openapi());
    let (router, mut document) = root.nest("/api/v1", version_1).split_for_parts();
    let known = document.paths.paths.iter().map(|(path, item)| (path.clone(), parameters(item))).collect();
    let router = router.route_layer(from_fn_with_state(Arc::new(known), refuse_unknown_parameters));
    complete(&mut document);
    router.route("/api/v1/openapi.json", get(Json(document)))
}

/// The names of the query parameters that a route's description lists.
fn parameters(item: &PathItem) -> Vec<String> {
    let operations = [&item.get, &item.post, &item.put, &item.delete].into_iter().flatten();
    let all = operations.flat_map(|operation| operation.parameters.iter().flatten());
    let name = |parameter: &RefOr<Parameter>| match parameter {
        RefOr::T(Parameter { name, parameter_in: ParameterIn::Query, .. }) => Some(name.clone()),
        _ => None,
    };
    all.filter_map(name).collect()
}

async fn refuse_unknown_parameters(
    State(known): State<Arc<HashMap<String, Vec<String>>>>,
    route: MatchedPath,
    params: Params,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    params.refuse_unknown(known.get(route.as_str()).map_or(&[], Vec::as_slice))?;
    Ok(next.run(request).await)
}

/// Adds what the layers give every route, and writes axum's wildcards as OpenAPI does.
fn complete(document: &mut utoipa::openapi::OpenApi) {
    let error = ContentBuilder::new().schema(Some(Ref::from_schema_name("Error"))).build();
    let failure = ResponseBuilder::new()
        .description("400 bad parameter, 401 no valid token, 403 no right, 404 unknown, 503 not synced yet or busy")
        .content("application/json", error)
        .build();
    for (path, mut item) in std::mem::take(&mut document.paths.paths) {
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten() {
            operation.tags = None;
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
        document.paths.paths.insert(path.replace("{*", "{"), item);
    }
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("kubernetes", token);
    document.security = Some(vec![SecurityRequirement::new("kubernetes", [""; 0]), SecurityRequirement::default()]);
}
