//! How the writer queues notifications between views, and notes their delivery.

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::alerts::{Message, Plan, Step};
use crate::engine::settings::Receiver;
use crate::store::outbox;
use crate::store::write::writer::Writer;

impl Writer {
    /// The views come from a cluster, not from files, so unlisted nodes or pods count as a lost connection.
    pub fn expect_whole_views(&mut self) {
        self.notifying.is_live = true;
    }

    /// When the passing of time alone may next queue a notification.
    pub fn next_notification(&self) -> Option<Timestamp> {
        self.notifying.next
    }

    /// Queues what is due if the last view still holds.
    pub async fn notify(&mut self, now: Timestamp) -> Result<()> {
        let (head, notifying, cluster) = (self.record.head().clone(), self.notifying.clone(), self.cluster.clone());
        let plan = tokio::task::spawn_blocking(move || {
            notifying.plan(Step { before: &head.view, view: &head.view, entries: &[] }, &head, cluster.as_deref(), now)
        });
        self.commit(None, Some(plan.await?)).await
    }

    /// Queues what is due while there is no view.
    pub async fn notify_blind(&mut self, why: &str, receivers: &[Receiver], now: Timestamp) -> Result<()> {
        let plan = self.notifying.plan_disconnected(why, receivers, self.cluster.as_deref(), now);
        self.commit(None, Some(plan)).await
    }

    /// For each webhook that asks for checkpoints.
    pub async fn queue_checkpoint(&mut self, checkpoint: &str, receivers: &[Receiver], now: Timestamp) -> Result<()> {
        let message = Message::checkpoint(checkpoint, self.cluster.as_deref(), now);
        let webhooks = receivers.iter().filter(|receiver| receiver.wants_checkpoints());
        let messages = webhooks.map(|receiver| (receiver.name.clone(), message.clone())).collect();
        let (log, next) = ((*self.notifying.log).clone(), self.notifying.next);
        self.commit(None, Some(Plan { log, messages, next, ..Plan::default() })).await
    }

    pub async fn mark_delivered(&mut self, number: i64) -> Result<()> {
        self.seat.iter_mut().for_each(|seat| seat.delivered.push(number));
        let mut transaction = self.connection.begin().await?;
        outbox::remove(&mut transaction, number).await?;
        let waiting = outbox::count(&mut transaction).await?;
        transaction.commit().await?;
        self.seat.iter_mut().for_each(|seat| _ = seat.delivered.pop());
        self.record.outbox.send_if_modified(|outbox| {
            outbox.waiting = waiting;
            false
        });
        Ok(())
    }
}
