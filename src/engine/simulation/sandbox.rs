//! The working copy of a cluster, with all that is worked out about its pods and holds for every simulation on it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::budgets::{BudgetState, Budgets, Readiness};
use super::cause::Cause;
use super::filter::{LedgerFilter, Rejection};
use super::ledger::{Footprint, Ledger};
use super::replacement::{self, Manner, Replacement};
use super::shape::{Shape, ShapeMaker};
use crate::engine::model::{Key, Node, Pod, Template, Text};
use crate::engine::placement::{ClusterState, Owners, Scenario};

/// A pod of the cluster as it is.
pub struct Tenant {
    pub pod: Arc<Pod>,
    pub footprint: Rc<Footprint>,
    /// A DaemonSet's or a static pod: it comes and goes with its node.
    pub is_fixture: bool,
    next: OnceCell<Next>,
}

/// What takes a pod's place, or why nothing does.
pub type Next = Result<Rc<(Rc<Shape>, Manner)>, Cause>;

/// A pod that already has no node, and could use some.
pub struct Waiter {
    pub tenant: Rc<Tenant>,
    pub shape: Rc<Shape>,
    /// No node has room for it, so it competes only once one gains some.
    pub is_crowded_out: bool,
}

/// A workload whose constraints change.
pub struct WorkloadEdit<'a> {
    pub scenario: &'a Scenario,
    /// The pods that its rollout replaces, in order of key.
    pub pods: &'a [Arc<Pod>],
    /// The rollout lets no pod go before its replacement has a node.
    pub keeps_old_pods: bool,
}

pub struct Sandbox<'a> {
    pub state: &'a ClusterState<'a>,
    pub owners: Owners<'a>,
    pub ledger: Ledger<'a>,
    pub budgets: Budgets<'a>,
    pub unseen: Vec<Text>,
    pub waiters: Rc<[Waiter]>,
    pub edit: Option<WorkloadEdit<'a>>,
    maker: ShapeMaker,
    footprints: FxHashMap<(usize, Template), Rc<Footprint>>,
    /// By owner and spec; for a StatefulSet, by pod.
    replacements: FxHashMap<(Option<Key>, Template), Next>,
    tenants: Vec<Option<Rc<[Rc<Tenant>]>>>,
    /// For each real place, the lowest priority there; a terminating pod's is the lowest of all.
    lowest: Vec<Option<i32>>,
}

impl<'a> Sandbox<'a> {
    /// `waiting` are the pods that have no node.
    pub fn new(
        state: &'a ClusterState<'a>,
        owners: Owners<'a>,
        waiting: &[Arc<Pod>],
        edit: Option<WorkloadEdit<'a>>,
    ) -> Self {
        let count = state.nodes.nodes().len();
        let mut sandbox = Self {
            state,
            owners,
            ledger: Ledger::new(state),
            budgets: Budgets::new(state.cluster),
            unseen: replacement::unseen_kinds(state.cluster),
            waiters: Rc::default(),
            edit,
            maker: ShapeMaker::default(),
            footprints: FxHashMap::default(),
            replacements: FxHashMap::default(),
            tenants: vec![None; count],
            lowest: vec![None; count],
        };
        sandbox.waiters = sandbox.waiters(waiting).into();
        sandbox
    }

    fn waiters(&mut self, waiting: &[Arc<Pod>]) -> Vec<Waiter> {
        type Judged = Option<(Rc<Shape>, bool)>;
        let mut known: FxHashMap<(&Text, &Template), Judged> = FxHashMap::default();
        let mut waiters = Vec::new();
        for pod in waiting.iter().filter(|pod| pod.is_waiting()) {
            let tenant = self.tenant(pod);
            let judged = known.entry((&pod.key.namespace, &pod.template)).or_insert_with(|| {
                let (profile, _) = replacement::as_it_is(self.state, pod);
                let shape =
                    Rc::new(self.maker.make((self.state, &mut self.ledger), pod, profile, tenant.footprint.clone()));
                let (filter, places) = (LedgerFilter::new(&self.ledger, &shape), 0..self.tenants.len());
                let has_room =
                    || places.into_iter().any(|at| matches!(filter.refusal(at), None | Some(Rejection::Neighbours(_))));
                (!shape.allowed.reach.is_empty()).then(|| (shape.clone(), !has_room()))
            });
            if let Some((shape, is_crowded_out)) = judged.clone().filter(|_| !self.is_edited(pod)) {
                waiters.push(Waiter { tenant, shape, is_crowded_out: is_crowded_out && pod.nominated.is_none() });
            }
        }
        waiters
    }

    pub fn node(&self, place: usize) -> &'a Arc<Node> {
        &self.state.nodes.nodes()[self.ledger.places.all()[place].original]
    }

    pub fn place_of(&self, node: Option<&Text>) -> Option<usize> {
        self.ledger.places.named(self.state.nodes, node?)
    }

    pub fn tenant(&mut self, pod: &Arc<Pod>) -> Rc<Tenant> {
        let key = (pod.key.namespace.address(), pod.template.clone());
        let footprint = self.footprints.get(&key).cloned().unwrap_or_else(|| {
            let footprint = self.footprint(&pod.key.namespace, replacement::admitted(self.state, pod));
            self.footprints.insert(key, footprint.clone());
            footprint
        });
        let is_fixture = pod.is_static || replacement::is_daemon(self.state.cluster, pod);
        Rc::new(Tenant { pod: pod.clone(), footprint, is_fixture, next: OnceCell::new() })
    }

    fn footprint(&mut self, namespace: &Text, template: Template) -> Rc<Footprint> {
        let budgets = self.budgets.covering(namespace, &template.labels);
        self.ledger.footprint(namespace, template, budgets).into()
    }

    /// The pods on a real place, in order of key.
    pub fn tenants(&mut self, place: usize) -> Rc<[Rc<Tenant>]> {
        if self.tenants[place].is_none() {
            let pods = self.state.cluster.pods_on(&self.node(place).name);
            self.tenants[place] = Some(pods.iter().map(|pod| self.tenant(pod)).collect());
        }
        self.tenants[place].clone().unwrap_or_default()
    }

    pub fn lowest_priority(&mut self, place: usize) -> i32 {
        let (state, node) = (self.state, self.node(place));
        let priority = |pod: &Arc<Pod>| match pod.terminating {
            true => i32::MIN,
            false => replacement::admitted(state, pod).needs.priority(),
        };
        let lowest = || state.cluster.pods_on(&node.name).iter().map(priority).min().unwrap_or(i32::MAX);
        self.lowest.get_mut(place).map_or(i32::MAX, |known| *known.get_or_insert_with(lowest))
    }

    fn is_edited(&self, pod: &Pod) -> bool {
        self.edit.as_ref().is_some_and(|edit| edit.pods.binary_search_by(|other| other.key.cmp(&pod.key)).is_ok())
    }

    pub fn next(&mut self, tenant: &Tenant) -> Next {
        let find = || {
            let pod = &tenant.pod;
            let maker = if replacement::ordinal(pod).is_some() { Some(&pod.key) } else { pod.owner.as_ref() };
            let key = (maker.filter(|_| pod.controlled).cloned(), pod.template.clone());
            if let Some(known) = self.replacements.get(&key).filter(|_| key.0.is_some()) {
                return known.clone();
            }
            let edit = self.edit.as_ref().map(|edit| edit.scenario).filter(|_| self.is_edited(pod));
            let next = replacement::replacement((self.state, self.owners, &self.unseen), pod, edit);
            let next = next.map(|Replacement { profile, template, manner }| {
                let footprint = match template == tenant.footprint.template {
                    true => tenant.footprint.clone(),
                    false => self.footprint(&pod.key.namespace, template),
                };
                Rc::new((self.maker.make((self.state, &mut self.ledger), pod, profile, footprint).into(), manner))
            });
            self.replacements.insert(key, next.clone());
            next
        };
        tenant.next.get_or_init(find).clone()
    }

    pub fn standing(&mut self, budget: usize) -> BudgetState {
        self.budgets.standing(&mut self.ledger.tallies.finder, budget)
    }

    /// The ordinals of a StatefulSet's replicas that are not ready, and not about to be.
    pub fn replicas_down(&self, set: &Key) -> BTreeSet<u32> {
        let down = self.state.cluster.pods_owned_by(set).iter().filter(|pod| !pod.terminating);
        down.filter(|pod| Readiness::of(pod) == Readiness::Unready)
            .filter_map(|pod| replacement::ordinal(pod))
            .collect()
    }
}
