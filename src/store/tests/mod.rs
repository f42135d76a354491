//! The store on real files, and on a real PostgreSQL: what goes in comes out, at any moment, after a restart,
//! and after pruning.

mod causes;
mod figures;
mod fixtures;
mod forgery;
mod outbox;
mod place;
mod retention;
mod seal;
#[allow(dead_code, reason = "the product's tests use the rest")]
#[path = "../../../tests/product/support/postgres.rs"]
mod server;
mod sharing;
mod upgrade;
mod world;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use self::place::{Place, ask, on_both_databases};
use self::world::World;
use super::*;
use crate::demo;
use crate::engine::analysis::{View, Workload, analyze};
use crate::engine::findings::Verdict;
use crate::engine::history::tests::{installing, node, not_joining, stranded, view, workload};
use crate::engine::history::{Dating, Entry, EntryType, Gap};
use crate::engine::model::{Cluster, Node, Phase, Stage, Taint, Text, Writers};
use crate::engine::settings::{History, Settings};
use crate::service::{When, commits};
use crate::store::db::{FromValues, Query, file, query};
use crate::store::read::entries;
use crate::store::read::record::timestamp;

on_both_databases! {
    any_recorded_moment_reads_back_as_it_was_served,
    the_demo_reads_back_as_the_real_engine_saw_it,
    every_filter_takes_what_a_plain_scan_would,
    a_gap_runs_from_the_last_sign_of_life_and_is_said_wherever_it_matters,
    a_clock_that_goes_back_does_not_reorder_the_record,
    installs_breaches_and_findings_are_read_along_time,
    the_size_cap_holds_and_keeps_the_latest,
    settings_of_every_shape_read_back,
}

const START: i64 = 1_700_000_000_000;

fn second(number: i64) -> Timestamp {
    timestamp(START + number * 1000)
}

async fn write(writer: &mut Writer, time: Timestamp, view: View) -> Arc<View> {
    let view = Arc::new(view);
    writer.write(view.clone(), When::at(time)).await.unwrap();
    view
}

async fn all(record: &Record, filter: &Filter, page_size: usize) -> Vec<Entry> {
    let mut page = record.history(filter, None, page_size).await.unwrap();
    let mut entries = page.items;
    while page.next.is_some() {
        page = record.history(filter, page.next, page_size).await.unwrap();
        entries.append(&mut page.items);
    }
    entries
}

#[track_caller]
fn assert_same(read: &View, served: &View) {
    let nodes = |view: &View| -> Vec<Node> {
        let stored =
            |node: &Arc<Node>| Node { writers: Writers::default(), cordon_lacks_taint: false, ..Node::clone(node) };
        view.nodes.nodes().iter().map(stored).collect()
    };
    let workloads = |view: &View| -> Vec<(Workload, Vec<Text>)> {
        let stored = |served: &Arc<Workload>| {
            let mut stored = Workload::stored(served.subject.clone(), served.facts.clone(), served.profile.clone());
            (stored.pods_by_node, stored.pods_by_pool) = (served.pods_by_node.clone(), served.pods_by_pool.clone());
            (stored.findings, stored.operand) = (served.findings.clone(), served.operand.clone());
            for finding in &mut stored.findings {
                (finding.evidence, finding.pods) = (None, Arc::default());
                finding.fixes.iter_mut().for_each(|fix| fix.steady = None);
            }
            // Slots differ between a view that was served and one that is read back.
            (stored, view.nodes.names(&served.eligible).cloned().collect())
        };
        view.workloads.values().map(stored).collect()
    };
    assert_eq!((&read.settings, &read.cluster_wide), (&served.settings, &served.cluster_wide));
    assert_eq!(nodes(read), nodes(served));
    let of_nodes = |view: &View| -> Vec<_> {
        view.node_findings.values().flatten().map(|it| (it.subject.clone(), it.summary.clone())).collect()
    };
    assert_eq!(of_nodes(read), of_nodes(served));
    for (read, served) in workloads(read).iter().zip(&workloads(served)) {
        assert_eq!(read, served);
    }
    assert_eq!(read.workloads.len(), served.workloads.len());
}

async fn any_recorded_moment_reads_back_as_it_was_served(place: &Place) {
    for seed in 0..if place.shared.is_some() { 2 } else { 6 } {
        let (mut world, mut writer) = (World::new(seed), place.new_record().await);
        let (mut served, mut time) = (Vec::<(i64, Arc<View>)>::new(), START);
        for step in 0..60 {
            // Intervals of every length, up to days.
            time += 1 << world.random.u32(..30);
            served.push((time, write(&mut writer, timestamp(time), world.step()).await));
            if step % 25 == 24 {
                writer.close().await.unwrap();
                writer = place.reopen().await;
                assert_same(&writer.restored().unwrap(), &served[step].1);
            }
        }
        let cutoff = served[30].0;
        let limits = History { retention: SignedDuration::from_millis(time - cutoff), ..History::default() };
        for is_pruned in [false, true] {
            for pair in served.windows(2) {
                let [(since, view), (until, _)] = pair else { unreachable!() };
                for at in [*since, until - 1] {
                    let past = writer.record().at(timestamp(at)).await.unwrap();
                    match is_pruned && at < cutoff {
                        true => assert_eq!(past.coverage, Coverage::Pruned(timestamp(cutoff))),
                        false => assert_same(&past.view, view),
                    }
                }
            }
            while writer.prune(&limits, timestamp(time), timestamp(time)).await.unwrap() {}
        }
        let left = all(writer.record(), &Filter::default(), 1000).await;
        assert!(left.iter().all(|entry| entry.time >= timestamp(cutoff)));
        assert_eq!(left.iter().filter(|entry| entry.kind == EntryType::HistoryPruned).count(), 1);
    }
}

/// Records the demo's week through the real engine, and gives each view as the record took it.
async fn write_demo(writer: &mut Writer) -> Vec<Arc<View>> {
    let (settings, mut cluster, mut latest, mut recorded) = (demo::settings(), Cluster::default(), None, Vec::new());
    for step in demo::script(demo::Sample::Production, second(0)).take_while(|step| step.time <= second(0)) {
        if let Some(since) = step.gap_since {
            writer.mark_alive(since).await.unwrap();
            writer.interrupt("the API server could not be reached").await;
        }
        step.changes.into_iter().for_each(|change| _ = cluster.apply(change));
        let view = analyze(&cluster, &settings, latest.as_deref(), step.time);
        latest = Some(write(writer, step.time, view).await);
        recorded.extend(writer.restored());
    }
    recorded
}

async fn the_demo_reads_back_as_the_real_engine_saw_it(place: &Place) {
    let mut writer = place.new_record().await;
    let served = write_demo(&mut writer).await;
    assert!(served.len() > 20);
    for pair in served.windows(2).filter(|pair| pair[0].time < pair[1].time) {
        let just_before = pair[1].time - SignedDuration::from_millis(1);
        assert_same(&writer.record().at(just_before).await.unwrap().view, &pair[0]);
    }
}

async fn every_filter_takes_what_a_plain_scan_would(place: &Place) {
    let (mut world, mut writer) = (World::new(7), place.new_record().await);
    for step in 0..80 {
        write(&mut writer, second(step), world.step()).await;
    }
    let everything = all(writer.record(), &Filter::default(), 1000).await;
    assert!(everything.len() > 100 && everything.is_sorted_by(|a, b| a.id > b.id && a.time >= b.time));
    for mask in 0..64 {
        let has = |bit: u8| mask & (1 << bit) != 0;
        let filter = Filter {
            from: has(0).then(|| second(10)),
            to: has(1).then(|| second(70)),
            subject: has(2).then(|| "Deployment/n1/w1\"".parse().unwrap()),
            namespace: has(3).then(|| "n1".to_owned()),
            pool: has(4).then(|| "x".to_owned()),
            types: if has(5) { vec![EntryType::PlacementChanged, EntryType::NodeChanged] } else { Vec::new() },
            ..Filter::default()
        };
        let takes = |entry: &&Entry| {
            (!has(0) || entry.time >= second(10))
                && (!has(1) || entry.time <= second(70))
                && (!has(2) || entry.subject == filter.subject)
                && (!has(3) || entry.subject.as_ref().is_some_and(|subject| subject.namespace == "n1"))
                && (!has(4) || entry.pools.contains(&"x".into()))
                && (!has(5) || filter.types.contains(&entry.kind))
        };
        let expected: Vec<_> = everything.iter().filter(takes).cloned().collect();
        assert!(!expected.is_empty());
        assert_eq!(all(writer.record(), &filter, 17).await, expected, "{filter:?}");
    }
}

async fn a_gap_runs_from_the_last_sign_of_life_and_is_said_wherever_it_matters(place: &Place) {
    let mut writer = place.new_record().await;
    let record = writer.record().clone();
    let coverage = async |time| record.at(time).await.unwrap().coverage;
    assert_eq!(coverage(second(0)).await, Coverage::BeforeRecord(None));
    write(&mut writer, second(0), view(&[node("a", &[])], &[])).await;
    writer.mark_alive(second(10)).await.unwrap();
    writer.interrupt("it rained").await;
    let mut gap = Gap { since: second(10), until: None, cause: "it rained".to_owned() };
    assert_eq!(coverage(second(15)).await, Coverage::InGap(gap.clone()));
    let download = Filter { with_gaps: true, pool: Some("none".to_owned()), ..Filter::default() };
    assert_eq!(all(&record, &download, 1).await[0].detail.gap, Some(gap.clone()));

    write(&mut writer, second(20), view(&[], &[])).await;
    gap.until = Some(second(20));
    assert_eq!(coverage(second(-1)).await, Coverage::BeforeRecord(Some(second(0))));
    assert_eq!((coverage(second(10)).await, coverage(second(20)).await), (Coverage::Recorded, Coverage::Recorded));
    assert_eq!(coverage(second(15)).await, Coverage::InGap(gap.clone()));
    assert_eq!(coverage(Timestamp::MAX).await, Coverage::Future);
    assert_eq!(record.gaps(second(0), second(12)).await.unwrap(), [gap]);
    assert_eq!(record.gaps(second(0), second(9)).await.unwrap(), []);

    let told = async |to| -> Vec<_> {
        let entries = all(&record, &Filter { to: Some(to), ..Filter::default() }, 1).await;
        entries.iter().map(|entry| (entry.kind, entry.dating)).collect()
    };
    let (removal, gap) = ((EntryType::NodeChanged, Dating::AfterGap), (EntryType::WatchGap, Dating::Observed));
    let first = (EntryType::FirstSeen, Dating::FirstSeen);
    assert_eq!(told(Timestamp::MAX).await, [removal, gap, first]);
    assert_eq!(told(second(15)).await, [gap, first]);
    assert_eq!(told(second(5)).await, [first]);
}

async fn a_clock_that_goes_back_does_not_reorder_the_record(place: &Place) {
    let mut writer = place.new_record().await;
    for (time, disk) in [(second(100), "a"), (second(50), "b"), (second(50), "c")] {
        write(&mut writer, time, view(&[node("n", &[("disk", disk)])], &[])).await;
    }
    let entries = all(writer.record(), &Filter::default(), 10).await;
    let values: Vec<_> =
        entries.iter().map(|entry| entry.detail.changes.first().and_then(|c| c.after.as_deref())).collect();
    assert_eq!(values, [Some("c"), Some("b"), None]);
}

async fn installs_breaches_and_findings_are_read_along_time(place: &Place) {
    let mut writer = place.new_record().await;
    let runtime = workload("CcRuntime/cc", &[], &[]);
    let state = |phase, stage, verdict| {
        let mut runtime = installing(runtime.clone(), phase, &[("a", stage)]);
        runtime.operand.as_mut().unwrap().reason = format!("{stage}");
        runtime.facts.verdicts.insert("p".into(), verdict);
        view(&[], &[if phase == Phase::Stalled { stranded(runtime, second(0)) } else { runtime }])
    };
    let first = write(&mut writer, second(0), state(Phase::Stalled, Stage::Waiting, Verdict::Outside)).await;
    write(&mut writer, second(600), state(Phase::Installing, Stage::PreInstall, Verdict::Outside)).await;
    write(&mut writer, second(700), state(Phase::Installing, Stage::Done, Verdict::NotPinned)).await;
    write(&mut writer, second(800), view(&[], &[])).await;
    let record = writer.record();

    fn span<T>(value: T, since: i64, until: Option<i64>) -> Span<T> {
        Span { value, since: second(since), until: until.map(second) }
    }
    let life = record.timeline(&runtime.subject, Timestamp::MAX).await.unwrap();
    assert_eq!(life.phases, [span(Phase::Stalled, 0, Some(600)), span(Phase::Installing, 600, Some(800))]);
    let then = record.timeline(&runtime.subject, second(650)).await.unwrap();
    assert_eq!(then.stages["a"], [span(Stage::Waiting, 0, Some(600)), span(Stage::PreInstall, 600, None)]);

    let breach = |until| [span((runtime.subject.clone(), Verdict::Outside), 0, until)];
    assert_eq!(record.breaches("p", Timestamp::MAX, 10).await.unwrap(), breach(Some(700)));
    assert_eq!(record.breaches("p", second(5), 10).await.unwrap(), breach(None));

    let trend = record.trend(second(-500), second(1000), 6).await.unwrap();
    let errors: Vec<_> = trend.iter().map(|point| (point.time, point.errors)).collect();
    assert_eq!(errors, [(second(-250), 1), (second(0), 1), (second(250), 1), (second(500), 1), (second(750), 0)]);
    let period = record.period(second(0), second(900), 10).await.unwrap();
    assert_eq!([period.settings.len(), period.breaches.len(), period.installs.len()], [1, 1, 3]);
    let opening = record.opening(&first.totals().findings[0]).await.unwrap().unwrap();
    assert_eq!((opening.kind, opening.time), (EntryType::FindingOpened, second(0)));
}

async fn the_size_cap_holds_and_keeps_the_latest(place: &Place) {
    let mut writer = place.new_record().await;
    let limits = History { max_size: 1 << 20, ..History::default() };
    let state = |step: i64| {
        let nodes: Vec<_> = (0..50).map(|n| node(&format!("n{n}"), &[("step", &format!("{step:0>300}"))])).collect();
        view(&nodes, &[workload("Deployment/shop/old", &[], &[("n1", 1)])])
    };
    for step in 0..40 {
        write(&mut writer, second(step), state(step)).await;
    }
    assert!(writer.size().await.unwrap() > 2 << 20);
    while writer.prune(&limits, second(40), second(40)).await.unwrap() {}
    assert_same(&writer.record().at(second(38)).await.unwrap().view, &state(38));
    assert!(writer.size().await.unwrap() <= 1 << 20);
    writer.close().await.unwrap();
    assert!(place.shared.is_some() || place.path().metadata().unwrap().len() <= 1 << 20);
    assert_same(&place.reopen().await.restored().unwrap(), &state(39));
}

#[tokio::test]
async fn a_full_disk_loses_nothing_and_leaves_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(Some(&folder.path().join("record.db"))).await.unwrap();
    write(&mut writer, second(0), view(&[node("a", &[])], &[])).await;
    let nodes: Vec<_> = (0..500).map(|n| node(&format!("n{n}"), &[])).collect();

    writer.set_full(true).await;
    let failure = writer.write(Arc::new(view(&nodes, &[])), When::at(second(1))).await.unwrap_err();
    assert!(failure.to_string().contains("disk is full"), "{failure}");
    assert_eq!(all(writer.record(), &Filter::default(), 10).await.len(), 1);

    writer.set_full(false).await;
    write(&mut writer, second(2), view(&nodes, &[])).await;
    assert_eq!(all(writer.record(), &Filter::default(), 1000).await.len(), 1 + 1 + 501);
    assert!(matches!(writer.record().at(second(1)).await.unwrap().coverage, Coverage::InGap(_)));
}

async fn settings_of_every_shape_read_back(place: &Place) {
    let mut settings = Settings::clone(&demo::settings());
    settings.operands.adapters = Settings::default().adapters().cloned().collect();
    let more =
        Settings::parse("{gracePeriod: 36h1m0.5s, notify: [{name: chat, slack: {urlFile: /secrets/slack}}]}").unwrap();
    (settings.grace_period, settings.notify) = (more.grace_period, more.notify);
    let mut writer = place.new_record().await;
    let served =
        write(&mut writer, second(0), View::restore(second(0), settings.into(), Default::default(), vec![], [])).await;
    writer.close().await.unwrap();
    assert_same(&place.reopen().await.restored().unwrap(), &served);
}

#[tokio::test]
async fn a_crash_while_the_file_is_set_up_does_not_bar_the_next_start() {
    use sqlx::{ConnectOptions, Executor};
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let mut dying = file::options(&path("dying")).create_if_missing(true).connect().await.unwrap();
    let unfinished = "PRAGMA cache_size = 1; BEGIN; CREATE TABLE t AS SELECT zeroblob(1000000)";
    dying.execute(unfinished).await.unwrap();
    std::fs::copy(path("dying"), path("left")).unwrap();
    std::fs::copy(path("dying-journal"), path("left-journal")).unwrap();
    assert!(std::fs::metadata(path("left")).unwrap().len() > 0);
    assert!(Writer::open(Some(&path("left"))).await.unwrap().restored().is_none());
}

impl Writer {
    pub async fn write(&mut self, view: Arc<View>, when: When) -> anyhow::Result<()> {
        self.apply(commits::of_view(self.head(), view, when, Default::default())).await
    }
}
