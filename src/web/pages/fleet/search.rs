//! `/fleet/search`, and what one cluster's search finds in the others.

use askama::Template;

use super::health::badge;
use super::shell::Shell;
use crate::engine::analysis::View;
use crate::engine::model::{Key, Text, words};
use crate::notify::cluster_path;
use crate::web::pages::Answer;
use crate::web::pages::page::url;
use crate::web::pages::parts::{Badge, Few, Link, SubjectLink, by_name, clip};
use crate::web::{Error, Params, Viewer, blocking};

const MAX_CLUSTERS: usize = 25;
const MAX_READ: usize = 5000;
const MAX_IN_EACH: usize = 5;

#[derive(Template)]
#[template(path = "fleet/search.html")]
struct Search<'a> {
    shell: &'a Shell,
    query: &'a str,
    clusters: Few<(Link, Badge)>,
    found: Elsewhere,
}

#[derive(Template)]
#[template(path = "fleet/elsewhere.html")]
pub struct Elsewhere {
    title: &'static str,
    /// Each cluster's own search, and the start of what that finds.
    pub rows: Few<(Link, Few<SubjectLink>)>,
    /// The clusters of which nothing is known, or only how they were.
    disconnected: String,
    /// The records hold more that match.
    is_cut: bool,
}

pub async fn show(shell: Shell) -> Answer {
    let found = Elsewhere::find(&shell.fleet, &shell.params, None).await?;
    shell
        .render(|shell| {
            let (query, is_sought) = (shell.params.get("q").unwrap_or_default(), shell.params.searcher());
            let clusters = Few::of(shell.members.iter().filter(|member| is_sought(&member.name)), MAX_CLUSTERS);
            let clusters = clusters.map(|it| (Link::new(cluster_path(&it.name) + "/", clip(&it.name, 200)), badge(it)));
            Search { shell, query, clusters, found }.render()
        })
        .await
}

impl Elsewhere {
    pub async fn find(fleet: &Viewer, params: &Params, except: Option<Text>) -> Result<Self, Error> {
        let (fleet, params) = (fleet.clone(), params.clone());
        // The database finds one part of a name, and the rest of the query is tried on what it gives.
        let names = params.sought_names();
        let (mut recorded, is_cut) =
            match names.iter().filter_map(|name| name.rsplit('/').next()).max_by_key(|name| name.len()) {
                Some(part) => fleet.search_records(part, MAX_READ).await?,
                None => Default::default(),
            };
        blocking(move || {
            let is_named = params.object_searcher();
            recorded.retain(|(_, key)| is_named(key));
            recorded.sort();
            let recorded = recorded.chunk_by(|a, b| a.0 == b.0);
            let recorded = recorded.map(|all| (all[0].0.clone(), Few::of(all, MAX_IN_EACH).map(|it| it.1.clone())));
            let query = params.get("q").unwrap_or_default();
            let is_wanted = |name: &Text| except.as_ref() != Some(name) && !query.is_empty();
            let watched = fleet.watched().filter(|(name, _)| is_wanted(name));
            let found = watched.map(|(name, service)| (name.clone(), found_in(&service.view(), &params)));
            let found = found.chain(recorded.filter(|(name, _)| is_wanted(name)));
            let row = |(name, keys): (Text, Few<Key>)| {
                let own = Link::new(url(&(cluster_path(&name) + "/search"), [("q", query)]), clip(&name, 200));
                (own, keys.map(|key| SubjectLink::elsewhere(&name, &key)))
            };
            let disconnected =
                fleet.members().into_iter().filter(|member| !member.connected && is_wanted(&member.name));
            Self {
                title: if except.is_some() { "In other clusters" } else { "Workloads, nodes and pods" },
                rows: Few::of(by_name(found.filter(|(_, keys)| !keys.is_empty()), |(name, _)| name), MAX_CLUSTERS)
                    .map(row),
                is_cut,
                disconnected: words::some(disconnected.map(|member| member.name)),
            }
        })
        .await
    }
}

/// Pods count only when nothing else is found, or they would bury their workloads.
fn found_in(view: &View, params: &Params) -> Few<Key> {
    let is_named = params.object_searcher();
    let nodes = view.nodes.nodes().iter().map(|node| Key::node(&node.name));
    let found = Few::of(view.workloads.keys().cloned().chain(nodes).filter(&is_named), MAX_IN_EACH);
    let pods = view.cluster.iter().flat_map(|cluster| cluster.pods(None)).map(|pod| &pod.key);
    if found.is_empty() { Few::of(pods.filter(|key| is_named(key)).cloned(), MAX_IN_EACH) } else { found }
}
