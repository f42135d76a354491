//! `/labels` and `/labels/{key}`: each key's values, and who depends on it.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use rustc_hash::FxHashMap;

use super::parts::{
    Address, Column, Few, Filters, Link, Pager, Stat, Stats, Value, Values, Wanted, by_name, natural_subject,
};
use super::workloads::{self, WorkloadRow};
use super::{Answer, Page};
use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Requirement, Shared, Text, label, words};
use crate::engine::placement::{Origin, Profile};

const USUAL_ORDER: &str = "-workloads";

#[derive(Template)]
#[template(path = "labels.html")]
struct Labels<'a> {
    page: &'a Page,
    filters: Filters,
    columns: Vec<Column>,
    rows: Vec<Row>,
    pager: Pager,
}

struct Row {
    key: Link,
    is_deprecated: bool,
    values: Values,
    nodes: usize,
    workloads: usize,
}

/// What it demands of node labels, through its selectors and through its volumes.
fn demands(profile: &Profile) -> impl Iterator<Item = Requirement> {
    profile.requirements().chain(profile.volumes.iter().flat_map(|volume| volume.requirements().cloned()))
}

/// An operand may have several sets of constraints, and each replica may have volumes of its own.
fn profiles(workload: &Workload) -> impl Iterator<Item = &Shared<Profile>> {
    let parts = workload.parts.iter().skip(1).map(|part| &part.profile);
    [&workload.profile]
        .into_iter()
        .chain(parts)
        .chain(workload.volume_affinities.iter().map(|(_, affinity)| affinity.profile()))
}

/// Every key that a node has or a workload reads, with how many workloads read it.
pub fn keys(view: &View) -> BTreeMap<Text, usize> {
    let mut keys: BTreeMap<Text, usize> = view.nodes.labels().keys().map(|key| (key.clone(), 0)).collect();
    let (mut known, mut read) = (FxHashMap::<&Shared<Profile>, Vec<Text>>::default(), Vec::<Text>::new());
    for workload in view.workloads.values() {
        read.extend(workload.topology.iter().map(|(key, _)| key).chain(&*workload.preferences).cloned());
        for profile in profiles(workload) {
            read.extend_from_slice(known.entry(profile).or_insert_with(|| demands(profile).map(|it| it.key).collect()));
        }
        read.sort_unstable_by_key(Text::address);
        read.dedup();
        read.drain(..).for_each(|key| *keys.entry(key).or_default() += 1);
    }
    keys
}

fn values<'a>(view: &'a View, key: &str) -> impl Iterator<Item = (&'a Text, &'a Vec<usize>)> + use<'a> {
    view.nodes.labels().get(key).into_iter().flatten()
}

fn node_count(view: &View, key: &str) -> usize {
    values(view, key).map(|(_, slots)| slots.len()).sum()
}

/// Whether the search finds the key, or one of its values as `key=value`.
pub fn is_found(view: &View, key: &str, is_sought: &impl Fn(&dyn std::fmt::Display) -> bool) -> bool {
    is_sought(&key) || values(view, key).any(|(value, _)| is_sought(&format_args!("{key}={value}")))
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        let (view, is_sought) = (&page.view, page.params.searcher());
        let mut wanted =
            by_name(keys(view).into_iter().filter(|(key, _)| is_found(view, key, &is_sought)), |(key, _)| key);
        page.sort(&mut wanted, USUAL_ORDER, |column, (key, workloads)| match column {
            "workloads" => *workloads,
            "nodes" => node_count(view, key),
            _ => 0,
        });
        let (shown, pager) = page.paged("page", wanted, 50);
        let row = |(key, workloads): (Text, usize)| Row {
            is_deprecated: label::replacement(&key).is_some(),
            values: Values::commonest(values(view, &key).map(|(value, at)| (Some(value), at.len())), |_| false),
            nodes: node_count(view, &key),
            workloads,
            key: page.item("/labels", &key),
        };
        let columns = [
            ("Key", "name", "name"),
            ("Values", "", ""),
            ("Nodes", "-nodes", "number"),
            ("Used by", "-workloads", "number"),
        ];
        let filters = filters(page);
        let rows = shown.into_iter().map(row).collect();
        Ok(Labels { page, filters, columns: page.columns(USUAL_ORDER, &columns), rows, pager }.render()?)
    })
    .await
}

#[derive(Template)]
#[template(path = "label.html")]
struct LabelPage<'a> {
    page: &'a Page,
    key: &'a str,
    deprecation: Option<String>,
    map: String,
    stats: Stats,
    values: Vec<ValueRow>,
    values_pager: Pager,
    workloads: Vec<(WorkloadRow, Few<Wanted>)>,
    pager: Pager,
}

struct ValueRow {
    value: Value,
    nodes: Link,
    pools: String,
    what_if: String,
}

pub async fn show(page: Page) -> Answer {
    page.render(|page| {
        let (view, (_, key)) = (&page.view, page.section_and_name());
        let is_topology = |workload: &Workload| workload.topology.iter().any(|(known, _)| known == key.as_str());
        let prefers = |workload: &Workload| workload.preferences.iter().any(|known| known == key.as_str());
        let reads_it = |workload: &&Workload| {
            profiles(workload).any(|it| it.reads_label(&key)) || is_topology(workload) || prefers(workload)
        };
        let mut selecting: Vec<_> = view.workloads.values().map(|workload| &**workload).filter(reads_it).collect();
        let mut all = by_name(values(view, &key), |(value, _)| value);
        if selecting.is_empty() && all.is_empty() {
            return Err(page.missing(&format!("node or workload with the label {key}")));
        }
        selecting.sort_by_cached_key(|workload| {
            (std::cmp::Reverse(workloads::worst(workload)), natural_subject(&workload.subject))
        });
        all.sort_by_key(|(_, slots)| std::cmp::Reverse(slots.len()));
        let with = node_count(view, &key);
        let stats = Stats(vec![
            Stat::new("Values", all.len()),
            Stat::new("Nodes with it", with).linked(page.link("/nodes", &[("label", &key)])),
            Stat::new("Nodes without", view.nodes.nodes().len() - with)
                .linked(page.link("/nodes", &[("label", &format!("!{key}"))])),
            Stat::new("Used by", selecting.len()),
        ]);
        let (shown, values_pager) = page.paged("values-page", all, 25);
        let value = |(value, slots): (&Text, &Vec<usize>)| {
            let (pair, set) = (format!("{key}={value}"), view.nodes.set(slots.iter().copied()));
            ValueRow {
                value: Value(Some(value.clone())),
                nodes: Link::new(page.link("/nodes", &[("label", &pair)]), words::count(slots.len(), "node")),
                pools: words::some(by_name(view.nodes.by_pool(&set).map(|(pool, _)| &pool.name), |name| name)),
                what_if: page.url("/what-if", [("having", &*pair), ("label", &format!("{key}-"))]),
            }
        };
        let (selecting, pager) = page.paged("page", selecting, 40);
        let workloads = selecting.into_iter().map(|workload| {
            let wanted = profiles(workload).flat_map(|profile| demands(profile)).filter(|wanted| wanted.key == *key);
            let wanted = BTreeSet::from_iter(wanted).into_iter();
            let ways = [(is_topology(workload), "as a topologyKey"), (prefers(workload), "as a preference")];
            let ways = ways.into_iter().filter(|(holds, _)| *holds).map(|(_, way)| Wanted::text(way));
            let wanted = wanted.map(|wanted| Wanted { key: None, ..Wanted::label(page, &wanted, &Origin::Workload) });
            (WorkloadRow::new(page, workload), Few::of(wanted.chain(ways), 2))
        });
        Ok(LabelPage {
            page,
            key: &key,
            deprecation: label::replacement(&key).map(|new| format!("This label is deprecated. Select {new} instead.")),
            map: page.link("/pools", &[("by", &key)]),
            stats,
            values: shown.into_iter().map(value).collect(),
            values_pager,
            workloads: workloads.collect(),
            pager,
        }
        .render()?)
    })
    .await
}

pub fn filters(page: &Page) -> Filters {
    page.filters(vec![page.text_field("q", "Search", "Key or value")])
}
