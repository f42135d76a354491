//! Who is asking, and what they may see. A handler reaches a view or the record only through a [`Viewer`].
//!
//! A viewer sees a cluster whole, limited to their own namespaces, or not at all.

mod limited;
mod moment;
mod reader;
mod record;
mod redact;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::moment::Moment;
pub use self::reader::Reader;
pub use self::record::Record;
use self::redact::Namespaces;
use super::Error;
use crate::engine::alerts::Digest;
use crate::engine::model::{Key, Kind, Text};
use crate::service::{Fleet, Member, Service};

/// A limited viewer's counts come from the cluster's view, which for a recorded cluster has to be loaded.
const MAX_LOADED_RECORDS: usize = 8;

/// The clusters that a user may see, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub whole: BTreeSet<Text>,
    /// Those of which they see only their own namespaces.
    pub limited: BTreeSet<Text>,
}

#[derive(Clone)]
pub struct Viewer {
    fleet: Fleet,
    /// `None` where nobody signs in, and so are the grants.
    pub user: Option<String>,
    grants: Option<Arc<Grants>>,
    /// Until this is set, the limited clusters are closed to them.
    namespaces: Option<Namespaces>,
    /// The limited clusters whose views are at hand.
    loaded: Arc<BTreeMap<Text, Service>>,
}

pub fn needs_whole_cluster() -> Error {
    Error::forbidden(
        "You see only your own namespaces, and this needs the right to list nodes and the pods of all namespaces.",
    )
}

impl Viewer {
    pub fn new(fleet: Fleet, user: Option<String>, grants: Option<Arc<Grants>>) -> Self {
        Self { fleet, user, grants, namespaces: None, loaded: Arc::default() }
    }

    /// Loads the limited clusters, and gives the namespaces that they have: all of them, or only `cluster`.
    pub async fn load_limited(&mut self, cluster: Option<&Text>) -> BTreeSet<Text> {
        let watched = self.fleet.watched().filter(|(name, _)| self.is_limited_in(name));
        let mut loaded: BTreeMap<Text, Service> = watched.map(|(name, service)| (name.clone(), service)).collect();
        let recorded = self.fleet.recorded().into_iter().map(|member| member.name);
        let mut recorded: Vec<Text> = recorded.filter(|name| self.is_limited_in(name)).collect();
        recorded.sort_by_key(|name| Some(name) != cluster);
        for name in recorded.into_iter().take(MAX_LOADED_RECORDS) {
            loaded.extend(self.fleet.service(&name).await.and_then(Result::ok).map(|service| (name, service)));
        }
        let mut namespaces = BTreeSet::new();
        for (_, service) in loaded.iter().filter(|(name, _)| cluster.is_none_or(|cluster| cluster == *name)) {
            let view = service.view();
            let declared = view.cluster.iter().flat_map(|cluster| cluster.of_kind(Kind::Namespace));
            let mut used: Vec<&Text> = view.workloads.keys().map(|key| &key.namespace).collect();
            used.dedup();
            namespaces.extend(declared.map(|(key, _)| &key.name).chain(used).filter_map(Text::non_empty));
        }
        self.loaded = loaded.into();
        namespaces
    }

    /// Opens the limited clusters, as far as these namespaces go.
    pub fn within(self, namespaces: Namespaces) -> Self {
        Self { namespaces: Some(namespaces), ..self }
    }

    pub fn is_limited_in(&self, name: &str) -> bool {
        self.grants.as_ref().is_some_and(|grants| grants.limited.contains(name))
    }

    fn sees_all_of(&self, name: &str) -> bool {
        self.grants.as_ref().is_none_or(|grants| grants.whole.contains(name))
    }

    fn may_read(&self, name: &str) -> bool {
        self.sees_all_of(name) || self.is_limited_in(name) && self.namespaces.is_some()
    }

    fn may_know_of(&self, cluster: &str, subject: &Key) -> bool {
        let is_own = self.namespaces.as_ref().is_some_and(|namespaces| namespaces.contains(&subject.namespace));
        self.sees_all_of(cluster) || self.is_limited_in(cluster) && is_own
    }

    /// The cluster that a route with no cluster name is about, unless that would be a guess.
    pub fn only(&self) -> Option<Text> {
        self.fleet.only().filter(|name| self.sees_all_of(name) || self.is_limited_in(name))
    }

    /// Whether a reader has to be told which cluster is meant.
    pub fn is_named(&self) -> bool {
        self.fleet.is_named
    }

    pub fn members(&self) -> Vec<Member> {
        let members = self.fleet.members().into_iter().filter(|member| self.may_read(&member.name));
        members
            .map(|member| if self.sees_all_of(&member.name) { member } else { self.limited_member(member) })
            .collect()
    }

    fn limited_member(&self, whole: Member) -> Member {
        let service = self.loaded.get(&whole.name).filter(|_| whole.digest.is_some());
        let digest = service.map(|service| Digest::of(&self.reader(&whole.name, service.clone()).view()).into());
        let trouble = match (whole.connected, &digest) {
            (true, Some(_)) => None,
            (true, None) => Some("Open this cluster to see your namespaces in it"),
            (false, _) => Some(reader::DISCONNECTED),
        };
        Member {
            connected: trouble.is_none(),
            trouble: trouble.map(str::to_owned),
            digest,
            name: whole.name,
            uid: whole.uid,
            last_contact: whole.last_contact,
            collector: whole.collector,
        }
    }

    pub fn watched(&self) -> impl Iterator<Item = (&Text, Reader)> {
        let readable = self.fleet.watched().filter(|(name, _)| self.may_read(name));
        readable.map(|(name, service)| (name, self.reader(name, service)))
    }

    /// The clusters that have this workload now.
    pub async fn holders(&self, subject: &Key) -> Vec<Text> {
        self.fleet.holders(subject, |name| self.may_know_of(name, subject)).await
    }

    /// In the clusters that are known only from their records. The flag says that more matched than `limit`.
    pub async fn search_records(&self, text: &str, limit: usize) -> Result<(Vec<(Text, Key)>, bool), Error> {
        let mut found = self.fleet.search_records(text, |name| self.sees_all_of(name), limit).await?;
        let is_cut = found.len() == limit;
        for member in self.fleet.recorded().into_iter().filter(|member| self.may_read(&member.name)) {
            let view = self.loaded.get(&member.name).map(|service| self.reader(&member.name, service.clone()).view());
            found.extend(
                view.iter().flat_map(|view| view.workloads.keys()).map(|key| (member.name.clone(), key.clone())),
            );
        }
        Ok((found, is_cut))
    }

    /// A sentence, while there may be clusters that are not listed.
    pub fn trouble(&self) -> Option<String> {
        self.fleet.trouble().map(|why| format!("The list of clusters may be out of date: {why}"))
    }

    /// One that is not granted cannot be told from one that does not exist.
    pub async fn cluster(&self, name: &str) -> Result<Reader, Error> {
        if self.is_limited_in(name) && !self.may_read(name) {
            return Err(needs_whole_cluster());
        }
        let found = if self.may_read(name) { self.fleet.service(name).await } else { None };
        let found = found.ok_or_else(|| Error::not_found(format!("There is no cluster {name} that you may see.")))?;
        found.map(|service| self.reader(name, service)).map_err(|why| {
            let why = if self.sees_all_of(name) { &why } else { reader::DISCONNECTED };
            Error::unavailable(format!("Nothing is known of {name}: {why}"))
        })
    }

    fn reader(&self, name: &str, service: Service) -> Reader {
        let namespaces = (!self.sees_all_of(name)).then(|| self.namespaces.clone().unwrap_or_default());
        Reader { record: Record { service, namespaces }, user: self.user.clone() }
    }
}
