//! `unschedulable` as a warning: what can be told of a manifest, or of a workload that has no pod to wait.

use crate::engine::findings::diagnosis::autoscaler::asked_of_a_new_node;
use crate::engine::findings::diagnosis::obstacle::{Obstacles, cause, room_cause};
use crate::engine::findings::diagnosis::taints::open_nodes;
use crate::engine::findings::{Evidence, Fault, Row, RuleContext, Spec, Voice};
use crate::engine::model::{Activity, Code, Kind, Node, Resources, Severity, Text, quantity};
use crate::engine::placement::{Bar, Profile, checks, growth};

#[derive(Debug)]
enum WouldNotFit {
    Volumes(Obstacles),
    /// `most` is the most of the resource that an eligible node has.
    TooLarge {
        resource: Text,
        requested: i64,
        most: i64,
        /// A pool whose nodes would match, and why it is no help.
        pool: Option<(Text, Bar)>,
    },
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    cx.next_specs().filter_map(|spec| Some(check_spec(cx, spec)?.of(spec).graded(Severity::Warning))).collect()
}

fn check_spec(cx: &RuleContext, spec: &Spec) -> Option<Fault> {
    let subject = cx.subject;
    let is_dormant = subject.pods.is_empty() && (subject.key.is(Kind::CronJob) || subject.activity == Activity::Idle);
    spec.template.as_ref().filter(|_| subject.is_manifest() || is_dormant)?;
    let has_nodes = cx.ask(&spec.profile, |profile, nodes| !profile.eligible(nodes).is_empty());
    if has_nodes && !subject.is_manifest() {
        return None;
    }
    let (profile, requests) = asked_of_a_new_node(cx, spec, Profile::clone(&spec.profile));
    let pool = match growth(&profile, &requests, cx.nodes()) {
        Some((pool, bar)) => Some((pool.name.clone(), bar?)),
        None => None,
    };
    if has_nodes {
        let requests = if spec.is_scheduled() { requests } else { cx.next_needs(spec.template.as_ref()?).requests };
        return too_large(cx, spec, &requests, pool);
    }
    let open = open_nodes(&spec.profile, cx.nodes())?;
    let mut obstacles = Obstacles::find(cx, &checks(&spec.profile, cx.nodes()), &open)?;
    obstacles.blamed.truncate(1);
    let fault = Fault::new(Code::Unschedulable, cause(cx, spec, obstacles.first()), WouldNotFit::Volumes(obstacles));
    Some(fault.at(Some(spec.written.fields.base.child("volumes"))))
}

fn too_large(cx: &RuleContext, spec: &Spec, requests: &Resources, pool: Option<(Text, Bar)>) -> Option<Fault> {
    // A node that reports no room at all is one whose size is not known.
    let sized = || cx.nodes().members(&spec.eligible).filter(|node| !node.allocatable.is_empty());
    let has = |node: &Node, name: &Text| node.allocatable.get(name).copied().unwrap_or(0);
    if sized().any(|node| requests.iter().all(|(name, amount)| has(node, name) >= *amount)) {
        return None;
    }
    let most = |name: &Text| sized().map(|node| has(node, name)).max();
    let short = |(name, amount): &(&Text, &i64)| sized().any(|node| has(node, name) < **amount);
    let (name, requested) = requests
        .iter()
        .find(|(name, amount)| most(name).is_some_and(|most| most < **amount))
        .or_else(|| requests.iter().find(short))?;
    let evidence = WouldNotFit::TooLarge { resource: name.clone(), requested: *requested, most: most(name)?, pool };
    let fault = Fault::new(Code::Unschedulable, room_cause(spec, name), evidence);
    Some(fault.at(Some(spec.written.fields.base.child("containers"))))
}

impl Evidence for WouldNotFit {
    fn say(&self, voice: &Voice) -> String {
        match self {
            Self::Volumes(obstacles) => format!("Its next pod would wait: {}.", obstacles.say(voice)),
            Self::TooLarge { resource, requested, most, pool } => {
                let pool = pool.as_ref().map(|(pool, bar)| format!("; pool {pool} {bar}")).unwrap_or_default();
                let limit = match most < requested {
                    true => format!("the most that an eligible node has is {}", quantity::display(resource, *most)),
                    false => "no eligible node has that together with its other requests".to_owned(),
                };
                format!("It requests {} {resource}, and {limit}{pool}.", quantity::display(resource, *requested))
            }
        }
    }

    fn rows(&self, voice: &Voice) -> Vec<Row> {
        match self {
            Self::Volumes(obstacles) => obstacles.rows(voice),
            Self::TooLarge { resource, requested, most, .. } => vec![
                ("Needs", format!("{} {resource}", quantity::display(resource, *requested))),
                ("Largest eligible node", quantity::display(resource, *most)),
            ],
        }
    }
}
