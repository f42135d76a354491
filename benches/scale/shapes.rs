//! Every command on clusters that are having a bad day, at two sizes: how does the processor time grow?

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::ZONE;
use crate::meter::{children_cpu_seconds, report};
use crate::support::Bayplan;
use crate::support::objects::{self, merged};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const HOSTNAME: &str = "kubernetes.io/hostname";
/// A node has 4 CPUs, so this many pods of `REQUEST` fill it.
const PODS_PER_NODE: usize = 10;
const REQUEST: &str = "400m";

type Shape = fn(&mut Builder);

const SHAPES: [(&str, Shape); 6] = [
    ("anti-affinity", full_with_anti_affinity),
    ("ci-pods", ci_pods),
    ("pending", full_with_pending_pods),
    ("pdbs", many_pdbs),
    ("spread", nearly_full_with_spread),
    ("jobs", many_jobs),
];

const COMMANDS: [(&str, &str); 8] = [
    ("check", "check"),
    ("check of manifests", "check MANIFESTS"),
    ("explain --all", "explain --all"),
    ("a drain", "what-if --node node-1 --drain"),
    ("a pool's roll", "what-if --pool pool-1 --roll"),
    ("a zone's outage", "what-if --having topology.kubernetes.io/zone=zone-0 --outage"),
    ("resilience", "resilience"),
    ("capacity", "capacity"),
];

/// With `folder`, the files are only written there, for a profiler.
pub fn measure(nodes: usize, folder: Option<&Path>) {
    let bayplan = Bayplan::new();
    for (name, shape) in SHAPES {
        let files = [nodes / 10, nodes].map(|nodes| {
            let mut builder = Builder::new(nodes);
            shape(&mut builder);
            [("cluster", &builder.objects), ("manifests", &builder.manifests())].map(|(what, objects)| {
                let path = folder.unwrap_or(bayplan.home()).join(format!("{name}-{nodes}-{what}.json"));
                std::fs::write(&path, objects::list(objects)).unwrap();
                path.display().to_string()
            })
        });
        for (what, line) in COMMANDS.into_iter().filter(|_| folder.is_none()) {
            let figure = match files.each_ref().map(|files| cpu_seconds(&bayplan, line, files)) {
                [Some(small), Some(large)] => {
                    format!("{small:.2} s, {large:.2} s: {:.0} times", large / small.max(0.01))
                }
                _ => format!("over {} s", TIME_LIMIT.as_secs()),
            };
            report(&format!("{name}: {what}"), figure);
        }
    }
}

/// `None` if it is stopped at the time limit.
fn cpu_seconds(bayplan: &Bayplan, line: &str, [cluster, manifests]: &[String; 2]) -> Option<f64> {
    let words = line.split(' ').map(|word| if word == "MANIFESTS" { manifests } else { word });
    let args: Vec<&str> = words.chain(["--from", cluster, "--assume-complete"]).collect();
    let (before, start) = (children_cpu_seconds(), Instant::now());
    let mut child = bayplan.command(&args).stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() && start.elapsed() < TIME_LIMIT {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    let code = child.wait().unwrap().code()?;
    assert!(code <= 1, "{line} exited with {code}");
    Some(children_cpu_seconds() - before)
}

struct Builder {
    nodes: usize,
    objects: Vec<Value>,
    placed: usize,
}

impl Builder {
    fn new(nodes: usize) -> Self {
        let labels = |at: usize| json!({"eks.amazonaws.com/nodegroup": format!("pool-{}", at % 4), ZONE: format!("zone-{}", at % 3)});
        let all = (0..nodes).map(|at| objects::node(&format!("node-{at}"), labels(at)));
        Self { nodes, objects: all.chain([objects::namespace("shop")]).collect(), placed: 0 }
    }

    /// Running pods go round the nodes.
    fn pod(&mut self, name: &str, metadata: &Value, spec: &Value, is_running: bool) {
        let condition = |name, status| json!([{"type": name, "status": status, "reason": "Unschedulable", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
        let state = match is_running {
            true => {
                json!({"spec": {"nodeName": format!("node-{}", self.placed % self.nodes)}, "status": {"phase": "Running", "conditions": condition("Ready", "True")}})
            }
            false => json!({"status": {"phase": "Pending", "conditions": condition("PodScheduled", "False")}}),
        };
        self.placed += usize::from(is_running);
        self.objects
            .push(merged(merged(objects::pod("shop", name, spec.clone()), state), json!({"metadata": metadata})));
    }

    fn deployment(&mut self, number: usize, spec: impl Fn(&Value) -> Value, running: usize, pending: usize) {
        let name = format!("app-{number}");
        let spec = merged(sized(), spec(&json!({"matchLabels": {"app": name}})));
        let owned_by = |kind| json!({"labels": {"app": name}, "ownerReferences": owner("apps/v1", kind, &name)});
        let replicas = json!({"spec": {"replicas": running + pending}});
        let of_kind = |kind| merged(objects::workload(kind, "shop", &name, spec.clone()), replicas.clone());
        self.objects.push(of_kind("Deployment"));
        self.objects.push(merged(of_kind("ReplicaSet"), json!({"metadata": owned_by("Deployment")})));
        (0..running + pending)
            .for_each(|at| self.pod(&format!("{name}-{at}"), &owned_by("ReplicaSet"), &spec, at < running));
    }

    /// A new image for as many workloads as there are nodes.
    fn manifests(&self) -> Vec<Value> {
        let mut changed: Vec<Value> =
            self.objects.iter().filter(|it| it["kind"] == "Deployment").take(self.nodes).cloned().collect();
        changed
            .iter_mut()
            .for_each(|it| it["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/app:2".into());
        changed.push(objects::deployment("shop", "new", sized()));
        changed
    }
}

fn sized() -> Value {
    json!({"containers": [{"name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": REQUEST}}}]})
}

fn owner(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}])
}

fn anti_affinity(selector: &Value) -> Value {
    let terms = json!([{"labelSelector": selector, "topologyKey": HOSTNAME}]);
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
}

fn full_with_anti_affinity(builder: &mut Builder) {
    (0..builder.nodes * PODS_PER_NODE / 5)
        .for_each(|at| builder.deployment(at, anti_affinity, 5, usize::from(at % 3 == 0)));
}

/// Each has constraints of its own, and a quarter are Pending.
fn ci_pods(builder: &mut Builder) {
    for at in 0..builder.nodes * PODS_PER_NODE {
        let name = format!("build-{at}");
        let own = json!({
            "tolerations": [{"key": name, "operator": "Exists"}],
            "containers": [{"name": "main", "resources": {"requests": {"cpu": format!("{}m", 500 + at % 30)}}}],
        });
        let spec = merged(anti_affinity(&json!({"matchLabels": {"build": name}})), own);
        builder.pod(&name, &json!({"labels": {"build": name}}), &spec, at % 4 > 0);
    }
}

fn full_with_pending_pods(builder: &mut Builder) {
    (0..builder.nodes).for_each(|at| builder.deployment(at, |_| json!({}), PODS_PER_NODE, 3));
}

fn many_pdbs(builder: &mut Builder) {
    for at in 0..builder.nodes * 5 / 2 {
        builder.deployment(at, |_| json!({}), 2, 0);
        builder.objects.push(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": "shop", "name": format!("app-{at}")},
            "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": format!("app-{at}")}}},
        }));
    }
}

fn nearly_full_with_spread(builder: &mut Builder) {
    let spec = |selector: &Value| {
        let spread =
            json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        merged(anti_affinity(selector), json!({"topologySpreadConstraints": [spread]}))
    };
    (0..builder.nodes).for_each(|at| builder.deployment(at, spec, PODS_PER_NODE - 1, 0));
}

fn many_jobs(builder: &mut Builder) {
    let spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "resources": {"requests": {"cpu": "200m"}}}]});
    for name in (0..builder.nodes * PODS_PER_NODE).map(|at| format!("job-{at}")) {
        builder.objects.push(json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "shop", "name": name},
            "spec": {"template": {"metadata": {"labels": {"job-name": name}}, "spec": spec}}, "status": {"active": 1},
        }));
        let metadata = json!({"labels": {"job-name": name}, "ownerReferences": owner("batch/v1", "Job", &name)});
        builder.pod(&name, &metadata, &spec, true);
    }
}
