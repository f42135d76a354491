//! What the record says brought a finding about, and how it counts causes.

use super::*;
use crate::engine::model::{Code, Severity};

on_both_databases! {
    a_pod_that_waits_is_traced_to_the_node_that_it_lost,
    drift_that_a_repair_uncovers_is_traced_to_the_removal,
    the_trend_counts_causes_as_they_stood_at_one_moment,
    a_nodes_finding_is_counted_and_has_its_opening,
}

async fn a_pod_that_waits_is_traced_to_the_node_that_it_lost(place: &Place) {
    let cordoned = |name| Node { cordoned: true, ..node(name, &[]) };
    let web = |pods| workload("Deployment/shop/web", &[], pods);
    for (nodes, waits_from, expected) in [
        (vec![node("b", &[])], 220, Some("node a was removed")),
        (vec![cordoned("a"), node("b", &[])], 220, Some("node a was cordoned")),
        (vec![node("a", &[]), cordoned("b")], 220, None),
        (vec![node("b", &[])], 9000, None),
    ] {
        let mut writer = place.new_record().await;
        write(&mut writer, second(0), view(&[node("a", &[]), node("b", &[])], &[web(&[("a", 1)])])).await;
        write(&mut writer, second(100), view(&nodes, &[web(&[])])).await;
        let mut waiting = stranded(web(&[]), second(waits_from));
        waiting.findings[0].code = Code::Unschedulable;
        write(&mut writer, second(waits_from), view(&nodes, std::slice::from_ref(&waiting))).await;
        let opened = writer.record().opening(&waiting.findings[0]).await.unwrap().unwrap();
        assert_eq!(opened.detail.trigger.map(|trigger| trigger.summary).as_deref(), expected);
    }
}

async fn drift_that_a_repair_uncovers_is_traced_to_the_removal(place: &Place) {
    let nodes = |labelled: usize| -> Vec<Node> {
        let labels = |number| if number < labelled { &[("disk", "ssd")][..] } else { &[] };
        (0..3).map(|number| node(&format!("w{number}"), labels(number))).collect()
    };
    let web = |pods| workload("Deployment/shop/web", &[("disk", "ssd")], pods);
    let running = web(&[("w1", 1), ("w2", 1)]);
    let mut drifted = stranded(web(&[("w0", 1), ("w1", 1), ("w2", 1)]), second(10));
    drifted.findings[0].code = Code::PlacementDrift;

    let mut writer = place.new_record().await;
    write(&mut writer, second(0), view(&nodes(3), std::slice::from_ref(&running))).await;
    write(&mut writer, second(10), view(&nodes(0), &[stranded(running, second(10))])).await;
    write(&mut writer, second(20), view(&nodes(1), std::slice::from_ref(&drifted))).await;
    let opened = writer.record().opening(&drifted.findings[0]).await.unwrap().unwrap();
    assert_eq!(
        opened.summary,
        r#"placement-drift: No node has disk="ssd". The same cause was reported as no-matching-node before."#
    );
    assert_eq!(opened.detail.trigger.unwrap().summary, r#"label disk "ssd" was removed on w2"#);
    let resolved =
        all(writer.record(), &Filter { types: vec![EntryType::FindingResolved], ..Filter::default() }, 9).await;
    assert!(resolved[0].summary.ends_with("The same cause is now reported as placement-drift."), "{resolved:?}");
}

async fn the_trend_counts_causes_as_they_stood_at_one_moment(place: &Place) {
    let open = |findings: &[(&str, Severity)]| {
        let one = |(number, (cause, severity)): (usize, &(&str, Severity))| {
            let mut one = stranded(workload(&format!("Deployment/shop/w{number}"), &[], &[]), second(0));
            (one.findings[0].cause, one.findings[0].severity) = ((*cause).into(), *severity);
            one
        };
        view(&[], &findings.iter().enumerate().map(one).collect::<Vec<_>>())
    };
    let mut writer = place.new_record().await;
    let warnings = [("b", Severity::Warning), ("c", Severity::Warning)];
    write(&mut writer, second(0), open(&warnings)).await;
    write(&mut writer, second(1), open(&[("a", Severity::Error), ("a", Severity::Error), ("a", Severity::Info)])).await;
    write(&mut writer, second(2), open(&warnings)).await;
    let trend = writer.record().trend(second(0), second(600), 2).await.unwrap();
    let counts: Vec<_> = trend.iter().map(|point| [point.errors, point.warnings, point.infos]).collect();
    assert_eq!(counts, [[1, 0, 0], [0, 2, 0]]);
}

async fn a_nodes_finding_is_counted_and_has_its_opening(place: &Place) {
    let tainted = Node { taints: vec![Taint::new("cni", "", "NoSchedule")], ..node("w1", &[]) };
    let mut stuck = view(std::slice::from_ref(&tainted), &[]);
    not_joining(&mut stuck, &tainted);
    let mut writer = place.new_record().await;
    let stuck = write(&mut writer, second(0), stuck).await;
    assert_eq!(writer.record().trend(second(0), second(60), 1).await.unwrap()[0].warnings, 1);
    assert!(writer.record().opening(&stuck.totals().findings[0]).await.unwrap().is_some());
}
