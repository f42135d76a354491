//! The fixes for a pod that waits although labels and taints allow it some nodes.

use serde_json::json;

use super::draft::Draft;
use super::pods::replace_stuck;
use super::rehearsal::{Rehearsal, Remake};
use crate::engine::findings::diagnosis::obstacle::{Obstacles, most_free};
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{Needs, Pod, Spread, Template, Text};
use crate::engine::placement::Rule;

/// `waiting` is the pod's own spec, which may be an earlier one than the workload's.
pub fn for_obstacles(cx: &RuleContext, waiting: &Spec, pod: &Pod, obstacles: &Obstacles) -> Vec<Option<Fix>> {
    let Some(spec) = cx.subject.specs.first() else { return Vec::new() };
    let edits = match obstacles.first() {
        Rule::Volume(_) => {
            let drop = |wanted| Draft::new(cx, spec).drop_where(|own| *own == wanted).offer();
            spec.written.profile.own.requirements().map(drop).collect()
        }
        Rule::Spread(spread, _) if spread.node_taints_policy != "Honor" => vec![honour_taints(cx, spec, spread)],
        Rule::Resource { name, free, .. } if name == "cpu" || name == "memory" => {
            vec![lower_request(cx, spec, name, most_free(free, &obstacles.open.set))]
        }
        _ => Vec::new(),
    };
    let is_alike =
        |other: &&std::sync::Arc<Pod>| Some(&other.template) == waiting.template.as_ref() || other.key == pod.key;
    let stuck: Vec<_> = cx.subject.waiting_pods().filter(is_alike).cloned().collect();
    let label = cx.subject.controller.and_then(|controller| controller.current_label.as_ref());
    let is_outdated = label.is_some_and(|(key, value)| pod.template.labels.get(key) != Some(value));
    is_outdated.then(|| replace_stuck(cx, &stuck)).into_iter().chain(edits).collect()
}

fn edited(template: &Template, edit: impl FnOnce(&mut Needs)) -> Template {
    let mut needs = Needs::clone(&template.needs);
    edit(&mut needs);
    Template { needs: needs.into(), ..template.clone() }
}

fn honour_taints(cx: &RuleContext, spec: &Spec, spread: &Spread) -> Option<Fix> {
    let key = &spread.topology_key;
    let template = edited(spec.template.as_ref()?, |needs| {
        let same = needs.spread.iter_mut().filter(|same| same.topology_key == *key);
        same.for_each(|same| same.node_taints_policy = "Honor".into());
    });
    let step =
        format!("set nodeTaintsPolicy: Honor on its spread over {key}, so that nodes it cannot use do not count");
    let item = json!({"topologyKey": key, "nodeTaintsPolicy": "Honor"});
    Draft::new(cx, spec).edit_item(step, template, "topologySpreadConstraints", item).offer()
}

/// To the most with which every replica has room. Only a pod with one container leaves no doubt about whose to lower.
fn lower_request(cx: &RuleContext, spec: &Spec, resource: &Text, most_free: i64) -> Option<Fix> {
    let template = spec.template.as_ref()?;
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
        let placed = Rehearsal { template: Some(&template), ..Rehearsal::unchanged(cx, spec) }.run(Remake::All);
        placed.is_some_and(|placed| !placed.needs_autoscaler)
    };
    // Its other replicas make room as they shrink, so the answer may be above what is free now.
    let requested = *container.requests.get(resource)?;
    let ceiling = if cx.occupied().is_empty() { most_free.min(requested - 1) } else { requested - 1 };
    let (mut fitting, mut too_large) = (0, ceiling / unit + 1);
    while too_large - fitting > 1 {
        let middle = fitting + (too_large - fitting) / 2;
        *(if fits(middle) { &mut fitting } else { &mut too_large }) = middle;
    }
    if fitting == 0 {
        return None;
    }
    let amount = format!("{}{suffix}", fitting * scale);
    let item = json!({"name": container.name, "resources": {"requests": {resource.as_str(): amount}}});
    let step = format!("lower its {resource} request to {amount}, if it can do with that");
    Draft::new(cx, spec).edit_item(step, with(fitting), "containers", item).offer()
}
