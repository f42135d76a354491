//! Alertmanager keeps alerts only in memory, and a replica may miss a request, so every alert is sent repeatedly.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::time::Instant;

use super::alertmanager::{LIFETIME, alert};
use super::links::Links;
use crate::engine::alerts::{Message, Notice};
use crate::engine::model::{Labels, Text};

const INTERVAL: Duration = Duration::from_secs(30);
/// When an alert's text has changed, or a replica is behind.
const SHORT_INTERVAL: Duration = Duration::from_secs(4);
const RESOLVED_REPEATED_FOR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub struct Repeats {
    /// A replica missed the last request.
    pub is_lagging: bool,
    /// When, and at which version of the outbox.
    last_sent: Option<(Instant, u64)>,
    /// By what tells alerts apart, with when each was resolved.
    resolved: BTreeMap<(Text, Text, Labels), (Notice, Timestamp)>,
    role: Role,
}

/// The contexts of one cluster differ in the label `cluster`, so only the first working context has alerts firing.
#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Active,
    /// On standby, with alerts that may still be firing.
    Withdrawing,
    Standby,
}

impl Repeats {
    pub fn set_standby(&mut self, is_standby: bool) {
        if is_standby == (self.role == Role::Active) {
            (self.role, self.last_sent) = (if is_standby { Role::Withdrawing } else { Role::Active }, None);
        }
    }

    pub fn withdraw_on_standby(&self, notices: &mut Vec<Notice>) {
        match self.role {
            Role::Active => {}
            Role::Withdrawing => (notices.iter_mut().filter(|notice| notice.is_about_findings()))
                .for_each(|notice| *notice = notice.resolution()),
            Role::Standby => notices.retain(|notice| !notice.is_about_findings()),
        }
    }

    pub fn is_due(&self, version: u64) -> bool {
        self.last_sent.is_none_or(|(time, sent_version)| {
            time.elapsed() >= if self.is_lagging || version != sent_version { SHORT_INTERVAL } else { INTERVAL }
        })
    }

    /// Takes each message that has been delivered.
    pub fn note(&mut self, message: &Message) {
        for notice in &message.notices {
            match notice.is_firing() {
                true => self.resolved.remove(&identity(notice)),
                false => self.resolved.insert(identity(notice), (notice.clone(), message.time)),
            };
        }
    }

    pub fn alerts(&mut self, mut open: Vec<Notice>, receiver: &str, links: &Links) -> Vec<Value> {
        self.withdraw_on_standby(&mut open);
        open.iter().for_each(|notice| _ = self.resolved.remove(&identity(notice)));
        let (now, resolved) = (Timestamp::now(), self.resolved.values().map(|(notice, time)| (notice, *time)));
        let all = resolved.chain(open.iter().map(|notice| (notice, now)));
        all.map(|(notice, time)| alert(notice, receiver, time, now, links)).collect()
    }

    /// A resolution is repeated until every replica has it, or its alert has expired.
    pub fn mark_sent(&mut self, version: u64) {
        self.last_sent = Some((Instant::now(), version));
        if self.role == Role::Withdrawing && !self.is_lagging {
            self.role = Role::Standby;
        }
        let (now, kept_for) = (Timestamp::now(), if self.is_lagging { LIFETIME } else { RESOLVED_REPEATED_FOR });
        self.resolved.retain(|_, (_, time)| now.duration_since(*time) < kept_for);
    }
}

fn identity(notice: &Notice) -> (Text, Text, Labels) {
    (notice.cause.clone(), notice.code.clone(), notice.labels.clone())
}
