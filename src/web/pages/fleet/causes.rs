//! One row for a cause, however many clusters share it, and one for each operand.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::other_clusters::constraints;
use crate::engine::alerts::CauseDigest;
use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Code, Key, Phase, Severity, Text, words};
use crate::notify::cluster_path;
use crate::service::Member;
use crate::web::pages::page::{escape, url};
use crate::web::pages::parts::{Badge, Few, Link, SubjectLink, Time, clip, id};

const MAX_NAMED: usize = 6;

/// A cause in each cluster that has it, the worst and oldest first.
pub type Shared<'a> = Vec<(&'a Member, &'a CauseDigest)>;

pub fn shared<'a>(members: &[&'a Member]) -> Vec<Shared<'a>> {
    let mut by_cause: BTreeMap<&Text, Shared> = BTreeMap::new();
    for member in members {
        for cause in member.digest.iter().flat_map(|digest| &digest.causes) {
            by_cause.entry(&cause.cause).or_default().push((member, cause));
        }
    }
    let mut all: Vec<Shared> = by_cause.into_values().collect();
    all.iter_mut().for_each(|each| each.sort_by_key(|(of, it)| (Reverse(it.severity), !of.connected, it.since)));
    all.sort_by_key(|each| Reverse(each.first().map(|(_, lead)| (lead.severity, each.len(), lead.since))));
    all
}

/// A cluster's name as a link, marked when what is known of it may be out of date.
fn named(member: &Member, href: String) -> Link {
    Link::new(href, clip(&member.name, 200) + if member.connected { "" } else { " (as last seen)" })
}

pub struct CauseRow {
    pub id: String,
    pub badge: Badge,
    pub code: Link,
    pub summary: String,
    pub subject: SubjectLink,
    pub reach: String,
    pub since: Time,
    pub clusters: Few<Link>,
    /// The clusters where its subject runs with no error or warning: a verb, the cluster, and what differs there.
    pub elsewhere: Few<(&'static str, Link, String)>,
}

impl CauseRow {
    /// `live` are the views that are at hand, and current.
    pub fn new(shared: &Shared, live: &[(Text, Arc<View>)]) -> Option<Self> {
        let (first, lead) = shared.first()?;
        let findings = |member: &Member| url(&(cluster_path(&member.name) + "/findings"), [("cause", &*lead.cause)]);
        let here =
            live.iter().find(|(name, _)| *name == first.name).and_then(|(_, view)| view.workloads.get(&lead.subject));
        let healthy = live.iter().filter_map(|(name, view)| {
            let there = view.workloads.get(&lead.subject).filter(|it| it.bound_pods() > 0 && it.facts.unbound == 0)?;
            there.findings.iter().all(|finding| finding.severity == Severity::Info).then_some((name, there))
        });
        let subjects = shared.iter().map(|(_, cause)| cause.subject_count).sum();
        Some(Self {
            id: id(&lead.cause),
            badge: lead.severity.into(),
            code: Link::new(format!("{}/help/{}", cluster_path(&first.name), lead.code), lead.code),
            summary: lead.summary.clone(),
            subject: SubjectLink::elsewhere(&first.name, &lead.subject),
            reach: format!("{} in {}", words::count(subjects, "finding"), words::count(shared.len(), "cluster")),
            since: Time::new(shared.iter().map(|(_, cause)| cause.since).min()?, Timestamp::now(), None),
            clusters: Few::of(shared, MAX_NAMED).map(|(member, _)| named(member, findings(member))),
            elsewhere: Few::of(healthy, MAX_NAMED).map(|(name, there)| {
                let (verb, difference) = compare(lead.code, here.map(|here| &**here), there);
                (verb, Link::new(SubjectLink::elsewhere(name, &lead.subject).href, clip(name, 200)), difference)
            }),
        })
    }
}

/// Why a workload has no such finding in another cluster. `here` is `None` for a cluster that is only recorded.
fn compare(code: Code, here: Option<&Workload>, there: &Workload) -> (&'static str, String) {
    const UNCHECKED: &str = "It is not checked in";
    let is_of_policy =
        matches!(code, Code::OffPolicy | Code::PolicyUnenforced | Code::PoolIntruder | Code::CoverageGap);
    let Some(here) = here else {
        return match is_of_policy && there.facts.verdicts.is_empty() {
            true => (UNCHECKED, ", where no policy applies to it".to_owned()),
            false => ("It works in", String::new()),
        };
    };
    let missing: Vec<_> = here.facts.verdicts.keys().filter(|name| !there.facts.verdicts.contains_key(*name)).collect();
    if is_of_policy && !missing.is_empty() {
        return (UNCHECKED, format!(", where policy {} does not apply to it", words::some(missing)));
    }
    let [own, other] = [here, there].map(|it| constraints(it).map(|(text, _)| text).collect::<BTreeSet<_>>());
    let sides = [("lacks", &own, &other), ("has", &other, &own)].into_iter();
    let differences = sides
        .filter(|(_, with, without)| !with.is_subset(without))
        .map(|(verb, with, without)| format!("{verb} the constraint {}", words::some(with.difference(without))));
    let difference = match words::all(differences) {
        none if none.is_empty() => {
            let eligible = words::count(there.eligible.len(), "eligible node");
            format!(
                " with the same node selector and tolerations: it has {eligible} there, and {} here",
                here.eligible.len()
            )
        }
        some => format!(", where it {some}"),
    };
    ("It works in", difference)
}

/// An operand's clusters by its phase in each. In a cluster that is disconnected, that is `unknown`.
pub type Phases<'a> = BTreeMap<(u8, Phase), Vec<&'a Member>>;

pub fn operands<'a>(members: &[&'a Member]) -> Vec<(&'a Key, Phases<'a>)> {
    let mut by_subject: BTreeMap<&Key, Phases> = BTreeMap::new();
    for member in members {
        for (subject, phase) in member.digest.iter().flat_map(|digest| &digest.operands) {
            let phase = if member.connected { *phase } else { Phase::Unknown };
            let rank = match phase {
                Phase::Stalled | Phase::Failed => 0,
                Phase::Ready => 2,
                _ => 1,
            };
            by_subject.entry(subject).or_default().entry((rank, phase)).or_default().push(member);
        }
    }
    let mut all: Vec<_> = by_subject.into_iter().collect();
    all.sort_by_key(|(_, phases)| phases.keys().next().map(|(rank, _)| *rank));
    all
}

pub struct OperandRow {
    pub subject: Key,
    pub phases: Vec<(Badge, Few<Link>)>,
}

impl OperandRow {
    pub fn new((subject, phases): (&Key, Phases)) -> Self {
        let link = |it: &Member| named(it, cluster_path(&it.name) + &escape(&format!("/operands/{subject}")));
        let phases = phases.into_iter().map(|((_, phase), all)| (phase.into(), Few::of(all, MAX_NAMED).map(link)));
        Self { subject: subject.clone(), phases: phases.collect() }
    }
}
