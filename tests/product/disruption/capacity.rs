//! Capacity figures against real scaling and real drains. The test of remedies covers `moreNodes`.

use serde_json::json;

use super::lab::{AFTER_BACKOFF, Lab};
use super::sample::Sample;
use super::{samples, save};
use crate::support::{Bayplan, elements, text};

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn removable_nodes_drain_together_and_exactly_more_replicas_run() {
    let samples = samples(24, false);
    let (lab, user) = (Lab::build(&samples), Bayplan::new());
    let (saved, settings) = save(&lab, &user);
    let (scaled, drained) = samples.split_at(samples.len() / 2);

    let mut expected = Vec::new();
    for Sample { namespace, objects, hosts, .. } in scaled {
        let Some(deployment) = objects.iter().find(|object| object["kind"] == "Deployment") else { continue };
        let name = text(&deployment["metadata"]["name"]);
        let explained = user.run(&["explain", name, "-n", namespace, "--from", &saved, "-o", "json"]).json();
        let explained = &explained["workloads"][0];
        let total = hosts[name].len() as u64 + explained["moreReplicas"].as_u64().unwrap();
        lab.plane.api.patch(deployment, &json!({"spec": {"replicas": total + 2}}));
        expected.push((namespace, name, total, explained["limitedBy"].clone()));
    }
    let table = user.run(&["capacity", "-o", "json", "--from", &saved, "--config", &settings]).success().json();
    let pools = elements(&table["items"]);
    let removable = |sample: &Sample| {
        let pool = pools.iter().find(|pool| pool["name"] == sample.namespace).unwrap();
        assert_eq!(elements(&pool["removable"]).len() + elements(&pool["kept"]).len(), sample.nodes.len());
        elements(&pool["removable"]).iter().map(|node| text(node).to_owned()).collect::<Vec<_>>()
    };
    let sets: Vec<_> =
        drained.iter().map(|sample| (sample, removable(sample))).filter(|(_, it)| !it.is_empty()).collect();

    let drains: Vec<_> = sets.iter().map(|(sample, nodes)| (*sample, &nodes[..])).collect();
    for ((sample, nodes), outcome) in drains.iter().zip(lab.drain(&drains)) {
        assert_eq!(outcome, "safe", "{nodes:?}\n{}", lab.describe(sample));
    }
    assert!(sets.iter().any(|(_, nodes)| nodes.len() > 1), "no pool could lose two nodes");
    let pods = lab.settle(AFTER_BACKOFF, |_| true);
    for (namespace, name, total, limit) in &expected {
        let own = pods
            .iter()
            .filter(|it| it["metadata"]["namespace"] == **namespace && it["metadata"]["labels"]["app"] == *name);
        let running = own.filter(|pod| pod["status"]["phase"] == "Running").count();
        assert_eq!(running as u64, *total, "{namespace}/{name}, limited by {limit}");
    }
    assert!(expected.len() >= 8);
}
