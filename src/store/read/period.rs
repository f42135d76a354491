//! What held at any time in a period, for its report.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use crate::engine::analysis::{ClusterWide, View};
use crate::engine::findings::Verdict;
use crate::engine::history::{Gap, Interruptions};
use crate::engine::model::{Key, Phase, Stage, Text};
use crate::engine::settings::Settings;
use crate::store::db::{Transaction, query};
use crate::store::read::record::timestamp;
use crate::store::read::series::Span;
use crate::store::schema::from_json;
use crate::store::seal::tables::IDS_PER_MILLISECOND;

/// A span that still held at the period's end has no `until`.
#[derive(Default)]
pub struct Period {
    /// Oldest first.
    pub settings: Vec<Span<Settings>>,
    /// The workload, the policy and the verdict, in order of workload.
    pub breaches: Vec<Span<(Key, Text, Verdict)>>,
    /// The operand, the node and the stage, in order of operand, node and time.
    pub installs: Vec<Span<(Key, Text, Stage)>>,
    /// The operand and its phase, in order of operand and time.
    pub phases: Vec<Span<(Key, Phase)>>,
    /// One of the lists had more than were asked for.
    pub is_cut_short: bool,
}

/// `$past` and `$present` may narrow the search, where no index does.
macro_rules! overlapping {
    ($condition:literal, $past:literal, $present:expr) => {
        concat!(
            "SELECT subject, item, value, since, CASE WHEN until <= $2 THEN until END FROM (
                SELECT subject, item, value, since, until FROM ",
            $past,
            " until > $1 AND since <= $2 AND ",
            $condition,
            " UNION ALL SELECT subject, item, value, since, NULL FROM present WHERE since <= $2 AND ",
            $condition,
            $present,
            ") AS spans ORDER BY subject, item, since LIMIT $3"
        )
    };
    (operands $condition:literal) => {
        overlapping!($condition, "past WHERE", " AND subject IN (SELECT value ->> 0 FROM json_each($4))")
    };
}

/// `present`, if given, is what the table of that name holds.
pub async fn read(
    snapshot: &mut Transaction,
    from: Timestamp,
    to: Timestamp,
    limit: usize,
    present: Option<Arc<View>>,
) -> Result<Period> {
    #[derive(Deserialize)]
    struct OnNode {
        stage: Stage,
    }
    #[derive(Deserialize)]
    struct OfOperand {
        phase: Phase,
    }
    let mut period = Period::default();
    let queries = [
        overlapping!(
            "subject = '' AND part = 'settings'",
            "lengths CROSS JOIN past WHERE past.longest = lengths.longest AND since > $1 - lengths.longest AND",
            ""
        ),
        overlapping!(r#"part = 'verdict' AND value IN ('"outside"', '"intruder"')"#, "past WHERE", ""),
        overlapping!(operands "part IN ('operand', 'stage') AND item <> ''"),
        overlapping!(operands "part IN ('operand', 'stage') AND item = ''"),
    ];
    let operands: Vec<String> = match present {
        Some(view) => view.totals().operands.iter().map(Key::to_string).collect(),
        None => query("SELECT subject FROM present WHERE part = 'operand'").all(snapshot).await?,
    };
    let operands = serde_json::to_string(&Vec::from_iter(operands.iter().map(|subject| [subject])))?;
    let mut lists = Vec::new();
    for (sql, subjects) in queries.into_iter().zip([None, None, Some(&operands), Some(&operands)]) {
        let select = query(sql).bind(from.as_millisecond()).bind(to.as_millisecond()).bind(i64::try_from(limit)? + 1);
        let mut rows: Vec<Row> =
            subjects.into_iter().fold(select, |it, all| it.bind(all.as_str())).all(snapshot).await?;
        period.is_cut_short |= rows.len() > limit;
        rows.truncate(limit);
        lists.push(rows);
    }
    let key = |subject: &str| subject.parse::<Key>().map_err(anyhow::Error::msg);
    period.settings = spans(&lists[0], |_, _, json| Ok(from_json(json)?))?;
    period.breaches = spans(&lists[1], |subject, policy, json| Ok((key(subject)?, policy.into(), from_json(json)?)))?;
    period.installs = spans(&lists[2], |subject, node, json| {
        Ok((key(subject)?, node.into(), serde_json::from_str::<OnNode>(json)?.stage))
    })?;
    period.phases =
        spans(&lists[3], |subject, _, json| Ok((key(subject)?, serde_json::from_str::<OfOperand>(json)?.phase)))?;
    Ok(period)
}

/// Every gap in the record, and every time in which some kind could not be listed.
pub async fn interruptions(
    snapshot: &mut Transaction,
    earliest: Timestamp,
    is_pruned: bool,
    gaps: Vec<Gap>,
) -> Result<Interruptions> {
    // `past` has no index by subject. A row begins with each such entry, and so is found by its key; only the row
    // whose entry was pruned must be searched for.
    let select = "WITH changes AS (SELECT id / ?1 AS time FROM history WHERE type = 'visibility-changed')
        SELECT value, CASE WHEN EXISTS (SELECT 1 FROM changes) THEN since ELSE ?2 END
        FROM present WHERE subject = '' AND part = 'surroundings'
        UNION ALL
        SELECT value, since FROM changes CROSS JOIN lengths CROSS JOIN past
        WHERE past.longest = lengths.longest AND since = time AND subject = '' AND part = 'surroundings'
        UNION ALL
        SELECT value, since FROM lengths CROSS JOIN past
        WHERE ?3 = 1 AND EXISTS (SELECT 1 FROM changes) AND past.longest = lengths.longest
            AND since > ?2 - lengths.longest AND since <= ?2 AND until > ?2 AND subject = '' AND part = 'surroundings'
        ORDER BY 2";
    let select = query(select).bind(IDS_PER_MILLISECOND).bind(earliest.as_millisecond()).bind(i64::from(is_pruned));
    let rows: Vec<(String, i64)> = select.all(snapshot).await?;
    let mut states: Vec<(Vec<Text>, Timestamp)> = Vec::new();
    for (json, since) in rows {
        let unlisted = from_json::<ClusterWide>(&json)?.not_checked.into_iter().filter(|unread| !unread.partial);
        states.push((unlisted.map(|unread| unread.kind).collect(), timestamp(since).max(earliest)));
    }
    states.dedup_by(|later, earlier| later.0 == earlier.0);
    let ends = states.iter().skip(1).map(|(_, since)| Some(*since)).chain([None]);
    let unlisted = states.iter().zip(ends).filter(|((kinds, _), _)| !kinds.is_empty());
    let unlisted = unlisted.map(|((kinds, since), until)| (kinds.clone(), *since, until));
    Ok(Interruptions::new(Some(earliest), gaps, unlisted))
}

type Row = (String, String, String, i64, Option<i64>);

fn spans<T: PartialEq>(rows: &[Row], read: impl Fn(&str, &str, &str) -> Result<T>) -> Result<Vec<Span<T>>> {
    let mut spans = Vec::new();
    for (subject, item, json, since, until) in rows {
        Span::extend(&mut spans, read(subject, item, json)?, timestamp(*since), until.map(timestamp));
    }
    Ok(spans)
}
