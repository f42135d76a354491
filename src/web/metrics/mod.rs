//! Prometheus metrics. They are read off the present view at each scrape, so what is gone leaves no series.

mod cluster;
mod exposition;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::exposition::{Exposition, OTHER};
use super::{Addressed, Error, Viewer, blocking};
use crate::service::Fleet;

/// The classic format, which every scraper reads.
const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const BUCKETS: [f64; 8] = [0.005, 0.01, 0.05, 0.1, 0.2, 1.0, 5.0, 30.0];

type Times = Family<[(&'static str, String); 2], Histogram, fn() -> Histogram>;

pub struct Metrics {
    requests: Times,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { requests: Times::new_with_constructor(|| Histogram::new(BUCKETS)) }
    }
}

impl Metrics {
    pub fn router(self: Arc<Self>) -> Router<Fleet> {
        let scrape = move |fleet: Viewer, only: Option<Extension<Addressed>>| async move {
            let only = only.map(|Extension(Addressed(name))| name);
            if let Some(name) = &only {
                fleet.cluster(name).await?;
            }
            let body = blocking(move || self.scrape(&fleet, only.as_deref())).await?;
            Ok::<_, Error>(([(header::CONTENT_TYPE, MEDIA_TYPE)], body.map_err(anyhow::Error::from)?))
        };
        Router::new().route("/metrics", get(scrape))
    }

    fn scrape(&self, fleet: &Viewer, only: Option<&str>) -> Result<String, std::fmt::Error> {
        let (mut exposition, mut body, mut registry) =
            (Exposition::default(), String::new(), Registry::with_prefix("bayplan"));
        exposition.family(
            "build_info",
            "The running version",
            ["version"],
            [([env!("CARGO_PKG_VERSION").to_owned()], 1)],
        );
        let watched: Vec<_> = fleet.watched().collect();
        for member in fleet.members().iter().filter(|member| only.is_none_or(|name| member.name == name)) {
            exposition.cluster = fleet.is_named().then(|| member.name.to_string());
            match watched.iter().find(|(name, _)| **name == member.name) {
                Some((_, service)) => exposition.watched(service),
                None => exposition.unwatched(member),
            }
        }
        registry.register("request_duration_seconds", "Time to answer an HTTP request", self.requests.clone());
        registry.register_collector(Box::new(exposition));
        text::encode_registry(&mut body, &registry).map(|()| body)
    }

    /// Labels by the route's pattern, never by the path, which anyone can make up.
    pub async fn time(State(metrics): State<Arc<Self>>, request: Request, next: Next) -> Response {
        let route = request.extensions().get::<MatchedPath>().map_or(OTHER, MatchedPath::as_str).to_owned();
        let start = Instant::now();
        let response = next.run(request).await;
        let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
        tracing::debug!(route, status, seconds, "answered");
        metrics.requests.get_or_create(&[("route", route), ("status", format!("{}xx", status / 100))]).observe(seconds);
        response
    }
}
