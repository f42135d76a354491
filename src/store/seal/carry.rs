//! Prunes the log. What old commits said of the rows that outlive them is carried forward: from those commits and never
//! from the rows, so that pruning cannot make an altered row good.

use std::collections::HashMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;

use super::leaf::{Leaf, decode_marks, encode_marks};
use super::mark::{Kind, Mark, ShortHash};
use super::state::Seal;
use super::terms::Terms;
use super::tree::{Tree, leaf_hash, sha256};
use crate::store::db::{Transaction, query};

const COMMITS_PER_SWEEP: i64 = 2000;
/// How many of the oldest hashes become one.
const FOLD: i64 = 1024;

/// The one row of the table `carried`.
#[derive(Default)]
pub struct Carried {
    /// Of the pruned commits.
    pub tree: Tree,
    pub marks: Vec<Mark>,
}

fn hash(frontier: &[u8], marks: &[u8]) -> String {
    BASE64_STANDARD.encode(sha256(&[&sha256(&[frontier]), marks]))
}

impl Carried {
    /// `None` if it is not what the terms say.
    pub async fn read(connection: &mut Transaction, terms: &Terms) -> Result<Option<Self>> {
        let rows = query("SELECT frontier, marks FROM carried LIMIT 2");
        let rows: Vec<(Vec<u8>, Vec<u8>)> = rows.all(connection).await?;
        Ok(match (&rows[..], &terms.carried) {
            ([], None) => Some(Self::default()),
            ([(frontier, marks)], Some(sealed)) if hash(frontier, marks) == *sealed => {
                decode_marks(marks).map(|marks| Self { tree: Tree::restore(terms.dropped, frontier), marks })
            }
            _ => None,
        })
    }
}

#[derive(Default)]
struct Survivors {
    /// By subject, part and item: the latest beginning and the latest end. Migrated commits are not in order of time.
    state: HashMap<ShortHash, (Option<Mark>, Option<i64>)>,
    others: HashMap<Mark, i64>,
}

impl Survivors {
    fn take_state(&mut self, mark: &Mark) {
        let (begun, ended) = self.state.entry(if mark.kind == Kind::Begun { mark.end } else { mark.hash }).or_default();
        match mark.kind {
            Kind::Begun => *begun = Some(*mark).max(*begun),
            _ => *ended = Some(mark.time).max(*ended),
        }
    }

    fn take_others(&mut self, marks: &[Mark], terms: &Terms) {
        let outlives = |mark: &&Mark| !is_state(mark) && mark.kind != Kind::Evidence && !terms.has_pruned(mark);
        for (mark, count) in marks.iter().filter(outlives).map(|mark| mark.counted()) {
            *self.others.entry(mark).or_default() += count;
        }
    }

    fn finish(self) -> Vec<Mark> {
        let state = self.state.into_values().filter_map(|(begun, ended)| begun.filter(|it| Some(it.time) >= ended));
        let others = self.others.into_iter().filter(|(_, count)| *count != 0);
        let mut marks: Vec<Mark> = state.chain(others.map(|(mark, n)| Mark { is_removal: n < 0, ..mark })).collect();
        marks.sort_unstable();
        marks
    }
}

fn is_state(mark: &Mark) -> bool {
    matches!(mark.kind, Kind::Begun | Kind::Ended)
}

/// Moves the terms' start of the record to `cutoff`.
pub async fn carry(seal: &mut Seal, transaction: &mut Transaction, cutoff: i64, now: i64) -> Result<()> {
    let (before, terms) = (seal.terms.clone(), &mut seal.terms);
    let first_tally = query("SELECT max(minute) FROM tallies WHERE minute <= $1").bind(cutoff);
    (terms.extent.pruned, terms.first_tally) = (Some(cutoff), first_tally.one(transaction).await?);
    let Carried { mut tree, marks } = Carried::read(transaction, &before).await?.unwrap_or_else(|| {
        terms.broken.get_or_insert(now);
        Carried { tree: Tree::restore(before.dropped, &[]), marks: Vec::new() }
    });
    let mut survivors = Survivors::default();
    marks.iter().filter(|mark| is_state(mark)).for_each(|mark| survivors.take_state(mark));
    survivors.take_others(&marks, terms);

    // The last commit before the cut stays, as proof that none after it went.
    let mut last = None;
    // Nothing has proved that these commits are the sealed ones. So the terms get the root of what was read, which
    // `verify` checks, and so does the next pruning before it replaces that root.
    let (mut read, mut is_at_end) = (tree.clone(), true);
    let mut unconfirmed = before.carried_from.clone();
    let commits = query("SELECT body FROM commits WHERE number >= $1 ORDER BY number").bind(before.dropped);
    let mut commits = commits.stream(transaction);
    while let Some(row) = commits.try_next().await? {
        let body = &row.read::<Vec<u8>>()?;
        let hash = leaf_hash(body);
        read.push(hash);
        unconfirmed.take_if(|(size, root)| *size == read.size() && *root == BASE64_STANDARD.encode(read.root()));
        let Some(leaf) = Leaf::decode(body).filter(|leaf| leaf.is_migrated || leaf.time <= cutoff) else {
            is_at_end = false;
            break;
        };
        let newly_pruned =
            leaf.marks.iter().filter(|it| is_state(it) && terms.has_pruned(it) && !before.has_pruned(it));
        newly_pruned.for_each(|mark| survivors.take_state(mark));
        if leaf.time < cutoff
            && let Some((hash, marks)) = last.replace((hash, leaf.marks))
        {
            tree.push(hash);
            survivors.take_others(&marks, terms);
        }
    }
    drop(commits);
    if unconfirmed.is_some() || is_at_end && read != seal.tree {
        terms.broken.get_or_insert(now);
    }
    terms.carried_from = Some((read.size(), BASE64_STANDARD.encode(read.root())));

    let marks = encode_marks(&survivors.finish());
    (terms.dropped, terms.carried) = (tree.size(), Some(hash(tree.frontier(), &marks)));
    query("DELETE FROM carried").execute(transaction).await?;
    let insert = query("INSERT INTO carried (frontier, marks) VALUES ($1, $2)");
    insert.bind(tree.frontier()).bind(marks).execute(transaction).await?;
    Ok(())
}

/// Cuts some pruned commits down to their hashes, which old checkpoints are checked against, or folds the oldest of
/// those when there are more than `max_hashes`. Returns whether it did.
pub async fn sweep(seal: &Seal, transaction: &mut Transaction, max_hashes: i64) -> Result<bool> {
    let dropped = seal.terms.dropped;
    let first = query("SELECT min(number) FROM commits WHERE number < $1").bind(dropped);
    let first: Option<i64> = first.one(transaction).await?;
    if let Some(end) = first.map(|first| dropped.min(first + COMMITS_PER_SWEEP)) {
        let keep =
            "INSERT INTO pruned_commits (number, span, hash) SELECT number, 1, hash FROM commits WHERE number < $1";
        for statement in [keep, "DELETE FROM commits WHERE number < $1"] {
            query(statement).bind(end).execute(transaction).await?;
        }
    } else {
        let oldest = "SELECT number, hash FROM pruned_commits WHERE span = 1 AND number < $1 ORDER BY number LIMIT $2";
        let oldest = query(oldest).bind(dropped - max_hashes).bind(FOLD);
        let oldest: Vec<(i64, Vec<u8>)> = oldest.all(transaction).await?;
        let Some(&(start, _)) = oldest.first().filter(|_| oldest.len() as i64 == FOLD) else { return Ok(false) };
        let mut tree = Tree::default();
        oldest.into_iter().for_each(|(_, hash)| tree.push(hash.try_into().unwrap_or_default()));
        let delete = query("DELETE FROM pruned_commits WHERE number > $1 AND number < $2");
        delete.bind(start).bind(start + FOLD).execute(transaction).await?;
        let update = query("UPDATE pruned_commits SET span = $1, hash = $2 WHERE number = $3");
        update.bind(FOLD).bind(&tree.root()[..]).bind(start).execute(transaction).await?;
    }
    Ok(true)
}
