//! One row for a cause, however many clusters share it, and one for each operand.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::alerts::CauseDigest;
use crate::engine::analysis::View;
use crate::engine::model::{Key, Phase, Severity, Text, words};
use crate::notify::cluster_path;
use crate::service::Member;
use crate::web::pages::page::{escape, url};
use crate::web::pages::parts::{Badge, Few, Link, SubjectLink, Time, clip, id};

const MOST_NAMED: usize = 6;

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

/// A cluster's name as a link, marked when what is told of it may be out of date.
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
    /// Where its subject runs with no error or warning.
    pub works_in: Few<Link>,
}

impl CauseRow {
    /// `live` are the views that are at hand, and current.
    pub fn new(shared: &Shared, live: &[(Text, Arc<View>)]) -> Option<Self> {
        let (first, lead) = shared.first()?;
        let findings = |member: &Member| url(&(cluster_path(&member.name) + "/findings"), [("cause", &*lead.cause)]);
        let is_sound = |view: &View| {
            let workload = view.workloads.get(&lead.subject).filter(|it| it.bound_pods() > 0 && it.facts.unbound == 0);
            workload.is_some_and(|it| it.findings.iter().all(|finding| finding.severity == Severity::Info))
        };
        let subjects = shared.iter().map(|(_, cause)| cause.subject_count).sum();
        Some(Self {
            id: id(&lead.cause),
            badge: lead.severity.into(),
            code: Link::new(format!("{}/help/{}", cluster_path(&first.name), lead.code), lead.code),
            summary: lead.summary.clone(),
            subject: SubjectLink::elsewhere(&first.name, &lead.subject),
            reach: format!("{} in {}", words::count(subjects, "finding"), words::count(shared.len(), "cluster")),
            since: Time::new(shared.iter().map(|(_, cause)| cause.since).min()?, Timestamp::now(), None),
            clusters: Few::of(shared, MOST_NAMED).map(|(member, _)| named(member, findings(member))),
            works_in: Few::of(live.iter().filter(|(_, view)| is_sound(view)), MOST_NAMED)
                .map(|(name, _)| Link::new(SubjectLink::elsewhere(name, &lead.subject).href, clip(name, 200))),
        })
    }
}

/// An operand's clusters by its phase in each. In a cluster that is out of sight, that is `unknown`.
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
        let phases = phases.into_iter().map(|((_, phase), all)| (phase.into(), Few::of(all, MOST_NAMED).map(link)));
        Self { subject: subject.clone(), phases: phases.collect() }
    }
}
