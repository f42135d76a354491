//! When a pod that has found no node is worth trying again. On a full cluster thousands wait, and most changes help none.

use std::rc::Rc;

use super::preemption::may_have_victims;
use super::run::Run;
use crate::engine::scheduler::{NodeState, PodInfo, QueuedPod, QueueingHint};

/// With more opened nodes than this, trying them all at once is quicker.
const MAX_OPENED: usize = 64;

/// The last time that pods of one spec found no node.
#[derive(Clone)]
pub struct Failure {
    /// How many nodes had been opened by then.
    pub opened: usize,
    /// Set if some node refused them only for other nodes' pods.
    pub hint: Option<Rc<QueueingHint>>,
}

impl Failure {
    /// The nodes that may have changed their answer since, leaving out the first `tried` that were opened. `None` if any
    /// may have. The pod may preempt those below the priority `preempts`.
    pub fn nodes_to_retry(
        &self,
        run: &Run,
        tried: usize,
        pod: &QueuedPod,
        preempts: Option<i32>,
    ) -> Option<Vec<usize>> {
        let (cache, opened) = (&run.snapshot.cache, &run.opened[self.opened.max(tried)..]);
        let may_fit = |node: &usize| {
            pod.may_use(&cache.nodes.all()[*node])
                && self.hint.as_ref().is_none_or(|hint| !hint.rules_out(cache, *node))
                && (cache.shortage(&pod.info, *node).is_none() || may_have_victims(run, *node, preempts))
        };
        let is_known = opened.len() <= MAX_OPENED && self.hint.as_ref().is_none_or(|hint| hint.holds(cache));
        is_known.then(|| opened.iter().copied().filter(may_fit).collect())
    }
}

/// What the least demanding of some waiting pods would need, which mostly saves looking at any of them.
#[derive(Default)]
pub struct LeastNeeds {
    /// By column. `None` while no pod has waited.
    demands: Option<Vec<(usize, i64)>>,
    preempts: Option<i32>,
    has_hints: bool,
    /// They have all been tried on this many opened nodes, and at this moment of the cache.
    pub tried: (usize, Option<usize>),
}

impl LeastNeeds {
    pub fn include(&mut self, pod: &PodInfo, preempts: Option<i32>, failure: Option<&Failure>) {
        self.demands.get_or_insert_with(|| pod.own_demands().collect()).retain_mut(|(column, least)| {
            let own = pod.own_demands().find(|(own, _)| own == column);
            own.inspect(|(_, amount)| *least = *amount.min(least)).is_some()
        });
        self.preempts = self.preempts.max(preempts);
        self.has_hints |= failure.is_some_and(|failure| failure.hint.is_some());
    }

    pub fn may_be_met(&self, run: &Run) -> bool {
        let (cache, (opened, moment)) = (&run.snapshot.cache, self.tried);
        let Some(demands) = &self.demands else { return false };
        let suits = |node: &usize| {
            !matches!(cache.nodes.all()[*node].state, NodeState::Down | NodeState::Gone)
                && (demands.iter().all(|(column, amount)| cache.columns[*column].free[*node] >= *amount)
                    || may_have_victims(run, *node, self.preempts))
        };
        moment.is_none() || self.has_hints && moment != Some(cache.mark()) || run.opened[opened..].iter().any(suits)
    }
}

/// What to set `LeastNeeds::tried` to, after trying the pods from this moment on.
pub fn now(run: &Run) -> (usize, Option<usize>) {
    (run.opened.len(), Some(run.snapshot.cache.mark()))
}
