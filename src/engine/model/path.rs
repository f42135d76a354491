//! Paths into an object's JSON: `spec.workloads[*].name`, `data["scanJob.nodeSelector"]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

use super::Text;

/// Each step is a key, a list index in digits, or `*` for every item of a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(pub Vec<Text>);

impl FieldPath {
    pub fn of(steps: &[&str]) -> Self {
        Self(steps.iter().copied().map(Text::from).collect())
    }

    /// From an Affinity to its required node selector terms.
    pub fn node_terms() -> Self {
        Self::of(&["nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"])
    }

    pub fn join(&self, rest: &Self) -> Self {
        Self([&self.0[..], &rest.0[..]].concat())
    }

    /// The root is its own parent.
    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    pub fn child(&self, step: &str) -> Self {
        self.join(&Self::of(&[step]))
    }

    /// Every non-null value at the path, each with the path that has an index in place of `*`.
    pub fn find_all<'a>(&self, root: &'a Value) -> Vec<(Self, &'a Value)> {
        let mut found = vec![(Self::default(), root)];
        for step in &self.0 {
            let mut next = Vec::new();
            for (path, value) in found {
                match value {
                    Value::Array(items) if *step == "*" => {
                        next.extend(
                            items.iter().enumerate().map(|(index, item)| (path.child(&index.to_string()), item)),
                        );
                    }
                    _ => next.extend(descend(value, step).map(|inner| (path.child(step), inner))),
                }
            }
            found = next;
        }
        found.retain(|(_, value)| !value.is_null());
        found
    }

    /// The non-null value at a path without `*`.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| descend(value, step)).filter(|value| !value.is_null())
    }

    /// Writes at a path without `*`, making the maps on the way.
    pub fn set(&self, root: &mut Value, new: Value) {
        let mut place = root;
        for step in &self.0 {
            let index = step.parse::<usize>().ok().filter(|index| place.get(index).is_some());
            if index.is_none() && !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = match index {
                Some(index) => &mut place[index],
                None => &mut place[step.as_str()],
            };
        }
        *place = new;
    }

    /// Copies what the path names from one object into another.
    pub fn copy(&self, from: &Value, to: &mut Value) {
        copy(&self.0, from, to);
    }
}

fn descend<'a>(value: &'a Value, step: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    }
}

fn copy(steps: &[Text], from: &Value, to: &mut Value) {
    let Some((step, rest)) = steps.split_first() else { return to.clone_from(from) };
    match from {
        Value::Array(items) => {
            if !to.is_array() {
                *to = Value::Array(vec![Value::Null; items.len()]);
            }
            for (index, (item, place)) in items.iter().zip(to.as_array_mut().into_iter().flatten()).enumerate() {
                if *step == "*" || step.parse() == Ok(index) {
                    copy(rest, item, place);
                }
            }
        }
        Value::Object(fields) => {
            if !to.is_object() {
                *to = Value::Object(Map::new());
            }
            if let Some(inner) = fields.get(step.as_str()).filter(|inner| !inner.is_null()) {
                copy(rest, inner, &mut to[step.as_str()]);
            }
        }
        _ => {}
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || format!(r#"{text:?} is not a path: write it like spec.workloads[*].name or data["a.b"]"#);
        let (mut steps, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('[') {
                Some(inner) => inner
                    .split_once(']')
                    .map(|(step, after)| (step.trim_matches(['"', '\'']), after))
                    .ok_or_else(bad)?,
                None => {
                    let bare = rest.strip_prefix('.').unwrap_or(rest);
                    let (step, after) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
                    if step.contains([' ', '$', '{', '}', ']']) {
                        return Err(bad());
                    }
                    (step, after)
                }
            };
            if step.is_empty() {
                return Err(bad());
            }
            steps.push(step.into());
            rest = after;
        }
        Ok(Self(steps))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            if *step == "*" || step.parse::<usize>().is_ok() {
                write!(f, "[{step}]")?;
            } else if step.contains(['.', '[', ']', ' ', '$', '{', '}']) {
                write!(f, "[\"{step}\"]")?;
            } else {
                write!(f, "{}{step}", if position == 0 { "" } else { "." })?;
            }
        }
        Ok(())
    }
}

impl Serialize for FieldPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn copying_keeps_only_what_is_named() {
        let from =
            json!({"spec": {"items": [{"name": "a", "env": "secret"}, {"name": "b"}]}, "data": {"a.b": 1, "c": 2}});
        let mut to = Value::Null;
        for path in ["spec.items[*].name", r#"data["a.b"]"#, "status.missing"] {
            path.parse::<FieldPath>().unwrap().copy(&from, &mut to);
        }
        assert_eq!(to, json!({"spec": {"items": [{"name": "a"}, {"name": "b"}]}, "data": {"a.b": 1}}));
    }

    #[test]
    fn seeded_paths_read_back() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let steps: Vec<&str> =
                (0..random.usize(1..6)).filter_map(|_| random.choice(["spec", "a.b/c", "*", "0", "é"])).collect();
            let path = FieldPath::of(&steps);
            assert_eq!(path.to_string().parse(), Ok(path));
        }
        for bad in ["a..b", "a[", "$.spec", "{.spec}", "a."] {
            assert!(bad.parse::<FieldPath>().is_err(), "{bad}");
        }
    }
}
