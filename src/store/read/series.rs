//! Values along time: open causes, an operand's phases and stages, and the breaches of a policy.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::findings::Verdict;
use crate::engine::model::{Key, Phase, Stage, Text};
use crate::store::db::{Transaction, query};
use crate::store::read::record::timestamp;

pub const MINUTE: i64 = 60_000;
const MAX_STEPS: u32 = 1000;

/// The causes that were open at the worst moment of the step that starts at `time`. Ignored ones do not count.
#[derive(Clone, Debug, PartialEq)]
pub struct TrendPoint {
    pub time: Timestamp,
    pub errors: u32,
    pub warnings: u32,
    pub infos: u32,
}

/// A value and the time in which it held.
#[derive(Clone, Debug, PartialEq)]
pub struct Span<T> {
    pub value: T,
    pub since: Timestamp,
    /// `None` while it holds.
    pub until: Option<Timestamp>,
}

/// An operand's life, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub phases: Vec<Span<Phase>>,
    /// By node.
    pub stages: BTreeMap<Text, Vec<Span<Stage>>>,
}

/// A workload that was outside a policy, or intruded on its nodes.
pub type Breach = Span<(Key, Verdict)>;

impl<T: PartialEq> Span<T> {
    /// Adds a span to those before it, as part of the last one if it only continues that.
    pub(in crate::store) fn extend(spans: &mut Vec<Self>, value: T, since: Timestamp, until: Option<Timestamp>) {
        match spans.last_mut() {
            Some(last) if last.value == value && last.until == Some(since) => last.until = until,
            _ => spans.push(Self { value, since, until }),
        }
    }
}

/// A point for each of `steps` equal parts of a range, to the minute. Parts before the record have none.
pub async fn trend(
    snapshot: &mut Transaction,
    earliest: Timestamp,
    from: Timestamp,
    to: Timestamp,
    steps: u32,
) -> Result<Vec<TrendPoint>> {
    let (from, steps) = (from.as_millisecond(), i64::from(steps.clamp(1, MAX_STEPS)));
    let start = |step: i64| from + (to.as_millisecond() - from).max(0) * step / steps;
    let ranges = (0..steps).map(|step| (start(step), start(step + 1)));
    let ranges: Vec<_> = ranges.filter(|(_, end)| *end >= earliest.as_millisecond()).collect();
    let select = "WITH steps AS (
            SELECT CAST(value ->> 0 AS BIGINT) AS start, CAST(value ->> 1 AS BIGINT) AS finish FROM json_each(?1)
        ),
        moments (start, errors, warnings, infos) AS (
            SELECT start, 0, 0, 0 FROM steps
            UNION ALL
            SELECT start, errors, warnings, infos
            FROM steps JOIN tallies ON minute = (SELECT max(minute) FROM tallies WHERE minute <= start - ?2)
            UNION ALL
            SELECT start, most_errors, most_warnings, most_infos
            FROM steps CROSS JOIN tallies WHERE minute > start - ?2 AND minute <= finish
        )
        SELECT start, errors, warnings, infos FROM (
            SELECT *, row_number() OVER (PARTITION BY start ORDER BY errors DESC, warnings DESC, infos DESC) AS place
            FROM moments
        ) AS ranked WHERE place = 1 ORDER BY start";
    let rows = query(select).bind(serde_json::to_string(&ranges)?).bind(MINUTE).all(snapshot).await?;
    let point = |(time, errors, warnings, infos)| TrendPoint { time: timestamp(time), errors, warnings, infos };
    Ok(rows.into_iter().map(point).collect())
}

/// An operand's life up to `to`. A span that still held then has no end.
pub async fn timeline(snapshot: &mut Transaction, subject: &Key, to: Timestamp) -> Result<Timeline> {
    let select =
        "SELECT part = 'operand', item, coalesce(json_extract(value, '$.phase'), json_extract(value, '$.stage')),
            since, CASE WHEN until <= ?2 THEN until END
        FROM (
            SELECT part, item, value, since, until FROM past WHERE subject = ?1 AND part IN ('operand', 'stage')
            UNION ALL
            SELECT part, item, value, since, NULL FROM present WHERE subject = ?1 AND part IN ('operand', 'stage')
        ) AS spans WHERE since <= ?2 ORDER BY since";
    let rows: Vec<(bool, String, String, i64, Option<i64>)> =
        query(select).bind(subject.to_string()).bind(to.as_millisecond()).all(snapshot).await?;
    let mut timeline = Timeline::default();
    for (is_phase, node, value, since, until) in rows {
        let (since, until) = (timestamp(since), until.map(timestamp));
        if is_phase {
            Span::extend(&mut timeline.phases, value.parse().map_err(anyhow::Error::msg)?, since, until);
        } else {
            let stages = timeline.stages.entry(node.into()).or_default();
            Span::extend(stages, value.parse().map_err(anyhow::Error::msg)?, since, until);
        }
    }
    Ok(timeline)
}

/// Who broke a policy up to `to`: those who still did then, and then the rest, the latest first.
pub async fn breaches(snapshot: &mut Transaction, policy: &str, to: Timestamp, limit: usize) -> Result<Vec<Breach>> {
    let select = r#"SELECT subject, value, since, CASE WHEN until <= ?2 THEN until END FROM (
            SELECT subject, value, since, until FROM past
            WHERE part = 'verdict' AND value IN ('"outside"', '"intruder"') AND item = ?1
            UNION ALL
            SELECT subject, value, since, NULL FROM present
            WHERE part = 'verdict' AND value IN ('"outside"', '"intruder"') AND item = ?1
        ) AS spans WHERE since <= ?2 ORDER BY (until <= ?2) IS TRUE, since DESC, subject LIMIT ?3"#;
    let select = query(select).bind(policy).bind(to.as_millisecond()).bind(i64::try_from(limit).unwrap_or(i64::MAX));
    let breach = |(subject, verdict, since, until): (String, String, i64, Option<i64>)| {
        let value = (subject.parse().map_err(anyhow::Error::msg)?, serde_json::from_str(&verdict)?);
        Ok(Span { value, since: timestamp(since), until: until.map(timestamp) })
    };
    select.all(snapshot).await?.into_iter().map(breach).collect()
}
