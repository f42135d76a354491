//! What some audit events come to.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::value::RawValue;

use super::forms::{Content, Form};
use super::kinds::Kinds;
use crate::engine::history::AuditEvent;

/// No export wraps an event in more layers.
const DEEPEST: u8 = 8;
const MINUTE: i64 = 60_000;

#[derive(Debug, Default)]
pub struct Batch {
    /// The writes that an entry could be credited to.
    pub events: Vec<AuditEvent>,
    /// The minutes in which any request at all was made, as milliseconds since 1970.
    pub minutes: BTreeSet<i64>,
    /// How many events there were, of any kind.
    pub read: u64,
    pub unreadable: u64,
}

impl Batch {
    /// Adds an event, or whatever wraps some. The error tells why the whole is neither, and quotes none of it.
    pub fn add(&mut self, json: &[u8], kinds: &Kinds) -> Result<(), &'static str> {
        let outcome = self.unwrap(&String::from_utf8_lossy(json), kinds, DEEPEST);
        self.unreadable += u64::from(outcome.is_err());
        outcome
    }

    fn unwrap(&mut self, json: &str, kinds: &Kinds, depth: u8) -> Result<(), &'static str> {
        const UNKNOWN: &str = "it is not an audit event, nor a list or export of them";
        let broken = |error: serde_json::Error| if error.is_data() { UNKNOWN } else { "it is not whole, valid JSON" };
        let depth = depth.checked_sub(1).ok_or(UNKNOWN)?;
        match json.trim_start().bytes().next() {
            Some(b'"') => return self.unwrap(&serde_json::from_str::<String>(json).map_err(broken)?, kinds, depth),
            Some(b'[') => {
                for item in serde_json::from_str::<Vec<&RawValue>>(json).map_err(broken)? {
                    self.unreadable += u64::from(self.unwrap(item.get(), kinds, depth).is_err());
                }
                return Ok(());
            }
            _ => {}
        }
        match serde_json::from_str::<Form>(json).map_err(broken)?.content().ok_or(UNKNOWN)? {
            Content::Wrapped(inner) => return self.unwrap(inner.get(), kinds, depth),
            Content::Nothing => {}
            Content::Request(request) => {
                self.read += 1;
                self.events.extend(request.writes(kinds));
                if request.time.duration_since(Timestamp::now()) < SignedDuration::from_mins(1) {
                    self.minutes.insert(request.time.as_millisecond().div_euclid(MINUTE) * MINUTE);
                }
            }
        }
        Ok(())
    }
}
