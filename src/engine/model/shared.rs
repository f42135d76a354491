//! Interning: equal strings and equal values are held once, and freed when nothing uses them.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use arcstr::ArcStr;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A pointer that counts its copies.
pub trait Counted: Clone + Eq + Hash + Deref<Target: Eq + Hash> + Borrow<Self::Target> {
    fn is_only_copy(&self) -> bool;
}

impl<T: Eq + Hash> Counted for Arc<T> {
    fn is_only_copy(&self) -> bool {
        Self::strong_count(self) == 1
    }
}

impl Counted for ArcStr {
    fn is_only_copy(&self) -> bool {
        Self::strong_count(self) == Some(1)
    }
}

pub struct Interner<P>(Mutex<Entries<P>>);

struct Entries<P> {
    values: HashSet<P, FxBuildHasher>,
    sweep_at: usize,
}

const FIRST_SWEEP: usize = 1024;

impl<P: Counted> Interner<P> {
    pub const fn new() -> Self {
        Self(Mutex::new(Entries { values: HashSet::with_hasher(FxBuildHasher), sweep_at: FIRST_SWEEP }))
    }

    fn intern<'a>(&self, value: &'a P::Target, copy: impl FnOnce(&'a P::Target) -> P) -> P {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = entries.values.get::<P::Target>(value) {
            return known.clone();
        }
        // Sweeping only after proportional growth keeps the cost per insert constant.
        if entries.values.len() >= entries.sweep_at {
            entries.values.retain(|held| !held.is_only_copy());
            entries.sweep_at = entries.values.len() + entries.values.len() / 4 + FIRST_SWEEP;
        }
        let value = copy(value);
        entries.values.insert(value.clone());
        value
    }
}

/// An interned string, one word wide.
#[derive(Clone, Eq)]
pub struct Text(ArcStr);

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same for equal texts while one of them is held, and quicker to hash than the text.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// `None` for the empty string, which Kubernetes uses for "not set".
    pub fn non_empty(&self) -> Option<Self> {
        (!self.is_empty()).then(|| self.clone())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        static INTERNER: Interner<ArcStr> = Interner::new();
        if text.is_empty() { Self::default() } else { Self(INTERNER.intern(text, ArcStr::from)) }
    }
}

impl From<&Self> for Text {
    fn from(text: &Self) -> Self {
        text.clone()
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Default for Text {
    fn default() -> Self {
        // A static's copies are not counted, so threads do not contend for it.
        static EMPTY: ArcStr = ArcStr::new();
        Self(EMPTY.clone())
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text {
    #[inline]
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ArcStr::ptr_eq(&self.0, &other.0)
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        &*self.0 == other
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        &*self.0 == *other
    }
}

impl Hash for Text {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, text: &str) -> Result<Text, E> {
                Ok(text.into())
            }

            // The API server stores a null string as "".
            fn visit_unit<E>(self) -> Result<Text, E> {
                Ok(Text::default())
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

pub trait Interned: Clone + Eq + Hash + 'static {
    fn interner() -> &'static Interner<Arc<Self>>;
}

macro_rules! interned {
    ($($ty:ty),*) => {$(
        impl $crate::engine::model::Interned for $ty {
            fn interner() -> &'static $crate::engine::model::Interner<std::sync::Arc<Self>> {
                static INTERNER: $crate::engine::model::Interner<std::sync::Arc<$ty>> = $crate::engine::model::Interner::new();
                &INTERNER
            }
        }
    )*};
}
pub(crate) use interned;

/// An interned value: it compares and hashes by address.
#[derive(Debug)]
pub struct Shared<T>(Arc<T>);

impl<T: Interned> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        // A copy's vectors have no spare capacity.
        Self(T::interner().intern(&value, |value| value.clone().into()))
    }
}

impl<T> Shared<T> {
    pub fn into_arc(self) -> Arc<T> {
        self.0
    }
}

impl<T: Interned + Default> Default for Shared<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> PartialEq for Shared<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de, T: Interned + Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_shares_what_is_held_and_frees_the_rest() {
        let interner: Interner<ArcStr> = Interner::new();
        let intern = |text: &str| interner.intern(text, ArcStr::from);
        let kept = intern("kept");
        for number in 0..50_000 {
            intern(&number.to_string());
        }
        assert!(ArcStr::ptr_eq(&kept, &intern("kept")));
        assert!(interner.0.lock().unwrap().values.len() < 2 * FIRST_SWEEP);
    }
}
