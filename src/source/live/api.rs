//! Requests to the API server, each with a deadline. kube supplies the transport and the credentials.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::failure::Failure;
use crate::engine::decode::protobuf;

/// For small requests.
pub const PROMPTLY: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 1 << 30;
const JSON: &str = "application/json, */*";

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    last_heard: Arc<Mutex<Instant>>,
}

/// An answer whose body is still arriving.
pub struct Answer {
    body: Body,
    /// `None` for an error, which a proxy in front of a dead server gives just as well.
    last_heard: Option<Arc<Mutex<Instant>>>,
    is_protobuf: bool,
}

impl Api {
    pub async fn new(connection: &Connection) -> Result<Self, Failure> {
        Ok(Self { client: connection.client().await?, last_heard: Arc::new(Mutex::new(Instant::now())) })
    }

    /// When the server last showed, on any request, that it is at work.
    pub fn last_heard(&self) -> Instant {
        *self.last_heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        Ok(serde_json::from_slice(&self.bytes(path, PROMPTLY).await?)?)
    }

    /// Gives up after `timeout` with nothing arriving, however long the whole takes.
    pub async fn bytes(&self, path: &str, timeout: Duration) -> Result<Vec<u8>, Failure> {
        self.open(path, timeout).await?.whole(timeout).await
    }

    pub async fn open(&self, path: &str, timeout: Duration) -> Result<Answer, Failure> {
        self.send(Request::get(path), JSON, timeout).await
    }

    /// As `open`, and quicker. `None` if the page has to be asked for as JSON.
    pub async fn open_protobuf_list(
        &self,
        path: &str,
        message: &protobuf::Message,
        timeout: Duration,
    ) -> Result<Option<Answer>, Failure> {
        let answer = self.send(Request::get(path), &format!("{}, {JSON}", protobuf::MEDIA_TYPE), timeout).await?;
        if !answer.is_protobuf {
            return Ok(Some(answer));
        }
        let json = protobuf::list(&answer.whole(timeout).await?, message);
        Ok(json.map(|json| Answer { body: json.into(), last_heard: None, is_protobuf: false }))
    }

    pub async fn stream(&self, path: &str) -> Result<Answer, Failure> {
        // A compressor would hold events back.
        self.send(Request::get(path).header(header::ACCEPT_ENCODING, "identity"), JSON, PROMPTLY).await
    }

    async fn send(&self, request: http::request::Builder, accept: &str, timeout: Duration) -> Result<Answer, Failure> {
        let request = request.header(header::ACCEPT, accept).body(Body::empty());
        let request = request.map_err(|error| Failure::Garbled(error.to_string()))?;
        let (head, body) = within(timeout, self.client.send(request)).await?.into_parts();
        let is_at_work = head.status.is_success() || head.status == StatusCode::TOO_MANY_REQUESTS;
        let is_protobuf = head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == protobuf::MEDIA_TYPE);
        let answer = Answer { body, last_heard: is_at_work.then(|| self.last_heard.clone()), is_protobuf };
        if head.status.is_success() {
            return Ok(answer);
        }
        let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = answer.whole(timeout).await.unwrap_or_default();
        Err(Failure::of_status(Some(head.status.as_u16()), &protobuf::status(&body).unwrap_or(body), retry_after))
    }

    /// The uid of `kube-system`, by which a cluster is known; `None` if we may not read it.
    pub async fn cluster_uid(&self) -> Result<Option<String>, Failure> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            uid: Option<String>,
        }
        #[derive(Deserialize)]
        struct List {
            items: Vec<Namespace>,
        }
        let found = match self.json::<Namespace>("/api/v1/namespaces/kube-system").await {
            // A role may have `list` without `get`.
            Err(failure) if failure.is(StatusCode::FORBIDDEN) => {
                let list = self.json::<List>("/api/v1/namespaces?fieldSelector=metadata.name%3Dkube-system").await;
                list.map(|mut list| list.items.pop())
            }
            got => got.map(Some),
        };
        match found {
            Ok(namespace) => Ok(namespace.and_then(|namespace| namespace.metadata.uid)),
            Err(failure) if failure.is(StatusCode::FORBIDDEN) || failure.is(StatusCode::NOT_FOUND) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// A server that is starting denies that custom kinds and rights exist. One that stays unready, over some check
    /// that does not concern us, is used all the same.
    pub async fn wait_until_started(&self) -> Result<(), Failure> {
        for _ in 0..16 {
            match self.bytes("/readyz", PROMPTLY).await {
                Err(Failure::Refused { code: 500, .. }) => tokio::time::sleep(Duration::from_millis(500)).await,
                Ok(_) | Err(Failure::Refused { .. }) => break,
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }
}

impl Answer {
    /// Appends the next piece of the body, or returns false at its end. Nothing is lost if this is cancelled.
    pub async fn read_into(&mut self, buffer: &mut Vec<u8>, timeout: Duration) -> Result<bool, Failure> {
        let Some(frame) = within(timeout, async { self.body.frame().await.transpose() }).await? else {
            return Ok(false);
        };
        if let Some(last_heard) = &self.last_heard {
            *last_heard.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        }
        buffer.extend_from_slice(frame.data_ref().map_or(&[][..], |data| data));
        if buffer.len() > LARGEST_ANSWER {
            return Err(Failure::Garbled("it is over 1 GiB long".to_owned()));
        }
        Ok(true)
    }

    async fn whole(mut self, timeout: Duration) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while self.read_into(&mut bytes, timeout).await? {}
        Ok(bytes)
    }
}

async fn within<T>(timeout: Duration, work: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let outcome = tokio::time::timeout(timeout, work).await.map_err(|_| Failure::Silence(timeout))?;
    outcome.map_err(|error| Failure::of_transport(&error))
}
