//! `/nodes/{name}`.

use askama::Template;

use super::devices::NodeDevicePanel;
use super::difference::Shown;
use crate::engine::model::{Key, Node, Text, quantity};
use crate::query::nodes::{Health, PoolBaseline, requested};
use crate::store::Filter;
use crate::web::pages::parts::{
    Address, Badge, Entries, Few, FindingItem, Link, Pager, Stat, Stats, SubjectLink, Value, clip, natural_subject,
};
use crate::web::pages::pools::capacity::{self, NodeCapacityPanel};
use crate::web::pages::workloads::{self, WorkloadRow};
use crate::web::pages::{Answer, Page};

#[derive(Template)]
#[template(path = "node.html")]
struct NodePage<'a> {
    page: &'a Page,
    node: &'a Node,
    status: Badge,
    pool: Link,
    what_ifs: [Link; 4],
    stats: Stats,
    findings: Vec<FindingItem>,
    all_findings: String,
    differences: Few<Shown>,
    capacity: Option<NodeCapacityPanel>,
    devices: Option<NodeDevicePanel>,
    taints: Few<String>,
    labels: Vec<(Link, Value, String)>,
    labels_pager: Pager,
    workloads: Vec<WorkloadRow>,
    pager: Pager,
    operands: Few<(SubjectLink, Badge, String)>,
    history: Entries,
    all_history: String,
}

pub async fn show(page: Page) -> Answer {
    let name = Text::from(page.section_and_name().1);
    let subject = Key::node(&name);
    let history = Entries::latest(&page, Filter { subject: Some(subject.clone()), ..Filter::default() }, 8).await?;
    let findings = page.view.node_findings.get(&subject).into_iter().flatten();
    let findings = FindingItem::in_full(&page, findings.collect()).await?;
    let table = capacity::latest(&page).await;
    page.render(move |page| {
        let (view, nodes) = (&page.view, &page.view.nodes);
        let pool = nodes.pool_of(&name).and_then(|pool| nodes.pools().get(pool));
        let ((slot, node), pool) =
            nodes.slot(&name).zip(nodes.get(&name)).zip(pool).ok_or_else(|| page.missing(&format!("node {name}")))?;
        let mut here: Vec<_> = (view.workloads.values())
            .filter_map(|workload| {
                let found = workload.pods_by_node.binary_search_by(|(known, _)| known.cmp(&node.name)).ok()?;
                Some((workload, workload.pods_by_node.get(found)?.1 as usize))
            })
            .collect();
        here.sort_by_cached_key(|(workload, _)| {
            (std::cmp::Reverse(workloads::worst(workload)), natural_subject(&workload.subject))
        });
        let (here, pager) = page.paged("page", here, 30);
        let (labels, labels_pager) = page.paged("labels-page", node.labels.iter().collect(), 60);
        let label = |(key, value): (&Text, &Text)| {
            let writer = node.writers.labels.get(key).map(|manager| clip(manager, 128));
            (page.item("/labels", key), Value(Some(value.clone())), writer.unwrap_or_default())
        };
        let stages = view.totals().operands.iter().filter_map(|key| {
            let stages = &view.workloads.get(key)?.operand.as_ref()?.nodes;
            let found = stages.get(stages.binary_search_by(|stage| stage.node.cmp(&node.name)).ok()?)?;
            Some((page.operand(key), found.stage.into(), clip(&found.why, 300)))
        });
        let what_if = |text, action| page.what_if(text, ("node", &name), action);
        let health = Health::of(view);
        let differences = PoolBaseline::of(nodes, &pool.nodes).differences(node);
        Ok(NodePage {
            page,
            node,
            status: super::badge(&health, slot),
            pool: page.item("/pools", &pool.name),
            what_ifs: [
                what_if("Drain…", "drain"),
                what_if("Relabel or taint", ""),
                if node.cordoned { what_if("Uncordon", "uncordon") } else { what_if("Cordon", "cordon") },
                what_if("Remove", "remove"),
            ],
            stats: stats(page, node, health.pods[slot]),
            findings,
            all_findings: page.link("/findings", &[("subject", &subject.to_string())]),
            differences: Few::of(&differences, 20).map(Shown::from),
            capacity: table.and_then(|table| NodeCapacityPanel::of(page, &table.result, &pool.name, &name)),
            devices: NodeDevicePanel::of(page, node),
            taints: Few::of(&node.taints, 30).map(ToString::to_string),
            labels: labels.into_iter().map(label).collect(),
            labels_pager,
            workloads: here.into_iter().map(|(w, pods)| WorkloadRow { pods, ..WorkloadRow::new(page, w) }).collect(),
            pager,
            operands: Few::of(stages, 20),
            history,
            all_history: page.link("/history", &[("subject", &subject.to_string())]),
        }
        .render()?)
    })
    .await
}

fn stats(page: &Page, node: &Node, pods: usize) -> Stats {
    let allocatable = |resource| node.allocatable.get(resource).map(|amount| quantity::display(resource, *amount));
    let share = |label, plain, resource| {
        let allocatable = allocatable(resource)?;
        Some(match requested(&page.view, [node], resource) {
            Some(percent) => {
                Stat::new(label, format!("{percent}% of {allocatable}")).toned_if(percent >= 90, "warning")
            }
            None => Stat::new(plain, allocatable),
        })
    };
    let stats = [
        Some(Stat::new(
            "Pods",
            allocatable("pods").map_or_else(|| pods.to_string(), |allocatable| format!("{pods} of {allocatable}")),
        )),
        share("CPU requested", "CPU", "cpu"),
        share("Memory requested", "Memory", "memory"),
    ];
    Stats(stats.into_iter().flatten().collect())
}
