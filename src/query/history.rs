//! Questions about the past: the entries that match a filter, and what differs between two moments.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Error, Params, Reader};
use crate::engine::history::{self, Dating, Entry, EntryType, Field, FieldChange};
use crate::engine::model::{Key, words};
use crate::store::{Coverage, Filter, Record};

/// How many of a subject's latest entries are searched for the time of a difference.
const MAX_DATING_ENTRIES: usize = 100;

/// `from` and `to`, both inclusive. A `to` in whole seconds takes in the whole of its second, as that is how pages
/// show times.
pub fn range(params: &Params) -> Result<(Option<Timestamp>, Option<Timestamp>), Error> {
    let end_of_second = |to: Timestamp| match to.subsec_nanosecond() {
        0 => to.checked_add(SignedDuration::from_millis(999)).unwrap_or(to),
        _ => to,
    };
    match (params.time("from")?, params.time("to")?.map(end_of_second)) {
        (Some(from), Some(to)) if from > to => {
            Err(Error::bad_request("from: it is later than `to`; swap the two times"))
        }
        range => Ok(range),
    }
}

/// The filters of history and of a comparison.
pub struct Selection {
    pub filter: Filter,
    /// Why the `subject` parameter matches nothing.
    pub subject_warning: Option<String>,
}

impl Selection {
    pub async fn read(reader: &Reader, params: &Params) -> Result<Self, Error> {
        let (from, to) = range(params)?;
        let types = params.pairs().filter(|(name, _)| *name == "type").flat_map(|(_, list)| list.split(','));
        let types: Result<_, String> = types.map(str::trim).filter(|name| !name.is_empty()).map(str::parse).collect();
        let text = |name| params.get(name).map(str::to_owned);
        let mut filter = Filter {
            from,
            to: to.into_iter().chain(params.time("at")?).min(),
            namespace: text("namespace"),
            pool: text("pool"),
            actor: text("actor"),
            types: types.map_err(|why| Error::bad_request(format!("type: {why}")))?,
            ..Filter::default()
        };
        let Some(written) = params.get("subject") else { return Ok(Self { filter, subject_warning: None }) };
        let found = find_subjects(reader, written, params.get("namespace")).await?;
        let subject_warning = match &found[..] {
            [_] => None,
            [] => Some(format!(
                "The record has no subject {}. Write Kind/namespace/name, or as for kubectl: deploy/web, node/w2.",
                words::one_line(written, 200)
            )),
            _ => Some(format!("{written} could be {}. Give the whole subject, or a namespace.", words::some(&found))),
        };
        // No subject has an empty name.
        filter.subject = Some(found.into_iter().next().filter(|_| subject_warning.is_none()).unwrap_or_default());
        Ok(Self { filter, subject_warning })
    }

    fn takes(&self, entry: &Entry) -> bool {
        let Filter { subject, namespace, pool, types, .. } = &self.filter;
        let is_in = |namespace: &String| entry.subject.as_ref().is_some_and(|key| key.namespace == namespace.as_str());
        (subject.is_none() || entry.subject == *subject)
            && (types.is_empty() || types.contains(&entry.kind))
            && namespace.as_ref().is_none_or(is_in)
            && pool.as_ref().is_none_or(|pool| entry.pools.iter().any(|name| name == pool.as_str()))
    }
}

/// The subjects, present or deleted, that a person may mean by `Deployment/shop/web`, `deploy/web`, `deploy web`,
/// `shop/web` or `web`.
async fn find_subjects(reader: &Reader, written: &str, namespace: Option<&str>) -> Result<Vec<Key>, Error> {
    let view = reader.view();
    if let Ok(exact) = written.parse::<Key>() {
        let filter = Filter { subject: Some(exact.clone()), ..Filter::default() };
        if view.workloads.contains_key(&exact) || !reader.record().history(&filter, None, 1).await?.items.is_empty() {
            return Ok(vec![exact]);
        }
    }
    let parts: Vec<&str> = written.split(['/', ' ']).filter(|part| !part.is_empty()).collect();
    let Some((name, qualifiers)) = parts.split_last() else { return Ok(Vec::new()) };
    let mut named = BTreeSet::from_iter(reader.record().subjects_named(name).await?);
    // Its entries may all have been pruned.
    named.extend(view.workloads.keys().filter(|key| key.name == *name).cloned());
    named.extend(view.nodes.get(&(*name).into()).map(|node| Key::node(&node.name)));
    let is_meant = |key: &Key| match qualifiers {
        [] => true,
        [word] => key.is_kind(word) || key.namespace == *word,
        [kind, namespace] => key.is_kind(kind) && key.namespace == *namespace,
        _ => false,
    };
    let is_within = |key: &Key| namespace.is_none_or(|namespace| key.namespace == namespace);
    Ok(named.into_iter().filter(|key| is_meant(key) && is_within(key)).collect())
}

/// How the recorded cluster differs between two moments.
pub struct Comparison {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Not dated yet: see [`Self::dated`].
    pub differences: Vec<Entry>,
    pub warnings: Vec<String>,
}

/// One difference between two moments.
pub struct Difference {
    pub entry: Entry,
    /// Whether the entry's time is that of the change. If not, it happened at some time between the two moments.
    pub is_dated: bool,
}

impl Comparison {
    pub async fn new(record: &Record, selection: Selection, from: Timestamp, to: Timestamp) -> Result<Self, Error> {
        let (before, after) = (record.at(from).await?, record.at(to).await?);
        let mut warnings = Vec::from_iter(selection.subject_warning.clone());
        for (name, past) in [("From", &before), ("To", &after)] {
            warnings.extend(past.coverage.warning().map(|warning| format!("{name}: {warning}")));
            let unread = words::all(past.view.not_checked());
            warnings.extend((!unread.is_empty()).then(|| {
                format!("{name}: Bayplan could not read {unread} then, so what depends on that is as last known.")
            }));
        }
        let compare = move || {
            let is_recorded = !matches!(before.coverage, Coverage::BeforeRecord(_) | Coverage::Pruned(_));
            let mut differences = history::compare(is_recorded.then_some(&*before.view), &after.view);
            differences.retain(|entry| selection.takes(entry));
            differences
        };
        let differences = tokio::task::spawn_blocking(compare).await.map_err(anyhow::Error::from)?;
        Ok(Self { from, to, differences, warnings })
    }

    /// Gives some of the differences the time of the history entry that completed each.
    pub async fn dated(&self, record: &Record, differences: Vec<Entry>) -> Result<Vec<Difference>, Error> {
        let mut dated = Vec::new();
        for entry in differences {
            let (from, to, subject) = (Some(self.from), Some(self.to), entry.subject.clone());
            let filter = Filter { from, to, subject, types: vec![entry.kind], ..Filter::default() };
            let steps = record.history(&filter, None, MAX_DATING_ENTRIES).await?.items;
            dated.push(match last_step(&entry, &steps) {
                // Only the entry knows what set a finding off.
                Some(step) if entry.detail.finding.is_some() => Difference { entry: step.clone(), is_dated: true },
                Some(step) => {
                    Difference { entry: Entry { time: step.time, dating: step.dating, ..entry }, is_dated: true }
                }
                None => Difference { entry: Entry { dating: Dating::Observed, ..entry }, is_dated: false },
            });
        }
        Ok(dated)
    }
}

/// The newest of `steps` that has a part in a difference, provided that they account for all of it.
fn last_step<'a>(difference: &Entry, steps: &'a [Entry]) -> Option<&'a Entry> {
    let finding = |entry: &Entry| entry.detail.finding.as_ref().map(|finding| (finding.code, finding.cause.clone()));
    let mut steps = steps.iter().filter(|step| finding(step) == finding(difference));
    if matches!(difference.kind, EntryType::FirstSeen | EntryType::WorkloadAdded | EntryType::WorkloadRemoved)
        || difference.detail.changes.is_empty()
    {
        return steps.next();
    }
    let step_of = |change: &FieldChange| {
        let is_same = |other: &FieldChange| other.field == change.field && other.after == change.after;
        steps.clone().find(|step| step.detail.changes.iter().any(is_same))
    };
    // A pool's count follows from those of its nodes.
    let changes = || difference.detail.changes.iter();
    let has_nodes = changes().any(|change| matches!(change.field, Field::PodsOnNode(_)));
    let own = changes().filter(|change| !has_nodes || !matches!(change.field, Field::PodsInPool(_)));
    own.map(step_of).collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|step| step.id)
}
