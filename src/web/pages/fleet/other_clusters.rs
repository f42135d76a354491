//! A workload beside those of the same name in other clusters: what each wants, and what the nodes there have.

use std::collections::BTreeSet;

use askama::Template;

use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Key, Requirement, Text};
use crate::web::pages::parts::{Badge, Few, Link, SubjectLink, Values, clip};
use crate::web::pages::{Page, workloads};

/// Each that is not watched here has to be read from its record.
const MAX_CLUSTERS: usize = 6;
const MAX_CONSTRAINTS: usize = 8;

#[derive(Template)]
#[template(path = "fleet/other_clusters.html")]
pub struct OtherClusters {
    /// The page's own comes first.
    rows: Vec<Row>,
    more: usize,
}

struct Row {
    cluster: Link,
    status: Badge,
    eligible: String,
    wanted: Few<Constraint>,
    /// What the page's own has, and this one has not.
    lacks: Few<String>,
}

struct Constraint {
    text: String,
    /// The page's own does not have it.
    is_added: bool,
    /// For one on a label: what the nodes say, and whether none of them satisfies it.
    present: Option<(Values, bool)>,
}

impl OtherClusters {
    /// `None` in the past, and when no other cluster has one.
    pub async fn of(page: &Page, subject: &Key) -> Option<Self> {
        let own = page.view.workloads.get(subject).filter(|_| page.at.is_none())?;
        let mut holders = page.holders.clone();
        holders.retain(|name| *name != page.cluster);
        let others = Few::of(holders, MAX_CLUSTERS);
        let usual: BTreeSet<String> = constraints(own).map(|(text, _)| text).collect();
        let mut rows = vec![Row::new(&page.cluster, &page.view, own, !page.is_stale(), &usual)];
        for name in &others.items {
            let Ok(service) = page.fleet.cluster(name).await else { continue };
            let (is_current, view) = (service.status().is_current(), service.view());
            rows.extend(view.workloads.get(subject).map(|it| Row::new(name, &view, it, is_current, &usual)));
        }
        (rows.len() > 1).then_some(Self { rows, more: others.more })
    }
}

pub(super) fn constraints(workload: &Workload) -> impl Iterator<Item = (String, Option<Requirement>)> {
    let profile = &workload.profile;
    let labels = profile.requirements().map(|wanted| (clip(&wanted.to_string(), 200), Some(wanted)));
    labels.chain(profile.tolerations().map(|toleration| (clip(&format!("tolerates {toleration}"), 200), None)))
}

impl Row {
    fn new(cluster: &Text, view: &View, workload: &Workload, is_current: bool, usual: &BTreeSet<String>) -> Self {
        let (nodes, own) = (&view.nodes, Vec::from_iter(constraints(workload)));
        let texts: BTreeSet<&String> = own.iter().map(|(text, _)| text).collect();
        let constraint = |(text, wanted): &(String, Option<Requirement>)| Constraint {
            text: text.clone(),
            is_added: !usual.contains(text),
            present: wanted.as_ref().map(|wanted| (Values::met_by(wanted, nodes), nodes.matching(wanted).is_empty())),
        };
        Self {
            cluster: Link::new(SubjectLink::elsewhere(cluster, &workload.subject).href, clip(cluster, 200)),
            status: if is_current { workloads::status(workload) } else { Badge::new("warning", "as last seen") },
            eligible: format!("{} of {}", workload.eligible.len(), nodes.nodes().len()),
            wanted: Few::of(&own, MAX_CONSTRAINTS).map(constraint),
            lacks: Few::of(usual.iter().filter(|text| !texts.contains(text)).cloned(), MAX_CONSTRAINTS),
        }
    }
}
