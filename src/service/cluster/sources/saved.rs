//! A cluster from saved files, as a source that never changes unless the adapters do.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};

use crate::engine::decode::feeds;
use crate::engine::model::{Change, Cluster, Kind, Text};
use crate::engine::settings::Settings;
use crate::service::cluster::Published;
use crate::service::cluster::clock::system_time;
use crate::source::files;
use crate::source::live::{Event, Progress};

/// How often a source that cannot lose contact says that it is still there.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);
/// Stands for the uid of `kube-system` where the files lack it, so that they are not taken for any real cluster.
const NO_UID: &str = "unknown";

pub struct Saved {
    pub cluster: Cluster,
    pub identity: Text,
    pub taken: Option<Timestamp>,
}

pub async fn load(paths: Vec<PathBuf>, settings: Arc<Settings>) -> Result<Saved> {
    let read = move || {
        let (mut cluster, mut identity) = (Cluster::default(), NO_UID.into());
        let mut identify = |_: &str, kind: &str, json: &[u8]| {
            if Kind::of(kind) == Some(Kind::Namespace)
                && let Ok(namespace) = serde_json::from_slice::<serde_json::Value>(json)
                && namespace["metadata"]["name"] == "kube-system"
                && let Some(uid) = namespace["metadata"]["uid"].as_str()
            {
                identity = uid.into();
            }
        };
        let taken = files::read(&paths, &settings, &mut |change| _ = cluster.apply(change), &mut identify)?;
        Ok(Saved { cluster, identity, taken })
    };
    tokio::task::spawn_blocking(read).await?
}

/// Runs until nothing reads the events any more. Other adapters keep other fields, so they need the files read again.
pub async fn follow(
    paths: Vec<PathBuf>,
    mut settings: watch::Receiver<Arc<Settings>>,
    events: mpsc::Sender<Event>,
    published: Arc<Published>,
) -> Result<()> {
    let mut read_with = settings.borrow().clone();
    events.send(Event::Synced).await?;
    loop {
        if let Ok(Err(_)) = tokio::time::timeout(HEARTBEAT_INTERVAL, settings.changed()).await {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
        events.send(Event::Contact(system_time())).await?;
        let new = settings.borrow().clone();
        if new.operands.adapters == read_with.operands.adapters || paths.iter().any(|path| path == Path::new("-")) {
            continue;
        }
        let (old, paths) = (std::mem::replace(&mut read_with, new.clone()), paths.clone());
        match tokio::task::spawn_blocking(move || read_again(&paths, &old, &new)).await? {
            Ok(changes) => {
                for event in [Event::Listing(Progress::default()), Event::Changes(changes), Event::Synced] {
                    events.send(event).await?;
                }
            }
            Err(error) => {
                let cause = format!("the new adapters are not in force: {error:#}");
                tracing::warn!("{cause}");
                published.report(|status| status.settings_error = Some(cause));
            }
        }
    }
}

/// The custom resources, in place of those that the old adapters took.
fn read_again(paths: &[PathBuf], old: &Settings, new: &Arc<Settings>) -> Result<Vec<Change>> {
    let adapted: Vec<Text> = old.adapters().chain(new.adapters()).map(|adapter| adapter.subject_kind()).collect();
    let stale = feeds(old).into_iter().filter(|feed| adapted.contains(&feed.scope.kind));
    let mut changes: Vec<Change> = stale.map(|feed| Change::Listed(feed.scope, Default::default())).collect();
    let mut keep = |change: Change| {
        let kind = match &change {
            Change::Apply(key, _) | Change::Delete(key) | Change::Unreadable(key, _) => &key.kind,
            Change::Listed(scope, _) | Change::Unlisted(scope, _) => &scope.kind,
        };
        if adapted.contains(kind) {
            changes.push(change);
        }
    };
    files::read(paths, new, &mut keep, &mut |_, _, _| {})?;
    Ok(changes)
}
