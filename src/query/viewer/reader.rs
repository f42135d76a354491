//! One cluster, as one viewer may read it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::needs_whole_cluster;
use super::record::{self, Record};
use crate::engine::alerts::{Acknowledgement, Refusal, cause_key};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::model::Text;
use crate::engine::plan::capacity::Capacity;
use crate::engine::plan::policy_moves::PolicyMoves;
use crate::engine::plan::resilience::Resilience;
use crate::query::Error;
use crate::service::{Service, Status, Tables};

/// In place of an error's own words, which may name anything.
pub(super) const DISCONNECTED: &str = "Bayplan cannot read the cluster; its admin can see why";

#[derive(Clone)]
pub struct Reader {
    pub(super) record: Record,
    /// `None` where nobody signs in.
    pub(super) user: Option<String>,
}

impl Reader {
    pub(super) fn service(&self) -> &Service {
        &self.record.service
    }

    /// `None` for a viewer who sees the whole cluster.
    pub fn namespaces(&self) -> Option<&BTreeSet<Text>> {
        self.record.namespaces.as_deref()
    }

    pub fn view(&self) -> Arc<View> {
        self.record.limited().map_or_else(|| self.service().view(), |limited| limited.view.clone())
    }

    pub fn status(&self) -> Status {
        let whole = self.service().status();
        if self.namespaces().is_none() {
            return whole;
        }
        Status {
            ready: whole.ready,
            restored: whole.restored,
            connected: whole.connected,
            last_contact: whole.last_contact,
            disconnect_cause: whole.disconnect_cause.map(|_| DISCONNECTED.to_owned()),
            write_failure: whole.write_failure.map(|_| "Bayplan's admin can see why".to_owned()),
            server: whole.server,
            behind_since: whole.behind_since,
            is_copy: whole.is_copy,
            collector: whole.collector,
            ..Status::default()
        }
    }

    /// Two numbers: one grows with any change but pods coming and going, and one whenever a page could change.
    pub fn versions(&self) -> [u64; 2] {
        self.service().versions()
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn resilience(&self) -> Result<&Tables<Resilience>, Error> {
        self.record.whole().map(|_| self.service().resilience())
    }

    pub fn capacity(&self) -> Result<&Tables<Capacity>, Error> {
        self.record.whole().map(|_| self.service().capacity())
    }

    pub fn policy_moves(&self) -> Result<&Tables<PolicyMoves>, Error> {
        self.record.whole().map(|_| self.service().policy_moves())
    }

    pub fn checkpoint(&self) -> Result<String, Error> {
        let latest = self.record.whole()?.seal().checkpoint().map(ToString::to_string);
        latest.ok_or_else(|| match self.status().is_copy {
            true => Error::not_found("This copy is of a record from before records were sealed."),
            false => Error::unavailable("Nothing has been recorded yet."),
        })
    }

    /// The acknowledgement that covers a finding, and whether it is for the finding's namespace alone.
    pub fn acknowledgement(&self, finding: &Finding) -> Option<(Acknowledgement, bool)> {
        let all = self.service().acknowledgements();
        let (whole, own) =
            (all.get(&finding.cause), all.get(&cause_key(&finding.cause, Some(&finding.subject.namespace))));
        let (Some(whole), Some(limited)) = (whole, self.record.limited()) else {
            return whole.map(|it| (it.clone(), false)).or(own.map(|it| (it.clone(), true)));
        };
        // It was written with the whole cluster in view, about a finding that may be another team's.
        let shown = Acknowledgement {
            by: whole.by.as_deref().map(|name| record::user(name, &limited.redactor).into()),
            note: limited.redactor.clean_or(&whole.note, ""),
            subject: finding.subject.clone(),
            namespaces: Vec::new(),
            subject_count: 1,
            ..whole.clone()
        };
        Some(own.map_or((shown, false), |own| (own.clone(), true)))
    }

    /// A limited viewer acknowledges the cause in their own namespaces only.
    pub async fn acknowledge(&self, cause: &str, note: &str, may_replace_own: bool) -> Result<Acknowledgement, Error> {
        let (keys, existing, mut given) = (self.keys_of(cause)?, self.service().acknowledgements(), None);
        let would_be_lost = |it: &&Acknowledgement| {
            it.by.as_deref() != self.user.as_deref() || !may_replace_own && it.note != note.trim()
        };
        if let Some(earlier) = keys.iter().filter_map(|key| existing.get(key)).find(would_be_lost) {
            return Err(Refusal::AlreadyAcknowledged { by: earlier.by.clone(), yours: note.to_owned() }.into());
        }
        for key in keys {
            given = Some(self.service().acknowledge(&key, self.user.as_deref(), note).await?);
        }
        Ok(given.ok_or(Refusal::NoSuchCause)?)
    }

    /// Whoever sees the whole cluster takes back the teams' acknowledgements of the cause too.
    pub async fn withdraw(&self, cause: &str) -> Result<(), Error> {
        let (mut keys, existing) = (self.keys_of(cause)?, self.service().acknowledgements());
        if self.namespaces().is_none() {
            keys.extend(existing.keys().filter(|key| key.split_once('/').is_some_and(|(of, _)| of == cause)).cloned());
        } else if existing.contains_key(cause) && !keys.iter().any(|key| existing.contains_key(key)) {
            return Err(needs_whole_cluster());
        }
        for key in keys {
            self.service().withdraw(&key, self.user.as_deref()).await?;
        }
        Ok(())
    }

    /// The keys under which this viewer acknowledges a cause. Never empty.
    fn keys_of(&self, cause: &str) -> Result<BTreeSet<Text>, Refusal> {
        let keys: BTreeSet<Text> = match self.record.limited() {
            None => Some(cause).filter(|cause| !cause.contains('/')).map(Text::from).into_iter().collect(),
            Some(limited) => {
                let findings = limited.view.workloads.values().flat_map(|workload| &workload.findings);
                let own = findings.filter(|finding| finding.cause == cause);
                own.map(|finding| cause_key(cause, Some(&finding.subject.namespace))).collect()
            }
        };
        if keys.is_empty() { Err(Refusal::NoSuchCause) } else { Ok(keys) }
    }
}
