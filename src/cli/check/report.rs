//! What a check found, whatever form it is then written in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::analysis::{View, Workload};
use crate::engine::findings::{Finding, Ignored, Shortage};
use crate::engine::model::{Code, Key, Kind, Severity, Text, Unread, words};
use crate::engine::placement::{NodeIndex, NodeSet};
use crate::engine::plan::manifests::Plan;
use crate::engine::simulation::Outcome;
use crate::lint::{Invalid, Location, Manifests};

pub struct Reported {
    pub finding: Finding,
    pub location: Option<Location>,
    /// For a manifest: the Helm release, application or chart that one edit changes.
    pub release: Option<String>,
}

/// Where one checked workload could run.
pub struct Reach {
    pub subject: Key,
    /// For an operand with several sets of constraints, those of the first.
    pub pools: Pools,
    /// Each set by name, where there are several.
    pub parts: Vec<(Text, Pools)>,
}

/// Each pool with its eligible nodes, and all of its nodes.
pub type Pools = Vec<(Text, usize, usize)>;

#[derive(Default)]
pub struct Report {
    /// Set when several were checked.
    pub cluster: Option<String>,
    /// Why that cluster could not be checked.
    pub failure: Option<String>,
    /// What was checked, such as "3 workloads on 5 nodes".
    pub scope: String,
    pub findings: Vec<Reported>,
    pub ignored: Vec<Reported>,
    /// The workloads that have fewer Running pods than they want.
    pub short: Vec<Arc<Workload>>,
    /// Why the report promises nothing, although it could be made.
    pub incomplete: Option<String>,
    /// Sentences on policies that can have no effect, and on documents that were passed over.
    pub notes: Vec<String>,
    pub not_checked: Vec<Unread>,
    /// Empty unless manifests were checked against nodes.
    pub reach: Vec<Reach>,
    /// Set for manifests.
    pub plan: Option<Plan>,
    /// How many of the manifests' objects were evaluated, and how many were passed over.
    pub evaluated: usize,
    pub passed_over: usize,
}

impl Report {
    pub fn of_cluster(view: &View, namespace: Option<&str>) -> Self {
        let is_wanted = |subject: &Key| namespace.is_none_or(|namespace| subject.namespace == namespace);
        let workloads = words::count(view.workloads.keys().filter(|subject| is_wanted(subject)).count(), "workload");
        let within = namespace.map(|namespace| format!(" of namespace {namespace}")).unwrap_or_default();
        let mut report = Self {
            scope: format!("{workloads}{within} on {}", words::count(view.nodes.nodes().len(), "node")),
            notes: view.policies().into_iter().flat_map(|policy| policy.notes).collect(),
            short: view
                .workloads
                .values()
                .filter(|it| is_wanted(&it.subject) && !it.account.shortages.is_empty())
                .cloned()
                .collect(),
            incomplete: view.why_incomplete(namespace),
            not_checked: view.cluster_wide.not_checked.clone(),
            ..Self::default()
        };
        let totals = view.totals();
        for finding in totals.findings.iter().chain(&totals.ignored).filter(|finding| is_wanted(&finding.subject)) {
            report.add(finding.clone(), None, None);
        }
        report
    }

    pub fn of_manifests(view: &View, manifests: &Manifests) -> Self {
        // As with `kubectl apply`, of two manifests for one object the last is what remains.
        let by_key: FxHashMap<_, _> = manifests.sound.iter().map(|manifest| (&manifest.key, manifest)).collect();
        let last = manifests.sound.iter().filter(|it| by_key.get(&it.key).is_some_and(|last| std::ptr::eq(*last, *it)));
        let objects: Vec<_> = last.map(|manifest| (manifest.key.clone(), manifest.object.clone())).collect();
        let unapplied = by_key.values().filter(|manifest| manifest.is_idle_hook()).map(|manifest| &manifest.key);
        let mut plan = view.plan(&objects, &unapplied.collect());

        let has_cluster =
            !view.nodes.nodes().is_empty() || view.cluster.as_ref().is_some_and(|it| it.is_listed(Kind::Node));
        let against = match has_cluster {
            true => format!("against {}", words::count(plan.nodes.nodes().len(), "node")),
            false => "without a cluster".to_owned(),
        };
        let (evaluated, passed_over) = (manifests.evaluated_count, manifests.object_count - manifests.evaluated_count);
        let others = if passed_over > 0 { format!(", and passed over {passed_over}") } else { String::new() };
        let mut report = Self {
            scope: format!("{} {against}{others}", words::count(evaluated, "object")),
            not_checked: view.cluster_wide.not_checked.clone(),
            notes: std::mem::take(&mut plan.notes),
            evaluated,
            passed_over,
            ..Self::default()
        };
        let manager = |key: &Key| {
            let written = by_key.get(key).and_then(|manifest| manifest.object.meta()?.managed_by.as_ref());
            view.workloads.get(key).and_then(|live| live.facts.managed_by.as_ref()).or(written).map(ToString::to_string)
        };
        let invalid = manifests.invalid.iter().map(|it| (invalid_finding(it, view), Some(it.location.clone())));
        let located = plan.findings().map(|finding| {
            let path = finding.path.clone().unwrap_or_default();
            (finding.clone(), by_key.get(&finding.subject).map(|manifest| manifest.locate(&path)))
        });
        // An object that names no release belongs to that of the others from its chart.
        let named =
            manifests.sound.iter().filter_map(|it| Some((chart(&it.locate(&Default::default()))?, manager(&it.key)?)));
        let releases: BTreeMap<String, String> = named.collect();
        for (finding, location) in invalid.chain(located) {
            let of_chart = |chart| releases.get(&chart).cloned().unwrap_or_else(|| format!("Helm chart {chart}"));
            let release = match &location {
                Some(location) => manager(&finding.subject).or_else(|| chart(location).map(of_chart)),
                None => Some("Workloads that are not in the manifests".to_owned()),
            };
            report.add(finding, location, release);
        }
        report.findings.sort_by_cached_key(|Reported { finding, location, .. }| {
            let place = location.as_ref().map(|at| (at.file.name.clone(), at.span.start));
            (Reverse(finding.severity), place.is_none(), place)
        });
        let invalid = report.findings.iter().filter(|it| it.finding.code == Code::InvalidManifest);
        let invalid: BTreeSet<&Key> = invalid.map(|it| &it.finding.subject).collect();
        if !invalid.is_empty() {
            let verb = words::agree(invalid.len(), "is", "are");
            plan.worsen(Outcome::Breaks, &format!("{} {verb} not valid", words::some(invalid)));
        }
        if let Some(skipped) = manifests.skipped.iter().find(|skipped| skipped.kind.is_some()) {
            plan.worsen(Outcome::Uncertain, &format!("an object was not checked, {}", skipped.why));
        } else if !manifests.invalid.is_empty() {
            plan.worsen(Outcome::Uncertain, "a manifest that is not valid was not simulated");
        }
        report.note_skipped(manifests);
        if has_cluster {
            report.note_policies(view, &plan);
            report.reach = plan.workloads.iter().map(|workload| reach(&workload.evaluated, &plan.nodes)).collect();
        } else {
            report.notes.push(
                "With no cluster, it was not checked whether any node matches a selector, tolerates a workload or has \
                 the resources for it, nor whether an upgrade drops a constraint."
                    .into(),
            );
        }
        Self { plan: Some(plan), ..report }
    }

    /// The findings with those that read alike together: within a release, or anywhere in a cluster. The release with
    /// the worst finding comes first.
    pub fn groups(&self) -> Vec<Vec<&Reported>> {
        let mut firsts: FxHashMap<&Option<String>, usize> = FxHashMap::default();
        self.findings.iter().enumerate().for_each(|(at, it)| _ = firsts.entry(&it.release).or_insert(at));
        let mut by_release: Vec<&Reported> = self.findings.iter().collect();
        by_release.sort_by_key(|reported| firsts[&reported.release]);
        let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), FxHashMap::default());
        for reported in by_release {
            let Reported { finding, location, release } = reported;
            let stands_alone = location.is_some() && (release.is_none() || finding.code == Code::InvalidManifest);
            let position = match stands_alone {
                true => groups.len(),
                false => *positions.entry((release, finding.severity, &finding.summary)).or_insert(groups.len()),
            };
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(reported);
        }
        groups
    }

    /// A sentence that may stand among those of other clusters.
    pub fn placed(&self, sentence: &str) -> String {
        self.cluster.iter().map(|name| format!("In {name}: ")).collect::<String>() + sentence
    }

    /// The pods that are not Running, and that no finding explains.
    pub fn unexplained(&self) -> impl Iterator<Item = (&Key, &Shortage)> {
        let all = self.short.iter().flat_map(|workload| workload.account.mentioned().map(|it| (&workload.subject, it)));
        all.filter(|(_, shortage)| shortage.finding.is_none())
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|reported| reported.finding.severity == severity).count()
    }

    fn add(&mut self, finding: Finding, location: Option<Location>, release: Option<String>) {
        if finding.ignored.is_some() { &mut self.ignored } else { &mut self.findings }.push(Reported {
            finding,
            location,
            release,
        });
    }

    fn note_skipped(&mut self, manifests: &Manifests) {
        for skipped in &manifests.skipped {
            let Location { file, span, .. } = &skipped.location;
            let place = format!("{}:{}", file.name, span.start.line);
            match &skipped.kind {
                Some(kind) => {
                    let reason = format!("{} ({place})", skipped.why).into();
                    self.not_checked.push(Unread { kind: kind.clone(), reason, partial: true });
                }
                None => self.notes.push(format!("The document at {place} was skipped: {}.", skipped.why)),
            }
        }
    }

    fn note_policies(&mut self, view: &View, plan: &Plan) {
        for report in view.policies() {
            // A policy that covers nothing in the cluster may be waiting for just these manifests.
            let is_used = plan.workloads.iter().any(|it| it.evaluated.facts.verdicts.contains_key(&report.policy.name));
            if !is_used || (report.nodes.is_empty() && !report.policy.node_selector.is_empty()) {
                self.notes.extend(report.notes);
            }
        }
    }
}

/// The top chart in Helm's `# Source:` comment.
fn chart(location: &Location) -> Option<String> {
    location.template.as_ref()?.split_once('/').map(|(chart, _)| chart.to_owned())
}

fn invalid_finding(invalid: &Invalid, view: &View) -> Finding {
    let code = Code::InvalidManifest;
    let subject = invalid.subject.clone().unwrap_or_else(|| Key::new("File", "", &invalid.location.file.name));
    let mut rules = view.settings.ignore.iter().filter(|rule| rule.expires().is_none_or(|end| view.time < end));
    let rule = rules.find(|rule| rule.names(code, &subject));
    // Line numbers and indents move with every edit, and the cause must not.
    let cause = format!("{code} {subject} {}", invalid.summary.replace(|c: char| c.is_ascii_digit(), ""));
    Finding {
        ignored: rule.map(|rule| Ignored { reason: rule.reason.clone(), until: rule.until }),
        ..Finding::new(code, Severity::Error, &subject, &cause, invalid.summary.clone(), view.time)
    }
}

fn reach(workload: &Workload, nodes: &NodeIndex) -> Reach {
    let pools = |eligible: &NodeSet| -> Pools {
        nodes.by_pool(eligible).map(|(pool, count)| (pool.name.clone(), count, pool.nodes.len())).collect()
    };
    let parts = workload.parts.iter().map(|part| (part.name.clone(), pools(&part.eligible)));
    Reach { subject: workload.subject.clone(), pools: pools(&workload.eligible), parts: parts.collect() }
}
