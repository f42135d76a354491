//! What every page starts from: the request, the view that it asks for, and links that keep its moment.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::route::Routes;
use super::version::Version;
use crate::engine::model::{Key, Text};
use crate::query::explanation::workload_of;
use crate::query::{Error, Moment, Params, Reader, Record, Viewer};
use crate::service::{Table, Tables};

/// The rest of a page is worth more than one panel, which a later refresh brings.
const FIRST_TABLE_TIMEOUT: Duration = Duration::from_millis(500);
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub struct Page {
    pub moment: Moment,
    pub params: Params,
    /// Within the cluster; `base` goes before it.
    pub path: String,
    pub base: String,
    pub cluster: Text,
    pub fleet: Viewer,
    /// On a workload's page in a fleet: the clusters that have a workload of that name now.
    pub holders: Vec<Text>,
    pub routes: Routes,
    /// The moment that is shown.
    pub now: Timestamp,
    pub user: Option<String>,
    pub service: Reader,
    pub(super) version: Version,
}

impl Deref for Page {
    type Target = Moment;

    fn deref(&self) -> &Moment {
        &self.moment
    }
}

impl Page {
    pub fn missing(&self, what: &str) -> Error {
        Error::not_found(match self.at {
            None => format!("There is no {what}. It may have been removed."),
            Some(_) => format!("The record has no {what} at that moment."),
        })
    }

    pub fn record(&self) -> &Record {
        self.service.record()
    }

    /// `None` for the past, for a cluster of which only the record is here, and until the first is worked out.
    pub async fn latest<T: Send + Sync + 'static>(&self, tables: &Tables<T>) -> Option<Arc<Table<T>>> {
        (self.at.is_none() && !self.status.is_copy).then_some(tables)?.if_quick(FIRST_TABLE_TIMEOUT).await
    }

    pub fn has_synced(&self) -> bool {
        self.status.ready || self.status.restored
    }

    /// The path's first part, and the rest decoded.
    pub fn section_and_name(&self) -> (&str, String) {
        let end = self.path.match_indices('/').nth(1).map_or(self.path.len(), |(slot, _)| slot);
        let (section, name) = self.path.split_at(end);
        (section, percent_decode_str(name.trim_start_matches('/')).decode_utf8_lossy().into_owned())
    }

    /// The workload that the page is about, or that its pod belongs to.
    pub fn workload(&self) -> Option<Key> {
        let (section, name) = self.section_and_name();
        let subject = name.parse().ok().filter(|_| ["/workloads", "/operands"].contains(&section))?;
        Some(workload_of(&self.view, &subject))
    }

    /// Whether the viewer may open a section, such as `/nodes`.
    pub fn may_open(&self, section: &str) -> bool {
        self.namespaces().is_none() || self.routes.all.iter().any(|route| route.path == section && route.is_for_teams)
    }

    /// A page of this cluster, by its escaped path.
    pub fn url<'a>(&self, path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        url(&format!("{}{path}", self.base), pairs)
    }

    /// Another page at the same moment.
    pub fn link(&self, path: &str, pairs: &[(&str, &str)]) -> String {
        let at = self.at.map(|at| at.to_string());
        self.url(&escape(path), pairs.iter().copied().chain(at.as_deref().map(|at| ("at", at))))
    }

    /// This page with some parameters replaced; an empty value removes one.
    pub fn with(&self, changed: &[(&str, &str)]) -> String {
        let kept = self.params.pairs().filter(|(name, _)| changed.iter().all(|(other, _)| other != name));
        self.url(&self.path, kept.chain(changed.iter().copied()))
    }
}

pub fn escape(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED_IN_PATH).to_string()
}

/// Leaves out empty values.
fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn url<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    match query(pairs) {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
