//! A what-if's answer as the page shows it: the verdict, the causes, each pool's use, and each pod's result.

use crate::engine::findings::Finding;
use crate::engine::model::{Key, Severity, words};
use crate::engine::plan::remedies::Remedy;
use crate::engine::plan::what_if::{DeletedPod, WhatIf};
use crate::engine::simulation::{Outcome, PodOutcome, PodResult, PoolUsage};
use crate::web::pages::Page;
use crate::web::pages::parts::{Badge, Few, FindingItem, Gauge, Link, Pager, SubjectLink, clip};

pub struct Prediction {
    pub tone: &'static str,
    pub outcome: Outcome,
    pub sentence: String,
    pub notes: Vec<String>,
    pub remedies: Vec<RemedyRow>,
    pub causes: Section<CauseRow>,
    pub pools: Section<UsageRow>,
    pub pods: Section<PodRow>,
    pub findings: [Section<FindingItem>; 2],
    pub effects: [Section<(SubjectLink, String)>; 5],
}

pub struct Section<T> {
    pub id: &'static str,
    pub title: &'static str,
    pub total: usize,
    pub items: Vec<T>,
    pub pager: Pager,
}

pub struct RemedyRow {
    pub summary: String,
    pub command: Option<String>,
    pub outcome: Badge,
}

pub struct CauseRow {
    pub result: Badge,
    pub pods: usize,
    pub why: String,
    pub workloads: Few<SubjectLink>,
}

pub struct UsageRow {
    pub pool: Link,
    pub nodes: String,
    /// CPU before and after, and then memory; each with its heading.
    pub gauges: [(&'static str, Option<Gauge>); 4],
}

pub struct PodRow {
    pub result: Badge,
    pub name: String,
    pub subject: SubjectLink,
    pub to: Option<Link>,
    pub why: String,
}

impl From<Outcome> for Badge {
    fn from(outcome: Outcome) -> Self {
        Self::new(tone(outcome), outcome)
    }
}

impl From<PodOutcome> for Badge {
    fn from(result: PodOutcome) -> Self {
        Self::new(tone(result.outcome()), result.label())
    }
}

fn tone(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Safe => "ok",
        Outcome::Uncertain => "warning",
        Outcome::Breaks | Outcome::Blocked => "error",
    }
}

impl<T> Section<T> {
    fn new<U>(page: &Page, id: &'static str, title: &'static str, all: &[U], show: impl Fn(&U) -> T) -> Self {
        let (shown, pager) = page.paged(&format!("{id}-page"), all.iter().collect(), 15);
        Self { id, title, total: all.len(), items: shown.into_iter().map(show).collect(), pager }
    }
}

impl Prediction {
    pub fn new(page: &Page, answer: &WhatIf) -> Self {
        let WhatIf { forecast, impact, .. } = answer;
        let finding = |finding: &Finding| FindingItem::foreseen(page, finding);
        let named = |key: &Key| (page.subject(key), String::new());
        let displaced = |pod: &DeletedPod| {
            (page.subject(&pod.workload), clip(&format!("{} on {}: {}", pod.pod.name, pod.node, pod.why), 500))
        };
        let alarms = impact.opened.iter().filter(|finding| finding.severity > Severity::Info).count();
        let cautions = [
            page.is_stale()
                .then(|| "This starts from the cluster as it was last seen, which may be out of date.".into()),
            (alarms > 0).then(|| format!("It would open {}.", words::count(alarms, "finding"))),
        ];
        // When nodes go, nearly every workload has fewer.
        let is_edit = answer.action.is_none();
        let moved = if is_edit { &impact.moved[..] } else { &[] };
        let remedy = |remedy: &Remedy| RemedyRow {
            summary: clip(&remedy.summary, 1600),
            command: remedy.command.clone(),
            outcome: remedy.outcome.into(),
        };
        Self {
            tone: match answer.outcome {
                Outcome::Safe if page.is_stale() => "idle",
                Outcome::Safe if alarms > 0 => "warning",
                outcome => tone(outcome),
            },
            outcome: answer.outcome,
            sentence: clip(&answer.summary, 800),
            notes: cautions
                .into_iter()
                .flatten()
                .chain(answer.notes.iter().map(|note| clip(note, 800).replace('`', "")))
                .collect(),
            remedies: answer.remedies.iter().map(remedy).collect(),
            causes: Section::new(page, "causes", "By cause", &forecast.by_cause(), |row| CauseRow {
                result: row.cause.pod_outcome().into(),
                pods: row.pods,
                why: clip(&row.cause.to_string(), 500),
                workloads: Few::of(&row.workloads, 3).map(|workload| page.subject(workload)),
            }),
            pools: Section::new(page, "pools", "Requested resources in each pool", &forecast.details.pools, |usage| {
                UsageRow::new(page, usage)
            }),
            pods: Section::new(page, "pods", "Each pod", &forecast.pods, |pod| PodRow::new(page, pod)),
            findings: [
                Section::new(page, "opened", "Findings that would open", &impact.opened, finding),
                Section::new(page, "closed", "Findings that would close", &impact.closed, finding),
            ],
            effects: [
                Section::new(page, "stranded", "Workloads that would lose their last node", &impact.stranded, named),
                Section::new(
                    page,
                    "topology",
                    "Workloads that use the label as a topologyKey",
                    &impact.topology_users,
                    named,
                ),
                Section::new(
                    page,
                    "unavailable",
                    "Workloads with no ready pod meanwhile",
                    &forecast.details.unavailable,
                    named,
                ),
                Section::new(page, "deleted", "DaemonSet pods that would be deleted", &answer.deleted, displaced),
                Section::new(page, "moved", "Workloads whose eligible nodes would change", moved, |(key, from, to)| {
                    (page.subject(key), format!("{from} → {}", words::count(*to, "node")))
                }),
            ],
        }
    }
}

impl UsageRow {
    fn new(page: &Page, PoolUsage { pool, before, after }: &PoolUsage) -> Self {
        let [(old_cpu, old_memory), (cpu, memory)] = [before, after].map(|usage| usage.percents());
        let shares =
            [("CPU before", old_cpu), ("CPU after", cpu), ("Memory before", old_memory), ("Memory after", memory)];
        Self {
            pool: page.item("/pools", pool),
            nodes: format!("{} → {}", before.nodes, after.nodes),
            gauges: shares.map(|(heading, share)| (heading, share.map(Gauge::filled))),
        }
    }
}

impl PodRow {
    fn new(page: &Page, result: &PodResult) -> Self {
        Self {
            result: result.outcome().into(),
            name: clip(&result.pod.key.name, 320),
            subject: page.subject(&result.subject),
            to: result.to.as_ref().map(|node| page.item("/nodes", node)),
            why: clip(&result.why(), 500),
        }
    }
}
