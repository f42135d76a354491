//! The writer's side of notifications: it asks the planner what to queue, and knows when to ask again.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::alerts::{NotificationLog, Plan, PlanInput, Step, unlisted_essentials};
use crate::engine::analysis::View;
use crate::engine::settings::Receiver;
use crate::store::db::Transaction;
use crate::store::read::entries;
use crate::store::read::record::Head;

/// In a flood, only this many causes are looked up in the history.
const MOST_TRACED: usize = 500;

#[derive(Clone, Default)]
pub struct Notifying {
    /// What the table `announced` holds.
    pub log: Arc<NotificationLog>,
    pub next: Option<Timestamp>,
    /// Saved files may lack nodes or pods, and that is no lost connection.
    pub is_live: bool,
}

impl Notifying {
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

    pub fn is_changed_by(&self, plan: &Plan) -> bool {
        !plan.messages.is_empty() || plan.log.changes_since(&self.log).next().is_some()
    }
}

/// Names the change behind each cause as the pages do. A notification is still worth sending without it.
pub async fn trace(plan: &mut Plan, transaction: &mut Transaction, view: &View) {
    let mut triggers = BTreeMap::new();
    for (cause, lead) in plan.leads.iter().take(MOST_TRACED) {
        let opening = entries::opening(transaction, view, lead).await.ok().flatten();
        triggers.extend(opening.and_then(|entry| Some((cause.clone(), (entry.detail.trigger?, entry.actor)))));
    }
    plan.credit(&triggers);
}
