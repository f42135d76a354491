//! Keeps one feed up to date: list, then watch from where the list or the last watch ended.
//!
//! kube's `watcher` will not do: it hides bookmarks and reconnections, so nobody could say whether the view is stale,
//! its lists have no deadline, and one undecodable object fails a whole list.

use std::time::{Duration, Instant};

use futures::FutureExt;
use http::StatusCode;

use super::backoff::Backoff;
use super::collection::{Collection, is_vital, may_be_unserved};
use super::failure::Failure;
use super::link::Link;
use super::list::List;
use super::status::Status;
use super::stream::{Notice, Stream, version_of};
use crate::engine::decode::{Decoder, Feed};
use crate::engine::model::{Change, Key, Kind, Text, kind_info};

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(4);
const FAILURES_BEFORE_HOLE: u32 = 4;
/// A resumed watch has caught up when it pauses for this long, or at the latest after `MAX_CATCH_UP`.
const PAUSE: Duration = Duration::from_millis(250);
const MAX_CATCH_UP: Duration = Duration::from_secs(2);
/// A watch that lasts this long was sound, however it ends.
const SOUND_WATCH: Duration = Duration::from_secs(5);

/// It may be cancelled at any await and run again in the next session: its fields say only what the service was sent.
pub struct Follower {
    pub feed: Feed,
    decoder: Decoder,
    /// `None` until discovery has found it.
    collection: Option<Collection>,
    /// Where a watch goes on from; `None` when a list is needed.
    version: Option<String>,
    /// What the last list found. It is sent once the watch is open, so that a kind that can be listed but not
    /// watched stays a hole.
    listed: Option<Vec<Key>>,
    was_served: bool,
    is_hole: bool,
}

impl Follower {
    pub fn new(feed: Feed, decoder: Decoder) -> Self {
        let collection = Collection::built_in(&feed);
        Self { feed, decoder, collection, version: None, listed: None, was_served: false, is_hole: false }
    }

    pub fn fall_behind(&self, status: &mut Status, trouble: Option<String>) {
        if !self.is_hole {
            status.fall_behind(&self.feed.scope, is_vital(&self.feed), trouble, Instant::now());
        }
    }

    /// Never returns.
    pub async fn run(&mut self, link: &Link<'_>) {
        if let Some(version) = &self.version
            && link.is_behind(version).boxed().await
        {
            self.version = None;
        }
        let mut backoff = Backoff::default();
        loop {
            let Err(failure) = self.follow(link, &mut backoff).await else { continue };
            tracing::debug!(kind = %self.feed.scope.kind, %failure, "a list or watch failed");
            if may_be_unserved(&self.feed, &failure) {
                self.collection = None;
            }
            // Garbage would come again on a resumed watch.
            if failure.needs_new_list() || self.collection.is_none() || matches!(failure, Failure::Garbled(_)) {
                self.version = None;
            }
            if !self.is_hole {
                self.report_failure(link, &failure, backoff.failures + 1).await;
            }
            backoff.wait(&failure).await;
        }
    }

    async fn report_failure(&mut self, link: &Link<'_>, failure: &Failure, failures: u32) {
        let trouble = failure.explain(&link.sender.server, Some(&self.feed));
        link.sender.report(|status| self.fall_behind(status, Some(trouble.clone()))).await;
        // An outage is the session's affair, not a hole in this kind.
        link.confirm().await;
        let is_hole = match failure {
            // A server that has just started forbids everything for a moment.
            _ if failure.is(StatusCode::FORBIDDEN) => !self.was_served || failures >= FAILURES_BEFORE_HOLE,
            _ if is_vital(&self.feed) => false,
            Failure::Silence(_) => !self.was_served || failures > 1,
            _ => failures >= FAILURES_BEFORE_HOLE,
        };
        if is_hole {
            link.sender.send(vec![Change::Unlisted(self.feed.scope.clone(), failure.to_string().into())]).await;
            tracing::warn!("{trouble}");
            if self.listed.is_none() {
                self.version = None;
            }
            link.sender.report(|status| status.settle(&self.feed.scope)).await;
            self.is_hole = true;
        }
    }

    /// Runs until one watch ends. The steps before the watch are boxed, so that it does not hold their memory.
    async fn follow(&mut self, link: &Link<'_>, backoff: &mut Backoff) -> Result<(), Failure> {
        let collection = match self.collection.clone() {
            Some(known) => known,
            None => self.discover(link, backoff).boxed().await?,
        };
        self.collection = Some(collection.clone());
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list(link, &collection).boxed().await?,
        };

        let mut stream = Stream::open(&link.api, &collection, &version).boxed().await?;
        let opened = Instant::now();
        link.confirm().await;
        let outcome = self.watch(link, &mut stream).await;
        if opened.elapsed() >= SOUND_WATCH || stream.version != version {
            *backoff = Backoff::default();
        }
        outcome?;
        link.sender.report(|status| self.fall_behind(status, None)).await;
        if opened.elapsed() < SOUND_WATCH {
            // Not a failure, yet a server that ends every watch at once must not be asked in a tight loop.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1000))).await;
        }
        Ok(())
    }

    /// Waits for the kind to be served.
    async fn discover(&mut self, link: &Link<'_>, backoff: &mut Backoff) -> Result<Collection, Failure> {
        // Discovery lags behind a change of version, so a kind that was there must be missing twice.
        let mut looks_left = if self.was_served { 2u8 } else { 1 };
        loop {
            let age = if self.was_served { Duration::ZERO } else { DISCOVERY_INTERVAL / 2 };
            if let Some(found) = Collection::discover(&link.api, &*link.groups(age).await?, &self.feed).await? {
                return Ok(found);
            }
            if looks_left == 1 {
                link.confirm().await;
                self.listed = Some(Vec::new());
                self.settle(link).await;
                self.was_served = false;
            }
            looks_left = looks_left.saturating_sub(1);
            *backoff = Backoff::default();
            tokio::time::sleep(DISCOVERY_INTERVAL).await;
        }
    }

    async fn list(&mut self, link: &Link<'_>, collection: &Collection) -> Result<String, Failure> {
        self.listed = None;
        let mut list = List::start(&link.api, &self.feed, collection);
        let mut present = Vec::new();
        loop {
            let mut changes = Vec::new();
            if !list.next_page(|json| changes.extend(self.decode(json, || version_of(json).map(Text::from)))).await? {
                break;
            }
            // Objects that do not count, such as finished pods, go by their absence from `present`.
            changes.retain(|(change, _)| match change {
                Change::Apply(key, _) | Change::Unreadable(key, _) => {
                    present.push(key.clone());
                    true
                }
                _ => false,
            });
            link.confirm().await;
            link.sender.report(|status| status.count_listed(&self.feed.scope, changes.len())).await;
            link.sender.send_versioned(interleaved(changes)).await;
        }
        (self.listed, self.was_served) = (Some(present), true);
        Ok(self.version.insert(list.version).clone())
    }

    async fn watch(&mut self, link: &Link<'_>, stream: &mut Stream) -> Result<(), Failure> {
        let mut is_open = true;
        // After a list there is nothing to catch up with.
        let deadline = Instant::now() + if self.listed.is_some() { Duration::ZERO } else { MAX_CATCH_UP };
        while is_open && Instant::now() < deadline {
            match self.pass_on(link, stream, PAUSE).await {
                Err(Failure::Silence(_)) => break,
                outcome => is_open = outcome?,
            }
        }
        self.settle(link).await;

        let timeout = self.silence_timeout();
        while is_open {
            match self.pass_on(link, stream, timeout).await {
                Err(Failure::Silence(_)) => break,
                outcome => is_open = outcome?,
            }
        }
        Ok(())
    }

    async fn pass_on(&mut self, link: &Link<'_>, stream: &mut Stream, timeout: Duration) -> Result<bool, Failure> {
        let (kind, mut changes) = (&self.feed.scope.kind, Vec::new());
        let read = stream.read(timeout, |notice| match notice {
            Notice::Present(json, version) => changes.extend(self.decode(json, || version.map(Text::from))),
            Notice::Deleted(json) => changes.push((Change::Delete(self.decoder.key_of(kind, json)), None)),
        });
        let outcome = read.await;
        link.sender.send_versioned(changes).await;
        self.version = Some(stream.version.clone());
        outcome
    }

    /// The kinds that churn go without a version: people make and delete those, which their uid tells.
    fn decode(&self, json: &[u8], version: impl FnOnce() -> Option<Text>) -> Option<(Change, Option<Text>)> {
        let kind = &self.feed.scope.kind;
        let is_wanted = kind_info(kind).is_none_or(|info| !info.churning);
        Some((self.decoder.decode(kind, json)?, is_wanted.then(version).flatten()))
    }

    async fn settle(&mut self, link: &Link<'_>) {
        if let Some(present) = self.listed.take() {
            // Should this be cancelled, the keys are lost and the feed must be listed again.
            let version = self.version.take();
            link.sender.send(vec![Change::Listed(self.feed.scope.clone(), present)]).await;
            self.version = version;
        }
        self.is_hole = false;
        link.sender.report(|status| status.settle(&self.feed.scope)).await;
    }

    /// A connection can die unnoticed, and a quiet kind may get no bookmarks, so a silent watch is opened anew.
    fn silence_timeout(&self) -> Duration {
        let seconds = match Kind::of(&self.feed.scope.kind) {
            // The server keeps no history of these, so a quiet watch cannot be resumed and would need a list.
            Some(Kind::Event) => 3600,
            _ if is_vital(&self.feed) => 30,
            _ => 90,
        };
        Duration::from_secs(seconds).mul_f64(1.0 + fastrand::f64() / 3.0)
    }
}

/// A list comes in order of key, which would leave every node of the cluster's B-trees half empty.
fn interleaved<T>(items: Vec<T>) -> Vec<T> {
    let (first, second): (Vec<_>, Vec<_>) = items.into_iter().enumerate().partition(|(place, _)| place % 5 % 2 == 0);
    first.into_iter().chain(second).map(|(_, item)| item).collect()
}
