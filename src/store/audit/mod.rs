//! Taking in audit events, and how far their logs have been read.

pub mod actors;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use crate::source::audit::{Batch, Position};
use crate::store::db::query;
use crate::store::read::record::{Record, timestamp};
use crate::store::seal::tables::AUDIT_MINUTES;
use crate::store::seal::{Cell, Kind};
use crate::store::write::commit::When;
use crate::store::write::writer::{Writer, unwritten};

/// What is recorded at once.
#[derive(Debug, Default)]
pub struct Audited {
    pub batch: Batch,
    pub position: Option<Position>,
    /// Logs whose positions are of no more use.
    pub gone: Vec<String>,
}

impl Writer {
    /// Returns whether any page may now differ. A failure loses nothing but this batch.
    pub async fn add_audited(&mut self, audited: &Audited, now: Timestamp) -> Result<bool> {
        let outcome = self.write_audited(audited, now).await;
        outcome.map_err(|error| anyhow!(unwritten(&error)))
    }

    async fn write_audited(&mut self, Audited { batch, position, gone }: &Audited, now: Timestamp) -> Result<bool> {
        let mut head = self.record().head().clone();
        let (earliest, alive) = (head.pruned.unwrap_or_default(), head.alive.unwrap_or_default());
        let now = now.as_millisecond().max(head.seal.time);
        let mut transaction = self.connection.begin().await?;
        let mut marks = actors::add_events(&mut transaction, &batch.events, [earliest, alive, now]).await?;
        let minutes: Vec<_> = batch.minutes.range(earliest..).map(|minute| [Cell::Number(*minute)]).collect();
        marks.extend(AUDIT_MINUTES.insert(&mut transaction, &minutes).await?);
        let is_news = marks.iter().any(|mark| mark.kind != Kind::AuditEvent);
        if !marks.is_empty() {
            // A view that is on its way must not have to be dated later for this.
            let time = head.seal.time.max(now - When::LEEWAY.as_secs() * 1000);
            Arc::make_mut(&mut head.seal).append(&mut transaction, &self.key, time, marks).await?;
            Arc::make_mut(&mut head.audited).extend(batch.minutes.range(earliest..).copied());
        }

        for file in position.iter().map(|position| &position.file).chain(gone) {
            query("DELETE FROM audit_files WHERE file = ?").bind(file).execute(&mut transaction).await?;
        }
        if let Some(Position { file, offset, sample }) = position {
            let insert = query("INSERT INTO audit_files (file, bytes, sample) VALUES (?, ?, ?)").bind(file);
            insert.bind(i64::try_from(*offset)?).bind(sample).execute(&mut transaction).await?;
        }
        self.finish(transaction).await?;
        *self.record().head() = head;
        Ok(is_news)
    }
}

impl Record {
    pub async fn audit_positions(&self) -> Result<Vec<Position>> {
        let rows = query("SELECT file, bytes, sample FROM audit_files").all(&mut self.read().await?).await?;
        Ok(rows.into_iter().map(|(file, offset, sample)| Position { file, offset, sample }).collect())
    }

    /// The times for which audit events were received, oldest first.
    pub fn audited(&self) -> Vec<(Timestamp, Timestamp)> {
        let head = self.head();
        let earliest = head.pruned.unwrap_or(i64::MIN);
        let kept = head.audited.iter().filter(|(_, until)| *until > earliest);
        kept.map(|(since, until)| (timestamp(since.max(earliest)), timestamp(until))).collect()
    }
}
