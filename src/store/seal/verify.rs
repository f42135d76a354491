//! Checks a record against its seal, in memory that does not grow with the number of rows.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::checkpoint::Checkpoint;
use super::key::PublicKey;
use super::log::{self, Roots};
use super::mark::Mark;
use super::rows::{self, Comparison, Side};
use super::state::Seal;
use super::terms::Terms;
use crate::store::db::Transaction;

/// Marks and rows are summed by slots of this many milliseconds. Only the first slot that differs is looked into.
const SLOT: i64 = 600_000;

/// What was kept elsewhere.
#[derive(Default)]
pub struct Trust {
    /// Each with what to call it.
    pub checkpoints: Vec<(String, Checkpoint)>,
    pub keys: Vec<PublicKey>,
}

#[derive(Debug)]
pub struct Whole {
    pub seal: Seal,
    pub rows: u64,
    /// Each key that has signed, and from when.
    pub keys: Vec<(String, Timestamp)>,
    pub pruned: Option<Timestamp>,
    /// Some rows from before `pruned` may be left, and were not checked.
    pub is_being_pruned: bool,
    /// The checkpoints that cover only pruned commits.
    pub outdated: Vec<String>,
}

/// A clause that names the first place.
#[derive(Debug)]
pub struct Altered(pub String);

/// `snapshot` must not change meanwhile.
pub async fn check(snapshot: &mut Transaction, trust: &Trust) -> Result<Result<Whole, Altered>> {
    let altered = |fault: String| Ok(Err(Altered(fault)));
    let (seal, fault) = Seal::read(snapshot).await?;
    if let Some(fault) = fault {
        return altered(fault.to_owned());
    }
    // Keyed anew for each run, so that nobody can make two alterations cancel out.
    let (secret, mut sums) = (RandomState::new(), HashMap::<i64, i64>::new());
    let mut add = |mark: Mark, side: Side| {
        let (mark, count) = mark.counted();
        let count = if matches!(side, Side::Sealed) { count } else { -count };
        let sum = sums.entry(mark.time.div_euclid(SLOT)).or_default();
        *sum = sum.wrapping_add(secret.hash_one(mark).cast_signed().wrapping_mul(count));
    };
    let (terms, mut roots) = (&seal.terms, trust.checkpoints.iter().map(|(_, kept)| (kept.size, None)).collect());
    match log::read(snapshot, terms, &mut roots, |mark| add(mark, Side::Sealed)).await? {
        Ok(tree) if tree == seal.tree => {}
        Ok(_) => return altered("the commits of the log do not come to the signed checkpoint".to_owned()),
        Err(fault) => return altered(fault),
    }
    let (rows, fault) = rows::read(snapshot, terms, add).await?;
    if let Some(slot) = sums.into_iter().filter(|(_, sum)| *sum != 0).map(|(slot, _)| slot).min() {
        return altered(locate(snapshot, terms, slot).await?);
    }
    let broken = seal.found_broken().map(|time| format!("`serve` found the seal broken at {time:.0}, and went on"));
    if let Some(fault) = fault.or(broken).or_else(|| betrayal(&seal, &roots, trust)) {
        return altered(fault);
    }
    if let Some((name, _)) = trust.checkpoints.iter().find(|(_, kept)| kept.size > 0 && roots[&kept.size].is_none()) {
        bail!("the checkpoint {name} is too old to be checked, as its part of the log is pruned; give a later one");
    }
    let time = |time| Timestamp::from_millisecond(time).unwrap_or_default();
    let outdated = trust.checkpoints.iter().filter(|(_, kept)| kept.size <= terms.dropped);
    Ok(Ok(Whole {
        rows,
        keys: terms.keys.iter().map(|(key, since)| (key.named(&terms.origin), time(*since))).collect(),
        pruned: terms.extent.pruned.map(time),
        is_being_pruned: !terms.is_swept(),
        outdated: outdated.map(|(name, _)| name.clone()).collect(),
        seal,
    }))
}

async fn locate(snapshot: &mut Transaction, terms: &Terms, slot: i64) -> Result<String> {
    let mut comparison = Comparison::default();
    let mut take = |mark: Mark, side: Side| {
        if mark.time.div_euclid(SLOT) == slot {
            comparison.take(mark, side);
        }
    };
    log::read(snapshot, terms, &mut Roots::new(), |mark| take(mark, Side::Sealed)).await?.ok();
    rows::read(snapshot, terms, take).await?;
    Ok(comparison.first_difference().unwrap_or_else(|| "the rows are not those that were sealed".to_owned()))
}

/// How a record that is sound in itself differs from what was kept elsewhere.
fn betrayal(seal: &Seal, roots: &Roots, trust: &Trust) -> Option<String> {
    let Terms { origin, keys, .. } = &seal.terms;
    if !trust.keys.is_empty() {
        if keys.is_empty() {
            return Some("the record is empty, and nothing has signed it".to_owned());
        }
        if let Some((key, since)) = keys.iter().find(|(key, _)| !trust.keys.contains(key)) {
            let (key, since) = (key.named(origin), Timestamp::from_millisecond(*since).unwrap_or_default());
            return Some(format!("from {since:.0} it is signed by a key that was not given, {key}"));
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
