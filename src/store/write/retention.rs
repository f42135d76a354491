//! The order of the writer's pruning: a sealed cut, the deletions, and a commit that says that they are done.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::settings::History;
use crate::store::read::record::timestamp;
use crate::store::seal;
use crate::store::write::commit::Commit;
use crate::store::write::prune;
use crate::store::write::writer::Writer;

const MOST_IN_MEMORY: u64 = 256 << 20;
/// For each so many bytes of the size cap, one pruned commit keeps a hash of its own.
const BYTES_FOR_A_HASH: u64 = 1024;

impl Writer {
    /// Does one short piece of pruning, and returns whether there may be more to do at once. Ages are counted back
    /// from `settled`, the latest time that has surely come.
    pub async fn prune(&mut self, limits: &History, now: Timestamp, settled: Timestamp) -> Result<bool> {
        let (mut head, now) = (self.record().head().clone(), now.as_millisecond());
        let Some(earliest) = head.earliest() else { return Ok(false) };
        let cap =
            if self.path.is_some() || self.is_shared() { limits.max_size } else { limits.max_size.min(MOST_IN_MEMORY) };
        if let Some(pruned) = head.pruned.filter(|_| !head.seal.terms.is_swept()) {
            let most = i64::try_from(cap / BYTES_FOR_A_HASH)?;
            let mut transaction = self.connection.begin().await?;
            let has_swept = seal::sweep(&head.seal, &mut transaction, most).await?
                || prune::sweep(&mut transaction, pruned, head.seal.terms.first_tally).await?;
            transaction.commit().await?;
            if !has_swept {
                let before = head.clone();
                Arc::make_mut(&mut head.seal).terms.swept = Some(pruned);
                self.commit(Some(Commit::of_terms(before, head)), None).await?;
                self.flush_log().await;
            }
            return Ok(true);
        }
        let (mut snapshot, settled) = (self.connection.begin_reading().await?, settled.as_millisecond().min(now));
        let cut = match self.pruning.by_age(&mut snapshot, earliest, settled, limits.retention).await? {
            None => prune::by_size(&mut snapshot, earliest, [settled, now], cap).await?,
            cut => cut,
        };
        drop(snapshot);
        let Some((cutoff, why)) = cut else { return Ok(false) };
        self.commit(Some(Commit::of_pruning(head, cutoff, now, &why)), None).await?;
        tracing::info!("pruned history before {:.0}: {why}", timestamp(cutoff));
        Ok(true)
    }

    /// The bytes that hold data.
    pub async fn size(&mut self) -> Result<u64> {
        prune::size(&mut self.connection.begin_reading().await?).await
    }
}
