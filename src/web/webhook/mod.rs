//! The admission webhook. It only warns: whatever it is sent, and whatever goes wrong, it allows.

mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

pub use self::tls::Listener;
use crate::engine::analysis::View;
use crate::engine::decode::Decoder;
use crate::engine::findings::Finding;
use crate::engine::model::{Change, Code, Severity, kubernetes_form, words};

/// The API server takes objects of 3 MiB, and a review holds the old one and the new.
const MAX_REVIEW_BYTES: usize = 8 << 20;
const MAX_CONCURRENT_REVIEWS: usize = 32;
/// A larger review, or one of unknown size, waits for a permit before it is read, which bounds memory. Smaller reviews
/// are read at once, so that slow senders cannot keep them out.
const SMALL_REVIEW_BYTES: u64 = 64 << 10;
const MAX_CONCURRENT_LARGE_REVIEWS: usize = 4;
/// For reading a review, and again for checking it. After that the answer has no warnings.
const TIMEOUT: Duration = Duration::from_secs(2);
/// The API server cuts warnings to 256 characters, and drops those past 4096 in all.
const MAX_WARNING_CHARS: usize = 256;
const MAX_OBJECT_CHARS: usize = 64;
const MAX_WARNINGS: usize = 8;

struct Webhook {
    current: Box<dyn Fn() -> Option<Arc<View>> + Send + Sync>,
    reviews: Arc<Semaphore>,
    large_reviews: Arc<Semaphore>,
}

kubernetes_form! {
    struct Identified { request: Identity }
    struct Identity { uid: String }
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    namespace: Option<String>,
    sub_resource: Option<String>,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// `current` gives `None` until the first full view.
pub fn router(current: impl Fn() -> Option<Arc<View>> + Send + Sync + 'static) -> Router {
    let [reviews, large_reviews] =
        [MAX_CONCURRENT_REVIEWS, MAX_CONCURRENT_LARGE_REVIEWS].map(|count| Semaphore::new(count).into());
    let webhook = Webhook { current: Box::new(current), reviews, large_reviews };
    Router::new().route("/admit", post(admit)).with_state(Arc::new(webhook))
}

async fn admit(State(webhook): State<Arc<Webhook>>, body: Body) -> Json<Value> {
    let (body, permit) = timeout(TIMEOUT, webhook.read(body)).await.ok().flatten().unwrap_or_default();
    let Identified { request } = serde_json::from_slice(&body).unwrap_or_default();
    let warnings = timeout(TIMEOUT, webhook.check(body, permit)).await.ok().flatten().unwrap_or_default();
    let mut response = json!({"uid": request.uid, "allowed": true});
    if !warnings.is_empty() {
        response["warnings"] = warnings.into();
    }
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

impl Webhook {
    async fn read(&self, body: Body) -> Option<(Bytes, Option<OwnedSemaphorePermit>)> {
        let permit = match body.size_hint().upper() {
            Some(..=SMALL_REVIEW_BYTES) => None,
            _ => Some(self.large_reviews.clone().acquire_owned().await.ok()?),
        };
        Some((axum::body::to_bytes(body, MAX_REVIEW_BYTES).await.ok()?, permit))
    }

    async fn check(&self, review: Bytes, size_permit: Option<OwnedSemaphorePermit>) -> Option<Vec<String>> {
        let view = (self.current)()?;
        let permit = self.reviews.clone().acquire_owned().await.ok()?;
        let checking = tokio::task::spawn_blocking(move || {
            let _permits = (permit, size_permit);
            warnings(&view, &review)
        });
        checking.await.ok()?
    }
}

fn warnings(view: &View, review: &[u8]) -> Option<Vec<String>> {
    let Review { request } = serde_json::from_slice(review).ok()?;
    if request.sub_resource.is_some_and(|name| !name.is_empty()) {
        return None;
    }
    let object = request.object.get().as_bytes();
    let namespace = request.namespace.filter(|name| !name.is_empty());
    let decoder = Decoder::for_manifests(view.settings.clone(), namespace.as_deref().unwrap_or("default"));
    let Change::Apply(key, object) = decoder.decode(&Decoder::kind_of(object)?, object)? else { return None };
    if object.meta().is_some_and(|meta| meta.deleting) {
        return None;
    }
    let mut findings = view.review(key, object, Timestamp::now());
    // Whoever removes a selector by hand means to; it is a chart's upgrade that does so unnoticed.
    findings.retain(|it| it.severity > Severity::Info && it.ignored.is_none() && it.code != Code::ConstraintRemoved);
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    Some(findings.into_iter().take(MAX_WARNINGS).filter_map(|finding| warning(view, &finding)).collect())
}

/// In the manner of Kubernetes' own warnings. It names the object, since kubectl does not and folds equal warnings.
fn warning(view: &View, finding: &Finding) -> Option<String> {
    // Whoever may apply need not be one who may list nodes.
    let mut sentence = finding.without_node_names(&view.nodes)?.trim_end_matches('.').to_owned();
    let starts_with_plain_word = !sentence.chars().skip(1).take_while(|c| *c != ' ').any(char::is_uppercase);
    if let Some(initial) = sentence.get_mut(..1).filter(|_| starts_with_plain_word) {
        initial.make_ascii_lowercase();
    }
    let object = words::one_line(&format!("{}/{}", finding.subject.kind, finding.subject.name), MAX_OBJECT_CHARS);
    let max_chars = MAX_WARNING_CHARS - object.chars().count() - " ()".len();
    Some(format!("{} ({object})", words::one_line(&sentence, max_chars)))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::task::Poll;

    use futures::FutureExt;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn few_large_reviews_are_read_at_once_and_they_keep_no_small_one_out() {
        let (router, read) = (router(|| None), Arc::new(AtomicUsize::new(0)));
        let ask = |body| Box::pin(router.clone().oneshot(http::Request::post("/admit").body(body).unwrap()));
        let stalled = |_| {
            let read = read.clone();
            ask(Body::from_stream(futures::stream::poll_fn(move |_| {
                read.fetch_add(1, Ordering::Relaxed);
                Poll::<Option<std::io::Result<Bytes>>>::Pending
            })))
        };
        let mut large: Vec<_> = (0..50).map(stalled).collect();
        assert!(large.iter_mut().all(|request| request.now_or_never().is_none()));
        assert_eq!(read.load(Ordering::Relaxed), MAX_CONCURRENT_LARGE_REVIEWS);
        let answer = ask(Body::from(r#"{"request": {"uid": "7"}}"#)).await.unwrap();
        let answer: Value =
            serde_json::from_slice(&axum::body::to_bytes(answer.into_body(), 1000).await.unwrap()).unwrap();
        assert_eq!(answer["response"]["uid"], "7");
    }
}
