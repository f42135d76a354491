//! `/history/compare`: how the cluster at one moment differs from the cluster at another.

use askama::Template;
use jiff::SignedDuration;

use super::history::entry_fields;
use super::parts::{Entries, Filters, Link, Pager, exact};
use super::{Answer, Page};
use crate::engine::model::words;
use crate::query::Error;
use crate::query::history::{Comparison, Selection};

#[derive(Template)]
#[template(path = "compare.html")]
struct Compare<'a> {
    page: &'a Page,
    filters: Filters,
    moments: [Link; 2],
    steps: String,
    warnings: Vec<String>,
    total: String,
    entries: Entries,
    pager: Pager,
}

pub async fn show(page: Page) -> Answer {
    let selection = Selection::read(&page.service, &page.params).await?;
    let to = selection.filter.to.map_or(page.now, |to| to.min(page.now));
    let day_before = to.checked_sub(SignedDuration::from_hours(24)).unwrap_or(to);
    // The form holds whole seconds, and must not round to before the record.
    let began = page.record().earliest().and_then(|began| began.checked_add(SignedDuration::from_secs(1)).ok());
    let from = selection.filter.from.unwrap_or(began.map_or(day_before, |began| began.max(day_before)).min(to));
    if from > to {
        return Err(Error::bad_request("from: it is in the future"));
    }
    let mut comparison = Comparison::new(page.record().whole()?, selection, from, to).await?;
    let total = words::count(comparison.differences.len(), "difference");
    let (shown, pager) = page.paged("page", std::mem::take(&mut comparison.differences), 40);
    let shown = comparison.dated(page.record().whole()?, shown).await?;
    page.render(move |page| {
        let filters = page.filters(entry_fields(page, Some([from, to])));
        Ok(Compare {
            page,
            filters,
            moments: [from, to].map(|time| Link::new(page.url("/", [("at", &*time.to_string())]), exact(time))),
            steps: page.url("/history", [("from", &*from.to_string()), ("to", &to.to_string())]),
            warnings: comparison.warnings,
            total,
            entries: Entries::of_differences(page, &shown, [from, to]),
            pager,
        }
        .render()?)
    })
    .await
}
