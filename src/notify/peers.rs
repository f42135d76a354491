//! Several kubeconfig contexts can name one cluster. Each plans its own notifications, and they share what they have
//! delivered, so that a cause is sent once and is still sent when some of the contexts are down.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use crate::engine::alerts::{Message, Notice, NoticeType};
use crate::engine::model::{Severity, Text};

/// How long to wait at the start for earlier contexts to say which cluster they are.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(10);
const RESOLVED_RETENTION: SignedDuration = SignedDuration::from_hours(24);

/// One context's handle on the state that all share.
#[derive(Clone)]
pub struct Peer {
    index: usize,
    shared: watch::Sender<Shared>,
}

struct Shared {
    contexts: Vec<Context>,
    /// The latest, by the cluster's uid, the receiver and the cause.
    deliveries: BTreeMap<(Option<Text>, Text, Text), Delivery>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Context {
    pub uid: Option<Text>,
    pub is_disconnected: bool,
    pub cannot_record: bool,
}

impl Context {
    fn is_down(&self) -> bool {
        self.is_disconnected || self.cannot_record
    }
}

struct Delivery {
    sender: usize,
    queued_at: Timestamp,
    content: Content,
    /// The contexts that have sent or skipped their own copy. For them, the same content again is a new event.
    settled_by: BTreeSet<usize>,
}

/// What is the same in every context's copy of a notice.
type Content = (NoticeType, Severity, Vec<Text>);

fn content(notice: &Notice) -> Content {
    (notice.kind, notice.severity, notice.new_namespaces.clone())
}

impl Peer {
    /// In order of precedence.
    pub fn group(count: usize) -> Vec<Self> {
        let contexts = vec![Context::default(); count];
        let shared = watch::Sender::new(Shared { contexts, deliveries: BTreeMap::new() });
        (0..count).map(|index| Self { index, shared: shared.clone() }).collect()
    }

    pub fn alone() -> Self {
        Self::group(1).remove(0)
    }

    pub fn update(&self, change: impl FnOnce(&mut Context)) {
        self.shared.send_modify(|shared| change(&mut shared.contexts[self.index]));
    }

    pub(super) async fn wait_until_identified(&self) {
        let is_known = |context: &Context| context.uid.is_some() || context.is_down();
        let mut shared = self.shared.subscribe();
        let known = shared.wait_for(|shared| self.index == 0 || shared.contexts[..=self.index].iter().all(is_known));
        tokio::time::timeout(IDENTIFY_TIMEOUT, known).await.ok();
    }

    /// Whether an earlier context for the same cluster is working.
    pub(super) fn is_standby(&self) -> bool {
        let contexts = &self.shared.borrow().contexts;
        let uid = &contexts[self.index].uid;
        uid.is_some() && contexts[..self.index].iter().any(|earlier| earlier.uid == *uid && !earlier.is_down())
    }

    /// Removes the notices that another context has delivered, or has overtaken with a later notice.
    pub(super) fn remove_duplicates(&self, receiver: &Text, message: &mut Message) {
        self.shared.send_if_modified(|shared| {
            message.notices.retain(|notice| {
                let key = (notice.cluster.clone(), receiver.clone(), notice.cause.clone());
                let Some(delivery) = shared.deliveries.get_mut(&key) else { return true };
                let is_copy = delivery.content == content(notice) && delivery.settled_by.insert(self.index);
                !is_copy && (delivery.sender == self.index || delivery.queued_at <= message.time)
            });
            false
        });
    }

    pub(super) fn note_delivery(&self, receiver: &Text, message: &Message) {
        self.shared.send_if_modified(|Shared { contexts, deliveries }| {
            for notice in message.notices.iter().filter(|notice| contexts.len() > 1 && notice.is_about_findings()) {
                let (sender, queued_at) = (self.index, message.time);
                let delivery = Delivery { sender, queued_at, content: content(notice), settled_by: [sender].into() };
                deliveries.insert((notice.cluster.clone(), receiver.clone(), notice.cause.clone()), delivery);
            }
            deliveries.retain(|_, Delivery { queued_at, content: (kind, ..), .. }| {
                *kind == NoticeType::Opened || message.time.duration_since(*queued_at) < RESOLVED_RETENTION
            });
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::alerts::tests::notice;

    #[test]
    fn each_event_is_sent_by_one_context_and_a_repeat_of_the_event_is_sent_again() {
        let (peers, receiver) = (Peer::group(2), Text::from("chat"));
        let sends = |peer: usize, second, notice: Notice| {
            let mut message =
                Message { time: Timestamp::from_second(second).unwrap(), is_initial: false, notices: vec![notice] };
            peers[peer].remove_duplicates(&receiver, &mut message);
            peers[peer].note_delivery(&receiver, &message);
            !message.notices.is_empty()
        };
        let spread = || Notice { new_namespaces: vec!["prod".into()], ..notice() };
        assert_eq!([sends(0, 1, notice()), sends(0, 10, spread())], [true; 2]);
        assert_eq!([sends(1, 2, notice()), sends(1, 11, spread())], [false; 2]);
        assert_eq!([sends(1, 20, spread()), sends(0, 90, spread())], [true, false]);
        assert_eq!([sends(1, 100, notice().resolution()), sends(0, 101, notice().resolution())], [true, false]);
    }
}
