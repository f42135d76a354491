//! Which nodes can go and why the others stay, for the page of a pool and of a node.

use std::sync::Arc;

use askama::Template;

use crate::engine::model::{Text, words};
use crate::engine::plan::capacity::Capacity;
use crate::service::Table;
use crate::web::pages::Page;
use crate::web::pages::parts::{Few, Link, Pager, Time, clip};

pub async fn latest(page: &Page) -> Option<Arc<Table<Capacity>>> {
    page.latest(page.service.capacity().ok()?).await
}

#[derive(Template)]
#[template(path = "parts/pool_capacity.html")]
pub struct PoolCapacityPanel {
    summary: String,
    as_of: Time,
    removable: Few<Link>,
    what_if: Option<String>,
    unusable: Option<String>,
    /// Each with how many nodes it keeps, and which.
    causes: Vec<(String, String, Few<Link>)>,
    pager: Pager,
    assumes: Option<&'static str>,
}

impl askama::filters::HtmlSafe for PoolCapacityPanel {}

impl PoolCapacityPanel {
    pub fn of(page: &Page, capacity: &Capacity, pool: &str) -> Option<Self> {
        let pool = capacity.pool(pool)?;
        let (causes, pager) = page.paged("causes-page", pool.causes(), 10);
        let cause = |(why, nodes): (&str, Vec<&Text>)| {
            let count = words::count(nodes.len(), "node");
            (capitalized(&clip(why, 500)), count, Few::of(nodes, 3).map(|node| page.item("/nodes", node)))
        };
        let drain = pool.removable.iter().map(|node| ("node", node.as_str())).chain([("action", "drain")]);
        Some(Self {
            summary: pool.summary(),
            as_of: page.time(capacity.time),
            removable: Few::of(&pool.removable, 30).map(|node| page.item("/nodes", node)),
            what_if: (1..=30).contains(&pool.removable.len()).then(|| page.url("/what-if", drain) + "#answer"),
            unusable: pool.describe_unusable(),
            causes: causes.into_iter().map(cause).collect(),
            pager,
            assumes: pool.autoscaler.map(|it| it.assumed_defaults()),
        })
    }
}

#[derive(Template)]
#[template(path = "parts/node_capacity.html")]
pub struct NodeCapacityPanel {
    as_of: Time,
    /// None if the node is removable.
    reasons: Few<(String, Option<Time>)>,
    assumes: Option<&'static str>,
}

impl askama::filters::HtmlSafe for NodeCapacityPanel {}

impl NodeCapacityPanel {
    pub fn of(page: &Page, capacity: &Capacity, pool: &str, node: &Text) -> Option<Self> {
        let pool = capacity.pool(pool)?;
        let kept = pool.kept.iter().find(|(name, _)| name == node).map(|(_, reasons)| &reasons[..]);
        let reasons = kept.or(pool.removable.contains(node).then_some(&[]))?;
        Some(Self {
            as_of: page.time(capacity.time),
            reasons: Few::of(reasons, 20)
                .map(|it| (capitalized(&clip(&it.why, 500)), it.since.map(|since| page.time(since)))),
            assumes: pool.autoscaler.map(|it| it.assumed_defaults()),
        })
    }
}

fn capitalized(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
