//! Taking in audit events, and how far their logs have been read.

pub mod actors;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::history::CLOCK_LEEWAY;
use crate::source::audit::{Batch, Position};
use crate::store::db::{Transaction, query};
use crate::store::read::record::Head;
use crate::store::seal::tables::AUDIT_MINUTES;
use crate::store::seal::{Cell, Kind, SigningKey};

/// Events, and the position in their log, to be stored in one transaction.
#[derive(Debug, Default)]
pub struct AuditWrite {
    pub batch: Batch,
    pub position: Option<Position>,
    /// Logs whose positions are of no more use.
    pub gone: Vec<String>,
}

impl AuditWrite {
    /// Moves `head` on, and returns whether any page may now differ.
    pub(super) async fn store(
        &self,
        transaction: &mut Transaction,
        head: &mut Head,
        key: &SigningKey,
        now: Timestamp,
    ) -> Result<bool> {
        let Self { batch, position, gone } = self;
        let (earliest, alive) = (head.pruned.unwrap_or_default(), head.alive.unwrap_or_default());
        let now = now.as_millisecond().max(head.seal.time);
        let mut marks = actors::add_events(transaction, &batch.events, [earliest, alive, now]).await?;
        let minutes: Vec<_> = batch.minutes.range(earliest..).map(|minute| [Cell::Number(*minute)]).collect();
        marks.extend(AUDIT_MINUTES.insert_new(transaction, &minutes).await?);
        let changed = marks.iter().any(|mark| mark.kind != Kind::AuditEvent);
        if !marks.is_empty() {
            // A view that is on its way must not have to be dated later for this.
            let time = head.seal.time.max(now - CLOCK_LEEWAY.as_secs() * 1000);
            Arc::make_mut(&mut head.seal).append(transaction, key, time, marks).await?;
            Arc::make_mut(&mut head.audited).extend(batch.minutes.range(earliest..).copied());
        }

        for file in position.iter().map(|position| &position.file).chain(gone) {
            query("DELETE FROM audit_files WHERE file = ?").bind(file).execute(transaction).await?;
        }
        if let Some(Position { file, offset, sample }) = position {
            let insert = query("INSERT INTO audit_files (file, bytes, sample) VALUES (?, ?, ?)").bind(file);
            insert.bind(i64::try_from(*offset)?).bind(sample).execute(transaction).await?;
        }
        Ok(changed)
    }
}

pub async fn positions(snapshot: &mut Transaction) -> Result<Vec<Position>> {
    let rows = query("SELECT file, bytes, sample FROM audit_files").all(snapshot).await?;
    Ok(rows.into_iter().map(|(file, offset, sample)| Position { file, offset, sample }).collect())
}
