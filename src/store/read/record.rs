//! The handle that reads, and what it shares with the writer.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;

use super::entries::{self, Filter, Page};
use super::minutes::Periods;
use super::moment::{self, Coverage, Past};
use super::period::{self, Period};
use super::series::{self, Breach, Timeline, TrendPoint};
use crate::engine::alerts::{Acknowledgements, Notice};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::history::{Entry, Gap, Interruptions};
use crate::engine::model::Key;
use crate::source::audit::Position;
use crate::store::audit;
use crate::store::db::{Source, Transaction, Unavailable, copy, plain_cause, query};
use crate::store::outbox::{self, Outbox, Queued};
use crate::store::seal::Seal;

/// Enough to compare two moments.
const CACHED_MOMENTS: usize = 2;

/// Past views by time and, for a time that a later write could still change, the last write. Its lock also lets only
/// one view be built at a time, which bounds the memory that readers can take.
type Moments = tokio::sync::Mutex<VecDeque<((i64, Option<i64>), Arc<View>)>>;

tokio::task_local! {
    /// `None` once a read has timed out.
    static READ_TIMEOUT: Cell<Option<Duration>>;
}

/// For a request that can do without history. Once a read has waited `limit` for a connection, that read and all later
/// reads of `request` fail as `Unavailable`.
pub async fn with_read_timeout<F: Future>(limit: Duration, request: F) -> F::Output {
    READ_TIMEOUT.scope(Cell::new(Some(limit)), request).await
}

/// Answers questions about one cluster's record. Clones share their state.
#[derive(Clone)]
pub struct Record {
    pub(in crate::store) source: Source,
    head: Arc<Mutex<Head>>,
    moments: Arc<Moments>,
    pub(in crate::store) outbox: watch::Sender<Outbox>,
}

/// Where the record stands, as of the last commit.
#[derive(Clone, Default)]
pub struct Head {
    /// What the table `present` holds.
    pub view: Arc<View>,
    pub began: Option<i64>,
    pub latest: Option<i64>,
    /// The record is complete up to here.
    pub alive: Option<i64>,
    pub pruned: Option<i64>,
    pub open_gap: Option<Gap>,
    pub acknowledgements: Acknowledgements,
    pub seal: Arc<Seal>,
    /// The times for which audit events came.
    pub audited: Arc<Periods>,
    pub retention_warning: Option<String>,
}

impl Head {
    pub fn earliest(&self) -> Option<i64> {
        self.pruned.max(self.began)
    }
}

impl Record {
    pub(in crate::store) fn new(source: Source, head: Head) -> Self {
        Self { source, head: Arc::new(Mutex::new(head)), moments: Arc::default(), outbox: watch::Sender::default() }
    }

    /// Opens a file without writing to it, and returns its last view too.
    pub async fn open_copy(path: &Path) -> Result<(Self, Arc<View>)> {
        let (source, head) = copy::open_with_head(path).await?;
        let view = head.view.clone();
        Ok((Self::new(source, head), view))
    }

    /// The earliest moment that can be shown.
    pub fn earliest(&self) -> Option<Timestamp> {
        self.head().earliest().map(timestamp)
    }

    /// As of the last commit.
    pub fn seal(&self) -> Arc<Seal> {
        self.head().seal.clone()
    }

    /// Set while the size cap is about to take more than pod movements before the retention is up. Only the process
    /// that writes the record knows.
    pub fn retention_warning(&self) -> Option<String> {
        self.head().retention_warning.clone()
    }

    pub fn acknowledgements(&self) -> Acknowledgements {
        self.head().acknowledgements.clone()
    }

    pub async fn at(&self, time: Timestamp) -> Result<Past> {
        let (head, now) = (self.head().clone(), Timestamp::now());
        let at = time.as_millisecond();
        let coverage = match head {
            Head { began, .. } if began.is_none_or(|began| at < began) => Coverage::BeforeRecord(self.earliest()),
            Head { pruned: Some(pruned), .. } if at < pruned => Coverage::Pruned(timestamp(pruned)),
            _ if time > now => Coverage::Future,
            _ => {
                let mut gaps = self.gaps(time, time).await?.into_iter();
                let gap = gaps.find(|gap| gap.since < time && gap.until.is_none_or(|until| time < until));
                gap.map_or(Coverage::Recorded, Coverage::InGap)
            }
        };
        let nothing = || Arc::new(View::restore(time, Arc::default(), Default::default(), Vec::new(), []));
        if matches!(coverage, Coverage::BeforeRecord(_) | Coverage::Pruned(_)) {
            return Ok(Past { view: nothing(), coverage });
        }
        let view = self.view_at(time.min(now)).await;
        // Pruning may have overtaken the read.
        match self.head().pruned.filter(|pruned| at < *pruned) {
            Some(pruned) => Ok(Past { view: nothing(), coverage: Coverage::Pruned(timestamp(pruned)) }),
            None => Ok(Past { view: view?, coverage }),
        }
    }

    async fn view_at(&self, time: Timestamp) -> Result<Arc<View>> {
        let mut cache = self.moments.lock().await;
        let at = time.as_millisecond();
        let key = |latest: Option<i64>| (at, latest.filter(|latest| *latest <= at));
        let wanted = key(self.head().latest);
        if let Some((_, view)) = cache.iter().find(|(key, _)| *key == wanted) {
            return Ok(view.clone());
        }
        let oldest = if cache.len() == CACHED_MOMENTS { cache.pop_back() } else { None };
        // Freeing a large view takes a while.
        tokio::task::spawn_blocking(move || drop(oldest));
        let mut snapshot = self.read().await?;
        let (latest, present) = self.present_in(&mut snapshot).await?;
        let view = Arc::new(moment::read(&mut snapshot, at, time, present).await?);
        cache.push_front((key(latest), view.clone()));
        Ok(view)
    }

    /// The time of the latest commit, and its view. For an instant after each commit, the head does not have that yet.
    async fn present_in(&self, snapshot: &mut Transaction) -> Result<(Option<i64>, Option<Arc<View>>)> {
        let latest: Option<i64> = query("SELECT latest FROM record").one(snapshot).await?;
        Ok((latest, Some(self.head().clone()).filter(|head| head.latest == latest).map(|head| head.view)))
    }

    /// Newest first. A cursor stays valid whatever is written or pruned meanwhile.
    pub async fn history(&self, filter: &Filter, cursor: Option<i64>, limit: usize) -> Result<Page> {
        let open_gap = self.open_gap();
        entries::page(&mut self.read().await?, open_gap, filter, cursor, limit).await
    }

    pub async fn subjects_named(&self, name: &str) -> Result<Vec<Key>> {
        entries::subjects_named(&mut self.read().await?, name).await
    }

    pub async fn opening(&self, finding: &Finding) -> Result<Option<Entry>> {
        let view = self.head().view.clone();
        entries::opening(&mut self.read().await?, &view, finding).await
    }

    pub async fn gaps(&self, from: Timestamp, to: Timestamp) -> Result<Vec<Gap>> {
        let open_gap = self.open_gap();
        entries::gaps(&mut self.read().await?, open_gap, from, to).await
    }

    /// To be read before a snapshot: if the gap closes meanwhile, the snapshot then has its entry.
    fn open_gap(&self) -> Option<Gap> {
        self.head().open_gap.clone()
    }

    pub async fn interruptions(&self) -> Result<Interruptions> {
        let Some(earliest) = self.earliest() else { return Ok(Interruptions::default()) };
        let (gaps, is_pruned) = (self.gaps(earliest, Timestamp::MAX).await?, self.head().pruned.is_some());
        period::interruptions(&mut self.read().await?, earliest, is_pruned, gaps).await
    }

    pub async fn period(&self, from: Timestamp, to: Timestamp, limit: usize) -> Result<Period> {
        let mut snapshot = self.read().await?;
        let (_, present) = self.present_in(&mut snapshot).await?;
        period::read(&mut snapshot, from, to, limit, present).await
    }

    pub async fn trend(&self, from: Timestamp, to: Timestamp, steps: u32) -> Result<Vec<TrendPoint>> {
        let Some(earliest) = self.earliest() else { return Ok(Vec::new()) };
        series::trend(&mut self.read().await?, earliest, from, to, steps).await
    }

    pub async fn timeline(&self, subject: &Key, to: Timestamp) -> Result<Timeline> {
        series::timeline(&mut self.read().await?, subject, to).await
    }

    pub async fn breaches(&self, policy: &str, to: Timestamp, limit: usize) -> Result<Vec<Breach>> {
        series::breaches(&mut self.read().await?, policy, to, limit).await
    }

    /// How far each audit log has been read.
    pub async fn audit_positions(&self) -> Result<Vec<Position>> {
        audit::positions(&mut self.read().await?).await
    }

    /// The times for which audit events were received, oldest first.
    pub fn audited(&self) -> Vec<(Timestamp, Timestamp)> {
        let head = self.head();
        let earliest = head.pruned.unwrap_or(i64::MIN);
        let kept = head.audited.iter().filter(|(_, until)| *until > earliest);
        kept.map(|(since, until)| (timestamp(since.max(earliest)), timestamp(until))).collect()
    }

    pub async fn queued(&self, receiver: &str, after: i64, limit: usize) -> Result<Vec<Queued>> {
        outbox::queued(&mut self.read().await?, receiver, after, limit).await
    }

    pub async fn firing(&self, receiver: &str) -> Result<Vec<Notice>> {
        outbox::firing(&mut self.read().await?, receiver).await
    }

    pub fn outbox(&self) -> watch::Receiver<Outbox> {
        self.outbox.subscribe()
    }

    /// One snapshot.
    async fn read(&self) -> Result<Transaction> {
        let transaction = match READ_TIMEOUT.try_with(Cell::get) {
            Err(_) => self.source.begin().await,
            Ok(limit) => {
                // In a task, so that a slow connection is still made, or found to fail, for later requests.
                let begin = |source: Source| tokio::spawn(async move { source.begin().await });
                let begun = limit.map(|limit| timeout(limit, begin(self.source.clone())));
                let Some(Ok(transaction)) = OptionFuture::from(begun).await else {
                    READ_TIMEOUT.with(|limit| limit.set(None));
                    bail!(Unavailable("the database is slow to answer".to_owned()));
                };
                transaction?
            }
        };
        transaction.map_err(|error| match self.source {
            Source::Sqlite(..) => error,
            Source::Postgres(..) => Unavailable(plain_cause(&error)).into(),
        })
    }

    /// The same record, by way of other connections.
    pub(in crate::store) fn through(&self, source: Source) -> Self {
        Self { source, ..self.clone() }
    }

    pub(in crate::store) fn head(&self) -> MutexGuard<'_, Head> {
        self.head.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn timestamp(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}
