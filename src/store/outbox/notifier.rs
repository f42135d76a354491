//! The writer's side of notifications: it asks the planner what to queue, and knows when to ask again.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::alerts::{Message, NoticeType, NotificationLog, Plan, PlanInput, Step, unlisted_essentials};
use crate::engine::analysis::View;
use crate::engine::settings::Receiver;
use crate::store::db::Transaction;
use crate::store::read::entries;
use crate::store::read::record::Head;

/// In a flood, only this many causes are looked up in the history.
const MAX_TRACED: usize = 500;

#[derive(Clone, Default)]
pub struct Notifier {
    /// What the table `announced` holds.
    log: Arc<NotificationLog>,
    next: Option<Timestamp>,
    /// Saved files may lack nodes or pods, and that is no lost connection.
    pub is_live: bool,
}

impl Notifier {
    /// `head` is the record after the step.
    pub fn plan(&self, step: Step, head: &Head, cluster: Option<&str>, time: Timestamp) -> Plan {
        let unlisted = unlisted_essentials(step.view).filter(|_| self.is_live);
        let (receivers, acknowledgements) = (&step.view.settings.notify, &head.acknowledgements);
        let input = PlanInput {
            time,
            receivers,
            acknowledgements,
            cluster,
            disconnected: unlisted.as_deref(),
            step: Some(step),
        };
        Plan::new(&self.log, input)
    }

    pub fn plan_disconnected(&self, why: &str, receivers: &[Receiver], cluster: Option<&str>, time: Timestamp) -> Plan {
        let acknowledgements = &Default::default();
        Plan::new(
            &self.log,
            PlanInput { time, receivers, acknowledgements, cluster, disconnected: Some(why), step: None },
        )
    }

    /// For each webhook that asks for checkpoints.
    pub fn plan_checkpoint(
        &self,
        checkpoint: &str,
        receivers: &[Receiver],
        cluster: Option<&str>,
        time: Timestamp,
    ) -> Plan {
        let message = Message::checkpoint(checkpoint, cluster, time);
        let webhooks = receivers.iter().filter(|receiver| receiver.wants_checkpoints());
        let messages = webhooks.map(|receiver| (receiver.name.clone(), message.clone())).collect();
        Plan { log: (*self.log).clone(), messages, next: self.next, ..Plan::default() }
    }

    /// When the passing of time alone may next queue a notification.
    pub fn next(&self) -> Option<Timestamp> {
        self.next
    }

    pub async fn restore(&mut self, transaction: &mut Transaction) -> Result<()> {
        (self.log, self.next) = (super::read_log(transaction).await?.into(), None);
        Ok(())
    }

    pub async fn store(&self, transaction: &mut Transaction, plan: &mut Plan, view: &View) -> Result<()> {
        trace(plan, transaction, view).await;
        super::write(transaction, &self.log, plan).await
    }

    /// Once the plan's transaction is committed.
    pub fn adopt(&mut self, plan: Plan) {
        (self.log, self.next) = (plan.log.into(), plan.next);
    }

    pub fn is_changed_by(&self, plan: &Plan) -> bool {
        !plan.messages.is_empty() || plan.log.changes_since(&self.log).next().is_some()
    }
}

/// Names the change behind each cause as the pages do. A notification is still worth sending without it.
async fn trace(plan: &mut Plan, transaction: &mut Transaction, view: &View) {
    let mut triggers = BTreeMap::new();
    for (cause, lead) in plan.leads.iter().take(MAX_TRACED) {
        let opening = entries::opening(transaction, view, lead).await.ok().flatten();
        triggers.extend(opening.and_then(|entry| Some((cause.clone(), (entry.detail.trigger?, entry.actor)))));
    }
    plan.credit(&triggers);
    let notices = plan.messages.iter_mut().flat_map(|(_, message)| &mut message.notices);
    for notice in notices.filter(|it| it.kind == NoticeType::Resolved && it.remains.is_none()).take(MAX_TRACED) {
        let Some(subject) = notice.subjects.first().and_then(|subject| subject.parse().ok()) else { continue };
        let resolved = entries::resolution(transaction, subject, &notice.cause).await.ok().flatten();
        resolved.into_iter().for_each(|entry| notice.credit_resolution(entry));
    }
}
