//! Samples whose pods have ResourceClaims. The scheduler places them to begin with, since it alone allocates devices.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::sample::Sample;
use super::{assert_met, compare, knob, of_targets};
use crate::support::objects::{self, merged};

/// A pod takes two devices of the last model. Every node has those in pairs, so any first placement fits.
const MODELS: [(&str, usize); 3] = [("h100", 1), ("l4", 1), ("paired", 2)];

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn drains_of_nodes_with_devices_end_as_predicted() {
    let first = knob("DISRUPTION_SEED", 1);
    let samples = (first..first + knob("DISRUPTION_DEVICE_DRAINS", 12)).map(sample).collect();
    let tally = compare(samples, of_targets("drain"), |lab, samples| {
        lab.drain(&samples.iter().map(|sample| (sample, &sample.targets[..])).collect::<Vec<_>>())
    });
    assert_met(&tally, &["safe", "breaks"]);
}

fn sample(seed: u64) -> Sample {
    let (mut random, namespace) = (Rng::with_seed(seed), format!("s{seed}"));
    let driver = format!("{namespace}.example.com");
    let resource = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name, "namespace": kind.starts_with("ResourceClaim").then_some(&namespace)});
        json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let selecting = |expression: String| json!([{"cel": {"expression": expression}}]);
    let class =
        resource("DeviceClass", &namespace, json!({"selectors": selecting(format!("device.driver == '{driver}'"))}));
    let (mut objects, mut hosts) = (vec![objects::namespace(&namespace), class], BTreeMap::new());

    let nodes: Vec<String> = (0..3).map(|number| format!("{namespace}-n{number}")).collect();
    let mut free = [0; MODELS.len()];
    for node in &nodes {
        let mut devices = Vec::new();
        for ((model, each), free) in MODELS.iter().zip(&mut free) {
            let pods = random.usize(1..=2);
            *free += pods;
            let device = |at| json!({"name": format!("{model}-{at}"), "attributes": {"model": {"string": model}}});
            devices.extend((0..pods * each).map(device));
        }
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        objects.push(objects::node(node, json!({"sample": namespace})));
        objects.push(resource(
            "ResourceSlice",
            node,
            json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices}),
        ));
    }

    for number in 0..random.usize(3..=5) {
        let (app, kind, is_shared) = (format!("app{number}"), random.usize(..MODELS.len()), random.u8(..4) == 0);
        let replicas = if is_shared { 2 } else { random.usize(1..=3).min(free[kind]) };
        let Some(left) = free[kind].checked_sub(if is_shared { 1 } else { replicas.max(1) }) else { continue };
        free[kind] = left;
        let (model, count) = MODELS[kind];
        let selectors = selecting(format!("device.attributes['{driver}'].model == '{model}'"));
        let request =
            json!({"name": "gpu", "exactly": {"deviceClassName": namespace, "count": count, "selectors": selectors}});
        let claim = json!({"devices": {"requests": [request]}});
        let (source, field) = match is_shared {
            true => (resource("ResourceClaim", &app, claim), "resourceClaimName"),
            false => (resource("ResourceClaimTemplate", &app, json!({"spec": claim})), "resourceClaimTemplateName"),
        };
        let spec = json!({"nodeSelector": {"sample": namespace}, "resourceClaims": [{"name": "gpu", field: app}]});
        let workload =
            objects::workload(if random.u8(..4) == 0 { "StatefulSet" } else { "Deployment" }, &namespace, &app, spec);
        objects.extend([source, merged(workload, json!({"spec": {"replicas": replicas}}))]);
        if random.u8(..3) == 0 {
            objects.push(json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": namespace, "name": app},
                "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}},
            }));
        }
        hosts.insert(app, vec![String::new(); replicas]);
    }
    Sample { namespace, targets: nodes[..1].to_vec(), nodes, objects, later: Vec::new(), hosts }
}
