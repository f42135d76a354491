//! Which routes each port has, and the layers that a request passes on its way to them.

use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_request_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tower::Layer;
use tower_http::CompressionLevel;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::csrf::{CsrfLayer, ProtectionError};

use super::access::{self, Gate, Hosts};
use super::error::is_for_programs;
use super::metrics::Metrics;
use super::{Addressed, Error, address, api, limits, pages, webhook};
use crate::query::command::Runner;
use crate::service::{Fleet, Service};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A handler's own value comes first.
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Makes the router of each port.
pub struct Routers {
    fleet: Fleet,
    metrics: Arc<Metrics>,
}

impl Routers {
    pub fn new(fleet: Fleet) -> Self {
        Self { metrics: Arc::default(), fleet }
    }

    /// Each `layer` wraps the routes above it, and only those.
    pub fn dashboard(&self, hosts: Hosts, gate: Option<Gate>, commands: Runner) -> Router {
        let private = pages::router()
            .merge(api::router().layer(Extension(commands)))
            .merge(self.metrics.clone().router())
            .fallback(no_such_route)
            .layer(from_fn_with_state(self.fleet.clone(), pages::frame_errors))
            .layer(from_fn(limits::take_turns));
        let probes = probes(gate.is_none());
        let routes = access::guard(private, gate)
            .merge(pages::assets())
            .layer(CsrfLayer::new())
            .layer(DefaultBodyLimit::max(limits::MAX_BODY_BYTES))
            .layer(from_fn(limits::admit))
            .layer(from_fn_with_state(Arc::new(hosts), Hosts::check))
            .merge(probes);
        // Outside the router, since it changes the path.
        let naming = map_request_with_state(self.fleet.clone(), address::take_name);
        Router::new().fallback_service(naming.layer(self.finish(routes)))
    }

    pub fn monitoring(&self) -> Router {
        let routes = self.metrics.clone().router().fallback(no_such_route);
        let routes = routes.layer(from_fn(limits::take_turns)).layer(from_fn(limits::admit));
        self.finish(routes.merge(probes(false)))
    }

    pub fn webhook(&self) -> Router {
        let service = self.fleet.watched().next().map(|(_, service)| service);
        let routes = webhook::router(move || service.as_ref().map(Service::view).filter(|view| view.cluster.is_some()));
        routes.layer(from_fn_with_state(self.metrics.clone(), Metrics::time))
    }

    fn finish(&self, routes: Router<Fleet>) -> Router {
        routes
            .layer(CatchPanicLayer::custom(|_| Error::from(anyhow::anyhow!("a handler panicked")).into_response()))
            .layer(from_fn(present_errors))
            .layer(from_fn_with_state(self.metrics.clone(), Metrics::time))
            .layer(CompressionLayer::new().quality(CompressionLevel::Precise(3)))
            .layer(map_response(add_headers))
            .with_state(self.fleet.clone())
    }
}

/// Where people sign in, a probe tells nothing of any one cluster.
fn probes(by_cluster: bool) -> Router<Fleet> {
    let ready = move |State(fleet): State<Fleet>, addressed: Option<Extension<Addressed>>| async move {
        let is_ready = match addressed.filter(|_| by_cluster) {
            Some(Extension(Addressed(name))) => {
                fleet.service(&name).await.is_some_and(|it| it.is_ok_and(|it| it.status().ready))
            }
            None => fleet.is_ready(),
        };
        match is_ready {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the first full view of the cluster\n"),
        }
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready))
}

async fn no_such_route() -> Error {
    Error::not_found("There is nothing at this address.")
}

/// Gives every failure, those of axum and the layers too, our JSON or a page.
async fn present_errors(request: Request, next: Next) -> Response {
    let (uri, method) = (request.uri().clone(), request.method().clone());
    let has_body = !request.body().is_end_stream();
    let response = next.run(request).await;
    let status = response.status();
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let error = match response.extensions().get::<Error>() {
        Some(error) => error.clone(),
        None if !status.is_client_error() || is_page => return response,
        None if response.extensions().get::<ProtectionError>().is_some() => {
            Error::new(status, "Another site sent this request, so it is refused.")
        }
        None if status == StatusCode::METHOD_NOT_ALLOWED => {
            Error::new(status, format!("This address takes no {method}."))
        }
        None => Error::new(status, status.canonical_reason().unwrap_or("Refused")),
    };
    let (mut head, _) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    if status == StatusCode::SERVICE_UNAVAILABLE {
        head.headers.insert(header::RETRY_AFTER, HeaderValue::from_static("2"));
    }
    // A body that was left unread may end the connection, so the client must not send another request on it.
    if has_body {
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    head.headers.remove(header::CONTENT_TYPE);
    match is_for_programs(uri.path()) {
        true => (head, error).into_response(),
        false => (head, pages::error(status, &error.message)).into_response(),
    }
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
