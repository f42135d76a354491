//! `unschedulable` before there is a pod: the filters allow the next pod on no node, whatever the other pods do. It is
//! asked of a manifest, and of a workload that has no pod now, such as a CronJob.

use crate::engine::findings::diagnosis::autoscaler::asked_of_a_new_node;
use crate::engine::findings::diagnosis::obstacle::{Obstacles, cause};
use crate::engine::findings::diagnosis::taints::open_nodes;
use crate::engine::findings::{Evidence, Fault, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Needs, Severity, Template, Text};
use crate::engine::placement::{Check, Profile, Rule, ScaleUpBlocker, checks, growth};

#[derive(Debug)]
struct NoNode {
    obstacles: Obstacles,
    /// A pool whose nodes would match, and why it is no help.
    pool: Option<(Text, ScaleUpBlocker)>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let severity = if cx.subject.is_changed_manifest() { Severity::Error } else { Severity::Warning };
    cx.next_specs().filter_map(|spec| Some(check_spec(cx, spec)?.of(spec).graded(severity))).collect()
}

fn check_spec(cx: &RuleContext, spec: &Spec) -> Option<Fault> {
    let subject = cx.subject;
    let template = spec.template.as_ref().filter(|_| subject.is_manifest() || subject.is_dormant())?;
    let has_nodes = cx.ask(&spec.profile, |profile, nodes| !profile.eligible(nodes).is_empty());
    if has_nodes && !subject.is_manifest() {
        return None;
    }
    let (profile, requests) = asked_of_a_new_node(cx, spec, Profile::clone(&spec.profile));
    let pool = match growth(&profile, &requests, cx.nodes()) {
        Some((pool, bar)) => Some((pool.name.clone(), bar?)),
        None => None,
    };
    let (failed, open, field) = match has_nodes {
        true => (larger_than_any_node(cx, spec, template), (*cx.eligible(&spec.profile)).clone(), "containers"),
        false => (checks(&spec.profile, cx.nodes()), open_nodes(&spec.profile, cx.nodes())?, "volumes"),
    };
    let mut obstacles = failed.first().and_then(|_| Obstacles::find(cx, &failed, &open))?;
    obstacles.blamed.truncate(1);
    let fault = Fault::new(Code::Unschedulable, cause(cx, spec, obstacles.first()), NoNode { obstacles, pool });
    Some(fault.at(Some(spec.written.fields.base.child(field))))
}

/// The checks on the requests that no eligible node could meet even if it were empty.
fn larger_than_any_node(cx: &RuleContext, spec: &Spec, template: &Template) -> Vec<Check> {
    // A node that reports nothing allocatable is one whose size is not known.
    let sized = || cx.nodes().members(&spec.eligible).filter(|node| !node.allocatable.is_empty());
    let largest = |name: &Text| sized().map(|node| node.allocatable.get(name).copied().unwrap_or(0)).max();
    let mut requests = cx.next_needs(template).requests;
    requests.retain(|name, amount| largest(name).is_some_and(|largest| largest < *amount));
    if requests.is_empty() {
        return Vec::new();
    }
    let only =
        Template { needs: Needs { requests: requests.clone(), ..Needs::default() }.into(), ..Template::default() };
    let mut all = cx.fit(&cx.subject.key, &spec.profile, &only, &[]);
    all.retain(|check| matches!(&check.rule, Rule::Resource { name, .. } if requests.contains_key(name)));
    all
}

impl Evidence for NoNode {
    fn say(&self, wording: &Wording) -> String {
        let pool = self.pool.as_ref().map(|(pool, bar)| format!("; pool {pool} {bar}")).unwrap_or_default();
        format!("Its next pod would be Pending: {}{pool}.", self.obstacles.say(wording))
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        self.obstacles.rows(wording)
    }
}
