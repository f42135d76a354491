//! Checks a record against its seal, in memory that grows only with the number of actors.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::checkpoint::Checkpoint;
use super::key::PublicKey;
use super::log::{self, Roots};
use super::mark::{Kind, Mark};
use super::rows::{self, Comparison, Side};
use super::state::Seal;
use super::terms::Terms;
use crate::store::db::Transaction;
use crate::store::read::record::timestamp;

/// Marks and rows are summed by slots of this many milliseconds. Only the first slot that differs is looked into.
const SLOT: i64 = 600_000;

/// What the user kept outside the database.
#[derive(Default)]
pub struct Trust {
    /// Each with its file name.
    pub checkpoints: Vec<(String, Checkpoint)>,
    pub keys: Vec<PublicKey>,
}

impl Trust {
    /// Whether any key or checkpoint was taken from the log of this name.
    pub fn names(&self, origin: &str) -> bool {
        self.keys.iter().any(|key| key.origin.as_deref() == Some(origin))
            || self.checkpoints.iter().any(|(_, kept)| kept.origin == origin)
    }
}

#[derive(Debug)]
pub struct Verified {
    pub seal: Seal,
    pub rows: u64,
    /// Each key that has signed, and from when.
    pub keys: Vec<(String, Timestamp)>,
    pub pruned: Option<Timestamp>,
    /// Pod movements before this time were pruned, and the rest of the history was kept.
    pub movements_pruned: Option<Timestamp>,
    /// Some rows from before `pruned` may be left, and were not checked.
    pub is_being_pruned: bool,
    /// The checkpoints that cover only pruned commits.
    pub outdated: Vec<String>,
}

/// A clause that names the first alteration.
#[derive(Debug)]
pub struct Altered(pub String);

/// `snapshot` must not change meanwhile.
pub async fn check(snapshot: &mut Transaction, trust: &Trust) -> Result<Result<Verified, Altered>> {
    let altered = |fault: String| Ok(Err(Altered(fault)));
    let (seal, fault) = Seal::read(snapshot).await?;
    if let Some(fault) = fault {
        return altered(fault.to_owned());
    }
    // Keyed anew for each run, so that nobody can make two alterations cancel out.
    let (secret, mut sums) = (RandomState::new(), HashMap::<i64, i64>::new());
    let mut add = |mark: Mark, side: Side| {
        let (mark, count) = mark.counted();
        let count = match side {
            Side::Sealed => count,
            Side::Pruned => 0,
            Side::Found(..) => -count,
        };
        let sum = sums.entry(mark.time.div_euclid(SLOT)).or_default();
        *sum = sum.wrapping_add(secret.hash_one(mark).cast_signed().wrapping_mul(count));
    };
    let (terms, mut evidence) = (&seal.terms, HashSet::new());
    let sizes = trust.checkpoints.iter().map(|(_, kept)| kept.size).chain(terms.carried_from.iter().map(|it| it.0));
    let mut roots: Roots = sizes.map(|size| (size, None)).collect();
    let take = |mark: Mark| match mark.kind {
        Kind::Evidence => _ = evidence.insert(mark),
        _ => add(mark, side_of(&mark, terms)),
    };
    match log::read(snapshot, terms, &mut roots, take).await? {
        Ok(tree) if tree == seal.tree => {}
        Ok(_) => return altered("the commits of the log do not come to the signed checkpoint".to_owned()),
        Err(fault) => return altered(fault),
    }
    if let Some((size, root)) = &terms.carried_from
        && roots[size].is_none_or(|sealed| BASE64_STANDARD.encode(sealed) != *root)
    {
        return altered("the log was edited while it was being pruned".to_owned());
    }
    if let Some(time) = first_unsealed(snapshot, terms, evidence).await? {
        return altered(format!("an actor was named from a row of {time} that had been edited or inserted"));
    }
    let (rows, fault) = rows::read(snapshot, terms, add).await?;
    if let Some(slot) = sums.into_iter().filter(|(_, sum)| *sum != 0).map(|(slot, _)| slot).min() {
        return altered(locate(snapshot, terms, slot).await?);
    }
    let broken = seal.found_broken().map(|time| format!("`serve` found the seal broken at {time:.0}, and went on"));
    if let Some(fault) = fault.or(broken).or_else(|| mismatch_with_trusted(&seal, &roots, trust)) {
        return altered(fault);
    }
    if let Some((name, _)) = trust.checkpoints.iter().find(|(_, kept)| kept.size > 0 && roots[&kept.size].is_none()) {
        bail!("the checkpoint {name} is too old to be checked, as its part of the log is pruned; give a later one");
    }
    let movements = terms.movements;
    let outdated = trust.checkpoints.iter().filter(|(_, kept)| kept.size <= terms.dropped);
    Ok(Ok(Verified {
        rows,
        keys: terms.keys.iter().map(|(key, since)| (key.named(&terms.origin), timestamp(*since))).collect(),
        pruned: terms.extent.pruned.map(timestamp),
        movements_pruned: movements
            .filter(|it| it.pruned > it.since.max(terms.extent.pruned.unwrap_or_default()))
            .map(|it| timestamp(it.pruned)),
        is_being_pruned: !terms.is_swept() || movements.is_some_and(|it| it.swept != it.pruned),
        outdated: outdated.map(|(name, _)| name.clone()).collect(),
        seal,
    }))
}

fn side_of(mark: &Mark, terms: &Terms) -> Side<'static> {
    if terms.has_pruned_movement(mark) { Side::Pruned } else { Side::Sealed }
}

/// The time of the first row among `evidence` that no commit added.
async fn first_unsealed(
    snapshot: &mut Transaction,
    terms: &Terms,
    mut evidence: HashSet<Mark>,
) -> Result<Option<Timestamp>> {
    if !evidence.is_empty() {
        let take = |mark: Mark| {
            if mark.kind != Kind::Evidence && !mark.is_removal {
                evidence.remove(&mark.as_evidence());
            }
        };
        log::read(snapshot, terms, &mut Roots::new(), take).await?.ok();
    }
    Ok(evidence.iter().map(|mark| timestamp(mark.time)).min())
}

async fn locate(snapshot: &mut Transaction, terms: &Terms, slot: i64) -> Result<String> {
    let mut comparison = Comparison::default();
    let mut take = |mark: Mark, side: Side| {
        if mark.time.div_euclid(SLOT) == slot && mark.kind != Kind::Evidence {
            comparison.take(mark, side);
        }
    };
    log::read(snapshot, terms, &mut Roots::new(), |mark| take(mark, side_of(&mark, terms))).await?.ok();
    rows::read(snapshot, terms, take).await?;
    Ok(comparison.first_difference().unwrap_or_else(|| "the rows are not those that were sealed".to_owned()))
}

/// How a record that is sound in itself differs from what was kept elsewhere.
fn mismatch_with_trusted(seal: &Seal, roots: &Roots, trust: &Trust) -> Option<String> {
    let Terms { origin, keys, .. } = &seal.terms;
    if !trust.keys.is_empty() {
        if keys.is_empty() {
            return Some("the record is empty, and nothing has signed it".to_owned());
        }
        if let Some((key, since)) = keys.iter().find(|(key, _)| trust.keys.iter().all(|given| given.key != *key)) {
            let (key, since) = (key.named(origin), timestamp(*since));
            return Some(format!("from {since:.0} it is signed by a key that was not given, {key}"));
        }
        // Anyone who can write the file can make it look like format 1, which `serve` then signs. So only a key or a
        // checkpoint that was taken after the upgrade, and has this log's name, vouches for an upgraded record.
        if let Some(time) = seal.migrated().filter(|_| !trust.names(origin)) {
            return Some(format!(
                "it was sealed as it stood at {time:.0}, as the new log {origin}, and no key that was given has that name"
            ));
        }
    }
    let mut kept: Vec<_> = trust.checkpoints.iter().collect();
    kept.sort_by_key(|(_, kept)| kept.size);
    kept.into_iter().find_map(|(name, kept)| {
        let (theirs, ours) = (kept.size, seal.tree.size());
        Some(match roots[&theirs] {
            _ if kept.origin != *origin => format!("the checkpoint {name} is of another log: the record was replaced"),
            _ if !keys.iter().any(|(key, _)| kept.is_signed_by(key)) => {
                format!("the checkpoint {name} is not signed by the record's key: one of the two was rewritten")
            }
            _ if theirs > ours => {
                format!("it was rolled back: it has {ours} commits, and the checkpoint {name} {theirs}")
            }
            Some(root) if root != kept.root => {
                format!("it was rewritten: its first {theirs} commits are not those of the checkpoint {name}")
            }
            _ => return None,
        })
    })
}
