//! One watch request: the events on it, with objects left as raw JSON.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Answer, Api};
use super::collection::Collection;
use super::failure::Failure;
use crate::source::json;

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// It reads no further than the version, which comes early.
pub fn version_of(object: &[u8]) -> Option<String> {
    serde_json::from_slice(json::at(object, &["metadata", "resourceVersion"])?).ok()
}

pub enum Notice<'a> {
    /// With its resource version.
    Present(&'a [u8], Option<&'a str>),
    Deleted(&'a [u8]),
}

pub struct Stream {
    answer: Answer,
    /// What has arrived of the next line.
    unfinished: Vec<u8>,
    /// That of the last event read, bookmarks included.
    pub version: String,
}

impl Stream {
    pub async fn open(api: &Api, collection: &Collection, version: &str) -> Result<Self, Failure> {
        let url = collection.url(&[("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", version)]);
        Ok(Self { answer: api.stream(&url).await?, unfinished: Vec::new(), version: version.to_owned() })
    }

    /// Passes on the events that arrive next; false once the server has ended the watch. Events before a failure
    /// are passed on too.
    pub async fn read(&mut self, timeout: Duration, mut each: impl FnMut(Notice)) -> Result<bool, Failure> {
        let searched = self.unfinished.len();
        let is_open = self.answer.read_into(&mut self.unfinished, timeout).await?;
        let end = match memchr::memrchr(b'\n', &self.unfinished[searched..]) {
            _ if !is_open => self.unfinished.len(),
            Some(last) => searched + last + 1,
            None => return Ok(true),
        };
        let rest = self.unfinished.split_off(end);
        let lines = std::mem::replace(&mut self.unfinished, rest);
        for line in serde_json::Deserializer::from_str(&String::from_utf8_lossy(&lines)).into_iter::<Line>() {
            let line = match line {
                // Cut off in the middle of an event, which the next watch will bring again.
                Err(error) if error.is_eof() && !is_open => break,
                line => line?,
            };
            let object = line.object.get().as_bytes();
            let version = version_of(object);
            match line.r#type {
                "ADDED" | "MODIFIED" => each(Notice::Present(object, version.as_deref())),
                "DELETED" => each(Notice::Deleted(object)),
                "ERROR" => return Err(Failure::of_status(None, object, None)),
                _ => {}
            }
            if let Some(version) = version {
                self.version = version;
            }
        }
        Ok(is_open)
    }
}
