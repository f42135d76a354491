//! What requests read: the view, the status, and a version that follows both.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::status::Status;
use crate::engine::analysis::View;

pub struct Published {
    current: Mutex<(Arc<View>, Status)>,
    version: watch::Sender<u64>,
}

impl Published {
    pub fn new(view: Arc<View>, status: Status) -> Arc<Self> {
        // Starting from the clock keeps a browser from taking one run's version for another's.
        let version = watch::Sender::new(jiff::Timestamp::now().as_microsecond().unsigned_abs());
        Arc::new(Self { current: Mutex::new((view, status)), version })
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
        self.version.send_modify(|version| *version += 1);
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
        let replaced = std::mem::replace(&mut current.0, view);
        change(&mut current.1);
        drop(current);
        self.announce();
        // Freeing a large view takes a while, so not under the lock.
        drop(replaced);
    }
}
