//! The one conversion from Kubernetes' JSON to the model, shared by every source.

mod admission;
mod autoscalers;
mod controller;
mod devices;
mod event;
mod feeds;
mod managers;
mod meta;
mod node;
mod pdb;
mod pod;
mod pod_spec;
pub mod protobuf;
mod queues;
mod security;
mod storage;
mod template_digest;
mod unknown_fields;
mod webhook;
mod wire;

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

pub use feeds::{Feed, feeds};

use self::wire::Wire;
use crate::engine::model::{Change, FieldPath, Key, Kind, Object, Resource, Text, kind_info, subject_kind, with_kinds};
use crate::engine::settings::{Adapter, Settings};

type Decoded = Result<(Key, Option<Object>), String>;

/// How one of the kinds that need no adapter is decoded, and cut down for a snapshot.
struct Form {
    decode: fn(&Decoder, &Text, &[u8]) -> Decoded,
    prune: fn(&[u8]) -> Option<Value>,
}

macro_rules! forms {
    ($($kind:ident: $info:expr => $module:ident::$wire:ident,)*) => {
        fn form(kind: &str) -> Option<Form> {
            Some(match Kind::of(kind)? {
                $(Kind::$kind => Form { decode: Decoder::typed::<$module::$wire>, prune: prune::<$module::$wire> },)*
            })
        }
    };
}
with_kinds!(forms);

fn prune<W: Wire>(json: &[u8]) -> Option<Value> {
    serde_json::to_value(serde_json::from_slice::<W>(json).ok()?).ok()
}

#[derive(Clone, Debug)]
pub struct Decoder {
    settings: Arc<Settings>,
    /// Set for manifests: the namespace of those that name none.
    manifest_namespace: Option<Text>,
}

impl Decoder {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, manifest_namespace: None }
    }

    /// A decoder of objects that are not applied yet, which also takes the `manifestsOnly` adapters.
    pub fn for_manifests(settings: Arc<Settings>, namespace: &str) -> Self {
        Self { settings, manifest_namespace: Some(namespace.into()) }
    }

    /// An object's own kind as a subject writes it; `None` when it names none.
    pub fn kind_of(json: &[u8]) -> Option<Text> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head<'a> {
            #[serde(borrow, default)]
            api_version: Cow<'a, str>,
            #[serde(borrow)]
            kind: Cow<'a, str>,
        }
        let head: Head = serde_json::from_slice(json).ok()?;
        Some(subject_kind(&head.api_version, &head.kind))
    }

    /// What one object of this kind does to the cluster; `None` for an object that Bayplan does not read.
    /// An object that does not bear on placement, such as a finished pod, gives `Delete`.
    pub fn decode(&self, kind: &Text, json: &[u8]) -> Option<Change> {
        let decoded = match form(kind) {
            Some(form) => (form.decode)(self, kind, json),
            None => self.adapted(kind, json)?,
        };
        Some(match decoded {
            Ok((key, Some(object))) => Change::Apply(key, object),
            Ok((key, None)) => Change::Delete(key),
            Err(cause) => Change::Unreadable(self.key_of(kind, json), cause.into()),
        })
    }

    /// An object's key, whatever the state of the rest of it.
    pub fn key_of(&self, kind: &Text, json: &[u8]) -> Key {
        let named: wire::Named = serde_json::from_slice(json).unwrap_or_default();
        let wire::Name { name, generate_name, namespace } = named.metadata;
        self.key(kind, &wire::Metadata { name, generate_name, namespace, ..Default::default() })
    }

    /// An object with only the fields that Bayplan reads, and without `apiVersion` and `kind`; it decodes to
    /// the same thing, but for a `TemplateDigest`. `None` when it does not bear on placement or cannot be read.
    pub fn prune(&self, kind: &Text, json: &[u8]) -> Option<Value> {
        let Change::Apply(_, object) = self.decode(kind, json)? else { return None };
        let Object::Resource(resource) = object else { return (form(kind)?.prune)(json) };
        let mut pruned = resource.body.clone();
        let wire::Custom { metadata } = serde_json::from_slice(json).ok()?;
        FieldPath::of(&["metadata"]).set(&mut pruned, serde_json::to_value(metadata).ok()?);
        Some(pruned)
    }

    fn key(&self, kind: &Text, metadata: &wire::Metadata) -> Key {
        let namespaced = match kind_info(kind) {
            Some(info) => info.namespaced,
            None if !metadata.namespace.is_empty() => true,
            // Only a manifest can be namespaced and not say so.
            None => self.manifest_namespace.is_some() && !self.adapters(kind).any(|adapter| adapter.cluster_scoped),
        };
        let namespace = metadata.namespace.non_empty().or_else(|| self.manifest_namespace.clone());
        Key {
            kind: kind.clone(),
            namespace: if namespaced { namespace.unwrap_or_else(|| "default".into()) } else { Text::default() },
            name: metadata.name.non_empty().unwrap_or_else(|| metadata.generate_name.clone()),
        }
    }

    fn adapters<'a>(&'a self, kind: &'a Text) -> impl Iterator<Item = &'a Arc<Adapter>> {
        self.settings
            .adapters()
            .filter(move |adapter| kind.starts_with(&*adapter.kind) && adapter.subject_kind() == *kind)
    }

    fn typed<W: Wire>(&self, kind: &Text, json: &[u8]) -> Decoded {
        let wire: W = serde_json::from_slice(json).map_err(cause)?;
        let key = self.key(kind, wire.metadata());
        if key.name.is_empty() {
            return Err("it has no name".to_owned());
        }
        let object = wire.convert(&key, json)?;
        Ok((key, object))
    }

    fn adapted(&self, kind: &Text, json: &[u8]) -> Option<Decoded> {
        self.adapters(kind).next()?;
        let key = self.key_of(kind, json);
        let adapter =
            self.settings.adapter_for(&key).filter(|a| !a.manifests_only || self.manifest_namespace.is_some())?;
        match resource(adapter, &key, json) {
            // Any ConfigMap may have a key of that name, holding anything.
            Err(_) if adapter.manifests_only => None,
            read => Some(read.map(|resource| (key, Some(Object::Resource(resource.into()))))),
        }
    }
}

fn resource(adapter: &Adapter, key: &Key, json: &[u8]) -> Result<Resource, String> {
    let mut whole: Value = serde_json::from_slice(json).map_err(cause)?;
    let wire::Custom { metadata } = wire::Custom::deserialize(&whole).map_err(cause)?;
    for path in &adapter.embedded {
        if let Some(Value::String(text)) = path.get(&whole) {
            let inner = serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false });
            let mut inner = inner.map_err(|error| format!("{path} is not valid YAML or JSON: {error}"))?;
            quote_scalars(adapter, &mut inner, false);
            path.set(&mut whole, inner);
        }
    }
    let mut body = json!({});
    for path in adapter.paths() {
        path.copy(&whole, &mut body);
    }
    drop_condition_times(&mut body);
    adapter.check_shapes(&body)?;
    Ok(Resource { meta: meta::meta(key, &metadata, managers::of_resource(adapter, json)), body })
}

fn quote_scalars(adapter: &Adapter, value: &mut Value, is_text: bool) {
    match value {
        Value::Bool(_) | Value::Number(_) if is_text => *value = value.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| quote_scalars(adapter, item, is_text)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, inner)| quote_scalars(adapter, inner, is_text || adapter.quotes(name)));
        }
        _ => {}
    }
}

/// Some operators stamp their conditions on every pass, which is no change.
fn drop_condition_times(body: &mut Value) {
    let conditions = body.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten().filter_map(Value::as_object_mut) {
        condition.retain(|field, _| !field.ends_with("Time") || field == "lastTransitionTime");
    }
}

/// serde's message without its position, which is within one object and would mislead.
fn cause(error: serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned()
}
