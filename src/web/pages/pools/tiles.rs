//! A set of nodes as a map of tiles.

use std::cmp::Reverse;

use askama::Template;

use crate::engine::model::words;
use crate::engine::placement::NodeSet;
use crate::query::nodes::{Health, requested};
use crate::web::pages::Page;
use crate::web::pages::parts::{Bar, Few, Gauge, Icon, Link, natural};

#[derive(Template)]
#[template(path = "parts/tiles.html")]
pub struct Tiles {
    tiles: Vec<Tile>,
    more: Option<Link>,
}

impl askama::filters::HtmlSafe for Tiles {}

struct Tile {
    node: Link,
    name: String,
    tone: &'static str,
    caption: String,
    load: String,
    bars: Vec<Bar>,
}

impl Tile {
    fn icon(&self) -> Icon {
        Icon(self.tone)
    }
}

/// Without the domain, which the nodes of a pool share.
fn short_name(name: &str) -> String {
    let is_address = name.parse::<std::net::Ipv4Addr>().is_ok();
    name.split('.').next().filter(|_| !is_address).unwrap_or(name).to_owned()
}

impl Tiles {
    /// Troubled nodes come first; `rest` lists those beyond `most`.
    pub fn new(page: &Page, health: &Health, set: &NodeSet, most: usize, rest: String) -> Self {
        let nodes = &page.view.nodes;
        let mut members: Vec<_> = nodes.slotted(set).collect();
        members.sort_by_cached_key(|(slot, node)| (Reverse(health.rank(*slot)), natural(&node.name)));
        let tiles = members.iter().take(most).map(|(slot, node)| {
            let shares = [("cpu", "CPU"), ("memory", "memory")]
                .map(|(resource, name)| requested(&page.view, [&***node], resource).zip(Some(name)));
            let load = words::all(shares.iter().flatten().map(|(percent, name)| format!("{percent}% of {name}")));
            let pods = words::count(health.pods[*slot], "pod");
            let (tone, caption) = health.trouble(*slot).map_or(("", pods), |(tone, name)| (tone, name.to_owned()));
            Tile {
                node: page.item("/nodes", &node.name),
                name: short_name(&node.name),
                tone,
                caption,
                load: if load.is_empty() { load } else { format!(": {load} requested") },
                bars: shares.into_iter().flatten().map(|(percent, _)| Gauge::filled(percent).bar).collect(),
            }
        });
        let more = members.len().saturating_sub(most);
        Self { tiles: tiles.collect(), more: (more > 0).then(|| Link::new(rest, format!("{more} more"))) }
    }
}

/// The taints that every one of these nodes has.
pub fn shared_taints(page: &Page, set: &NodeSet) -> Few<String> {
    let shared = page.view.nodes.taints().iter().filter(|(_, tainted)| !set.is_empty() && set.is_subset(tainted));
    Few::of(shared, 4).map(|(taint, _)| taint.to_string())
}
