//! Reads a saved cluster from files, folders or standard input, one object at a time.

mod folder;
mod json;
mod list;
mod stream;
#[cfg(test)]
mod tests;
mod window;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::IgnoredAny;

pub use self::folder::expand;
pub use self::list::Found;
use super::decode::{Decoder, feeds};
use super::yaml::text;
use crate::model::{Change, Cluster, Object, subject_kind, words};
use crate::settings::Settings;

pub const HOW_TO_SAVE: &str = "save a cluster with `bayplan snapshot cluster.json`, or with \
    `kubectl get nodes,namespaces,pods,deploy,rs,sts,ds,jobs,cronjobs,runtimeclasses -A -o json`";

pub fn load(paths: &[PathBuf], settings: &Arc<Settings>) -> Result<Cluster> {
    let mut cluster = Cluster::default();
    read(paths, settings, &mut |change| _ = cluster.apply(change))?;
    Ok(cluster)
}

/// Every object in the files, then `Unlisted` for each kind of which they show no sign.
pub fn read(paths: &[PathBuf], settings: &Arc<Settings>, emit: &mut dyn FnMut(Change)) -> Result<()> {
    let decoder = Decoder::new(settings.clone());
    let mut saved_kinds = BTreeSet::new();
    let (mut has_node, mut unreadable_node) = (false, None);
    scan(paths, &mut |found| {
        let (Found::Object { api_version, kind, .. } | Found::ListOf { api_version, kind }) = found;
        let kind = subject_kind(api_version, kind);
        if let Found::Object { json, .. } = found
            && let Some(change) = decoder.decode(&kind, json)
        {
            has_node |= matches!(change, Change::Apply(_, Object::Node(_)));
            if let Change::Unreadable(key, cause) = &change {
                serde_json::from_slice::<IgnoredAny>(json).map_err(|error| anyhow!("not valid JSON: {error} of it"))?;
                if kind == "Node" {
                    unreadable_node = Some(format!("{key}: {cause}"));
                }
            }
            emit(change);
        }
        saved_kinds.insert(kind);
        Ok(())
    })?;
    if !has_node {
        let names = words::some(paths.iter().map(|path| text::name(path)));
        match unreadable_node {
            Some(cause) => bail!("no nodes in {names} can be read ({cause}); {HOW_TO_SAVE}"),
            None => bail!("there are no nodes in {names}; {HOW_TO_SAVE}"),
        }
    }
    for feed in feeds(settings).into_iter().filter(|feed| !saved_kinds.contains(&feed.scope.kind)) {
        emit(Change::Unlisted(feed.scope, "not in the saved files".into()));
    }
    Ok(())
}

/// What the files hold, undecoded.
pub fn scan(paths: &[PathBuf], sink: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
    for path in paths {
        for file in expand(path)? {
            let outcome = text::open(&file).map_err(Into::into).and_then(|mut input| stream::read(&mut input, sink));
            outcome.with_context(|| format!("cannot read {}", text::name(&file)))?;
        }
    }
    Ok(())
}
