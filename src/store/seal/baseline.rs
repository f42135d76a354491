//! Seals a record of format 1 as it stands.

use anyhow::Result;
use futures::TryStreamExt;

use super::carry::carry;
use super::key::SigningKey;
use super::leaf::Leaf;
use super::mark::Mark;
use super::state::Seal;
use super::tables::{self, BY_POOL, HISTORY};
use super::terms::Terms;
use crate::store::db::Transaction;

const MAX_MARKS_PER_COMMIT: usize = 4000;

/// `reader` sees the record as it was before `transaction`, and `marks` are of what that has added.
pub async fn seal_migrated(
    seal: &mut Seal,
    (transaction, reader): (&mut Transaction, &mut Transaction),
    key: &SigningKey,
    time: i64,
    mut marks: Vec<Mark>,
) -> Result<()> {
    let leaf = |marks| Leaf { is_migrated: true, time, terms: Default::default(), marks };
    // The log gets a new name, so that no public key from before can vouch for it.
    seal.terms = Terms { migrated: Some(time), extent: seal.terms.extent.clone(), ..Terms::default() };
    for table in tables::ALL.iter().filter(|table| table.name != BY_POOL.name) {
        // An entry that goes missing is named by its place.
        let mut rows = table.select(if table.name == HISTORY.name { "ORDER BY id" } else { "" }).stream(reader);
        while let Some(row) = rows.try_next().await? {
            let cells = tables::cells(&row);
            marks.push(table.mark(&cells));
            marks.extend(table.end_mark(&cells));
            if marks.len() >= MAX_MARKS_PER_COMMIT {
                seal.append_leaf(transaction, key, leaf(std::mem::take(&mut marks))).await?;
            }
        }
    }
    seal.append_leaf(transaction, key, leaf(marks)).await?;
    if let Some(cutoff) = seal.terms.extent.pruned.take() {
        carry(seal, transaction, cutoff, time).await?;
        seal.append(transaction, key, time, Vec::new()).await?;
    }
    Ok(())
}
