//! The view at a recorded moment. Subjects that have not changed since are taken from memory, and only the rest is read.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use futures::TryStreamExt;
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use sqlx::SqliteConnection;

use super::rows::Assembly;
use super::{Coverage, Head, Past, Record, timestamp};
use crate::analysis::{View, Workload};

/// Enough to compare two moments.
const CACHED: usize = 2;

/// By time and, for a time that a later write could still change, the last write. Its lock also lets only one view be
/// built at a time, which bounds the memory that readers can take.
pub type Cache = tokio::sync::Mutex<VecDeque<((i64, Option<i64>), Arc<View>)>>;

/// Each subject's rows as one JSON array, since fetching rows one by one would take most of the time.
macro_rules! by_subject {
    ($from:literal) => {
        concat!(
            r#"SELECT subject, '[' || group_concat('["' || part || '",' || json_quote(item) || ',' || iif(
                part = 'profile', coalesce((SELECT value FROM profiles WHERE id = row.value), 'null'), row.value
            ) || ']') || ']' FROM "#,
            $from,
            " GROUP BY subject"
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
        let nothing = || Arc::new(View::restore(time, head.view.settings.clone(), Default::default(), Vec::new(), []));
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
        let mut snapshot = self.pool.begin().await?;
        let latest: Option<i64> = sqlx::query_scalar("SELECT latest FROM record").fetch_one(&mut *snapshot).await?;
        // For an instant after each commit, the head is behind the database.
        let present = Some(self.head().clone()).filter(|head| head.latest == latest).map(|head| head.view);
        let view = Arc::new(read(&mut snapshot, at, time, present).await?);
        cache.push_front((key(latest), view.clone()));
        Ok(view)
    }
}

/// The view at `at`, dated `time`. `present`, if given, is what the table of that name holds.
pub async fn read(
    connection: &mut SqliteConnection,
    at: i64,
    time: Timestamp,
    present: Option<Arc<View>>,
) -> Result<View> {
    let mut changed: FxHashMap<String, Vec<String>> = FxHashMap::default();
    let newer = sqlx::query_scalar(
        "SELECT json_group_array(subject) FROM (SELECT DISTINCT subject FROM present WHERE since > ?)",
    );
    let newer: String = newer.bind(if present.is_some() { at } else { i64::MIN }).fetch_one(&mut *connection).await?;
    changed.extend(serde_json::from_str::<Vec<String>>(&newer)?.into_iter().map(|subject| (subject, Vec::new())));

    let ended = by_subject!(
        "lengths CROSS JOIN past AS row ON row.longest = lengths.longest
        WHERE since > ?1 - lengths.longest AND since <= ?1 AND until > ?1"
    );
    gather(sqlx::query_as(ended).bind(at).fetch(&mut *connection), &mut changed).await?;
    let lasting = by_subject!("present AS row WHERE since <= ?1 AND subject IN (SELECT value FROM json_each(?2))");
    let subjects = serde_json::to_string(&changed.keys().collect::<Vec<_>>())?;
    gather(sqlx::query_as(lasting).bind(at).bind(subjects).fetch(connection), &mut changed).await?;

    tokio::task::spawn_blocking(move || assemble(time, &present.unwrap_or_default(), changed)).await?
}

async fn gather(
    mut rows: impl futures::Stream<Item = sqlx::Result<(String, String)>> + Unpin,
    into: &mut FxHashMap<String, Vec<String>>,
) -> Result<()> {
    while let Some((subject, array)) = rows.try_next().await? {
        into.entry(subject).or_default().push(array);
    }
    Ok(())
}

fn assemble(time: Timestamp, present: &View, changed: FxHashMap<String, Vec<String>>) -> Result<View> {
    let mut name = String::new();
    let mut is_unchanged = |subject: std::fmt::Arguments| {
        name.clear();
        name.write_fmt(subject).is_ok() && !changed.contains_key(&name)
    };
    let mut assembly = Assembly::default();
    (assembly.settings, assembly.surroundings) = (present.settings.clone(), present.surroundings.clone());
    let nodes = present.nodes.nodes().iter().filter(|node| is_unchanged(format_args!("Node/{}", node.name)));
    assembly.nodes.extend(nodes.cloned());
    let workloads = present.workloads.values().filter(|workload| is_unchanged(format_args!("{}", workload.subject)));
    assembly.workloads.extend(workloads.map(|workload| Workload::clone(workload)));
    for (subject, arrays) in changed {
        assembly.add(&subject, &arrays)?;
    }
    Ok(View::restore(time, assembly.settings, assembly.surroundings, assembly.nodes, assembly.workloads))
}
