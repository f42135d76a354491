//! Messages in; the record and the status out.

use tokio::sync::oneshot;

use super::*;
use crate::engine::analysis::View;
use crate::engine::history::tests::{node, stranded, view, workload};
use crate::engine::history::{Dating, Entry, EntryType};
use crate::engine::settings::Settings;
use crate::notify::Peer;
use crate::service::cluster::When;
use crate::service::cluster::queue::{MAX_WAITING, Observation};
use crate::service::cluster::recorder::Recorder;
use crate::store::{Coverage, Filter, Record, Writer};

/// Until it is dropped, the paused clock does not run ahead while SQLite's threads work.
fn hold_the_clock() -> std::sync::mpsc::Sender<()> {
    let (held, released) = std::sync::mpsc::channel();
    tokio::task::spawn_blocking(move || released.recv());
    held
}

struct Recording {
    fixture: Fixture,
    recorder: Recorder,
    record: Record,
    settings: Arc<Settings>,
}

impl Recording {
    fn new(writer: Writer) -> Self {
        let (fixture, record) = (Fixture::new(writer.restored().map(|view| view.time)), writer.record().clone());
        let recorder = Recorder::new(
            writer,
            fixture.clock.clone(),
            fixture.published.clone(),
            Peer::alone(),
            tokio::sync::watch::channel(Arc::default()).1,
        );
        Self { fixture, recorder, record, settings: Arc::default() }
    }

    /// A second later, a view of one node with this label.
    async fn observe(&mut self, disk: &str) -> Message {
        tokio::time::advance(SECOND).await;
        let mut view = view(&[node("w1", &[("disk", disk)])], &[]);
        view.settings = self.settings.clone();
        seen(view, self.fixture.clock.now()).0
    }

    async fn see(&mut self, disk: &str) {
        let message = self.observe(disk).await;
        self.recorder.handle(message).await;
    }

    async fn wait(&mut self, length: Duration) {
        tokio::time::advance(length).await;
        while self.recorder.maintain().await {}
    }
}

/// Also gives what the publisher would wait for.
fn seen(view: View, when: When) -> (Message, oneshot::Receiver<()>) {
    let (recorded, done) = oneshot::channel();
    (Message::Seen(Observation { view: view.into(), when, edits: Default::default(), gap: None, recorded }), done)
}

/// Newest first.
async fn entries(record: &Record) -> Vec<Entry> {
    record.history(&Filter::default(), None, 1000).await.unwrap().items
}

#[tokio::test(start_paused = true)]
async fn a_view_that_the_backlog_drops_falls_in_a_gap() {
    let _held = hold_the_clock();
    let mut recording = Recording::new(Writer::open(None).await.unwrap());
    for number in 1..=MAX_WAITING + 5 {
        let message = recording.observe(&number.to_string()).await;
        recording.fixture.queue.push(message);
    }
    let Recording { fixture, mut recorder, record, .. } = recording;
    for _ in 0..MAX_WAITING {
        recorder.handle(fixture.queue.next().await).await;
    }
    for number in 1..=MAX_WAITING + 5 {
        let past = record.at(START + number as u32 * SECOND).await.unwrap();
        let is_recorded = past.view.nodes.nodes()[0].labels.get("disk").unwrap() == number.to_string().as_str();
        assert_eq!(is_recorded, past.coverage == Coverage::Recorded, "view {number}");
    }
    let entries = entries(&record).await;
    assert_eq!(entries[0].dating, Dating::AfterGap);
    assert!(entries[1].summary.ends_with("the database could not keep up"));
}

#[tokio::test(start_paused = true)]
async fn a_notification_stands_or_falls_with_its_history() {
    let _held = hold_the_clock();
    let mut recording = Recording::new(Writer::open(None).await.unwrap());
    recording.settings = Arc::new(Settings::parse("notify: [{name: chat, slack: {urlFile: a}, after: 0s}]").unwrap());
    recording.see("ssd").await;
    recording.recorder.writer.set_full(true).await;
    let web = stranded(workload("Deployment/shop/web", &[], &[]), START);
    let mut view = view(&[node("w1", &[("disk", &"x".repeat(100_000))])], &[web]);
    view.settings = recording.settings.clone();
    recording.recorder.handle(seen(view, recording.fixture.clock.now()).0).await;
    for (is_full, count) in [(true, 0), (false, 1)] {
        recording.recorder.writer.set_full(is_full).await;
        recording.wait(10 * SECOND).await;
        let opened =
            entries(&recording.record).await.into_iter().filter(|entry| entry.kind == EntryType::FindingOpened);
        assert_eq!([opened.count(), recording.record.queued("chat", 0, 10).await.unwrap().len()], [count; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_tried_again_behind_a_gap() {
    let _held = hold_the_clock();
    let mut recording = Recording::new(Writer::open(None).await.unwrap());
    recording.see("ssd").await;
    recording.recorder.writer.set_full(true).await;
    let long = "x".repeat(100_000);
    recording.see(&long).await;
    recording.wait(10 * SECOND).await;
    assert!(recording.fixture.published.status().write_failure.unwrap().contains("disk is full"));

    recording.recorder.writer.set_full(false).await;
    recording.wait(10 * SECOND).await;
    assert_eq!(recording.fixture.published.status().write_failure, None);
    let kinds: Vec<_> = entries(&recording.record).await.iter().map(|entry| entry.kind).collect();
    assert_eq!(kinds, [EntryType::NodeChanged, EntryType::WatchGap, EntryType::FirstSeen]);
}

#[tokio::test(start_paused = true)]
async fn retention_prunes_what_has_ended_and_says_so() {
    let _held = hold_the_clock();
    let mut recording = Recording::new(Writer::open(None).await.unwrap());
    recording.settings = Settings::parse("history: {retention: 30d}").unwrap().into();
    recording.see("ssd").await;
    recording.see("hdd").await;
    recording.wait(29 * 24 * HOUR).await;
    assert_eq!(recording.record.earliest(), Some(START + SECOND));

    recording.wait(2 * 24 * HOUR).await;
    let entries = entries(&recording.record).await;
    assert!(matches!(&entries[..], [only] if only.summary.ends_with("history.retention is 30d")), "{entries:?}");
    assert!(matches!(recording.record.at(START + SECOND).await.unwrap().coverage, Coverage::Pruned(_)));
    assert_eq!(
        recording.record.at(START + 48 * HOUR).await.unwrap().view.nodes.nodes()[0].labels.get("disk").unwrap(),
        "hdd"
    );
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_jumps_forward_and_back_neither_prunes_nor_pins() {
    let _held = hold_the_clock();
    let mut recording = Recording::new(Writer::open(None).await.unwrap());
    recording.see("a").await;
    recording.fixture.set_clock_ahead(YEARS);
    recording.see("b").await;
    recording.wait(HOUR / 2).await;
    recording.fixture.set_clock_ahead(SignedDuration::ZERO);
    recording.see("c").await;

    let entries = entries(&recording.record).await;
    let told: Vec<_> =
        entries.iter().map(|entry| (entry.time, entry.summary.contains("the clock read 2028"))).collect();
    assert_eq!(told, [(START + HOUR / 2 + 3 * SECOND, false), (START + 2 * SECOND, true), (START + SECOND, false)]);
}

#[tokio::test(start_paused = true)]
async fn a_start_with_the_clock_far_ahead_prunes_nothing() {
    let (_held, folder) = (hold_the_clock(), tempfile::tempdir().unwrap());
    let path = folder.path().join("record.db");
    let mut writer = Writer::open(Some(&path)).await.unwrap();
    writer.write(Arc::new(view(&[node("old", &[])], &[])), When::at(START - YEARS)).await.unwrap();
    writer.close().await.unwrap();

    let mut recording = Recording::new(Writer::open(Some(&path)).await.unwrap());
    recording.see("ssd").await;
    recording.wait(2 * HOUR).await;
    assert_eq!(recording.record.earliest(), Some(START - YEARS));
}

#[tokio::test]
async fn damage_in_a_large_file_is_found_in_the_background_and_ends_the_writing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("record.db");
    let mut writer = Writer::open(Some(&path)).await.unwrap();
    writer.write(Arc::new(view(&[node("w1", &[])], &[])), When::at(START)).await.unwrap();
    writer.close().await.unwrap();
    let sound = Writer::open_file(&path, None, 0).await.unwrap();
    assert!(sound.remaining_check().await.is_none());
    sound.close().await.unwrap();

    // The page that holds the entries is not read at a start.
    let mut bytes = std::fs::read(&path).unwrap();
    let entry = memchr::memmem::find(&bytes, b"Node w1 first seen").unwrap();
    bytes.chunks_mut(8192).nth(entry / 8192).unwrap().fill(0xa5);
    std::fs::write(&path, bytes).unwrap();
    let Recording { fixture: Fixture { published, queue, .. }, recorder, .. } =
        Recording::new(Writer::open_file(&path, None, 0).await.unwrap());
    let (seen, handled) = seen(view(&[node("w2", &[])], &[]), When::at(START + HOUR));
    let (mut changes, running) = (
        published.changes(),
        tokio::spawn(recorder.run(
            queue.clone(),
            tokio::sync::mpsc::unbounded_channel().1,
            tokio::sync::mpsc::channel(1).1,
        )),
    );
    while published.status().write_failure.is_none() {
        changes.changed().await.unwrap();
    }

    queue.push(seen);
    handled.await.unwrap();
    assert!(published.status().write_failure.unwrap().contains("restore a backup"));
    assert_eq!(published.status().write_failures, 0, "a write was tried");
    queue.push(Message::Stop);
    running.await.unwrap().unwrap();
}
