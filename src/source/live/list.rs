//! A paged list. Objects stay raw JSON, so that one that cannot be decoded spoils nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use tokio::task::JoinSet;

use super::api::{Answer, Api};
use super::backoff::Backoff;
use super::collection::{Collection, is_vital};
use super::failure::Failure;
use super::page::{Page, Position};
use crate::engine::decode::{Feed, protobuf};

const PAGE_SIZE: &str = "500";
const PAGE_RETRIES: u32 = 3;

pub struct List {
    api: Api,
    collection: Collection,
    timeout: Duration,
    protobuf: Option<&'static protobuf::Message>,
    /// Set once a page has had to be asked for again as JSON.
    needs_json: Arc<AtomicBool>,
    /// The request for the next page, which runs while the last one is passed on.
    ahead: JoinSet<Result<Answer, Failure>>,
    /// The version that a watch goes on from.
    pub version: String,
}

impl List {
    pub fn start(api: &Api, feed: &Feed, collection: &Collection) -> Self {
        // The server itself gives up after a minute; only the kinds that nothing works without are worth that wait.
        let timeout = Duration::from_secs(if is_vital(feed) { 65 } else { 20 });
        let mut list = Self {
            api: api.clone(),
            collection: collection.clone(),
            timeout,
            protobuf: protobuf::list_message(&feed.scope.kind),
            needs_json: Arc::default(),
            ahead: JoinSet::new(),
            version: String::new(),
        };
        list.request("");
        list
    }

    /// Passes each object of the next page to `each`; false once there are no more pages.
    pub async fn next_page(&mut self, mut each: impl FnMut(&[u8])) -> Result<bool, Failure> {
        let Some(opened) = self.ahead.join_next().await else { return Ok(false) };
        let (mut answer, mut page) = (opened.map_err(|error| Failure::Network(error.to_string()))??, Page::default());
        let mut has_asked = false;
        while answer.read_into(&mut page.buffer, self.timeout).await? {
            page.advance(&mut each)?;
            // The API server writes the token before the items, and can make the next page while these are decoded.
            has_asked = has_asked || page.position().is_ok_and(|position| self.go_on_from(position));
        }
        let position = page.finish(&mut each)?;
        if !has_asked {
            self.go_on_from(position);
        }
        Ok(true)
    }

    /// Returns whether there is a next page.
    fn go_on_from(&mut self, position: Position) -> bool {
        self.version = position.resource_version.unwrap_or_default();
        position.r#continue.filter(|token| !token.is_empty()).inspect(|token| self.request(token)).is_some()
    }

    fn request(&mut self, token: &str) {
        let url = self.collection.url(&[("limit", PAGE_SIZE), ("continue", token)]);
        let (api, timeout, protobuf, needs_json) =
            (self.api.clone(), self.timeout, self.protobuf, self.needs_json.clone());
        self.ahead.spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let opened = match protobuf.filter(|_| !needs_json.load(Ordering::Relaxed)) {
                    Some(message) => api.open_protobuf_list(&url, message, timeout).await,
                    None => api.open(&url, timeout).await.map(Some),
                };
                match opened {
                    // Starting a long list over is the last thing that a busy server needs.
                    Err(failure) if failure.is(StatusCode::TOO_MANY_REQUESTS) && backoff.failures < PAGE_RETRIES => {
                        backoff.wait(&failure).await;
                    }
                    Err(failure) => return Err(failure),
                    Ok(Some(answer)) => return Ok(answer),
                    Ok(None) => needs_json.store(true, Ordering::Relaxed),
                }
            }
        });
    }
}
