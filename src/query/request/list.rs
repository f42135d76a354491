//! What every list shares: its parameters, its paging, and how it says that it may not be the whole truth.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Error;
use crate::engine::model::Key;
use crate::query::{Moment, strings};

const DEFAULT_LIMIT: usize = 500;
const MAX_LIMIT: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items to give: 500 by default, and never more than 1000.
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    /// Only what concerns this `Kind/namespace/name` or `Kind/name`.
    #[param(value_type = Option<String>)]
    pub subject: Option<Key>,
}

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Over all pages; null on `/history`.
    pub total: Option<usize>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<String>,
    #[serde(flatten)]
    pub freshness: Freshness,
}

/// How far an answer can be trusted.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Standing)]
pub struct Freshness {
    /// The past moment that is shown; null for the present.
    #[schema(format = DateTime)]
    at: Option<String>,
    /// With `at`: `recorded`, `gap`, `before-record`, `pruned` or `future`.
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<&'static str>,
    /// The present is shown as last seen, since the cluster is unreachable or the view is over 5 s behind it.
    pub stale: bool,
    /// A sentence, when the answer is stale or `at` was not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// The kinds that could not be read in full.
    not_checked: Vec<String>,
    /// For a viewer who is limited to their namespaces, those that the answer covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<Vec<String>>,
    /// For a cluster that another process watches, its address there. Only it knows what fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    collector: Option<String>,
}

impl From<&Moment> for Freshness {
    fn from(moment: &Moment) -> Self {
        let staleness = || match moment.status.last_contact {
            _ if let Some(lag) = moment.status.lag(jiff::Timestamp::now()) => lag,
            Some(contact) => format!("This may be out of date: the last contact with the cluster was at {contact:.0}."),
            None => "Bayplan has not read the whole cluster since it started.".to_owned(),
        };
        Self {
            at: moment.at.map(|at| at.to_string()),
            coverage: moment.at.map(|_| moment.coverage.name()),
            stale: moment.is_stale(),
            warning: moment.coverage.warning().or_else(|| moment.is_stale().then(staleness)),
            not_checked: strings(moment.view.not_checked()),
            namespaces: moment.namespaces().map(strings),
            collector: moment.status.collector.clone(),
        }
    }
}

impl Freshness {
    pub fn warn(&mut self, sentence: String) {
        self.warning = Some(self.warning.take().into_iter().chain([sentence]).collect::<Vec<_>>().join(" "));
    }
}

impl Paging {
    pub fn limit(&self) -> Result<usize, Error> {
        let Some(text) = &self.limit else { return Ok(DEFAULT_LIMIT) };
        let limit = text.parse::<usize>().ok().filter(|limit| *limit > 0).map(|limit| limit.min(MAX_LIMIT));
        limit.ok_or_else(|| Error::bad_request(format!("limit: {text:?} is not a number from 1 to {MAX_LIMIT}")))
    }

    pub fn cursor<K: DeserializeOwned>(&self) -> Result<Option<K>, Error> {
        let read = |text: &str| {
            let bytes = text.as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
            serde_json::from_slice(&bytes.collect::<Option<Vec<u8>>>()?).ok()
        };
        let refusal = || Error::bad_request("cursor: it is not the `next` of a page of this list");
        self.cursor.as_deref().map(|text| read(text).ok_or_else(refusal)).transpose()
    }

    pub fn takes(&self, subject: &Key) -> bool {
        self.subject.as_ref().is_none_or(|wanted| wanted == subject)
    }

    /// One page of `all`, in the order of `key`, which must tell every two items apart. The cursor holds the last key
    /// and not a position, so items that come and go between pages make no other item repeat or go missing.
    pub fn page<T, K: Ord + Serialize + DeserializeOwned, J>(
        &self,
        freshness: impl Into<Freshness>,
        all: impl Iterator<Item = T>,
        key: impl Fn(&T) -> K,
        json: impl FnMut(T) -> J,
    ) -> Result<List<J>, Error> {
        let (limit, after) = (self.limit()?, self.cursor::<K>()?);
        let mut rest: Vec<(K, T)> = all.map(|item| (key(&item), item)).collect();
        let total = Some(rest.len());
        rest.retain(|(key, _)| after.as_ref().is_none_or(|after| key > after));
        rest.sort_by(|a, b| a.0.cmp(&b.0));
        let has_more = rest.len() > limit;
        rest.truncate(limit);
        let next = rest.last().filter(|_| has_more).map(|(key, _)| cursor_of(key));
        let items = rest.into_iter().map(|(_, item)| item).map(json).collect();
        Ok(List { items, total, next, freshness: freshness.into() })
    }
}

/// Hexadecimal, so that it needs no escaping in a URL or a shell.
pub fn cursor_of(key: &impl Serialize) -> String {
    serde_json::to_vec(key).unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether a value passes a filter that may not be set.
pub fn passes<T: PartialEq<U> + ?Sized, U>(value: &T, filter: Option<U>) -> bool {
    filter.is_none_or(|wanted| *value == wanted)
}
