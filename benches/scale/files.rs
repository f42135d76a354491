//! `check --from` on a saved cluster, and on one a tenth of its size.

use std::io::{BufWriter, Write};

use crate::cluster;
use crate::meter::{peak_memory, report, timed, until};
use crate::support::{Bayplan, Process};

pub fn measure(nodes: usize) {
    let whole = check(nodes);
    if nodes >= 600 {
        let tenth = check(nodes / 10);
        report(
            "ten times the cluster",
            format!("{:.1} times the time, {:.1} times the memory", whole.0 / tenth.0, whole.1 / tenth.1),
        );
    }
}

/// The median of three runs, in seconds and MiB.
fn check(nodes: usize) -> (f64, f64) {
    let bayplan = Bayplan::new();
    let path = bayplan.path("cluster.json");
    let mut file = BufWriter::new(std::fs::File::create(&path).unwrap());
    let mut separator = r#"{"apiVersion": "v1", "items": ["#;
    cluster::generate(nodes, |object| writeln!(file, "{}{object}", std::mem::replace(&mut separator, ",")).unwrap());
    writeln!(file, r#"], "kind": "List"}}"#).unwrap();
    let megabytes = file.into_inner().unwrap().metadata().unwrap().len() / 1_000_000;
    let mut runs = [(); 3].map(|()| {
        timed(|| {
            let mut process = Process::spawn(&mut bayplan.command(&["check", "--from", &path, "-o", "json"]));
            let mut peak = 0.0;
            until("check to end", || peak_memory(process.id()).map(|now| peak = now).is_none());
            assert_eq!(process.wait(), Some(1), "the cluster has workloads that match no node");
            peak
        })
    });
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (seconds, memory) = runs[1];
    report(
        &format!("check --from {} pods, {megabytes} MB", nodes * cluster::PODS_PER_NODE),
        format!("{seconds:.2} s, {memory:.0} MiB"),
    );
    (seconds, memory)
}
