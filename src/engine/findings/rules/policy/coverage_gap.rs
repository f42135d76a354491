//! `coverage-gap`: a DaemonSet misses nodes.

use crate::engine::findings::diagnosis::policy::spells_out;
use crate::engine::findings::diagnosis::taints::{self, Blocked};
use crate::engine::findings::diagnosis::windows;
use crate::engine::findings::fixes::Draft;
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Verdict, Wording};
use crate::engine::model::{Code, Requirement, Severity, Taint, Text, Toleration, label, words};
use crate::engine::placement::NodeSet;
use crate::engine::settings::Policy;

#[derive(Debug)]
struct Gap {
    missed: Nodes,
    /// What it requires and some of those nodes lack.
    unmet: Vec<Requirement>,
    untolerated: Vec<Taint>,
    why: Why,
}

/// Why the gap is worth a finding.
#[derive(Debug)]
enum Why {
    WantedEverywhere { policy: Text },
    CarriesSelector { policy: Text },
    NearToleration { toleration: Toleration, taint: Taint },
    OnlyTaints(Vec<Blocked>),
}

fn daemon_spec<'a>(cx: &RuleContext<'a>) -> Option<&'a Spec> {
    cx.subject.specs.first().filter(|_| cx.subject.is_daemon_set() && !cx.are_nodes_unread())
}

/// The policies that want it on every one of their nodes, each with the nodes that it misses.
fn wanting_it<'a>(cx: &RuleContext<'a>, spec: &Spec) -> Vec<(&'a Policy, NodeSet)> {
    let policies = cx.settings.policies.iter();
    let gap = |policy: &Policy| missed(cx, spec).and(&cx.nodes().matching_labels(&policy.node_selector));
    policies.filter(|policy| policy.every_node && policy.covers(&cx.subject.key)).map(|it| (it, gap(it))).collect()
}

pub fn verdicts(cx: &RuleContext) -> Vec<(Text, Verdict)> {
    let gaps = daemon_spec(cx).into_iter().flat_map(|spec| wanting_it(cx, spec));
    let verdict = |gap: NodeSet| if gap.is_empty() { Verdict::Compliant } else { Verdict::Outside };
    gaps.map(|(policy, gap)| (policy.name.clone(), verdict(gap))).collect()
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let Some(spec) = daemon_spec(cx) else { return Vec::new() };
    let missed = missed(cx, spec);
    by_policy(cx, spec, &missed).or_else(|| by_taints(cx, spec, missed)).into_iter().collect()
}

/// The nodes that could run it and do not, leaving out those that are only passing through some state.
fn missed(cx: &RuleContext, spec: &Spec) -> NodeSet {
    let virtual_labels =
        [(label::COMPUTE_TYPE, "fargate"), ("type", "virtual-kubelet")].map(|(key, value)| (key.into(), value.into()));
    let nodes = cx.nodes();
    let other_os =
        if windows::is_for_windows(cx, spec) { nodes.outside(nodes.windows()) } else { nodes.windows().clone() };
    let covered = spec.profile.reach(nodes).or(&spec.eligible).or(&cx.occupied());
    nodes.outside(&covered.or(&other_os).or(&nodes.labelled(virtual_labels.iter().map(|(key, value)| (key, value)))))
}

fn by_policy(cx: &RuleContext, spec: &Spec, missed: &NodeSet) -> Option<Fault> {
    let wanted = wanting_it(cx, spec).into_iter().rfind(|(_, gap)| !gap.is_empty());
    let (policy, gap) = wanted.or_else(|| {
        let others = cx.settings.policies.iter().filter(|it| !it.every_node && !it.excepts(&cx.subject.key));
        let carried = others.filter(|policy| spells_out(&spec.written.profile, policy));
        let gap = |policy: &Policy| missed.clone().minus(&cx.nodes().matching_labels(&policy.node_selector));
        carried.map(|policy| (policy, gap(policy))).find(|(_, gap)| !gap.is_empty())
    })?;
    let why = match (policy.every_node, policy.name.clone()) {
        (true, policy) => Why::WantedEverywhere { policy },
        (false, policy) => Why::CarriesSelector { policy },
    };
    let gap = Gap::new(cx, spec, &gap, why);
    let of_taints = gap.untolerated.iter().map(|taint| taint.key.clone());
    let keys: Vec<Text> = spec.profile.requirements().map(|wanted| wanted.key).chain(of_taints).collect();
    Some(Fault::new(Code::CoverageGap, format!("coverage {}", policy.name), gap).about(keys).at(spec.selector_path()))
}

fn by_taints(cx: &RuleContext, spec: &Spec, missed: NodeSet) -> Option<Fault> {
    let gap = Some(missed.and(&spec.profile.selected(cx.nodes()))).filter(|_| !spec.eligible.is_empty())?;
    let groups = Blocked::among(cx.nodes(), &spec.profile, &gap);
    let of_key = |taint: &Taint| spec.profile.own.tolerations.iter().find(|toleration| toleration.key == taint.key);
    let near = groups.iter().find_map(|group| group.lasting().find_map(|taint| Some((taint, of_key(taint)?, group))));
    let (severity, taints, gap) = match near {
        Some((taint, toleration, group)) => {
            let why = Why::NearToleration { toleration: toleration.clone(), taint: taint.clone() };
            (Severity::Warning, vec![taint.clone()], Gap::new(cx, spec, &group.nodes.set, why))
        }
        None => {
            let gap = Gap::new(cx, spec, &gap, Why::OnlyTaints(groups.into_iter().take(3).collect()));
            (Severity::Info, Some(gap.untolerated.clone()).filter(|taints| !taints.is_empty())?, gap)
        }
    };
    let fault = Fault::new(Code::CoverageGap, format!("coverage {}", taints::cause(&taints)), gap).graded(severity);
    Some(fault.about(taints.into_iter().map(|taint| taint.key)).at(taints::path(spec)))
}

impl Gap {
    fn new(cx: &RuleContext, spec: &Spec, gap: &NodeSet, why: Why) -> Self {
        let nodes = cx.nodes();
        let unmet = spec.profile.requirements().filter(|wanted| !gap.is_subset(&nodes.matching(wanted)));
        let present = nodes.taints().iter().filter(|(_, tainted)| tainted.intersects(gap)).map(|(taint, _)| taint);
        let untolerated = present.filter(|taint| !taint.is_transient() && spec.profile.is_blocked_by(taint));
        Self { missed: Nodes::of(nodes, gap), unmet: unmet.collect(), untolerated: untolerated.cloned().collect(), why }
    }
}

impl Evidence for Gap {
    fn say(&self, wording: &Wording) -> String {
        let missed = wording.counted(&self.missed);
        let clauses = [("requires", words::some(&self.unmet)), ("does not tolerate", words::some(&self.untolerated))];
        let clauses =
            clauses.iter().filter(|(_, what)| !what.is_empty()).map(|(verb, what)| format!("it {verb} {what}"));
        let because = clauses.collect::<Vec<_>>().join(", and ");
        match &self.why {
            Why::WantedEverywhere { policy } => {
                format!("Policy {policy} wants it on every node, and it misses {missed}: {because}.")
            }
            Why::CarriesSelector { policy } => format!(
                "It carries the selector of policy {policy}, from which DaemonSets are exempt, and it misses {missed}: {because}."
            ),
            Why::NearToleration { toleration, taint } => {
                format!("It tolerates {toleration}, but the taint is {taint}, so it misses {missed}.")
            }
            Why::OnlyTaints(groups) => format!(
                "It misses {missed}, {} {}.",
                words::agree(self.missed.len(), "which", "each of which"),
                groups.iter().map(Blocked::obstacle).collect::<Vec<_>>().join(" or ")
            ),
        }
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let mut rows = match &self.why {
            Why::WantedEverywhere { policy } | Why::CarriesSelector { policy } => vec![("Policy", policy.to_string())],
            Why::NearToleration { toleration, .. } => vec![("Tolerates", toleration.to_string())],
            Why::OnlyTaints(_) => Vec::new(),
        };
        rows.push(("Misses", wording.counted(&self.missed)));
        rows.extend([("Requires", words::some(&self.unmet)), ("Does not tolerate", words::some(&self.untolerated))]);
        rows
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        // Nothing says that it belongs on every node, and each taint was put there for a reason.
        if matches!(self.why, Why::OnlyTaints(_)) && self.untolerated.len() > 1 {
            return Vec::new();
        }
        let draft = Draft::new(cx, spec).drop_where(|wanted| self.unmet.contains(wanted)).tolerate(&self.untolerated);
        vec![draft.offer_if(|profile, _| self.missed.set.is_subset(&profile.reach(cx.nodes())))]
    }
}
