//! Keeps the tables of resilience, capacity and policy moves up to date in the background, so that no page ever works them out.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::publish::Published;
use super::throttle;
use crate::engine::analysis::View;
use crate::engine::plan::capacity::Capacity;
use crate::engine::plan::policy_moves::PolicyMoves;
use crate::engine::plan::resilience::Resilience;

const MIN_PAUSE: Duration = Duration::from_millis(500);
/// How long a request waits for the first table, which a small cluster has at once.
const FIRST_TABLE_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_WAIT_FOR_DRAINS: Duration = Duration::from_mins(1);

pub struct Table<T> {
    pub result: T,
    pub cost: Duration,
    view: Weak<View>,
}

impl<T> Table<T> {
    /// Whether the cluster has changed since.
    pub fn is_behind(&self, present: &Arc<View>) -> bool {
        !std::ptr::eq(self.view.as_ptr(), Arc::as_ptr(present))
    }
}

pub struct Tables<T>(watch::Receiver<Progress<T>>);

enum Progress<T> {
    NotStarted,
    /// The first table has been in the works since then.
    Started(Instant),
    Done(Arc<Table<T>>),
}

impl<T> Clone for Tables<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// How a table is worked out.
struct Work<F> {
    name: &'static str,
    /// It may take one part in this many of a core's time.
    share: u32,
    run: F,
}

impl Tables<Resilience> {
    pub(super) fn of_resilience(published: Arc<Published>) -> Self {
        Self::start(
            published,
            async {},
            Work { name: "resilience", share: 30, run: |view: &Arc<View>| view.resilience() },
        )
    }
}

impl Tables<Capacity> {
    pub(super) fn of_capacity(published: Arc<Published>, resilience: Tables<Resilience>) -> Self {
        let first_drains = resilience.clone();
        let run = move |view: &Arc<View>| match resilience.latest().filter(|table| !table.is_behind(view)) {
            Some(drains) => view.capacity(&drains.result),
            None => view.capacity(&view.drains()?),
        };
        // Its first waits for those drains, so that they are not simulated twice and a core stays free for requests.
        let after = async move { _ = first_drains.by(Instant::now() + MAX_WAIT_FOR_DRAINS).await };
        Self::start(published, after, Work { name: "capacity", share: 75, run })
    }
}

impl Tables<PolicyMoves> {
    pub(super) fn of_policy_moves(published: Arc<Published>) -> Self {
        Self::start(
            published,
            async {},
            Work { name: "policy moves", share: 75, run: |view: &Arc<View>| Some(view.policy_moves()) },
        )
    }
}

impl<T: Send + Sync + 'static> Tables<T> {
    /// The work ends when the last handle is dropped.
    fn start(
        published: Arc<Published>,
        after: impl Future<Output = ()> + Send + 'static,
        work: Work<impl Fn(&Arc<View>) -> Option<T> + Clone + Send + 'static>,
    ) -> Self {
        let (sender, receiver) = watch::channel(Progress::NotStarted);
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                () = follow(&published, &sender, after, work) => {}
            }
        });
        Self(receiver)
    }

    pub fn latest(&self) -> Option<Arc<Table<T>>> {
        if let Progress::Done(table) = &*self.0.borrow() { Some(table.clone()) } else { None }
    }

    /// The latest, waiting a little for the first.
    pub async fn soon(&self) -> Option<Arc<Table<T>>> {
        self.by(Instant::now() + FIRST_TABLE_TIMEOUT).await
    }

    /// The latest, waiting for the first only if that takes no longer than this in all.
    pub async fn if_quick(&self, limit: Duration) -> Option<Arc<Table<T>>> {
        let started = if let Progress::Started(since) = *self.0.borrow() { since } else { Instant::now() };
        self.by(started + limit).await
    }

    async fn by(&self, deadline: Instant) -> Option<Arc<Table<T>>> {
        timeout_at(deadline, self.0.clone().wait_for(|progress| matches!(progress, Progress::Done(_)))).await.ok();
        self.latest()
    }
}

async fn follow<T: Send + 'static>(
    published: &Published,
    tables: &watch::Sender<Progress<T>>,
    after: impl Future<Output = ()>,
    Work { name, share, run }: Work<impl Fn(&Arc<View>) -> Option<T> + Clone + Send + 'static>,
) {
    let (mut changes, mut last, mut after) = (published.changes(), Weak::new(), Some(after));
    loop {
        changes.mark_unchanged();
        let is_due = |view: Arc<View>| view.cluster.is_some() && !last.ptr_eq(&Arc::downgrade(&view));
        if !is_due(published.view()) {
            let Ok(()) = changes.changed().await else { return };
            continue;
        }
        if let Some(after) = after.take() {
            tables.send_replace(Progress::Started(Instant::now()));
            after.await;
        }
        let permit = throttle::RESILIENCE.acquire().await;
        let (view, started) = (published.view(), Instant::now());
        last = Arc::downgrade(&view);
        // On a thread of its own, since the runtime would wait for one of its blocking threads at shutdown.
        let ((sender, result), run) = (oneshot::channel(), run.clone());
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || _ = sender.send(run(&view)));
        match (thread, result.await) {
            (Ok(_), Ok(Some(result))) => {
                tables
                    .send_replace(Progress::Done(Table { result, cost: started.elapsed(), view: last.clone() }.into()));
            }
            _ => tracing::error!("the {name} table could not be worked out; the last one stands"),
        }
        drop(permit);
        sleep((started.elapsed() * (share - 1)).max(MIN_PAUSE)).await;
    }
}
