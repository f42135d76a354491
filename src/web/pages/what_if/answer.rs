//! A what-if's answer as the page shows it: the verdict, the causes, each pool's room, and each pod's fate.

use crate::engine::findings::Finding;
use crate::engine::model::{Key, Severity, words};
use crate::engine::plan::what_if::{Displaced, WhatIf};
use crate::engine::simulation::{Fate, Outcome, PodFate, PoolRoom};
use crate::web::pages::Page;
use crate::web::pages::parts::{Badge, Few, FindingItem, Gauge, Link, Pager, SubjectLink, clip};

pub struct Foreseen {
    pub tone: &'static str,
    pub outcome: Outcome,
    pub sentence: String,
    pub notes: Vec<String>,
    /// In pieces, every second of which is code.
    pub cures: Vec<Vec<String>>,
    pub causes: Section<CauseRow>,
    pub rooms: Section<RoomRow>,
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

pub struct CauseRow {
    pub fate: Badge,
    pub pods: usize,
    pub why: String,
    pub workloads: Few<SubjectLink>,
}

pub struct RoomRow {
    pub pool: Link,
    pub nodes: String,
    /// CPU before and after, and then memory; each with its heading.
    pub gauges: [(&'static str, Option<Gauge>); 4],
}

pub struct PodRow {
    pub fate: Badge,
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

impl From<Fate> for Badge {
    fn from(fate: Fate) -> Self {
        Self::new(tone(fate.outcome()), fate)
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

impl Foreseen {
    pub fn new(page: &Page, answer: &WhatIf) -> Self {
        let WhatIf { forecast, aftermath, .. } = answer;
        let finding = |finding: &Finding| FindingItem::foreseen(page, finding);
        let named = |key: &Key| (page.subject(key), String::new());
        let displaced = |pod: &Displaced| {
            (page.subject(&pod.workload), clip(&format!("{} on {}: {}", pod.pod.name, pod.node, pod.why), 500))
        };
        let alarms = aftermath.opened.iter().filter(|finding| finding.severity > Severity::Info).count();
        let cautions = [
            page.is_stale()
                .then(|| "This starts from the cluster as it was last seen, which may be out of date.".into()),
            (alarms > 0).then(|| format!("It would open {}.", words::count(alarms, "finding"))),
        ];
        // When nodes go, every pod on them is evicted and nearly every workload has fewer.
        let is_edit = answer.action.is_none();
        let (evicted, moved) =
            if is_edit { (&aftermath.evicted[..], &aftermath.moved[..]) } else { Default::default() };
        Self {
            tone: match answer.outcome {
                Outcome::Safe if page.is_stale() => "idle",
                Outcome::Safe if alarms > 0 || is_edit && !answer.deleted.is_empty() => "warning",
                outcome => tone(outcome),
            },
            outcome: answer.outcome,
            sentence: clip(&answer.sentence, 800),
            notes: cautions
                .into_iter()
                .flatten()
                .chain(answer.notes.iter().map(|note| clip(note, 800).replace('`', "")))
                .collect(),
            cures: answer.cures.iter().map(|cure| clip(cure, 800).split('`').map(str::to_owned).collect()).collect(),
            causes: Section::new(page, "causes", "By cause", &forecast.rows(), |row| CauseRow {
                fate: row.cause.fate().into(),
                pods: row.pods,
                why: clip(&row.cause.to_string(), 500),
                workloads: Few::of(&row.workloads, 3).map(|workload| page.subject(workload)),
            }),
            rooms: Section::new(page, "room", "Each pool’s room", &answer.rooms, |room| RoomRow::new(page, room)),
            pods: Section::new(page, "pods", "Each pod that must go", &forecast.pods, |pod| PodRow::new(page, pod)),
            findings: [
                Section::new(page, "opened", "Findings that would open", &aftermath.opened, finding),
                Section::new(page, "closed", "Findings that would close", &aftermath.closed, finding),
            ],
            effects: [
                Section::new(page, "stranded", "Workloads that would lose their last node", &aftermath.stranded, named),
                Section::new(
                    page,
                    "topology",
                    "Workloads that use the label as a topologyKey",
                    &aftermath.topology_users,
                    named,
                ),
                Section::new(page, "evicted", "Pods that would be evicted", evicted, displaced),
                Section::new(page, "deleted", "DaemonSet pods that would be deleted", &answer.deleted, displaced),
                Section::new(page, "moved", "Workloads whose eligible nodes would change", moved, |(key, from, to)| {
                    (page.subject(key), format!("{from} → {}", words::count(*to, "node")))
                }),
            ],
        }
    }
}

impl RoomRow {
    fn new(page: &Page, PoolRoom { pool, before, after }: &PoolRoom) -> Self {
        let [(old_cpu, old_memory), (cpu, memory)] = [before, after].map(|room| room.percents());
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
    fn new(page: &Page, fate: &PodFate) -> Self {
        Self {
            fate: fate.fate().into(),
            name: clip(&fate.pod.key.name, 320),
            subject: page.subject(&fate.subject),
            to: fate.to.as_ref().map(|node| page.item("/nodes", node)),
            why: clip(&fate.why(), 500),
        }
    }
}
