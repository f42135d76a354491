//! Watching for good. A session is one client and the feeds on it; when it fails, the next takes up where it ended.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use futures::future::join_all;
use jiff::SignedDuration;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};

use super::api::Api;
use super::backoff::Backoff;
use super::connection::Connection;
use super::event::Event;
use super::follower::Follower;
use super::link::{EventSender, Link};
use crate::engine::decode::{Decoder, feeds};
use crate::engine::model::{Change, Scope, words};
use crate::engine::settings::{Adapter, Settings};

const TICK: Duration = Duration::from_secs(1);
/// A tick this late means that the process or its machine was not running.
const SUSPENSION: Duration = Duration::from_secs(20);
/// After a session that lasted this long, the next one starts at once.
const SOUND_SESSION: Duration = Duration::from_secs(30);

/// Sends events until their receiver is dropped. No failure ends it.
pub async fn watch(connection: Connection, settings: watch::Receiver<Arc<Settings>>, events: mpsc::Sender<Event>) {
    // Decoding a large list would hold up pages, so it has threads of its own: one can read a socket while the other
    // decodes. All clusters share them, as each thread keeps memory of its own, and no watch ever blocks one.
    static THREADS: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());
    match &*THREADS {
        Ok(threads) => _ = threads.spawn(follow(connection, settings, events)).await,
        Err(error) => tracing::error!("cannot start the threads that watch the cluster: {error}"),
    }
}

async fn follow(connection: Connection, mut settings: watch::Receiver<Arc<Settings>>, events: mpsc::Sender<Event>) {
    let sender = EventSender::new(connection.server(), events.clone());
    let mut in_force = settings.borrow_and_update().clone();
    let mut followers = Vec::new();
    adopt(&mut followers, &in_force, &in_force, &sender).await;
    loop {
        tokio::select! {
            biased;
            () = events.closed() => return,
            length = keep_time(&sender) => {
                let reason = format!("Bayplan was suspended for {}", words::duration(length));
                sender.report(|status| status.set_outage(Some(reason))).await;
            }
            Some(new) = other_adapters(&mut settings, &in_force) => {
                adopt(&mut followers, &in_force, &new, &sender).await;
                in_force = new;
            }
            () = run_sessions(&connection, &mut followers, &sender) => {}
        }
    }
}

/// Never returns.
async fn run_sessions(connection: &Connection, followers: &mut [Follower], sender: &EventSender) {
    let mut backoff = Backoff::default();
    loop {
        sender.report(|status| followers.iter().for_each(|follower| follower.fall_behind(status, None))).await;
        let (link, heartbeat) = Link::new(connect(connection, sender).await, sender);
        let started = Instant::now();
        let failure = tokio::select! {
            failure = heartbeat => failure,
            _ = join_all(followers.iter_mut().map(|follower| follower.run(&link))) => continue,
        };
        tracing::debug!(%failure, "reconnecting");
        sender.report(|status| followers.iter().for_each(|follower| follower.fall_behind(status, None))).await;
        if started.elapsed() >= SOUND_SESSION {
            backoff = Backoff::default();
        }
        backoff.wait(&failure).await;
    }
}

/// One failed request is no outage; failing to connect afresh is.
async fn connect(connection: &Connection, sender: &EventSender) -> Api {
    let mut backoff = Backoff::default();
    let mut kept = None;
    loop {
        let attempt = async {
            let api = match &kept {
                Some(api) => api,
                None => kept.insert(Api::new(connection).await?),
            };
            let greeting = async {
                api.wait_until_started().await?;
                sender.identify(api).await
            };
            sender.expect(api, greeting).await.map(|()| api.clone())
        };
        match attempt.await {
            Ok(api) => return api,
            Err(failure) => {
                sender.report(|status| status.set_outage(Some(failure.explain(&sender.server, None)))).await;
                backoff.wait(&failure).await;
                if failure.is_about_credentials() || backoff.failures % 8 == 0 {
                    kept = None;
                }
            }
        }
    }
}

/// Lets time pass for the status, and returns when the process has been suspended, with for how long.
async fn keep_time(sender: &EventSender) -> SignedDuration {
    loop {
        let before = SystemTime::now();
        tokio::time::sleep(TICK).await;
        match before.elapsed() {
            Ok(length) if length > SUSPENSION => return length.try_into().unwrap_or(SignedDuration::MAX),
            _ => sender.report(|_| {}).await,
        }
    }
}

async fn other_adapters(settings: &mut watch::Receiver<Arc<Settings>>, old: &Settings) -> Option<Arc<Settings>> {
    settings.wait_for(|new| new.operands.adapters != old.operands.adapters).await.ok().map(|new| new.clone())
}

/// Makes the followers those that the new settings need. One whose adapters changed starts over, as it keeps other
/// fields now.
async fn adopt(followers: &mut Vec<Follower>, old: &Settings, new: &Arc<Settings>, sender: &EventSender) {
    let wanted = feeds(new);
    let is_unchanged = |scope: &Scope| adapters(old, scope).eq(adapters(new, scope));
    let outdated = |follower: &mut Follower| !wanted.contains(&follower.feed) || !is_unchanged(&follower.feed.scope);
    let mut gone: Vec<Scope> = followers.extract_if(.., outdated).map(|follower| follower.feed.scope).collect();
    gone.retain(|scope| wanted.iter().all(|feed| feed.scope != *scope));

    sender.send(gone.iter().map(|scope| Change::Listed(scope.clone(), Default::default())).collect()).await;
    let reported = sender.report(|status| {
        status.set_feed_count(wanted.len());
        gone.iter().for_each(|scope| status.settle(scope));
        for feed in wanted {
            if followers.iter().all(|follower| follower.feed != feed) {
                let follower = Follower::new(feed, Decoder::new(new.clone()));
                follower.fall_behind(status, None);
                status.wait_for(&follower.feed.scope);
                followers.push(follower);
            }
        }
    });
    reported.await;
}

fn adapters<'a>(settings: &'a Settings, scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Adapter>> {
    settings.adapters().filter(|adapter| adapter.subject_kind() == scope.kind)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn answer(url: http::Uri) -> String {
        let node = json!({"metadata": {"name": "watched", "resourceVersion": "2"}});
        match url.to_string().starts_with("/api/v1/nodes?watch") {
            true => format!("{}\n", json!({"type": "ADDED", "object": node})),
            false => json!({"metadata": {"resourceVersion": "1"}, "items": [], "groups": []}).to_string(),
        }
    }

    #[test]
    fn events_are_decoded_while_the_callers_threads_are_all_busy() {
        let elsewhere = Runtime::new().unwrap();
        let socket = elsewhere.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        let config = json!({
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", socket.local_addr().unwrap())}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        });
        serde_json::to_writer(&kubeconfig, &config).unwrap();
        elsewhere.spawn(axum::serve(socket, axum::Router::new().fallback(answer)).into_future());
        let connection = elsewhere.block_on(Connection::find(Some(kubeconfig.path()), Some("c"))).unwrap();

        // This runtime starts the watch, and then gets no more turns.
        let callers = Builder::new_current_thread().enable_all().build().unwrap();
        let ((_settings, in_force), (sender, mut events)) = (watch::channel(Arc::default()), mpsc::channel(8));
        callers.spawn(watch(connection, in_force, sender));
        callers.block_on(tokio::task::yield_now());

        let is_the_node = |(change, _): &(Change, _)| matches!(change, Change::Apply(key, _) if key.name == "watched");
        let decoded = async move {
            while !matches!(events.recv().await.unwrap(), Event::Versioned(changes) if changes.iter().any(is_the_node))
            {
            }
        };
        elsewhere.block_on(async { tokio::time::timeout(Duration::from_secs(60), decoded).await }).unwrap();
    }
}
