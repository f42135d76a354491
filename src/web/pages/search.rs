//! `/search`: workloads, pods, nodes, pools, labels, ResourceClaims and devices by name, and pods by state.

use std::collections::BTreeMap;

use askama::Template;

use super::fleet::Elsewhere;
use super::parts::{Badge, Link, Pager, SubjectLink, by_name, clip, natural_subject};
use super::workloads::{self, WorkloadRow};
use super::{Answer, Page, labels};
use crate::engine::analysis::Workload;
use crate::engine::model::{
    Cluster, DeviceId, DeviceNeed, Key, Kind, NodeSelection, Object, ResourceClaim, ResourceSlice, Text,
};
use crate::engine::placement::Owners;
use crate::query::Search as Query;

const MAX_SHOWN: usize = 15;
/// More pods than this are not worth sorting, as nobody pages through them.
const MAX_SORTED: usize = 2000;

#[derive(Template)]
#[template(path = "search.html")]
struct Search<'a> {
    page: &'a Page,
    query: &'a str,
    workloads: Found<WorkloadRow>,
    /// Workloads whose pods are named like the query, when nothing else is.
    owners: Vec<WorkloadRow>,
    pods: Vec<PodRow>,
    pager: Pager,
    others: Vec<(&'static str, Found<Link>)>,
    elsewhere: Elsewhere,
}

struct PodRow {
    status: Badge,
    name: String,
    /// `None` for a Failed pod, which has no page.
    pod: Option<SubjectLink>,
    failure: String,
    workload: Option<SubjectLink>,
    node: Option<Link>,
}

struct Found<T> {
    items: Vec<T>,
    all: Link,
}

pub async fn show(page: Page) -> Answer {
    let elsewhere = Elsewhere::find(&page.fleet, &page.params, Some(page.cluster.clone())).await?;
    page.render(|page| {
        let (view, is_sought, is_named) = (&page.view, page.params.searcher(), page.params.object_searcher());
        let query = page.params.get("q").unwrap_or_default();
        let all = |section, count: usize| match page.may_open(section) {
            true => Link::new(page.link(section, &[("q", query)]), format!("All {count}")),
            false => Link::new(String::new(), format!("{} of {count}", count.min(MAX_SHOWN))),
        };
        let named = |section, names: Vec<&Text>| Found {
            all: all(section, names.len()),
            items: by_name(names, |name| name)
                .into_iter()
                .take(MAX_SHOWN)
                .map(|name| page.item(section, name))
                .collect(),
        };
        let row = |workload: &Workload| WorkloadRow::new(page, workload);
        let mut workloads: Vec<_> = view.workloads.values().filter(|workload| is_named(&workload.subject)).collect();
        workloads.sort_by_cached_key(|workload| rank(query, &workload.subject));
        let workloads = Found {
            all: all("/workloads", workloads.len()),
            items: workloads.into_iter().take(MAX_SHOWN).map(|workload| row(workload)).collect(),
        };
        let (pods, pager) = pods(page, query);
        let is_gone = workloads.items.is_empty() && pods.is_empty();
        let owners = if is_gone { likely_owners(page).into_iter().map(row).collect() } else { Vec::new() };
        let nodes = view.nodes.nodes().iter().map(|node| &node.name);
        let keys = labels::keys(view);
        let mut others = vec![
            ("Pools", named("/pools", view.nodes.pools().keys().filter(|name| is_sought(name)).collect())),
            ("Nodes", named("/nodes", nodes.filter(|name| is_named(&Key::node(name))).collect())),
            ("Labels", named("/labels", keys.keys().filter(|key| labels::is_found(view, key, &is_sought)).collect())),
        ];
        if let Some(cluster) = view.cluster.as_ref().filter(|_| !query.is_empty()) {
            others.extend([("ResourceClaims", claims(page, cluster)), ("Devices", devices(page, cluster))]);
        }
        others.retain(|(_, found)| !found.items.is_empty());
        Ok(Search { page, query, workloads, owners, pods, pager, others, elsewhere }.render()?)
    })
    .await
}

impl Found<Link> {
    /// For what has no list of its own to lead to.
    fn first_of<T>(found: Vec<T>, link: impl Fn(T) -> Link) -> Self {
        let all = Link::new(String::new(), format!("{} of {}", found.len().min(MAX_SHOWN), found.len()));
        Self { items: found.into_iter().take(MAX_SHOWN).map(link).collect(), all }
    }
}

/// ResourceClaims and their templates, each leading to a pod or workload that uses it.
fn claims(page: &Page, cluster: &Cluster) -> Found<Link> {
    let (is_named, query) = (page.params.object_searcher(), page.params.get("q").unwrap_or_default());
    let all = cluster.of_kind(Kind::ResourceClaim).chain(cluster.of_kind(Kind::ResourceClaimTemplate));
    let mut found: Vec<&Key> = all.map(|(key, _)| key).filter(|key| is_named(key)).collect();
    found.sort_by_cached_key(|key| rank(query, key));
    Found::first_of(found, |key| {
        let (namespace, name) = (&key.namespace, key.name.clone());
        let need = if key.is(Kind::ResourceClaim) { DeviceNeed::Claim(name) } else { DeviceNeed::Template(name) };
        let pod = cluster.pods(Some(namespace)).find(|pod| pod.template.needs.devices.contains(&need));
        let uses_it = |key: &&Key| {
            page.view.workloads.contains_key(*key)
                && cluster.controller(key).is_some_and(|it| it.template.needs.devices.contains(&need))
        };
        let user = pod.map(|pod| &pod.key).or_else(|| cluster.controllers_in(namespace).find(uses_it));
        let state = match cluster.find::<ResourceClaim>(namespace, &key.name).filter(|_| key.is(Kind::ResourceClaim)) {
            Some(claim) if claim.allocated => "allocated",
            Some(_) => "pending",
            None => "template",
        };
        let href = user.map(|user| page.subject(user).href).unwrap_or_default();
        Link::new(href, format!("{namespace}/{} ({state})", key.name))
    })
}

/// Each leads to its node, if it has only one.
fn devices(page: &Page, cluster: &Cluster) -> Found<Link> {
    let (is_sought, mut found) = (page.params.searcher(), BTreeMap::new());
    for (_, slice) in cluster.all::<ResourceSlice>(None) {
        for device in &slice.devices {
            let id = DeviceId { driver: slice.driver.clone(), pool: slice.pool.clone(), device: device.name.clone() };
            found.extend(is_sought(&id).then(|| (id, slice.nodes.as_ref().or(device.nodes.as_ref()))));
        }
    }
    Found::first_of(Vec::from_iter(found), |(id, nodes)| match nodes {
        Some(NodeSelection::Name(node)) => Link::new(page.item("/nodes", node).href, id),
        _ => Link::new(String::new(), id),
    })
}

/// A whole name comes before a part of one.
fn rank(query: &str, key: &Key) -> impl Ord + use<> {
    (!query.split([' ', '/']).any(|word| key.name == word), natural_subject(key))
}

/// The pods that are found by name or state, without those that are listed as workloads. The record keeps no pods.
fn pods(page: &Page, query: &str) -> (Vec<PodRow>, Pager) {
    let Some(cluster) = page.view.cluster.as_ref().filter(|_| !query.is_empty()) else { return Default::default() };
    let (finds, owners) =
        (Query::new(Some(query)).matcher_with_states(), Owners { cluster, settings: &page.view.settings });
    let is_found = |(key, object): &(&Key, &Object)| {
        let is_workload = || matches!(object, Object::Pod(pod) if pod.owner.is_none()) && finds(key, &|_| false);
        finds(key, &|word| has_state(object, word)) && !is_workload()
    };
    let mut found: Vec<(&Key, &Object)> = cluster.of_kind(Kind::Pod).filter(is_found).collect();
    if found.len() <= MAX_SORTED {
        found.sort_by_cached_key(|(key, _)| rank(query, key));
    }
    let (shown, pager) = page.paged("page", found, MAX_SHOWN);
    let row = |(key, object): (&Key, &Object)| {
        let (status, failure, owner, node) = match object {
            Object::Pod(pod) => (workloads::pod_status(pod), None, &pod.owner, &pod.node),
            Object::FailedPod(pod) => (Badge::new("error", "Failed"), Some(pod.describe()), &pod.owner, &pod.node),
            _ => return None,
        };
        let workload = owner.as_ref().map(|owner| owners.workload_of(owner));
        Some(PodRow {
            status,
            name: clip(&format!("{}/{}", key.namespace, key.name), 320),
            pod: failure.is_none().then(|| page.subject(key)),
            failure: clip(&failure.unwrap_or_default(), 400),
            workload: workload.filter(|it| page.view.workloads.contains_key(it)).map(|it| page.subject(&it)),
            node: node.as_ref().map(|node| page.item("/nodes", node)),
        })
    };
    (shown.into_iter().filter_map(row).collect(), pager)
}

fn has_state(pod: &Object, word: &str) -> bool {
    let is_any = |states: &[&str]| states.iter().any(|state| state.eq_ignore_ascii_case(word));
    match pod {
        Object::Pod(pod) if pod.scheduler_message.is_some() && pod.is_waiting() => {
            is_any(&["Pending", "Unschedulable", "FailedScheduling"])
        }
        Object::Pod(pod) => is_any(&[workloads::kubectl_status(pod), if pod.running { "Running" } else { "Pending" }]),
        Object::FailedPod(pod) => is_any(&["Failed", if pod.reason.is_empty() { "Error" } else { &pod.reason }]),
        _ => false,
    }
}

/// An alert may name a pod that is gone by now. Controllers name their pods after themselves.
fn likely_owners(page: &Page) -> Vec<&Workload> {
    let words = page.params.sought_names();
    let is_likely = |workload: &&Workload| {
        let mut names = words.iter().filter_map(|word| word.rsplit('/').next());
        names.any(|name| name.strip_prefix(&*workload.subject.name).is_some_and(|rest| rest.starts_with('-')))
    };
    let mut likely: Vec<_> = page.view.workloads.values().map(|workload| &**workload).filter(is_likely).collect();
    likely.sort_by_key(|workload| std::cmp::Reverse(workload.subject.name.len()));
    likely.truncate(MAX_SHOWN);
    likely
}
