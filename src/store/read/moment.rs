//! The view at a recorded moment. Subjects that have not changed since are taken from memory, and only the rest is read.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::engine::analysis::View;
use crate::store::db::{Transaction, query};
use crate::store::read::answers::{Coverage, Past};
use crate::store::read::assembly::{Assembly, Columns};
use crate::store::read::record::{Head, Record, timestamp};

/// Enough to compare two moments.
const CACHED: usize = 2;
/// Rows are read in pieces, which bounds the memory that they take. This divides every length in `lengths`.
const SLICES: i64 = 16;
const SUBJECTS_AT_A_TIME: usize = 1000;

/// Selects rows as one JSON array for each column: fetching them one by one, or grouped, takes several times as long.
macro_rules! in_columns {
    ($from:literal) => {
        concat!(
            "SELECT json_group_array(subject), json_group_array(part), json_group_array(item), '[' || coalesce(string_agg(
                CASE part WHEN 'profile' THEN coalesce((SELECT value FROM profiles WHERE id = held.value), 'null')
                ELSE held.value END, ','
            ), '') || ']' FROM ",
            $from
        )
    };
}

impl Record {
    pub async fn at(&self, time: Timestamp) -> Result<Past> {
        let (head, now) = (self.head().clone(), Timestamp::now());
        let at = time.as_millisecond();
        let coverage = match head {
            Head { began, .. } if began.is_none_or(|began| at < began) => Coverage::BeforeRecord(self.earliest()),
            Head { pruned: Some(pruned), .. } if at < pruned => Coverage::Pruned(timestamp(pruned)),
            _ if time > now => Coverage::Future,
            _ => {
                let mut gaps = self.gaps(time, time).await?.into_iter();
                let gap = gaps.find(|gap| gap.since < time && gap.until.is_none_or(|until| time < until));
                gap.map_or(Coverage::Recorded, Coverage::InGap)
            }
        };
        let nothing = || Arc::new(View::restore(time, Arc::default(), Default::default(), Vec::new(), []));
        if matches!(coverage, Coverage::BeforeRecord(_) | Coverage::Pruned(_)) {
            return Ok(Past { view: nothing(), coverage });
        }
        let view = self.view_at(time.min(now)).await;
        // Pruning may have overtaken the read.
        match self.head().pruned.filter(|pruned| at < *pruned) {
            Some(pruned) => Ok(Past { view: nothing(), coverage: Coverage::Pruned(timestamp(pruned)) }),
            None => Ok(Past { view: view?, coverage }),
        }
    }

    async fn view_at(&self, time: Timestamp) -> Result<Arc<View>> {
        let mut cache = self.moments.lock().await;
        let at = time.as_millisecond();
        let key = |latest: Option<i64>| (at, latest.filter(|latest| *latest <= at));
        let wanted = key(self.head().latest);
        if let Some((_, view)) = cache.iter().find(|(key, _)| *key == wanted) {
            return Ok(view.clone());
        }
        cache.truncate(CACHED - 1);
        let mut snapshot = self.read().await?;
        let latest: Option<i64> = query("SELECT latest FROM record").one(&mut snapshot).await?;
        // For an instant after each commit, the head is behind the database.
        let present = Some(self.head().clone()).filter(|head| head.latest == latest).map(|head| head.view);
        let view = Arc::new(read(&mut snapshot, at, time, present).await?);
        cache.push_front((key(latest), view.clone()));
        Ok(view)
    }
}

/// The view at `at`, dated `time`. `present`, if given, is what the table of that name holds.
pub async fn read(connection: &mut Transaction, at: i64, time: Timestamp, present: Option<Arc<View>>) -> Result<View> {
    let ended = in_columns!(
        "lengths CROSS JOIN past AS held WHERE held.longest = lengths.longest
        AND since > ?1 - lengths.longest / ?2 * (?3 + 1) AND since <= ?1 - lengths.longest / ?2 * ?3 AND until > ?1"
    );
    let mut assembling = spawn_blocking(|| Ok(Assembly::default()));
    for slice in 0..SLICES {
        let rows = query(ended).bind(at).bind(SLICES).bind(slice).one(connection).await?;
        assembling = add(assembling, rows).await?;
    }

    let newer = "SELECT json_group_array(subject) FROM (SELECT DISTINCT subject FROM present WHERE since > ?) AS newer";
    let known_since = if present.is_some() { at } else { i64::MIN };
    let newer: String = query(newer).bind(known_since).one(connection).await?;
    let assembly = complete(connection, assembling.await??, &newer, at).await?;
    spawn_blocking(move || assembly.finish(time, &present.unwrap_or_default())).await?
}

/// The present view, from the one that held at `latest`. Only PostgreSQL has the indexes for this.
pub async fn advance(connection: &mut Transaction, earlier: Arc<View>, latest: i64, time: Timestamp) -> Result<View> {
    let changed = "SELECT json_group_array(subject) FROM (
        SELECT subject FROM present WHERE since > ?1 UNION SELECT subject FROM past WHERE until > ?1
    ) AS changed";
    let changed: String = query(changed).bind(latest).one(connection).await?;
    let assembly = complete(connection, Assembly::default(), &changed, i64::MAX).await?;
    spawn_blocking(move || assembly.finish(time, &earlier)).await?
}

/// Adds the rows that still hold, and did at `at`, of the subjects so far and of those in the JSON array `more`.
async fn complete(connection: &mut Transaction, mut assembly: Assembly, more: &str, at: i64) -> Result<Assembly> {
    let changed = assembly.expect(serde_json::from_str(more)?);
    let lasting =
        in_columns!("present AS held WHERE since <= ?1 AND subject IN (SELECT value ->> 0 FROM json_each(?2))");
    let mut assembling = spawn_blocking(|| Ok(assembly));
    for subjects in changed.chunks(SUBJECTS_AT_A_TIME) {
        let rows: Vec<_> = subjects.iter().map(|subject| [subject]).collect();
        let select = query(lasting).bind(at).bind(serde_json::to_string(&rows)?);
        assembling = add(assembling, select.one(connection).await?).await?;
    }
    assembling.await?
}

/// Adds rows in the background, while the next are fetched.
async fn add(assembling: JoinHandle<Result<Assembly>>, rows: Columns) -> Result<JoinHandle<Result<Assembly>>> {
    let mut assembly = assembling.await??;
    Ok(spawn_blocking(move || assembly.add(&rows).map(|()| assembly)))
}
