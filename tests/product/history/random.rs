//! Random changes on a real control plane, with restarts and lost rights among them. Every history entry must be true
//! against what the test did, and every lasting error must reach each receiver that covers it.
//!
//! `HISTORY_SEED` picks the changes, and `HISTORY_ROUNDS` says how many rounds of them to make.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::record;
use crate::notify::Inbox;
use crate::notify::receivers::Alertmanager;
use crate::support::objects::{self, merged};
use crate::support::{Bayplan, ControlPlane, Kubelets, Server, arg, elements, eventually_eq, text};

const CHANGES_PER_ROUND: usize = 8;
const DISKS: [&str; 3] = ["ssd", "hdd", "nvme"];
const NODES: [(&str, &str); 4] = [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")];
/// The kinds whose rights are taken away, with their plurals.
const KINDS: [(&str, &str); 6] = [
    ("Deployment", "deployments"),
    ("Namespace", "namespaces"),
    ("Node", "nodes"),
    ("Pod", "pods"),
    ("ReplicaSet", "replicasets"),
    ("StatefulSet", "statefulsets"),
];
/// The field that stands for an object's being there.
const EXISTS: &str = "exists";

/// A value that a field really took.
#[derive(Debug)]
struct Fact {
    value: Option<String>,
    /// No later than the change.
    time: Timestamp,
    /// Bayplan was stopped, or could not read the kind.
    is_hidden: bool,
}

struct Workload {
    object: Value,
    pool: &'static str,
    /// Every disk that it has selected. A rollout can leave a Pending pod with an earlier one.
    disks: Vec<&'static str>,
    replicas: u32,
}

/// The cluster, and all that has been done to it.
struct Truth {
    plane: ControlPlane,
    random: Rng,
    /// By subject and field, oldest first.
    facts: BTreeMap<(String, String), Vec<Fact>>,
    workloads: BTreeMap<String, Workload>,
    /// Each workload that has ever selected a disk that no node of its pool had, with when that began.
    unmatched_since: BTreeMap<String, Timestamp>,
    hidden_kinds: Vec<&'static str>,
    created: usize,
}

fn subject_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("{}/{}/{}", text(&object["kind"]), text(&metadata["namespace"]), text(&metadata["name"]))
}

fn time_of(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl Truth {
    fn note(&mut self, subject: &str, field: &str, value: Option<&str>) {
        let is_hidden = self.hidden_kinds.iter().any(|kind| subject.starts_with(&format!("{kind}/")));
        let fact = Fact { value: value.map(str::to_owned), time: Timestamp::now(), is_hidden };
        self.facts.entry((subject.to_owned(), field.to_owned())).or_default().push(fact);
    }

    fn value(&self, subject: &str, field: &str) -> Option<&str> {
        self.facts.get(&(subject.to_owned(), field.to_owned()))?.last()?.value.as_deref()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn has_node_for(&self, workload: &Workload, disk: &str) -> bool {
        let disk_of = |node| self.value(&format!("Node/{node}"), "label disk");
        NODES.iter().any(|(node, pool)| *pool == workload.pool && disk_of(node) == Some(disk))
    }

    /// The workloads that must have a `no-matching-node` error.
    fn unmatched(&self) -> BTreeSet<String> {
        let is_unmatched = |it: &Workload| it.replicas > 0 && !self.has_node_for(it, it.disks[it.disks.len() - 1]);
        self.workloads.iter().filter(|(_, it)| is_unmatched(it)).map(|(subject, _)| subject.clone()).collect()
    }

    /// The workloads that may have one.
    fn possibly_unmatched(&self) -> BTreeSet<String> {
        let is_unmatched = |it: &Workload| it.disks.iter().any(|disk| !self.has_node_for(it, disk));
        self.workloads.iter().filter(|(_, it)| is_unmatched(it)).map(|(subject, _)| subject.clone()).collect()
    }

    fn change_something(&mut self) {
        let started = Timestamp::now();
        let subjects: Vec<String> = self.workloads.keys().cloned().collect();
        match (self.random.u8(..10), self.random.choice(subjects)) {
            (0..3, _) => self.edit_node(),
            (3..5, _) | (_, None) => self.create_workload(),
            (5..7, Some(subject)) => {
                self.note(&subject, EXISTS, None);
                self.plane.api.delete(&self.workloads.remove(&subject).unwrap().object);
            }
            (choice, Some(subject)) => {
                let (disk, replicas) = (self.pick(&DISKS), self.random.u32(..4));
                let workload = self.workloads.get_mut(&subject).unwrap();
                if choice == 7 {
                    workload.replicas = replicas;
                    self.plane.api.patch(&workload.object, &json!({"spec": {"replicas": replicas}}));
                } else {
                    workload.disks.push(disk);
                    self.note(&subject, "nodeSelector disk", Some(disk));
                    let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": disk}}}}});
                    self.plane.api.patch(&self.workloads[&subject].object, &patch);
                }
            }
        }
        for subject in self.possibly_unmatched() {
            self.unmatched_since.entry(subject).or_insert(started);
        }
    }

    fn edit_node(&mut self) {
        let (name, _) = self.pick(&NODES);
        let (subject, is_on, disk) = (format!("Node/{name}"), self.random.u8(..3) == 0, self.pick(&DISKS));
        let patch = match self.random.u8(..4) {
            0 => {
                self.note(&subject, "cordoned", Some(&is_on.to_string()));
                json!({"spec": {"unschedulable": is_on}})
            }
            1 => {
                self.note(&subject, "taint busy:NoSchedule", is_on.then_some(""));
                json!({"spec": {"taints": is_on.then(|| [json!({"key": "busy", "effect": "NoSchedule"})])}})
            }
            _ => {
                self.note(&subject, "label disk", Some(disk));
                json!({"metadata": {"labels": {"disk": disk}}})
            }
        };
        self.plane.api.patch(&objects::node(name, json!({})), &patch);
    }

    /// The policy wants `prod` in pool a. It excepts `legacy-*`, so that only `rogue-*` violates it.
    fn create_workload(&mut self) {
        let (namespace, prefix, pool) =
            self.pick(&[("prod", "web", "a"), ("prod", "legacy", "b"), ("prod", "rogue", "b"), ("dev", "try", "a")]);
        let (kind, disk) = (self.pick(&["Deployment", "Deployment", "StatefulSet"]), self.pick(&DISKS));
        let (replicas, selector) = (self.random.u32(1..3), json!({"nodeSelector": {"nodepool": pool, "disk": disk}}));
        self.created += 1;
        let object = objects::workload(kind, namespace, &format!("{prefix}-{}", self.created), selector);
        let (subject, object) = (subject_of(&object), merged(object, json!({"spec": {"replicas": replicas}})));
        self.note(&subject, EXISTS, Some(""));
        self.note(&subject, "nodeSelector disk", Some(disk));
        self.plane.api.create(&object);
        self.workloads.insert(subject, Workload { object, pool, disks: vec![disk], replicas });
    }

    /// Leaves Bayplan's account the right to read everything but these kinds.
    fn forbid(&self, role: &Value, kinds: &[&str]) {
        let mut rules = elements(&role["rules"]).to_vec();
        let allowed = KINDS.iter().filter(|(kind, _)| !kinds.contains(kind)).map(|(_, plural)| plural);
        rules.extend(
            allowed.map(|plural| json!({"apiGroups": ["", "apps"], "resources": [plural], "verbs": ["list", "watch"]})),
        );
        self.plane.api.patch(role, &json!({"rules": rules}));
        for (kind, plural) in KINDS {
            let asked = json!({"user": "system:serviceaccount:default:reader", "resourceAttributes": {"verb": "list", "resource": plural}});
            let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": asked});
            let ask =
                || self.plane.api.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review));
            eventually_eq("the rights to take effect", !kinds.contains(&kind), || {
                ask().json()["status"]["allowed"] == true
            });
        }
    }

    /// Replays every pod's life from etcd, and notes when each workload gained and lost its pods on each node.
    fn note_placements(&mut self, first_version: &str) {
        let path = format!("/api/v1/pods?watch=1&timeoutSeconds=3&resourceVersion={first_version}");
        let mut pods = BTreeMap::<(String, String), BTreeSet<String>>::new();
        let by_name: BTreeMap<_, _> = self
            .facts
            .keys()
            .map(|(subject, _)| (subject.rsplit('/').next().unwrap().to_owned(), subject.clone()))
            .collect();
        for line in self.plane.api.send("GET", &path, None).success().body.lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            let (metadata, node) = (&event["object"]["metadata"], text(&event["object"]["spec"]["nodeName"]));
            let owner = &metadata["ownerReferences"][0];
            let owner = format!("{}/{}/{}", text(&owner["kind"]), text(&metadata["namespace"]), text(&owner["name"]));
            for subject in BTreeSet::from([by_name[text(&metadata["labels"]["app"])].clone(), owner]) {
                let key = (subject, format!("pods on node {node}"));
                let (there, uid) = (pods.entry(key.clone()).or_default(), text(&metadata["uid"]).to_owned());
                let had_pods = !there.is_empty();
                _ = if event["type"] == "DELETED" { there.remove(&uid) } else { there.insert(uid) };
                if had_pods == there.is_empty() {
                    let (value, time) = ((!had_pods).then(String::new), time_of(&metadata["creationTimestamp"]));
                    self.facts.entry(key).or_default().push(Fact { value, time, is_hidden: false });
                }
            }
        }
    }

    /// The values that history gives a field must be values that it really took, in that order, and no earlier than it
    /// took them. A change that Bayplan could not see must not be dated as observed.
    fn check_history(&self, entries: &[Value]) {
        let mut positions = BTreeMap::new();
        for entry in entries.iter().filter(|entry| entry["subject"] != "") {
            let (subject, kind, time) = (text(&entry["subject"]), text(&entry["type"]), time_of(&entry["time"]));
            let mut check = |field: &str, value: Option<&str>| {
                let key = (subject.to_owned(), field.to_owned());
                let facts = self.facts.get(&key).map_or(&[][..], Vec::as_slice);
                let position: &mut usize = positions.entry(key).or_default();
                // The record's times are whole milliseconds.
                let fits = |fact: &Fact| {
                    fact.value.as_deref() == value
                        && fact.time.as_millisecond() <= time.as_millisecond()
                        && !(fact.is_hidden && entry["dating"] == "observed")
                };
                *position += facts[*position..]
                    .iter()
                    .position(fits)
                    .unwrap_or_else(|| panic!("{entry:#} is not among {facts:#?}"));
            };
            match kind {
                "workload-added" => check(EXISTS, Some("")),
                "workload-removed" => check(EXISTS, None),
                "node-changed" | "constraints-changed" | "placement-changed" => {
                    for change in elements(&entry["changes"]) {
                        match (text(&change["field"]), change["after"].as_str()) {
                            (field, _) if field.starts_with("pods in pool ") => {}
                            (field, after) if field.starts_with("pods on node ") => check(field, after.map(|_| "")),
                            (field, after) => check(field, after),
                        }
                    }
                }
                _ => {}
            }
            let is_breach = entry["changes"][0]["after"] == "outside" || entry["finding"]["code"] == "off-policy";
            assert!(!is_breach || subject.contains("/prod/rogue-"), "a breach that did not happen: {entry:#}");
            // A ReplicaSet stands in for its Deployment only while it cannot be read.
            let mut owners = self.unmatched_since.iter().filter(|(owner, _)| {
                subject == *owner || subject.starts_with(&format!("{}-", owner.replace("Deployment", "ReplicaSet")))
            });
            let is_unmatched = kind == "finding-opened" && entry["finding"]["code"] == "no-matching-node";
            assert!(!is_unmatched || owners.any(|(_, since)| *since <= time), "a finding that did not hold: {entry:#}");
        }
    }

    /// Waits until the record has the cluster as it is.
    fn wait_for_record(&self, server: &Server) {
        let recorded = |list: &str| server.items(&format!("/api/v1/{list}at={}", Timestamp::now()));
        let subjects =
            |items: Vec<Value>| items.iter().map(|it| text(&it["subject"]).to_owned()).collect::<BTreeSet<_>>();
        eventually_eq("the workloads", BTreeSet::from_iter(self.workloads.keys().cloned()), || {
            subjects(recorded("workloads?"))
        });
        eventually_eq("the missing and the false errors", [""; 0], || {
            let found = subjects(recorded("findings?code=no-matching-node&severity=error&"));
            [&self.unmatched() - &found, &found - &self.possibly_unmatched()].into_iter().flatten().collect::<Vec<_>>()
        });
    }
}

/// The causes that a webhook has been told of and not heard the end of, each with a namespace that it was told of.
fn open_causes(inbox: &Inbox) -> BTreeSet<(String, String)> {
    let mut open = BTreeSet::new();
    for body in inbox.taken() {
        let messages = if body["cause"] == "several" { elements(&body["causes"]) } else { std::slice::from_ref(&body) };
        for message in messages {
            let cause = text(&message["cause"]);
            match text(&message["type"]) {
                "opened" => {
                    open.extend(elements(&message["subjects"]).iter().map(|it| (cause.to_owned(), namespace_of(it))))
                }
                "resolved" => open.retain(|(known, _)| known != cause),
                _ => {}
            }
        }
    }
    open
}

fn namespace_of(subject: &Value) -> String {
    text(subject).split('/').nth(1).unwrap_or_default().to_owned()
}

/// Waits until every error has reached each receiver that covers it, and gives how many there are.
fn wait_for_alerts(server: &Server, everything: &Inbox, prod: &Inbox, pager: &Alertmanager) -> usize {
    let mut count = 0;
    eventually_eq("every error to be sent", [""; 0], || {
        let findings = server.items("/api/v1/findings?severity=error");
        let errors: BTreeSet<_> =
            findings.iter().map(|it| (text(&it["cause"]).to_owned(), namespace_of(&it["subject"]))).collect();
        let label = |alert: &Value, name: &str| text(&alert["labels"][name]).to_owned();
        let firing = pager.firing().iter().map(|alert| (label(alert, "cause"), label(alert, "namespace"))).collect();
        count = errors.len();
        let mut unsent = Vec::new();
        for (name, sent) in [("everything", open_causes(everything)), ("prod", open_causes(prod)), ("pager", firing)] {
            let covered = errors.difference(&sent).filter(|(_, namespace)| name != "prod" || namespace == "prod");
            unsent.extend(covered.map(|error| format!("{error:?} to {name}")));
        }
        unsent
    });
    assert!(open_causes(prod).iter().all(|(_, namespace)| namespace == "prod"));
    count
}

/// A role without the rights to [`KINDS`], and a kubeconfig for the account that has it.
fn reader(plane: &ControlPlane) -> (Value, String) {
    let rule = |group: &str, resources: Vec<&str>| json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]});
    let mut rules = vec![json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]})];
    for (group, path) in [("", "/api/v1"), ("apps", "/apis/apps/v1")] {
        let served = plane.api.get(path);
        let plurals = elements(&served["resources"]).iter().map(|resource| text(&resource["name"]));
        rules.push(rule(group, plurals.filter(|name| KINDS.iter().all(|(_, plural)| plural != name)).collect()));
    }
    let groups = plane.api.get("/apis");
    let others = elements(&groups["groups"]).iter().map(|group| text(&group["name"])).filter(|name| *name != "apps");
    rules.extend(others.map(|group| rule(group, vec!["*"])));
    let rbac = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}});
    let role = plane.api.create(&merged(rbac.clone(), json!({"kind": "ClusterRole", "rules": rules})));
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}]);
    let binding = json!({"kind": "ClusterRoleBinding", "roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": subjects});
    plane.api.create(&merged(rbac, binding));
    (role, arg(&plane.kubeconfig_with_token(&plane.token_for("default", "reader"))).to_owned())
}

#[test]
#[ignore = "needs a control plane and alertmanager; run scripts/test"]
fn every_entry_is_true_and_every_lasting_error_is_sent() {
    let (seed, rounds) = (knob("HISTORY_SEED", 1), knob("HISTORY_ROUNDS", 8));
    println!("HISTORY_SEED={seed} HISTORY_ROUNDS={rounds}");
    // With no cache and no compaction, a watch can replay the whole run.
    let plane =
        ControlPlane::start_with(&["--watch-cache=false", "--etcd-compaction-interval=0"], &[]).with_controllers(&[]);
    let (_kubelets, (role, kubeconfig)) = (Kubelets::start(&plane.api), reader(&plane));
    let first_version = text(&plane.api.get("/api/v1/pods")["metadata"]["resourceVersion"]).to_owned();
    let (facts, workloads, unmatched_since, hidden_kinds, created) = Default::default();
    let mut truth =
        Truth { plane, random: Rng::with_seed(seed), facts, workloads, unmatched_since, hidden_kinds, created };
    for namespace in ["prod", "dev"] {
        truth.plane.api.create(&objects::namespace(namespace));
    }
    for ((name, pool), disk) in NODES.into_iter().zip(["ssd", "hdd", "ssd", "hdd"]) {
        truth.note(&format!("Node/{name}"), "label disk", Some(disk));
        truth.plane.api.create(&objects::node(name, json!({"nodepool": pool, "disk": disk})));
    }
    truth.forbid(&role, &[]);

    let (user, everything, prod, pager) = (Bayplan::new(), Inbox::start(), Inbox::start(), Alertmanager::start());
    let settings = json!({
        "policies": [{"name": "prod", "namespaces": ["prod"], "nodeSelector": {"nodepool": "a"},
            "except": ["Deployment/prod/legacy-*", "StatefulSet/prod/legacy-*"]}],
        "notify": [
            {"name": "everything", "webhook": {"url": everything.url}, "after": "1s"},
            {"name": "prod", "webhook": {"url": prod.url}, "namespaces": ["prod"], "after": "0s"},
            {"name": "pager", "alertmanager": {"urls": [pager.url]}, "after": "0s"},
        ],
    });
    let settings = user.write("settings.yaml", settings.to_string());
    let start = |unread: &[&str]| {
        let server = user.spawn(user.command(&["serve", "--kubeconfig", &kubeconfig, "--config", &settings]));
        server.wait_until_ready();
        eventually_eq("the kinds that cannot be read", unread, || server.not_checked());
        server
    };

    let (mut server, mut errors) = (start(&[]), 0);
    for round in 0..rounds {
        let change = |truth: &mut Truth| (0..CHANGES_PER_ROUND).for_each(|_| truth.change_something());
        match round % 4 {
            0 => (0..CHANGES_PER_ROUND).for_each(|_| {
                truth.change_something();
                truth.wait_for_record(&server);
            }),
            1 => {
                change(&mut truth);
                if truth.random.bool() {
                    server.stop()
                } else {
                    drop(server)
                }
                truth.hidden_kinds = KINDS.map(|(kind, _)| kind).to_vec();
                change(&mut truth);
                server = start(&[]);
            }
            _ => {
                let mut kinds = KINDS.map(|(kind, _)| kind).to_vec();
                truth.random.shuffle(&mut kinds);
                kinds.truncate(truth.random.usize(1..4));
                kinds.sort_unstable();
                println!("round {round}: no rights to {kinds:?}");
                server.stop();
                truth.forbid(&role, &kinds);
                (server, truth.hidden_kinds) = (start(&kinds), kinds.clone());
                change(&mut truth);
                // Some rights return before the others.
                kinds.swap_remove(truth.random.usize(..kinds.len()));
                kinds.sort_unstable();
                for unread in [kinds, Vec::new()] {
                    truth.forbid(&role, &unread);
                    eventually_eq("the rights to return", unread, || server.not_checked());
                }
            }
        }
        truth.hidden_kinds.clear();
        truth.wait_for_record(&server);
        errors += wait_for_alerts(&server, &everything, &prod, &pager);
    }

    let entries = record(&server);
    truth.note_placements(&first_version);
    truth.check_history(&entries);
    let kinds: BTreeSet<_> = entries.iter().map(|entry| text(&entry["type"])).collect();
    println!("checked {} entries of {kinds:?}, and {errors} errors", entries.len());
    assert!(rounds < 8 || errors > 0 && kinds.len() >= 10, "the run was too tame to prove much");
}
