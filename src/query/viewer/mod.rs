//! Who is asking, and what they may see. A handler reaches a view or the record only through a [`Viewer`].

mod moment;
mod reader;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::moment::Moment;
pub use self::reader::Reader;
use super::Error;
use crate::engine::model::{Key, Text};
use crate::service::{Fleet, Member, Service};

#[derive(Clone)]
pub struct Viewer {
    fleet: Fleet,
    /// `None` where nobody signs in, and so are the grants.
    pub user: Option<String>,
    grants: Option<Arc<BTreeSet<Text>>>,
}

impl Viewer {
    pub fn new(fleet: Fleet, user: Option<String>, grants: Option<Arc<BTreeSet<Text>>>) -> Self {
        Self { fleet, user, grants }
    }

    /// The cluster that a route with no cluster name is about, unless that would be a guess.
    pub fn only(&self) -> Option<Text> {
        self.fleet.only().filter(|name| self.allows(name))
    }

    fn reader(&self, service: Service) -> Reader {
        Reader { service, user: self.user.clone() }
    }

    pub fn allows(&self, name: &str) -> bool {
        self.grants.as_ref().is_none_or(|grants| grants.contains(name))
    }

    /// Whether a reader has to be told which cluster is meant.
    pub fn is_named(&self) -> bool {
        self.fleet.is_named
    }

    pub fn members(&self) -> Vec<Member> {
        self.fleet.members().into_iter().filter(|member| self.allows(&member.name)).collect()
    }

    pub fn watched(&self) -> impl Iterator<Item = (&Text, Reader)> {
        self.fleet.watched().filter(|(name, _)| self.allows(name)).map(|(name, service)| (name, self.reader(service)))
    }

    /// The clusters that have this workload now.
    pub async fn holders(&self, subject: &Key) -> Vec<Text> {
        self.fleet.holders(subject, |name| self.allows(name)).await
    }

    /// In the clusters that are known only from their records.
    pub async fn search_records(&self, text: &str, limit: usize) -> Result<Vec<(Text, Key)>, Error> {
        Ok(self.fleet.search_records(text, |name| self.allows(name), limit).await?)
    }

    /// A sentence, while there may be clusters that are not listed.
    pub fn trouble(&self) -> Option<String> {
        self.fleet.trouble().map(|why| format!("The list of clusters may be out of date: {why}"))
    }

    /// One that is not granted cannot be told from one that does not exist.
    pub async fn cluster(&self, name: &str) -> Result<Reader, Error> {
        let found = if self.allows(name) { self.fleet.service(name).await } else { None };
        let found = found.ok_or_else(|| Error::not_found(format!("There is no cluster {name} that you may see.")))?;
        found
            .map(|service| self.reader(service))
            .map_err(|why| Error::unavailable(format!("Nothing is known of {name}: {why}")))
    }
}
