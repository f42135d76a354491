//! What `serve` costs while nothing happens, and under churn with browsers open.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use crate::live::PAGES;
use crate::meter::{cpu_share, metric, paced, report, resident_memory, timed, until};
use crate::support::{Api, ControlPlane, Server};
use crate::{Args, cluster};

const BROWSERS: usize = 20;
const WRITERS: usize = 4;
const CHANGES_A_SECOND: u64 = 100;

/// The server measures it every two seconds.
pub fn database_size(server: &Server) -> u64 {
    std::thread::sleep(Duration::from_secs(3));
    metric(server, "bayplan_database_size_bytes").unwrap() as u64
}

/// A kubelet with nothing to report posts its node's status every five minutes.
pub fn heartbeats(plane: &ControlPlane, server: &Server, nodes: usize) {
    let newest = || server.json("/api/v1/history?limit=1")["items"].clone();
    let (size, before) = (database_size(server), newest());
    let share = cpu_share(server.process.id(), || {
        paced(nodes as u64 / 5, Duration::from_secs(300) / nodes as u32, |number| {
            let node =
                json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": cluster::node_name(number as usize)}});
            plane.api.patch_status(&node, &json!({"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now()}]}));
        });
    });
    let growth = database_size(server) - size;
    let history = if newest() == before { "no new history" } else { "NEW HISTORY" };
    report("a minute of heartbeats", format!("{share:.2}% of a core, {history}, the database {growth} bytes larger"));
}

/// Deletes pods and makes their replacements on other nodes of the same pool, while nodes come and go.
pub fn churn(plane: &ControlPlane, server: &Server, args: &Args) {
    let (pid, seconds) = (server.process.id(), args.churn_seconds);
    let mut pods: Vec<Value> = (1..=args.nodes.min(200) / 10)
        .flat_map(|team| plane.api.list(&format!("/api/v1/namespaces/team-{team}/pods")))
        .collect();
    pods.retain(|pod| {
        pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet" && pod["spec"]["nodeName"].is_string()
    });
    let (mut memory, mut took) = (Vec::new(), 0.0);
    let share = cpu_share(pid, || {
        (took, ()) = timed(|| {
            std::thread::scope(|scope| {
                for share in pods.chunks(pods.len().div_ceil(WRITERS)) {
                    let mut queue: VecDeque<Value> = share.iter().cloned().collect();
                    let replacements = CHANGES_A_SECOND / 2;
                    let every = Duration::from_secs(WRITERS as u64) / replacements as u32;
                    let api = plane.api.clone();
                    scope.spawn(move || {
                        paced(seconds * replacements / WRITERS as u64, every, |_| {
                            let old = queue.pop_front().unwrap();
                            api.delete(&with_kind(&old));
                            queue.push_back(api.create(&replacement(&old, args.nodes)));
                        });
                    });
                }
                let api = plane.api.clone();
                scope.spawn(move || autoscale(&api, args.nodes, seconds));
                for path in
                    PAGES.iter().filter(|path| !path.starts_with("/api") && **path != "/metrics").cycle().take(BROWSERS)
                {
                    scope.spawn(move || browse(server, path, seconds));
                }
                paced(5, Duration::from_secs(seconds) / 4, |_| memory.push(format!("{:.0}", resident_memory(pid))));
            });
        });
    });
    let marker = crate::support::objects::pod("team-0", "after-the-churn", json!({}));
    plane.api.create(&marker);
    let lag =
        timed(|| until("the last change", || server.get("/workloads/Pod/team-0/after-the-churn").status == 200)).0;
    let rate = (seconds * CHANGES_A_SECOND) as f64 / took;
    report(
        &format!("{rate:.0} pod changes a second for {seconds} s, {BROWSERS} browsers"),
        format!("{share:.0}% of a core, {lag:.2} s behind at the end"),
    );
    report("  memory at each quarter", format!("{} MiB", memory.join(", ")));
}

/// Every ten seconds a node joins, and the one that joined a minute before is cordoned and removed.
fn autoscale(api: &Api, nodes: usize, seconds: u64) {
    let mut added = VecDeque::new();
    paced(seconds / 10, Duration::from_secs(10), |number| {
        let node = cluster::extra_node(nodes + number as usize);
        api.create(&node);
        added.push_back(node);
        if let Some(old) = (added.len() > 6).then(|| added.pop_front()).flatten() {
            api.patch(&old, &json!({"spec": {"unschedulable": true}}));
            api.delete(&old);
        }
    });
}

/// A listed object does not say its kind.
pub fn with_kind(pod: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"]})
}

fn replacement(old: &Value, nodes: usize) -> Value {
    let (metadata, mut spec) = (&old["metadata"], old["spec"].clone());
    let number: usize = spec["nodeName"].as_str().unwrap()[3..8].parse().unwrap();
    spec["nodeName"] = cluster::node_name(if number + 20 < nodes { number + 20 } else { number % 20 }).into();
    let metadata = json!({"name": format!("replacement-{:016x}", fastrand::u64(..)), "namespace": metadata["namespace"],
        "labels": metadata["labels"], "ownerReferences": metadata["ownerReferences"]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Asks as the dashboard's script does.
fn browse(server: &Server, path: &str, seconds: u64) {
    let mut version = String::new();
    std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
    paced(seconds, Duration::from_secs(1), |_| {
        let page = server.send("GET", path, &[("if-none-match", &version), ("accept-encoding", "gzip")], "");
        assert!([200, 304].contains(&page.status), "{path}: {}", page.status);
        version = page.header("etag").to_owned();
    });
}
