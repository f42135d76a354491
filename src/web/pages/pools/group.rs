//! `/pools?label=SELECTOR`: the tables of a pool's page, for any group of nodes.

use askama::Template;

use super::placed_workloads::{PlacedWorkload, PlacedWorkloadRow, may_enter, placed_workloads};
use super::tiles::{Tiles, shared_taints};
use crate::engine::analysis::Workload;
use crate::query::nodes::Health;
use crate::query::{Error, LabelFilter};
use crate::web::pages::Page;
use crate::web::pages::parts::{Address, Few, Link, Pager, natural_subject};
use crate::web::pages::workloads::WorkloadRow;

/// What runs on some nodes, and what else may. Each has its total, a page of rows and a pager.
#[derive(Template)]
#[template(path = "parts/workload_tables.html")]
pub struct WorkloadTables {
    is_past: bool,
    running: (usize, Vec<PlacedWorkloadRow>, Pager),
    entering: (usize, Vec<WorkloadRow>, Pager),
}

impl askama::filters::HtmlSafe for WorkloadTables {}

impl WorkloadTables {
    pub fn new(page: &Page, running: Vec<PlacedWorkload>, mut entering: Vec<&Workload>) -> Self {
        entering.sort_by_cached_key(|workload| natural_subject(&workload.subject));
        let totals = (running.len(), entering.len());
        let (running, running_pager) = page.paged("page", running, 30);
        let (entering, entering_pager) = page.paged("may-enter-page", entering, 30);
        Self {
            is_past: page.at.is_some(),
            running: (totals.0, running.iter().map(|placed| placed.row(page)).collect(), running_pager),
            entering: (totals.1, entering.into_iter().map(|it| WorkloadRow::new(page, it)).collect(), entering_pager),
        }
    }
}

#[derive(Template)]
#[template(path = "node_group.html")]
struct GroupPage<'a> {
    page: &'a Page,
    selector: &'a str,
    what_ifs: [Link; 2],
    tiles: Tiles,
    taints: Few<String>,
    workloads: WorkloadTables,
}

pub fn render(page: &Page, selector: &str) -> Result<String, Error> {
    let filter =
        LabelFilter::try_from(selector.to_owned()).map_err(|why| Error::bad_request(format!("label: {why}")))?;
    let (view, nodes) = (&page.view, filter.nodes(&page.view.nodes));
    let running = placed_workloads(view, &[&nodes], usize::MAX).pop().unwrap_or_default();
    let entering = may_enter(view, &nodes, &running);
    Ok(GroupPage {
        page,
        selector,
        what_ifs: [("Outage", "outage"), ("Drain…", "drain")]
            .map(|(text, action)| page.what_if(text, ("having", selector), action)),
        tiles: Tiles::new(page, &Health::of(view), &nodes, 95, page.link("/nodes", &[("label", selector)])),
        taints: shared_taints(page, &nodes),
        workloads: WorkloadTables::new(page, running, entering),
    }
    .render()?)
}
