//! Reads the head of a record as it is opened, and checks it before a writer builds on it.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::history::{self, Gap};
use crate::store::audit::actors;
use crate::store::db::{Source, Transaction, file, query};
use crate::store::read::acknowledgements;
use crate::store::read::entries;
use crate::store::read::moment;
use crate::store::read::record::{Head, timestamp};
use crate::store::schema::rows;
use crate::store::seal::{self, Altered, Fingerprint, Mark, Seal, SigningKey, Trust};

/// Audit events seldom come later than this.
const MAX_AUDIT_DELAY: i64 = 3_600_000;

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
    let from = audited.iter().last().map_or(i64::MIN, |(_, until)| until.saturating_sub(MAX_AUDIT_DELAY));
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
        retention_warning: None,
    })
}

/// A seal with a fault is marked as broken, which a writer's next commit makes permanent.
pub async fn read_seal(connection: &mut Transaction) -> Result<Seal> {
    let (mut seal, fault) = Seal::read(connection).await?;
    fault.inspect(|fault| mark_broken(&mut seal, fault));
    Ok(seal)
}

fn mark_broken(seal: &mut Seal, fault: &str) {
    tracing::error!("the record's seal is broken: {fault}; `bayplan verify` will say so");
    seal.terms.broken.get_or_insert(Timestamp::now().as_millisecond());
}

/// For a writer, whose next entries will be the difference from this head. If the fingerprint does not vouch for the
/// head, as after an upgrade or with another key, the whole record is verified.
pub async fn read_checked_head(snapshot: &mut Transaction, ending: &str, key: &SigningKey) -> Result<Head> {
    let seal = read_seal(snapshot).await?;
    let mut head = read_head(snapshot, seal, ending, None).await?;
    if head.began.is_none() {
        head.view = Arc::default();
    }
    let (view, mut hashes) = (head.began.map(|_| head.view.clone()), acknowledgements::hashes(&head.acknowledgements)?);
    let hashes = tokio::task::spawn_blocking(move || {
        for batch in view.iter().flat_map(|view| rows::changes(None, view, 0)) {
            hashes.extend(batch?.toggled);
        }
        anyhow::Ok(hashes)
    });
    let mut fingerprint = Fingerprint::default();
    fingerprint.toggle(key, hashes.await??);

    let seal = Arc::make_mut(&mut head.seal);
    if seal.key().is_some_and(|last| *last != key.public) {
        tracing::warn!("the record was signed by another key so far; `bayplan verify` will need both");
    }
    if seal.checkpoint().is_some()
        && seal.terms.broken.is_none()
        && seal.terms.fingerprint != Some(fingerprint.digest())
    {
        tracing::info!("verifying the whole record before adding to it");
        if let Err(Altered(fault)) = seal::check(snapshot, &Trust::default()).await? {
            mark_broken(seal, &fault);
        }
    }
    seal.fingerprint = Some(fingerprint);
    Ok(head)
}

/// Seals a file that was of format 1 as it stands. In any other record, a missing seal is a broken one.
pub async fn seal_if_upgraded(transaction: &mut Transaction, readers: &Source, key: &SigningKey) -> Result<()> {
    if !file::take_unsealed_marker(transaction).await? {
        return Ok(());
    }
    let (mut seal, _) = Seal::read(transaction).await?;
    if seal.checkpoint().is_some() || seal.terms.extent.began.is_none() {
        return Ok(());
    }
    tracing::info!("sealing the record as it stands");
    let marks = add_old_expected_writes(transaction, seal.terms.extent.pruned.unwrap_or_default()).await?;
    let time = Timestamp::now().as_millisecond().max(seal.terms.extent.latest.unwrap_or_default());
    seal::seal_migrated(&mut seal, (transaction, &mut readers.begin().await?), key, time, marks).await
}

/// So that the audit logs of the time before the migration can still be joined, by name and time.
async fn add_old_expected_writes(transaction: &mut Transaction, mut from: i64) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    loop {
        let entries = entries::creditable_from(transaction, from).await?;
        let Some(last) = entries.last() else { return Ok(marks) };
        from = last.time.as_millisecond() + 1;
        let expected: Vec<_> =
            entries.chunk_by(|a, b| a.time == b.time).flat_map(|step| history::expected_writes(step, None)).collect();
        marks.extend(actors::add_expected_writes(transaction, &expected, from).await?);
    }
}
