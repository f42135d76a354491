//! Pods and ReplicaSets are listed as protobuf, which must give just what their JSON gives.

use serde_json::{Value, json};

use crate::support::objects::{merged, node, pod};
use crate::support::{Bayplan, ControlPlane, elements, eventually_eq};

const TIME: &str = "2026-01-02T03:04:05Z";

/// The objects of one kind in a snapshot, which has every field that Bayplan reads.
fn saved(bayplan: &Bayplan, kind: &str, source: [&str; 2]) -> Vec<Value> {
    let snapshot: Value =
        serde_json::from_str(&bayplan.run(&["snapshot", source[0], source[1]]).success().stdout).unwrap();
    elements(&snapshot["items"]).iter().filter(|object| object["kind"] == kind).cloned().collect()
}

fn lists_served(plane: &ControlPlane, kind: &str) -> u64 {
    let metrics = plane.api.send("GET", "/metrics", None).body;
    let resource = format!(r#"resource="{}s",scope="cluster""#, kind.to_lowercase());
    let signs = ["apiserver_request_total{", &resource, r#"verb="LIST""#];
    let lines = metrics.lines().filter(|line| signs.iter().all(|sign| line.contains(sign)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// Returns the objects of that kind, and how many lists reading them took.
fn compare_with_json(plane: &ControlPlane, kind: &str) -> (Vec<Value>, u64) {
    let bayplan = Bayplan::new();
    let lists =
        ["/api/v1/nodes", "/api/v1/pods", "/apis/apps/v1/replicasets"].map(|path| plane.api.get(path).to_string());
    let json = bayplan.write("cluster.json", lists.join("\n"));
    let lists_before = lists_served(plane, kind);
    let live = saved(&bayplan, kind, ["--kubeconfig", plane.kubeconfig()]);
    assert_eq!(live, saved(&bayplan, kind, ["--from", &json]));
    (live, lists_served(plane, kind) - lists_before)
}

fn with_every_constraint() -> Value {
    let selector = json!({
        "matchLabels": {"app": "web"},
        "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["a", ""]}],
    });
    let near = json!({
        "labelSelector": selector, "namespaces": ["a", "b"], "namespaceSelector": {}, "topologyKey": "zone",
        "matchLabelKeys": ["revision"], "mismatchLabelKeys": ["tenant"],
    });
    let of_pods = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": [near, {"topologyKey": "rack"}],
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": near}],
    });
    let term = json!({
        "matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd", ""]}, {"key": "gpu", "operator": "Exists"}],
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["w1"]}],
    });
    let spec = json!({
        "nodeSelector": {"worker": "", "pool": "a"},
        "tolerations": [
            {"operator": "Exists"},
            {"key": "a", "value": "b", "effect": "NoExecute", "tolerationSeconds": 0},
            {"key": "c", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": -5},
        ],
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term, {}]},
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}],
            },
            "podAffinity": of_pods,
            "podAntiAffinity": of_pods,
        },
        "topologySpreadConstraints": [{
            "maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector,
            "minDomains": 3, "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["revision"],
        }],
        "schedulerName": "volcano",
        "schedulingGates": [{"name": "example.com/wait"}],
        "priorityClassName": "system-node-critical",
        "runtimeClassName": "kata",
        "activeDeadlineSeconds": 60,
    });
    let metadata = json!({
        "generateName": "web-",
        "labels": {"app": "web", "revision": "1", "tenant": ""},
        "annotations": {"karpenter.sh/do-not-disrupt": "true", "scheduling.k8s.io/group-name": "gang \"1\" \u{e9}\n"},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true}],
    });
    merged(pod("default", "constrained", spec), json!({"metadata": metadata}))
}

fn with_every_need() -> Value {
    let resources =
        json!({"requests": {"cpu": "250m", "memory": "1e9"}, "limits": {"cpu": "1", "example.com/gpu": "2"}});
    let security = json!({
        "capabilities": {"add": ["NET_ADMIN"], "drop": ["ALL"]}, "privileged": false, "runAsUser": 0, "runAsNonRoot": false,
        "allowPrivilegeEscalation": false, "procMount": "Default", "seccompProfile": {"type": "Unconfined"},
    });
    let claim = json!({
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "",
        "volumeMode": "Block", "selector": {"matchLabels": {"a": "b"}}, "volumeAttributesClassName": "gold",
    });
    let spec = json!({
        "nodeName": "w1",
        "hostPID": true,
        "hostIPC": true,
        "hostNetwork": true,
        "os": {"name": "linux"},
        "securityContext": {"runAsUser": 1000, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "4"}},
        "initContainers": [{"name": "proxy", "image": "proxy", "restartPolicy": "Always", "resources": resources}],
        "containers": [{
            "name": "main", "image": "web:1", "resources": resources, "securityContext": security,
            "ports": [{"containerPort": 53, "hostPort": 53, "protocol": "UDP", "hostIP": "127.0.0.1"}],
        }],
        "resourceClaims": [{"name": "a", "resourceClaimName": "shared"}, {"name": "b", "resourceClaimTemplateName": "gpu"}],
        "volumes": [
            {"name": "a", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}},
            {"name": "b", "emptyDir": {}},
            {"name": "c", "emptyDir": {"medium": "Memory"}},
            {"name": "d", "nfs": {"server": "nas", "path": "/"}},
            {"name": "e", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "f", "csi": {"driver": "secrets-store.csi.k8s.io"}},
            {"name": "g", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
            {"name": "h", "configMap": {"name": "a"}},
            {"name": "i", "secret": {"secretName": "a"}},
            {"name": "j", "downwardAPI": {}},
            {"name": "k", "projected": {}},
        ],
    });
    merged(pod("default", "needy", spec), json!({"metadata": {"finalizers": ["example.com/keep"]}}))
}

fn crashing() -> Value {
    let container = |name: &str, state: Value| {
        let last = json!({"terminated": {"exitCode": 255, "reason": "Error", "message": "exec format error"}});
        json!({
            "name": name, "image": "a", "imageID": "a", "ready": false, "restartCount": 1, "state": state, "lastState": last,
            "allocatedResources": {"cpu": "3"}, "resources": {"requests": {"cpu": "3"}},
        })
    };
    json!({
        "phase": "Running",
        "startTime": TIME,
        "conditions": [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": TIME},
            {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "for another"},
        ],
        "initContainerStatuses": [container("proxy", json!({"running": {}}))],
        "containerStatuses": [container("main", json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off"}}))],
        "resourceClaimStatuses": [{"name": "b", "resourceClaimName": "needy-b-x"}],
    })
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn pods_read_as_protobuf_are_those_of_their_json() {
    let plane = ControlPlane::start();
    plane.api.create(&node("w1", json!({})));
    assert_eq!(compare_with_json(&plane, "Pod"), (Vec::new(), 1));

    plane.api.create(&json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}, "handler": "kata",
        "overhead": {"podFixed": {"memory": "160Mi"}},
    }));
    plane.api.create(&with_every_constraint());
    let needy = plane.api.create(&with_every_need());
    plane.api.patch_status(&needy, &crashing());
    plane.api.send("DELETE", "/api/v1/namespaces/default/pods/needy", None);
    let unschedulable =
        json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1"}]);
    let windows = json!({"os": {"name": "windows"}, "securityContext": {"windowsOptions": {"hostProcess": false}}});
    for (name, spec, status) in [
        ("nominated", windows, json!({"nominatedNodeName": "w1", "conditions": unschedulable})),
        (
            "rejected",
            json!({"nodeName": "w1"}),
            json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected"}),
        ),
    ] {
        plane.api.patch_status(&plane.api.create(&pod("default", name, spec)), &status);
    }
    let (pods, lists) = compare_with_json(&plane, "Pod");
    assert_eq!((pods.len(), lists), (4, 1));

    // Only JSON can name a field that Bayplan does not know.
    let disk = json!({"volumes": [{"name": "a", "iscsi": {"targetPortal": "10.0.0.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0}}]});
    plane.api.create(&pod("default", "with-inline-disk", disk));
    let (pods, lists) = compare_with_json(&plane, "Pod");
    assert_eq!((pods[4].to_string().contains("iscsi"), lists), (true, 2));
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn replica_sets_read_as_protobuf_are_those_of_their_json() {
    let plane = ControlPlane::start();
    plane.api.create(&node("w1", json!({})));
    let mut constrained = with_every_constraint();
    constrained["spec"].as_object_mut().unwrap().remove("activeDeadlineSeconds");
    let refused = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "quota", "lastTransitionTime": TIME});
    let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1", "controller": true}]);
    for (name, pod, replicas, owners) in [
        ("bare", constrained.clone(), 3, json!([])),
        ("current", with_every_need(), 2, owner.clone()),
        ("old", constrained, 0, owner),
    ] {
        let labels = json!({"app": "web", "pod-template-hash": name});
        let set = plane.api.create(&json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet",
            "metadata": {"namespace": "default", "name": name, "ownerReferences": owners, "annotations": {"deployment.kubernetes.io/revision": "4"}},
            "spec": {
                "replicas": replicas, "minReadySeconds": 5, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels, "annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]},
            },
        }));
        plane.api.patch_status(&set, &json!({"replicas": replicas, "observedGeneration": 1, "conditions": [refused]}));
    }
    let (sets, lists) = compare_with_json(&plane, "ReplicaSet");
    assert_eq!((sets.len(), lists), (3, 1));

    // A snapshot has no managedFields, but history names who made an edit that it learns of from a list.
    let bayplan = Bayplan::new();
    let serve = || bayplan.start(&["serve", "--kubeconfig", plane.kubeconfig(), "--db", &bayplan.path("bayplan.db")]);
    serve().stop();
    let edit = r#"{"spec": {"template": {"spec": {"nodeSelector": {"pool": "b"}}}}}"#;
    plane.kubectl(&["patch", "replicaset", "bare", "--field-manager=editor", "--patch", edit]).success();
    let server = serve();
    eventually_eq("the edit's manager", [json!("editor")], || {
        Vec::from_iter(server.items("/api/v1/history?type=constraints-changed").iter().map(|it| it["manager"].clone()))
    });
}
