//! The chart in a real API server, with Bayplan run beside it under the chart's service account and arguments.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{CHART, DEPLOY, arguments, every_option};
use crate::browser::chromium::Browser;
use crate::support::objects::{self, cc_runtime, cc_runtime_crd, crd, deployment, merged, node};
use crate::support::{
    Api, Bayplan, Certificates, ControlPlane, Server, arg, eventually, eventually_eq, free_port, run, run_with_input,
    text,
};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/bayplan/deployments/bayplan";

fn cluster() -> ControlPlane {
    let plane = ControlPlane::start();
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    plane.api.create(&merged(objects::namespace("bayplan"), restricted));
    plane
}

fn helm_upgrade(plane: &ControlPlane, values: &Value) {
    let args = ["upgrade", "--install", "bayplan", CHART, "--namespace=bayplan", "--values=-"];
    run_with_input(plane.command("helm").args(args), values.to_string().as_bytes()).success();
}

#[track_caller]
fn assert_pod_is_admitted(plane: &ControlPlane) {
    let spec = &plane.api.get(DEPLOYMENT)["spec"]["template"]["spec"];
    // With an owner, as the real pod has, it is not sent to the webhook.
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "bayplan", "uid": "1"});
    let pod = json!({"metadata": {"name": "bayplan", "ownerReferences": [owner]}, "spec": spec});
    plane.api.send("POST", "/api/v1/namespaces/bayplan/pods?dryRun=All", Some(&pod)).success();
}

/// Runs the installed Deployment's container here. `local` replaces further addresses and paths.
fn run_the_pod(plane: &ControlPlane, bayplan: &Bayplan, local: &[(&str, &str)]) -> Server {
    let settings = &plane.api.get("/api/v1/namespaces/bayplan/configmaps/bayplan")["data"]["settings.yaml"];
    bayplan.write("settings/settings.yaml", text(settings));
    let local = [&[("/etc/bayplan", arg(bayplan.home())), ("--listen=:8080", "--listen")], local].concat();
    let spec = &plane.api.get(DEPLOYMENT)["spec"]["template"]["spec"];
    let mut command = bayplan.command(&[]);
    for argument in arguments(&spec["containers"][0], &local) {
        command.arg(&argument).args((argument == "--listen").then_some("127.0.0.1:0"));
    }
    let token = plane.token_for("bayplan", text(&spec["serviceAccountName"]));
    command.env("KUBECONFIG", plane.kubeconfig_with_token(&token));
    let server = bayplan.spawn(command);
    server.wait_until_ready();
    server
}

/// The token of a new account that may list these resources, everywhere or in one namespace.
fn reader(plane: &ControlPlane, name: &str, everywhere: &str, in_default: Option<&str>) -> String {
    let account = format!("--serviceaccount=default:{name}");
    for (role, resources) in [("clusterrole", Some(everywhere)), ("role", in_default)] {
        let Some(resources) = resources else { continue };
        plane.kubectl(&["create", role, name, "--verb=list", "--resource", resources]).success();
        plane.kubectl(&["create", &format!("{role}binding"), name, &format!("--{role}={name}"), &account]).success();
    }
    plane.token_for("default", name)
}

#[test]
#[ignore = "needs a control plane and helm; run scripts/test"]
fn nothing_is_forbidden_and_real_tokens_decide_who_reads() {
    let (mut plane, bayplan) = (cluster(), Bayplan::new());
    for object in [
        cc_runtime_crd(),
        crd("rabbitmq.com", "v1beta1", "RabbitmqCluster", "Namespaced"),
        node("w1", json!({})),
        cc_runtime("kata", json!({"worker": ""})),
        json!({"apiVersion": "rabbitmq.com/v1beta1", "kind": "RabbitmqCluster", "metadata": {"name": "mq"}}),
    ] {
        plane.api.create(&object);
    }
    let adapters = json!([
        {"group": "rabbitmq.com", "kind": "RabbitmqCluster", "placements": [{"affinity": "spec.affinity"}]},
        {"kind": "ConfigMap", "names": ["ours"], "role": "template", "placements": [{"nodeSelector": "data"}]},
    ]);
    helm_upgrade(&plane, &json!({"settings": {"operands": {"adapters": adapters}}}));
    assert_pod_is_admitted(&plane);
    for denied in ["list secrets", "list configmaps", "patch nodes", "get pods"] {
        let args = format!("auth can-i {denied} -A --as=system:serviceaccount:bayplan:bayplan");
        assert_eq!(plane.kubectl(&args.split(' ').collect::<Vec<_>>()).stdout.trim(), "no", "{denied}");
    }

    let allowed = reader(&plane, "viewer", "nodes,pods", None);
    let tenant = reader(&plane, "tenant", "nodes", Some("pods"));
    let nodeless = reader(&plane, "nodeless", "pods", None);
    let server = run_the_pod(&plane, &bayplan, &[]);
    let get = |path: &str, token: &str| server.send("GET", path, &[("authorization", &format!("Bearer {token}"))], "");
    assert_eq!(get("/api/v1/status", &allowed).success().json()["notChecked"], json!([]));
    assert_eq!(get("/api/v1/operands", &allowed).json()["total"], 2);

    for path in [
        "/",
        "/nodes",
        "/workloads/CcRuntime/kata",
        "/what-if",
        "/api/v1/nodes",
        "/api/v1/workloads/CcRuntime/kata",
        "/api/v1/history?format=csv",
        "/api/v1/openapi.json",
        "/metrics",
    ] {
        let statuses = ["", "forged", &tenant, &nodeless, &allowed].map(|token| get(path, token).status);
        assert_eq!((server.get(path).status, statuses), (401, [401, 401, 403, 403, 200]), "{path}");
    }
    let sign_in = |token: &str| server.send("POST", "/sign-in", &[], &format!("token={token}")).status;
    assert_eq!(["forged", &tenant, &allowed].map(sign_in), [401, 403, 303]);

    let newcomer = plane.token_for("bayplan", "bayplan");
    plane.stop_api_server();
    eventually_eq("the outage to show", true, || get("/api/v1/nodes", &allowed).success().json()["stale"].clone());
    assert_eq!([get("/", &newcomer).status, server.get("/healthz").status], [503, 200]);
    assert!([&allowed, &tenant, &newcomer].iter().all(|token| !server.process.log().contains(*token)));
}

#[test]
#[ignore = "needs a control plane and helm; run scripts/test"]
fn every_option_installs_and_the_webhook_is_asked_about_the_right_objects() {
    let (plane, bayplan) = (cluster(), Bayplan::new());
    plane
        .kubectl(&["apply", "--dry-run=server", "--validate=strict", "-f", &format!("{DEPLOY}/bayplan.yaml")])
        .success();
    plane.api.create(&node("w1", json!({"worker": "true"})));
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        plane.api.create(&crd("monitoring.coreos.com", "v1", kind, "Namespaced"));
    }
    // The Service leads nowhere here, so the webhook matches no namespace until it has a real address.
    let nowhere = json!({"namespaceSelector": {"matchLabels": {"no": "namespace"}}, "timeoutSeconds": 10});
    helm_upgrade(&plane, &merged(every_option(), json!({"webhook": nowhere})));
    assert_pod_is_admitted(&plane);
    let pair = || plane.api.get("/api/v1/namespaces/bayplan/secrets/bayplan-webhook")["data"].clone();
    let first = pair();
    helm_upgrade(&plane, &json!({"auth": {"mode": "none"}, "webhook": merged(nowhere, json!({"enabled": true}))}));
    assert_eq!(pair(), first, "an upgrade keeps the certificate");

    let (certificates, address) = (Certificates::for_loopback(), format!("127.0.0.1:{}", free_port()));
    bayplan.write("tls/tls.crt", &certificates.certificate);
    bayplan.write("tls/tls.key", &certificates.key);
    let server = run_the_pod(&plane, &bayplan, &[(":10250", &address)]);
    let mut hook = plane.api.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/bayplan");
    assert_eq!(hook["webhooks"][0]["clientConfig"]["caBundle"], first["ca.crt"]);
    let authority = ByteString(certificates.authority.into_bytes());
    hook["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{address}/admit"), "caBundle": authority});
    hook["webhooks"][0]["namespaceSelector"] = json!({});
    plane.api.patch(&hook, &json!({"webhooks": hook["webhooks"]}));

    let try_out = |object: &Value| {
        let path = format!("{}?dryRun=All", Api::collection_of(object));
        plane.api.send("POST", &path, Some(object)).success().header("warning").to_owned()
    };
    let lost = json!({"nodeSelector": {"worker": ""}});
    eventually("a warning", || try_out(&deployment("default", "web", lost.clone())).contains("worker").then_some(()));
    assert!(try_out(&objects::pod("default", "bare", lost)).contains("worker"));

    let reviews = || {
        let metrics = server.get("/metrics").body;
        let count = metrics.lines().find(|line| line.contains("_count{route=\"/admit\""));
        count.unwrap().rsplit(' ').next().unwrap().parse::<u32>().unwrap()
    };
    let config_map = |metadata: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let before = reviews();
    assert_pod_is_admitted(&plane);
    try_out(&config_map(json!({"name": "private"})));
    try_out(&config_map(json!({"generateName": "private-"})));
    assert_eq!(reviews(), before);
    try_out(&config_map(json!({"name": "config-defaults"})));
    assert_eq!(reviews(), before + 1);
}

#[test]
#[ignore = "needs a control plane, helm and chromium; run scripts/test"]
fn a_team_finds_the_cause_of_its_pending_pod_in_a_browser_and_with_explain() {
    let (plane, bayplan) = (cluster(), Bayplan::new());
    let port =
        json!({"containers": [{"name": "main", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    let holder = objects::pod("okapi", "okapi-proxy", merged(port.clone(), json!({"nodeName": "w1"})));
    for object in [objects::namespace("shop"), objects::namespace("okapi"), node("w1", json!({})), holder] {
        plane.api.create(&object);
    }
    plane.api.create(&objects::pod("shop", "checkout", port));
    plane.kubectl(&["create", "role", "pods", "-n=shop", "--verb=list", "--resource=pods"]).success();
    plane.kubectl(&["create", "rolebinding", "pods", "-n=shop", "--role=pods", "--serviceaccount=shop:dev"]).success();
    let (token, mut values) =
        (plane.token_for("shop", "dev"), json!({"persistence": {"enabled": false}, "settings": {"gracePeriod": "1s"}}));
    helm_upgrade(&plane, &values);
    let server = run_the_pod(&plane, &bayplan, &[]);
    let explain = |more: &[&str]| {
        let mut command = bayplan.command(&[&["explain", "checkout"], more].concat());
        run(command.env("BAYPLAN_TOKEN", &token).env("KUBECONFIG", plane.kubeconfig_with_token(&token)))
    };
    assert!(explain(&[]).expect_code(2).stderr.contains("--server"));
    assert!(explain(&["--server", &server.url]).expect_code(2).stderr.contains("403"));

    values["auth"] = json!({"ownNamespaces": {"groups": ["system:serviceaccounts:shop"]}});
    helm_upgrade(&plane, &values);
    let cause = "a pod in another namespace";
    let printed =
        eventually("the cause", || Some(explain(&["--server", &server.url]).stdout).filter(|it| it.contains(cause)));
    assert!(printed.contains("port 80") && !printed.contains("okapi"), "{printed}");

    let browser = Browser::start();
    browser.open(&format!("{}/search?q=checkout", server.url));
    browser.click("input[name=token]");
    browser.press(&token);
    browser.click("button.primary");
    browser.wait_for("#workloads", "checkout");
    browser.click("#workloads a.subject");
    browser.wait_for("#findings", cause);
    assert!(!text(&browser.run("return document.documentElement.outerHTML")).contains("okapi"));

    plane.kubectl(&["delete", "rolebinding", "pods", "-n=shop"]).success();
    eventually("the right to end", || explain(&["--server", &server.url]).stderr.contains("there is no").then_some(()));
}

#[test]
#[ignore = "needs helm; run scripts/test"]
fn teams_are_not_let_in_where_they_would_see_everything() {
    let output = super::template(&json!({"auth": {"mode": "none", "ownNamespaces": {"groups": ["developers"]}}}));
    assert!(output.stderr.contains("needs auth.mode kubernetes"), "{output:?}");
}
