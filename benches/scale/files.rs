//! `check --from` on a saved cluster, and on one a tenth of its size.

use std::io::{BufWriter, Write};

use crate::cluster;
use crate::meter::{peak_memory, report, timed, until};
use crate::support::{Bayplan, Process};

const ROUNDS: usize = 5;

pub fn measure(nodes: usize) {
    let bayplan = Bayplan::new();
    let sizes = [nodes, nodes / 10].into_iter().filter(|nodes| *nodes >= 60);
    let mut files: Vec<_> = sizes.map(|nodes| (nodes, save(&bayplan, nodes), Vec::new())).collect();
    // In turns, so that a change in the machine's speed falls on both.
    for _ in 0..ROUNDS {
        files.iter_mut().for_each(|(_, path, runs)| runs.push(timed(|| check(&bayplan, path))));
    }
    let mut medians = Vec::new();
    for (nodes, path, mut runs) in files {
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((seconds, memory), megabytes) = (runs[ROUNDS / 2], std::fs::metadata(path).unwrap().len() / 1_000_000);
        let what = format!("check --from {} pods, {megabytes} MB", nodes * cluster::PODS_PER_NODE);
        report(&what, format!("{seconds:.2} s ({:.2} to {:.2}), {memory:.0} MiB", runs[0].0, runs[ROUNDS - 1].0));
        medians.push((seconds, memory));
    }
    if let [whole, tenth] = medians[..] {
        let (time, memory) = (whole.0 / tenth.0, whole.1 / tenth.1);
        report("ten times the cluster", format!("{time:.1} times the time, {memory:.1} times the memory"));
    }
}

fn save(bayplan: &Bayplan, nodes: usize) -> String {
    let path = bayplan.path(&format!("{nodes}.json"));
    let mut file = BufWriter::new(std::fs::File::create(&path).unwrap());
    let mut separator = r#"{"apiVersion": "v1", "items": ["#;
    cluster::generate(nodes, |object| writeln!(file, "{}{object}", std::mem::replace(&mut separator, ",")).unwrap());
    writeln!(file, r#"], "kind": "List"}}"#).unwrap();
    // Otherwise the first runs share the machine with the writing.
    file.into_inner().unwrap().sync_all().unwrap();
    path
}

/// Its peak memory, in MiB.
fn check(bayplan: &Bayplan, path: &str) -> f64 {
    let mut process = Process::spawn(&mut bayplan.command(&["check", "--from", path, "-o", "json"]));
    let mut peak = 0.0;
    until("check to end", || peak_memory(process.id()).map(|now| peak = now).is_none());
    assert_eq!(process.wait(), Some(1), "the cluster has workloads that match no node");
    peak
}
