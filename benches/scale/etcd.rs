//! Writes objects straight into etcd, which takes seconds where the API server takes many minutes.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::support::{Http, text};

/// etcd takes 128 operations, and 1.5 MiB, in one transaction.
const MAX_PUTS: usize = 120;
const MAX_BYTES: usize = 1 << 20;

pub struct Writer {
    http: Http,
    url: String,
    puts: Vec<String>,
    bytes: usize,
}

impl Writer {
    pub fn new(etcd_url: &str) -> Self {
        Self { http: Http::plain(), url: format!("{etcd_url}/v3/kv/txn"), puts: Vec::new(), bytes: 0 }
    }

    pub fn put(&mut self, object: &Value) {
        let folder = match text(&object["kind"]) {
            "Node" => "minions".to_owned(),
            "StorageClass" => "storageclasses".to_owned(),
            kind => format!("{}s", kind.to_lowercase()),
        };
        let parts = ["/registry", &folder, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"])];
        let key = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        let value = object.to_string();
        self.bytes += value.len();
        self.puts.push(
            json!({"requestPut": {"key": ByteString(key.into()), "value": ByteString(value.into())}}).to_string(),
        );
        if self.puts.len() == MAX_PUTS || self.bytes > MAX_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let body = format!("{{\"success\": [{}]}}", std::mem::take(&mut self.puts).join(","));
        self.bytes = 0;
        self.http.send("POST", &self.url, &[], &body).success();
    }
}
