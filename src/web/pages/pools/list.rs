//! `/pools`: a card for each pool, or for each value of a label.

use std::cmp::Reverse;

use askama::Template;

use super::placed_workloads::{Pinning, PlacedWorkload, PlacedWorkloadRow, entry_counter, placed_workloads};
use super::tiles::{Tiles, shared_taints};
use crate::engine::model::{Requirement, Text, words};
use crate::engine::placement::{NodeSet, Pool};
use crate::query::nodes::Health;
use crate::web::pages::parts::{Few, Filters, Link, Pager, by_name, clip, id, natural_subject};
use crate::web::pages::workloads::{self, WorkloadRow};
use crate::web::pages::{Answer, Page};

const GROUPS_PER_PAGE: usize = 12;
/// Shared among the groups of one page, as are the rows.
const MAX_TILES: usize = 144;
const MAX_ROWS: usize = 60;

#[derive(Template)]
#[template(path = "pools.html")]
struct Pools<'a> {
    page: &'a Page,
    filters: Filters,
    cards: Vec<Card>,
    pager: Pager,
    nowhere: Few<WorkloadRow>,
    all_nowhere: Link,
}

struct Group {
    title: Link,
    nodes: NodeSet,
    /// The list of its nodes.
    list: String,
    what_if: Option<String>,
    /// The list of its workloads.
    workloads: String,
}

struct Card {
    id: String,
    title: Link,
    size: String,
    what_if: Option<String>,
    tiles: Tiles,
    taints: Few<String>,
    rows: Few<PlacedWorkloadRow>,
    tally: String,
    all: Link,
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        if let Some(selector) = page.params.get("label") {
            return super::group::render(page, selector);
        }
        let view = &page.view;
        let (groups, pager) = groups(page);
        let (health, count_entrants) = (Health::of(view), entry_counter(view));
        let [tiles, rows] = [MAX_TILES, MAX_ROWS].map(|most| most / groups.len().max(3));
        let all = placed_workloads(view, &groups.iter().map(|group| &group.nodes).collect::<Vec<_>>(), rows);
        let card = |(group, placed_workloads): (Group, Vec<PlacedWorkload>)| {
            let pods = placed_workloads.iter().map(|placed| placed.pods).sum();
            let tied = |pinning: Pinning| placed_workloads.iter().filter(|placed| placed.pinning == pinning).count();
            let ties = [
                Pinning::Pinned,
                Pinning::PinnedByVolumes,
                Pinning::NotPinned,
                Pinning::Unknown,
                Pinning::PerNode,
                Pinning::NoLongerEligible,
            ]
            .into_iter()
            .filter(|pinning| tied(*pinning) > 0);
            let entering = match group.nodes.is_empty() {
                true => "Its page shows what a new node would offer".to_owned(),
                false => format!("{} more may enter", count_entrants(&group.nodes, &placed_workloads)),
            };
            let tally: Vec<String> =
                ties.map(|pinning| format!("{} {}", tied(pinning), pinning.name())).chain([entering]).collect();
            Card {
                id: id(&group.title.href),
                size: format!("{}, {}", words::count(group.nodes.len(), "node"), words::count(pods, "pod")),
                what_if: group.what_if,
                tiles: Tiles::new(page, &health, &group.nodes, tiles - 1, group.list),
                taints: shared_taints(page, &group.nodes),
                rows: Few::of(&placed_workloads, rows).map(|placed| placed.row(page)),
                tally: tally.join(" · "),
                all: Link::new(group.workloads, "All workloads"),
                title: group.title,
            }
        };
        let mut nowhere: Vec<_> =
            view.workloads.values().filter(|workload| workloads::runs_nowhere(workload)).collect();
        nowhere
            .sort_by_cached_key(|workload| (Reverse(workloads::worst(workload)), natural_subject(&workload.subject)));
        Ok(Pools {
            page,
            filters: filters(page),
            cards: groups.into_iter().zip(all).map(card).collect(),
            pager,
            all_nowhere: Link::new(
                page.link("/workloads", &[("state", "runs-nowhere")]),
                format!("All {}", nowhere.len()),
            ),
            nowhere: Few::of(nowhere, 8).map(|workload| WorkloadRow::new(page, workload)),
        }
        .render()?)
    })
    .await
}

/// One page of the pools or, with `by`, of that label's values.
fn groups(page: &Page) -> (Vec<Group>, Pager) {
    let (nodes, is_sought) = (&page.view.nodes, page.params.searcher());
    let Some(key) = page.params.get("by") else {
        let (pools, pager) = page.paged(
            "page",
            by_name(nodes.pools().values().filter(|pool| is_sought(&pool.name)), |pool| &pool.name),
            GROUPS_PER_PAGE,
        );
        let group = |pool: &Pool| Group {
            title: page.item("/pools", &pool.name),
            nodes: pool.nodes.clone(),
            list: page.link("/nodes", &[("pool", &pool.name)]),
            what_if: Some(page.url("/what-if", [("pool", pool.name.as_str())])),
            workloads: page.item("/pools", &pool.name).href,
        };
        return (pools.into_iter().map(group).collect(), pager);
    };
    let values = nodes.labels().get(key).into_iter().flatten().filter(|(value, _)| is_sought(value));
    let values = by_name(values, |(value, _)| value).into_iter();
    let without = nodes.outside(&nodes.matching(&Requirement::exists(&key.into())));
    let (values, pager) =
        page.paged("page", values.map(Some).chain((!without.is_empty()).then_some(None)).collect(), GROUPS_PER_PAGE);
    let group = |value: Option<(&Text, &Vec<usize>)>| {
        let pair = value.map(|(value, _)| format!("{key}={value}"));
        let filter = pair.clone().unwrap_or_else(|| format!("!{key}"));
        let list = page.link("/nodes", &[("label", &filter)]);
        let name = value.map_or_else(|| format!("no {key}"), |(value, _)| format!("{key}={value:?}"));
        Group {
            title: Link::new(page.link("/pools", &[("label", &filter)]), clip(&name, 400)),
            nodes: value.map_or_else(|| without.clone(), |(_, slots)| nodes.set(slots.iter().copied())),
            list,
            what_if: pair.map(|pair| page.url("/what-if", [("having", &*pair)])),
            workloads: page.link("/pools", &[("label", &filter)]),
        }
    };
    (values.into_iter().map(group).collect(), pager)
}

pub fn filters(page: &Page) -> Filters {
    let by = page.choice("by", "Group by", page.view.nodes.labels().keys().map(Text::as_str)).hinted("Pool");
    page.filters(vec![page.text_field("q", "Search", "Name"), by])
}
