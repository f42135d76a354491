//! Reads the whole log, and checks that each commit follows from those before it.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::TryStreamExt;

use super::carry::Carried;
use super::leaf::Leaf;
use super::mark::{Kind, Mark};
use super::terms::Terms;
use super::tree::{Hash, Tree, leaf_hash};
use crate::store::db::{Transaction, query};

/// The root at each size that was asked for. It stays `None` for one within a fold.
pub type Roots = BTreeMap<i64, Option<Hash>>;

/// Gives `take` the mark of each row that the record should have. The inner error is the first fault.
pub async fn read(
    connection: &mut Transaction,
    terms: &Terms,
    roots: &mut Roots,
    mut take: impl FnMut(Mark),
) -> Result<Result<Tree, String>> {
    let Some(carried) =
        Carried::read(connection, terms).await?.filter(|it| it.marks.iter().all(|m| may_carry(m, terms)))
    else {
        return Ok(
            Err("the table `carried`, which seals the rows that have outlived a pruning, was edited".to_owned()),
        );
    };
    carried.marks.into_iter().for_each(&mut take);

    let (mut tree, mut previous) = (Tree::default(), None::<Leaf>);
    let pruned = "SELECT number, span, hash, NULL FROM pruned_commits ORDER BY number";
    for select in [pruned, "SELECT number, 1, hash, body FROM commits ORDER BY number"] {
        let mut rows = query(select).stream(connection);
        while let Some(row) = rows.try_next().await? {
            let (number, span, hash, body): (i64, i64, Vec<u8>, Option<Vec<u8>>) = row.read()?;
            let body = body.as_deref();
            let fault = |what| Ok(Err(format!("commit {} of the log {what}", number.min(tree.size()))));
            if number != tree.size() || !tree.takes(span) {
                return fault("is missing or out of place");
            }
            let Some(hash) = Hash::try_from(hash).ok().filter(|hash| body.is_none_or(|body| leaf_hash(body) == *hash))
            else {
                return fault("was edited");
            };
            if number == terms.dropped && tree != carried.tree {
                return Ok(Err("the hashes of the pruned commits are not those that were sealed".to_owned()));
            }
            if number + span > terms.dropped {
                let Some(leaf) = body.and_then(Leaf::decode) else { return fault("cannot be read") };
                if let Some(rule) = broken_rule(&leaf, previous.as_ref(), terms) {
                    return fault(rule);
                }
                leaf.marks.iter().filter(|mark| !terms.has_pruned(mark)).copied().for_each(&mut take);
                previous = Some(leaf);
            }
            tree.push_subtree(hash, span);
            roots.entry(tree.size()).and_modify(|root| *root = Some(tree.root()));
        }
    }
    Ok(Ok(tree))
}

fn may_carry(mark: &Mark, terms: &Terms) -> bool {
    if mark.kind == Kind::Begun { terms.has_pruned(mark) && !mark.is_removal } else { !mark.kind.is_of_its_commit() }
}

/// These keep even the holder of the key from changing the past by adding to the log.
fn broken_rule(leaf: &Leaf, previous: Option<&Leaf>, terms: &Terms) -> Option<&'static str> {
    let is_backdated = |mark: &Mark| mark.kind.is_of_its_commit() && mark.time != leaf.time && !leaf.is_migrated;
    match previous {
        None if terms.dropped > 0 && Some(leaf.time) >= terms.extent.pruned => {
            Some("follows some that were pruned early")
        }
        Some(previous) if leaf.time < previous.time => Some("is dated before the one that it follows"),
        Some(previous) if leaf.is_migrated && !previous.is_migrated => Some("claims a second migration"),
        _ if leaf.is_migrated && terms.migrated != Some(leaf.time) => Some("claims a second migration"),
        _ if leaf.marks.iter().any(is_backdated) => Some("adds rows with another time than its own"),
        _ if leaf.marks.iter().any(|mark| mark.is_removal && !mark.kind.is_removable()) => Some("takes back a row"),
        _ => None,
    }
}
