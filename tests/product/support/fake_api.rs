//! A scripted API server, for the faults that a real one will not produce on demand. It keeps objects in memory and
//! serves discovery, paged lists and watches over plain HTTP; a test's script may answer any request in its place.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use super::api::{plural, version_path};
use super::http::{Listener, serve};
use super::{arg, objects, text};

const BUILT_IN: &[(&str, &[&str])] = &[
    ("v1", &["Node", "Namespace", "Pod", "PersistentVolume", "PersistentVolumeClaim", "LimitRange"]),
    ("v1", &["ConfigMap", "Event", "ReplicationController", "ResourceQuota", "ServiceAccount"]),
    ("apps/v1", &["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"]),
    ("batch/v1", &["Job", "CronJob"]),
    ("node.k8s.io/v1", &["RuntimeClass"]),
    ("storage.k8s.io/v1", &["StorageClass", "CSINode", "VolumeAttachment"]),
    ("scheduling.k8s.io/v1", &["PriorityClass"]),
    ("policy/v1", &["PodDisruptionBudget"]),
];

#[derive(Clone, Debug)]
pub struct Request {
    pub time: Instant,
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// The bearer token, or empty.
    pub token: String,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.query.contains_key("watch")
    }

    pub fn is_list_of(&self, plural: &str) -> bool {
        !self.is_watch() && self.is_for(plural)
    }

    pub fn is_for(&self, plural: &str) -> bool {
        self.path.rsplit('/').next() == Some(plural)
    }
}

/// What a script answers in the server's place.
pub enum Reply {
    /// A `Status` with this code.
    Refuse(u16),
    /// 429 in plain text, with `Retry-After` in seconds.
    Throttle(u32),
    /// 200 with this body.
    Body(String),
    /// Nothing, ever.
    Hang,
}

type Script = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;
type Key = (String, String);

#[derive(Default)]
struct Kind {
    api_version: String,
    name: String,
    objects: BTreeMap<Key, Value>,
    events: Vec<(u64, String)>,
    watches: Vec<mpsc::UnboundedSender<String>>,
}

#[derive(Default)]
struct Cluster {
    /// By the path of the collection.
    kinds: BTreeMap<String, Kind>,
    version: u64,
    compacted: u64,
    silenced: Vec<mpsc::UnboundedSender<String>>,
    script: Option<Script>,
    requests: Vec<Request>,
}

pub struct FakeApi {
    pub url: String,
    cluster: Arc<Mutex<Cluster>>,
    kubeconfig: NamedTempFile,
    _listener: Listener,
}

impl FakeApi {
    /// A cluster with the built-in kinds, and nothing in it but `kube-system` and `default`.
    pub fn start() -> Self {
        let cluster = Arc::<Mutex<Cluster>>::default();
        let listener = serve(axum::Router::new().fallback(answer).with_state(cluster.clone()));
        let url = listener.url.clone();
        let kubeconfig = NamedTempFile::new().unwrap();
        serde_json::to_writer(&kubeconfig, &objects::kubeconfig(json!({"server": url}), json!({"token": "t"})))
            .unwrap();
        let api = Self { url, cluster, kubeconfig, _listener: listener };
        api.replace_cluster();
        api
    }

    pub fn kubeconfig(&self) -> &str {
        arg(self.kubeconfig.path())
    }

    /// Puts a new, empty cluster behind the same URL. Open watches end.
    pub fn replace_cluster(&self) {
        let mut cluster = self.lock();
        cluster.kinds.clear();
        for (api_version, kinds) in BUILT_IN {
            for kind in *kinds {
                cluster.kind(api_version, kind);
            }
        }
        for name in ["kube-system", "default"] {
            cluster.put(&objects::namespace(name));
        }
    }

    /// Creates or replaces an object, unvalidated. Its kind is served from now on.
    pub fn put(&self, object: &Value) {
        self.lock().put(object);
    }

    pub fn remove(&self, object: &Value) {
        self.lock().record("DELETED", object.clone());
    }

    /// Has `script` see each request first, in place of any earlier script. `None` lets the server answer.
    pub fn script(&self, script: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.lock().script = Some(Box::new(script));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.lock().requests.clone()
    }

    /// Ends every watch, as a server does when their time is up.
    pub fn end_watches(&self) {
        let mut cluster = self.lock();
        cluster.silenced.clear();
        cluster.kinds.values_mut().for_each(|kind| kind.watches.clear());
    }

    /// Keeps the open watches open and sends nothing more on them, as when a firewall forgets the connections.
    pub fn silence_watches(&self) {
        let mut cluster = self.lock();
        let watches: Vec<_> = cluster.kinds.values_mut().flat_map(|kind| kind.watches.drain(..)).collect();
        cluster.silenced.extend(watches);
    }

    /// Forgets past events: a watch from an older version gets 410.
    pub fn compact(&self) {
        let mut cluster = self.lock();
        cluster.compacted = cluster.version;
    }

    /// Sends a line as it is on the open watches of a collection, such as `/api/v1/nodes`.
    pub fn send_line(&self, path: &str, line: &str) {
        self.lock().kinds.get_mut(path).unwrap().broadcast(&format!("{line}\n"));
    }

    fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap()
    }
}

async fn answer(State(cluster): State<Arc<Mutex<Cluster>>>, request: axum::extract::Request) -> Response {
    let (request, body) = request.into_parts();
    let authorization = request.headers.get("authorization").and_then(|value| value.to_str().ok());
    let request = Request {
        time: Instant::now(),
        method: request.method.to_string(),
        path: request.uri.path().to_owned(),
        query: form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        token: authorization.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
        body: serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap_or_default()).unwrap_or_default(),
    };
    let scripted = {
        let mut cluster = cluster.lock().unwrap();
        cluster.requests.push(request.clone());
        match cluster.script.as_mut().and_then(|script| script(&request)) {
            Some(reply) => reply,
            None => return cluster.serve(&request).unwrap_or_else(|| refusal(404)),
        }
    };
    match scripted {
        Reply::Refuse(code) => refusal(code),
        Reply::Throttle(seconds) => {
            (http::StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())], "Too many requests")
                .into_response()
        }
        Reply::Body(body) => body.into_response(),
        Reply::Hang => std::future::pending().await,
    }
}

fn status(code: u16) -> Value {
    let reason = http::StatusCode::from_u16(code).unwrap().canonical_reason();
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

fn refusal(code: u16) -> Response {
    (http::StatusCode::from_u16(code).unwrap(), axum::Json(status(code))).into_response()
}

fn key(object: &Value) -> Key {
    (text(&object["metadata"]["namespace"]).to_owned(), text(&object["metadata"]["name"]).to_owned())
}

impl Kind {
    fn broadcast(&mut self, line: &str) {
        self.watches.retain(|watch| watch.send(line.to_owned()).is_ok());
    }
}

impl Cluster {
    fn kind(&mut self, api_version: &str, name: &str) -> &mut Kind {
        let new = Kind { api_version: api_version.to_owned(), name: name.to_owned(), ..Kind::default() };
        self.kinds.entry(format!("{}/{}", version_path(api_version), plural(name))).or_insert(new)
    }

    fn put(&mut self, object: &Value) {
        let kind = self.kind(text(&object["apiVersion"]), text(&object["kind"]));
        let (change, uid) = match kind.objects.get(&key(object)) {
            Some(old) => ("MODIFIED", old["metadata"]["uid"].clone()),
            None => ("ADDED", json!(format!("{:032x}", fastrand::u128(..)))),
        };
        self.record(change, objects::merged(json!({"metadata": {"uid": uid}}), object.clone()));
    }

    fn record(&mut self, change: &str, mut object: Value) {
        self.version += 1;
        let version = self.version;
        let kind = self.kind(text(&object["apiVersion"]), text(&object["kind"]));
        if change == "DELETED" {
            object = kind.objects.remove(&key(&object)).expect("an object to remove");
        }
        object["metadata"]["resourceVersion"] = json!(version.to_string());
        let line = format!("{}\n", json!({"type": change, "object": object}));
        if change != "DELETED" {
            kind.objects.insert(key(&object), object);
        }
        kind.broadcast(&line);
        kind.events.push((version, line));
    }

    fn serve(&mut self, request: &Request) -> Option<Response> {
        if let Some(document) = self.discovery(&request.path) {
            return Some(axum::Json(document).into_response());
        }
        let (path, namespace, name) = split_path(&request.path);
        let kind = self.kinds.get_mut(&path)?;
        if let Some(name) = name {
            let object = kind.objects.get(&(namespace.unwrap_or_default().to_owned(), name.to_owned()))?;
            return Some(axum::Json(object).into_response());
        }
        let number = |parameter: &str| request.query.get(parameter).and_then(|value| value.parse::<u64>().ok());
        if request.is_watch() {
            return Some(watch(kind, number("resourceVersion").unwrap_or(self.version), self.compacted));
        }

        let wanted = request.query.get("fieldSelector").and_then(|selector| selector.strip_prefix("metadata.name="));
        let selected = |key: &Key| namespace.is_none_or(|n| n == key.0) && wanted.is_none_or(|n| n == key.1);
        let all: Vec<_> = kind.objects.iter().filter(|(key, _)| selected(key)).map(|(_, object)| object).collect();
        let start = (number("continue").unwrap_or(0) as usize).min(all.len());
        let end = number("limit").map_or(all.len(), |limit| all.len().min(start + limit as usize));
        let next = if end < all.len() { end.to_string() } else { String::new() };
        let list = json!({
            "apiVersion": kind.api_version,
            "kind": format!("{}List", kind.name),
            "metadata": {"resourceVersion": self.version.to_string(), "continue": next},
            "items": all[start..end],
        });
        Some(axum::Json(list).into_response())
    }

    fn discovery(&self, path: &str) -> Option<Value> {
        let group = |name: &str| {
            let versions = self.kinds.values().filter_map(|kind| {
                let version = kind.api_version.strip_prefix(name)?.strip_prefix('/')?;
                Some(json!({"groupVersion": kind.api_version, "version": version}))
            });
            let mut versions: Vec<_> = versions.collect();
            versions.dedup();
            Some(json!({"name": name, "preferredVersion": versions.first()?, "versions": versions}))
        };
        if path == "/apis" {
            let mut names: Vec<_> =
                self.kinds.values().filter_map(|k| Some(k.api_version.split_once('/')?.0)).collect();
            names.dedup();
            return Some(json!({"kind": "APIGroupList", "groups": names.into_iter().map(group).collect::<Vec<_>>()}));
        }
        let in_version = self.kinds.values().filter(|kind| version_path(&kind.api_version) == path);
        let resources: Vec<_> = in_version
            .map(|kind| json!({"name": plural(&kind.name), "kind": kind.name, "verbs": ["get", "list", "watch"]}))
            .collect();
        if resources.is_empty() {
            return group(path.strip_prefix("/apis/")?);
        }
        Some(json!({"kind": "APIResourceList", "resources": resources}))
    }
}

/// Splits a path into that of the cluster-wide collection, a namespace and a name.
fn split_path(path: &str) -> (String, Option<&str>, Option<&str>) {
    let parts: Vec<&str> = path.split('/').collect();
    let (root, rest) = parts.split_at(parts.len().min(if path.starts_with("/apis/") { 4 } else { 3 }));
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
        _ => (None, rest),
    };
    (format!("{}/{}", root.join("/"), rest.first().unwrap_or(&"")), namespace, rest.get(1).copied())
}

fn watch(kind: &mut Kind, since: u64, compacted: u64) -> Response {
    if since < compacted {
        return format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into_response();
    }
    let (sender, mut receiver) = mpsc::unbounded_channel();
    for (_, line) in kind.events.iter().filter(|(version, _)| *version > since) {
        sender.send(line.clone()).unwrap();
    }
    kind.watches.push(sender);
    let lines = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx).map(|line| line.map(Ok::<_, Infallible>)));
    Body::from_stream(lines).into_response()
}
