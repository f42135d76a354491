//! The handle that reads, and what it shares with the writer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::engine::alerts::Acknowledgements;
use crate::engine::analysis::View;
use crate::engine::history::Gap;
use crate::store::db::{Away, Source, Transaction, plain_cause};
use crate::store::read::minutes::Periods;
use crate::store::seal::Seal;

/// Past views by time and, for a time that a later write could still change, the last write. Its lock also lets only
/// one view be built at a time, which bounds the memory that readers can take.
type Moments = tokio::sync::Mutex<VecDeque<((i64, Option<i64>), Arc<View>)>>;

/// Reads the record.
#[derive(Clone)]
pub struct Record {
    pub(in crate::store) source: Source,
    head: Arc<Mutex<Head>>,
    pub(in crate::store) moments: Arc<Moments>,
    pub(in crate::store) outbox: watch::Sender<Outbox>,
}

#[derive(Default)]
pub struct Outbox {
    /// Grows, and wakes those who watch, when a message is queued or what was told changes.
    pub version: u64,
    /// How many messages, by receiver.
    pub waiting: BTreeMap<String, u64>,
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

    /// The earliest moment that can be shown.
    pub fn earliest(&self) -> Option<Timestamp> {
        self.head().earliest().map(timestamp)
    }

    /// As of the last commit.
    pub fn seal(&self) -> Arc<Seal> {
        self.head().seal.clone()
    }

    /// One snapshot.
    pub(in crate::store) async fn read(&self) -> Result<Transaction> {
        self.source.begin().await.map_err(|error| match self.source {
            Source::Sqlite(..) => error,
            Source::Postgres(..) => Away(plain_cause(&error)).into(),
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
