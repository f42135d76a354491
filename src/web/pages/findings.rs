//! `/findings`: every finding, with the ignored ones in sight.

use std::cmp::Reverse;

use askama::Template;

use super::parts::{Filters, FindingItem, Pager, natural_subject};
use super::{Answer, Page};
use crate::engine::model::Severity;
use crate::query::Error;
use crate::query::findings::FindingFilter;

#[derive(Template)]
#[template(path = "findings.html")]
struct Findings<'a> {
    page: &'a Page,
    filters: Filters,
    open: Listing,
    ignored: Listing,
}

struct Listing {
    total: usize,
    items: Vec<FindingItem>,
    pager: Pager,
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        let listing = |ignored, parameter, size| {
            let mut filter: FindingFilter = page.params.typed()?;
            filter.ignored = Some(ignored);
            let mut wanted = filter.select(&page.view);
            wanted.sort_by_cached_key(|finding| {
                (Reverse(finding.severity), finding.cause.clone(), natural_subject(&finding.subject))
            });
            let total = wanted.len();
            let (shown, pager) = page.paged(parameter, wanted, size);
            let items = shown.into_iter().map(|finding| FindingItem::new(page, finding)).collect();
            Ok::<_, Error>(Listing { total, items, pager })
        };
        let filters = filters(page);
        let (open, ignored) = (listing(false, "page", 40)?, listing(true, "ignored-page", 15)?);
        Ok(Findings { page, filters, open, ignored }.render()?)
    })
    .await
}

pub fn filters(page: &Page) -> Filters {
    let totals = page.view.totals();
    let all = || totals.findings.iter().chain(&totals.ignored);
    let filters = page.filters(vec![
        page.text_field("q", "Search", "Subject or summary"),
        page.choice("severity", "Severity", Severity::ALL.iter().map(|severity| severity.as_str())),
        page.choice("code", "Code", all().map(|finding| finding.code.as_str())),
        page.choice("namespace", "Namespace", all().map(|finding| finding.subject.namespace.as_str())),
        super::workloads::manager_choice(page),
    ]);
    let filters = filters.showing(page, "subject", |subject| format!("Only {subject}"));
    filters.showing(page, "cause", |cause| match all().find(|finding| finding.cause == cause) {
        Some(finding) => format!("Only this cause: {}", finding.summary),
        None => format!("Only the cause {cause}, which is not open"),
    })
}
