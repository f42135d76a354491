//! A paged list. Objects stay raw JSON, so that one that cannot be decoded spoils nothing else.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use super::api::Api;
use super::backoff::Backoff;
use super::collection::Collection;
use super::failure::Failure;
use crate::source::decode::Feed;

const PAGE_SIZE: &str = "500";
const PAGE_RETRIES: u32 = 3;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    /// May be null, but must be there: any other JSON must not pass for an empty list.
    #[serde(borrow, deserialize_with = "crate::model::or_default")]
    items: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: Option<String>,
    r#continue: Option<String>,
}

pub struct List {
    api: Api,
    collection: Collection,
    patience: Duration,
    /// The request for the next page, which runs while the last one is decoded.
    ahead: JoinSet<Result<Vec<u8>, Failure>>,
    /// The version that a watch goes on from.
    pub version: String,
}

impl List {
    pub fn start(api: &Api, feed: &Feed, collection: &Collection) -> Self {
        // The server itself gives up after a minute; only the kinds that nothing works without are worth that wait.
        let patience = Duration::from_secs(if super::is_vital(feed) { 65 } else { 20 });
        let mut list = Self {
            api: api.clone(),
            collection: collection.clone(),
            patience,
            ahead: JoinSet::new(),
            version: String::new(),
        };
        list.request("");
        list
    }

    /// Passes each object of the next page to `each`; false once there are no more pages.
    pub async fn next_page(&mut self, mut each: impl FnMut(&[u8])) -> Result<bool, Failure> {
        let Some(fetched) = self.ahead.join_next().await else { return Ok(false) };
        let bytes = fetched.map_err(|error| Failure::Network(error.to_string()))??;
        let text =
            String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let Page { metadata, items } = serde_json::from_str(&text)?;
        self.version = metadata.resource_version.unwrap_or_default();
        if let Some(token) = metadata.r#continue.filter(|token| !token.is_empty()) {
            self.request(&token);
            // Lets the request leave before this thread gets busy.
            tokio::task::yield_now().await;
        }
        items.iter().for_each(|item| each(item.get().as_bytes()));
        Ok(true)
    }

    fn request(&mut self, token: &str) {
        let url = self.collection.url(&[("limit", PAGE_SIZE), ("continue", token)]);
        let (api, patience) = (self.api.clone(), self.patience);
        self.ahead.spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                match api.bytes(&url, patience).await {
                    // Starting a long list over is the last thing that a busy server needs.
                    Err(failure) if failure.is(StatusCode::TOO_MANY_REQUESTS) && backoff.failures < PAGE_RETRIES => {
                        backoff.wait(&failure).await;
                    }
                    outcome => return outcome,
                }
            }
        });
    }
}
