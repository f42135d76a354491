//! `/resilience`: which nodes cannot be drained now, which pools not upgraded, and which zones and pools cannot be lost.

use askama::Template;

use super::parts::{Badge, Few, Filters, Link, Pager, SubjectLink, Time, clip, natural};
use super::{Answer, Page};
use crate::engine::plan::resilience::{Loss, Resilience};
use crate::engine::simulation::Outcome;
use crate::service::Table;

#[derive(Template)]
#[template(path = "resilience.html")]
struct ResiliencePage<'a> {
    page: &'a Page,
    filters: Filters,
    shown: Option<Shown>,
}

struct Shown {
    tone: &'static str,
    sentence: String,
    as_of: Time,
    is_behind: bool,
    sections: Vec<Section>,
}

struct Section {
    id: &'static str,
    title: &'static str,
    total: usize,
    rows: Vec<Row>,
    pager: Pager,
}

struct Row {
    outcome: Badge,
    name: Link,
    sentence: String,
    workloads: Few<SubjectLink>,
}

pub async fn show(page: Page) -> Answer {
    let table = if page.at.is_none() && !page.status.is_copy { page.service.resilience()?.soon().await } else { None };
    page.render(move |page| {
        let filters = filters(page);
        let outcome = page.params.parse("outcome")?;
        Ok(ResiliencePage { page, filters, shown: table.map(|table| Shown::new(page, &table, outcome)) }.render()?)
    })
    .await
}

impl Shown {
    fn new(page: &Page, table: &Table<Resilience>, outcome: Option<Outcome>) -> Self {
        let (resilience, is_sought) = (&table.result, page.params.searcher());
        let is_wanted = |loss: &&Loss| {
            outcome.is_none_or(|wanted| loss.outcome == wanted)
                && (is_sought(&loss.lost) || loss.workloads.iter().any(|workload| is_sought(workload)))
        };
        let section = |(kind, id): (&str, &'static str)| {
            let mut losses: Vec<&Loss> =
                resilience.losses.iter().filter(|it| it.lost.kind == kind).filter(is_wanted).collect();
            losses
                .sort_by_cached_key(|loss| (loss.rank().0, std::cmp::Reverse(loss.outcome), natural(&loss.lost.name)));
            let total = losses.len();
            let (shown, pager) = page.paged(&format!("{id}-page"), losses, 25);
            (total > 0).then(|| Section {
                id,
                title: Resilience::title(kind),
                total,
                rows: shown.into_iter().map(|it| Row::new(page, it)).collect(),
                pager,
            })
        };
        let ids = ["nodes", "rolls", "zones", "pools"];
        let worst = resilience.losses.iter().filter(|loss| !loss.is_by_design).map(|loss| loss.outcome).max();
        Self {
            tone: Badge::from(worst.unwrap_or(Outcome::Uncertain)).tone,
            sentence: resilience.summary(),
            as_of: page.time(resilience.time),
            is_behind: table.is_behind(&page.view),
            sections: Resilience::KINDS.into_iter().zip(ids).filter_map(section).collect(),
        }
    }
}

impl Row {
    fn new(page: &Page, loss: &Loss) -> Self {
        Self {
            outcome: loss.outcome.into(),
            name: Link::new(
                format!("{}/what-if?{}#answer", page.base, loss.proposal.query_string()),
                clip(&loss.lost.name, 320),
            ),
            sentence: clip(&loss.summary, 600),
            workloads: Few::of(&loss.workloads, 4).map(|workload| page.subject(workload)),
        }
    }
}

pub fn filters(page: &Page) -> Filters {
    page.filters(vec![
        page.text_field("q", "Search", "Name or workload"),
        page.choice("outcome", "Outcome", Outcome::ALL.iter().map(|outcome| outcome.as_str())),
    ])
}
