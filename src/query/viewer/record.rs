//! The record, as one viewer may read it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::limited::LimitedView;
use super::redact::{HIDDEN, Namespaces, Redactor, Words};
use crate::engine::findings::Finding;
use crate::engine::history::{Actor, Detail, Entry, EntryType, FieldChange, Gap, Interruptions, Trigger};
use crate::engine::model::{Key, Kind};
use crate::query::Error;
use crate::service::Service;
use crate::store::{self, Filter, Timeline};

const GAP_CAUSE: &str = "the cluster could not be recorded";
const SERVICE_ACCOUNT: &str = "system:serviceaccount:";

/// The entries that are made from nothing but two versions of their own subject.
const SELF_CONTAINED: [EntryType; 5] = [
    EntryType::FirstSeen,
    EntryType::WorkloadAdded,
    EntryType::WorkloadRemoved,
    EntryType::ConstraintsChanged,
    EntryType::PlacementChanged,
];

#[derive(Clone)]
pub struct Record {
    pub(super) service: Service,
    /// `None` for a viewer who sees everything.
    pub(super) namespaces: Option<Namespaces>,
}

#[derive(Default)]
pub struct Page {
    /// Newest first.
    pub items: Vec<Entry>,
    /// The cursor of the next page.
    pub next: Option<i64>,
}

/// What any viewer may know of the record's seal.
pub struct SealStatus {
    pub public_key: Option<String>,
    /// For a record that is older than its seal, when it was sealed.
    pub migrated: Option<Timestamp>,
    pub found_broken: Option<Timestamp>,
    /// The time spent sealing since the start.
    pub cost: Duration,
}

impl Record {
    /// For whatever has no limited form.
    pub fn whole(&self) -> Result<&store::Record, Error> {
        if self.namespaces.is_some() { Err(super::needs_whole_cluster()) } else { Ok(self.service.record()) }
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        self.service.record().earliest()
    }

    pub fn seal(&self) -> SealStatus {
        let seal = self.service.record().seal();
        SealStatus {
            public_key: seal.public_key(),
            migrated: seal.migrated(),
            found_broken: seal.found_broken(),
            cost: seal.cost,
        }
    }

    pub fn retention_warning(&self) -> Option<String> {
        self.whole().ok()?.retention_warning()
    }

    /// The times for which audit events were received.
    pub fn audited(&self) -> Vec<(Timestamp, Timestamp)> {
        self.service.record().audited()
    }

    pub async fn interruptions(&self) -> Result<Interruptions> {
        let whole = self.service.record().interruptions().await?;
        let Some(present) = self.limited() else { return Ok(whole) };
        Ok(whole.with_causes(|cause| present.redactor.clean_or(cause, GAP_CAUSE)))
    }

    /// The subjects with this name that have entries.
    pub async fn subjects_named(&self, name: &str) -> Result<Vec<Key>> {
        let mut subjects = self.service.record().subjects_named(name).await?;
        subjects.retain(|subject| self.may_see(&subject.namespace));
        Ok(subjects)
    }

    pub async fn timeline(&self, subject: &Key, to: Timestamp) -> Result<Timeline> {
        if !self.may_see(&subject.namespace) {
            return Ok(Timeline::default());
        }
        self.service.record().timeline(subject, to).await
    }

    /// The entry that opened a finding.
    pub async fn opening(&self, finding: &Finding) -> Result<Option<Entry>> {
        let opening = self.service.record().opening(finding).await?;
        let Some(present) = self.limited() else { return Ok(opening) };
        Ok(opening.and_then(|whole| entry(whole, &present.redactor)))
    }

    /// Newest first. A limited viewer gets the entries of their own workloads, and the gaps.
    pub async fn history(&self, filter: &Filter, cursor: Option<i64>, limit: usize) -> Result<Page> {
        let record = self.service.record();
        let Some((namespaces, present)) = self.namespaces.as_ref().zip(self.limited()) else {
            return record.history(filter, cursor, limit).await.map(|page| Page { items: page.items, next: page.next });
        };
        // Finding entries by an actor who is hidden in them would give that actor away.
        if filter.actor.as_ref().is_some_and(|actor| user(actor, &present.redactor) != *actor) {
            return Ok(Page::default());
        }
        let is_asked = |namespace: &str| {
            filter.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
                && filter.subject.as_ref().is_none_or(|subject| subject.namespace == namespace)
        };
        let (mut items, mut has_more) = (Vec::new(), false);
        for namespace in namespaces.iter().filter(|namespace| is_asked(namespace)) {
            let page = record
                .history(&Filter { namespace: Some(namespace.to_string()), ..filter.clone() }, cursor, limit)
                .await?;
            items.extend(page.items);
            items.sort_by_key(|entry: &Entry| Reverse(entry.id));
            items.dedup_by_key(|entry| entry.id);
            has_more |= page.next.is_some() || items.len() > limit;
            items.truncate(limit);
        }
        let next = items.last().filter(|_| has_more).map(|last| last.id);
        let shows_actor = |entry: &Entry| {
            let is_named = |wanted: &String| {
                entry.actor.iter().any(|it| it.user == *wanted || it.acting_as.as_ref() == Some(wanted))
            };
            entry.subject.is_none() || filter.actor.iter().all(is_named)
        };
        let items = items.into_iter().filter_map(|whole| entry(whole, &present.redactor)).filter(shows_actor);
        Ok(Page { items: items.collect(), next })
    }

    pub(super) fn limited(&self) -> Option<Arc<LimitedView>> {
        self.namespaces.as_ref().map(|namespaces| LimitedView::of(&self.service.view(), namespaces, None))
    }

    fn may_see(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }
}

pub(super) fn gap(whole: &Gap, redactor: &Redactor) -> Gap {
    Gap { since: whole.since, until: whole.until, cause: redactor.clean_or(&whole.cause, GAP_CAUSE) }
}

/// `None` for an entry that is not the viewer's to see.
fn entry(whole: Entry, redactor: &Redactor) -> Option<Entry> {
    let Some(subject) = &whole.subject else {
        let own = match &whole.detail.gap {
            Some(whole_gap) => Entry::of_gap(gap(whole_gap, redactor), whole.time),
            None if whole.kind == EntryType::HistoryPruned => {
                Entry::new(whole.time, whole.kind, None, redactor.text(&whole.summary))
            }
            None => return None,
        };
        return Some(Entry { id: whole.id, time: whole.time, dating: whole.dating, ..own });
    };
    if !redactor.owns(subject) {
        return None;
    }
    let cause = whole.detail.trigger.as_ref();
    let has_own_cause = cause.is_none_or(|trigger| trigger.subject.as_ref().is_some_and(|key| redactor.owns(key)));
    let own_cause = cause.map(|whole| trigger(whole, redactor));
    let manager =
        whole.manager.clone().filter(|_| has_own_cause || own_cause.as_ref().is_some_and(|it| it.manager.is_some()));
    let actor = whole.actor.as_ref().filter(|_| has_own_cause).map(|whole| actor(whole, redactor));
    let mut words = Words::default();
    words.add_all(&(subject, &whole.pools, &manager));
    let redactor = redactor.about(subject).knowing(words);
    let redact = |text: &str| {
        if SELF_CONTAINED.contains(&whole.kind) { redactor.subjects_in(text) } else { redactor.text(text) }
    };
    let summary = match cause.zip(own_cause.as_ref()) {
        Some((cause, own)) => Vec::from_iter(whole.summary.split(&cause.summary).map(redact)).join(&own.summary),
        None => redact(&whole.summary),
    };
    let change = |change: &FieldChange| {
        let (field, mut own) = (redact(&change.field.to_string()), change.clone());
        (own.field, own.before, own.after) =
            (field.as_str().into(), own.before.as_deref().map(redact), own.after.as_deref().map(redact));
        own
    };
    let changes = whole.detail.changes.iter().map(change).collect();
    Some(Entry {
        id: whole.id,
        dating: whole.dating,
        pools: whole.pools.clone(),
        manager,
        actor,
        detail: Detail { changes, finding: whole.detail.finding.clone(), trigger: own_cause, ..Detail::default() },
        ..Entry::new(whole.time, whole.kind, Some(subject), summary)
    })
}

fn trigger(whole: &Trigger, redactor: &Redactor) -> Trigger {
    match &whole.subject {
        Some(subject) if subject.is(Kind::Node) || redactor.owns(subject) => Trigger {
            subject: Some(subject.clone()),
            summary: redactor.subjects_in(&whole.summary),
            manager: whole.manager.clone(),
        },
        _ => Trigger { subject: None, summary: "a change outside your namespaces".to_owned(), manager: None },
    }
}

fn actor(whole: &Actor, redactor: &Redactor) -> Actor {
    Actor {
        user: user(&whole.user, redactor),
        acting_as: whole.acting_as.as_deref().map(|name| user(name, redactor)),
        audit_id: whole.audit_id.clone(),
        matched: whole.matched,
    }
}

/// A service account's name holds its namespace.
pub(super) fn user(name: &str, redactor: &Redactor) -> String {
    match name.strip_prefix(SERVICE_ACCOUNT).and_then(|rest| rest.split_once(':')) {
        Some((namespace, account)) if !redactor.owns(&Key::of(Kind::ServiceAccount, namespace, account)) => {
            format!("{SERVICE_ACCOUNT}{HIDDEN}")
        }
        _ => name.to_owned(),
    }
}
