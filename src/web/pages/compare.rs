//! `/history/compare`: how the cluster at one moment differs from the cluster at another.

use askama::Template;
use jiff::SignedDuration;

use super::parts::{Entries, Filters, Link, Pager, exact};
use super::{Answer, Page};
use crate::engine::history::{EntryType, compare};
use crate::engine::model::words;
use crate::web::Error;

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
    let to = page.params.time("to")?.unwrap_or(page.now);
    let day_before = to.checked_sub(SignedDuration::from_hours(24)).unwrap_or(to);
    // The form holds whole seconds, and must not round to before the record.
    let began = page.record().earliest().and_then(|began| began.checked_add(SignedDuration::from_secs(1)).ok());
    let from = page.params.time("from")?.unwrap_or(began.map_or(day_before, |began| began.max(day_before)).min(to));
    if from > to {
        return Err(Error::bad_request("from: it is later than to; swap the two times"));
    }
    let (before, after) = (page.record().at(from).await?, page.record().at(to).await?);
    page.render(move |page| {
        let kind = page.params.parse::<EntryType>("type")?;
        let mut differences = compare(Some(&before.view), &after.view);
        differences.retain(|entry| {
            kind.is_none_or(|kind| entry.kind == kind)
                && page.allows("namespace", entry.subject.as_ref().map_or("", |subject| &subject.namespace))
                && page.params.get("pool").is_none_or(|pool| entry.pools.iter().any(|name| name == pool))
        });
        let total = words::count(differences.len(), "difference");
        let (shown, pager) = page.paged("page", differences, 40);
        let warnings = [(from, &before), (to, &after)]
            .map(|(time, past)| past.coverage.warning().map(|warning| format!("{}: {warning}", exact(time))));
        let filters = page.filters(vec![
            page.time_field("from", "From (UTC)", Some(from)),
            page.time_field("to", "To (UTC)", Some(to)),
            page.choice("type", "Type", EntryType::ALL.iter().map(|kind| kind.as_str())),
            page.text_field("namespace", "Namespace", "All"),
            page.text_field("pool", "Pool", "All"),
        ]);
        Ok(Compare {
            page,
            filters,
            moments: [from, to].map(|time| Link::new(page.url("/", [("at", &*time.to_string())]), exact(time))),
            steps: page.url("/history", [("from", &*from.to_string()), ("to", &to.to_string())]),
            warnings: warnings.into_iter().flatten().collect(),
            total,
            entries: Entries::new(page, &shown),
            pager,
        }
        .render()?)
    })
    .await
}
