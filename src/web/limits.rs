//! Limits on a request's size and time, and on how many run at once.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures::future::Either;
use tokio::sync::Semaphore;

use super::{Error, Params};
use crate::store::with_read_timeout;
use crate::text::yaml;

pub const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_URL_BYTES: usize = 32 << 10;
/// Until the response's head. A download may stream for longer.
const MAX_TIME: Duration = Duration::from_secs(30);
/// The overview is drawn without history rather than wait longer for the database.
const OVERVIEW_READ_TIMEOUT: Duration = Duration::from_secs(1);

static ADMITTED: Semaphore = Semaphore::const_new(1024);

/// Requests that take turns among themselves, so that one sort cannot starve another.
struct Lane {
    working: Semaphore,
    computing: Semaphore,
}

static USUAL: Lane = Lane::new(64, 4);
/// The overview is what people open in an incident, when other requests may be stuck on the database.
static OVERVIEW: Lane = Lane::new(64, 2);
/// A write waits for its client's body, and then for the database.
static WRITES: Lane = Lane::new(128, 1);
static SCRAPES: Lane = Lane::new(8, 1);
/// What can take seconds on a large cluster.
static SLOW: Lane = Lane::new(128, 2);

tokio::task_local!(static LANE: &'static Lane);

impl Lane {
    const fn new(working: usize, computing: usize) -> Self {
        Self { working: Semaphore::const_new(working), computing: Semaphore::const_new(computing) }
    }
}

fn busy() -> Error {
    Error::unavailable("Bayplan has too many requests at once. Try again in a moment.")
}

/// Manifests may be as large as a file that `check` reads.
pub fn max_body_bytes(path: &str) -> usize {
    if path == "/api/v1/check" { yaml::MAX_BYTES } else { MAX_BODY_BYTES }
}

pub fn too_large(max_bytes: usize) -> Error {
    let limit =
        if max_bytes >> 20 > 0 { format!("{} MiB", max_bytes >> 20) } else { format!("{} KiB", max_bytes >> 10) };
    Error::new(StatusCode::PAYLOAD_TOO_LARGE, format!("The request's body is over {limit}."))
}

/// For every request, before anyone knows whose it is.
pub async fn admit(request: Request, next: Next) -> Result<Response, Error> {
    if request.uri().path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_BYTES) {
        return Err(Error::new(StatusCode::URI_TOO_LONG, format!("The URL is over {} KiB.", MAX_URL_BYTES >> 10)));
    }
    let max_bytes = max_body_bytes(request.uri().path());
    if request.body().size_hint().lower() > max_bytes as u64 {
        return Err(too_large(max_bytes));
    }
    let _place = ADMITTED.try_acquire().map_err(|_| busy())?;
    let too_long = |_| Error::unavailable(format!("The request took over {} seconds.", MAX_TIME.as_secs()));
    tokio::time::timeout(MAX_TIME, next.run(request)).await.map_err(too_long)
}

/// For requests that may read the cluster, so that those who are not signed in take no turn from those who are.
pub async fn take_turns(request: Request, next: Next) -> Result<Response, Error> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let (lane, turn) = match route.rsplit('/').next() {
        // These do not queue, or they could take every place that `admit` has.
        Some("what-if" | "compare") => (&SLOW, SLOW.working.try_acquire().ok()),
        Some("check" | "resilience" | "capacity") if !request.method().is_safe() => {
            (&SLOW, SLOW.working.try_acquire().ok())
        }
        Some("explain") => (&USUAL, USUAL.working.acquire().await.ok()),
        Some("metrics") => (&SCRAPES, SCRAPES.working.acquire().await.ok()),
        _ if !request.method().is_safe() => (&WRITES, WRITES.working.try_acquire().ok()),
        _ if matches!(route, "/" | "/fleet" | "/api/v1/status") => (&OVERVIEW, OVERVIEW.working.acquire().await.ok()),
        _ => (&USUAL, USUAL.working.acquire().await.ok()),
    };
    let _turn = turn.ok_or_else(busy)?;
    let is_live_overview = route == "/" && Params::of(request.uri()).get("at").is_none();
    let response = match is_live_overview {
        true => Either::Left(with_read_timeout(OVERVIEW_READ_TIMEOUT, next.run(request))),
        false => Either::Right(next.run(request)),
    };
    Ok(LANE.scope(lane, response).await)
}

/// Runs heavy work off the threads that answer probes. It keeps its turn even if the client leaves.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    let lane = LANE.try_with(|lane| *lane).unwrap_or(&USUAL);
    let turn = lane.computing.acquire().await.map_err(|_| busy())?;
    let task = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    Ok(task.await.map_err(anyhow::Error::from)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::Router;
    use axum::body::Body;
    use axum::middleware::from_fn;
    use axum::routing::get;
    use futures::FutureExt;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn requests_past_the_limit_are_turned_away_until_others_leave() {
        let router = Router::new().route("/slow", get(std::future::pending::<()>)).route("/", get("ok"));
        let router = router.layer(from_fn(take_turns)).layer(from_fn(admit));
        let ask = |path| Box::pin(router.clone().oneshot(Request::get(path).body(Body::empty()).unwrap()));
        let mut slow: Vec<_> = (0..1024).map(|_| ask("/slow")).collect();
        for request in &mut slow {
            tokio::task::yield_now().await;
            assert!(request.now_or_never().is_none());
        }
        assert_eq!(ask("/").await.unwrap().status(), 503);
        drop(slow);
        assert_eq!(ask("/").await.unwrap().status(), 200);
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_writes_and_pages_do_not_hold_up_the_overview() {
        let stalled = get(std::future::pending::<()>).post(std::future::pending::<()>);
        let router = Router::new().route("/stalled", stalled).route("/", get("ok")).layer(from_fn(take_turns));
        let ask = |method, path| {
            Box::pin(router.clone().oneshot(Request::builder().method(method).uri(path).body(Body::empty()).unwrap()))
        };
        let mut stalled: Vec<_> = (0..100).flat_map(|_| [ask("POST", "/stalled"), ask("GET", "/stalled")]).collect();
        for request in &mut stalled {
            tokio::task::yield_now().await;
            assert!(request.now_or_never().is_none());
        }
        let answer = tokio::time::timeout(MAX_TIME, ask("GET", "/")).await;
        assert_eq!(answer.expect("it waited behind the stalled requests").unwrap().status(), 200);
    }

    #[tokio::test]
    async fn slow_what_ifs_hold_up_neither_a_page_nor_a_scrape() {
        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let gate = Arc::new(tokio::sync::RwLock::new(()));
        let closed = gate.clone().write_owned().await;
        let slow = async move || {
            blocking(move || started.send(()).map(|()| drop(gate.blocking_read())).is_ok()).await.map(drop)
        };
        let quick = async || blocking(|| ()).await;
        let router = Router::new().route("/what-if", get(slow.clone())).route("/api/v1/what-if", get(slow));
        let router = router.route("/", get(quick)).route("/metrics", get(quick)).layer(from_fn(take_turns));
        let ask = |path| router.clone().oneshot(Request::get(path).body(Body::empty()).unwrap());
        let what_ifs =
            ["/what-if", "/api/v1/what-if"].into_iter().cycle().take(100).map(|path| tokio::spawn(ask(path)));
        let what_ifs: Vec<_> = what_ifs.collect();
        starts.recv().await;
        for path in ["/", "/metrics"] {
            let answer = tokio::time::timeout(MAX_TIME, ask(path)).await;
            assert_eq!(answer.expect("it waited behind the what-ifs").unwrap().status(), 200);
        }
        drop(closed);
        for what_if in what_ifs {
            assert_eq!(what_if.await.unwrap().unwrap().status(), 200);
        }
    }
}
