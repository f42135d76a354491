//! `/pools/{name}`.

use askama::Template;

use super::capacity::{self, PoolCapacityPanel};
use super::group::WorkloadTables;
use super::growth::Growth;
use super::placed_workloads::{may_enter, may_grow, placed_workloads};
use super::tiles::{Tiles, shared_taints};
use crate::engine::placement::Pool;
use crate::query::nodes::{Health, requested};
use crate::store::Filter;
use crate::web::pages::nodes::devices::PoolDevicePanel;
use crate::web::pages::parts::{Entries, Few, Link, Stat, Stats};
use crate::web::pages::{Answer, Page};

const WHAT_IFS: [(&str, &str); 6] = [
    ("Drain…", "drain"),
    ("Roll…", "roll"),
    ("Outage", "outage"),
    ("Relabel or taint", ""),
    ("Cordon", "cordon"),
    ("Remove", "remove"),
];

#[derive(Template)]
#[template(path = "pool.html")]
struct PoolPage<'a> {
    page: &'a Page,
    pool: &'a Pool,
    what_ifs: Vec<Link>,
    stats: Stats,
    growth: Vec<Growth>,
    devices: Option<PoolDevicePanel>,
    tiles: Tiles,
    taints: Few<String>,
    odd_nodes: String,
    capacity: Option<PoolCapacityPanel>,
    workloads: WorkloadTables,
    history: Entries,
    all_history: String,
}

pub async fn show(page: Page) -> Answer {
    let (_, name) = page.section_and_name();
    let history = Entries::latest(&page, Filter { pool: Some(name.clone()), ..Filter::default() }, 6).await?;
    let table = capacity::latest(&page).await;
    page.render(move |page| {
        let view = &page.view;
        let pool = view.nodes.pools().get(name.as_str()).ok_or_else(|| page.missing(&format!("pool {name}")))?;
        let running = placed_workloads(view, &[&pool.nodes], usize::MAX).pop().unwrap_or_default();
        let entering =
            if pool.nodes.is_empty() { may_grow(view, pool) } else { may_enter(view, &pool.nodes, &running) };
        let list = page.link("/nodes", &[("pool", &name)]);
        let shares =
            [("CPU requested", "cpu"), ("Memory requested", "memory")].into_iter().filter_map(|(label, resource)| {
                let percent = requested(view, view.nodes.members(&pool.nodes).map(|node| &**node), resource)?;
                Some(Stat::new(label, format!("{percent}%")).toned_if(percent >= 90, "warning"))
            });
        let counts = [
            Stat::new("Nodes", pool.nodes.len()).linked(list.clone()),
            Stat::new("Pods", running.iter().map(|placed| placed.pods).sum::<usize>()),
        ];
        let scalable = view.nodes.scalable().iter().filter(|scalable| scalable.name == pool.name);
        let what_ifs = WHAT_IFS.iter().filter(|_| !pool.nodes.is_empty());
        Ok(PoolPage {
            page,
            pool,
            what_ifs: what_ifs.map(|(text, action)| page.what_if(text, ("pool", &name), action)).collect(),
            stats: Stats(counts.into_iter().chain(shares).collect()),
            growth: scalable.map(|scalable| Growth::new(page, scalable)).collect(),
            devices: PoolDevicePanel::of(page, view.nodes.members(&pool.nodes).map(|node| &**node)),
            tiles: Tiles::new(page, &Health::of(view), &pool.nodes, 95, list),
            taints: shared_taints(page, &pool.nodes),
            odd_nodes: page.link("/nodes", &[("pool", &name), ("state", "unlike-its-pool")]),
            capacity: table.and_then(|table| PoolCapacityPanel::of(page, &table.result, &name)),
            workloads: WorkloadTables::new(page, running, entering),
            history,
            all_history: page.link("/history", &[("pool", &name)]),
        }
        .render()?)
    })
    .await
}
