//! Keeps the resilience table up to date in the background, so that no request ever works it out.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::publish::Published;
use super::throttle;
use crate::engine::analysis::View;
use crate::engine::plan::resilience::Resilience;

/// It may take one part in this many of a core's time.
const SHARE: u32 = 20;
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// How long a request waits for the first table, which a small cluster has at once.
const FIRST_TABLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Table {
    pub resilience: Resilience,
    pub cost: Duration,
    view: Weak<View>,
}

impl Table {
    /// Whether the cluster has changed since.
    pub fn is_behind(&self, present: &Arc<View>) -> bool {
        !std::ptr::eq(self.view.as_ptr(), Arc::as_ptr(present))
    }
}

#[derive(Clone)]
pub struct Tables(watch::Receiver<Option<Arc<Table>>>);

impl Tables {
    /// The work ends when the last handle is dropped.
    pub(super) fn start(published: Arc<Published>) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                () = follow(&published, &sender) => {}
            }
        });
        Self(receiver)
    }

    pub fn latest(&self) -> Option<Arc<Table>> {
        self.0.borrow().clone()
    }

    /// The latest, waiting a little for the first.
    pub async fn soon(&self) -> Option<Arc<Table>> {
        timeout(FIRST_TABLE_TIMEOUT, self.0.clone().wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}

async fn follow(published: &Published, tables: &watch::Sender<Option<Arc<Table>>>) {
    let (mut changes, mut last) = (published.changes(), Weak::new());
    loop {
        changes.mark_unchanged();
        let is_due = |view: Arc<View>| view.cluster.is_some() && !last.ptr_eq(&Arc::downgrade(&view));
        if !is_due(published.view()) {
            let Ok(()) = changes.changed().await else { return };
            continue;
        }
        let permit = throttle::RESILIENCE.acquire().await;
        let (view, started) = (published.view(), Instant::now());
        last = Arc::downgrade(&view);
        // On a thread of its own, since the runtime would wait for one of its blocking threads at shutdown.
        let (sender, result) = oneshot::channel();
        let thread =
            std::thread::Builder::new().name("resilience".to_owned()).spawn(move || _ = sender.send(view.resilience()));
        match (thread, result.await) {
            (Ok(_), Ok(Some(resilience))) => {
                tables.send_replace(Some(Table { resilience, cost: started.elapsed(), view: last.clone() }.into()));
            }
            _ => tracing::error!("the resilience table could not be worked out; the last one stands"),
        }
        drop(permit);
        sleep((started.elapsed() * (SHARE - 1)).max(MIN_PAUSE)).await;
    }
}
