//! Keeps a `Record` up with what another process writes.

use std::sync::Arc;

use anyhow::Result;

use super::clusters::{self, CollectorStatus};
use super::handle::Postgres;
use crate::engine::analysis::View;
use crate::engine::history::Gap;
use crate::engine::model::Text;
use crate::store::db::query;
use crate::store::read::record::{Head, Record};
use crate::store::write::resume;

pub struct Follower {
    record: Record,
    name: Text,
    /// The signature of the latest commit that was read. With `None`, everything is read again.
    signature: Option<Vec<u8>>,
}

impl Follower {
    pub fn new(postgres: &Postgres, name: &Text) -> Self {
        Self::of(Record::new(postgres.reader(name), Head::default()), name)
    }

    pub(super) fn of(record: Record, name: &Text) -> Self {
        Self { record, name: name.clone(), signature: None }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn view(&self) -> Arc<View> {
        self.record.head().view.clone()
    }

    pub(super) fn forget(&mut self) {
        self.signature = None;
    }

    /// Says whether there was a commit since the last step. `None` if the database has no such cluster.
    pub async fn step(&mut self) -> Result<Option<(CollectorStatus, bool)>> {
        // After a failure, the database may be one that was restored from a backup.
        let known = self.signature.take();
        let Some(mut snapshot) = clusters::begin(&self.record.source).await? else { return Ok(None) };
        let Some(state) = clusters::collector_statuses(&mut snapshot, Some(&self.name)).await?.pop() else {
            return Ok(None);
        };
        let signature = query("SELECT signature FROM record").one::<Option<Vec<u8>>>(&mut snapshot).await?;
        let signature = Some(signature.unwrap_or_default());
        let (mut head, changed) = (self.record.head().clone(), signature != known);
        if changed {
            let seal = resume::read_seal(&mut snapshot).await?;
            let earlier = Some(head).filter(|head| known.is_some() && head.seal.terms.origin == seal.terms.origin);
            head = resume::read_head(&mut snapshot, seal, "", earlier).await?;
        }
        let gap = state.last_contact.zip(state.trouble.clone());
        head.open_gap = gap.map(|(since, cause)| Gap { since, until: None, cause });
        head.alive = state.last_contact.map(|time| time.as_millisecond());
        (*self.record.head(), self.signature) = (head, signature);
        Ok(Some((state, changed)))
    }
}
