//! Events in; messages for the recorder, and published views, out.

use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::engine::analysis::{View, analyze};
use crate::engine::decode::Decoder;
use crate::engine::model::{Change, Cluster};
use crate::engine::settings::Settings;
use crate::notify::Peer;
use crate::service::cluster::analyzer::{Analyze, Analyzer, Start};
use crate::service::cluster::publish::Publisher;
use crate::service::cluster::queue::Observation;
use crate::source::live::{Event, Progress};

fn change(object: &Value) -> Change {
    let json = object.to_string().into_bytes();
    Decoder::new(Arc::default()).decode(&Decoder::kind_of(&json).unwrap(), &json).unwrap()
}

fn relabel(disk: &str) -> Event {
    let metadata = json!({"name": "w1", "labels": {"disk": disk}});
    Event::Changes(vec![change(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))])
}

fn disk(view: &View) -> &str {
    view.nodes.nodes()[0].labels.get("disk").unwrap()
}

struct Running {
    fixture: Fixture,
    events: mpsc::Sender<Event>,
}

impl Running {
    /// In sync, and past its first view, of a node with `disk=ssd`.
    async fn start(analyze: Analyze) -> Self {
        let (fixture, (events, received)) = (Fixture::new(None), mpsc::channel(8));
        let start = Start { cluster: Cluster::default(), previous: None, frozen: None, analyze };
        let settings = watch::channel(Arc::<Settings>::default()).1;
        let publisher = Publisher::new(fixture.published.clone(), Peer::alone());
        let analyzer = Analyzer::new(start, settings, fixture.clock.clone(), publisher, fixture.queue.clone());
        tokio::spawn(analyzer.run(received, CancellationToken::new()));
        let running = Self { fixture, events };
        running.send([relabel("ssd"), Event::Synced]).await;
        running.seen().await;
        sleep(3 * SECOND).await;
        running
    }

    async fn send(&self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.events.send(event).await.unwrap();
        }
    }

    /// The next message, unless an hour passes first.
    async fn next(&self) -> Option<Message> {
        timeout(HOUR, self.fixture.queue.next()).await.ok()
    }

    async fn seen(&self) -> Observation {
        let Some(Message::Seen(observation)) = self.next().await else { panic!("no view came next") };
        observation
    }

    async fn interruption(&self) -> String {
        let Some(Message::Interrupted(cause) | Message::Lost(cause)) = self.next().await else {
            panic!("no interruption came next")
        };
        cause
    }
}

#[tokio::test(start_paused = true)]
async fn a_view_waits_a_moment_for_its_history_and_no_longer() {
    let running = Running::start(analyze).await;
    running.send([relabel("hdd")]).await;
    let _unrecorded = running.seen().await;
    sleep(SECOND / 4).await;
    assert_eq!(disk(&running.fixture.published.view()), "ssd");
    sleep(SECOND / 4).await;
    assert_eq!(disk(&running.fixture.published.view()), "hdd");
}

#[tokio::test(start_paused = true)]
async fn a_label_that_is_set_and_reset_at_once_gives_both_views() {
    let running = Running::start(analyze).await;
    running.send([relabel("hdd"), relabel("ssd")]).await;
    assert_eq!([disk(&running.seen().await.view), disk(&running.seen().await.view)], ["hdd", "ssd"]);
    running.send([relabel("ssd")]).await;
    assert!(running.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_node_does_not_wait_out_the_pause_after_an_analysis() {
    let running = Running::start(analyze).await;
    let started = tokio::time::Instant::now();
    for disk in ["hdd", "nvme", "tape"] {
        running.send([relabel(disk)]).await;
        running.seen().await;
    }
    assert!(started.elapsed() < SECOND / 5);
}

#[tokio::test(start_paused = true)]
async fn a_resource_claim_does_not_wait_out_the_pause_and_a_pod_does() {
    let running = Running::start(analyze).await;
    for (version, kind, waits) in [("resource.k8s.io/v1", "ResourceClaim", false), ("v1", "Pod", true)] {
        let started = tokio::time::Instant::now();
        for name in ["a", "b", "c"] {
            let object = json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": "ml", "name": name}});
            running.send([Event::Changes(vec![change(&object)])]).await;
            running.seen().await;
        }
        assert_eq!(started.elapsed() > SECOND / 5, waits, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_evaluated_or_vouched_for_while_the_state_is_stale() {
    let running = Running::start(analyze).await;
    running.send([Event::Lost("it rained".to_owned())]).await;
    assert!(running.interruption().await.contains("it rained"));
    running.send([Event::Listing(Progress::default()), relabel("hdd"), Event::Contact(START)]).await;
    assert!(running.next().await.is_none());
    assert!(!running.fixture.published.status().connected);

    running.send([Event::Synced]).await;
    assert_eq!(disk(&running.seen().await.view), "hdd");
    sleep(SECOND).await;
    assert!(running.fixture.published.status().connected);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_grace_period_raises_a_finding_with_no_event() {
    let running = Running::start(analyze).await;
    let now = running.fixture.clock.system_time();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main"}]},
        "metadata": {"namespace": "shop", "name": "big", "creationTimestamp": START},
        "status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]}});
    running.send([Event::Changes(vec![change(&pod)])]).await;
    assert_eq!(running.seen().await.view.totals().findings, []);
    let later = running.seen().await;
    assert_eq!(later.view.totals().findings.len(), 1);
    assert_eq!(later.when.time.duration_since(now).as_secs() / 10, 11);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_an_analysis_is_a_gap_and_never_reads_as_healthy() {
    let running = Running::start(|cluster, settings, previous, time| {
        let view = analyze(cluster, settings, previous, time);
        assert_ne!(disk(&view), "cursed");
        view
    })
    .await;
    running.send([relabel("cursed")]).await;
    assert!(running.interruption().await.contains("analysis failed"));
    running.send([Event::Contact(running.fixture.clock.system_time())]).await;
    sleep(60 * SECOND).await;
    let status = running.fixture.published.status();
    assert!(!status.connected && status.disconnect_cause.unwrap().contains("analysis failed"));
    assert_eq!(disk(&running.fixture.published.view()), "ssd");

    running.send([relabel("hdd")]).await;
    assert_eq!(disk(&running.seen().await.view), "hdd");
    sleep(SECOND).await;
    assert!(running.fixture.published.status().connected);
}

#[tokio::test(start_paused = true)]
async fn after_a_panic_nothing_of_the_last_analysis_is_used_again() {
    let running = Running::start(|cluster, settings, previous, time| {
        assert!(previous.is_none_or(|view| view.cluster.is_none()));
        analyze(cluster, settings, previous, time)
    })
    .await;
    running.send([relabel("hdd")]).await;
    running.interruption().await;
    assert_eq!(disk(&running.seen().await.view), "hdd");
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_clock_dates_nothing_until_it_has_stood_for_an_hour() {
    let running = Running::start(analyze).await;
    for (error, disk) in [(YEARS, "a"), (-YEARS, "b"), (SignedDuration::ZERO, "c"), (YEARS, "d")] {
        running.fixture.set_clock_ahead(error);
        running.send([relabel(disk)]).await;
        let when = running.seen().await.when;
        assert!((START..START + 10 * SECOND).contains(&when.time) && when.contact <= when.time, "{when:?}");
    }
    sleep(HOUR).await;
    running.send([Event::Contact(running.fixture.clock.system_time())]).await;
    assert!(running.interruption().await.contains("clock"));
    assert!(running.seen().await.when.time > START + YEARS);
}

#[tokio::test(start_paused = true)]
async fn a_slow_analysis_is_said_to_be_behind_and_neither_redates_a_change_nor_hides_an_outage() {
    static GATE: tokio::sync::RwLock<()> = tokio::sync::RwLock::const_new(());
    let running = Running::start(|cluster, settings, previous, time| {
        drop(GATE.blocking_read());
        analyze(cluster, settings, previous, time)
    })
    .await;
    // The paused clock does not run on by itself while an analysis is blocked.
    let pass = async |seconds: u32| {
        for _ in 0..seconds * 100 {
            tokio::task::yield_now().await;
            tokio::time::advance(SECOND / 100).await;
        }
    };
    let (closed, started, status) =
        (GATE.write().await, running.fixture.clock.now().time, || running.fixture.published.status());
    running.send([relabel("a")]).await;
    pass(4).await;
    assert!(status().is_current());
    running.send([relabel("b")]).await;
    pass(2).await;
    assert!(status().connected && !status().is_current());
    for disk in ["c", "d"] {
        running.send([relabel(disk)]).await;
        pass(10).await;
    }
    running.send([Event::Lost("it rained".to_owned())]).await;
    pass(1).await;
    assert_eq!(status().disconnect_cause.as_deref(), Some("it rained"));

    drop(closed);
    for expected in [("a", 0, false), ("b", 4, false), ("d", 16, true)] {
        let Observation { view, when, gap, .. } = running.seen().await;
        assert_eq!((disk(&view), when.time.duration_since(started).as_secs(), gap.is_some()), expected);
    }
    running.interruption().await;
    sleep(SECOND).await;
    assert!(!status().connected, "a view from before the outage must not end it");
    running.send([Event::Synced]).await;
    assert_eq!(running.seen().await.gap, None);
    sleep(SECOND).await;
    assert!(status().is_current());
}
