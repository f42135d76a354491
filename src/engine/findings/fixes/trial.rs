//! Puts a fix to the simulator, as the changes that its command makes.
//!
//! A cluster may have thousands of findings, and the simulator reads every pod of the nodes that it is given. So a pod
//! that needs only free resources is first tried on a sample: as few nodes as have enough for its replicas.

use std::sync::Arc;

use super::restart::keeps_old_pods;
use crate::engine::findings::{RuleContext, Spec};
use crate::engine::model::{
    Activity, Amount, Constraints, Controller, Key, Kind, Node, Pod, Rollout, Strategy, Template, quantity,
};
use crate::engine::placement::admission;
use crate::engine::placement::filters::inter_pod_affinity::repelling;
use crate::engine::placement::filters::node_resources::free;
use crate::engine::placement::{NodeIndex, NodeSet, Profile};
use crate::engine::simulation::{Cause, Change, Forecast, Outcome};

/// A workload that wants more is tried with this many.
const MAX_REPLICAS: u32 = 10_000;
/// An index of more nodes than this costs more to build than it saves.
const MAX_SAMPLE: usize = 200;
/// How many nodes to look at one by one, before picking from all of them those that have enough free.
const MAX_LOOKED_AT: usize = 16;

/// Which of the bound pods are recreated. Those that are Pending or missing always need a node.
#[derive(Clone, Copy)]
pub enum Recreate<'a> {
    None,
    Only(&'a [Arc<Pod>]),
    /// With an old pod going first, if the workload's strategy would keep them all.
    All,
    AllByItsStrategy,
}

/// A spec as it would be after a fix.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub cx: &'a RuleContext<'a>,
    /// As it is now.
    pub spec: &'a Spec,
    pub profile: &'a Profile,
    /// For its labels and needs; the constraints are the profile's own.
    pub template: Option<&'a Template>,
    /// What the fix does to other objects.
    pub others: &'a [Change],
}

pub struct Placed {
    /// The nodes that got a new pod.
    pub nodes: NodeSet,
    pub needs_autoscaler: bool,
    preempts: bool,
}

impl Placed {
    pub fn caveat(&self) -> &'static str {
        match (self.needs_autoscaler, self.preempts) {
            (true, _) => " Not every pod fits until the autoscaler adds a node.",
            (_, true) => " It preempts pods of lower priority, which fit elsewhere.",
            _ => "",
        }
    }
}

impl<'a> Trial<'a> {
    /// For a fix that leaves the spec alone.
    pub fn unchanged(cx: &'a RuleContext<'a>, spec: &'a Spec) -> Self {
        Self { cx, spec, profile: &spec.profile, template: spec.template.as_ref(), others: &[] }
    }

    /// `None` if some pod, of this workload or another, would be left not Running.
    pub fn run(&self, recreate: Recreate) -> Option<Placed> {
        self.run_on(self.cx.nodes(), recreate)
    }

    /// Whether the API server would refuse the new pods. A manifest is told of that by a finding of its own.
    pub fn is_refused(&self) -> bool {
        let (subject, cluster) = (self.cx.subject, self.cx.cluster());
        let template = self.template.filter(|_| !subject.is_manifest());
        template.and_then(|template| admission::refusal_of(cluster, &subject.key.namespace, template)).is_some()
    }

    /// Whether a node's own labels, taints and free resources are all that count, so that other nodes can be left out.
    pub fn is_per_node(&self) -> bool {
        let (state, namespace) = (self.cx.state(), &self.cx.subject.key.namespace);
        let is_plain = |Template { needs, labels, .. }: &Template| {
            needs.affinity.len() + needs.anti_affinity.len() + needs.spread.len() + needs.devices.len() == 0
                && needs.ports.is_empty()
                && !needs.uses_storage()
                && needs.requests.keys().all(|name| !quantity::is_extended(name))
                && repelling(state, namespace, labels).is_empty()
        };
        self.template.map_or_else(|| self.own_pods().all(|pod| is_plain(&pod.template)), is_plain)
    }

    /// `index` may have other nodes than the cluster.
    pub fn run_on(&self, index: &NodeIndex, recreate: Recreate) -> Option<Placed> {
        let mut changes = self.changes(recreate);
        if changes.is_empty() {
            return Some(Placed { nodes: self.cx.nodes().none(), needs_autoscaler: false, preempts: false });
        }
        changes.extend_from_slice(self.others);
        let attempt = |nodes: &NodeIndex| self.evaluate(&self.cx.simulate(nodes, &changes), recreate);
        let eligible = self.profile.eligible(index);
        let Some((mut nodes, has_more)) = self.is_per_node().then(|| self.with_space(index, &eligible)) else {
            return attempt(index);
        };
        let own = index.named(self.own_pods().filter_map(|pod| pod.intended_node()));
        nodes = nodes.or(&own);
        if nodes.len() > MAX_SAMPLE {
            return attempt(index);
        }
        let on_sample = attempt(&NodeIndex::sample(index.members(&nodes).cloned().collect()));
        let outranks = self.template.is_some_and(|template| self.cx.next_needs(template).priority() > 0);
        match on_sample.filter(|placed| !placed.preempts && !placed.needs_autoscaler) {
            None if has_more || outranks || !index.scalable().is_empty() => attempt(index),
            on_sample => on_sample,
        }
    }

    /// The first of these nodes that together have the free resources for every replica, and whether any were not
    /// looked at. A DaemonSet needs them all.
    pub fn with_space(&self, index: &NodeIndex, among: &NodeSet) -> (NodeSet, bool) {
        let (cluster, template) =
            (self.cx.cluster(), self.template.or(self.own_pods().next().map(|pod| &pod.template)));
        let Some(template) = template.filter(|_| self.spec.is_scheduled()) else { return (among.clone(), false) };
        let requests = self.cx.next_needs(template).requests;
        let holds = |node: &Node| {
            let left = |name: &str, used: i64| node.allocatable.get(name).copied().unwrap_or(0).saturating_sub(used);
            let each = requests.iter().filter(|(_, amount)| **amount > 0);
            let each = each.map(|(name, amount)| left(name, cluster.requested(&node.name, name)) / amount);
            each.fold(left("pods", cluster.pods_on(&node.name).len() as i64), i64::min).max(0)
        };
        let own = self.cx.subject.controller.map_or_else(|| self.own_pods().count() as i64, |own| own.wanted.into());
        // Looking at one node reads only its pods, so that a change elsewhere does not have the fix tried again.
        let with_enough = || {
            let state = self.cx.state().edited(cluster, index);
            let each = requests.iter().filter(|(_, amount)| **amount > 0);
            each.fold(among.clone(), |set, (name, amount)| set.with_at_least(&free(&state, name), *amount))
        };
        let first = index.set(index.slotted(among).take(MAX_LOOKED_AT).map(|(slot, _)| slot));
        let rest =
            (first != *among).then_some(()).into_iter().flat_map(|()| index.slotted(&with_enough().minus(&first)));
        let (mut lacking, mut slots, mut nodes) = (own.max(1), Vec::new(), index.slotted(&first).chain(rest));
        while let Some((slot, node)) = (lacking > 0).then(|| nodes.next()).flatten() {
            let pods = holds(node);
            slots.extend((pods > 0).then_some(slot));
            lacking -= pods;
        }
        (index.set(slots), lacking <= 0 && (first != *among || nodes.next().is_some()))
    }

    /// An operator is taken to create the same pods again. Where it has parts, there is no telling which pod is of which.
    fn own_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let (subject, spec) = (self.cx.subject, self.spec);
        let is_known =
            self.template.is_some() || spec.is_scheduled() && subject.specs.len() == 1 && spec.written.name.is_empty();
        subject.pods.iter().chain(&subject.child_pods).filter(move |pod| is_known && !pod.terminating)
    }

    fn changes(&self, recreate: Recreate) -> Vec<Change> {
        let subject = self.cx.subject;
        if let Some((controller, template)) = subject.controller.zip(self.template) {
            return self.of_controller(controller, template, recreate);
        }
        let pods: Vec<&Arc<Pod>> = self.own_pods().filter(|_| !subject.is_manifest()).collect();
        let anew = |pod: &Pod, template| Change::Recreate { pod: pod.key.clone(), template };
        match (recreate, self.template) {
            (_, None) if pods.is_empty() => Vec::new(),
            (_, Some(template)) if pods.is_empty() => {
                let key = Key::of(Kind::Pod, &subject.key.namespace, format!("{}-next", subject.key.name));
                let (node, template) = (self.profile.own.node_name.clone(), self.edited(template));
                vec![Change::Apply(key.clone(), Pod { key, node, template, ..Pod::default() }.into())]
            }
            (Recreate::None, _) => vec![Change::Retry(subject.key.clone())],
            (Recreate::Only(pods), _) => pods.iter().map(|pod| anew(pod, None)).collect(),
            _ => pods.iter().map(|pod| anew(pod, Some(self.edited(self.template.unwrap_or(&pod.template))))).collect(),
        }
    }

    /// For a pod that no controller makes, with all that its operator and admission are known to add.
    fn edited(&self, template: &Template) -> Template {
        let mut constraints: Constraints = self.profile.own.clone();
        for added in &self.profile.added {
            constraints.node_selector.extend(added.node_selector.clone());
            added.requirements.iter().for_each(|wanted| constraints.require(wanted));
            constraints.tolerations.extend(added.tolerations.clone());
        }
        Template { constraints: constraints.into(), ..template.clone() }
    }

    /// A workload with no replicas now is tried with one.
    fn of_controller(&self, old: &Controller, template: &Template, recreate: Recreate) -> Vec<Change> {
        let (subject, key) = (self.cx.subject, &self.cx.subject.key);
        let wanted = old.wanted.clamp(1, MAX_REPLICAS);
        let mut new = Controller { wanted, activity: Activity::Active, ..old.clone() };
        let (restart, retry) = (Change::Restart(key.clone()), Change::Retry(key.clone()));
        let anew = |pod: &Arc<Pod>| Change::Recreate { pod: pod.key.clone(), template: None };
        let mut changes = match recreate {
            Recreate::None => vec![retry],
            // The fix deletes its stuck Jobs.
            _ if key.is(Kind::CronJob) => vec![restart],
            Recreate::Only(pods) => pods.iter().map(anew).chain([retry]).collect(),
            Recreate::All | Recreate::AllByItsStrategy => {
                let stuck = subject.live_pods().filter(|pod| key.is(Kind::StatefulSet) && !pod.ready);
                stuck.map(anew).chain([restart, retry]).collect()
            }
        };
        if matches!(recreate, Recreate::All | Recreate::AllByItsStrategy) {
            let goes_first = matches!(recreate, Recreate::All) && keeps_old_pods(key, old);
            let strategy = match old.rollout.strategy {
                _ if key.is(Kind::Job) => Strategy::Recreate,
                own if own != Strategy::OnDelete && !goes_first => own,
                _ => Strategy::Rolling { max_surge: Amount::Count(0), max_unavailable: Amount::Count(1) },
            };
            new.rollout = Rollout { strategy, paused: false, partition: 0, ..old.rollout };
            new.template = Template { constraints: self.profile.own.clone().into(), ..template.clone() };
        }
        changes.push(Change::Apply(key.clone(), new.into()));
        changes
    }

    fn evaluate(&self, forecast: &Forecast, recreate: Recreate) -> Option<Placed> {
        // Where no pod is deleted, what admission refuses already is another finding's business.
        let is_only_placement =
            self.cx.subject.is_manifest() || matches!(recreate, Recreate::None) && self.others.is_empty();
        let is_admission =
            |cause: &Cause| matches!(cause, Cause::Refused(_) | Cause::Quota { .. } | Cause::WebhookDown { .. });
        let fails = |cause: &Cause| {
            *cause == Cause::TooMuchWork
                || cause.outcome() >= Outcome::Breaks && !(is_only_placement && is_admission(cause))
        };
        let causes = || forecast.pods.iter().map(|pod| &pod.cause).chain(forecast.other_causes.iter().map(|it| &it.1));
        // A pod must not be sent away from a disk whose place is not known.
        let is_listed = |kind| self.cx.cluster().is_listed(kind);
        let moves_a_disk = !(is_listed(Kind::PersistentVolumeClaim) && is_listed(Kind::PersistentVolume))
            && forecast.pods.iter().any(|it| it.pod.node.is_some() && it.pod.template.needs.uses_storage());
        (!causes().any(fails) && !moves_a_disk).then(|| Placed {
            nodes: self.cx.nodes().named(forecast.pods.iter().filter_map(|pod| pod.to.as_ref())),
            needs_autoscaler: causes().any(|cause| matches!(cause, Cause::Autoscaler { .. })),
            preempts: forecast.pods.iter().any(|pod| pod.preempted_by.is_some()),
        })
    }
}
