//! The pods that are Pending already. They compete for nodes, and their own result is not the scenario's doing.

use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::changes::Changed;
use super::snapshot::{NextPod, Snapshot};
use super::waiting::Failure;
use crate::engine::model::{Key, Pod};
use crate::engine::scheduler::Filter;

/// Those that the changes leave alone.
pub struct Backlog {
    /// Each of one spec, the highest priority first, as the scheduler takes them.
    pub groups: Vec<Vec<Arc<Pod>>>,
    /// Without and with the groups that only freed resources could help.
    contenders: [Option<Rc<[Contender]>>; 2],
}

/// A group of the backlog that could get a node.
#[derive(Clone)]
pub struct Contender {
    pub group: usize,
    pub next: Rc<NextPod>,
    /// `None` until it is known to fit nowhere.
    pub failure: Option<Failure>,
}

impl Backlog {
    pub fn new(changed: &Changed, pending: &[Arc<Pod>]) -> Self {
        let of_rollouts = changed
            .rollouts
            .iter()
            .flat_map(|plan| plan.old.iter().chain(&plan.current).chain(plan.deleted.iter().map(|(pod, _)| pod)));
        let handled = of_rollouts.chain(&changed.retried).chain(&changed.deleted).filter(|pod| pod.node.is_none());
        let handled: FxHashSet<&Key> = handled.map(|pod| &pod.key).chain(changed.recreated.keys()).collect();
        let (mut groups, mut numbers) = (Vec::<Vec<Arc<Pod>>>::new(), FxHashMap::default());
        for pod in pending.iter().filter(|pod| pod.is_waiting() && !handled.contains(&pod.key)) {
            let spec = (pod.key.namespace.address(), &pod.template, pod.nominated.is_some());
            let number = *numbers.entry(spec).or_insert(groups.len());
            groups.resize_with(groups.len().max(number + 1), Vec::new);
            groups[number].push(pod.clone());
        }
        groups.sort_by_key(|pods| Reverse(pods[0].template.needs.priority()));
        Self { groups, contenders: [None, None] }
    }
}

/// To be asked before any pod has moved. It is worked out once for all the simulations on a snapshot.
pub fn contenders(snapshot: &mut Snapshot, may_free_resources: bool) -> Rc<[Contender]> {
    let which = usize::from(may_free_resources);
    snapshot.backlog.contenders[which].clone().unwrap_or_else(|| {
        let groups = 0..snapshot.backlog.groups.len();
        let all = groups.filter_map(|group| contender(snapshot, group, may_free_resources)).collect();
        snapshot.backlog.contenders[which].insert(all).clone()
    })
}

fn contender(snapshot: &mut Snapshot, group: usize, may_free_resources: bool) -> Option<Contender> {
    let pod = snapshot.backlog.groups[group][0].clone();
    if pod.nominated.is_some() {
        return Some(Contender { group, next: snapshot.existing(&pod), failure: None });
    }
    let info = snapshot.describe(&pod).info.clone();
    let is_too_large = info.demands.iter().any(|(column, amount)| snapshot.cache.columns[*column].largest < *amount);
    let next = (may_free_resources || !is_too_large).then(|| snapshot.existing(&pod))?;
    let filter = Filter::new(&snapshot.cache, &next.queued);
    let with_resources = filter.with_resources();
    let hint = with_resources.ones().any(|node| filter.has_resources(node)).then(|| filter.hint()).flatten();
    let fits = filter.shortlist(with_resources).ones().any(|node| filter.allows(node));
    let could_fit = fits || may_free_resources || hint.is_some();
    let failure = (!fits).then(|| Failure { opened: 0, hint: hint.map(Rc::new) });
    could_fit.then(|| Contender { group, next: next.clone(), failure })
}
