//! A map with interned keys, for labels and resources. A cluster has some hundred thousand of them, most with two or
//! three entries, so a B-tree's node would be nearly empty. A key is found by its address, without reading any text.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Text;

/// Up to this many entries, comparing every address is quicker than a binary search of the texts.
const MAX_SCANNED: usize = 48;

/// In order of key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextMap<V>(Vec<(Text, V)>);

pub trait TextKey {
    fn position_in<V>(&self, map: &TextMap<V>) -> Option<usize>;
}

impl TextKey for str {
    fn position_in<V>(&self, map: &TextMap<V>) -> Option<usize> {
        map.search(self).ok()
    }
}

impl TextKey for Text {
    fn position_in<V>(&self, map: &TextMap<V>) -> Option<usize> {
        if map.len() > MAX_SCANNED { map.search(self).ok() } else { map.keys().position(|key| key == self) }
    }
}

impl<V> TextMap<V> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| known.as_str().cmp(key))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_key_value(&self, key: &(impl TextKey + ?Sized)) -> Option<(&Text, &V)> {
        key.position_in(self).map(|at| (&self.0[at].0, &self.0[at].1))
    }

    pub fn get(&self, key: &(impl TextKey + ?Sized)) -> Option<&V> {
        key.position_in(self).map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, key: &(impl TextKey + ?Sized)) -> Option<&mut V> {
        key.position_in(self).map(|at| &mut self.0[at].1)
    }

    pub fn contains_key(&self, key: &(impl TextKey + ?Sized)) -> bool {
        key.position_in(self).is_some()
    }

    pub fn insert(&mut self, key: Text, value: V) -> Option<V> {
        let found = self.search(&key);
        let Err(at) = found else { return found.ok().map(|at| std::mem::replace(&mut self.0[at].1, value)) };
        self.0.insert(at, (key, value));
        None
    }

    /// Takes the entries of the keys that it lacks.
    pub fn fill_from(&mut self, defaults: &Self)
    where
        V: Clone,
    {
        let missing = defaults.0.iter().filter(|(key, _)| !self.contains_key(key));
        self.append(missing.cloned().collect());
    }

    /// The key's value, which is the default if it had none.
    fn or_default(&mut self, key: &Text) -> &mut V
    where
        V: Default,
    {
        let found = key.position_in(self).map_or_else(|| self.search(key), Ok);
        let (Ok(at) | Err(at)) = found.inspect_err(|at| self.0.insert(*at, (key.clone(), V::default())));
        &mut self.0[at].1
    }

    pub fn remove(&mut self, key: &(impl TextKey + ?Sized)) -> Option<V> {
        key.position_in(self).map(|at| self.0.remove(at).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Text, &V) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }

    pub fn iter(&self) -> Iter<'_, V> {
        Iter(self.0.iter())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Text, &mut V)> {
        self.0.iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.0.iter().map(|(_, value)| value)
    }

    /// Of two entries with one key, the later wins.
    fn append(&mut self, mut entries: Vec<(Text, V)>) {
        if !self.is_empty() {
            entries.splice(..0, self.0.drain(..));
        }
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        self.0 = entries;
    }
}

impl TextMap<i64> {
    /// Returns the sum, which stops at the limits of the type.
    pub fn add(&mut self, key: &Text, amount: i64) -> i64 {
        let sum = self.or_default(key);
        *sum = sum.saturating_add(amount);
        *sum
    }

    /// Keeps the larger of the two amounts, where an absent one is zero.
    pub fn raise(&mut self, key: &Text, amount: i64) {
        let largest = self.or_default(key);
        *largest = amount.max(*largest);
    }
}

#[derive(Clone)]
pub struct Iter<'a, V>(std::slice::Iter<'a, (Text, V)>);

impl<'a, V> Iterator for Iter<'a, V> {
    type Item = (&'a Text, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(key, value)| (key, value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<'a, V> IntoIterator for &'a TextMap<V> {
    type Item = (&'a Text, &'a V);
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Iter<'a, V> {
        self.iter()
    }
}

impl<V> IntoIterator for TextMap<V> {
    type Item = (Text, V);
    type IntoIter = std::vec::IntoIter<(Text, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<V> Default for TextMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> Extend<(Text, V)> for TextMap<V> {
    fn extend<I: IntoIterator<Item = (Text, V)>>(&mut self, entries: I) {
        self.append(entries.into_iter().collect());
    }
}

impl<V> FromIterator<(Text, V)> for TextMap<V> {
    fn from_iter<I: IntoIterator<Item = (Text, V)>>(entries: I) -> Self {
        let mut map = Self::new();
        map.extend(entries);
        map
    }
}

impl<V, const N: usize> From<[(Text, V); N]> for TextMap<V> {
    fn from(entries: [(Text, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<V: fmt::Debug> fmt::Debug for TextMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<V: Serialize> Serialize for TextMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for TextMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<V>(PhantomData<V>);
        impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
            type Value = TextMap<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<TextMap<V>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_holds_what_a_b_tree_would() {
        for seed in 0..200 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (keys, mut map, mut tree) = (random.usize(1..4 * MAX_SCANNED), TextMap::new(), BTreeMap::new());
            for step in 0..100 {
                let mut entry = || (Text::from(random.usize(..keys).to_string()), step);
                let ((key, value), several) = (entry(), [entry(), entry(), (entry().0, 0), (entry().0, 1)]);
                match step % 5 {
                    0 => assert_eq!(map.insert(key.clone(), value), tree.insert(key.clone(), value)),
                    1 => assert_eq!(map.remove(&key), tree.remove(&key)),
                    2 => assert_eq!(map.or_default(&key), tree.entry(key.clone()).or_default()),
                    _ => (map.extend(several.clone()), tree.extend(several)).0,
                }
                assert_eq!([map.get(&key), map.get(key.as_str())], [tree.get(&key); 2], "seed {seed}");
                assert!(map.iter().eq(&tree), "seed {seed}");
            }
            assert_eq!(serde_json::to_string(&map).unwrap(), serde_json::to_string(&tree).unwrap());
        }
    }
}
