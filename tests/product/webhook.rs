//! The admission webhook, asked directly and through the real API server.

use serde_json::{Value, json};

use crate::support::fake_api::Reply;
use crate::support::objects::{cc_runtime, cc_runtime_crd, deployment, list, merged, namespace, node, pod};
use crate::support::{
    Bayplan, Certificates, ControlPlane, FakeApi, Http, Server, elements, eventually, free_port, text,
};

struct Webhook {
    bayplan: Bayplan,
    server: Server,
    url: String,
    certificates: Certificates,
}

impl Webhook {
    /// It listens, and may not have synced.
    fn spawn(bayplan: Bayplan, source: &[&str]) -> Self {
        let (certificates, address) = (Certificates::for_loopback(), format!("127.0.0.1:{}", free_port()));
        bayplan.write("tls.crt", &certificates.certificate);
        bayplan.write("tls.key", &certificates.key);
        let flags = ["serve", "--webhook-listen", &address, "--tls-cert", "tls.crt", "--tls-key", "tls.key"];
        let server = bayplan.spawn(bayplan.command(&[&flags, source].concat()));
        let webhook = Self { bayplan, server, url: format!("https://{address}/admit"), certificates };
        eventually("the webhook", || webhook.is_trusted_by(&webhook.certificates).then_some(()));
        webhook
    }

    /// On two workers, one of them full with another tenant's pod.
    fn on_saved_cluster(settings: &str) -> Self {
        let bayplan = Bayplan::new();
        let [first, second] =
            ["w1", "w2"].map(|name| node(name, json!({"node.kubernetes.io/worker": "true", "tier": name})));
        let neighbour = pod("tenant-b", "private-name", json!({"nodeName": "w1", "nodeSelector": {"tier": "w1"}}));
        bayplan.write("cluster", list(&[first, second, neighbour]));
        bayplan.write("settings", settings);
        let webhook = Self::spawn(bayplan, &["--from", "cluster", "--config", "settings"]);
        webhook.server.wait_until_ready();
        webhook
    }

    fn is_trusted_by(&self, certificates: &Certificates) -> bool {
        Http::trusting(&certificates.authority).try_send("POST", &self.url, &[], "").is_ok()
    }

    /// Every answer must be a review that allows.
    fn answer(&self, body: &str) -> Value {
        let review = Http::trusting(&self.certificates.authority).send("POST", &self.url, &[], body).success().json();
        assert_eq!([&review["apiVersion"], &review["kind"]], ["admission.k8s.io/v1", "AdmissionReview"]);
        assert_eq!(review["response"]["allowed"], true);
        review["response"].clone()
    }

    fn warnings(&self, object: Value) -> Vec<String> {
        let request = json!({"uid": "7", "operation": "CREATE", "namespace": "shop", "object": object});
        let response = self.answer(&json!({"apiVersion": "admission.k8s.io/v1", "request": request}).to_string());
        assert_eq!(response["uid"], "7");
        elements(&response["warnings"]).iter().map(|warning| text(warning).to_owned()).collect()
    }
}

fn selecting(key: &str, value: &str) -> Value {
    deployment("", "web", json!({"nodeSelector": {key: value}}))
}

#[test]
fn it_warns_of_no_matching_node_and_of_broken_policies() {
    let webhook =
        Webhook::on_saved_cluster("policies: [{name: shop-rule, namespaces: [shop], nodeSelector: {tier: w2}}]");
    assert_eq!(webhook.warnings(selecting("tier", "w2")), [""; 0]);
    let outside = webhook.warnings(selecting("tier", "w1")).concat();
    assert!(
        outside.contains("shop-rule") && !outside.contains("private-name") && !outside.contains("tenant-b"),
        "{outside}"
    );
    let lost = webhook.warnings(cc_runtime("kata", json!({"node.kubernetes.io/worker": ""}))).concat();
    assert_eq!(lost, r#"no node has node.kubernetes.io/worker=""; 2 nodes have "true" (CcRuntime/kata)"#);
    webhook.server.stop();
}

#[test]
fn it_tells_no_figure_of_a_namespaces_quota_or_limit_range() {
    let (bayplan, metadata) = (Bayplan::new(), json!({"namespace": "shop", "name": "private-name"}));
    let amounts = json!({"hard": {"requests.cpu": "7771m"}, "used": {"requests.cpu": "7331m"}});
    let quota =
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": amounts, "status": amounts});
    let limits = json!({"limits": [{"type": "Container", "min": {"cpu": "77m"}}]});
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": limits});
    bayplan.write("cluster", list(&[node("w1", json!({})), namespace("shop"), quota, range]));
    let webhook = Webhook::spawn(bayplan, &["--from", "cluster"]);
    webhook.server.wait_until_ready();
    for (cpu, refuser) in [("500m", "ResourceQuota"), ("10m", "LimitRange")] {
        let container = json!({"name": "web", "image": "web", "resources": {"requests": {"cpu": cpu}}});
        let said = webhook.warnings(deployment("", "web", json!({"containers": [container]}))).concat();
        assert!(said.contains(refuser) && !said.contains('7') && !said.contains("private-name"), "{said}");
    }
}

#[test]
fn it_allows_what_it_cannot_read_and_keeps_warnings_within_limits() {
    let webhook = Webhook::on_saved_cluster("");
    for body in ["", "not JSON", "[]", r#"{"request": null}"#, &"[".repeat(10_000)] {
        assert_eq!(webhook.answer(body)["warnings"], Value::Null);
    }
    for object in [json!(null), json!("a"), json!({"kind": "Secret"}), merged(selecting("a", "b"), json!({"spec": 1}))]
    {
        assert_eq!(webhook.warnings(object), [""; 0]);
    }
    let labels: Value = (0..200).map(|n| (format!("{}/\n{n}", "k".repeat(250)), "\u{1b}".repeat(63))).collect();
    let warnings = webhook.warnings(deployment("", "web", json!({"nodeSelector": labels})));
    assert!(!warnings.is_empty() && warnings.concat().len() <= 4096, "{warnings:?}");
    assert!(
        warnings.iter().all(|line| line.chars().count() <= 256 && !line.contains(char::is_control)),
        "{warnings:?}"
    );
}

#[test]
fn it_allows_in_silence_while_it_is_syncing() {
    let api = FakeApi::start();
    api.script(|request| request.is_for("nodes").then_some(Reply::Hang));
    let webhook = Webhook::spawn(Bayplan::new(), &["--kubeconfig", api.kubeconfig()]);
    assert_eq!(webhook.warnings(selecting("a", "b")), [""; 0]);
    assert_eq!(webhook.server.get("/readyz").status, 503);
}

#[test]
fn it_follows_its_certificate_files_and_survives_half_a_renewal() {
    let (webhook, renewed) = (Webhook::on_saved_cluster(""), Certificates::for_loopback());
    webhook.bayplan.write("tls.crt", &renewed.certificate);
    eventually("a complaint", || webhook.server.process.log().contains("keeps its old certificate").then_some(()));
    assert!(webhook.is_trusted_by(&webhook.certificates));
    webhook.bayplan.write("tls.key", &renewed.key);
    eventually("the new certificate", || webhook.is_trusted_by(&renewed).then_some(()));
}

#[test]
fn it_is_off_the_dashboards_port_and_needs_a_usable_certificate() {
    let webhook = Webhook::on_saved_cluster("");
    assert!(webhook.server.send("POST", "/admit", &[], "{}").status >= 400);
    let flags =
        ["--listen", "127.0.0.1:0", "--webhook-listen", "127.0.0.1:0", "--tls-cert", "cluster", "--tls-key", "tls.key"];
    let output = webhook.bayplan.run(&[&["serve", "--from", "cluster"][..], &flags].concat()).expect_code(2);
    assert!(output.stderr.contains("not a PEM certificate"), "{output:?}");
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn kubectl_apply_prints_the_warning_and_applies() {
    let plane = ControlPlane::start();
    for name in ["w1", "w2"] {
        plane.api.create(&node(name, json!({"node.kubernetes.io/worker": "true"})));
    }
    plane.api.create(&cc_runtime_crd());
    let webhook = Webhook::spawn(Bayplan::new(), &["--kubeconfig", plane.kubeconfig()]);
    webhook.server.wait_until_ready();
    let rule = json!({
        "operations": ["CREATE", "UPDATE"],
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "resources": ["deployments", "ccruntimes"],
    });
    plane.api.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "bayplan"},
        "webhooks": [{
            "name": "warn.bayplan.example.com",
            "clientConfig": {"url": webhook.url, "caBundle": webhook.certificates.authority_base64()},
            "rules": [rule],
            // So that silence is an answer, and not a call that failed.
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    }));
    let apply = |object: Value, flags: &[&str]| {
        let file = webhook.bayplan.write("object.json", object.to_string());
        plane.kubectl(&[&["apply", "-f", &file], flags].concat()).success().stderr
    };
    let web = |value| deployment("default", "web", json!({"nodeSelector": {"node.kubernetes.io/worker": value}}));
    eventually("the registration", || (!apply(web(""), &["--dry-run=server"]).is_empty()).then_some(()));

    assert_eq!(apply(web("true"), &[]), "");
    for lost in [web(""), cc_runtime("kata", json!({"node.kubernetes.io/worker": ""}))] {
        let said = apply(lost, &[]);
        assert!(said.starts_with("Warning: ") && said.contains(r#"worker="""#) && said.contains(r#""true""#), "{said}");
    }
    assert_eq!(apply(web("true"), &[]), "");
}
