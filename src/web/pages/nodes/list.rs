//! `/nodes`.

use std::cell::OnceCell;
use std::rc::Rc;

use askama::Template;

use super::difference::Shown;
use crate::engine::model::Node;
use crate::engine::placement::{NodeIndex, Pool};
use crate::query::nodes::{Difference, Health, NodeFilter, NodeState, PoolBaseline, requested};
use crate::web::pages::parts::{Badge, Column, Few, Filters, Gauge, Link, Pager, by_name, natural};
use crate::web::pages::{Answer, Page};

const USUAL_ORDER: &str = "-status";

#[derive(Template)]
#[template(path = "nodes.html")]
struct Nodes<'a> {
    page: &'a Page,
    filters: Filters,
    total: usize,
    columns: Vec<Column>,
    rows: Vec<Row>,
    pager: Pager,
}

struct Row {
    status: Badge,
    node: Link,
    pool: Link,
    pods: usize,
    gauges: [Option<Gauge>; 2],
    differences: Few<Shown>,
}

struct Listed<'a> {
    slot: usize,
    node: &'a Node,
    pool: &'a Pool,
    /// Worked out only for the pools that the page needs.
    baseline: Rc<OnceCell<PoolBaseline<'a>>>,
}

impl<'a> Listed<'a> {
    fn differences(&self, nodes: &'a NodeIndex) -> Vec<Difference<'a>> {
        self.baseline.get_or_init(|| PoolBaseline::of(nodes, &self.pool.nodes)).differences(self.node)
    }
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        let (view, nodes) = (&page.view, &page.view.nodes);
        let health = Health::of(view);
        let selected = page.params.typed::<NodeFilter>()?.select(view);
        let mut wanted = Vec::new();
        for pool in nodes.pools().values() {
            let baseline = Rc::new(OnceCell::new());
            wanted.extend(nodes.slotted(&pool.nodes).map(|(slot, node)| Listed {
                slot,
                node,
                pool,
                baseline: baseline.clone(),
            }));
        }
        wanted.retain(|listed| selected.contains(listed.slot));
        let mut wanted = by_name(wanted, |listed| &listed.node.name);
        page.sort(&mut wanted, USUAL_ORDER, |column, listed| match column {
            "status" => (health.rank(listed.slot), None),
            "pool" => (0, Some(natural(&listed.pool.name))),
            "pods" => (health.pods[listed.slot], None),
            "cpu" | "memory" => (requested(view, [listed.node], column).unwrap_or(0), None),
            "differences" => (listed.differences(nodes).len(), None),
            _ => (0, None),
        });
        let total = wanted.len();
        let (shown, pager) = page.paged("page", wanted, 50);
        let row = |listed| {
            let (differences, Listed { slot, node, pool, .. }) = (Listed::differences(&listed, nodes), listed);
            Row {
                status: super::badge(&health, slot),
                node: page.item("/nodes", &node.name),
                pool: page.item("/pools", &pool.name),
                pods: health.pods[slot],
                gauges: ["cpu", "memory"].map(|resource| requested(view, [node], resource).map(Gauge::filled)),
                differences: Few::of(&differences, 2).map(Shown::from),
            }
        };
        let filters = filters(page);
        let columns = [
            ("Status", "-status", "tight"),
            ("Node", "name", "roomy"),
            ("Pool", "pool", "roomy"),
            ("Pods", "-pods", "number"),
            ("CPU requested", "-cpu", "meter"),
            ("Memory requested", "-memory", "meter"),
            ("Unlike its pool", "-differences", ""),
        ];
        let (columns, rows) = (page.columns(USUAL_ORDER, &columns), shown.into_iter().map(row).collect());
        Ok(Nodes { page, filters, total, columns, rows, pager }.render()?)
    })
    .await
}

pub fn filters(page: &Page) -> Filters {
    page.filters(vec![
        page.text_field("q", "Search", "Name"),
        page.pool_choice(),
        page.text_field("label", "Label", "disk=ssd, !spot"),
        page.choice("state", "State", NodeState::ALL.iter().map(|state| state.as_str())),
    ])
}
