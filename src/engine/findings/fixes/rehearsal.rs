//! Sees a fix work: every replica, with its own volumes, gets a node that has room for it beside the others.

use std::rc::Rc;
use std::sync::Arc;

use super::replicas::{Replica, replicas};
use super::seating::Seating;
use crate::engine::findings::{RuleContext, Spec};
use crate::engine::model::{Kind, Needs, Pod, Template, quantity};
use crate::engine::placement::admission;
use crate::engine::placement::filters::inter_pod_affinity::selects;
use crate::engine::placement::filters::volume_binding::reaches;
use crate::engine::placement::{Candidate, ClusterState, NodeSet, Profile, growth, passing_all};

/// Which of the bound pods are made again. Those that wait, or are missing, always need a node.
#[derive(Clone, Copy)]
pub enum Remake<'a> {
    All,
    /// In order of key.
    Only(&'a [Arc<Pod>]),
    /// None goes until a new one runs beside it, and only that one is placed.
    Beside,
}

/// A spec as it would be after a fix.
#[derive(Clone, Copy)]
pub struct Rehearsal<'a> {
    pub cx: &'a RuleContext<'a>,
    /// As it is now.
    pub spec: &'a Spec,
    pub profile: &'a Profile,
    pub template: Option<&'a Template>,
}

pub struct Placed {
    /// The nodes that got a new pod.
    pub nodes: NodeSet,
    /// Some replica has room only on a node that an autoscaler would add.
    pub needs_autoscaler: bool,
}

impl Placed {
    pub fn caveat(&self) -> &'static str {
        if self.needs_autoscaler { " Not every pod fits until the autoscaler adds a node." } else { "" }
    }
}

impl<'a> Rehearsal<'a> {
    /// For a fix that leaves the spec alone.
    pub fn unchanged(cx: &'a RuleContext<'a>, spec: &'a Spec) -> Self {
        Self { cx, spec, profile: &spec.profile, template: spec.template.as_ref() }
    }

    pub fn run(&self, remake: Remake) -> Option<Placed> {
        self.run_on(self.cx.state(), remake)
    }

    /// Whether the API server would refuse the new pods. A manifest is told of that by a finding of its own.
    pub fn is_refused(&self) -> bool {
        let (subject, cluster) = (self.cx.subject, self.cx.cluster());
        let template = self.template.filter(|_| !subject.is_manifest());
        template.and_then(|template| admission::refusal_of(cluster, &subject.key.namespace, template)).is_some()
    }

    /// Whether a node's own labels, taints and room are all that count.
    pub fn is_plain(&self) -> bool {
        let all = replicas(self.cx, self.spec, self.template, self.cx.nodes().nodes().iter().take(1));
        all.chunk_by(|a, b| Rc::ptr_eq(&a.needs, &b.needs)).all(|alike| self.asks_only_for_room(&alike[0]))
    }

    /// `state` may have other nodes than the cluster.
    pub fn run_on(&self, state: &ClusterState, remake: Remake) -> Option<Placed> {
        let (nodes, subject) = (state.nodes, self.cx.subject);
        let eligible = self.profile.eligible(nodes).and(&self.profile.selected(nodes));
        let made_for = nodes.iter().filter(|(slot, _)| eligible.contains(*slot)).map(|(_, node)| node);
        let all = replicas(self.cx, self.spec, self.template, made_for);
        let mut own: Vec<Arc<Pod>> = subject.pods.iter().chain(&subject.child_pods).cloned().collect();
        own.sort_by(|a, b| a.key.cmp(&b.key));
        let (mut seating, mut moving) = (Seating::new(state.cluster, &own), Vec::new());
        for replica in &all {
            let staying = replica.pod.filter(|pod| match remake {
                Remake::All => self.can_return(replica, pod, &eligible),
                Remake::Only(pods) => pods.binary_search_by_key(&&pod.key, |it| &it.key).is_err(),
                Remake::Beside => true,
            });
            if let Some((pod, node)) = staying.and_then(|pod| Some((pod, nodes.get(pod.node.as_ref()?)?))) {
                seating.seat(replica, &pod.template.needs, node);
            }
            let is_moving = match remake {
                Remake::Beside => staying.is_some() && (moving.is_empty() || replica.only.is_some()),
                _ => staying.is_none(),
            };
            moving.extend(is_moving.then_some(replica));
        }
        let (mut slots, mut needs_autoscaler) = (Vec::new(), false);
        for alike in moving.chunk_by(|a, b| Rc::ptr_eq(&a.needs, &b.needs)) {
            let (profile, open) = self.open_nodes(state, alike[0], &eligible, &own)?;
            // A node that is too full for one is too full for the next.
            let mut left: Vec<_> = nodes.iter().filter(|(slot, _)| open.contains(*slot)).collect();
            left.reverse();
            for replica in alike {
                let has_room = |node| seating.has_room(&replica.needs, node);
                while replica.only.is_none() && left.last().is_some_and(|(_, node)| !has_room(node)) {
                    left.pop();
                }
                let home = replica.only.or(replica.pod.and_then(|pod| pod.node.as_ref()));
                let home =
                    home.and_then(|name| Some((nodes.slot(name).filter(|it| open.contains(*it))?, nodes.get(name)?)));
                let others = left.iter().rev().copied().take_while(|_| replica.only.is_none());
                let is_allowed = seating.neighbours_allow(replica, &profile, nodes);
                let found = home.into_iter().chain(others).find(|(_, node)| is_allowed(node) && has_room(node));
                drop(is_allowed);
                match found {
                    Some((slot, node)) => {
                        seating.seat(replica, &replica.needs, node);
                        slots.push(slot);
                    }
                    None if self.can_grow(replica, &profile) => needs_autoscaler = true,
                    None => return None,
                }
            }
        }
        Some(Placed { nodes: nodes.set(slots), needs_autoscaler })
    }

    /// Whether the pod's own place would do for its replacement.
    fn can_return(&self, replica: &Replica, pod: &Pod, eligible: &NodeSet) -> bool {
        let (old, new) = (&pod.template.needs, &replica.needs);
        let slot = pod.node.as_ref().and_then(|name| self.cx.nodes().slot(name));
        let terms = |needs: &Needs| [needs.affinity.len(), needs.anti_affinity.len(), needs.spread.len()];
        slot.is_some_and(|slot| eligible.contains(slot))
            && new.requests.iter().all(|(name, amount)| old.requests.get(name).unwrap_or(&0) >= amount)
            && new.claims.iter().all(|claim| old.claims.contains(claim))
            && (&old.ports, terms(old)) == (&new.ports, terms(new))
            // A new domain could make the present spread too uneven.
            && (new.spread.is_empty() || eligible.is_subset(&self.spec.eligible))
    }

    fn asks_only_for_room(&self, Replica { needs, labels, .. }: &Replica) -> bool {
        let (state, namespace) = (self.cx.state(), &self.cx.subject.key.namespace);
        let repels = |pod: &Arc<Pod>| {
            let mut terms = pod.template.needs.anti_affinity.iter();
            terms.any(|term| selects(state, term, &pod.key.namespace, namespace, labels))
        };
        [needs.ports.len(), needs.affinity.len(), needs.anti_affinity.len(), needs.spread.len(), needs.devices.len()]
            == [0; 5]
            && !needs.uses_storage()
            && needs.requests.keys().all(|name| !quantity::is_extended(name) && !name.starts_with("hugepages-"))
            && !state.cluster.repelling_pods(namespace).any(repels)
    }

    /// The replica's profile with its volumes, and the nodes that would take it if the workload had no other pod.
    fn open_nodes(
        &self,
        state: &ClusterState,
        replica: &Replica,
        eligible: &NodeSet,
        own: &[Arc<Pod>],
    ) -> Option<(Profile, NodeSet)> {
        if self.asks_only_for_room(replica) {
            return Some((self.profile.clone(), eligible.clone()));
        }
        let (namespace, Replica { needs, labels, .. }) = (&self.cx.subject.key.namespace, replica);
        let sees_volumes = [Kind::PersistentVolumeClaim, Kind::PersistentVolume].map(|it| state.cluster.is_listed(it));
        // A pod must not be sent away from a disk whose place is not known.
        if needs.uses_storage() && replica.pod.is_some() && sees_volumes.contains(&false) {
            return None;
        }
        let profile = Profile { volumes: reaches(state, namespace, needs), ..self.profile.clone() };
        let checks = state.fit(&Candidate { namespace, labels, profile: &profile, needs, leave_out: own });
        let open = passing_all(state.nodes, &checks);
        Some((profile, open))
    }

    /// Only for want of room: a new node mends neither a claim nor a spread.
    fn can_grow(&self, replica: &Replica, profile: &Profile) -> bool {
        let needs = &replica.needs;
        replica.only.is_none()
            && needs.affinity.len() + needs.spread.len() + needs.devices.len() == 0
            && !needs.uses_storage()
            && growth(profile, &needs.requests, self.cx.nodes()).is_some_and(|(_, bar)| bar.is_none())
    }
}
