//! `/workloads/{subject}`: why a workload, or one of its pods, can and cannot use each node, and how to fix it.

mod funnel;
mod grid;

use askama::Template;

use super::fleet::OtherClusters;
use super::parts::{
    Badge, Entries, Few, FindingItem, Hidden, Link, Pager, Stat, Stats, SubjectLink, by_name, clip, id,
};
use super::{Answer, Page, workloads};
use crate::engine::analysis::{Explanation, View, Workload};
use crate::engine::findings::{PodState, Shortage};
use crate::engine::model::{Key, Kind, Object, Pod, Text, words};
use crate::query::explanation::{stuck_pod, workload_of};
use crate::store::Filter;
use funnel::Step;
use grid::{Grid, refusals};

#[derive(Template)]
#[template(path = "workload.html")]
struct WorkloadPage<'a> {
    page: &'a Page,
    key: &'a Key,
    status: Option<Badge>,
    owner: Option<SubjectLink>,
    managed_by: Option<String>,
    operand: Option<String>,
    what_if: Option<String>,
    stats: Stats,
    /// With its tone.
    more_replicas: Option<(&'static str, String)>,
    /// Each group of pods that are not Running, with what is known of them.
    shortages: Vec<(String, String)>,
    findings: Vec<FindingItem>,
    all_findings: String,
    scheduler_message: Option<String>,
    waiting: Few<SubjectLink>,
    caveats: Vec<String>,
    /// Set when the evidence is a Pending pod's: that pod, and the link to the workload's own evidence.
    stuck: Option<(SubjectLink, String)>,
    parts: Vec<Part>,
    parts_pager: Pager,
    /// The part that the grid is about.
    grid_part: &'a str,
    grid: Grid,
    keeps: Hidden,
    asked: Option<(Link, Vec<String>)>,
    placed: Vec<Placed>,
    placed_pager: Pager,
    policies: Few<(Link, Badge)>,
    other_clusters: Option<OtherClusters>,
    history: Entries,
    all_history: String,
}

/// One set of constraints. An operand may have several.
struct Part {
    id: String,
    name: Text,
    eligible: String,
    grid: String,
    funnel: Few<Step>,
    tolerations: Few<String>,
}

struct Placed {
    node: Link,
    pool: Option<Link>,
    pods: u32,
    is_eligible: bool,
}

pub async fn show(page: Page) -> Answer {
    let (_, subject) = page.section_and_name();
    let Ok(key) = subject.parse::<Key>() else { return page.not_found(format!("workload {subject}")).await };
    let evaluated = workload_of(&page.view, &key);
    let findings = page.view.workloads.get(&evaluated).into_iter().flat_map(|workload| &workload.findings);
    let findings = findings.filter(|finding| evaluated == key || !key.is(Kind::Pod) || finding.bears_on_pod(&key.name));
    let findings = FindingItem::in_full(&page, findings.collect()).await?;
    let history = Entries::latest(&page, Filter { subject: Some(evaluated.clone()), ..Filter::default() }, 8).await?;
    let other_clusters = OtherClusters::of(&page, &evaluated).await;
    page.render(move |page| {
        let explanation = page.explain(&key).ok_or_else(|| page.missing(&format!("workload {key}")))?;
        let workload = page.view.workloads.get(&key).map(|workload| &**workload);
        let pod = pod(&page.view, &key);
        let placed = workload.map(|workload| workload.pods_by_node.to_vec());
        let placed = placed.unwrap_or_else(|| Vec::from_iter(pod.and_then(|pod| Some((pod.node.clone()?, 1)))));
        let (placed, placed_pager) = page.paged("pods-page", by_name(&placed, |(node, _)| node), 12);
        let verdicts = workload.iter().flat_map(|workload| &workload.facts.verdicts);
        let stuck = stuck_pod(page, &explanation).filter(|_| page.params.get("evidence") != Some("template"));
        let parts: Vec<_> =
            [stuck.as_ref().unwrap_or(&explanation)].into_iter().chain(&explanation.other_parts).collect();
        let evidence =
            parts.iter().find(|part| page.params.get("part") == Some(&part.part)).map_or(parts[0], |part| part);
        let (parts, parts_pager) = page.paged("parts-page", parts, 8);
        Ok(WorkloadPage {
            page,
            key: &key,
            status: workload.map(workloads::status).or_else(|| pod.map(workloads::pod_status)),
            owner: (evaluated != key).then(|| page.subject(&evaluated)),
            managed_by: workload.and_then(|w| w.facts.managed_by.as_ref()).map(|tool| clip(&tool.to_string(), 300)),
            operand: workload.and_then(|w| w.operand.as_ref()).map(|_| page.item("/operands", &subject).href),
            what_if: workload.map(|_| page.url("/what-if", [("workload", &*subject)])),
            stats: stats(page, workload, stuck.as_ref().unwrap_or(&explanation)),
            shortages: workload.map(shortages).unwrap_or_default(),
            more_replicas: explanation
                .more_replicas
                .as_ref()
                .map(|more| (if more.is_below_hpa_maximum { "warning" } else { "info" }, clip(&more.summary, 1200))),
            findings,
            scheduler_message: explanation.scheduler_message.as_ref().map(|message| clip(message, 2000)),
            waiting: Few::of(by_name(explanation.waiting_pods.iter().filter(|pod| **pod != key), |pod| &pod.name), 5)
                .map(|pod| page.subject(pod)),
            caveats: explanation.caveats.iter().map(|caveat| clip(caveat, 600)).collect(),
            stuck: stuck.as_ref().map(|pod| (page.subject(&pod.subject), page.with(&[("evidence", "template")]))),
            parts: parts.into_iter().map(|part| Part::new(page, workload, part)).collect(),
            parts_pager,
            grid_part: &evidence.part,
            grid: Grid::new(page, evidence, workload),
            keeps: page.keeping(|name| ["at", "evidence", "part"].contains(&name)),
            asked: page.params.get("node").map(|name| (page.item("/nodes", name), refusals(page, evidence, name))),
            placed: placed.into_iter().map(|pods| Placed::new(page, &explanation, pods)).collect(),
            placed_pager,
            policies: Few::of(verdicts, 20).map(|(name, verdict)| (page.item("/policies", name), (*verdict).into())),
            other_clusters,
            history,
            all_findings: page.link("/findings", &[("subject", &evaluated.to_string())]),
            all_history: page.link("/history", &[("subject", &evaluated.to_string())]),
        }
        .render()?)
    })
    .await
}

fn shortages(workload: &Workload) -> Vec<(String, String)> {
    let row = |shortage: &Shortage| {
        let finding = shortage.finding.and_then(|at| workload.findings.get(at));
        let see = finding.map(|finding| format!(" See the finding {} below.", finding.code)).unwrap_or_default();
        (shortage.clause(), clip(&shortage.detail, 600) + &see)
    };
    workload.account.shortages.iter().take(12).map(row).collect()
}

fn pod<'a>(view: &'a View, key: &Key) -> Option<&'a Pod> {
    match view.cluster.as_ref()?.get(key)? {
        Object::Pod(pod) => Some(pod),
        _ => None,
    }
}

impl Part {
    fn new(page: &Page, workload: Option<&Workload>, explanation: &Explanation) -> Self {
        let name = explanation.part.clone();
        let profile = workload.map(|workload| {
            workload.parts.iter().find(|part| part.name == name).map_or(&workload.profile, |part| &part.profile)
        });
        let tolerations = profile.iter().flat_map(|profile| profile.tolerations());
        Self {
            id: if name.is_empty() { "constraints".to_owned() } else { id(&name) },
            eligible: words::count(explanation.eligible.len(), "eligible node"),
            grid: page.with(&[("part", &name), ("page", "")]) + "#grid",
            funnel: funnel::steps(page, explanation),
            tolerations: Few::of(tolerations, 20).map(|toleration| clip(&toleration.to_string(), 200)),
            name,
        }
    }
}

impl Placed {
    fn new(page: &Page, explanation: &Explanation, (node, pods): &(Text, u32)) -> Self {
        let nodes = &page.view.nodes;
        Self {
            node: page.item("/nodes", node),
            pool: nodes.pool_of(node).map(|pool| page.item("/pools", pool)),
            pods: *pods,
            is_eligible: nodes.slot(node).is_some_and(|slot| explanation.eligible.contains(slot)),
        }
    }
}

fn stats(page: &Page, workload: Option<&Workload>, explanation: &Explanation) -> Stats {
    let pods = workload.iter().flat_map(|workload| {
        let account = &workload.account;
        let placed = match page.view.cluster {
            Some(_) => Stat::new("Running pods", format!("{} of {}", account.running, account.wanted)),
            None => Stat::new("Bound pods", workload.bound_pods()),
        };
        let pending = account.count(PodState::Pending);
        [placed, Stat::new("Pending pods", pending).toned_if(pending > 0, "warning")]
    });
    let eligible = format!("{} of {}", explanation.eligible.len(), page.view.nodes.nodes().len());
    let eligible = Stat::new("Eligible nodes", eligible).toned_if(explanation.eligible.is_empty(), "error");
    let fits = explanation.fits.iter().map(|fits| {
        Stat::new(
            if explanation.subject.is(Kind::Pod) { "The pod fits" } else { "A new pod fits" },
            words::count(fits.len(), "node"),
        )
    });
    // With several sets of constraints, each has its own number.
    let nodes = [eligible].into_iter().chain(fits).filter(|_| explanation.other_parts.is_empty());
    Stats(pods.chain(nodes).collect())
}
