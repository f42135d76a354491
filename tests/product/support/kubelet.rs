//! A stand-in for every kubelet of a control plane, so that rollouts, budgets and drains run their course.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Api, elements, text};

/// Marks each bound pod Running and Ready, and finishes each deletion, until it is dropped. A pod on a Windows node
/// never starts.
pub struct Kubelets {
    faults: Arc<Mutex<BTreeMap<String, Fault>>>,
}

/// What is wrong with one node.
#[derive(Clone)]
enum Fault {
    Silent,
    Rejects {
        reason: String,
        message: String,
    },
    /// Pods with a RuntimeClass get no sandbox until a pod of this DaemonSet has run there.
    LacksHandler {
        installer: String,
    },
}

impl Kubelets {
    /// A pod with this annotation stays `pending`, or runs `unready`.
    pub const STATE: &str = "example.com/state";

    pub fn start(api: &Api) -> Self {
        let faults = Arc::default();
        let worker = Worker { api: api.clone(), faults: Arc::downgrade(&faults), is_windows: BTreeMap::new() };
        std::thread::spawn(move || worker.run());
        Self { faults }
    }

    /// From now on this node's pods neither start nor finish terminating.
    pub fn silence(&self, node: &str) {
        self.faults.lock().unwrap().insert(node.to_owned(), Fault::Silent);
    }

    /// From now on this node rejects every new pod.
    pub fn reject(&self, node: &str, reason: &str, message: &str) {
        let fault = Fault::Rejects { reason: reason.to_owned(), message: message.to_owned() };
        self.faults.lock().unwrap().insert(node.to_owned(), fault);
    }

    pub fn lack_handler(&self, node: &str, installer: &str) {
        self.faults.lock().unwrap().insert(node.to_owned(), Fault::LacksHandler { installer: installer.to_owned() });
    }

    pub fn repair(&self, node: &str) {
        self.faults.lock().unwrap().remove(node);
    }
}

struct Worker {
    api: Api,
    faults: Weak<Mutex<BTreeMap<String, Fault>>>,
    is_windows: BTreeMap<String, bool>,
}

impl Worker {
    /// A watch with no version begins with every pod, so after any failure all are tended again.
    fn run(mut self) {
        let mut version = String::new();
        while self.faults.strong_count() > 0 {
            version = self.watch(version).unwrap_or_else(|| {
                std::thread::sleep(Duration::from_millis(200));
                String::new()
            });
        }
    }

    /// Takes a second's events whole, since the HTTP client can stall on a stream. Gives the version to go on from.
    fn watch(&mut self, version: String) -> Option<String> {
        let query = format!("watch=1&timeoutSeconds=1&fieldSelector=spec.nodeName!%3D&resourceVersion={version}");
        // The first events of a watch are in no order, so the version to go on from has to come from a list.
        let is_first = version.is_empty();
        let query = if is_first { "fieldSelector=spec.nodeName!%3D" } else { &query };
        let answer =
            self.api.try_send("GET", &format!("/api/v1/pods?{query}"), None).ok().filter(|it| it.status == 200)?;
        let (mut pods, mut version) = (Vec::new(), version);
        if is_first {
            let list = answer.json();
            (pods, version) =
                (elements(&list["items"]).to_vec(), text(&list["metadata"]["resourceVersion"]).to_owned());
        }
        for line in answer.body.lines().filter(|_| !is_first) {
            let mut event: Value = serde_json::from_str(line).ok().filter(|event: &Value| event["type"] != "ERROR")?;
            version = text(&event["object"]["metadata"]["resourceVersion"]).to_owned();
            pods.extend((event["type"] != "DELETED").then(|| event["object"].take()));
        }
        for pod in &pods {
            let (node, faults) = (text(&pod["spec"]["nodeName"]), self.faults.upgrade()?);
            let is_new = pod["status"]["phase"] == "Pending" && pod["metadata"]["deletionTimestamp"].is_null();
            let fault = faults.lock().unwrap().get(node).cloned();
            match fault {
                Some(Fault::Silent) => {}
                Some(Fault::Rejects { reason, message }) if is_new => {
                    let status =
                        json!({"phase": "Failed", "reason": reason, "message": format!("Pod was rejected: {message}")});
                    self.report(pod, status, &reason, &message).ok()?;
                }
                Some(Fault::LacksHandler { installer })
                    if pod["metadata"]["ownerReferences"][0]["name"] == installer =>
                {
                    faults.lock().unwrap().remove(node);
                    // Listing again retries the pods that had no sandbox.
                    return None;
                }
                Some(Fault::LacksHandler { .. }) if is_new && pod["spec"]["runtimeClassName"].is_string() => {
                    if pod["status"]["startTime"].is_null() {
                        let message = format!("no runtime for {} is configured", pod["spec"]["runtimeClassName"]);
                        self.report(pod, json!({}), "FailedCreatePodSandBox", &message).ok()?;
                    }
                }
                _ => self.tend(pod).ok()?,
            }
        }
        Some(version)
    }

    /// Writes the pod's status, and a Warning Event about it.
    fn report(&self, pod: &Value, mut status: Value, reason: &str, message: &str) -> Result<(), ureq::Error> {
        let (meta, now) = (&pod["metadata"], format!("{:.0}", jiff::Timestamp::now()));
        let (namespace, name) = (text(&meta["namespace"]), text(&meta["name"]));
        status["startTime"] = json!(now);
        let patch = json!({"metadata": {"uid": meta["uid"]}, "status": status});
        self.api.try_send("PATCH", &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), Some(&patch))?;
        let event = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": meta["uid"]},
            "type": "Warning", "reason": reason, "message": message, "firstTimestamp": now, "lastTimestamp": now,
            "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
        });
        self.api.try_send("POST", &format!("/api/v1/namespaces/{namespace}/events"), Some(&event)).map(drop)
    }

    fn tend(&mut self, pod: &Value) -> Result<(), ureq::Error> {
        let meta = &pod["metadata"];
        let path = format!("/api/v1/namespaces/{}/pods/{}", text(&meta["namespace"]), text(&meta["name"]));
        let state = text(&meta["annotations"][Kubelets::STATE]);
        if !meta["deletionTimestamp"].is_null() {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
            self.api.try_send("DELETE", &path, Some(&options))?;
        } else if pod["status"]["phase"] == "Pending" && state != "pending" && !self.is_on_windows(pod) {
            // A controller counts a pod as available only once its readiness lies in the past.
            let since = format!("{:.0}", jiff::Timestamp::now() - Duration::from_secs(1));
            let conditions = [("PodScheduled", true), ("Ready", state != "unready")].map(|(name, holds)| {
                json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since})
            });
            let status = json!({"phase": "Running", "startTime": since, "conditions": conditions});
            let patch = json!({"metadata": {"uid": meta["uid"]}, "status": status});
            self.api.try_send("PATCH", &format!("{path}/status"), Some(&patch))?;
        }
        Ok(())
    }

    fn is_on_windows(&mut self, pod: &Value) -> bool {
        let name = text(&pod["spec"]["nodeName"]);
        *self.is_windows.entry(name.to_owned()).or_insert_with(|| {
            let node = self.api.try_send("GET", &format!("/api/v1/nodes/{name}"), None);
            node.is_ok_and(|node| node.json()["metadata"]["labels"]["kubernetes.io/os"] == "windows")
        })
    }
}
