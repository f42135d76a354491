//! What the feeds of one session share: the way to the service, and a connection that is known to be sound.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use futures::future::join;
use http::StatusCode;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use super::api::{Api, PROMPTLY};
use super::backoff::Backoff;
use super::collection::{Discovered, Groups};
use super::event::Event;
use super::failure::Failure;
use super::silence::{self, SILENCE_TIMEOUT};
use super::status::Status;
use crate::engine::model::{Change, Text};

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A question that has waited this long is joined by one that a busy server never queues.
const LATE: Duration = Duration::from_secs(1);

/// The way to the service. It outlasts sessions.
pub struct EventSender {
    pub server: String,
    events: mpsc::Sender<Event>,
    status: Mutex<Status>,
    cluster_uid: OnceLock<String>,
}

impl EventSender {
    pub fn new(server: String, events: mpsc::Sender<Event>) -> Self {
        Self { server, events, status: Mutex::default(), cluster_uid: OnceLock::new() }
    }

    pub async fn send(&self, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.events.send(Event::Changes(changes)).await.ok();
        }
    }

    pub async fn send_versioned(&self, changes: Vec<(Change, Option<Text>)>) {
        if !changes.is_empty() {
            self.events.send(Event::Versioned(changes)).await.ok();
        }
    }

    /// Edits the status, and tells the service if that changes the sum of it.
    pub async fn report(&self, edit: impl FnOnce(&mut Status)) {
        // With a permit taken first, being cancelled cannot lose an event.
        let Ok(permit) = self.events.reserve().await else { return };
        let mut status = self.status();
        edit(&mut status);
        if let Some(event) = status.news(Instant::now()) {
            permit.send(event);
        }
    }

    /// Fails if the server does not answer, or is another cluster's.
    pub async fn identify(&self, api: &Api) -> Result<(), Failure> {
        let Some(theirs) = api.cluster_uid().await? else { return Ok(()) };
        match self.cluster_uid.get() {
            Some(ours) if *ours != theirs => return Err(Failure::OtherCluster { ours: ours.clone(), theirs }),
            Some(_) => {}
            None => {
                if let Ok(permit) = self.events.reserve().await {
                    permit.send(Event::Identified(self.cluster_uid.get_or_init(|| theirs).as_str().into()));
                }
            }
        }
        Ok(())
    }

    /// Waits for `question`, and meanwhile reports an outage if nothing at all is heard or etcd is down. The question
    /// goes on: a server that was only stalled is then not made to start every list over.
    pub async fn expect<T>(&self, api: &Api, question: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let is_etcd_down = AtomicBool::new(false);
        let etcd_outage = || {
            let cause = "does not answer, and its /readyz says that etcd is failing; check etcd";
            is_etcd_down.load(Relaxed).then(|| format!("the API server at {} {cause}", self.server))
        };
        // Without etcd, a server still answers discovery and sends bookmarks from memory, so it is never silent.
        let ask_for_health = async {
            loop {
                tokio::time::sleep(LATE).await;
                if api.bytes("/readyz", PROMPTLY).await.is_err_and(|failure| failure.is_of_etcd()) {
                    is_etcd_down.store(true, Relaxed);
                    self.report(|status| status.set_outage(etcd_outage())).await;
                }
            }
        };
        let tell = |is_silent: bool| {
            let silence = is_silent.then(|| Failure::Silence(SILENCE_TIMEOUT).explain(&self.server, None));
            let reason = etcd_outage().or(silence);
            self.report(|status| status.set_outage(reason))
        };
        let answer = tokio::select! {
            answer = question => answer?,
            (never, _) = join(silence::listen(|| api.last_heard(), tell), ask_for_health) => match never {},
        };
        self.report(|status| status.set_outage(None)).await;
        Ok(answer)
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Link<'a> {
    pub api: Api,
    pub sender: &'a EventSender,
    doubts: mpsc::UnboundedSender<oneshot::Sender<()>>,
    groups: tokio::sync::Mutex<Option<(Instant, Discovered)>>,
    revision: tokio::sync::OnceCell<Option<u64>>,
}

impl<'a> Link<'a> {
    /// The link, and its heartbeat, which must be polled and ends when the connection is lost.
    pub fn new(api: Api, sender: &'a EventSender) -> (Self, impl Future<Output = Failure>) {
        let (doubts, raised) = mpsc::unbounded_channel();
        (
            Self { api: api.clone(), sender, doubts, groups: Default::default(), revision: Default::default() },
            heartbeat(api, sender, raised),
        )
    }

    /// Returns once the server has shown, since the call, that it answers and is still the same cluster.
    /// If it does not, the session ends instead.
    pub async fn confirm(&self) {
        let (answer, answered) = oneshot::channel();
        if self.doubts.send(answer).is_err() || answered.await.is_err() {
            std::future::pending().await
        }
    }

    /// Whether the cluster is now behind a version of an earlier session, as after etcd is restored from a backup.
    /// A watch from such a version would report nothing, and no error.
    pub async fn is_behind(&self, version: &str) -> bool {
        let read = async || {
            let list: serde_json::Value = self.api.json("/api/v1/namespaces?limit=1").await.ok()?;
            list.pointer("/metadata/resourceVersion")?.as_str()?.parse().ok()
        };
        self.revision.get_or_init(read).await.zip(version.parse().ok()).is_some_and(|(now, then)| now < then)
    }

    /// The API groups as of no more than `age` ago, so that one request serves every feed.
    pub async fn groups(&self, age: Duration) -> Discovered {
        let asked = Instant::now();
        let mut cached = self.groups.lock().await;
        match &*cached {
            Some((fetched, groups)) if *fetched + age >= asked => groups.clone(),
            _ => cached.insert((Instant::now(), Groups::fetch(&self.api).await)).1.clone(),
        }
    }
}

/// Silence on a watch proves nothing, so ask a small question every few seconds, and whenever a feed has a doubt.
async fn heartbeat(
    api: Api,
    sender: &EventSender,
    mut raised: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
) -> Failure {
    loop {
        let mut doubts = Vec::new();
        tokio::time::timeout(HEARTBEAT, raised.recv_many(&mut doubts, usize::MAX)).await.ok();
        if let Err(failure) = sender.expect(&api, identify_patiently(&api, sender)).await {
            return failure;
        }
        for doubt in doubts {
            doubt.send(()).ok();
        }
        if let Ok(permit) = sender.events.reserve().await
            && sender.status().is_up_to_date()
        {
            permit.send(Event::Contact(Timestamp::now()));
        }
    }
}

/// A busy server is still there, and a new session would only add to its load.
async fn identify_patiently(api: &Api, sender: &EventSender) -> Result<(), Failure> {
    let mut backoff = Backoff::default();
    while let Err(failure) = sender.identify(api).await {
        let is_slow = matches!(failure, Failure::Silence(_)) && api.last_heard().elapsed() < SILENCE_TIMEOUT;
        if !is_slow && !failure.is(StatusCode::TOO_MANY_REQUESTS) {
            return Err(failure);
        }
        backoff.wait(&failure).await;
    }
    Ok(())
}
