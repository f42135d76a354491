//! Saved clusters: what `--from` reads, and what `bayplan snapshot` writes.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::fake_api::Reply;
use crate::support::objects::{cc_runtime, cc_runtime_crd, deployment, list, merged, node, pod};
use crate::support::{Bayplan, ControlPlane, FakeApi, elements, text};

/// A cluster with one fault, and a password that must go no further.
fn objects() -> Vec<Value> {
    let container =
        json!({"name": "main", "image": "a", "command": ["hunter2"], "env": [{"name": "A", "value": "hunter2"}]});
    let lost = deployment("default", "lost", json!({"nodeSelector": {"worker": ""}, "containers": [container]}));
    vec![
        node("a", json!({"worker": "true"})),
        merged(lost, json!({"metadata": {"annotations": {"note": "hunter2"}}})),
        pod("default", "placed", json!({"nodeName": "a", "containers": [container]})),
    ]
}

fn report(bayplan: &Bayplan, source: &[&str]) -> Value {
    bayplan.run(&[&["check", "-o", "json"], source].concat()).expect_code(1).json()
}

fn subjects(report: &Value) -> Vec<&str> {
    elements(&report["findings"]).iter().map(|finding| text(&finding["subject"])).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

fn as_powershell_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_report() {
    let bayplan = Bayplan::new();
    let expected = report(&bayplan, &["--from", &bayplan.write("plain.json", list(&objects()))]);
    assert_eq!(subjects(&expected), ["Deployment/default/lost"]);

    let yaml = serde_saphyr::to_string(&json!({"apiVersion": "v1", "items": objects(), "kind": "List"})).unwrap();
    let typed_lists = objects().into_iter().map(|mut item| {
        let fields = item.as_object_mut().unwrap();
        let (version, kind) = (fields.remove("apiVersion"), fields.remove("kind").unwrap());
        format!("{:#}\n", json!({"apiVersion": version, "items": [item], "kind": format!("{}List", text(&kind))}))
    });
    let logs =
        b"==== START logs for container a of pod b/c ====\n{\xff\n==== END logs for container a of pod b/c ====\n";
    let dump: Vec<_> = typed_lists.flat_map(|list| [list.as_bytes(), logs].concat()).collect();
    for saved in [yaml.clone().into_bytes(), as_powershell_saves(&yaml), gzip(&dump), dump] {
        assert_eq!(report(&bayplan, &["--from", &bayplan.write("saved", &saved)]), expected);
        assert_eq!(bayplan.run_with_input(&["check", "--from", "-", "-o", "json"], saved).json(), expected);
    }
    for (index, object) in objects().iter().enumerate() {
        bayplan.write(&format!("folder/{index}/object.json.gz"), gzip(object.to_string().as_bytes()));
    }
    assert_eq!(report(&bayplan, &["--from", "folder"]), expected);
    assert_eq!(report(&bayplan, &["--from", "folder/0", "--from", "folder/1", "--from", "folder/2"]), expected);
}

#[test]
fn the_settings_file_may_be_saved_in_any_way_too() {
    let bayplan = Bayplan::new();
    let cluster = bayplan.write("cluster", list(&objects()));
    let settings = "ignore:\n  - code: no-matching-node\n    reason: déjà vu\n";
    for saved in [as_powershell_saves(settings), gzip(settings.as_bytes())] {
        let output = bayplan.run(&["check", "--from", &cluster, "--config", &bayplan.write("settings", saved)]);
        assert!(output.success().stdout.contains("déjà vu"));
    }
}

#[test]
fn a_kind_that_was_not_saved_is_not_checked() {
    let bayplan = Bayplan::new();
    let saved = list(&objects()) + r#"{"apiVersion": "batch/v1", "kind": "JobList", "items": null}"#;
    let report = report(&bayplan, &["--from", &bayplan.write("saved", saved)]);
    let is_unchecked = |kind| elements(&report["notChecked"]).contains(&json!(kind));
    assert_eq!(["RuntimeClass", "Job", "Pod"].map(is_unchecked), [true, false, false]);
}

#[test]
fn a_snapshot_that_cannot_be_trusted_is_refused_with_the_cause() {
    let whole = list(&objects());
    for (saved, cause) in [
        (Vec::new(), "bayplan snapshot"),
        (list(&objects()[1..]).into_bytes(), "no nodes in saved"),
        (b"kind: Node\nmetadata: {name: a, labels: {a: true}}".into(), "Node/a: invalid type"),
        (whole.as_bytes()[..whole.len() - 40].into(), "cut short"),
        (gzip(whole.as_bytes())[..200].into(), "cannot read saved"),
        (format!("{whole}\n---\na: b\n c: d").into_bytes(), "saved: line 4"),
    ] {
        let bayplan = Bayplan::new();
        bayplan.write("saved", saved);
        let output = bayplan.run(&["check", "--from", "saved"]).expect_code(2);
        assert!(output.stderr.contains(cause), "{cause}: {output:?}");
    }
}

#[test]
fn a_snapshot_keeps_the_holes_of_its_cluster_and_none_of_its_secrets() {
    let (bayplan, api) = (Bayplan::new(), FakeApi::start());
    objects().iter().for_each(|object| api.put(object));
    api.put(&merged(deployment("default", "odd", json!({})), json!({"spec": {"replicas": "many"}})));
    api.script(|request| request.is_for("runtimeclasses").then_some(Reply::Refuse(403)));
    let live = report(&bayplan, &["--kubeconfig", api.kubeconfig()]);
    assert_eq!(live["notChecked"], json!(["Deployment", "RuntimeClass"]));

    let output = bayplan.run(&["snapshot", "--kubeconfig", api.kubeconfig()]).success();
    assert!(output.stderr.contains("RuntimeClass") && !output.stdout.contains("hunter2"), "{output:?}");
    assert_eq!(report(&bayplan, &["--from", &bayplan.write("saved", &output.stdout)]), live);
    assert_eq!(bayplan.run(&["snapshot", "--from", "saved"]).success().stdout, output.stdout);
}

#[test]
fn a_snapshot_is_judged_at_the_time_it_was_taken() {
    let bayplan = Bayplan::new();
    let greedy = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "64"}}}]});
    let waiting =
        merged(pod("default", "big", greedy), json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}));
    let status_if_taken = |taken| {
        let receipt = json!({"apiVersion": "bayplan/v1", "kind": "Snapshot", "taken": taken});
        let saved = bayplan.write("saved", list(&[receipt, node("a", json!({})), waiting.clone()]));
        bayplan.run(&["check", "--from", &saved]).code
    };
    assert_eq!(["2026-01-01T00:00:30Z", "2026-01-01T01:00:00Z"].map(status_if_taken), [Some(0), Some(1)]);
}

#[test]
fn a_failed_snapshot_leaves_the_old_file_alone() {
    let bayplan = Bayplan::new();
    let saved = bayplan.write("saved", "yesterday");
    bayplan.run(&["snapshot", &saved]).expect_code(2);
    assert_eq!(std::fs::read_to_string(saved).unwrap(), "yesterday");
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn what_kubectl_and_snapshot_save_gives_the_findings_of_the_real_cluster() {
    let (bayplan, plane) = (Bayplan::new(), ControlPlane::start());
    objects().iter().for_each(|object| _ = plane.api.create(object));
    let live = report(&bayplan, &["--kubeconfig", plane.kubeconfig()]);
    assert_eq!(subjects(&live), ["Deployment/default/lost"]);
    for format in ["yaml", "json"] {
        let got = plane.kubectl(&["get", "nodes,deploy,pods", "-A", "--show-managed-fields", "-o", format]).success();
        let dump = ["cluster-info", "dump", "-A", "--pod-running-timeout=1s", "-o", format];
        let (stream, folder) = (plane.kubectl(&dump).success(), bayplan.path(format));
        plane.kubectl(&[&dump[..], &["--output-directory", &folder]].concat()).success();
        for saved in [bayplan.write("got", got.stdout), bayplan.write("stream", stream.stdout), folder] {
            assert_eq!(report(&bayplan, &["--from", &saved])["findings"], live["findings"], "{saved} as {format}");
        }
    }

    plane.api.create(&cc_runtime_crd());
    plane.api.create(&cc_runtime("kata", json!({"worker": ""})));
    let live = report(&bayplan, &["--kubeconfig", plane.kubeconfig()]);
    assert!(subjects(&live).contains(&"CcRuntime/kata"));
    bayplan.run(&["snapshot", "saved.json.gz", "--kubeconfig", plane.kubeconfig()]).success();
    assert_eq!(report(&bayplan, &["--from", "saved.json.gz"]), live);
}
