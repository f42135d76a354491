//! The user's pools, policies, ignore rules, adapters and receivers, validated.

mod adapter;
mod policy;
mod receiver;
mod units;
mod url;

use std::sync::Arc;

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, de};

pub use adapter::{Adapter, NodeRules, NodeTest, PlacementFields, Provides, Role, StageRule, Test};
pub use policy::{Assumption, Ignore, Policy, glob};
pub use receiver::{Channel, Receiver};
pub use url::Url;

use crate::engine::model::{Key, Labels, Resources, Taint, Text, label, or_default, quantity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    #[serde(deserialize_with = "or_default")]
    pub pools: Pools,
    #[serde(deserialize_with = "policy::distinct")]
    pub policies: Vec<Policy>,
    #[serde(deserialize_with = "or_default")]
    pub ignore: Vec<Ignore>,
    #[serde(deserialize_with = "or_default")]
    pub assume: Vec<Assumption>,
    #[serde(with = "units::duration")]
    pub grace_period: SignedDuration,
    #[serde(deserialize_with = "or_default")]
    pub operands: Operands,
    #[serde(deserialize_with = "or_default")]
    pub history: History,
    #[serde(deserialize_with = "receiver::distinct")]
    pub notify: Vec<Receiver>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pools {
    #[serde(deserialize_with = "label_keys")]
    pub labels: Vec<Text>,
    #[serde(deserialize_with = "or_default")]
    pub declared: Vec<DeclaredPool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredPool {
    pub name: Text,
    #[serde(default, deserialize_with = "labels")]
    pub labels: Labels,
    #[serde(default, deserialize_with = "taints")]
    pub taints: Vec<Taint>,
    /// A new node's allocatable resources.
    #[serde(default, deserialize_with = "resources")]
    pub size: Resources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Operands {
    #[serde(with = "units::duration")]
    pub stall_after: SignedDuration,
    #[serde(deserialize_with = "or_default")]
    pub adapters: Vec<Arc<Adapter>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct History {
    #[serde(with = "units::duration")]
    pub retention: SignedDuration,
    /// In bytes.
    #[serde(deserialize_with = "units::size")]
    pub max_size: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            pools: Pools::default(),
            policies: Vec::new(),
            ignore: Vec::new(),
            assume: Vec::new(),
            grace_period: SignedDuration::from_mins(2),
            operands: Operands::default(),
            history: History::default(),
            notify: Vec::new(),
        }
    }
}

impl Default for Operands {
    fn default() -> Self {
        Self { stall_after: SignedDuration::from_mins(10), adapters: Vec::new() }
    }
}

impl Default for History {
    fn default() -> Self {
        Self { retention: SignedDuration::from_hours(400 * 24), max_size: 4 << 30 }
    }
}

fn resources<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
    let written: std::collections::BTreeMap<Text, serde_json::Value> = or_default(deserializer)?;
    let read = |(name, amount): (Text, serde_json::Value)| {
        let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        let amount = quantity::parse(&name, &text).filter(|amount| *amount >= 0);
        Ok((name.clone(), amount.ok_or_else(|| de::Error::custom(format!("{name}: {text} is not a quantity")))?))
    };
    written.into_iter().map(read).collect()
}

impl Settings {
    /// Reads a settings file's text. The error names the line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let options = serde_saphyr::options! { with_snippet: false };
        let settings: Option<Self> = serde_saphyr::from_str_with_options(text, options).map_err(|e| e.to_string())?;
        Ok(settings.unwrap_or_default())
    }

    /// The user's adapters, then the built-in ones.
    pub fn adapters(&self) -> impl Iterator<Item = &Arc<Adapter>> {
        self.operands.adapters.iter().chain(adapter::built_in())
    }

    /// The first adapter that takes an object of this kind and name.
    pub fn adapter_for(&self, key: &Key) -> Option<&Arc<Adapter>> {
        self.adapters().find(|adapter| adapter.takes(key))
    }
}

fn legal_key<E: de::Error>(key: &str) -> Result<(), E> {
    label::check_key(key).map_err(|why| E::custom(format!("{key:?} is not a legal label key: {why}")))
}

fn label_keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Text>, D::Error> {
    let keys: Vec<Text> = or_default(deserializer)?;
    keys.iter().try_for_each(|key| legal_key(key))?;
    Ok(keys)
}

fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    let written: std::collections::BTreeMap<String, serde_json::Value> = or_default(deserializer)?;
    let read = |(key, value): (String, serde_json::Value)| {
        legal_key(&key)?;
        let text =
            value.as_str().ok_or_else(|| format!("the value of {key} is {value}, not a string: put it in quotes"));
        let text = text.map_err(de::Error::custom)?;
        label::check_value(text)
            .map_err(|why| de::Error::custom(format!("{text:?} is not a legal label value: {why}")))?;
        Ok((key.into(), text.into()))
    };
    written.into_iter().map(read).collect()
}

fn taints<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Taint>, D::Error> {
    #[derive(Deserialize)]
    enum Effect {
        NoSchedule,
        PreferNoSchedule,
        NoExecute,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        key: Text,
        #[serde(default)]
        value: Text,
        effect: Effect,
    }
    let read = |Strict { key, value, effect }| {
        let effect = match effect {
            Effect::NoSchedule => "NoSchedule",
            Effect::PreferNoSchedule => "PreferNoSchedule",
            Effect::NoExecute => "NoExecute",
        };
        legal_key(&key).map(|()| Taint::new(&key, &value, effect))
    };
    or_default::<D, Vec<Strict>>(deserializer)?.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests;
