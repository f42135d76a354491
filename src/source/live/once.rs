//! Reading a cluster once, for the commands that do not stay.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use http::StatusCode;

use super::api::Api;
use super::backoff::Backoff;
use super::collection::{Collection, Discovered, Groups, is_vital, may_be_unserved};
use super::connection::Connection;
use super::failure::Failure;
use super::list::List;
use crate::engine::decode::{Decoder, Feed, feeds};
use crate::engine::model::{Change, Cluster, Kind, Text};
use crate::engine::settings::Settings;

const RETRIES: u32 = 3;
const SERVER_HINT: &str = ". Without that right, ask a running Bayplan with --server URL";

pub struct Listing<T> {
    pub feed: Feed,
    /// Or why they cannot be listed. A kind that the cluster does not have has no objects.
    pub objects: Result<Vec<T>, Text>,
}

pub async fn load(connection: &Connection, settings: Arc<Settings>, on_object: fn()) -> Result<Cluster> {
    let decoder = Decoder::new(settings.clone());
    let mut cluster = Cluster::default();
    let decode = |feed: &Feed, _: &str, json: &[u8]| decoder.decode(&feed.scope.kind, json).inspect(|_| on_object());
    for listing in list_all(connection, &settings, decode).await? {
        for change in listing.objects.unwrap_or_else(|why| vec![Change::Unlisted(listing.feed.scope, why)]) {
            cluster.apply(change);
        }
    }
    Ok(cluster)
}

/// Lists every feed, and keeps what `read` makes of each object's feed, `apiVersion` and JSON.
pub async fn list_all<T>(
    connection: &Connection,
    settings: &Settings,
    read: impl Fn(&Feed, &str, &[u8]) -> Option<T>,
) -> Result<Vec<Listing<T>>> {
    let explain = |failure: Failure| anyhow!(failure.explain(&connection.server(), None));
    let api = Api::new(connection).await.map_err(explain)?;
    api.wait_until_started().await.map_err(explain)?;
    let groups = match persist(|| Groups::fetch(&api)).await {
        Err(failure) if !failure.is(StatusCode::FORBIDDEN) => return Err(explain(failure)),
        groups => groups,
    };

    let listings = feeds(settings).into_iter().map(|feed| async {
        match persist(|| list(&api, &groups, &feed, &read)).await {
            Ok(objects) => Ok(Listing { feed, objects: Ok(objects) }),
            Err(failure) if leaves_nothing_to_say(&feed, &failure) => {
                let hint = if failure.is(StatusCode::FORBIDDEN) { SERVER_HINT } else { "" };
                Err(anyhow!(failure.explain(&connection.server(), Some(&feed)) + hint))
            }
            Err(failure) => Ok(Listing { feed, objects: Err(failure.to_string().into()) }),
        }
    });
    try_join_all(listings).await
}

/// Without nodes no verdict is possible; and a server that has gone away is not a cluster with holes in it.
fn leaves_nothing_to_say(feed: &Feed, failure: &Failure) -> bool {
    feed.scope.kind == Kind::Node
        || failure.is_about_credentials()
        || matches!(failure, Failure::Network(_))
        || (is_vital(feed) && !failure.is(StatusCode::FORBIDDEN))
}

async fn list<T>(
    api: &Api,
    groups: &Discovered,
    feed: &Feed,
    read: &impl Fn(&Feed, &str, &[u8]) -> Option<T>,
) -> Result<Vec<T>, Failure> {
    let list_from = async |collection: Collection| {
        let (mut list, mut objects) = (List::start(api, feed, &collection), Vec::new());
        while list.next_page(|json| objects.extend(read(feed, &collection.api_version, json))).await? {}
        Ok(objects)
    };
    if let Some(usual) = Collection::built_in(feed) {
        match list_from(usual).await {
            Err(failure) if may_be_unserved(feed, &failure) => {}
            outcome => return outcome,
        }
    }
    match Collection::discover(api, &*groups.clone()?, feed).await? {
        Some(found) => list_from(found).await,
        None => Ok(Vec::new()),
    }
}

/// Tries again after a failure that may pass.
async fn persist<T, F: Future<Output = Result<T, Failure>>>(attempt: impl Fn() -> F) -> Result<T, Failure> {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Err(failure @ (Failure::Refused { code: 410 | 429 | 500.., .. } | Failure::Network(_)))
                if backoff.failures < RETRIES =>
            {
                backoff.wait(&failure).await;
            }
            outcome => return outcome,
        }
    }
}
