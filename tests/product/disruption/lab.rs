//! The real side: a control plane that holds the samples, and what comes of taking their nodes away.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::sample::{PRIORITIES, Sample};
use crate::support::{Api, ControlPlane, Kubelets, Process, elements, eventually, text, within};

/// Kubernetes never says that it has finished, so the clusters must also have stood still for longer than any retry:
/// the scheduler's, which is set to one second, and kubectl's five seconds after a refused eviction.
pub const AFTER_BACKOFF: Duration = Duration::from_secs(3);
const AFTER_EVICTION_RETRY: Duration = Duration::from_secs(7);

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,statefulset-controller,daemonset-controller,\
    disruption-controller,node-lifecycle-controller,taint-eviction-controller,persistentvolume-binder-controller,\
    job-controller,resourcequota-controller,resourceclaim-controller";

pub struct Lab {
    pub kubelets: Kubelets,
    _processes: [Process; 2],
    pub plane: ControlPlane,
}

pub fn path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}

fn condition<'a>(pod: &'a Value, name: &str) -> &'a str {
    let found = elements(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == name);
    found.map_or("", |condition| text(&condition["status"]))
}

fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

/// A sample's pods other than its DaemonSet's.
fn own<'a>(sample: &'a Sample, pods: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(|pod| pod["metadata"]["namespace"] == sample.namespace && app(pod) != "agent")
}

fn app(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

fn is_on(pod: &Value, nodes: &[String]) -> bool {
    nodes.iter().any(|node| pod["spec"]["nodeName"] == *node)
}

/// `safe` if every replica runs on a node that is left, and no DaemonSet's pod waits.
fn health(sample: &Sample, pods: &[Value], gone: &[String]) -> &'static str {
    let running = own(sample, pods).filter(|pod| condition(pod, "Ready") == "True" && !is_on(pod, gone));
    let waits = |pod: &Value| pod["metadata"]["namespace"] == sample.namespace && pod["spec"]["nodeName"].is_null();
    let is_whole = running.count() >= sample.hosts.values().map(Vec::len).sum::<usize>() && !pods.iter().any(waits);
    if is_whole { "safe" } else { "breaks" }
}

impl Lab {
    pub fn build(samples: &[Sample]) -> Self {
        // With routing by endpoints, a webhook whose Service has no pod fails with no connection tried.
        let flags = ["--default-unreachable-toleration-seconds=1", "--enable-aggregator-routing"];
        let plane = ControlPlane::start_with(&flags, &[]);
        for (name, value) in PRIORITIES {
            let policy = if name == "polite" { "Never" } else { "PreemptLowerPriority" };
            plane.api.create(&json!({
                "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name},
                "value": value, "preemptionPolicy": policy,
            }));
        }
        samples.iter().flat_map(|sample| &sample.objects).for_each(|object| _ = plane.api.create(object));
        let (kubelets, controllers) = (Kubelets::start(&plane.api), plane.spawn_controllers(CONTROLLERS));
        eventually("every replica to be made", || bind(&plane.api, samples).then_some(()));
        let scheduler = plane.spawn_scheduler(json!({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}));
        let lab = Self { kubelets, _processes: [scheduler, controllers], plane };
        lab.settle(AFTER_BACKOFF, |pods| {
            let claims = lab.plane.api.list("/api/v1/persistentvolumeclaims");
            let has_all = |it: &Sample| own(it, pods).count() >= it.hosts.values().map(Vec::len).sum();
            samples.iter().all(has_all)
                && pods.iter().all(|pod| condition(pod, "Ready") == "True")
                && claims.iter().all(|claim| claim["status"]["phase"] == "Bound")
        });
        samples.iter().flat_map(|sample| &sample.later).for_each(|object| _ = lab.plane.api.create(object));
        eventually("the quotas to be counted", || {
            let quotas = lab.plane.api.list("/api/v1/resourcequotas");
            quotas.iter().all(|quota| quota["status"]["used"].is_object()).then_some(())
        });
        lab
    }

    pub fn pods(&self) -> Vec<Value> {
        self.plane.api.list("/api/v1/pods")
    }

    /// Waits until `is_done`, every waiting pod has been tried, and no pod or budget has changed for `quiet`.
    pub fn settle(&self, quiet: Duration, mut is_done: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
        let (mut seen, mut since) = (Vec::new(), Instant::now());
        within(Duration::from_secs(600), "the clusters to settle", || {
            let budgets = self.plane.api.list("/apis/policy/v1/poddisruptionbudgets");
            let pods = self.pods();
            let versions: Vec<Value> =
                pods.iter().chain(&budgets).map(|it| it["metadata"]["resourceVersion"].clone()).collect();
            let is_tried = |pod: &Value| {
                matches!(
                    (condition(pod, "PodScheduled"), condition(pod, "Ready")),
                    ("False", _) | (_, "True" | "False")
                )
            };
            if versions != seen || !pods.iter().all(is_tried) || self.has_job_in_backoff() || !is_done(&pods) {
                (seen, since) = (versions, Instant::now());
            }
            (since.elapsed() > quiet).then_some(pods)
        })
    }

    /// A Job waits ten seconds or more before it replaces a pod. One whose pods are refused never will.
    fn has_job_in_backoff(&self) -> bool {
        let is_refused = |job: &Value| {
            let (namespace, name) = (text(&job["metadata"]["namespace"]), text(&job["metadata"]["name"]));
            let query = format!("fieldSelector=reason%3DFailedCreate,involvedObject.name%3D{name}");
            !self.plane.api.list(&format!("/api/v1/namespaces/{namespace}/events?{query}")).is_empty()
        };
        self.plane.api.list("/apis/batch/v1/jobs").iter().any(|job| {
            let has_failed = ["Failed", "FailureTarget"].iter().any(|name| condition(job, name) == "True");
            !has_failed && job["status"]["active"] != job["spec"]["parallelism"] && !is_refused(job)
        })
    }

    /// Adds a node like this one, with its CSINode.
    pub fn add_node_like(&self, like: &str, name: &str) {
        for path in ["/apis/storage.k8s.io/v1/csinodes", "/api/v1/nodes"] {
            let mut object = self.plane.api.get(&format!("{path}/{like}"));
            let labels = object["metadata"]["labels"].take();
            object["metadata"] = json!({"name": name, "labels": labels});
            object["metadata"]["labels"]["kubernetes.io/hostname"] = json!(name);
            self.plane.api.create(&object);
        }
    }

    /// Runs `kubectl drain` in all of these samples at once, and says what came of each.
    pub fn drain(&self, drains: &[(&Sample, &[String])]) -> Vec<&'static str> {
        // Fills kubectl's cache, which each of them would otherwise do.
        self.plane.kubectl(&["get", "nodes"]).success();
        let flags = ["drain", "--ignore-daemonsets", "--force", "--delete-emptydir-data"];
        let start =
            |(_, nodes): &(&Sample, &[String])| Process::spawn(self.plane.command("kubectl").args(flags).args(*nodes));
        let mut processes: Vec<Process> = drains.iter().map(start).collect();
        let pods = self.settle(AFTER_EVICTION_RETRY, |pods| {
            drains.iter().zip(&mut processes).all(|((sample, nodes), process)| {
                let is_refused = process.log().contains("disruption budget");
                let is_held = own(sample, pods).any(|pod| is_on(pod, nodes)) && is_refused;
                !own(sample, pods).any(is_terminating) && (!process.is_running() || is_held)
            })
        });
        let outcome = |((sample, nodes), process): (&(&Sample, &[String]), &mut Process)| {
            let has_finished = !process.is_running() && process.wait() == Some(0);
            assert!(has_finished || process.log().to_lowercase().contains("budget"), "{}", process.log());
            if has_finished { health(sample, &pods, nodes) } else { "blocked" }
        };
        drains.iter().zip(&mut processes).map(outcome).collect()
    }

    /// What has come of each sample, once Kubernetes has given up the pods on its targets.
    pub fn after_loss(&self, samples: &[Sample]) -> Vec<&'static str> {
        let is_given_up =
            |sample, pods: &[Value]| own(sample, pods).all(|pod| is_on(pod, &sample.targets) == is_terminating(pod));
        let pods = self.settle(AFTER_BACKOFF, |pods| samples.iter().all(|sample| is_given_up(sample, pods)));
        samples.iter().map(|sample| health(sample, &pods, &sample.targets)).collect()
    }

    /// Whether a pod was admitted beyond the quota. A busy quota controller can overwrite `used` with too low a count.
    pub fn has_exceeded_quota(&self, sample: &Sample) -> bool {
        let list = |kind: &str| self.plane.api.list(&format!("/api/v1/namespaces/{}/{kind}", sample.namespace));
        let mut pods = list("pods");
        pods.retain(|pod| !is_terminating(pod) && matches!(text(&pod["status"]["phase"]), "Pending" | "Running"));
        let created = |object: &Value| text(&object["metadata"]["creationTimestamp"]).to_owned();
        list("resourcequotas").iter().any(|quota| {
            pods.len() > text(&quota["spec"]["hard"]["pods"]).parse().unwrap()
                && pods.iter().any(|pod| created(pod) > created(quota))
        })
    }

    pub fn describe(&self, sample: &Sample) -> String {
        self.plane.kubectl(&["get", "pods,pdb", "-o", "wide", "-n", &sample.namespace]).stdout
    }
}

/// Puts the pods that there are so far where their samples say, and tells whether that was all of them.
fn bind(api: &Api, samples: &[Sample]) -> bool {
    let (pods, mut is_complete) = (api.list("/api/v1/pods"), true);
    // Only the scheduler can allocate devices, so such pods have no node in their sample.
    for sample in samples.iter().filter(|sample| sample.hosts.values().flatten().all(|host| !host.is_empty())) {
        let mut left: BTreeMap<&str, Vec<&str>> = sample
            .hosts
            .iter()
            .map(|(app, hosts)| (app.as_str(), hosts.iter().map(String::as_str).collect()))
            .collect();
        let (bound, waiting): (Vec<&Value>, Vec<&Value>) =
            own(sample, &pods).partition(|pod| is_on(pod, &sample.nodes));
        for pod in bound {
            let hosts = left.get_mut(app(pod)).unwrap();
            hosts.remove(hosts.iter().position(|host| pod["spec"]["nodeName"] == *host).unwrap());
        }
        is_complete &= left.values().all(Vec::is_empty);
        for pod in waiting {
            // A StatefulSet's replica goes where its volume is.
            let node = match text(&pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"]).parse::<usize>() {
                Ok(ordinal) => &sample.hosts[app(pod)][ordinal],
                Err(_) => left.get_mut(app(pod)).and_then(Vec::pop).unwrap(),
            };
            let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}});
            api.send("POST", &format!("{}/binding", path(pod)), Some(&binding)).success();
        }
    }
    is_complete
}
