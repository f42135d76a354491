//! The one view that a request reads: the present one, or that of its `at`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::limited::LimitedView;
use super::reader::Reader;
use super::record;
use super::redact::Words;
use crate::engine::analysis::{Explanation, View};
use crate::engine::model::{Key, Kind, Text};
use crate::query::Error;
use crate::service::Status;
use crate::store::Coverage;

#[derive(Clone)]
pub struct Moment {
    /// What the viewer may see of the cluster.
    pub view: Arc<View>,
    /// `None` is the present.
    pub at: Option<Timestamp>,
    /// Whether the record can vouch for `at`; `Recorded` for the present.
    pub coverage: Coverage,
    /// How the service is doing now, whatever `at` is.
    pub status: Status,
    whole: Arc<View>,
    /// `None` for a viewer who sees the whole cluster.
    limited: Option<Arc<LimitedView>>,
}

impl Moment {
    /// Before the first sync, the present is an empty view: see [`Self::known`].
    pub async fn of(reader: &Reader, at: Option<Timestamp>) -> Result<Self, Error> {
        // In this order, a status that says "ready" is never paired with the empty view from before.
        let status = reader.status();
        let (whole, mut coverage) = match at {
            Some(time) => reader.service().record().at(time).await.map(|past| (past.view, past.coverage))?,
            None => (reader.service().view(), Coverage::Recorded),
        };
        let present = at.and_then(|_| reader.record.limited());
        let present = present.as_ref().map(|present| &present.redactor);
        let limited = reader.record.namespaces.as_ref().map(|namespaces| LimitedView::of(&whole, namespaces, present));
        if let (Coverage::InGap(gap), Some(limited)) = (&mut coverage, &limited) {
            *gap = record::gap(gap, &limited.redactor);
        }
        let view = limited.as_ref().map_or(&whole, |limited| &limited.view).clone();
        Ok(Self { view, at, coverage, status, whole, limited })
    }

    /// For a command that has read the cluster itself.
    pub fn of_view(view: View) -> Self {
        let (view, status) = (Arc::new(view), Status { ready: true, connected: true, ..Status::default() });
        Self { view: view.clone(), at: None, coverage: Coverage::Recorded, status, whole: view, limited: None }
    }

    /// Refuses before the first sync, when an empty list would pass for a healthy cluster.
    pub fn known(self) -> Result<Self, Error> {
        match &self.status.disconnect_cause {
            _ if self.at.is_some() || self.status.ready || self.status.restored => Ok(self),
            Some(cause) => Err(Error::unavailable(format!("Bayplan has not seen the cluster yet: {cause}"))),
            None => Err(Error::unavailable("Bayplan is still reading the cluster. Try again in a moment.")),
        }
    }

    /// Refuses what a record cannot answer, and says who can.
    pub fn live(self) -> Result<Self, Error> {
        let ask = self.status.collector.as_ref().map(|url| format!(" Ask its collector, at {url}")).unwrap_or_default();
        let refusal = format!("This needs the live cluster, and only its record is here.{ask}");
        if self.status.is_copy { Err(Error::new(StatusCode::CONFLICT, refusal)) } else { Ok(self) }
    }

    /// Refuses a stale view, by which no command may pass a gate.
    pub fn current(self) -> Result<Self, Error> {
        let why = self.status.disconnect_cause.as_deref().unwrap_or("Bayplan is reading it again");
        if self.is_stale() {
            Err(Error::unavailable(format!("The cluster's present state is not known: {why}")))
        } else {
            Ok(self)
        }
    }

    /// The namespaces that the viewer is limited to, if they are.
    pub fn namespaces(&self) -> Option<&BTreeSet<Text>> {
        self.limited.as_ref().map(|limited| limited.redactor.namespaces())
    }

    pub fn may_see(&self, subject: &Key) -> bool {
        self.namespaces().is_none_or(|namespaces| namespaces.contains(&subject.namespace))
    }

    /// Refuses a manifest that would change anything outside a limited viewer's namespaces.
    pub fn may_apply(&self, object: &Key) -> Result<(), Error> {
        let namespace = if object.is(Kind::Namespace) { &object.name } else { &object.namespace };
        let place = match self.namespaces() {
            Some(own) if own.contains(namespace) => return Ok(()),
            None => return Ok(()),
            Some(_) if namespace.is_empty() => "cluster-scoped".to_owned(),
            Some(_) => format!("in namespace {namespace}"),
        };
        let Key { kind, name, .. } = object;
        Err(Error::forbidden(format!(
            "{kind} {name} is {place}, and you can check manifests only for your own namespaces."
        )))
    }

    /// `None` when the subject is neither a workload nor a pod that the viewer may see.
    pub fn explain(&self, subject: &Key) -> Option<Explanation> {
        let whole = self.may_see(subject).then(|| self.whole.explain(subject))??;
        Some(self.limit(Explanation { more_replicas: self.whole.more_replicas(subject).map(Into::into), ..whole }))
    }

    /// Explains many subjects of the present, with the work shared.
    pub fn explain_each<E>(
        &self,
        subjects: &[Key],
        mut take: impl FnMut(Explanation) -> Result<(), E>,
    ) -> Result<(), E> {
        let visible: Vec<Key> = subjects.iter().filter(|subject| self.may_see(subject)).cloned().collect();
        let explained = self.whole.count_replicas(visible.len(), |counter| {
            self.whole.explain_each(&visible, |whole| {
                take(self.limit(Explanation { more_replicas: counter.count(&whole.subject).map(Into::into), ..whole }))
            })
        });
        explained.unwrap_or(Ok(()))
    }

    fn limit(&self, whole: Explanation) -> Explanation {
        match &self.limited {
            Some(limited) => limited.explanation(whole),
            None => whole,
        }
    }

    /// The only way to compute on the whole cluster for a limited viewer: what `write` gives is redacted, be it text,
    /// JSON or an error. `given` is text that the viewer sent, and so may be shown.
    pub fn redacted<'a>(
        &self,
        given: impl IntoIterator<Item = &'a str>,
        write: impl FnOnce(&View) -> Result<String, Error>,
    ) -> Result<String, Error> {
        let Some(limited) = &self.limited else { return write(&self.whole) };
        let mut words = Words::default();
        given.into_iter().for_each(|text| words.add(text));
        let redactor = limited.redactor.knowing(words);
        let written = write(&self.whole).map_err(|error| Error::new(error.status, redactor.text(&error.message)))?;
        let Ok(mut json) = serde_json::from_str(&written) else { return Ok(redactor.text(&written)) };
        redactor.json(&mut json);
        Ok(format!("{json:#}\n"))
    }

    /// Each pool's bound pods, of all namespaces.
    pub fn pods_by_pool(&self) -> &BTreeMap<Text, usize> {
        &self.whole.totals().pods_by_pool
    }

    /// Each node's bound pods, of all namespaces.
    pub fn pods_by_node(&self) -> FxHashMap<&Text, usize> {
        let mut counts = FxHashMap::default();
        self.whole.pod_counts().for_each(|(node, count)| *counts.entry(node).or_default() += count);
        counts
    }

    /// What the pods of all namespaces request of a node. `None` in the past, as the record keeps no requests.
    pub fn requested(&self, node: &str, resource: &str) -> Option<i64> {
        let cluster = self.whole.cluster.as_ref()?;
        Some(if resource == "pods" { cluster.pods_on(node).len() as i64 } else { cluster.requested(node, resource) })
    }

    /// Whether it is offered as the present, and may be out of date.
    pub fn is_stale(&self) -> bool {
        self.at.is_none() && !self.status.is_current()
    }

    /// A 404 that does not let a moment which was never recorded pass for proof of absence.
    pub fn lacks(&self, what: &str, name: impl Display) -> Error {
        Error::not_found(format!("There is no {what} {name}. {}", self.coverage.warning().unwrap_or_default()))
    }
}
