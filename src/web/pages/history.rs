//! `/history`: every recorded change, filtered and exported.

use askama::Template;
use jiff::Timestamp;

use super::parts::{Entries, Field, Filters, Lane, Link, Pager, Stretch, Timeline};
use super::report::{about_audit, about_migration};
use super::{Answer, Page};
use crate::query::history::Selection;
use crate::store::Filter;
use crate::web::export::{Format, download};
use crate::web::{App, Error, Params};

const EXPORT_PARAMETERS: &[&str] = &["format", "from", "to", "type", "subject", "namespace", "pool", "actor", "at"];

#[derive(Template)]
#[template(path = "history.html")]
struct History<'a> {
    page: &'a Page,
    filters: Filters,
    exports: [Link; 2],
    report: String,
    subject_warning: Option<String>,
    coverage: Option<Timeline>,
    notes: Vec<String>,
    entries: Entries,
    pager: Pager,
}

pub async fn list(page: Page) -> Answer {
    let params = &page.params;
    let Selection { filter, subject_warning } = Selection::read(&page.service, params).await?;
    let (filter, from) = (Filter { with_gaps: true, ..filter }, params.time("from")?);
    let found = page.record().history(&filter, params.parse("cursor")?, 40).await?;
    let end = filter.to.map_or(page.now, |to| to.min(page.now));
    let (mut coverage, mut notes, audited) = (None, Vec::new(), page.record().audited());
    if let Some(began) = page.record().earliest().filter(|began| *began < end && from.is_none_or(|from| from < end)) {
        let start = from.unwrap_or(began);
        let stretches = vec![Stretch { name: "recorded", since: began, until: None }];
        let mut lanes = vec![Lane { label: Link::new(String::new(), "The record"), stretches }];
        if has_actors(&page) {
            let stretch = |&(since, until)| Stretch { name: "received", since, until: Some(until) };
            let stretches = audited.iter().map(stretch).collect();
            lanes.push(Lane { label: Link::new(String::new(), "Audit events"), stretches });
            notes.push(about_audit(&audited, start, end));
        }
        notes.extend(about_migration(page.record()));
        coverage = Some(Timeline::new(
            lanes,
            &page.record().interruptions().await?.within(start, end),
            &Default::default(),
            start,
            end,
        ));
    }
    page.render(move |page| {
        let filters = filters(page);
        let report = page.url("/history/report", page.params.pairs().filter(|(name, _)| ["from", "to"].contains(name)));
        let export = |name, format| {
            let kept = page.params.pairs().filter(|(name, _)| *name != "cursor" && *name != "format");
            Link::new(page.url("/history/export", kept.chain([("format", format)])), name)
        };
        let pager = Pager {
            range: "Newest first".to_owned(),
            previous: page.params.get("cursor").map(|_| page.with(&[("cursor", "")])),
            next: found.next.map(|cursor| page.with(&[("cursor", &cursor.to_string())])),
        };
        let (exports, entries) =
            ([export("CSV", "csv"), export("JSON Lines", "jsonl")], Entries::new(page, &found.items));
        Ok(History { page, filters, exports, report, subject_warning, coverage, notes, entries, pager }.render()?)
    })
    .await
}

fn has_actors(page: &Page) -> bool {
    page.status.audit.is_on || !page.record().audited().is_empty()
}

pub fn filters(page: &Page) -> Filters {
    let mut fields = entry_fields(page, None);
    if has_actors(page) || page.params.get("actor").is_some() {
        fields.push(page.text_field("actor", "Actor", "A user's full name"));
    }
    page.filters(fields)
}

/// `shown` is the period in force, where the page has settled on one.
pub fn entry_fields(page: &Page, shown: Option<[Timestamp; 2]>) -> Vec<Field> {
    let mut fields = page.period_fields(shown);
    fields.extend([
        page.entry_type_choice(),
        // Free text, as history also holds what is gone.
        page.text_field("subject", "Subject", "deploy/web or node/w2"),
        page.text_field("namespace", "Namespace", "All"),
        page.text_field("pool", "Pool", "All"),
    ]);
    fields
}

/// The API's download, at an address for people: a sign-in proxy answers 401 under `/api`, and redirects elsewhere.
pub async fn export(app: App, params: Params) -> Answer {
    params.refuse_unknown(EXPORT_PARAMETERS)?;
    let format = Format::read(params.get("format").or(Some("csv")))?;
    let format = format.ok_or_else(|| Error::bad_request("format: a download is csv or jsonl"))?;
    Ok(download(&app, Selection::read(&app.service, &params).await?.filter, format))
}
