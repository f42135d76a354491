//! Hashes of a pod template, by which `check` tells whether a manifest restarts pods. Nothing else is kept of images,
//! env values and commands, and no hash is ever stored or written to a snapshot.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::Value;

use super::wire::Image;
use crate::engine::model::TemplateDigest;

/// Fields that are compared in the model, or that a stored template has and its manifest lacks.
const LEFT_OUT: [&str; 4] = ["resources", "serviceAccount", "creationTimestamp", "kubectl.kubernetes.io/restartedAt"];

#[derive(Deserialize)]
struct Controller {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    template: Value,
}

pub fn of_controller(json: &[u8]) -> Option<TemplateDigest> {
    let template = serde_json::from_slice::<Controller>(json).ok()?.spec.template;
    let lists = ["initContainers", "containers"].map(|list| template["spec"][list].as_array());
    // A snapshot has no image, or only the word that marks it as for Windows.
    let image = |container: &'_ Value| {
        let image = container["image"].as_str().filter(|image| !Image::WINDOWS_WORDS.contains(image))?;
        Some(hash(image))
    };
    let images: Option<Vec<u64>> = lists.into_iter().flatten().flatten().map(image).collect();
    Some(TemplateDigest { images: images.map(hash), whole: digest(&template).unwrap_or(0) })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `None` for a value that says nothing. The order of an object's fields does not count.
fn digest(value: &Value) -> Option<u64> {
    match value {
        Value::Null => None,
        Value::Bool(_) | Value::Number(_) => Some(hash(value.to_string())),
        Value::String(text) => (!text.is_empty()).then(|| hash(text)),
        Value::Array(items) => (!items.is_empty()).then(|| hash(items.iter().map(digest).collect::<Vec<_>>())),
        Value::Object(fields) => {
            let written =
                fields.iter().filter(|(name, it)| !LEFT_OUT.contains(&name.as_str()) && !is_default(name, it, value));
            written.filter_map(|(name, field)| Some(hash((name, digest(field)?)))).reduce(u64::wrapping_add)
        }
    }
}

/// Whether the API server fills this value in, or drops it. A default that is missing here only makes `check` say that
/// pods may restart when they do not.
fn is_default(field: &str, value: &Value, parent: &Value) -> bool {
    match field {
        "apiVersion" => value == "v1",
        "defaultMode" => value == 0o644,
        "divisor" => value == "0",
        "dnsPolicy" => value == "ClusterFirst",
        "expirationSeconds" => value == 3600,
        "failureThreshold" => value == 3,
        "hostIPC" | "hostNetwork" | "hostPID" | "readOnly" | "stdin" | "tty" => value == false,
        "imagePullPolicy" => value == default_pull_policy(parent["image"].as_str().unwrap_or_default()),
        "initialDelaySeconds" => value == 0,
        "path" => value == "/" && parent.get("port").is_some(),
        "periodSeconds" => value == 10,
        "protocol" => value == "TCP",
        "restartPolicy" => value == "Always" && parent.get("containers").is_some(),
        "schedulerName" => value == "default-scheduler",
        "scheme" => value == "HTTP",
        "successThreshold" | "timeoutSeconds" => value == 1,
        "terminationGracePeriodSeconds" => value == 30,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        "volumeMode" => value == "Filesystem",
        _ => false,
    }
}

fn default_pull_policy(image: &str) -> &'static str {
    let name = image.rsplit('/').next().unwrap_or_default();
    let tagged = name.split('@').next().unwrap_or_default();
    if tagged.ends_with(":latest") || !name.contains(':') { "Always" } else { "IfNotPresent" }
}
