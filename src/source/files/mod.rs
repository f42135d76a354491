//! Reads a saved cluster from files, folders or standard input, one object at a time.

mod folder;
mod list;
mod receipt;
mod stream;
#[cfg(test)]
mod tests;
mod window;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::de::IgnoredAny;

pub use self::folder::expand;
use self::list::Found;
pub use self::receipt::Receipt;
use crate::engine::decode::{Decoder, Feed, feeds};
use crate::engine::model::{Change, Cluster, Kind, Object, Unread, subject_kind, words};
use crate::engine::settings::Settings;
use crate::text;

const HOW_TO_SAVE: &str = "save a cluster with `bayplan snapshot cluster.json`, or with \
    `kubectl get nodes,namespaces,pods,deploy,rs,sts,ds,jobs,cronjobs,runtimeclasses -A -o json`";

/// A cluster, and the moment at which it was saved if the files say.
pub fn load(paths: &[PathBuf], settings: &Arc<Settings>) -> Result<(Cluster, Option<Timestamp>)> {
    let mut cluster = Cluster::default();
    let taken = read(paths, settings, &mut |change| _ = cluster.apply(change), &mut |_, _, _| {})?;
    Ok((cluster, taken))
}

/// Is shown each object's `apiVersion`, `kind` and JSON.
pub type RawSink<'a> = dyn FnMut(&str, &str, &[u8]) + 'a;

/// Emits every object in the files, then `Unlisted` for each kind of which they show no sign.
pub fn read(
    paths: &[PathBuf],
    settings: &Arc<Settings>,
    emit: &mut dyn FnMut(Change),
    on_raw: &mut RawSink,
) -> Result<Option<Timestamp>> {
    let decoder = Decoder::new(settings.clone());
    let (mut saved_kinds, mut receipt) = (BTreeSet::new(), Receipt::default());
    let (mut has_node, mut unreadable_node) = (false, None);
    scan(paths, &mut |found| {
        let (Found::Object { api_version, kind: plain_kind, .. } | Found::ListOf { api_version, kind: plain_kind }) =
            found;
        let kind = subject_kind(api_version, plain_kind);
        saved_kinds.insert(kind.clone());
        let Found::Object { json, .. } = found else { return Ok(()) };
        if (api_version, plain_kind) == (Receipt::API_VERSION, Receipt::KIND) {
            receipt = serde_json::from_slice(json)?;
            saved_kinds.extend(receipt.listed.iter().cloned());
            receipt.unreadable.iter().for_each(|(key, cause)| emit(Change::Unreadable(key.clone(), cause.clone())));
        } else if let Some(change) = decoder.decode(&kind, json) {
            has_node |= matches!(change, Change::Apply(_, Object::Node(_)));
            if let Change::Unreadable(key, cause) = &change {
                serde_json::from_slice::<IgnoredAny>(json).map_err(|error| anyhow!("not valid JSON: {error} of it"))?;
                unreadable_node = unreadable_node.take().or((kind == Kind::Node).then(|| format!("{key}: {cause}")));
            }
            emit(change);
            on_raw(api_version, plain_kind, json);
        }
        Ok(())
    })?;
    if !has_node {
        let names = words::some(paths.iter().map(|path| text::name(path)));
        match unreadable_node {
            Some(cause) => bail!("no nodes in {names} can be read ({cause}); {HOW_TO_SAVE}"),
            None => bail!("there are no nodes in {names}; {HOW_TO_SAVE}"),
        }
    }
    for Feed { scope, .. } in feeds(settings) {
        match receipt.unlisted.get(&scope.kind) {
            Some(why) => emit(Change::Unlisted(scope, why.clone())),
            None if !saved_kinds.contains(&scope.kind) => emit(Change::Unlisted(scope, Unread::NOT_SAVED.into())),
            None => {}
        }
    }
    Ok(receipt.taken)
}

fn scan(paths: &[PathBuf], sink: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
    for path in paths {
        for file in expand(path)? {
            let outcome = text::open(&file).map_err(Into::into).and_then(|mut input| stream::read(&mut input, sink));
            outcome.with_context(|| format!("cannot read {}", text::name(&file)))?;
        }
    }
    Ok(())
}
