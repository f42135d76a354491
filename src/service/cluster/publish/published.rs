//! What requests read: the view, the status, and a version that follows both.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::status::Status;
use crate::engine::analysis::View;
use crate::engine::history::changed_findings;

pub struct Published {
    current: Mutex<(Arc<View>, Status)>,
    version: watch::Sender<u64>,
    /// The last version that had more than pods coming and going.
    notable_version: AtomicU64,
}

impl Published {
    pub fn new(view: Arc<View>, status: Status) -> Arc<Self> {
        // Starting from the clock keeps a browser from taking one run's version for another's.
        let first = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        Arc::new(Self {
            current: Mutex::new((view, status)),
            version: watch::Sender::new(first),
            notable_version: first.into(),
        })
    }

    fn current(&self) -> MutexGuard<'_, (Arc<View>, Status)> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn view(&self) -> Arc<View> {
        self.current().0.clone()
    }

    pub fn status(&self) -> Status {
        self.current().1.clone()
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    /// Tells the pages that they are out of date.
    pub fn announce(&self) {
        self.advance(true);
    }

    fn advance(&self, is_notable: bool) {
        self.version.send_modify(|version| {
            *version += 1;
            is_notable.then(|| self.notable_version.store(*version, Ordering::Relaxed));
        });
    }

    /// The last notable version, and the present one.
    pub fn versions(&self) -> [u64; 2] {
        let version = self.version.borrow();
        [self.notable_version.load(Ordering::Relaxed), *version]
    }

    /// Changes what pages show of the status.
    pub fn report(&self, change: impl FnOnce(&mut Status)) {
        let status = &mut self.current().1;
        let before = status.clone();
        change(status);
        if *status != before {
            self.announce();
        }
    }

    /// Changes counters and times, for which no page is drawn again.
    pub fn count(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.current().1);
    }

    pub fn set_view(&self, view: Arc<View>, change: impl FnOnce(&mut Status)) {
        let mut current = self.current();
        let (replaced, before) = (std::mem::replace(&mut current.0, view.clone()), current.1.clone());
        change(&mut current.1);
        let has_new_status = current.1 != before;
        drop(current);
        self.advance(has_new_status || !only_pods_differ(&replaced, &view));
        // Freeing a large view takes a while, so not under the lock.
        drop(replaced);
    }
}

fn only_pods_differ(before: &View, after: &View) -> bool {
    Arc::ptr_eq(&before.nodes, &after.nodes)
        && Arc::ptr_eq(&before.settings, &after.settings)
        && changed_findings(before, after)
            .all(|[old, new]| old.len() == new.len() && old.iter().zip(new).all(|(old, new)| old.is_unchanged(new)))
}
