//! `/history`: every recorded change, filtered and exported.

use askama::Template;

use super::parts::{Entries, Filters, Lane, Link, Pager, Stretch, Timeline};
use super::report::{about_audit, about_migration};
use super::{Answer, Page};
use crate::query::history::Selection;
use crate::store::Filter;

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
    let (filter, from, to) = (Filter { with_gaps: true, ..filter }, params.time("from")?, params.time("to")?);
    let found = page.record().history(&filter, params.parse("cursor")?, 40).await?;
    let end = filter.to.map_or(page.now, |to| to.min(page.now));
    let (mut coverage, mut notes, audited) = (None, Vec::new(), page.record().audited());
    let has_actors = page.status.audit.is_on || !audited.is_empty();
    if let Some(began) = page.record().earliest().filter(|began| *began < end && from.is_none_or(|from| from < end)) {
        let start = from.unwrap_or(began);
        let stretches = vec![Stretch { name: "recorded", since: began, until: None }];
        let mut lanes = vec![Lane { label: Link::new(String::new(), "The record"), stretches }];
        if has_actors {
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
        let mut fields = vec![
            page.time_field("from", "From (UTC)", from),
            page.time_field("to", "To (UTC)", to),
            page.entry_type_choice(),
            // Free text, as history also holds what is gone.
            page.text_field("subject", "Subject", "deploy/web or node/w2"),
            page.text_field("namespace", "Namespace", "All"),
            page.text_field("pool", "Pool", "All"),
        ];
        if has_actors || filter.actor.is_some() {
            fields.push(page.text_field("actor", "Actor", "A user's full name"));
        }
        let filters = page.filters(fields);
        let report = page.url("/history/report", page.params.pairs().filter(|(name, _)| ["from", "to"].contains(name)));
        let export = |name, format| {
            let kept = page.params.pairs().filter(|(name, _)| *name != "cursor" && *name != "format");
            Link::new(page.url("/api/v1/history", kept.chain([("format", format)])), name)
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
