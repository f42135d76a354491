//! `serve` against a real API server: start, memory, requests, a relist and a long history.

use std::process::Command;

use serde_json::{Value, json};
use sqlx::Connection;

use crate::load::with_kind;
use crate::meter::{metric, peak_memory, percentile, report, timed, until};
use crate::support::{Bayplan, Certificates, ControlPlane, Http, Process, Server, elements, free_port, objects, tool};
use crate::{Args, cluster, disruption, etcd, load};

const KINDS: [&str; 19] = [
    "api/v1/events",
    "api/v1/limitranges",
    "api/v1/persistentvolumeclaims",
    "api/v1/persistentvolumes",
    "api/v1/resourcequotas",
    "api/v1/serviceaccounts",
    "apis/storage.k8s.io/v1/csinodes",
    "apis/storage.k8s.io/v1/storageclasses",
    "apis/storage.k8s.io/v1/volumeattachments",
    "api/v1/nodes",
    "api/v1/namespaces",
    "api/v1/pods",
    "apis/apps/v1/deployments",
    "apis/apps/v1/replicasets",
    "apis/apps/v1/statefulsets",
    "apis/apps/v1/daemonsets",
    "apis/batch/v1/jobs",
    "apis/batch/v1/cronjobs",
    "apis/policy/v1/poddisruptionbudgets",
];

pub const PAGES: [&str; 24] = [
    "/",
    "/fleet",
    "/resilience",
    "/history/report",
    "/workloads/StatefulSet/team-0/database",
    "/pools",
    "/pools?by=topology.kubernetes.io/zone",
    "/pools/pool-7",
    "/nodes",
    "/nodes/ip-00007.compute.internal",
    "/workloads",
    "/workloads/DaemonSet/team-0/logs",
    "/workloads/Deployment/team-0/licensed",
    "/findings",
    "/operands",
    "/policies",
    "/labels",
    "/labels/kubernetes.io/hostname",
    "/history",
    "/search?q=service-1",
    "/api/v1/workloads",
    "/api/v1/findings",
    "/api/v1/pools",
    "/metrics",
];

pub fn measure(args: &Args) {
    let mut plane = ControlPlane::start();
    plane.stop_api_server();
    let mut writer = etcd::Writer::new(&plane.etcd_url);
    cluster::generate(args.nodes, |object| writer.put(object));
    writer.flush();
    plane.start_api_server();
    // The first list pays for warming the server up.
    raw_list(&plane);
    let yardsticks = args.wants("start").then(|| {
        let memory = scheduler(&plane);
        freshen_cache(&plane);
        (timed(|| raw_list(&plane)).0, memory)
    });

    let (bayplan, certificates, webhook) =
        (Bayplan::new(), Certificates::for_loopback(), format!("127.0.0.1:{}", free_port()));
    let (certificate, key) =
        (bayplan.write("tls.crt", &certificates.certificate), bayplan.write("tls.key", &certificates.key));
    let settings = bayplan.write("settings.yaml", "{history: {maxSize: 20Gi}, policies: [{name: core, namespaces: [team-1], nodeSelector: {eks.amazonaws.com/nodegroup: pool-7}}]}");
    let (database, kubeconfig) = (bayplan.path("bayplan.db"), plane.kubeconfig().to_owned());
    let serve = || {
        let server = bayplan.spawn(bayplan.command(&[
            "serve",
            "--kubeconfig",
            &kubeconfig,
            "--db",
            &database,
            "--config",
            &settings,
            "--webhook-listen",
            &webhook,
            "--tls-cert",
            &certificate,
            "--tls-key",
            &key,
        ]));
        until("/readyz", || server.get("/readyz").status == 200);
        server
    };
    freshen_cache(&plane);
    let (seconds, server) = timed(serve);
    assert_eq!(server.json("/api/v1/status")["podCount"], args.nodes * cluster::PODS_PER_NODE);
    until("the first view to be recorded", || server.json("/api/v1/history?limit=1")["items"] != json!([]));
    let memory = |server: &Server, when: &str| {
        let peak = peak_memory(server.process.id()).unwrap();
        let share = yardsticks
            .map(|(_, scheduler)| format!(", 1/{:.1} of kube-scheduler's", scheduler / peak))
            .unwrap_or_default();
        report(&format!("peak memory {when}"), format!("{peak:.0} MiB{share}"));
    };
    if let Some((raw, _)) = yardsticks {
        report("raw paged list of the same kinds", format!("{raw:.1} s"));
        report("start to /readyz", format!("{seconds:.1} s, {:.2} times the raw list", seconds / raw));
        report("database after the first view", format!("{} MB", load::database_size(&server) / 1_000_000));
    }
    memory(&server, "after the start");
    if args.wants("disruption") {
        disruption::measure(&server);
    }
    if args.wants("requests") {
        relabel(&plane, &server);
        pages(&server, "page", PAGES.map(str::to_owned), |_| String::new());
        let edit = format!("/what-if?node={}&label={}-", cluster::node_name(0), cluster::RARE_LABEL);
        pages(&server, "what-if that edits a node", [edit], |_| String::new());
        pages(&server, "what-if that cordons a pool", ["/what-if?pool=pool-7&action=cordon".to_owned()], |_| {
            String::new()
        });
        check_through_server(&plane, &server);
        admission(&Http::trusting(&certificates.authority), &webhook);
    }
    if args.wants("idle") {
        load::heartbeats(&plane, &server, args.nodes);
    }
    if args.wants("churn") {
        load::churn(&plane, &server, args);
    }
    if args.wants("pending") {
        cluster::generate_pending(args.nodes, |object| writer.put(object));
        writer.flush();
        with_pending_pods(&plane, &server, args.nodes);
    }
    if args.wants("relist") {
        // A write that the API server does not see puts Bayplan's version out of the restarted server's reach.
        plane.stop_api_server();
        writer.put(&objects::merged(
            objects::pod("team-0", "after-the-outage", json!({})),
            json!({"metadata": {"uid": "after"}}),
        ));
        writer.flush();
        plane.start_api_server();
        until("the relist", || server.get("/workloads/Pod/team-0/after-the-outage").status == 200);
        memory(&server, "after all that and a full relist");
    }
    if args.wants("history") {
        server.stop();
        fill_history(&database);
        let server = serve();
        memory(&server, "after a restart");
        report("database with 5 million history rows", format!("{} MB", load::database_size(&server) / 1_000_000));
        until("the first tables", || metric(&server, "bayplan_capacity_seconds").is_some());
        past(&server);
        memory(&server, "after reading the past");
    }
}

/// The API server pages through pods twice as fast when the last write was to a pod, since it can then use its cache.
fn freshen_cache(plane: &ControlPlane) {
    let pod = with_kind(&plane.api.list("/api/v1/namespaces/team-0/pods?limit=1")[0]);
    plane.api.patch_status(&pod, &json!({"message": jiff::Timestamp::now()}));
}

/// All kinds at once, as Bayplan lists them.
fn raw_list(plane: &ControlPlane) {
    let list = |kind: &str| {
        let mut token = Some(String::new());
        while let Some(from) = token {
            let only = if kind.ends_with("events") { "&fieldSelector=type%3DWarning" } else { "" };
            let page = plane.api.send("GET", &format!("/{kind}?limit=500&continue={from}{only}"), None).success().body;
            let head = page.get(..1000).unwrap_or(&page);
            token = head.split_once(r#""continue":""#).and_then(|(_, rest)| Some(rest.split_once('"')?.0.to_owned()));
        }
    };
    std::thread::scope(|scope| KINDS.into_iter().for_each(|kind| _ = scope.spawn(move || list(kind))));
}

/// Its peak memory once its caches are full.
fn scheduler(plane: &ControlPlane) -> f64 {
    let (seconds, process) = timed(|| {
        let flags = ["--kubeconfig", plane.kubeconfig(), "--secure-port=0", "--leader-elect=false", "-v=2"];
        let process = Process::spawn(Command::new(tool("kube-scheduler")).args(flags));
        until("kube-scheduler to take up a pod", || process.log().contains("Unable to schedule pod"));
        process
    });
    let peak = peak_memory(process.id()).unwrap();
    report("kube-scheduler", format!("{peak:.0} MiB, {seconds:.1} s"));
    peak
}

fn relabel(plane: &ControlPlane, server: &Server) {
    let slowest = percentile(100, 10, |number| {
        let is_broken = number % 2 == 0;
        plane.api.label_node(&cluster::node_name(0), json!({cluster::RARE_LABEL: if is_broken { "" } else { "true" }}));
        until("the finding", || {
            server.json("/api/v1/findings?subject=Deployment/team-0/licensed")["total"] == u8::from(is_broken)
        });
    });
    report("a node relabel to its finding, slowest of 10", format!("{slowest:.0} ms"));
}

fn with_pending_pods(plane: &ControlPlane, server: &Server, nodes: usize) {
    let last = format!("/api/v1/findings?subject=Deployment/team-{}/large-{}", (nodes / 5 - 1) / 2, nodes / 5 - 1);
    until("the Pending pods' findings", || server.json(&last)["total"] != 0);
    // Their analysis has used up the time that is set aside for edits.
    std::thread::sleep(std::time::Duration::from_secs(10));
    println!("with {} pods Pending:", 2 * nodes);
    relabel(plane, server);
    let roll = |number: usize| _ = server.get(&format!("/what-if?pool=pool-{}&action=roll", number + 7)).success();
    report("what-if: a pool's roll, slowest of 6", format!("{:.0} ms", percentile(100, 6, roll)));
}

/// Each of 100 Deployments gets a new image and a larger request, and so rolls out.
fn check_through_server(plane: &ControlPlane, server: &Server) {
    let changed = |live: &Value| {
        let (name, namespace) = (&live["metadata"]["name"], &live["metadata"]["namespace"]);
        let mut spec = live["spec"].clone();
        let container = &mut spec["template"]["spec"]["containers"][0];
        (container["image"], container["resources"]["requests"]["cpu"]) = (json!("app:2"), json!("500m"));
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
    };
    let live = plane.api.get("/apis/apps/v1/deployments?limit=100");
    let (bayplan, manifests) = (Bayplan::new(), Vec::from_iter(elements(&live["items"]).iter().map(changed)));
    let file = bayplan.write("manifests.json", objects::list(&manifests));
    let check = |_| assert_ne!(bayplan.run(&["check", &file, "--server", &server.url]).code, Some(2));
    report("check --server of 100 changed Deployments, p95", format!("{:.0} ms", percentile(95, 20, check)));
}

fn pages(server: &Server, what: &str, paths: impl IntoIterator<Item = String>, query: impl Fn(usize) -> String) {
    let mut largest = 0;
    let mut times: Vec<(f64, String)> = Vec::new();
    for path in paths {
        let joint = if path.contains('?') { '&' } else { '?' };
        let fetch = |number: usize| {
            let page = server.get(&format!("{path}{joint}{}", query(times.len() * 20 + number))).success();
            largest = largest.max(if page.header("content-type").contains("html") { page.body.len() } else { 0 });
        };
        times.push((percentile(95, 20, fetch), path));
    }
    times.sort_by(|a, b| b.0.total_cmp(&a.0));
    let slowest: Vec<String> = times.iter().take(3).map(|(time, path)| format!("{time:.0} ms {path}")).collect();
    report(&format!("{what}, p95, slowest first"), format!("{}; at most {} KB", slowest.join(", "), largest / 1000));
}

fn admission(http: &Http, address: &str) {
    let p99 = percentile(99, 2000, |number| {
        let pool = if number % 2 == 0 { "pool-7" } else { "retired" };
        let object = objects::deployment("team-2", "new", json!({"nodeSelector": {cluster::POOL: pool}}));
        let request = json!({"uid": "1", "operation": "CREATE", "namespace": "team-2", "object": object});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let answer = http.send(
            "POST",
            &format!("https://{address}/admit"),
            &[("content-type", "application/json")],
            &review.to_string(),
        );
        assert_eq!(answer.body.contains("retired"), pool == "retired", "{answer:?}");
    });
    report("webhook answer, p99", format!("{p99:.1} ms"));
}

fn fill_history(database: &str) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut connection = sqlx::SqliteConnection::connect(database).await.unwrap();
        sqlx::raw_sql(include_str!("fill_history.sql")).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    });
}

fn past(server: &Server) {
    let now = jiff::Timestamp::now();
    let ago = |minutes: usize| now - jiff::SignedDuration::from_mins(minutes as i64);
    let filters = [
        "type=constraints-changed",
        "type=watch-gap",
        "namespace=team-3",
        "pool=pool-7",
        "pool=pool-7&namespace=team-3",
        "subject=DaemonSet/team-0/logs",
    ];
    pages(server, "filtered history", filters.map(|filter| format!("/history?{filter}")), |number| {
        format!("to={}", ago(number * 300))
    });
    let paths = ["/", "/pools", "/workloads", "/workloads/DaemonSet/team-0/logs", "/findings"].map(str::to_owned);
    pages(server, "page with `at`, each at a new moment", paths.clone(), |number| {
        format!("at={}", ago(120 + number * 300))
    });
    pages(server, "page with `at`, all at one moment", paths, |_| format!("at={}", ago(10_000)));
}
