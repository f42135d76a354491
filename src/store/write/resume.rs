//! Where a record stands as it is opened.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::history::{self, Gap};
use crate::store::audit::actors;
use crate::store::db::{Source, Transaction, query};
use crate::store::read::acknowledgements;
use crate::store::read::entries;
use crate::store::read::moment;
use crate::store::read::record::{Head, timestamp};
use crate::store::seal::{self, Mark, Seal, SigningKey};

/// Audit events seldom come later than this.
const LATE_MINUTES: i64 = 3_600_000;

/// The time since the record was last complete is an open gap, with `ending` as its cause. Given an `earlier` head of
/// the same record, it reads only what has changed.
pub async fn read_head(connection: &mut Transaction, seal: Seal, ending: &str, earlier: Option<Head>) -> Result<Head> {
    let state = query("SELECT began, latest, alive, interruption, pruned FROM record");
    let (began, latest, alive, interruption, pruned): (_, _, Option<i64>, Option<String>, _) =
        state.one(connection).await?;
    let (time, earlier) = (timestamp(alive.unwrap_or_default()), earlier.unwrap_or_default());
    let view = match earlier.latest {
        Some(_) if earlier.latest == latest => earlier.view,
        Some(known) if Some(known) < latest && Some(known) >= pruned => {
            moment::advance(connection, earlier.view, known, time).await?.into()
        }
        _ => moment::read(connection, i64::MAX, time, None).await?.into(),
    };
    let cause = interruption.map_or_else(|| ending.to_owned(), |cause| format!("{cause}; then {ending}"));
    let mut audited = Arc::unwrap_or_clone(earlier.audited);
    let from = audited.iter().last().map_or(i64::MIN, |(_, until)| until.saturating_sub(LATE_MINUTES));
    audited.extend(query("SELECT minute FROM audit_minutes WHERE minute >= ?").bind(from).all(connection).await?);
    Ok(Head {
        view,
        began,
        latest,
        alive,
        pruned,
        open_gap: alive.map(|alive| Gap { since: timestamp(alive), until: None, cause }),
        acknowledgements: acknowledgements::read(connection).await?,
        seal: Arc::new(seal),
        audited: Arc::new(audited),
    })
}

/// For a record that is only read.
pub async fn read_seal(connection: &mut Transaction) -> Result<Seal> {
    let (mut seal, fault) = Seal::read(connection).await?;
    if let Some(fault) = fault {
        tracing::error!("the record's seal is broken: {fault}");
        seal.terms.broken.get_or_insert(Timestamp::now().as_millisecond());
    }
    Ok(seal)
}

/// Seals a record that is older than the seal. It writes to no other.
pub async fn take_seal(transaction: &mut Transaction, readers: &Source, key: &SigningKey) -> Result<Seal> {
    let (mut seal, fault) = Seal::read(transaction).await?;
    let now = Timestamp::now().as_millisecond();
    let Some(fault) = fault else {
        if seal.key().is_some_and(|last| *last != key.public) {
            tracing::warn!("the record was signed by another key so far; `bayplan verify` will need both");
        }
        return Ok(seal);
    };
    if seal.checkpoint().is_some() || !seal.terms.origin.is_empty() || seal.terms.extent.began.is_none() {
        tracing::error!("the record's seal is broken: {fault}; recording goes on, and `bayplan verify` will say so");
        seal.terms.broken.get_or_insert(now);
        return Ok(seal);
    }
    tracing::info!("sealing the record as it stands");
    let marks = add_old_clues(transaction, seal.terms.extent.pruned.unwrap_or_default()).await?;
    let time = now.max(seal.terms.extent.latest.unwrap_or(now));
    seal::seal_migrated(&mut seal, (transaction, &mut readers.begin().await?), key, time, marks).await?;
    Ok(seal)
}

/// So that the audit logs of the time before the migration can still be joined, by name and time.
async fn add_old_clues(transaction: &mut Transaction, mut from: i64) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    loop {
        let entries = entries::creditable_from(transaction, from).await?;
        let Some(last) = entries.last() else { return Ok(marks) };
        from = last.time.as_millisecond() + 1;
        let clues: Vec<_> =
            entries.chunk_by(|a, b| a.time == b.time).flat_map(|step| history::clues(step, None)).collect();
        marks.extend(actors::add_clues(transaction, &clues).await?);
    }
}
