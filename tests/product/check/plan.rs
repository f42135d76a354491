//! `check` as a plan: the verdict, what changes, and the report for a pull request.

use serde_json::{Value, json};

use crate::support::objects::{deployment, list, merged, node, pod, workload};
use crate::support::{Bayplan, Output, elements, text};

fn sized(name: &str, replicas: u32, cpu: &str) -> Value {
    let container = json!({"name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": cpu}}});
    merged(deployment("default", name, json!({"containers": [container]})), json!({"spec": {"replicas": replicas}}))
}

fn with_pod_spec(manifest: Value, spec: Value) -> Value {
    merged(manifest, json!({"spec": {"template": {"spec": spec}}}))
}

fn with_container(mut manifest: Value, field: &str, value: Value) -> Value {
    manifest["spec"]["template"]["spec"]["containers"][0][field] = value;
    manifest
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

/// Nodes a and b of pool web, with 4 CPUs each, and `web` with a pod of this size on each.
fn cluster(cpu: &str) -> Vec<Value> {
    let web = sized("web", 2, cpu);
    let owned = |kind: &str, name: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]}});
    let set = merged(
        merged(web.clone(), json!({"kind": "ReplicaSet", "metadata": {"name": "web-1"}})),
        owned("Deployment", "web"),
    );
    let pods = ["a", "b"].map(|node| {
        let spec = merged(web["spec"]["template"]["spec"].clone(), json!({"nodeName": node}));
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let rest = json!({"metadata": {"labels": {"app": "web"}}, "status": status});
        merged(merged(pod("default", &format!("web-1-{node}"), spec), owned("ReplicaSet", "web-1")), rest)
    });
    let nodes = ["a", "b"].map(|name| node(name, json!({"eks.amazonaws.com/nodegroup": "web"})));
    nodes.into_iter().chain([web, set]).chain(pods).collect()
}

fn check(cluster: &[Value], manifests: &[Value], format: &str) -> Output {
    let bayplan = Bayplan::new();
    let saved = bayplan.write("cluster.json", list(cluster));
    bayplan.run_with_input(&["check", "-", "--from", &saved, "--assume-complete", "-o", format], list(manifests))
}

/// The outcome, the exit status, and each error and warning as `severity code name`.
fn verdict(cluster: &[Value], manifests: &[Value]) -> String {
    let output = check(cluster, manifests, "json");
    let report = output.json();
    let alarms = elements(&report["findings"]).iter().filter(|it| it["severity"] != "info");
    let alarms = alarms.map(|it| {
        format!(
            ", {} {} {}",
            text(&it["severity"]),
            text(&it["code"]),
            text(&it["subject"]).rsplit('/').next().unwrap()
        )
    });
    format!("{} {}{}", text(&report["outcome"]), output.code.unwrap(), alarms.collect::<String>())
}

#[test]
fn the_verdict_comes_first_and_then_what_changes() {
    let report = check(&cluster("1"), &[sized("web", 3, "500m")], "text").success().stdout;
    let start = "safe: Applying these manifests is safe: all 3 pods that need a node get one.

WORKLOAD                REPLICAS  REQUESTS PER POD  PODS BY POOL         RESTARTS
Deployment/default/web  2 → 3     1 cpu → 500m cpu  2 in web → 3 in web  2

POOL  NODES  CPU REQUESTED  MEMORY REQUESTED
web   2      25% → 19%      0%
";
    assert!(report.starts_with(start), "{report}");
}

#[test]
fn json_has_each_workload_before_and_after() {
    let plan = check(&cluster("1"), &[sized("web", 200, "1")], "json").expect_code(1).json();
    let state = |replicas, pods| json!({"replicas": replicas, "requests": {"cpu": 1000}, "podsByPool": {"web": pods}});
    assert_eq!(
        json!([plan["workloads"][0]["before"], plan["workloads"][0]["after"]]),
        json!([state(2, 2), state(200, 8)])
    );
    assert_eq!(elements(&plan["pods"]).iter().filter(|pod| pod["fate"] == "waits").count(), 192);
    assert_eq!((text(&plan["outcome"]), &plan["pools"][0]["after"]["cpuRequested"]), ("breaks", &json!(8000)));
    assert!(text(&plan["findings"][0]["summary"]).starts_with("192 pods would be Pending"), "{plan}");
}

#[test]
fn a_full_cluster_fails_only_a_change_that_needs_more() {
    let (full, web) = (cluster("4"), sized("web", 2, "4"));
    let new_image = with_container(web.clone(), "image", json!("example.com/app:2"));
    let mut unscaled = web.clone();
    unscaled["spec"].as_object_mut().unwrap().remove("replicas");
    let with_defaults = with_pod_spec(
        with_container(web.clone(), "imagePullPolicy", json!("IfNotPresent")),
        json!({"dnsPolicy": "ClusterFirst"}),
    );
    for (manifest, expected) in [
        (with_defaults, "safe 0"),
        (unscaled.clone(), "safe 0"),
        (sized("web", 1, "4"), "safe 0"),
        (merged(new_image.clone(), json!({"spec": {"strategy": {"type": "Recreate"}}})), "safe 0"),
        (with_container(web, "env", json!([{"name": "A", "value": "1"}])), "uncertain 0, warning unschedulable web"),
        (new_image.clone(), "breaks 1, error unschedulable web"),
    ] {
        assert_eq!(verdict(&full, std::slice::from_ref(&manifest)), expected, "{manifest}");
    }
    assert_eq!(check(&full, &[unscaled], "json").json()["workloads"][0]["after"]["replicas"], 2);
    let remedy = &check(&full, &[new_image], "json").json()["remedies"][0];
    assert!(text(&remedy["summary"]).contains("maxUnavailable 1") && remedy["command"].is_null(), "{remedy}");
}

#[test]
fn manifests_count_together_and_another_workload_that_breaks_is_named() {
    assert_eq!(verdict(&cluster("2"), &[sized("api", 2, "2")]), "safe 0");
    assert!(verdict(&cluster("2"), &[sized("api", 2, "2"), sized("jobs", 1, "2")]).contains("unschedulable"));
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "urgent", json!({"value": 100}));
    let manifests = [class, with_pod_spec(sized("api", 1, "4"), json!({"priorityClassName": "urgent"}))];
    assert_eq!(verdict(&cluster("4"), &manifests), "breaks 1, error unschedulable web");
    let other = &check(&cluster("4"), &manifests, "json").json()["otherWorkloads"][0];
    assert_eq!(json!([other["subject"], other["preempted"]]), json!(["Deployment/default/web", 1]));
}

#[test]
fn what_an_autoscaler_or_a_finished_job_pod_can_supply_is_uncertain() {
    let requirements = json!([{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]);
    let pool = object(
        "karpenter.sh/v1",
        "NodePool",
        "spare",
        json!({"spec": {"template": {"spec": {"requirements": requirements}}}}),
    );
    let growing = [cluster("4"), vec![pool]].concat();
    assert_eq!(verdict(&growing, &[sized("web", 3, "4")]), "uncertain 0, warning unschedulable web");
    let job = |cpu| {
        let spec = json!({"parallelism": 5, "template": sized("batch", 1, cpu)["spec"]["template"]});
        object("batch/v1", "Job", "batch", json!({"spec": spec}))
    };
    assert_eq!(verdict(&cluster("2"), &[job("2")]), "uncertain 0, warning unschedulable batch");
    assert_eq!(verdict(&cluster("2"), &[job("3")]), "breaks 1, error unschedulable batch");
    let hook = merged(job("3"), json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}}));
    assert_eq!(verdict(&cluster("2"), &[hook]), "safe 0");
}

#[test]
fn a_new_pvc_is_provisioned_and_a_live_one_keeps_its_volume() {
    let class = object("storage.k8s.io/v1", "StorageClass", "disk", json!({"provisioner": "disk.example.com"}));
    let claim =
        |class: &str| object("v1", "PersistentVolumeClaim", "data", json!({"spec": {"storageClassName": class}}));
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let (db, base) = (with_pod_spec(sized("db", 1, "1"), volumes), [cluster("1"), vec![class]].concat());
    assert_eq!(verdict(&base, &[claim("disk"), db.clone()]), "safe 0");
    assert_eq!(verdict(&base, &[claim("dsik"), db.clone()]), "breaks 1, error unschedulable db");
    let templates = json!({"spec": {"volumeClaimTemplates": [claim("dsik")]}});
    let set = merged(workload("StatefulSet", "default", "set", json!({})), templates);
    assert_eq!(verdict(&base, &[set]), "breaks 1, error unschedulable set");

    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["gone"]}]});
    let volume = object(
        "v1",
        "PersistentVolume",
        "far",
        json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}),
    );
    let bound = merged(claim("disk"), json!({"spec": {"volumeName": "far"}, "status": {"phase": "Bound"}}));
    assert_eq!(
        verdict(&[base, vec![volume, bound]].concat(), &[claim("disk"), db]),
        "breaks 1, error unschedulable db"
    );
}

#[test]
fn a_new_quota_counts_the_pods_that_there_are() {
    let quota = object("v1", "ResourceQuota", "cap", json!({"spec": {"hard": {"pods": "3"}}}));
    assert_eq!(verdict(&cluster("1"), &[quota.clone(), sized("api", 1, "1")]), "safe 0");
    assert_eq!(verdict(&cluster("1"), &[quota, sized("api", 2, "1")]), "breaks 1, error pods-not-created api");
}

#[test]
fn it_says_what_it_passed_over() {
    let misspelt = object("confidentialcontainers.org/v1beta1", "ccruntime", "kata", json!({}));
    let manifests = [misspelt, object("v1", "Secret", "key", json!({})), sized("web", 2, "1")];
    let report = check(&cluster("1"), &manifests, "text").stdout;
    for part in ["uncertain: ", "there is `CcRuntime`", "Checked 1 object against 2 nodes, and passed over 2:"] {
        assert!(report.contains(part), "{part}: {report}");
    }
    assert_eq!(check(&cluster("1"), &manifests, "json").json()["objects"], json!({"judged": 1, "passedOver": 2}));
}

fn lost(name: &str, release: &str, tier: &str) -> Value {
    let labels = json!({"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": release});
    merged(
        deployment("default", name, json!({"nodeSelector": {"tier": tier}})),
        json!({"metadata": {"labels": labels}}),
    )
}

#[test]
fn findings_are_grouped_by_release() {
    let manifests = [lost("one", "shop", "x"), lost("two", "blog", "x"), lost("three", "shop", "x")];
    let report = check(&cluster("1"), &manifests, "text").expect_code(1).stdout;
    let (shop, blog) = report.split_once("Helm release shop:\n").unwrap().1.split_once("Helm release blog:\n").unwrap();
    assert_eq!([blog, shop].map(|part| part.matches("error[no-matching-node]").count()), [1, 1], "{report}");
    assert!(shop.contains("Deployment/default/three (<stdin>:1)"), "{report}");
}

#[test]
fn markdown_keeps_outside_text_as_text_and_fits_a_comment() {
    let hostile = "<img src=x>|`` @all #1 [a](https://example.com) www.example.com **b**\n# c";
    let report = check(&cluster("1"), &[lost(hostile, hostile, "x")], "markdown").expect_code(1).stdout;
    assert!(report.starts_with("### Bayplan: breaks\n"), "{report}");
    let outside_code: String = report.split('`').step_by(2).collect();
    for markup in ["<img", "@all", " #1", "](", "https://", "www.", "**b", "\n# c", ">|"] {
        assert!(!outside_code.contains(markup), "{markup}: {report}");
    }
    let many: Vec<Value> = (0..500).map(|number| lost(&format!("w{number}"), &format!("r{number}"), "x")).collect();
    let report = check(&cluster("1"), &many, "markdown").expect_code(1).stdout;
    assert!(
        report.len() <= 60_000 && report.contains("more rows") && report.contains("more findings"),
        "{}",
        report.len()
    );
}
