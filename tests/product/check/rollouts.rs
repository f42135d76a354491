//! Plans against real rollouts: many random changes, side by side on one control plane.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::random_change::{RandomChange, URGENT};
use crate::support::objects::list;
use crate::support::{Bayplan, ControlPlane, Kubelets, elements, text, within};

const CONTROLLERS: &str =
    "deployment-controller,replicaset-controller,statefulset-controller,daemonset-controller,resourcequota-controller";
/// Kubernetes never says that a rollout is stuck, so nothing must have changed for longer than a retry takes.
const QUIET: Duration = Duration::from_secs(6);

fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn subject(object: &Value, kind: &str) -> String {
    format!("{kind}/{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

struct Settled {
    /// By subject, how many pods it lacks or has yet to update.
    behind: BTreeMap<String, u64>,
    pods: Vec<Value>,
}

impl Settled {
    fn wait(plane: &ControlPlane) -> Self {
        let (mut seen, mut since) = (Vec::new(), Instant::now());
        let pods = within(Duration::from_secs(600), "the rollouts to settle", || {
            std::thread::sleep(Duration::from_millis(500));
            let pods = plane.api.list("/api/v1/pods");
            let versions: Vec<Value> = pods.iter().map(|pod| pod["metadata"]["resourceVersion"].clone()).collect();
            let is_at_rest = |pod: &Value| {
                let is_refused =
                    elements(&pod["status"]["conditions"]).iter().any(|it| it["reason"] == "Unschedulable");
                pod["metadata"]["deletionTimestamp"].is_null() && (is_refused || pod["status"]["phase"] == "Running")
            };
            if versions != seen || pods.is_empty() || !pods.iter().all(is_at_rest) {
                (seen, since) = (versions, Instant::now());
            }
            (since.elapsed() > QUIET).then_some(pods)
        });
        let mut behind = BTreeMap::new();
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            for object in plane.api.list(&format!("/apis/apps/v1/{}s", kind.to_lowercase())) {
                let count = |field: &str| object["status"][field].as_u64().unwrap_or(0);
                let wanted = object["spec"]["replicas"].as_u64().unwrap_or(count("desiredNumberScheduled"));
                let updated = count("updatedReplicas") + count("updatedNumberScheduled");
                let ready = count("readyReplicas") + count("numberReady");
                let own = pods.iter().filter(|pod| is_of(pod, &subject(&object, kind)));
                let pending = own.filter(|pod| pod["status"]["phase"] != "Running").count() as u64;
                behind.insert(subject(&object, kind), wanted.saturating_sub(updated.min(ready)).max(pending));
            }
        }
        Self { behind, pods }
    }

    fn pods_of(&self, subject: &str) -> impl Iterator<Item = &Value> {
        self.pods.iter().filter(move |pod| is_of(pod, subject))
    }

    fn pods_by_pool(&self, subject: &str) -> Value {
        let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
        for node in self.pods_of(subject).filter_map(|pod| pod["spec"]["nodeName"].as_str()) {
            *counts.entry(node.trim_end_matches(|c: char| c.is_ascii_digit())).or_default() += 1;
        }
        json!(counts)
    }
}

fn is_of(pod: &Value, subject: &str) -> bool {
    let metadata = &pod["metadata"];
    subject.ends_with(&format!("/{}/{}", text(&metadata["namespace"]), text(&metadata["labels"]["app"])))
}

/// What is wrong with a plan, now that its manifests have been applied.
fn faults(plan: &Value, exit_code: Option<i32>, before: &Settled, after: &Settled) -> Vec<String> {
    let (workloads, outcome) = (elements(&plan["workloads"]), text(&plan["outcome"]));
    let is_broken = |workload: &Value| {
        let subject = text(&workload["subject"]);
        after.behind[subject] > if workload["change"] == "none" { before.behind[subject] } else { 0 }
    };
    let (breaks, mut faults) = (workloads.iter().any(is_broken), Vec::new());
    if outcome != "uncertain" && (outcome != "safe") != breaks {
        faults.push(format!("it is not {outcome}"));
    }
    if exit_code != Some(i32::from(!["safe", "uncertain"].contains(&outcome))) {
        faults.push(format!("it is {outcome}, and the exit status is {exit_code:?}"));
    }
    for workload in workloads.iter().filter(|_| outcome == "safe" && !breaks) {
        let subject = text(&workload["subject"]);
        let is_kept = |old: &&Value| after.pods_of(subject).any(|new| new["metadata"]["uid"] == old["metadata"]["uid"]);
        let [kept, old, new] = [
            before.pods_of(subject).filter(is_kept).count(),
            before.pods_of(subject).count(),
            after.pods_of(subject).count(),
        ];
        let real = json!([after.pods_by_pool(subject), old.min(new) - kept]);
        // How many pods are preempted depends on the nodes that the scheduler picks.
        let may_be_preempted = after.pods.iter().any(|pod| {
            pod["spec"]["priorityClassName"] == URGENT
                && subject.contains(&format!("/{}/", text(&pod["metadata"]["namespace"])))
        });
        let restarts = if may_be_preempted { &real[1] } else { &workload["restarts"] };
        if json!([workload["after"]["podsByPool"], restarts]) != real || workload["change"] == "unknown" {
            faults.push(format!("the pods by pool and the restarts are {real}, in {workload}"));
        }
    }
    faults
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn changed_manifests_roll_out_as_planned() {
    let (first, count) = (knob("PLAN_SEED", 1), knob("PLAN_CHANGES", 60));
    let changes: Vec<RandomChange> = (first..first + count).map(RandomChange::new).collect();
    let (plane, user) = (ControlPlane::start(), Bayplan::new());
    let metadata = json!({"name": URGENT});
    plane.api.create(
        &json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 100}),
    );
    changes.iter().flat_map(|change| &change.surroundings).for_each(|object| _ = plane.api.create(object));
    let scheduler = plane.spawn_scheduler(json!({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}));
    let _running = (scheduler, plane.spawn_controllers(CONTROLLERS), Kubelets::start(&plane.api));
    within(Duration::from_secs(600), "the quotas to be counted", || {
        plane.api.list("/api/v1/resourcequotas").iter().all(|quota| quota["status"]["used"].is_object()).then_some(())
    });
    changes.iter().flat_map(|change| &change.before).for_each(|object| _ = plane.api.create(object));
    let before = Settled::wait(&plane);

    let check = |change: &RandomChange| {
        user.run_with_input(&["check", "-", "-o", "json", "--kubeconfig", plane.kubeconfig()], list(&change.after))
    };
    let plans: Vec<_> = changes.iter().map(check).collect();
    let all: Vec<Value> = changes.iter().flat_map(|change| change.after.clone()).collect();
    plane.kubectl(&["apply", "--validate=false", "-f", &user.write("all.json", list(&all))]).success();
    let after = Settled::wait(&plane);

    let (mut tally, mut wrong) = (BTreeMap::<String, u64>::new(), String::new());
    for (change, output) in changes.iter().zip(&plans) {
        let plan = output.json();
        *tally.entry(text(&plan["outcome"]).to_owned()).or_default() += 1;
        let faults = faults(&plan, output.code, &before, &after).join("\n");
        if !faults.is_empty() || plan["outcome"] == "uncertain" {
            eprintln!("{}: {}", change.namespace, plan["summary"]);
        }
        if !faults.is_empty() {
            let real = plane.kubectl(&["get", "pods,quota", "-o", "wide", "-n", &change.namespace]).stdout;
            let (old, new) = (list(&change.before), list(&change.after));
            wrong += &format!("{}: {faults}\nbefore: {old}\nafter: {new}\n{real}\n", change.namespace);
        }
    }
    eprintln!("predicted: {tally:?}");
    assert!(wrong.is_empty(), "{wrong}sN is PLAN_SEED=N.");
    assert!(tally.contains_key("safe") && tally.contains_key("breaks"), "{tally:?}");
    assert!(tally.get("uncertain").unwrap_or(&0) * 10 <= count, "too many are uncertain: {tally:?}");
}
