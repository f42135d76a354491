//! The fixes for a pod that is Pending although labels and taints allow it some nodes.

use serde_json::{Value, json};

use super::command::{Kubectl, Patch};
use super::draft::Draft;
use super::managed::with_lasting_change;
use super::offer::yaml;
use super::pods::replace_stuck;
use super::trial::{Recreate, Trial};
use crate::engine::findings::diagnosis::obstacle::{Detail, Obstacles, most_free};
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{Needs, Pod, PriorityClass, Spread, Strategy, Template, Text, quantity};
use crate::engine::placement::{Rule, passing_all};

/// With more Pending pods of other workloads than this, they would take whatever a lower request could use.
const MAX_OTHERS_PENDING: usize = 200;

/// The class that Kubernetes provides for node agents.
const NODE_CRITICAL: &str = "system-node-critical";

/// `waiting` is the pod's own spec, which may be an earlier one than the workload's.
pub fn for_obstacles(cx: &RuleContext, waiting: &Spec, pod: &Pod, obstacles: &Obstacles) -> Vec<Option<Fix>> {
    let Some(spec) = cx.subject.specs.first() else { return Vec::new() };
    let edits = match obstacles.first() {
        Rule::Volume(_) => {
            let drop = |wanted| Draft::new(cx, spec).drop_where(|own| *own == wanted).offer();
            let add_node = obstacles.next_step(cx, waiting, 1).as_deref().map(Fix::next_step);
            spec.written.profile.own.requirements().map(drop).chain([add_node]).collect()
        }
        Rule::Devices(_) => vec![obstacles.devices().and_then(|shortage| shortage.fix(cx))],
        Rule::Spread(spread, _) if spread.node_taints_policy != "Honor" => vec![honour_taints(cx, spec, spread)],
        Rule::Resource { name, free, .. } if name == "cpu" || name == "memory" => {
            vec![lower_request(cx, spec, name, most_free(free, &obstacles.open.set))]
        }
        Rule::Resource { name, .. } => match &obstacles.blamed[0].detail {
            Some(Detail::NotOffered { alike, .. }) => {
                alike.iter().take(2).map(|other| request_instead(cx, spec, name, other)).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    let priority =
        priority_class_for(cx, waiting, pod, obstacles).and_then(|class| set_priority_class(cx, spec, &class));
    let is_alike =
        |other: &&std::sync::Arc<Pod>| Some(&other.template) == waiting.template.as_ref() || other.key == pod.key;
    let stuck: Vec<_> = cx.subject.waiting_pods().filter(is_alike).cloned().collect();
    let label = cx.subject.controller.and_then(|controller| controller.current_label.as_ref());
    let is_outdated = label.is_some_and(|(key, value)| pod.template.labels.get(key) != Some(value));
    is_outdated.then(|| replace_stuck(cx, &stuck)).into_iter().chain([priority]).chain(edits).collect()
}

fn edited(template: &Template, edit: impl FnOnce(&mut Needs)) -> Template {
    let mut needs = Needs::clone(&template.needs);
    edit(&mut needs);
    Template { needs: needs.into(), ..template.clone() }
}

/// The lowest PriorityClass with which a DaemonSet's pod would preempt enough pods on each of its full nodes.
pub fn priority_class_for(cx: &RuleContext, spec: &Spec, pod: &Pod, obstacles: &Obstacles) -> Option<Text> {
    if !cx.subject.is_daemon_set() || !matches!(obstacles.first(), Rule::Resource { .. }) {
        return None;
    }
    let full = &obstacles.open.set;
    let fits_with = |priority: i32| {
        let pods = cx.nodes().names(full).flat_map(|node| cx.cluster().pods_on(node));
        let mut victims: Vec<_> =
            pods.filter(|it| it.template.needs.priority() < priority && !it.is_static).cloned().collect();
        victims.sort_by(|a, b| a.key.cmp(&b.key));
        full.is_subset(&passing_all(cx.nodes(), &cx.fit(&pod.key, &spec.profile, &pod.template, &victims)))
    };
    let own = pod.template.needs.priority();
    let listed = cx.cluster().all::<PriorityClass>(None).filter(|(_, class)| !class.never_preempts);
    let mut classes: Vec<(i32, Text)> = listed.map(|(key, class)| (class.value, key.name.clone())).collect();
    classes.retain(|(_, name)| !name.starts_with("system-"));
    classes.extend(PriorityClass::built_in(&NODE_CRITICAL.into()).map(|value| (value, NODE_CRITICAL.into())));
    classes.sort();
    let enough = classes.into_iter().filter(|_| !fits_with(own)).find(|(value, _)| *value > own && fits_with(*value));
    enough.map(|(_, name)| name)
}

fn set_priority_class(cx: &RuleContext, spec: &Spec, class: &Text) -> Option<Fix> {
    cx.subject.controller.filter(|own| own.rollout.strategy != Strategy::OnDelete)?;
    let base = &spec.written.fields.base;
    let edit = [(base.child("priorityClassName"), json!(class))];
    let change = format!(
        "Set priorityClassName: {class}, so that its pod preempts pods of lower priority on a full node. Those have to be rescheduled elsewhere. It restarts its own pods in a rolling update."
    );
    let patch = Patch::new(&Value::Null, &edit);
    let command = Kubectl::of(cx).patch(&cx.subject.key, &patch);
    let fix = Fix { summary: change.clone(), command, yaml: yaml(base, &edit), ..Fix::default() };
    Some(with_lasting_change(cx, fix, &change, Some(&patch)))
}

/// Asks for the same amount under the name by which the nodes offer it.
fn request_instead(cx: &RuleContext, spec: &Spec, old: &Text, new: &Text) -> Option<Fix> {
    let template = spec.template.as_ref().filter(|_| quantity::is_extended(old))?;
    let mut users = template.needs.demand.as_ref()?.containers.iter().filter(|it| it.requests.contains_key(old));
    let (Some(container), None) = (users.next(), users.next()) else { return None };
    let amount = quantity::display(old, *container.requests.get(old)?);
    let renamed = edited(template, |needs| {
        let containers = needs.demand.iter_mut().flat_map(|demand| &mut demand.containers);
        for list in containers.flat_map(|it| [&mut it.requests, &mut it.limits]).chain([&mut needs.requests]) {
            let amount = list.remove(old);
            list.extend(amount.map(|amount| (new.clone(), amount)));
        }
    });
    let amounts = json!({old.as_str(): null, new.as_str(): amount});
    let item = json!({"name": container.name, "resources": {"requests": amounts, "limits": amounts}});
    let step = format!("request {new} in place of {old}, if that device will do");
    Draft::new(cx, spec).edit_item(step, renamed, "containers", item).offer()
}

fn honour_taints(cx: &RuleContext, spec: &Spec, spread: &Spread) -> Option<Fix> {
    let key = &spread.topology_key;
    let template = edited(spec.template.as_ref()?, |needs| {
        let same = needs.spread.iter_mut().filter(|same| same.topology_key == *key);
        same.for_each(|same| same.node_taints_policy = "Honor".into());
    });
    let step = format!(
        "set nodeTaintsPolicy: Honor on its spread over {key}, so that the nodes it cannot use are not counted"
    );
    let item = json!({"topologyKey": key, "nodeTaintsPolicy": "Honor"});
    Draft::new(cx, spec).edit_item(step, template, "topologySpreadConstraints", item).offer()
}

/// To three quarters of the most with which every replica fits, so that it does not take all that is free.
/// Only a pod with one container leaves no doubt about whose to lower.
pub fn lower_request(cx: &RuleContext, spec: &Spec, resource: &Text, most_free: i64) -> Option<Fix> {
    let others_pending = cx.cluster().waiting_pods().len().saturating_sub(cx.subject.waiting_pods().count());
    let template = spec.template.as_ref().filter(|_| others_pending <= MAX_OTHERS_PENDING)?;
    let demand = template.needs.demand.as_ref().filter(|demand| !demand.pod_requests.contains_key(resource))?;
    let [container] = &demand.containers[..] else { return None };
    let (unit, suffix, scale) = if resource == "cpu" { (10, "m", 10) } else { (1 << 20, "Mi", 1) };
    let with = |units: i64| {
        edited(template, |needs| {
            let containers = needs.demand.iter_mut().flat_map(|demand| &mut demand.containers);
            containers.for_each(|it| it.requests.extend([(resource.clone(), units * unit)]));
        })
    };
    let fits = |units: i64| {
        let template = with(units);
        let placed = Trial { template: Some(&template), ..Trial::unchanged(cx, spec) }.run(Recreate::All);
        placed.is_some_and(|placed| placed.caveat().is_empty())
    };
    // Its other replicas free resources as they shrink, so the answer may be above what is free now.
    let requested = *container.requests.get(resource)?;
    let ceiling = if cx.occupied().is_empty() { most_free.min(requested - 1) } else { requested - 1 };
    let (mut fitting, mut too_large) = ((ceiling >= unit && fits(1)).then_some(1)?, ceiling / unit + 1);
    while too_large - fitting > 1 {
        let middle = fitting + (too_large - fitting) / 2;
        *(if fits(middle) { &mut fitting } else { &mut too_large }) = middle;
    }
    fitting = fitting * 3 / 4;
    // A round number: a multiple of 100m or of 64Mi, where it is as large as that.
    let round = if resource == "cpu" { 10 } else { 64 };
    fitting -= if fitting > round { fitting % round } else { 0 };
    if fitting == 0 {
        return None;
    }
    let amount = format!("{}{suffix}", fitting * scale);
    let item = json!({"name": container.name, "resources": {"requests": {resource.as_str(): amount}}});
    let step = format!("lower its {resource} request to {amount}, if it can do with that");
    Draft::new(cx, spec).edit_item(step, with(fitting), "containers", item).offer()
}
