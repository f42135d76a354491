//! Finds out in which namespaces a user may list pods, with few SubjectAccessReviews.
//!
//! Kubernetes cannot list a user's namespaces, so each is a review of its own. A namespace is asked about only when a
//! request needs it, and the answer is kept for the user, whichever token they come with.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use crate::engine::model::Text;

/// How long a revoked right can last. `docs/reference/teams.md` states it.
const ANSWER_TTL: Duration = Duration::from_secs(10);
/// How many refused namespaces are asked about again in each `ANSWER_TTL`, to notice a new right.
const RECHECKS: usize = 50;
/// So that a hanging API server holds up few requests.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_REVIEWS: usize = 32;
/// A request can name any namespace, so the refusals that are kept need a bound.
const MAX_NAMESPACES: usize = 50_000;

/// The namespaces that a request needs an answer for.
pub enum Needed {
    /// It names them.
    Named(Vec<Text>),
    /// It lists across all of these.
    Among(BTreeSet<Text>),
}

#[derive(Clone, Copy)]
struct Answer {
    is_allowed: bool,
    time: Instant,
}

#[derive(Default)]
struct State {
    answers: HashMap<Text, Answer>,
    rechecked: Option<Instant>,
    failed: Option<Instant>,
}

/// The answers for one user.
pub struct NamespaceRights {
    state: Mutex<State>,
    /// Held during a round of reviews, so that a page's requests share it.
    asking: tokio::sync::Mutex<()>,
    /// While the API server cannot be asked, its last yes holds for this long.
    grace: Duration,
}

impl NamespaceRights {
    pub fn new(grace: Duration) -> Self {
        Self { state: Mutex::default(), asking: tokio::sync::Mutex::default(), grace }
    }

    /// Every namespace that is known to be allowed, once `needed` has been asked about. `None` when that cannot be done.
    ///
    /// Each answer is kept as it comes, so if the request times out, the next one goes on from there.
    pub async fn allowed<F: Future<Output = Option<bool>>>(
        &self,
        needed: &Needed,
        now: Instant,
        review: impl Fn(Text) -> F,
    ) -> Option<Arc<BTreeSet<Text>>> {
        let _asking = self.asking.lock().await;
        let due = self.state().due(needed, now);
        let ask = |namespace: Text| {
            let answer = review(namespace.clone());
            async move { (namespace, answer.await) }
        };
        let mut answers = stream::iter(due).map(ask).buffer_unordered(MAX_CONCURRENT_REVIEWS);
        while let Some((namespace, is_allowed)) = answers.next().await {
            let mut state = self.state();
            let Some(is_allowed) = is_allowed else {
                state.failed = Some(now);
                break;
            };
            state.failed = None;
            if is_allowed || state.answers.len() < MAX_NAMESPACES {
                state.answers.insert(namespace, Answer { is_allowed, time: now });
            } else {
                state.answers.clear();
            }
        }
        let state = self.state();
        let allowed = || state.answers.iter().filter(|(_, answer)| answer.is_allowed);
        let lasts = self.grace.max(ANSWER_TTL);
        let is_complete = needed.iter().all(|namespace| state.answers.contains_key(namespace))
            && allowed().all(|(_, answer)| now.duration_since(answer.time) < lasts);
        is_complete.then(|| Arc::new(allowed().map(|(namespace, _)| namespace.clone()).collect()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Needed {
    fn iter(&self) -> Box<dyn Iterator<Item = &Text> + '_> {
        match self {
            Self::Named(names) => Box::new(names.iter()),
            Self::Among(names) => Box::new(names.iter()),
        }
    }
}

impl State {
    fn due(&mut self, needed: &Needed, now: Instant) -> Vec<Text> {
        let is_old = |time: Instant| now.duration_since(time) >= ANSWER_TTL;
        if self.failed.is_some_and(|failed| now.duration_since(failed) < RETRY_INTERVAL) {
            return Vec::new();
        }
        let expiring = self.answers.iter().filter(|(_, answer)| answer.is_allowed && is_old(answer.time));
        let unasked = needed.iter().filter(|namespace| !self.answers.contains_key(*namespace));
        let mut due: Vec<Text> = expiring.map(|(namespace, _)| namespace).chain(unasked).cloned().collect();
        let refused = needed.iter().filter_map(|namespace| {
            let answer = self.answers.get(namespace).filter(|answer| !answer.is_allowed && is_old(answer.time))?;
            Some((answer.time, namespace.clone()))
        });
        let mut refused: Vec<_> = refused.collect();
        if matches!(needed, Needed::Among(_)) && !refused.is_empty() {
            refused.sort();
            refused.truncate(if self.rechecked.is_none_or(is_old) { RECHECKS } else { 0 });
            self.rechecked = if refused.is_empty() { self.rechecked } else { Some(now) };
        }
        due.extend(refused.into_iter().map(|(_, namespace)| namespace));
        due
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    struct Cluster {
        rights: NamespaceRights,
        start: Instant,
    }

    impl Cluster {
        fn new() -> Self {
            Self { rights: NamespaceRights::new(Duration::from_secs(3600)), start: Instant::now() }
        }

        /// The allowed namespaces and the number of reviews. With no `granted`, the API server is down.
        async fn ask(&self, second: u64, needed: &Needed, granted: Option<&[&str]>) -> (Option<String>, usize) {
            let reviews = Cell::new(0);
            let review = |namespace: Text| {
                reviews.set(reviews.get() + 1);
                async move { Some(granted?.contains(&&*namespace)) }
            };
            let allowed = self.rights.allowed(needed, self.start + Duration::from_secs(second), review).await;
            (allowed.map(|names| Vec::from_iter(names.iter().map(Text::as_str)).join(" ")), reviews.get())
        }
    }

    fn all() -> Needed {
        Needed::Among((0..5000).map(|number| format!("n{number}").into()).collect())
    }

    fn named(name: &str) -> Needed {
        Needed::Named(vec![name.into()])
    }

    #[tokio::test]
    async fn only_the_first_list_asks_about_every_namespace() {
        let (cluster, granted) = (Cluster::new(), Some(&["n7"][..]));
        assert_eq!(cluster.ask(0, &named("n7"), granted).await, (Some("n7".into()), 1));
        assert_eq!(cluster.ask(1, &all(), granted).await, (Some("n7".into()), 4999));
        assert_eq!(cluster.ask(2, &all(), granted).await.1, 0);
        assert_eq!(cluster.ask(600, &all(), granted).await.1, 1 + RECHECKS);
        assert_eq!(cluster.ask(601, &all(), granted).await.1, 0);
    }

    #[tokio::test]
    async fn a_revoked_right_ends_in_time_and_a_new_one_is_found() {
        let cluster = Cluster::new();
        cluster.ask(0, &all(), Some(&["n7"])).await;
        let granted = Some(&["n998", "n999"][..]);
        assert_eq!(cluster.ask(10, &all(), granted).await.0.unwrap(), "");
        assert_eq!(cluster.ask(11, &named("n998"), granted).await.0.unwrap(), "n998");
        for round in 2..=100 {
            cluster.ask(round * 10, &all(), granted).await;
        }
        assert_eq!(cluster.ask(1001, &all(), granted).await.0.unwrap(), "n998 n999");
    }

    #[tokio::test]
    async fn in_an_outage_a_right_holds_for_the_grace_and_nothing_is_guessed() {
        let cluster = Cluster::new();
        cluster.ask(0, &named("n7"), Some(&["n7"])).await;
        assert_eq!(cluster.ask(60, &named("n7"), None).await, (Some("n7".into()), 1));
        assert_eq!(cluster.ask(61, &named("n7"), None).await, (Some("n7".into()), 0));
        assert_eq!(cluster.ask(62, &all(), None).await.0, None);
        assert_eq!(cluster.ask(3600, &named("n7"), None).await.0, None);
    }
}
