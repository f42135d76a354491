//! `/history`, and `/compare` for the difference between two moments.

use axum::Json;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::list::{Asked, At, List, Listed, Paging, Standing, cursor_of};
use crate::engine::history::{self, Actor, Detail, Entry};
use crate::query::strings;
use crate::store::Filter;
use crate::web::export::{self, Format};
use crate::web::{App, Error, Moment, Params, blocking};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryFilter {
    namespace: Option<String>,
    pool: Option<String>,
    /// A user who made the change, or was impersonated for it.
    actor: Option<String>,
    /// `json`, or `csv` or `jsonl` for a download of every entry, gaps included, with no paging.
    format: Option<String>,
}

/// What changed, newest first
#[utoipa::path(
    get,
    path = "/history",
    params(
        Paging,
        At,
        HistoryFilter,
        ("type" = Option<String>, Query, description = "Entry types; may repeat, or hold a comma-separated list."),
        ("from" = Option<String>, Query, description = "An RFC 3339 time, inclusive."),
        ("to" = Option<String>, Query, description = "An RFC 3339 time, inclusive."),
    ),
    responses((status = OK, content(
        (List<EntryJson> = "application/json"), (String = "text/csv"), (String = "application/x-ndjson")
    )))
)]
pub async fn history(
    app: App,
    params: Params,
    Asked(paging): Asked<Paging>,
    Asked(asked): Asked<HistoryFilter>,
) -> Result<Response, Error> {
    let (at, (from, to)) = (params.time("at")?, range(&params)?);
    let types = params.pairs().filter(|(name, _)| *name == "type").flat_map(|(_, list)| list.split(','));
    let types: Result<_, String> = types.map(str::trim).filter(|name| !name.is_empty()).map(str::parse).collect();
    let filter = Filter {
        from,
        to: to.into_iter().chain(at).min(),
        subject: paging.subject.clone(),
        namespace: asked.namespace,
        pool: asked.pool,
        actor: asked.actor,
        types: types.map_err(|why| Error::bad_request(format!("type: {why}")))?,
        ..Filter::default()
    };
    let record = app.service.record();
    match asked.format.as_deref() {
        None | Some("json") => {}
        Some("csv") => return Ok(export::download(record, filter, Format::Csv)),
        Some("jsonl") => return Ok(export::download(record, filter, Format::JsonLines)),
        Some(other) => return Err(Error::bad_request(format!("format: {other:?} is not one of json, csv, jsonl"))),
    }
    let page = record.history(&filter, paging.cursor()?, paging.limit()?).await?;
    let standing = Standing::from(&Moment::of(&app.service, at).await?);
    let items = page.items.into_iter().map(EntryJson::from).collect();
    Ok(Json(List { items, total: None, next: page.next.as_ref().map(cursor_of), standing }).into_response())
}

fn range(params: &Params) -> Result<(Option<Timestamp>, Option<Timestamp>), Error> {
    match (params.time("from")?, params.time("to")?) {
        (Some(from), Some(to)) if from > to => Err(Error::bad_request("from: it is later than `to`")),
        range => Ok(range),
    }
}

/// How the cluster differs between two moments
#[utoipa::path(
    get,
    path = "/compare",
    params(
        Paging,
        ("from" = String, Query, description = "An RFC 3339 time."),
        ("to" = Option<String>, Query, description = "An RFC 3339 time; the present by default."),
    ),
    responses((status = OK, body = List<EntryJson>))
)]
pub async fn compare(app: App, params: Params, Asked(paging): Asked<Paging>) -> Listed<EntryJson> {
    let (from, to) = range(&params)?;
    let from = from.ok_or_else(|| Error::bad_request("from: give the time to compare with"))?;
    let before = Moment::of(&app.service, Some(from)).await?;
    let after = Moment::of(&app.service, to).await?.known()?;
    blocking(move || {
        let all = history::compare(Some(&before.view), &after.view).into_iter().enumerate();
        let wanted = all.filter(|(_, entry)| paging.subject.is_none() || entry.subject == paging.subject);
        let mut page = paging.page(&after, wanted, |(position, _)| *position, |(_, entry)| entry.into())?;
        if let Some(warning) = before.coverage.warning() {
            page.standing.warn(format!("Of `from`: {warning}"));
        }
        Ok(page)
    })
    .await?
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
            pools: strings(entry.pools),
            detail: entry.detail,
        }
    }
}
