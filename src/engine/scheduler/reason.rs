//! Why a pod fits on no node.

use std::fmt;

use crate::engine::model::{HostPort, Taint, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unschedulable {
    NoNodeLeft,
    /// With what the pod selects, in words.
    NodeAffinity(Text),
    /// With the key of a label that was set with kubectl.
    LabelLost(Text),
    Taint(Taint),
    Volume {
        claim: Text,
        volume: Text,
    },
    /// With what a PVC needs, in words.
    Storage(Text),
    ClaimInUse(Text),
    Resource(Text),
    /// With why its ResourceClaims cannot be allocated, in words.
    Devices(Text),
    AttachLimit {
        driver: Text,
    },
    HostPort(HostPort),
    AntiAffinity {
        topology_key: Text,
    },
    Affinity {
        topology_key: Text,
    },
    Spread {
        topology_key: Text,
    },
}

impl Unschedulable {
    /// Whether no node is eligible, whatever the other pods do.
    pub fn is_lasting(&self) -> bool {
        use Unschedulable::{LabelLost, NoNodeLeft, NodeAffinity, Taint, Volume};
        matches!(self, NoNodeLeft | NodeAffinity(_) | LabelLost(_) | Taint(_) | Volume { .. })
    }
}

impl fmt::Display for Unschedulable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OTHERS: &str = "every eligible node that has enough free resources";
        match self {
            Self::NoNodeLeft => f.write_str("no schedulable node is left"),
            Self::NodeAffinity(wanted) => {
                write!(f, "no schedulable node matches the node selector or affinity {wanted}")
            }
            Self::LabelLost(key) => {
                write!(f, "the label {key} was set with kubectl, and nodes made from the pool's template will lack it")
            }
            Self::Taint(taint) if *taint == Taint::cordon() => f.write_str("every matching node is cordoned"),
            Self::Taint(taint) => write!(f, "every matching node has an untolerated taint, such as {taint}"),
            Self::Volume { claim, volume } => {
                write!(f, "no eligible node can reach PersistentVolume {volume} of PVC {claim}")
            }
            Self::Storage(wanted) => write!(f, "no eligible node can provide {wanted}"),
            Self::ClaimInUse(claim) => write!(f, "another pod uses the ReadWriteOncePod PVC {claim}"),
            Self::Resource(name) if name == "pods" => f.write_str("no eligible node has a free pod slot"),
            Self::Resource(name) => write!(f, "no eligible node has enough free {name}"),
            Self::Devices(why) => f.write_str(why),
            Self::AttachLimit { driver } => write!(f, "every eligible node is at its attach limit for {driver}"),
            Self::HostPort(port) => write!(f, "host port {port} is in use on {OTHERS}"),
            Self::AntiAffinity { topology_key } => write!(f, "pod anti-affinity by {topology_key} rules out {OTHERS}"),
            Self::Affinity { topology_key } => write!(f, "pod affinity by {topology_key} rules out {OTHERS}"),
            Self::Spread { topology_key } => write!(f, "the topology spread over {topology_key} rules out {OTHERS}"),
        }
    }
}
