//! `bayplan check` on manifests: its inputs, its three reports and its exit statuses.

mod api_server;
mod plan;
mod random_change;
mod reports;
mod rollouts;
mod sarif;

use serde_json::{Value, json};

use crate::support::objects::{deployment, list, merged, node, workload};
use crate::support::{Bayplan, Output, elements, text};

/// Three Linux nodes in two pools, and a Deployment that has no node: a trouble of the cluster's own.
fn cluster(bayplan: &Bayplan) -> String {
    let in_pool = |name, pool| node(name, json!({"eks.amazonaws.com/nodegroup": pool, "tier": pool}));
    let stuck = deployment("other", "stuck", json!({"nodeSelector": {"tier": "none"}}));
    bayplan.write("cluster.json", list(&[in_pool("a", "web"), in_pool("b", "web"), in_pool("c", "data"), stuck]))
}

/// Checks `manifests`, piped in, against that cluster.
fn check(manifests: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let bayplan = Bayplan::new();
    bayplan.run_with_input(&[&["check", "-", "--from", &cluster(&bayplan)], flags].concat(), manifests)
}

/// As Helm renders it. The selector's one entry is on line 13.
fn rendered(name: &str, selector_entry: &str) -> String {
    format!(
        "---\n# Source: shop/templates/{name}.yaml\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\n\
         spec:\n  template:\n    spec:\n      containers:\n        - name: main\n      nodeSelector:\n        \
         {selector_entry}\n"
    )
}

/// Each finding as `code subject line`.
fn findings(output: &Output) -> Vec<String> {
    let brief = |it: &Value| format!("{} {} {}", text(&it["code"]), text(&it["subject"]), it["location"]["line"]);
    elements(&output.json()["findings"]).iter().map(brief).collect()
}

#[test]
fn each_document_is_judged_alone_and_the_clusters_own_troubles_are_left_out() {
    let manifests = [rendered("broken", "a: [b"), rendered("typed", "tier: yes"), rendered("lost", "tier: wbe")];
    let output = check(manifests.concat() + &rendered("fine", "tier: web"), &["-o", "json"]).expect_code(1);
    let expected = [
        "invalid-manifest Deployment/default/broken 13",
        "invalid-manifest Deployment/default/typed 26",
        "no-matching-node Deployment/default/lost 39",
    ];
    assert_eq!(findings(&output), expected);
}

#[test]
fn every_kind_of_pod_template_is_judged() {
    let spec = json!({"containers": [{"name": "main"}], "nodeSelector": {"tier": "Web"}});
    let object =
        |version, kind, rest| merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}}), rest);
    let templated = json!({"spec": {"template": {"spec": spec}}});
    let mut objects: Vec<_> = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]
        .map(|kind| object("apps/v1", kind, templated.clone()))
        .into();
    objects.extend([
        object("v1", "Pod", json!({"spec": spec})),
        object("v1", "ReplicationController", templated.clone()),
        object(
            "batch/v1",
            "Job",
            merged(templated.clone(), json!({"status": {"completionTime": "2026-01-01T00:00:00Z"}})),
        ),
        object("batch/v1", "CronJob", json!({"spec": {"jobTemplate": templated}})),
        object("argoproj.io/v1alpha1", "Rollout", templated.clone()),
        object("monitoring.coreos.com/v1", "Prometheus", json!({"spec": spec})),
        object("v1", "ConfigMap", json!({"data": {"deployment": templated.to_string()}})),
    ]);
    let mut expected: Vec<_> =
        objects.iter().map(|it| format!("no-matching-node {}/default/a 1", text(&it["kind"]))).collect();
    let mut found = findings(&check(list(&objects), &["-o", "json"]));
    found.iter_mut().for_each(|line| *line = line.replace(".argoproj.io", ""));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_namespace_is_supplied_only_where_it_is_missing() {
    let named = deployment("own", "named", json!({"nodeSelector": {"tier": "wbe"}}));
    let output = check(format!("{}---\n{named}", rendered("bare", "tier: wbe")), &["-n", "shop", "-o", "json"]);
    assert_eq!(
        findings(&output),
        ["no-matching-node Deployment/shop/bare 13", "no-matching-node Deployment/own/named 15"]
    );
}

#[test]
fn without_manifests_the_cluster_is_checked() {
    let bayplan = Bayplan::new();
    let run = |flags: &[&str]| bayplan.run(&[&["check", "--from", &cluster(&bayplan), "-o", "json"], flags].concat());
    assert_eq!(findings(&run(&[]).expect_code(1)), ["no-matching-node Deployment/other/stuck null"]);
    assert_eq!(findings(&run(&["-n", "other"]).expect_code(1)).len(), 1);
    assert!(findings(&run(&["-n", "shop"]).expect_code(2)).is_empty(), "the cluster has no such namespace");
}

#[test]
fn a_finding_about_a_node_is_reported_too() {
    let joining = json!({
        "metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"},
        "spec": {"taints": [{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]},
    });
    let saved = list(&[merged(node("late", json!({})), joining)]);
    let output = Bayplan::new().run_with_input(&["check", "--from", "-", "--fail-on", "warning", "-o", "json"], saved);
    assert_eq!(findings(&output.expect_code(1)), ["node-not-joining Node/late null"]);
}

#[test]
fn fail_on_sets_the_severity_that_fails() {
    let idle =
        merged(deployment("a", "idle", json!({"nodeSelector": {"tier": "wbe"}})), json!({"spec": {"replicas": 0}}));
    let wildcard = deployment("a", "bold", json!({"tolerations": [{"operator": "Exists"}]}));
    let codes = |manifest: Value| {
        ["error", "warning", "info"].map(|level| check(manifest.to_string(), &["--fail-on", level]).code)
    };
    assert_eq!(codes(idle), [Some(0), Some(1), Some(1)]);
    assert_eq!(codes(wildcard), [Some(0), Some(0), Some(1)]);
}

#[test]
fn a_runtime_class_among_the_manifests_counts_even_if_it_is_faulty() {
    let user = deployment("a", "user", json!({"runtimeClassName": "kata"}));
    let bayplan = Bayplan::new();
    let none_yet = bayplan.write("classes.json", r#"{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClassList"}"#);
    let with = |selector: Option<Value>| {
        let head = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}});
        let class = selector.map(|selector| merged(head, json!({"scheduling": {"nodeSelector": selector}})));
        let objects: Vec<_> = [user.clone()].into_iter().chain(class).collect();
        findings(&check(list(&objects), &["--from", &none_yet, "-o", "json"]))
    };
    assert_eq!(with(None), ["no-matching-node Deployment/a/user 1"]);
    assert!(with(Some(json!({"tier": "web"}))).is_empty());
    assert_eq!(with(Some(json!({"tier": true}))), ["invalid-manifest RuntimeClass/kata 1"]);
}

#[test]
fn offline_finds_what_needs_no_cluster_and_says_what_it_could_not_check() {
    let manifests =
        [rendered("typed", "a: 1"), rendered("old", "beta.kubernetes.io/os: linux"), rendered("any", "a: b")];
    let output = Bayplan::new().run_with_input(&["check", "-", "--offline", "-o", "json"], manifests.concat());
    assert_eq!(
        findings(&output),
        ["invalid-manifest Deployment/default/typed 13", "deprecated-label Deployment/default/old 26"]
    );
    assert!(elements(&output.json()["notChecked"]).contains(&json!("Node")));

    let output = Bayplan::new().run_with_input(&["check", "-", "--offline"], rendered("any", "a: b")).success();
    assert!(
        output.stdout.contains("not checked whether any node matches") && !output.stdout.contains("nowhere"),
        "{output:?}"
    );
}

#[test]
fn what_cannot_be_run_is_status_2_with_the_cause() {
    let levels: String = (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9))).collect();
    for (input, flags, cause) in [
        (String::new(), &[][..], "--debug"),
        ("---\n# Source: a.yaml\n---\nkind: List\nitems: []\n".into(), &[], "--debug"),
        ("replicaCount: 1\n".into(), &[], "no Kubernetes object"),
        (format!("l0: &l0 x\n{levels}"), &[], "aliases expand past the limit"),
        ("[".repeat(100_000), &[], "limit of 200 levels"),
        (format!("args: [{}]", "a,".repeat(1_000_000)), &[], "keys and values than the limit"),
        ("#".repeat(65 << 20), &[], "limit of 64 MiB"),
        (rendered("a", "b: c"), &["missing.yaml"], "cannot read missing.yaml"),
        (rendered("a", "b: c"), &["--from", "-"], "only once"),
        (rendered("a", "b: c"), &["--offline"], "--from"),
    ] {
        let output = check(input, flags).expect_code(2);
        assert!(output.stdout.is_empty() && output.stderr.contains(cause), "{cause}: {output:?}");
    }
    let output = Bayplan::new().run_with_input(&["check", "-"], rendered("a", "b: c")).expect_code(2);
    assert!(output.stderr.contains("no kubeconfig") && output.stderr.contains("--offline"), "{output:?}");
}

#[test]
fn a_folder_is_read_whole_and_an_encoding_changes_nothing() {
    let bayplan = Bayplan::new();
    let windows = format!("\u{feff}{}", rendered("b", "tier: 1").replace('\n', "\r\n"));
    bayplan.write("chart/a.yaml", "# Nothing rendered.\n");
    bayplan.write("chart/deep/b", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    bayplan.write("chart/NOTES.txt", "Thank you: for: installing");
    let output = bayplan.run(&["check", "chart", "--offline", "-o", "json"]);
    assert_eq!(findings(&output), ["invalid-manifest Deployment/default/b 13"]);
    assert_eq!(output.json()["findings"][0]["location"]["file"], "chart/deep/b");
}

#[test]
fn a_large_sound_chart_gives_no_finding() {
    let schema = (0..40).fold(json!({"nodeSelector": {"type": "object"}}), |inner, _| json!({"properties": inner}));
    let crd = format!(
        "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: a.example.com}}\n\
         spec: {schema}\ndescription: |\n{}",
        "  --- a long line of a long description, as generated definitions have by the thousand\n".repeat(120)
    );
    let hook = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": "migrate-", "annotations": {"helm.sh/hook": "pre-install"}},
        "spec": {"template": {"spec": {"nodeSelector": null, "tolerations": null, "containers": [{"name": "a"}]}}},
    });
    let agent = workload("DaemonSet", "a", "agent", json!({"tolerations": [{"operator": "Exists"}]}));
    let chart =
        format!("{}---\n{hook}\n---\n{agent}\n---\nno: kind\n{}", crd.repeat(1100), rendered("web", "tier: web"));
    assert!(chart.len() > 11 << 20);
    let report = check(chart, &["--fail-on", "info", "-o", "json"]).success().json();
    assert_eq!(elements(&report["workloads"]).len(), 3);
}
