//! Each kind of controller meets each kind of refusal, and `serve` sees every finding open and resolve.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{create_namespace, create_quota, namespaced, priority_class, refusal, sized};
use crate::support::objects::{self, merged};
use crate::support::{Api, Bayplan, ControlPlane, Kubelets, Server, eventually, eventually_eq, free_port, run, text};

const KINDS: [&str; 7] =
    ["CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"];

/// A namespace, the pod spec that is refused in it, and what each summary must say.
fn refusals() -> [(&'static str, Value, &'static str); 6] {
    [
        ("account", json!({"serviceAccountName": "runner"}), "ServiceAccount runner does not exist"),
        ("class", json!({"priorityClassName": "silver"}), "PriorityClass silver does not exist"),
        ("quota", sized(json!({"requests": {"cpu": "300m"}})), "300m cpu (with 0 of 200m in use)"),
        ("range", sized(json!({"limits": {"cpu": "200m"}})), "bounds sets a maximum of 100m cpu"),
        ("security", json!({"hostPID": true}), "level baseline"),
        ("webhook", json!({}), "webhook guard.example.com refuses"),
    ]
}

fn controller(kind: &str, namespace: &str, spec: &Value) -> Value {
    let name = kind.to_lowercase();
    let mut object = objects::workload(kind, namespace, &name, spec.clone());
    let job =
        json!({"template": merged(object["spec"]["template"].clone(), json!({"spec": {"restartPolicy": "Never"}}))});
    match kind {
        "Job" => object["spec"] = job,
        "CronJob" => object["spec"] = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}),
        "ReplicationController" => {
            (object["apiVersion"], object["spec"]["selector"]) = (json!("v1"), json!({"app": name}))
        }
        _ => {}
    }
    merged(object, if kind.ends_with("Job") { json!({"apiVersion": "batch/v1"}) } else { json!({}) })
}

/// A yearly CronJob that last ran long ago is due at once.
fn create(api: &Api, object: &Value) {
    api.create(object);
    if object["kind"] == "CronJob" {
        api.patch_status(object, &json!({"lastScheduleTime": "2020-01-01T00:00:00Z"}));
    }
}

/// Ends every controller's back-off.
fn prod(plane: &ControlPlane) {
    let kinds = "replicasets,replicationcontrollers,statefulsets,daemonsets,jobs,cronjobs";
    plane.kubectl(&["annotate", kinds, "--all", "--all-namespaces", "example.com/retry=now"]).success();
}

fn dead_webhook() -> Value {
    let hook = json!({
        "name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "webhook"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "guard"}, "webhooks": [hook]})
}

fn run_fix(plane: &ControlPlane, server: &Server, subject: &str) {
    let finding = server.item("findings", subject);
    let command = finding["fixes"][0]["command"].as_str().unwrap_or_else(|| panic!("no fix: {finding}"));
    run(plane.command("sh").args(["-c", command])).success();
}

pub fn refuse_and_fix(plane: &ControlPlane) {
    let (api, _kubelets) = (&plane.api, Kubelets::start(&plane.api));
    let server = Bayplan::new().start(&["serve", "--kubeconfig", plane.kubeconfig()]);
    for (namespace, ..) in refusals() {
        create_namespace(api, namespace, "baseline");
    }
    create_quota(api, "quota", "budget", json!({"hard": {"cpu": "200m"}}));
    let range = json!({"limits": [{"type": "Container", "max": {"cpu": "100m"}}]});
    let mut gates = vec![api.create(&namespaced("LimitRange", "range", "bounds", range)), api.create(&dead_webhook())];
    create_namespace(api, "jobs", "baseline");
    create_quota(api, "jobs", "budget", json!({"hard": {"count/jobs.batch": "0"}}));
    create(api, &controller("CronJob", "jobs", &json!({})));
    let mut expected = vec!["pods-not-created CronJob/jobs/cronjob".to_owned()];
    for (namespace, spec, _) in refusals() {
        eventually("the refusal to be in force", || refusal(api, &objects::pod(namespace, "trial", spec.clone())));
        for kind in KINDS {
            create(api, &controller(kind, namespace, &spec));
            expected.push(format!("pods-not-created {kind}/{namespace}/{}", kind.to_lowercase()));
        }
    }
    expected.sort();
    eventually_eq("every refusal to be found", expected.clone(), || server.alarms());
    let findings = server.items("/api/v1/findings");
    for (namespace, _, told) in refusals() {
        let own = findings.iter().filter(|it| text(&it["subject"]).contains(&format!("/{namespace}/")));
        assert!(own.clone().all(|it| text(&it["summary"]).contains(told)), "{told}: {:#?}", own.collect::<Vec<_>>());
        assert_eq!(own.map(|it| text(&it["cause"])).collect::<BTreeSet<_>>().len(), 1, "causes in {namespace}");
    }

    run_fix(plane, &server, "Job/account/job");
    run_fix(plane, &server, "CronJob/jobs/cronjob");
    run_fix(plane, &server, "StatefulSet/quota/statefulset");
    let quota = namespaced("ResourceQuota", "quota", "budget", Value::Null);
    // A pod for each of the seven workloads, and one for the Deployment's next rollout.
    eventually_eq("the quota to be raised", "2400m", || {
        api.get(&Api::path_of(&quota))["status"]["hard"]["cpu"].clone()
    });
    gates.push(quota);
    gates.iter().for_each(|gate| api.delete(gate));
    api.create(&priority_class("silver"));
    api.patch(
        &objects::namespace("security"),
        &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": null}}}),
    );
    for (namespace, spec, _) in refusals() {
        let pod = objects::pod(namespace, "trial", spec);
        eventually_eq("the refusal to be lifted", None, || refusal(api, &pod));
    }
    prod(plane);
    eventually_eq("every pod to be made", expected.len(), || api.list("/api/v1/pods").len());
    eventually_eq("every finding to resolve", Vec::<String>::new(), || server.alarms());
    eventually("history to say so", || (server.history("finding-resolved").len() >= expected.len()).then_some(()));
}
