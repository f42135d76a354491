//! Well-known labels and taints, and label syntax.

use super::{Text, TextMap};

pub type Labels = TextMap<Text>;

pub const OS: &str = "kubernetes.io/os";
pub const BETA_OS: &str = "beta.kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const BETA_ARCH: &str = "beta.kubernetes.io/arch";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
pub const COMPUTE_CLASS: &str = "cloud.google.com/compute-class";
pub const ROLE_PREFIX: &str = "node-role.kubernetes.io/";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const KARPENTER_POOL: &str = "karpenter.sh/nodepool";

/// Deprecated label and taint keys, each with its replacement.
pub const DEPRECATED: &[(&str, &str)] = &[
    (BETA_OS, OS),
    (BETA_ARCH, ARCH),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("node-role.kubernetes.io/master", CONTROL_PLANE),
    ("node.alpha.kubernetes.io/notReady", "node.kubernetes.io/not-ready"),
    ("node.alpha.kubernetes.io/unreachable", "node.kubernetes.io/unreachable"),
    ("karpenter.sh/disruption", "karpenter.sh/disrupted"),
    ("karpenter.sh/provisioner-name", KARPENTER_POOL),
];

pub fn replacement(key: &str) -> Option<&'static str> {
    DEPRECATED.iter().find(|(old, _)| *old == key).map(|(_, new)| *new)
}

/// The key under its current name.
pub fn current(key: &str) -> &str {
    replacement(key).unwrap_or(key)
}

/// What a topology key divides the nodes into.
pub fn domain(key: &str) -> &str {
    match current(key) {
        HOSTNAME => "node",
        ZONE => "zone",
        REGION => "region",
        _ => key,
    }
}

/// Storage drivers repeat the zone under a key of their own.
pub fn is_zone(key: &str) -> bool {
    current(key).starts_with("topology.") && key.ends_with("/zone")
}

pub fn contains_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// Says what is wrong with a label value, if anything.
pub fn check_value(value: &str) -> Result<(), String> {
    if let Some(bad) = value.chars().find(|c| !c.is_ascii_alphanumeric() && !"-_.".contains(*c)) {
        Err(format!("{bad:?} is not allowed, only letters, digits, '-', '_' and '.'"))
    } else if value.len() > 63 {
        Err(format!("it has {} characters, and 63 is the most", value.len()))
    } else if value.trim_matches(['-', '_', '.']) != value {
        Err("it must start and end with a letter or digit".to_owned())
    } else {
        Ok(())
    }
}

/// Says what is wrong with a label or taint key, if anything.
pub fn check_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let is_dns_label = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    if prefix.is_some_and(|prefix| prefix.len() > 253 || !prefix.split('.').all(is_dns_label)) {
        Err("the part before '/' must be a lowercase DNS name".to_owned())
    } else if name.is_empty() {
        Err("its name is empty".to_owned())
    } else {
        check_value(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax_follows_the_api_server() {
        for key in ["a", "example.com/Disk_type.1", "node-role.kubernetes.io/worker"] {
            assert_eq!(check_key(key), Ok(()));
        }
        for key in ["", "/a", "a/", "a/b/c", "Example.com/a", "-a", "a b", "a..b/c"] {
            assert!(check_key(key).is_err(), "{key}");
        }
        assert_eq!(check_value(""), Ok(()));
        assert!(check_value("-1").is_err() && check_value(&"x".repeat(64)).is_err());
    }
}
