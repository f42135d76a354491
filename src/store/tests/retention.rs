//! What goes first at the size cap.

use super::seal::Recording;
use super::*;

on_both_databases! {
    pod_movements_are_pruned_before_anything_else,
    a_cap_that_outlasts_the_retention_gives_no_warning,
}

const LIMITS: History = History { max_size: 1 << 20, retention: SignedDuration::from_hours(400 * 24) };

/// Twenty workloads, whose pods are on other nodes at every step.
fn churn(step: i64, disk: &str) -> View {
    let names = ["worker-1", "worker-2", "worker-3"];
    let nodes = names.map(|name| node(name, &[("disk", disk)]));
    let workloads =
        (0..20).map(|n| workload(&format!("Deployment/shop/web-{n}"), &[], &[(names[step as usize % 3], 1)]));
    view(&nodes, &workloads.collect::<Vec<_>>())
}

async fn of_type(writer: &Writer, kind: EntryType) -> Vec<Entry> {
    all(writer.record(), &Filter { types: vec![kind], ..Filter::default() }, 1000).await
}

async fn pod_movements_are_pruned_before_anything_else(place: &Place) {
    let mut recording = Recording::start(place, 0).await;
    write(&mut recording.writer, second(0), churn(0, "ssd")).await;
    write(&mut recording.writer, second(1), churn(1, "hdd")).await;
    let (kept, mut first_cut, mut first_warning) = (recording.kept(), None, None);
    let mut step = 1;
    while recording.writer.record().earliest() == Some(second(0)) {
        step += 1;
        write(&mut recording.writer, second(step), churn(step, "hdd")).await;
        while recording.writer.prune(&LIMITS, second(step), second(step)).await.unwrap() {
            // The process may die after any piece of a pruning.
            if *first_cut.get_or_insert(step) == step {
                assert!(recording.verify(&kept).await.unwrap().movements_pruned.is_some());
            }
        }
        assert!(recording.writer.size().await.unwrap() <= LIMITS.max_size);
        if first_warning.is_none() && recording.writer.record().retention_warning().is_some() {
            first_warning = Some(step);
            assert_eq!(of_type(&recording.writer, EntryType::NodeChanged).await.len(), 3);
            assert!(of_type(&recording.writer, EntryType::PlacementChanged).await.iter().all(|it| it.time > second(9)));
            assert_same(&recording.writer.record().at(second(2)).await.unwrap().view, &churn(2, "hdd"));
            assert!(recording.verify(&kept).await.unwrap().outdated.is_empty());
            let deleted = recording.after("DELETE FROM history WHERE type = 'node-changed'").await;
            assert!(deleted.unwrap().unwrap_err().contains("was deleted"));
        }
    }
    let (first_cut, first_warning) = (first_cut.unwrap(), first_warning.unwrap());
    assert!(
        first_cut < first_warning && first_warning < step && step > 2 * first_cut,
        "{first_cut} {first_warning} {step}"
    );
    assert!(recording.writer.record().retention_warning().unwrap().contains("are being pruned"));
    recording.verify(&kept).await.unwrap();

    let raised = History { max_size: 4 * LIMITS.max_size, ..LIMITS };
    assert!(!recording.writer.prune(&raised, second(step), second(step)).await.unwrap());
    assert_eq!(recording.writer.record().retention_warning(), None);
}

async fn a_cap_that_outlasts_the_retention_gives_no_warning(place: &Place) {
    let mut writer = place.new_record().await;
    for step in 0..20 {
        write(&mut writer, second(step), churn(0, &format!("{step:0>3000}"))).await;
    }
    let max_size = writer.size().await.unwrap() / 3 * 4;
    for (retention, is_at_risk) in [(21, false), (60, true)] {
        let limits = History { max_size, retention: SignedDuration::from_secs(retention) };
        assert!(!writer.prune(&limits, second(20), second(20)).await.unwrap());
        assert_eq!(writer.record().retention_warning().is_some(), is_at_risk);
    }
}
