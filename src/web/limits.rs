//! Limits on a request's size and time, and on how many run at once.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::Semaphore;

use super::Error;

pub const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_URL_BYTES: usize = 32 << 10;
/// Until the response's head. A download may stream for longer.
const MAX_TIME: Duration = Duration::from_secs(30);

static ADMITTED: Semaphore = Semaphore::const_new(1024);
static WORKING: Semaphore = Semaphore::const_new(64);
static COMPUTING: Semaphore = Semaphore::const_new(4);

fn busy() -> Error {
    Error::unavailable("Bayplan has too many requests at once. Try again in a moment.")
}

/// For every request, before anyone knows whose it is.
pub async fn admit(request: Request, next: Next) -> Result<Response, Error> {
    if request.uri().path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_BYTES) {
        return Err(Error::new(StatusCode::URI_TOO_LONG, format!("The URL is over {} KiB.", MAX_URL_BYTES >> 10)));
    }
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        let message = format!("The request's body is over {} KiB.", MAX_BODY_BYTES >> 10);
        return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    let _place = ADMITTED.try_acquire().map_err(|_| busy())?;
    let too_long = |_| Error::unavailable(format!("The request took over {} seconds.", MAX_TIME.as_secs()));
    tokio::time::timeout(MAX_TIME, next.run(request)).await.map_err(too_long)
}

/// For requests that may read the cluster, so that those who are not signed in take no turn from those who are.
pub async fn take_turns(request: Request, next: Next) -> Result<Response, Error> {
    let _turn = WORKING.acquire().await.map_err(|_| busy())?;
    Ok(next.run(request).await)
}

/// Runs heavy work off the threads that answer probes. It keeps its turn even if the client leaves.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    let turn = COMPUTING.acquire().await.map_err(|_| busy())?;
    let task = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    Ok(task.await.map_err(anyhow::Error::from)?)
}

#[cfg(test)]
mod tests {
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
}
