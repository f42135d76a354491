//! What held at any time in a period, for its report.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use crate::engine::findings::Verdict;
use crate::engine::model::{Key, Stage, Text};
use crate::engine::settings::Settings;
use crate::store::db::query;
use crate::store::read::answers::Span;
use crate::store::read::record::{Record, timestamp};
use crate::store::schema::from_json;

/// A span that still held at the period's end has no `until`.
#[derive(Default)]
pub struct Period {
    /// Oldest first.
    pub settings: Vec<Span<Settings>>,
    /// The workload, the policy and the verdict, in order of workload.
    pub breaches: Vec<Span<(Key, Text, Verdict)>>,
    /// The operand, the node and the stage, in order of operand, node and time.
    pub installs: Vec<Span<(Key, Text, Stage)>>,
    /// One of the lists had more than were asked for.
    pub is_cut_short: bool,
}

/// `$past` may narrow the search for ended rows, where no index does.
macro_rules! overlapping {
    ($condition:literal, $past:literal) => {
        concat!(
            "SELECT subject, item, value, since, CASE WHEN until <= $2 THEN until END FROM (
                SELECT subject, item, value, since, until FROM ",
            $past,
            " until > $1 AND since <= $2 AND ",
            $condition,
            " UNION ALL SELECT subject, item, value, since, NULL FROM present WHERE since <= $2 AND ",
            $condition,
            ") AS spans ORDER BY subject, item, since LIMIT $3"
        )
    };
}

impl Record {
    pub async fn period(&self, from: Timestamp, to: Timestamp, most: usize) -> Result<Period> {
        #[derive(Deserialize)]
        struct OnNode {
            stage: Stage,
        }
        let (mut period, mut snapshot) = (Period::default(), self.read().await?);
        let queries = [
            overlapping!(
                "subject = '' AND part = 'settings'",
                "lengths CROSS JOIN past WHERE past.longest = lengths.longest AND since > $1 - lengths.longest AND"
            ),
            overlapping!(r#"part = 'verdict' AND value IN ('"outside"', '"intruder"')"#, "past WHERE"),
            overlapping!("part IN ('operand', 'stage') AND item <> ''", "past WHERE"),
        ];
        let mut lists = Vec::new();
        for select in queries {
            let select = query(select).bind(from.as_millisecond()).bind(to.as_millisecond());
            let mut rows: Vec<Row> = select.bind(i64::try_from(most)? + 1).all(&mut snapshot).await?;
            period.is_cut_short |= rows.len() > most;
            rows.truncate(most);
            lists.push(rows);
        }
        let key = |subject: &str| subject.parse::<Key>().map_err(anyhow::Error::msg);
        period.settings = spans(&lists[0], |_, _, json| Ok(from_json(json)?))?;
        period.breaches =
            spans(&lists[1], |subject, policy, json| Ok((key(subject)?, policy.into(), from_json(json)?)))?;
        period.installs = spans(&lists[2], |subject, node, json| {
            Ok((key(subject)?, node.into(), serde_json::from_str::<OnNode>(json)?.stage))
        })?;
        Ok(period)
    }
}

type Row = (String, String, String, i64, Option<i64>);

fn spans<T: PartialEq>(rows: &[Row], read: impl Fn(&str, &str, &str) -> Result<T>) -> Result<Vec<Span<T>>> {
    let mut spans = Vec::new();
    for (subject, item, json, since, until) in rows {
        Span::extend(&mut spans, read(subject, item, json)?, timestamp(*since), until.map(timestamp));
    }
    Ok(spans)
}
