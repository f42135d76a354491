//! `/history`, and `/compare` for the difference between two moments.

use axum::Json;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::list::{Asked, At, Freshness, List, Listed, Paging, cursor_of};
use crate::engine::history::{Actor, Detail, Entry};
use crate::query::history::{Comparison, Difference, Selection};
use crate::query::strings;
use crate::web::export::{self, Format};
use crate::web::{App, Error, Moment, Params};

/// What changed, newest first
#[utoipa::path(
    get,
    path = "/history",
    params(
        Paging,
        At,
        ("namespace" = Option<String>, Query),
        ("pool" = Option<String>, Query),
        ("actor" = Option<String>, Query, description = "A user who made the change, or was impersonated for it."),
        ("format" = Option<String>, Query, description = "`json`, or `csv` or `jsonl` to download every entry, gaps included."),
        ("type" = Option<String>, Query, description = "Entry types; may repeat, or hold a comma-separated list."),
        ("from" = Option<String>, Query, description = "An RFC 3339 time, inclusive."),
        ("to" = Option<String>, Query, description = "An RFC 3339 time, inclusive."),
    ),
    responses((status = OK, content(
        (List<EntryJson> = "application/json"), (String = "text/csv"), (String = "application/x-ndjson")
    )))
)]
pub async fn history(app: App, params: Params, Asked(paging): Asked<Paging>) -> Result<Response, Error> {
    let Selection { filter, subject_warning } = Selection::read(&app.service, &params).await?;
    let record = app.service.record();
    if let Some(format) = Format::read(params.get("format"))? {
        return Ok(export::download(&app, filter, format));
    }
    let page = record.history(&filter, paging.cursor()?, paging.limit()?).await?;
    let mut freshness = Freshness::from(&Moment::of(&app.service, params.time("at")?).await?);
    subject_warning.into_iter().for_each(|warning| freshness.warn(warning));
    let items = page.items.into_iter().map(EntryJson::from).collect();
    Ok(Json(List { items, total: None, next: page.next.as_ref().map(cursor_of), freshness }).into_response())
}

/// How the cluster differs between two moments
#[utoipa::path(
    get,
    path = "/compare",
    params(
        Paging,
        ("from" = String, Query, description = "An RFC 3339 time."),
        ("to" = Option<String>, Query, description = "An RFC 3339 time; the present by default."),
        ("type" = Option<String>, Query, description = "Entry types; may repeat, or hold a comma-separated list."),
        ("namespace" = Option<String>, Query),
        ("pool" = Option<String>, Query),
    ),
    responses((status = OK, body = List<EntryJson>))
)]
pub async fn compare(app: App, params: Params, Asked(paging): Asked<Paging>) -> Listed<EntryJson> {
    let (selection, now) = (Selection::read(&app.service, &params).await?, Timestamp::now());
    let from = selection.filter.from.ok_or_else(|| Error::bad_request("from: give the time to compare with"))?;
    let to = selection.filter.to.map(|to| to.min(now));
    let after = Moment::of(&app.service, to).await?.known()?;
    let mut comparison = Comparison::new(app.service.record().whole()?, selection, from, to.unwrap_or(now)).await?;
    let all = std::mem::take(&mut comparison.differences).into_iter().enumerate();
    let List { items, total, next, mut freshness } =
        paging.page(&after, all, |(place, _)| *place, |(_, entry)| entry)?;
    comparison.warnings.iter().for_each(|warning| freshness.warn(warning.clone()));
    let json = |Difference { entry, is_dated }| {
        let between = (!is_dated).then(|| [comparison.from, comparison.to].map(|time| time.to_string()));
        EntryJson { between, ..entry.into() }
    };
    let items = comparison.dated(app.service.record().whole()?, items).await?.into_iter().map(json).collect();
    Ok(List { items, total, next, freshness })
}

#[derive(Serialize, ToSchema)]
#[schema(as = HistoryEntry)]
pub struct EntryJson {
    /// Grows with time, and is never reused.
    id: String,
    #[schema(format = DateTime)]
    time: String,
    /// Such as `node-changed`, `finding-opened` or `watch-gap`.
    r#type: &'static str,
    /// Empty for an entry about the record itself.
    subject: String,
    summary: String,
    /// The field manager that wrote the change: a program, not a person.
    manager: Option<String>,
    /// Who made the change, by the audit log: `user`, `actingAs`, `auditID`, and `match` (`exact` or `likely`).
    /// It may come later than the entry.
    #[schema(value_type = Option<Object>)]
    actor: Option<Actor>,
    /// What `time` means: `observed`, `first-seen` or `after-gap`.
    dating: &'static str,
    /// On `/compare`, for a difference that history has no entry for: the two times between which it happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    between: Option<[String; 2]>,
    pools: Vec<String>,
    /// `changes`, each with `field`, `before` and `after`; and where they apply, `finding`, `trigger` and `gap`.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    detail: Detail,
}

impl From<Entry> for EntryJson {
    fn from(entry: Entry) -> Self {
        Self {
            id: entry.id.to_string(),
            time: entry.time.to_string(),
            r#type: entry.kind.as_str(),
            subject: entry.subject.map(|subject| subject.to_string()).unwrap_or_default(),
            summary: entry.summary,
            manager: entry.manager.map(|manager| manager.to_string()),
            actor: entry.actor,
            dating: entry.dating.as_str(),
            between: None,
            pools: strings(entry.pools),
            detail: entry.detail,
        }
    }
}
