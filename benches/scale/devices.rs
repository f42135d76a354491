//! What devices cost: 1,000 nodes of 8 GPUs and 2,000 ResourceClaims, beside the same nodes and pods without them.

use serde_json::{Value, json};

use crate::meter::{peak_memory, percentile, report, until};
use crate::support::objects::{self, merged};
use crate::support::{Bayplan, ControlPlane, Server};

const NODES: usize = 1000;
const DEVICES_PER_NODE: usize = 8;
const CLAIMS: usize = 2000;
const DRIVER: &str = "gpu.example.com";

pub fn measure() {
    let (plane, bayplan) = (ControlPlane::start(), Bayplan::new());
    let create =
        |count: usize, object: &dyn Fn(usize) -> Value| (0..count).for_each(|at| _ = plane.api.create(&object(at)));
    let serve = || {
        let server = bayplan.spawn(bayplan.command(&[
            "serve",
            "--kubeconfig",
            plane.kubeconfig(),
            "--config",
            &bayplan.write("settings.yaml", "gracePeriod: 0s"),
        ]));
        until("/readyz", || server.get("/readyz").status == 200);
        server
    };
    let memory = |server: &Server| {
        ["/", "/nodes/gpu-7", "/workloads/Pod/default/pod-7"]
            .into_iter()
            .for_each(|page| _ = server.get(page).success());
        peak_memory(server.process.id()).unwrap()
    };
    create(NODES, &|number| objects::node(&node_name(number), json!({})));
    create(CLAIMS, &|number| pod(&format!("pod-{number}"), json!({"nodeName": node_name(number)}), false));
    let without = memory(&serve());

    plane.api.send("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0", None).success();
    plane.api.create(&resource(
        "DeviceClass",
        "gpu",
        json!({"selectors": selector(&format!("device.driver == '{DRIVER}'"))}),
    ));
    create(NODES, &slice);
    for number in 0..CLAIMS {
        let name = format!("pod-{number}");
        let pod = plane.api.create(&pod(&name, json!({"nodeName": node_name(number)}), true));
        let held = plane.api.create(&claim(&name, DEVICES_PER_NODE * NODES / CLAIMS));
        plane.api.patch_status(&held, &allocation(number, &pod));
    }
    // Every device is held, so this pod's finding says by whom until one claim lets go.
    plane.api.create(&claim("pending", 1));
    plane.api.create(&pod("pending", json!({}), true));
    let server = serve();
    let is_blocked = || server.get("/api/v1/findings?subject=Pod/default/pending").success().body.contains("are taken");
    until("the finding", is_blocked);
    report("peak memory that 8,000 devices and 2,000 claims add", format!("{:.1} MiB", memory(&server) - without));

    let (held, holder) = (claim("pod-0", 0), plane.api.get("/api/v1/namespaces/default/pods/pod-0"));
    let slowest = percentile(100, 10, |number| {
        let is_released = number % 2 == 0;
        let released = json!({"allocation": null, "reservedFor": null});
        plane.api.patch_status(&held, &if is_released { released } else { allocation(0, &holder) });
        until("the change to show", || is_blocked() != is_released);
    });
    report("a claim's change to a finding, slowest of 10", format!("{slowest:.0} ms"));
}

fn node_name(number: usize) -> String {
    format!("gpu-{}", number % NODES)
}

fn pod(name: &str, spec: Value, has_claim: bool) -> Value {
    let claims = if has_claim { json!([{"name": "gpus", "resourceClaimName": name}]) } else { json!([]) };
    objects::pod("default", name, merged(spec, json!({"resourceClaims": claims})))
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn selector(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// With the kinds of attribute that a GPU driver publishes, two of which differ on every device.
fn slice(node: usize) -> Value {
    let device = |index: usize| {
        json!({
            "name": format!("gpu-{index}"),
            "capacity": {"memory": {"value": "80Gi"}},
            "attributes": {
                "architecture": {"string": "Hopper"},
                "brand": {"string": "Example"},
                "computeCapability": {"version": "9.0.0"},
                "driverVersion": {"version": "580.65.6"},
                "index": {"int": index},
                "model": {"string": "h100"},
                "resource.kubernetes.io/pcieRoot": {"string": format!("pci0000:{index:02}")},
                "serial": {"string": format!("{:013}", node * DEVICES_PER_NODE + index)},
                "type": {"string": "gpu"},
                "uuid": {"string": format!("GPU-{node:08x}-0000-4000-8000-{index:012x}")},
            },
        })
    };
    let (name, devices) = (node_name(node), Vec::from_iter((0..DEVICES_PER_NODE).map(device)));
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    resource("ResourceSlice", &name, json!({"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}))
}

fn claim(name: &str, count: usize) -> Value {
    let selectors = selector(&format!("device.attributes['{DRIVER}'].model == 'h100'"));
    let request =
        json!({"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": count, "selectors": selectors}});
    resource("ResourceClaim", name, json!({"devices": {"requests": [request]}}))
}

fn allocation(number: usize, pod: &Value) -> Value {
    let (node, each) = (node_name(number), DEVICES_PER_NODE * NODES / CLAIMS);
    let result = |at: usize| json!({"request": "gpus", "driver": DRIVER, "pool": node, "device": format!("gpu-{}", number / NODES * each + at)});
    let on_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({
        "allocation": {"devices": {"results": Vec::from_iter((0..each).map(result))}, "nodeSelector": {"nodeSelectorTerms": [on_node]}},
        "reservedFor": [{"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}],
    })
}
