//! Finds history entries.

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::history::{self, Actor, Entry, EntryType, Gap, TriggerSearch};
use crate::engine::model::{Key, Text};
use crate::store::db::{Query, Transaction, query};
use crate::store::read::record::timestamp;
use crate::store::schema::from_json;
use crate::store::seal::tables::IDS_PER_MILLISECOND;

#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Newest first.
    pub items: Vec<Entry>,
    /// The cursor of the next page.
    pub next: Option<i64>,
}

type Row = (i64, String, String, String, Maybe, String, String, String, Maybe, Maybe, Maybe, Maybe);
type Maybe = Option<String>;

macro_rules! select_entries {
    ($condition:literal) => {
        concat!(
            "SELECT id, type, subject, summary, manager, dating, pools, detail, username, acting_as, audit_id, matched
            FROM history LEFT JOIN actors ON entry = id AND revision = (SELECT max(revision) FROM actors WHERE entry = id)
            WHERE ",
            $condition
        )
    };
}

pub fn first_id(milliseconds: i64) -> i64 {
    milliseconds.saturating_mul(IDS_PER_MILLISECOND)
}

pub fn last_id(milliseconds: i64) -> i64 {
    first_id(milliseconds).saturating_add(IDS_PER_MILLISECOND - 1)
}

fn entry(row: Row) -> Result<Entry> {
    let (id, kind, subject, summary, manager, dating, pools, detail, user, acting_as, audit_id, matched) = row;
    let actor = |user| {
        let matched = matched.unwrap_or_default().parse().map_err(anyhow::Error::msg)?;
        anyhow::Ok(Actor { user, acting_as, audit_id: audit_id.unwrap_or_default(), matched })
    };
    let read = || {
        anyhow::Ok(Entry {
            id,
            time: timestamp(id / IDS_PER_MILLISECOND),
            kind: kind.parse().map_err(anyhow::Error::msg)?,
            subject: subject.parse().ok(),
            summary,
            manager: manager.map(Text::from),
            actor: user.map(actor).transpose()?,
            dating: dating.parse().map_err(anyhow::Error::msg)?,
            pools: serde_json::from_str(&pools)?,
            detail: from_json(&detail)?,
        })
    };
    read().with_context(|| format!("history entry {id} cannot be read"))
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Inclusive. A gap that began by then counts, although its entry is dated at its end.
    pub to: Option<Timestamp>,
    pub subject: Option<Key>,
    pub namespace: Option<String>,
    pub pool: Option<String>,
    /// A user, who acted or was impersonated.
    pub actor: Option<String>,
    /// Empty takes every type.
    pub types: Vec<EntryType>,
    /// Keeps `watch-gap` and `history-pruned` entries whatever the other filters say.
    pub with_gaps: bool,
}

impl Filter {
    /// What entries of one type must match, if they are wanted at all.
    fn for_type(&self, kind: EntryType) -> Option<&Self> {
        static EVERYTHING: std::sync::LazyLock<Filter> = std::sync::LazyLock::new(Filter::default);
        match kind {
            EntryType::WatchGap | EntryType::HistoryPruned if self.with_gaps => Some(&EVERYTHING),
            _ if self.actor.is_some() && !kind.can_have_actor() => None,
            _ => (self.types.is_empty() || self.types.contains(&kind)).then_some(self),
        }
    }
}

/// The stored entries before the cursor, newest first.
async fn find(connection: &mut Transaction, filter: &Filter, cursor: Option<i64>, limit: usize) -> Result<Vec<Entry>> {
    let lowest = filter.from.map_or(0, |from| first_id(from.as_millisecond()));
    let before_cursor = cursor.map_or(i64::MAX, |cursor| cursor.saturating_sub(1));
    let highest = filter.to.map_or(i64::MAX, |to| last_id(to.as_millisecond())).min(before_cursor);
    let limit = i64::try_from(limit).unwrap_or(i64::MAX);
    let mut select = query(select_entries!("id IN (SELECT CAST(NULL AS BIGINT) WHERE false"));
    for (kind, filter) in EntryType::ALL.iter().filter_map(|kind| Some((*kind, filter.for_type(*kind)?))) {
        select.push(" UNION ALL SELECT id FROM (SELECT id FROM ");
        push_source(&mut select, filter, kind, connection.is_sqlite());
        select.push(" AND id BETWEEN ").push_bind(lowest).push(" AND ").push_bind(highest);
        select.push(" ORDER BY id DESC LIMIT ").push_bind(limit).push(") AS of_type");
    }
    select.push(" ORDER BY 1 DESC LIMIT ").push_bind(limit).push(") ORDER BY id DESC");
    let rows: Vec<Row> = select.all(connection).await?;
    rows.into_iter().map(entry).collect()
}

/// Some whole steps from `from` on, oldest first, without the many entries that only tell of moves.
pub async fn creditable_from(connection: &mut Transaction, from: i64) -> Result<Vec<Entry>> {
    let end = "SELECT id FROM history WHERE id >= ? AND type <> 'placement-changed' ORDER BY id LIMIT 1 OFFSET 5000";
    let end: Option<i64> = query(end).bind(first_id(from)).optional(connection).await?;
    let select = query(select_entries!("id BETWEEN ? AND ? AND type <> 'placement-changed' ORDER BY id"));
    let select = select.bind(first_id(from)).bind(end.map_or(i64::MAX, |end| last_id(end / IDS_PER_MILLISECOND)));
    select.all(connection).await?.into_iter().map(entry).collect()
}

/// The entry that opened a finding of the view. Its `trigger` is the change behind that, if one is known.
pub async fn opening(connection: &mut Transaction, view: &View, finding: &Finding) -> Result<Option<Entry>> {
    let select = query(select_entries!(
        "subject = ? AND type = 'finding-opened' AND id >= ?
            AND json_extract(detail, '$.finding.code') = ? AND json_extract(detail, '$.finding.cause') = ?
        ORDER BY id LIMIT 1"
    ));
    let select = select.bind(finding.subject.to_string()).bind(first_id(finding.since.as_millisecond()));
    let row = select.bind(finding.code.as_str()).bind(finding.cause.as_str()).optional(connection).await?;
    let Some(opened) = row.map(entry).transpose()? else { return Ok(None) };
    let cursor = Some(opened.id);
    let mut search = TriggerSearch::new(view, finding, opened);
    while let Some(subject) = search.next_subject() {
        let filter = Filter { from: search.from, subject: Some(subject), ..Filter::default() };
        search.consider(find(connection, &filter, cursor, TriggerSearch::DEPTH).await?);
    }
    Ok(Some(search.finish()))
}

/// The latest entry that resolved this cause on a subject. Its `trigger` is the change behind that, if one is known.
pub async fn resolution(connection: &mut Transaction, subject: Key, cause: &str) -> Result<Option<Entry>> {
    let types = vec![EntryType::FindingOpened, EntryType::FindingResolved, EntryType::ConstraintsChanged];
    let filter = Filter { subject: Some(subject), types, ..Filter::default() };
    Ok(history::resolution(find(connection, &filter, None, TriggerSearch::DEPTH).await?, cause))
}

pub async fn page(
    snapshot: &mut Transaction,
    open_gap: Option<Gap>,
    filter: &Filter,
    cursor: Option<i64>,
    limit: usize,
) -> Result<Page> {
    let limit = limit.max(1);
    let mut items = find(snapshot, filter, cursor, limit.saturating_add(1)).await?;
    let takes_gaps = filter
        .for_type(EntryType::WatchGap)
        .is_some_and(|f| f.subject.is_none() && f.namespace.is_none() && f.pool.is_none() && f.actor.is_none());
    let is_a_range = filter.from.zip(filter.to).is_none_or(|(from, to)| from <= to);
    if cursor.is_none() && takes_gaps && is_a_range {
        items.splice(..0, gap_at_end(snapshot, open_gap, filter).await?);
    }
    let has_more = items.len() > limit;
    items.truncate(limit);
    Ok(Page { next: items.last().filter(|_| has_more).map(|last| last.id), items })
}

/// The gap that the filter's range ends in: its entry is dated after the range, or is not written yet.
async fn gap_at_end(snapshot: &mut Transaction, open_gap: Option<Gap>, filter: &Filter) -> Result<Option<Entry>> {
    let now = Timestamp::now();
    let end = filter.to.unwrap_or(now);
    let later = query(select_entries!("type = 'watch-gap' AND id > ? ORDER BY id LIMIT 1"));
    let later = later.bind(last_id(end.as_millisecond())).optional(snapshot).await?;
    let later = later.map(entry).transpose()?.filter(|_| filter.to.is_some());
    // Only a download shows a gap that still lasts, so that a listed entry never changes.
    let open = open_gap.filter(|_| filter.with_gaps && filter.from.is_none_or(|from| from <= now));
    let open = open.map(|gap| Entry { id: last_id(now.as_millisecond()), ..Entry::of_gap(gap, now) });
    Ok(later.or(open).filter(|entry| entry.detail.gap.as_ref().is_some_and(|gap| gap.since < end)))
}

/// The subjects with this name that have an entry, whether or not they still exist.
pub async fn subjects_named(snapshot: &mut Transaction, name: &str) -> Result<Vec<Key>> {
    // Steps from each subject to the next in the index, as there are far fewer subjects than entries.
    let select = "WITH RECURSIVE known (subject) AS (
            SELECT min(subject) FROM history
            UNION ALL
            SELECT (SELECT min(subject) FROM history WHERE subject > known.subject)
            FROM known WHERE known.subject IS NOT NULL
        )
        SELECT subject FROM known WHERE substr(subject, length(subject) - length(?1) + 1) = ?1";
    let found: Vec<String> = query(select).bind(format!("/{name}")).all(snapshot).await?;
    Ok(found.iter().filter_map(|subject| subject.parse().ok()).collect())
}

/// The gaps that overlap a range, oldest first.
pub async fn gaps(snapshot: &mut Transaction, open: Option<Gap>, from: Timestamp, to: Timestamp) -> Result<Vec<Gap>> {
    let select = query(select_entries!(
        "type = 'watch-gap' AND id >= ?1 AND id <= coalesce(
            (SELECT min(id) FROM history WHERE type = 'watch-gap' AND id > ?2), ?2
        ) ORDER BY id"
    ));
    let select = select.bind(first_id(from.as_millisecond())).bind(last_id(to.as_millisecond()));
    let entries = select.all(snapshot).await?.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
    let mut gaps: Vec<Gap> = entries.into_iter().filter_map(|entry| entry.detail.gap).chain(open).collect();
    gaps.dedup_by_key(|gap| gap.since);
    gaps.retain(|gap| gap.since <= to);
    Ok(gaps)
}

/// Names SQLite's index, since its planner has no statistics and the narrowest filter is known.
fn push_source(select: &mut Query, filter: &Filter, kind: EntryType, is_sqlite: bool) {
    let (table, index) = match filter {
        Filter { subject: Some(_), .. } => ("history AS entry", " INDEXED BY history_by_subject"),
        Filter { pool: Some(_), .. } => ("history_by_pool", ""),
        Filter { namespace: Some(_), .. } => ("history", " INDEXED BY history_by_namespace"),
        _ => ("history", " INDEXED BY history_by_type"),
    };
    select.push(table).push(if is_sqlite { index } else { "" });
    select.push(" WHERE type = ").push_bind(kind.as_str());
    if let Some(subject) = &filter.subject {
        select.push(" AND subject = ").push_bind(subject.to_string());
    }
    if let Some(namespace) = &filter.namespace {
        select.push(" AND namespace = ").push_bind(namespace);
    }
    if let Some(actor) = &filter.actor {
        select.push(" AND id IN (SELECT entry FROM actors AS named WHERE (username = ").push_bind(actor);
        select.push(" OR acting_as = ").push_bind(actor);
        select.push(") AND revision = (SELECT max(revision) FROM actors WHERE entry = named.entry))");
    }
    match &filter.pool {
        Some(pool) if filter.subject.is_some() => {
            select.push(
                " AND EXISTS (SELECT 1 FROM history_by_pool WHERE type = entry.type AND id = entry.id AND pool = ",
            );
            select.push_bind(pool).push(")");
        }
        Some(pool) => _ = select.push(" AND pool = ").push_bind(pool),
        None => {}
    }
}
