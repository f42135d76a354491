//! Notes the names of the fields that Bayplan has never heard of. Their values are dropped, in snapshots too.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::meta::as_name;
use crate::engine::model::Text;
use crate::engine::model::form::FieldName;

/// More than this say nothing new, and an object could have any number.
const MAX_NOTED: usize = 8;

pub trait KnownFields {
    const KNOWN: &[&str];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WithUnknown<T> {
    pub known: T,
    pub unknown: Vec<Text>,
}

impl<T> Deref for WithUnknown<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.known
    }
}

impl<T> DerefMut for WithUnknown<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.known
    }
}

impl<T: Serialize> Serialize for WithUnknown<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            unknown: BTreeMap<&'a Text, BTreeMap<(), ()>>,
            #[serde(flatten)]
            known: &'a T,
        }
        let unknown = self.unknown.iter().map(|name| (name, BTreeMap::new())).collect();
        Both { unknown, known: &self.known }.serialize(serializer)
    }
}

// `#[serde(flatten)]` would do this by buffering every value, which is too slow for pods.
impl<'de, T: Deserialize<'de> + KnownFields> Deserialize<'de> for WithUnknown<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(NotingVisitor(PhantomData))
    }
}

struct NotingVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + KnownFields> Visitor<'de> for NotingVisitor<T> {
    type Value = WithUnknown<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let mut unknown = Vec::new();
        let noting = NotingMap { map, known: T::KNOWN, unknown: &mut unknown };
        let known = T::deserialize(MapAccessDeserializer::new(noting))?;
        unknown.sort();
        Ok(WithUnknown { known, unknown })
    }
}

struct NotingMap<'a, A> {
    map: A,
    known: &'static [&'static str],
    unknown: &'a mut Vec<Text>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for NotingMap<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        let Some(FieldName(name)) = self.map.next_key()? else { return Ok(None) };
        if !self.known.contains(&&*name) && self.unknown.len() < MAX_NOTED {
            self.unknown.push(as_name(&name));
        }
        seed.deserialize(StrDeserializer::new(&name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
