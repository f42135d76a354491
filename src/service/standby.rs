//! The recorder's part in taking turns with other replicas, and the work that is done only in its turn.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::Instant;

use super::queue::Queue;
use super::recorder::Recorder;
use crate::store::{Leadership, Record};

const EVERY: Duration = Duration::from_secs(1);

impl Recorder {
    /// Says when to do so again. Fails if the record proves to be another cluster's.
    pub(super) async fn take_turn(&mut self, queue: &Queue) -> Result<Instant> {
        let (started, had_record) = (Instant::now(), self.writer.restored().is_some());
        if let Some(retry) = self.retry.filter(|retry| *retry > started) {
            return Ok(retry);
        }
        let leadership = self.writer.elect(self.latest.is_some(), self.clock.now().time).await;
        self.writer.check_identity()?;
        match leadership {
            Ok(Leadership::Leading { changed: false }) => {}
            Ok(Leadership::Leading { changed: true }) => {
                self.review = Some(Instant::now());
                self.published.announce();
            }
            Ok(Leadership::Acquired) => {
                self.edits = Default::default();
                tracing::info!("this replica now writes the record");
                self.published.report(|status| status.stands_by = false);
                self.recall(queue);
                self.retry = None;
                if let Some(why) = self.blind.clone() {
                    self.published.report(|status| status.write_failure = None);
                    self.interrupt(&why, why.clone()).await;
                }
            }
            Ok(Leadership::Following { changed }) => {
                if !self.published.status().stands_by {
                    tracing::info!("another replica writes the record; this one stands by");
                }
                self.retry = None;
                self.published.report(|status| {
                    (status.stands_by, status.write_failure) = (true, None);
                    status.receivers.clear();
                });
                if !had_record {
                    self.recall(queue);
                }
                if changed {
                    self.published.announce();
                }
            }
            Err(error) => self.fail(&error, Instant::now()),
        }
        Ok(Instant::now() + EVERY)
    }

    /// Has the engine go on from what the record remembers, such as since when each finding is open.
    fn recall(&mut self, queue: &Queue) {
        let restored = self.writer.restored();
        if restored.is_none() && !self.writer.is_leader() {
            return;
        }
        if let Some(view) = &restored {
            self.clock.go_on_from(view.time);
            self.published.restore(view.clone());
        }
        (self.recalled, self.latest) = (self.recalled + 1, None);
        queue.recall(self.recalled, restored);
    }
}

/// Starts `work` with each of the writer's turns, and drops it when that ends.
pub async fn in_each_turn<F: Future>(mut turns: watch::Receiver<Option<Record>>, work: impl Fn(Record) -> F) {
    loop {
        let record = turns.borrow_and_update().clone();
        let working = record.map(&work);
        let working = async {
            if let Some(working) = working {
                working.await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = working => {}
            changed = turns.changed() => if changed.is_err() { return },
        }
    }
}
