//! Values along time: open causes, an operand's phases and stages, and the breaches of a policy.

use anyhow::Result;
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use crate::engine::analysis::View;
use crate::engine::history::changed_findings;
use crate::engine::model::{Key, Severity};
use crate::store::db::{Transaction, query};
use crate::store::read::answers::{Breach, Span, Timeline, TrendPoint};
use crate::store::read::record::{Record, timestamp};
use crate::store::seal::tables::{TALLIES, cells};
use crate::store::seal::{Cell, Mark};

const MINUTE: i64 = 60_000;
const MOST_STEPS: u32 = 1000;

/// Open causes that are not ignored, each under its worst severity: errors, warnings and infos.
pub type Tally = [i64; 3];

/// The tally of `after`, if any finding differs from `before`.
pub fn changed_tally(before: &View, after: &View) -> Option<Tally> {
    changed_findings(before, after).next()?;
    let (mut tally, mut seen) = (Tally::default(), FxHashSet::default());
    for finding in after.totals().findings.iter().filter(|finding| seen.insert(&finding.cause)) {
        tally[match finding.severity {
            Severity::Error => 0,
            Severity::Warning => 1,
            Severity::Info => 2,
        }] += 1;
    }
    Some(tally)
}

/// The columns `most_…` hold the minute's worst moment.
pub async fn write_tally(transaction: &mut Transaction, time: i64, tally: Tally) -> Result<Vec<Mark>> {
    let minute = Cell::Number(time - time.rem_euclid(MINUTE));
    let (mut marks, earlier) = TALLIES.remove(transaction, "minute = $1", minute).await?;
    let earlier = earlier.iter().map(|row| [1, 2, 3].map(|column| cells(row)[column].number()));
    let [[a, b, c], [d, e, f]] = [earlier.fold(tally, Ord::max), tally].map(|counts| counts.map(Cell::Number));
    marks.extend(TALLIES.insert(transaction, &[[minute, a, b, c, d, e, f]]).await?);
    Ok(marks)
}

impl Record {
    /// A point for each of `steps` equal parts of a range, to the minute. Parts before the record have none.
    pub async fn trend(&self, from: Timestamp, to: Timestamp, steps: u32) -> Result<Vec<TrendPoint>> {
        let Some(earliest) = self.earliest() else { return Ok(Vec::new()) };
        let (from, steps) = (from.as_millisecond(), i64::from(steps.clamp(1, MOST_STEPS)));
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
        let rows =
            query(select).bind(serde_json::to_string(&ranges)?).bind(MINUTE).all(&mut self.read().await?).await?;
        let point = |(time, errors, warnings, infos)| TrendPoint { time: timestamp(time), errors, warnings, infos };
        Ok(rows.into_iter().map(point).collect())
    }

    /// An operand's life up to `to`. A span that still held then has no end.
    pub async fn timeline(&self, subject: &Key, to: Timestamp) -> Result<Timeline> {
        let select =
            "SELECT part = 'operand', item, coalesce(json_extract(value, '$.phase'), json_extract(value, '$.stage')),
                since, CASE WHEN until <= ?2 THEN until END
            FROM (
                SELECT part, item, value, since, until FROM past WHERE subject = ?1 AND part IN ('operand', 'stage')
                UNION ALL
                SELECT part, item, value, since, NULL FROM present WHERE subject = ?1 AND part IN ('operand', 'stage')
            ) AS spans WHERE since <= ?2 ORDER BY since";
        let rows: Vec<(bool, String, String, i64, Option<i64>)> =
            query(select).bind(subject.to_string()).bind(to.as_millisecond()).all(&mut self.read().await?).await?;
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
    pub async fn breaches(&self, policy: &str, to: Timestamp, limit: usize) -> Result<Vec<Breach>> {
        let select = r#"SELECT subject, value, since, CASE WHEN until <= ?2 THEN until END FROM (
                SELECT subject, value, since, until FROM past
                WHERE part = 'verdict' AND value IN ('"outside"', '"intruder"') AND item = ?1
                UNION ALL
                SELECT subject, value, since, NULL FROM present
                WHERE part = 'verdict' AND value IN ('"outside"', '"intruder"') AND item = ?1
            ) AS spans WHERE since <= ?2 ORDER BY (until <= ?2) IS TRUE, since DESC, subject LIMIT ?3"#;
        let select =
            query(select).bind(policy).bind(to.as_millisecond()).bind(i64::try_from(limit).unwrap_or(i64::MAX));
        let breach = |(subject, verdict, since, until): (String, String, i64, Option<i64>)| {
            let value = (subject.parse().map_err(anyhow::Error::msg)?, serde_json::from_str(&verdict)?);
            Ok(Span { value, since: timestamp(since), until: until.map(timestamp) })
        };
        select.all(&mut self.read().await?).await?.into_iter().map(breach).collect()
    }
}
