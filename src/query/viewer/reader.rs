//! One cluster, as one viewer may read it.

use std::sync::Arc;

use crate::engine::alerts::{Acknowledgement, Acknowledgements};
use crate::engine::analysis::View;
use crate::query::Error;
use crate::service::{Service, Status, Tables};
use crate::store::Record;

#[derive(Clone)]
pub struct Reader {
    pub(super) service: Service,
    /// `None` where nobody signs in.
    pub(super) user: Option<String>,
}

impl Reader {
    pub fn view(&self) -> Arc<View> {
        self.service.view()
    }

    pub fn status(&self) -> Status {
        self.service.status()
    }

    /// A number that grows whenever a page could change.
    pub fn version(&self) -> u64 {
        *self.service.changes().borrow()
    }

    pub fn record(&self) -> &Record {
        self.service.record()
    }

    pub fn resilience(&self) -> Result<&Tables, Error> {
        Ok(self.service.resilience())
    }

    pub fn checkpoint(&self) -> Result<String, Error> {
        let latest = self.service.record().seal().checkpoint().map(ToString::to_string);
        latest.ok_or_else(|| match self.status().is_copy {
            true => Error::not_found("This copy is of a record from before records were sealed."),
            false => Error::unavailable("Nothing has been recorded yet."),
        })
    }

    pub fn acknowledgements(&self) -> Acknowledgements {
        self.service.acknowledgements()
    }

    pub async fn acknowledge(&self, cause: &str, note: &str) -> Result<Acknowledgement, Error> {
        Ok(self.service.acknowledge(cause, self.user.as_deref(), note).await?)
    }

    pub async fn withdraw(&self, cause: &str) -> Result<(), Error> {
        Ok(self.service.withdraw(cause, self.user.as_deref()).await?)
    }
}
