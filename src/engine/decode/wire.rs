//! What the JSON forms of all kinds share. A form has only the fields that Bayplan reads, and a snapshot exactly those.

use std::borrow::Cow;

use std::fmt;

use jiff::Timestamp;
use serde::de::{self, DeserializeOwned, IgnoredAny, MapAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::engine::model::{
    Amount, Key, Labels, Object, PluginPath, Resources, Term, Text, TextMap, kubernetes_form, provider, quantity,
};

pub type Quantities = TextMap<Quantity>;

/// `None` when the object does not bear on placement, such as a finished pod.
pub type Converted = Result<Option<Object>, String>;

/// A kind's JSON form.
pub trait Wire: DeserializeOwned + Serialize {
    fn metadata(&self) -> &Metadata;

    fn convert(self, key: &Key, json: &[u8]) -> Converted;
}

macro_rules! wire {
    ($ty:ident => $convert:expr) => {
        impl super::wire::Wire for $ty {
            fn metadata(&self) -> &super::wire::Metadata {
                &self.metadata
            }

            fn convert(self, key: &crate::engine::model::Key, json: &[u8]) -> super::wire::Converted {
                let convert: fn(Self, &crate::engine::model::Key, &[u8]) -> super::wire::Converted = $convert;
                convert(self, key, json)
            }
        }
    };
}
pub(super) use wire;

kubernetes_form! {
    pub struct Name { name: Text, generate_name: Text, namespace: Text }
    pub struct Named { metadata: Name }
    pub struct Custom { metadata: Metadata }
    pub struct Metadata {
        name: Text,
        generate_name: Text,
        namespace: Text,
        uid: String,
        generation: i64,
        labels: Labels,
        annotations: Annotations,
        owner_references: Vec<OwnerReference>,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
        finalizers: Vec<Text>,
    }
    pub struct OwnerReference { api_version: Text, kind: Text, name: Text, controller: bool }
    pub struct Condition {
        r#type: Text, status: Text, reason: Text, message: String, last_transition_time: Option<Timestamp>,
    }

    pub struct ShortCondition { r#type: Text, status: Text }
    pub struct Reference { api_version: Text, kind: Text, namespace: Text, name: Text, uid: Text }
    pub struct NodeSelector { node_selector_terms: Vec<Term> }
    pub struct ResourceRequirements { requests: Quantities, limits: Quantities }
}

impl ShortCondition {
    pub fn denies_ready(&self) -> bool {
        self.r#type == "Ready" && self.status != "True"
    }
}

/// A later entry for the same resource wins.
pub fn resources<'a>(written: impl IntoIterator<Item = (&'a Text, &'a Quantity)>) -> Result<Resources, String> {
    let read = |(name, Quantity(text)): (&Text, &Quantity)| {
        Ok((name.clone(), quantity::parse(name, text).ok_or_else(|| format!("{name}: {text:?} is not a quantity"))?))
    };
    written.into_iter().map(read).collect()
}

/// Reads `a=1,b=2`.
pub fn pairs(text: &str) -> impl Iterator<Item = (Text, Text)> {
    text.split(',').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.trim().into(), value.trim().into()))
}

/// Implements `Deserialize` for a type that is made from any scalar's text.
macro_rules! from_scalar {
    ($name:ident, $expecting:literal, $make:expr) => {
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Visitor;
                impl de::Visitor<'_> for Visitor {
                    type Value = $name;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expecting)
                    }

                    fn visit_str<E>(self, text: &str) -> Result<$name, E> {
                        Ok($name($make(text)))
                    }

                    fn visit_u64<E: de::Error>(self, number: u64) -> Result<$name, E> {
                        self.visit_str(&number.to_string())
                    }

                    fn visit_f64<E: de::Error>(self, number: f64) -> Result<$name, E> {
                        self.visit_str(&number.to_string())
                    }

                    fn visit_unit<E: de::Error>(self) -> Result<$name, E> {
                        self.visit_str("0")
                    }
                }
                deserializer.deserialize_any(Visitor)
            }
        }
    };
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Quantity(pub Text);

from_scalar!(Quantity, "a quantity", Text::from);

/// A count such as `1`, or a share such as `25%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntOrPercent(pub Amount);

impl<'de> Deserialize<'de> for IntOrPercent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Quantity(text) = Quantity::deserialize(deserializer)?;
        let read =
            text.strip_suffix('%').map_or_else(|| text.parse().map(Amount::Count), |n| n.parse().map(Amount::Percent));
        read.map(Self).map_err(|_| de::Error::custom(format!("{text:?} is neither a count nor a percentage")))
    }
}

impl Serialize for IntOrPercent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Amount::Count(count) => serializer.serialize_u32(count),
            share => serializer.collect_str(&share),
        }
    }
}

/// Of an image's name, only the word that marks it as a Windows image.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Image(pub Option<&'static str>);

impl Image {
    pub const WINDOWS_WORDS: [&str; 4] = ["windows", "nanoserver", "servercore", "ltsc20"];
}

from_scalar!(Image, "an image name", |name: &str| {
    Image::WINDOWS_WORDS.into_iter().find(|word| name.contains(word))
});

/// A hostPath, kept only if node plugins mount it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PluginHostPath(pub Text);

from_scalar!(PluginHostPath, "a path", |path: &str| PluginPath::of(path).map(|_| Text::from(path)).unwrap_or_default());

/// Of a node condition's message, only the phrase that blames the network plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct NetworkMessage(pub Option<&'static str>);

from_scalar!(NetworkMessage, "a message", |message: &str| {
    ["NetworkPluginNotReady", "NetworkReady=false"].into_iter().find(|phrase| message.contains(phrase))
});

/// Of a container's message, which can hold its output, only the phrase that blames the platform.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PlatformMessage(pub Option<&'static str>);

from_scalar!(PlatformMessage, "a message", |message: &str| {
    let phrases = [
        "no match for platform",
        "no matching manifest for",
        "no image found in manifest list for",
        "no image found in image index for",
        "exec format error",
        "cannot be used on this platform",
        "container operating system does not match the host",
    ];
    let message = message.to_lowercase();
    phrases.into_iter().find(|phrase| message.contains(phrase))
});

pub mod annotation {
    use crate::engine::model::{Namespace, provider};

    macro_rules! kept {
        ($($name:ident = $key:expr;)*) => {
            $(pub const $name: &str = $key;)*

            pub fn is_kept(key: &str) -> bool {
                [$($name),*].contains(&key)
                    || key.starts_with(CAPACITY)
                    || GROUP_MAX_SIZES.contains(&key)
                    || provider::EVICTION_ANNOTATIONS.contains(&key)
            }
        };
    }

    kept! {
        MIRROR = "kubernetes.io/config.mirror";
        CONFIG_SOURCE = "kubernetes.io/config.source";
        HELM_RELEASE = "meta.helm.sh/release-name";
        HELM_NAMESPACE = "meta.helm.sh/release-namespace";
        ARGO_TRACKING = "argocd.argoproj.io/tracking-id";
        REVISION = "deployment.kubernetes.io/revision";
        TEMPLATE_GENERATION = "deprecated.daemonset.template.generation";
        NODE_SELECTOR = Namespace::NODE_SELECTOR;
        OPENSHIFT_NODE_SELECTOR = Namespace::OPENSHIFT_NODE_SELECTOR;
        DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations";
        BIND_COMPLETED = "pv.kubernetes.io/bind-completed";
        SELECTED_NODE = "volume.kubernetes.io/selected-node";
        BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class";
        DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class";
        OKE_POOL = "oci.oraclecloud.com/node-pool-id";
        CLUSTER_API_OWNER_KIND = "cluster.x-k8s.io/owner-kind";
        CLUSTER_API_OWNER = "cluster.x-k8s.io/owner-name";
        OPENSHIFT_MACHINE = "machine.openshift.io/machine";
        OPENSHIFT_UID_RANGE = "openshift.io/sa.scc.uid-range";
        DEPLOYMENT_CONFIG_REVISION = "openshift.io/deployment-config.latest-version";
        VOLCANO_GROUP = "scheduling.k8s.io/group-name";
        KAI_GROUP = "pod-group-name";
        MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins";
    }

    /// The prefix under which Cluster API describes the nodes of an empty group.
    pub const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";
    pub const GROUP_MAX_SIZES: [&str; 2] = [
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
        "machine.openshift.io/cluster-api-autoscaler-node-group-max-size",
    ];
}

/// Only the annotations above: others, such as the last applied configuration, can hold env values.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Annotations(pub Labels);

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Annotations;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of annotations")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Annotations, A::Error> {
                let mut kept = Labels::new();
                while let Some(key) = map.next_key::<Cow<str>>()? {
                    if annotation::is_kept(&key) {
                        kept.insert(Text::from(&*key), map.next_value()?);
                    } else {
                        map.next_value::<IgnoredAny>()?;
                    }
                }
                Ok(Annotations(kept))
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

impl Metadata {
    pub fn eviction_annotations(&self) -> Labels {
        let kept = self.annotations.0.iter().filter(|(key, _)| provider::EVICTION_ANNOTATIONS.contains(&key.as_str()));
        kept.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn annotation(&self, key: &str) -> Option<&Text> {
        self.annotations.0.get(key)
    }
}
