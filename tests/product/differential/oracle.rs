//! Getting the answers from Kubernetes itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use serde_json::{Value, json};

use super::workloads::Workload;
use super::{Nodes, subject};
use crate::support::{Api, ControlPlane, elements, eventually, objects, serve, text};

/// Creates the objects, and brings each to the state in which it was written.
pub fn load(api: &Api, objects: &[Value]) {
    for object in objects {
        api.create(object);
        if object["kind"] != "Node" && !object["status"].is_null() {
            api.patch_status(object, &object["status"]);
        }
        if !object["metadata"]["deletionTimestamp"].is_null() {
            api.send("DELETE", &format!("{}?gracePeriodSeconds=3600", Api::path_of(object)), None).success();
        }
    }
}

/// Lets the real controllers and scheduler start the Deployments, and gives each probe its ReplicaSet's labels.
pub fn roll_out(plane: &ControlPlane, deployments: &mut [Workload]) {
    for deployment in &*deployments {
        plane.api.create(&deployment.object);
    }
    let _running =
        [plane.spawn_scheduler(json!({})), plane.spawn_controllers("deployment-controller,replicaset-controller")];
    let sets = eventually("every replica to be created or refused", || {
        let sets = plane.api.list("/apis/apps/v1/replicasets");
        let is_done = |set: &Value| {
            set["status"]["replicas"] == set["spec"]["replicas"] || set["status"]["conditions"].is_array()
        };
        (sets.len() == deployments.len() && sets.iter().all(is_done)).then_some(sets)
    });
    wait_for_verdicts(&plane.api);
    for probe in deployments.iter_mut().filter_map(|deployment| deployment.probe.as_mut()) {
        let labels = &mut probe["metadata"]["labels"];
        let own = sets.iter().find(|set| set["metadata"]["labels"]["workload"] == labels["workload"]).unwrap();
        *labels = own["spec"]["template"]["metadata"]["labels"].clone();
    }
}

/// The nodes that pass every filter for each workload's probe; nothing for a probe that admission refuses.
///
/// The scheduler shows those nodes to an extender. Ours notes them and turns them all down, so that no probe is bound
/// and changes the answer for the next.
pub fn ask_scheduler(plane: &ControlPlane, workloads: &[Workload], flags: &[&str]) -> BTreeMap<String, Nodes> {
    let offered = Arc::<Mutex<BTreeMap<String, Nodes>>>::default();
    let notes = offered.clone();
    let extender = serve(axum::Router::new().fallback(|Json(call): Json<Value>| async move {
        let nodes = elements(&call["NodeNames"]).iter().map(|node| text(node).to_owned()).collect();
        notes.lock().unwrap().insert(text(&call["Pod"]["metadata"]["name"]).to_owned(), nodes);
        Json(json!({"NodeNames": []}))
    }));

    for claim in workloads.iter().filter_map(|workload| workload.claim.as_ref()) {
        plane.api.create(claim);
    }
    let _scheduler = plane.spawn_scheduler_with(
        flags,
        json!({
            "percentageOfNodesToScore": 100,
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
            "extenders": [{"urlPrefix": extender.url, "filterVerb": "filter", "nodeCacheCapable": true}],
        }),
    );
    // Once it has judged one pod, its caches are full.
    plane.api.create(&objects::pod("default", "first", json!({})));
    wait_for_verdicts(&plane.api);
    // It notes a gated pod's nomination only when that pod changes.
    for pod in plane.api.list("/api/v1/pods").iter().filter(|pod| pod["status"]["nominatedNodeName"].is_string()) {
        let pod = objects::pod(text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]), json!({}));
        plane.api.patch(&pod, &json!({"metadata": {"annotations": {"seen": "true"}}}));
    }

    let probes = workloads.iter().filter_map(|workload| Some((subject(&workload.object), workload.probe.as_ref()?)));
    let admitted: Vec<_> = probes.filter(|(_, probe)| admit(&plane.api, probe)).collect();
    wait_for_verdicts(&plane.api);

    let mut offered = offered.lock().unwrap();
    let mut nodes_of = |probe: &Value| offered.remove(text(&probe["metadata"]["name"])).unwrap_or_default();
    admitted.into_iter().map(|(subject, probe)| (subject, nodes_of(probe))).collect()
}

fn admit(api: &Api, pod: &Value) -> bool {
    let response = api.send("POST", &Api::collection_of(pod), Some(pod));
    assert!([201, 403].contains(&response.status), "the generator made an invalid pod: {}", response.body);
    response.status == 201
}

fn wait_for_verdicts(api: &Api) {
    eventually("the scheduler to judge every pod", || {
        let waiting = api.list("/api/v1/pods?fieldSelector=spec.nodeName%3D");
        let is_judged = |pod: &Value| match text(&pod["status"]["conditions"][0]["reason"]) {
            // A device selector that fails on a device is an error for the scheduler.
            "SchedulerError" => pod["spec"]["resourceClaims"].is_array(),
            reason => ["Unschedulable", "SchedulingGated"].contains(&reason),
        };
        waiting.iter().all(is_judged).then_some(())
    });
}

/// The nodes that the controller makes a pod for, for each DaemonSet.
pub fn ask_daemon_set_controller(plane: &ControlPlane) -> BTreeMap<String, Nodes> {
    let _controller = plane.spawn_controllers("daemonset-controller");
    eventually("every DaemonSet to have its pods", || {
        let sets = plane.api.list("/apis/apps/v1/daemonsets");
        if sets.iter().any(|set| set["status"]["observedGeneration"].is_null()) {
            return None;
        }
        let pods = plane.api.list("/api/v1/pods?labelSelector=controller-revision-hash");
        let settled = |mut set: Value| {
            let own = pods.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"]);
            let nodes: Nodes = own.map(target_node).collect();
            set["kind"] = json!("DaemonSet");
            (set["status"]["desiredNumberScheduled"] == nodes.len()).then(|| (subject(&set), nodes))
        };
        sets.into_iter().map(settled).collect()
    })
}

fn target_node(pod: &Value) -> String {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    text(&required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]).to_owned()
}
