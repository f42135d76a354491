//! Why a pod cannot use some nodes, and the one place where that is put into a sentence. The filters and the scheduler
//! both give their reasons in this form.

use std::fmt;

use super::VolumeReach;
use crate::engine::model::{HostPort, Key, PodTerm, Taint, Text, label, words};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unschedulable {
    NoNodeLeft,
    /// With what the pod selects, in words.
    NodeAffinity(Text),
    /// With the key of a label that was set with kubectl.
    LabelLost(Text),
    Taint(Taint),
    Volume(Box<VolumeReach>),
    /// A PVC that no node can use, and why.
    Pvc(Text, Text),
    /// With what a PVC needs, in words.
    Storage(Text),
    ClaimInUse(Text),
    Resource(Text),
    /// With one of the pods that the resources are held for.
    Nominated(Key),
    /// With why its ResourceClaims cannot be allocated, in words.
    Devices(Text),
    AttachLimit {
        driver: Text,
        limit: Option<i64>,
    },
    HostPort(HostPort),
    AntiAffinity(NearbyPod),
    /// Other pods' anti-affinity, with the name of one of those pods.
    Repelled(Text),
    Affinity(Vec<NearbyPod>),
    Spread {
        topology_key: Text,
        max_skew: Option<usize>,
    },
    /// With a clause that says what is wrong.
    Other(Text),
}

/// The pod that an affinity or anti-affinity term is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NearbyPod {
    /// Such as `app=redis pod`.
    noun: Text,
    pub topology_key: Text,
}

impl NearbyPod {
    /// Without the selector, so that workloads with different ones share a reason.
    pub fn matching(topology_key: Text) -> Self {
        Self { noun: "matching pod".into(), topology_key }
    }
}

impl From<&PodTerm> for NearbyPod {
    fn from(term: &PodTerm) -> Self {
        let noun = match &term.label_selector {
            Some(selector) if selector.is_empty() => "pod".to_owned(),
            Some(selector) => format!("{} pod", selector.to_string().replace('"', "")),
            None => "pod (its labelSelector is missing)".to_owned(),
        };
        Self { noun: noun.into(), topology_key: term.topology_key.clone() }
    }
}

impl fmt::Display for NearbyPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on the same {}", self.noun, label::domain(&self.topology_key))
    }
}

impl Unschedulable {
    /// Whether no node is eligible, whatever the other pods do.
    pub fn is_lasting(&self) -> bool {
        use Unschedulable::{LabelLost, NoNodeLeft, NodeAffinity, Taint, Volume};
        matches!(self, NoNodeLeft | NodeAffinity(_) | LabelLost(_) | Taint(_) | Volume(_))
    }

    /// A clause, given a noun phrase for the nodes that the pod cannot use.
    pub fn on(&self, nodes: &str) -> String {
        match self {
            Self::NoNodeLeft => "no schedulable node is left".to_owned(),
            Self::NodeAffinity(wanted) => format!("no schedulable node matches the node selector or affinity {wanted}"),
            Self::LabelLost(key) => {
                format!("the label {key} was set with kubectl, and nodes made from the pool's template will lack it")
            }
            Self::Taint(taint) if *taint == Taint::cordon() => "every matching node is cordoned".to_owned(),
            Self::Taint(taint) => format!("every matching node has an untolerated taint, such as {taint}"),
            Self::Volume(reach) => format!(
                "PersistentVolume {} of PVC {} can be used only on nodes with {}, which rules out {nodes}",
                reach.volume,
                reach.claim,
                reach.describe_nodes()
            ),
            Self::Pvc(claim, why) => format!("PVC {claim} {why}"),
            Self::Storage(wanted) => format!("a pod needs {wanted}, which rules out {nodes}"),
            Self::ClaimInUse(claim) => format!("PVC {claim} {PVC_IN_USE}"),
            Self::Resource(name) if name == "pods" => format!("all pod slots are in use on {nodes}"),
            Self::Resource(name) => format!("no eligible node has enough free {name}"),
            Self::Nominated(pod) => format!("the free resources of {nodes} are held for nominated pods such as {pod}"),
            Self::Devices(why) => why.to_string(),
            Self::AttachLimit { driver, limit } => {
                let limit = limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
                format!("more volumes would exceed the attach limit{limit} for {driver} on {nodes}")
            }
            Self::HostPort(port) => format!("host port {port} is in use on {nodes}"),
            Self::AntiAffinity(pod) => format!("pod anti-affinity allows no other {pod}, which rules out {nodes}"),
            Self::Repelled(pod) => format!("the pod anti-affinity of other pods, such as {pod}, rules out {nodes}"),
            Self::Affinity(pods) => {
                let each = words::all(pods.iter().map(|pod| format!("a {pod}")));
                format!("pod affinity requires {each}, which rules out {nodes}")
            }
            Self::Spread { topology_key, max_skew } => {
                let skew = max_skew.map(|skew| format!(" (maxSkew {skew})")).unwrap_or_default();
                format!("the topology spread over {topology_key}{skew} rules out {nodes}")
            }
            Self::Other(clause) => format!("{clause}, which rules out {nodes}"),
        }
    }
}

pub(super) const PVC_IN_USE: &str = "is ReadWriteOncePod and in use";

/// For a pod that fits nowhere. The scheduler looks at other pods only on the nodes that have the resources.
impl fmt::Display for Unschedulable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.on(match self {
            Self::HostPort(_) | Self::AntiAffinity(_) | Self::Affinity(_) | Self::Spread { .. } => {
                "every eligible node that has enough free resources"
            }
            _ => "every eligible node",
        }))
    }
}
