//! The view at a recorded moment. Subjects that have not changed since are taken from memory, and only the rest is read.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::from_str;
use serde_json::value::RawValue;
use sqlx::SqliteConnection;

use super::rows::{Assembly, Part, Row, node_subject};
use super::{Coverage, Head, Past, Record, timestamp};
use crate::analysis::{View, Workload};
use crate::model::Text;

/// Enough to compare two moments.
const CACHED: usize = 2;

/// By time and, for a time that a later write could still change, the last write. Its lock also lets only one view be
/// built at a time, which bounds the memory that readers can take.
pub type Cache = tokio::sync::Mutex<VecDeque<((i64, Option<i64>), Arc<View>)>>;

/// Selects rows as one JSON array for each column: fetching them one by one, or grouped, takes several times as long.
macro_rules! in_columns {
    ($from:literal) => {
        concat!(
            "SELECT json_group_array(subject), json_group_array(part), json_group_array(item), '[' || coalesce(group_concat(
                iif(part = 'profile', coalesce((SELECT value FROM profiles WHERE id = row.value), 'null'), row.value)
            ), '') || ']' FROM ",
            $from
        )
    };
}

/// Rows, with each profile in place of its id. The values are still one JSON array.
struct Columns {
    subjects: Vec<Text>,
    parts: Vec<Part>,
    items: Vec<Text>,
    values: String,
}

impl Columns {
    async fn parse((subjects, parts, items, values): (String, String, String, String)) -> Result<Self> {
        let parse = move || {
            Ok(Self { subjects: from_str(&subjects)?, parts: from_str(&parts)?, items: from_str(&items)?, values })
        };
        tokio::task::spawn_blocking(parse).await?
    }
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
    let ended = in_columns!(
        "lengths CROSS JOIN past AS row ON row.longest = lengths.longest
        WHERE since > ?1 - lengths.longest AND since <= ?1 AND until > ?1"
    );
    let ended = Columns::parse(sqlx::query_as(ended).bind(at).fetch_one(&mut *connection).await?).await?;

    let newer = "SELECT json_group_array(subject) FROM (SELECT DISTINCT subject FROM present WHERE since > ?)";
    let known_since = if present.is_some() { at } else { i64::MIN };
    let newer: String = sqlx::query_scalar(newer).bind(known_since).fetch_one(&mut *connection).await?;
    let mut changed: FxHashSet<Text> = from_str(&newer)?;
    changed.extend(ended.subjects.iter().cloned());

    let lasting = in_columns!("present AS row WHERE since <= ?1 AND subject IN (SELECT value FROM json_each(?2))");
    let lasting = sqlx::query_as(lasting).bind(at).bind(serde_json::to_string(&changed)?).fetch_one(connection).await?;
    let read = [ended, Columns::parse(lasting).await?];
    tokio::task::spawn_blocking(move || assemble(time, &present.unwrap_or_default(), &changed, &read)).await?
}

fn assemble(time: Timestamp, present: &View, changed: &FxHashSet<Text>, read: &[Columns]) -> Result<View> {
    let is_unchanged = |subject: String| !changed.contains(subject.as_str());
    let mut assembly = Assembly::default();
    (assembly.settings, assembly.surroundings) = (present.settings.clone(), present.surroundings.clone());
    let nodes = present.nodes.nodes().iter().filter(|node| is_unchanged(node_subject(node)));
    assembly.nodes.extend(nodes.cloned());
    let workloads = present.workloads.values().filter(|workload| is_unchanged(workload.subject.to_string()));
    assembly.workloads.extend(workloads.map(|workload| Workload::clone(workload)));

    let mut by_subject: FxHashMap<&Text, Vec<Row>> = FxHashMap::default();
    for Columns { subjects, parts, items, values } in read {
        let values: Vec<&RawValue> = from_str(values).context("a row is not JSON")?;
        ensure!(values.len() == subjects.len(), "a row is not one JSON value");
        for (((subject, part), item), value) in subjects.iter().zip(parts).zip(items).zip(values) {
            by_subject.entry(subject).or_default().push((*part, item, value));
        }
    }
    for (subject, rows) in by_subject {
        assembly.add(subject, rows).with_context(|| format!("the rows of {subject:?} cannot be read"))?;
    }
    Ok(View::restore(time, assembly.settings, assembly.surroundings, assembly.nodes, assembly.workloads))
}
