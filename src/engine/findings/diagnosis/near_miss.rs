//! Finds the label that a requirement was probably meant to match.

use std::collections::BTreeSet;

use crate::engine::model::{Operator, Requirement, Text, label};
use crate::engine::placement::{NodeIndex, NodeSet, is_pool_label};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    Equivalent,
    RenamedKey,
    ValueTypo,
    KeyTypo,
}

#[derive(Clone, Debug)]
pub struct NearMiss {
    pub similarity: Similarity,
    pub key: Text,
    pub value: Text,
    pub nodes: NodeSet,
}

/// `""` and `"true"` both mean "has this role", and distributions disagree on which to write.
pub fn is_flag(value: &str) -> bool {
    value.is_empty() || value.eq_ignore_ascii_case("true")
}

fn is_equivalent(a: &str, b: &str) -> bool {
    is_flag(a) && is_flag(b) || a.eq_ignore_ascii_case(b)
}

/// The nodes that miss a requirement only by an equivalent value.
pub fn equivalents(wanted: &Requirement, nodes: &NodeIndex) -> Vec<NearMiss> {
    on_key(wanted, &wanted.key, Similarity::Equivalent, nodes, |value| {
        wanted.operator == Operator::In
            && !wanted.values.contains(value)
            && wanted.values.iter().any(|w| is_equivalent(w, value))
    })
}

/// The likeliest first. Typos and renames count only for a requirement that no node meets.
pub fn near_misses(wanted: &Requirement, nodes: &NodeIndex) -> Vec<NearMiss> {
    let mut found = equivalents(wanted, nodes);
    if !matches!(wanted.operator, Operator::In | Operator::Exists) || !nodes.matching(wanted).is_empty() {
        return found;
    }
    let is_identifier =
        [label::ZONE, label::REGION, label::INSTANCE_TYPE, label::HOSTNAME].contains(&label::current(&wanted.key));
    found.extend(on_key(wanted, &wanted.key, Similarity::ValueTypo, nodes, |value| {
        !is_identifier && wanted.values.iter().any(|w| !is_equivalent(w, value) && is_typo(w, value))
    }));
    let suits = |value: &Text| match wanted.operator {
        Operator::Exists => value != "false",
        _ => wanted.values.iter().any(|w| is_equivalent(w, value)),
    };
    for key in nodes.labels().keys().filter(|key| **key != wanted.key) {
        if is_renamed(&wanted.key, key) && (wanted.operator == Operator::In || !is_pool_label(key)) {
            found.extend(on_key(wanted, key, Similarity::RenamedKey, nodes, suits));
        } else if !nodes.labels().contains_key(&wanted.key) && is_typo(&wanted.key, key) {
            found.extend(on_key(wanted, key, Similarity::KeyTypo, nodes, suits));
        }
    }
    found.sort_by_key(|miss| (miss.similarity, std::cmp::Reverse(miss.nodes.len())));
    found
}

fn on_key(
    wanted: &Requirement,
    key: &Text,
    similarity: Similarity,
    nodes: &NodeIndex,
    suits: impl Fn(&Text) -> bool,
) -> Vec<NearMiss> {
    let values = nodes.labels().get(key).into_iter().flatten().filter(|(value, _)| suits(value)).take(8);
    let miss = |(value, slots): (&Text, &Vec<usize>)| {
        let mut having = nodes.set(slots.iter().copied());
        if *key != wanted.key {
            // A node that has the wanted key with another value has made its choice.
            having = having.minus(&nodes.matching(&Requirement::exists(&wanted.key)));
        }
        NearMiss { similarity, key: key.clone(), value: value.clone(), nodes: having }
    };
    values.map(miss).filter(|miss| !miss.nodes.is_empty()).collect()
}

/// `a` is the key that is wanted.
fn is_renamed(a: &str, b: &str) -> bool {
    let [(prefix_a, name_a), (prefix_b, name_b)] = [a, b].map(|key| {
        let key = label::current(key);
        key.split_once('/').unwrap_or(("", key))
    });
    let is_kubernetes = |prefix: &str| {
        prefix
            .strip_suffix("kubernetes.io")
            .is_some_and(|rest| ["", "node.", "node-role.", "beta.", "topology."].contains(&rest))
    };
    // Two vendors' prefixes on one name are two things.
    name_a == name_b
        && (prefix_a == prefix_b
            || prefix_a.is_empty()
            || is_kubernetes(prefix_a) && (prefix_b.is_empty() || is_kubernetes(prefix_b)))
        || is_pool_label(a) && is_pool_label(b)
        || pci_vendor(a).is_some_and(|vendor| pci_vendor(b) == Some(vendor) && a.contains('_') != b.contains('_'))
}

/// node-feature-discovery writes `pci-0302_10de.present` or, when configured to leave out the class, `pci-10de.present`.
fn pci_vendor(key: &str) -> Option<&str> {
    key.strip_prefix("feature.node.kubernetes.io/pci-")?.strip_suffix(".present")?.rsplit('_').next()
}

/// Runs of letters and runs of digits, in lower case.
fn tokens(text: &str) -> Vec<Vec<u8>> {
    let lower = text.to_ascii_lowercase();
    let runs = lower.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic() && b.is_ascii_alphabetic() || a.is_ascii_digit() && b.is_ascii_digit()
    });
    runs.filter(|run| run.iter().all(u8::is_ascii_alphanumeric)).map(<[u8]>::to_vec).collect()
}

/// Whether two texts differ by a slip in one word, rather than naming two things that look alike.
pub fn is_typo(a: &str, b: &str) -> bool {
    if a == b || a.len().abs_diff(b.len()) > 2 {
        return false;
    }
    let (words_a, words_b) = (tokens(a), tokens(b));
    let numbers = |words: &[Vec<u8>]| {
        words.iter().filter(|word| word.iter().all(u8::is_ascii_digit)).cloned().collect::<Vec<_>>()
    };
    if numbers(&words_a) != numbers(&words_b) {
        return false;
    }
    if words_a.concat() == words_b.concat() {
        return !words_a.is_empty();
    }
    let mut differing = words_a.iter().zip(&words_b).filter(|(a, b)| a != b);
    let (Some((x, y)), None, true) = (differing.next(), differing.next(), words_a.len() == words_b.len()) else {
        return false;
    };
    let (short, long) = if x.len() <= y.len() { (x, y) } else { (y, x) };
    let is_hex = !numbers(&words_a).is_empty() && long.iter().all(u8::is_ascii_hexdigit);
    let is_size = long.strip_prefix(b"x") == Some(short);
    let is_lettered = short.len() == long.len()
        && short.split_last().map(|(_, stem)| stem) == long.split_last().map(|(_, stem)| stem);
    let same_letters = x.iter().collect::<BTreeSet<_>>() == y.iter().collect();
    let distance = strsim::osa_distance(&String::from_utf8_lossy(x), &String::from_utf8_lossy(y));
    !is_hex
        && !is_size
        && !is_lettered
        && match distance {
            1 if short.len() == long.len() => {
                long.len() >= 5 && x.first() == y.first() || long.len() >= 3 && same_letters
            }
            1 => {
                long.len() >= 4 && (short.len() >= 4 || short.first() == long.first())
                    || long.len() >= 3 && same_letters
            }
            2 => {
                short.len() >= 9
                    && x.iter().zip(y).take(2).all(|(a, b)| a == b)
                    && x.last() == y.last()
                    && !long.starts_with(b"north")
                    && !long.starts_with(b"south")
            }
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_told_from_lookalikes() {
        for (a, b) in [
            ("prodution", "production"),
            ("sdd", "ssd"),
            ("gup", "gpu"),
            ("wroker", "worker"),
            ("ture", "true"),
            ("linx", "linux"),
            ("kubernets.io/os", "kubernetes.io/os"),
            ("disk_type", "disktype"),
            ("workers", "worker"),
            ("cor", "core"),
            ("node-role.kubernetes.io/controlplane", "node-role.kubernetes.io/control-plane"),
            ("hihgmem-2", "highmem-2"),
        ] {
            assert!(is_typo(a, b) && is_typo(b, a), "{a} {b}");
        }
        for (a, b) in [
            ("us-east-1a", "us-east-1b"),
            ("east", "west"),
            ("m5.large", "m5.xlarge"),
            ("gpu", "cpu"),
            ("amd64", "arm64"),
            ("a100", "h100"),
            ("pool-1", "pool-2"),
            ("poola", "poolb"),
            ("true", "false"),
            ("internal", "external"),
            ("hdd", "ssd"),
            ("pci-10de.present", "pci-1d0f.present"),
            ("1.10", "11.0"),
            ("northeast", "northwest"),
            ("vgpu", "gpu"),
            ("gpupool", "cpupool"),
            ("", "-"),
        ] {
            assert!(!is_typo(a, b) && !is_typo(b, a), "{a} {b}");
        }
    }

    #[test]
    fn renames_are_told_from_other_vendors() {
        assert!(is_renamed("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"));
        assert!(is_renamed("node.kubernetes.io/worker", "node-role.kubernetes.io/worker"));
        assert!(is_renamed("disk", "example.com/disk"));
        let pci = |id: &str| format!("feature.node.kubernetes.io/pci-{id}.present");
        assert!(is_renamed(&pci("10de"), &pci("0302_10de")));
        assert!(!is_renamed(&pci("10de"), &pci("0300_1a03")) && !is_renamed(&pci("0200_8086"), &pci("0300_8086")));
        assert!(!is_renamed("amd.com/gpu", "nvidia.com/gpu") && !is_renamed("amd.com/gpu", "gpu"));
        assert!(!is_renamed("intel.feature.node.kubernetes.io/gpu", "amd.feature.node.kubernetes.io/gpu"));
    }
}
