//! The one view that a request reads: the present one, or that of its `at`.

use std::fmt::Display;
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;

use super::Reader;
use crate::engine::analysis::{Explanation, View};
use crate::engine::model::Key;
use crate::query::Error;
use crate::service::Status;
use crate::store::Coverage;

#[derive(Clone)]
pub struct Moment {
    pub view: Arc<View>,
    /// `None` is the present.
    pub at: Option<Timestamp>,
    /// Whether the record can vouch for `at`; `Recorded` for the present.
    pub coverage: Coverage,
    /// How the service is doing now, whatever `at` is.
    pub status: Status,
}

impl Moment {
    /// Before the first sync, the present is an empty view: see [`Self::known`].
    pub async fn of(reader: &Reader, at: Option<Timestamp>) -> Result<Self, Error> {
        // In this order, a status that says "ready" is never paired with the empty view from before.
        let status = reader.status();
        let Some(time) = at else { return Ok(Self { view: reader.view(), at, coverage: Coverage::Recorded, status }) };
        let past = reader.record().at(time).await?;
        Ok(Self { view: past.view, at, coverage: past.coverage, status })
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

    /// `None` when the subject is neither a workload nor a pod.
    pub fn explain(&self, subject: &Key) -> Option<Explanation> {
        self.view.explain(subject)
    }

    /// Whether it is offered as the present, and may be out of date.
    pub fn is_stale(&self) -> bool {
        self.at.is_none() && !(self.status.ready && self.status.connected)
    }

    /// A 404 that does not let a moment which was never recorded pass for proof of absence.
    pub fn lacks(&self, what: &str, name: impl Display) -> Error {
        Error::not_found(format!("There is no {what} {name}. {}", self.coverage.warning().unwrap_or_default()))
    }
}
