//! Constraints against pools. Nodes of one pool that fare alike are folded into one row, the closest first.

use std::collections::BTreeMap;

use askama::Template;
use rustc_hash::FxHashMap;

use crate::engine::analysis::{Explanation, Workload};
use crate::engine::model::{Taint, Text, words};
use crate::engine::placement::{Category, Check, NodeSet, Rule, passing_all};
use crate::web::pages::parts::{Badge, Few, Icon, Link, Pager, Value, Wanted, by_name, clip, id, natural};
use crate::web::pages::{Page, workloads};

const MAX_LABEL_COLUMNS: usize = 6;
const MAX_NODES_OPENED: usize = 6;
/// Nodes that fail a label with more values than this are not told apart by their value.
const FEW_VALUES: usize = 8;

#[derive(Template)]
#[template(path = "parts/grid.html")]
pub struct Grid {
    headings: Vec<Wanted>,
    rows: Vec<Row>,
    pager: Pager,
}

impl askama::filters::HtmlSafe for Grid {}

struct Row {
    id: String,
    pool: Text,
    size: String,
    verdict: Badge,
    /// Of all nodes, the one that the smallest change would open, if it is in this row.
    closest: Option<Link>,
    pods: usize,
    cells: Vec<Cell>,
    nodes: Few<(Link, String)>,
}

struct Cell {
    passes: bool,
    values: Vec<Value>,
    text: String,
}

/// One label's requirement, or all the other checks of one category.
struct Column<'a> {
    label: Option<&'a Text>,
    checks: Vec<&'a Check>,
    passing: NodeSet,
}

/// A pool and, for each column, whether a node passes and the value that it fails with.
type Likeness<'a> = (&'a Text, Vec<(bool, Option<&'a Text>)>);

impl Grid {
    pub fn new(page: &Page, explanation: &Explanation, workload: Option<&Workload>) -> Self {
        let nodes = &page.view.nodes;
        let (headings, columns): (Vec<Wanted>, Vec<Column>) = columns(page, &explanation.checks).into_iter().unzip();
        let is_telling = |key: &&Text| nodes.labels().get(*key).is_some_and(|values| values.len() <= FEW_VALUES);
        let telling: Vec<Option<&Text>> = columns.iter().map(|column| column.label.filter(is_telling)).collect();
        let mut alike: FxHashMap<Likeness, Vec<usize>> = FxHashMap::default();
        for pool in nodes.pools().values() {
            let marks = |slot: usize| {
                columns.iter().zip(&telling).map(move |(column, key)| {
                    let passes = column.passing.contains(slot);
                    (passes, key.filter(|_| !passes).and_then(|key| nodes.at(slot)?.labels.get(key)))
                })
            };
            for slots in Vec::from_iter(pool.nodes.iter()).chunk_by(|a, b| marks(*a).eq(marks(*b))) {
                alike.entry((&pool.name, marks(slots[0]).collect())).or_default().extend(slots);
            }
        }
        let mut groups: Vec<(Likeness, Vec<usize>)> = alike.into_iter().collect();
        let distances = explanation.distances(nodes);
        groups.sort_by_cached_key(|(likeness, slots)| {
            (slots.iter().map(|slot| distances[*slot]).min(), natural(likeness.0), likeness.clone())
        });
        let closest = groups.first().map(|(likeness, _)| likeness.clone());
        let (shown, pager) = page.paged("page", groups, 14);
        let row = |(likeness, slots): (Likeness, Vec<usize>)| {
            let set = nodes.set(slots);
            let passes_all = likeness.1.iter().all(|(passes, _)| *passes);
            let mut members = by_name(nodes.slotted(&set), |(_, node)| &node.name);
            members.sort_by_key(|(slot, _)| distances[*slot]);
            let is_closest = !passes_all && closest.as_ref() == Some(&likeness);
            Row {
                id: id(&likeness),
                pool: likeness.0.clone(),
                size: words::count(set.len(), "node"),
                verdict: match () {
                    _ if passes_all => Badge::new("ok", if explanation.fits.is_some() { "fits" } else { "eligible" }),
                    _ if set.is_subset(&explanation.eligible) => Badge::new("warning", "eligible, not now"),
                    _ => Badge::new("idle", "ruled out"),
                },
                closest: members.first().filter(|_| is_closest).map(|(_, node)| page.item("/nodes", &node.name)),
                pods: workload.map_or(0, |workload| workloads::pods_within(page, workload, &set)),
                cells: columns.iter().map(|column| cell(page, column, &set)).collect(),
                nodes: Few::of(members, MAX_NODES_OPENED).map(|(_, node)| {
                    (page.item("/nodes", &node.name), clip(&refusals(page, explanation, &node.name).join("; "), 300))
                }),
            }
        };
        Self { headings, rows: shown.into_iter().map(row).collect(), pager }
    }
}

fn columns<'a>(page: &Page, checks: &'a [Check]) -> Vec<(Wanted, Column<'a>)> {
    let mut columns = Vec::new();
    let mut others: BTreeMap<Category, Vec<&Check>> = BTreeMap::new();
    for check in checks {
        match &check.rule {
            Rule::Label(wanted, origin) if columns.len() < MAX_LABEL_COLUMNS => {
                let column = Column { label: Some(&wanted.key), checks: vec![check], passing: check.passing.clone() };
                columns.push((Wanted::label(page, wanted, origin), column));
            }
            rule => others.entry(rule.category()).or_default().push(check),
        }
    }
    columns.extend(others.into_iter().map(|(category, checks)| {
        let heading = match category {
            Category::Admission => "Admission",
            Category::Labels => "Name and affinity",
            Category::Taints => "Taints",
            Category::Resources => "Resources",
            Category::OtherPods => "Other pods",
            Category::Storage => "Storage",
        };
        let passing = passing_all(&page.view.nodes, checks.iter().copied());
        (Wanted::text(heading), Column { label: None, checks, passing })
    }));
    columns
}

fn cell(page: &Page, column: &Column, set: &NodeSet) -> Cell {
    let passes = set.is_subset(&column.passing);
    let Some(key) = column.label else {
        let failed = column.checks.iter().filter(|check| !set.is_subset(&check.passing));
        return Cell { passes, values: Vec::new(), text: clip(&words::some(failed.map(|c| obstacle(&c.rule))), 200) };
    };
    let mut values: Vec<Option<&Text>> = Vec::new();
    for value in page.view.nodes.members(set).map(|node| node.labels.get(key)) {
        if values.len() < 3 && !values.contains(&value) {
            values.push(value);
        }
    }
    let text = if values.len() > 2 { "and others" } else { "" }.to_owned();
    Cell { passes, values: values.into_iter().take(2).map(|value| Value(value.cloned())).collect(), text }
}

fn obstacle(rule: &Rule) -> String {
    match rule {
        Rule::Taint(taint) if *taint == Taint::cordon() => "cordoned".to_owned(),
        Rule::Taint(taint) => taint.to_string(),
        Rule::Resource { name, .. } if name == "pods" => "no pod slot".to_owned(),
        Rule::Resource { name, .. } => format!("too little {name}"),
        Rule::HostPort(port, _) => format!("port {port} taken"),
        Rule::Volume(reach) => format!("cannot reach {}", reach.volume),
        Rule::Admitted(_) => "pods refused".to_owned(),
        Rule::NodeName(_) | Rule::Field(_) => "another name".to_owned(),
        Rule::AnyTerm(_) => "no term matches".to_owned(),
        Rule::Devices(_) => "cannot allocate its devices".to_owned(),
        Rule::Other(obstacle) => obstacle.refusal(),
        rule => format!("wants {rule}"),
    }
}

/// Every reason for which one node refuses it.
pub fn refusals(page: &Page, explanation: &Explanation, name: &str) -> Vec<String> {
    let (nodes, name) = (&page.view.nodes, Text::from(name));
    let Some((slot, node)) = nodes.slot(&name).zip(nodes.get(&name)) else {
        return vec!["there is no node of this name".to_owned()];
    };
    let failed = explanation.checks.iter().filter(|check| !check.passing.contains(slot));
    let Few { items, more } = Few::of(failed, 30).map(|check| clip(&check.rule.refusal(node, slot), 400));
    items.into_iter().chain((more > 0).then(|| format!("and {more} more"))).collect()
}
