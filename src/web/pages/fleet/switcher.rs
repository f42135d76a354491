//! The menu that says which cluster a page shows, and leads to the same page of another.

use askama::Template;

use super::health::{badge, worst_first};
use crate::engine::analysis::View;
use crate::engine::model::Text;
use crate::notify::cluster_path;
use crate::service::Member;
use crate::web::pages::Page;
use crate::web::pages::page::{escape, url};
use crate::web::pages::parts::{Address, Badge, Few, Link, by_name, clip};

/// In a larger fleet it has the worst, and `/fleet` has the rest.
const MAX_CHOICES: usize = 30;

#[derive(Template)]
#[template(path = "fleet/switcher.html")]
pub struct Switcher {
    current: String,
    choices: Few<(Link, Badge)>,
}

impl Switcher {
    pub fn on(page: &Page) -> Self {
        Self::new(&page.cluster, page.fleet.members(), |cluster| place_in(page, cluster))
    }

    /// `place` gives the path and query to open in a cluster.
    pub(super) fn new(current: &str, members: Vec<Member>, place: impl Fn(&Text) -> String) -> Self {
        let Few { items, more } = Few::of(worst_first(members), MAX_CHOICES);
        let choice =
            |it: Member| (Link::new(cluster_path(&it.name) + &place(&it.name), clip(&it.name, 200)), badge(&it));
        Self { current: clip(current, 200), choices: Few { items: by_name(items, |it| &it.name), more }.map(choice) }
    }
}

/// The same page with its filters and moment if the cluster has it, and otherwise its list at that moment.
fn place_in(page: &Page, cluster: &Text) -> String {
    let (section, name) = page.section_and_name();
    let route = page.routes.current.path;
    let same_page = match page.workload() {
        _ if route.is_empty() => None,
        _ if *cluster == page.cluster || !route.contains('{') || section == "/help" => Some(page.path.clone()),
        // Pods have other names there, so a pod leads to its workload.
        Some(workload) => page.holders.contains(cluster).then(|| escape(&format!("{section}/{workload}"))),
        None => {
            let other = page.fleet.watched().find(|(watched, _)| *watched == cluster);
            other.filter(|(_, other)| has(&other.view(), section, &name)).map(|_| page.path.clone())
        }
    };
    // A position in one cluster's list means nothing in another's.
    let kept = page.params.pairs().filter(|(name, _)| *name != "cursor" && !name.ends_with("page"));
    let is_listed = page.routes.all.iter().any(|route| route.path == section && route.icon.is_some());
    match same_page {
        Some(path) => url(&path, kept),
        None => url(if is_listed { section } else { "/" }, kept.filter(|(name, _)| *name == "at")),
    }
}

fn has(view: &View, section: &str, name: &str) -> bool {
    match section {
        "/nodes" => view.nodes.get(&name.into()).is_some(),
        "/pools" => view.nodes.pools().contains_key(name),
        "/labels" => view.nodes.labels().contains_key(name),
        "/policies" => view.settings.policies.iter().any(|policy| policy.name == name),
        _ => false,
    }
}
