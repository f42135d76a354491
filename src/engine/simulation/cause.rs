//! What becomes of a pod and why, as types and in words.

use std::fmt;

use crate::engine::model::{HostPort, Key, Text, named_enum, words};

named_enum! {
    /// Ordered from best to worst.
    pub enum Outcome {
        Safe = "safe",
        Uncertain = "uncertain",
        Breaks = "breaks",
        Blocked = "blocked",
    }
}

named_enum! {
    /// Ordered from best to worst.
    pub enum Fate {
        Moves = "moves",
        Unknown = "unknown",
        Lost = "lost",
        Waits = "waits",
        Blocked = "blocked",
    }
}

impl Fate {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Moves => Outcome::Safe,
            Self::Unknown => Outcome::Uncertain,
            Self::Lost | Self::Waits => Outcome::Breaks,
            Self::Blocked => Outcome::Blocked,
        }
    }
}

/// What keeps a pod from every node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hindrance {
    Ineligible,
    Volume {
        claim: Text,
        volume: Text,
    },
    /// What a claim wants, in words.
    Storage(Text),
    Resource(Text),
    Attachments(Text),
    Port(HostPort),
    /// These three have the topology key.
    AntiAffinity(Text),
    Affinity(Text),
    Spread(Text),
}

/// Why a budget allows no eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hold {
    /// It would not even with every pod healthy.
    Always,
    /// It cannot count the replicas of its pods' owner.
    Uncountable,
    Unready,
    /// It waits for the replacement of a pod that went before.
    Replacement,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Fits,
    Preempts,
    /// It tolerates the cordon, or names the node.
    Returns,

    /// It has this cause in some orders only.
    Sometimes(Box<Cause>),
    /// With the pool that must grow.
    Autoscaler(Text),
    AfterTerminating,
    /// The budget waits for pods that may yet turn ready.
    Starting(Key),
    /// The budget stands until an operator has made another pod the primary.
    Switchover(Key),
    OtherScheduler(Text),
    Devices,
    Gated,
    /// With the kind.
    Unread(Text),

    Bare,
    JobFails,
    Refused(Text),
    ToleratesOutage,
    StaysTerminating,
    EvictionsHalted,

    NoNode(Hindrance),
    /// With the replica that a StatefulSet waits for.
    AfterReplica(Text),
    /// A DaemonSet's pod has been preempted.
    OwnNodeTaken,

    Budget(Key, Hold),
    Budgets(Vec<Key>),
}

impl Cause {
    pub fn fate(&self) -> Fate {
        match self {
            Self::Fits | Self::Preempts | Self::Returns => Fate::Moves,
            Self::Sometimes(_)
            | Self::Autoscaler(_)
            | Self::AfterTerminating
            | Self::Starting(_)
            | Self::Switchover(_)
            | Self::OtherScheduler(_)
            | Self::Devices
            | Self::Gated
            | Self::Unread(_) => Fate::Unknown,
            Self::Bare
            | Self::JobFails
            | Self::Refused(_)
            | Self::ToleratesOutage
            | Self::StaysTerminating
            | Self::EvictionsHalted => Fate::Lost,
            Self::NoNode(_) | Self::AfterReplica(_) | Self::OwnNodeTaken => Fate::Waits,
            Self::Budget(..) | Self::Budgets(_) => Fate::Blocked,
        }
    }

    /// What it is in the orders that go badly.
    pub fn at_worst(&self) -> &Self {
        if let Self::Sometimes(cause) = self { cause } else { self }
    }

    /// What would mend it, other than more nodes.
    pub fn cure(&self) -> Option<String> {
        Some(match self.at_worst() {
            Self::Budget(budget, Hold::Always) => {
                format!("Give budget {} `maxUnavailable: 1`, or its workload one more replica.", short(budget))
            }
            Self::Budget(budget, Hold::Uncountable) => {
                format!("Give budget {} a whole number as `minAvailable`, below its number of pods.", short(budget))
            }
            Self::Budget(budget, Hold::Unready) => format!("Mend the unready pods of budget {} first.", short(budget)),
            Self::Budgets(budgets) => {
                format!("Keep only one of the budgets {}.", words::all(budgets.iter().map(short)))
            }
            Self::NoNode(Hindrance::Volume { claim, volume }) => {
                format!("Move the data of claim {claim} off volume {volume}, or keep a node that can reach it.")
            }
            Self::NoNode(Hindrance::Spread(key)) => format!(
                "Loosen the spread over {key}: a larger `maxSkew`, `nodeTaintsPolicy: Honor` or `ScheduleAnyway`."
            ),
            Self::AfterReplica(replica) => format!("Get {replica} ready first."),
            Self::OwnNodeTaken => "Give the DaemonSet a higher priority than the pods beside it.".to_owned(),
            Self::Bare => "Put each pod that has no controller under one, or make it again by hand.".to_owned(),
            Self::JobFails => "Let the Job finish first, or raise its `backoffLimit`.".to_owned(),
            Self::StaysTerminating | Self::EvictionsHalted | Self::ToleratesOutage => {
                "In such an outage, delete the dead Node objects: their pods are then made again.".to_owned()
            }
            _ => return None,
        })
    }
}

fn short(key: &Key) -> String {
    format!("{}/{}", key.namespace, key.name)
}

/// A clause that reads as well for one pod as for many.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fits => f.write_str("a node has room"),
            Self::Preempts => f.write_str("preempting pods of lower priority makes room"),
            Self::Returns => f.write_str("the cordon does not keep the replacement off the drained node"),
            Self::Sometimes(cause) => write!(f, "depending on the scheduler's order and choice, {cause}"),
            Self::Autoscaler(pool) => write!(f, "there is a node only if the autoscaler grows pool {pool}"),
            Self::AfterTerminating => f.write_str("there is room only once a terminating pod has gone"),
            Self::Starting(budget) => write!(f, "budget {} waits for a pod that may not turn ready", short(budget)),
            Self::Switchover(budget) => write!(f, "budget {} waits for the operator to switch over", short(budget)),
            Self::OtherScheduler(name) => write!(f, "scheduler {name} is not modelled"),
            Self::Devices => f.write_str("whether a node has the devices that are claimed is not modelled"),
            Self::Gated => f.write_str("scheduling gates hold the replacement until something lifts them"),
            Self::Unread(kind) => write!(f, "the kind {kind} was not checked"),
            Self::Bare => f.write_str("a pod with no controller is not made again"),
            Self::JobFails => f.write_str("the Job has no retries left, and fails"),
            Self::Refused(why) => write!(f, "the API server refuses the replacement: {}", words::one_line(why, 300)),
            Self::ToleratesOutage => f.write_str("a pod that tolerates an unreachable node for ever is not replaced"),
            Self::StaysTerminating => {
                f.write_str("with no kubelet the old pod stays terminating, and its controller waits for it to go")
            }
            Self::EvictionsHalted => {
                f.write_str("Kubernetes stops evicting when every node is down, or 55% of a zone of up to 50 nodes is")
            }
            Self::NoNode(obstacle) => obstacle.fmt(f),
            Self::OwnNodeTaken => f.write_str("a DaemonSet's pod that is preempted can use no other node"),
            Self::AfterReplica(replica) => write!(f, "the StatefulSet waits for {replica} to be ready"),
            Self::Budget(budget, hold) => {
                let why = match hold {
                    Hold::Always => "allows no eviction even with every pod healthy",
                    Hold::Uncountable => "cannot count its pods' replicas, and so allows no eviction",
                    Hold::Unready => "allows no eviction while some of its pods are not ready",
                    Hold::Replacement => "waits for an earlier replacement that never turns ready",
                };
                write!(f, "budget {} {why}", short(budget))
            }
            Self::Budgets(budgets) => {
                write!(f, "a pod under several budgets ({}) cannot be evicted", words::all(budgets.iter().map(short)))
            }
        }
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ineligible => f.write_str("no node that is left suits the selectors and tolerations"),
            Self::Volume { claim, volume } => {
                write!(f, "no eligible node that is left can reach volume {volume} of claim {claim}")
            }
            Self::Storage(wanted) => write!(f, "no eligible node can provide {wanted}"),
            Self::Resource(name) if name == "pods" => f.write_str("no eligible node has a free pod slot left"),
            Self::Resource(name) => write!(f, "no eligible node has enough {name} left"),
            Self::Attachments(driver) => write!(f, "no eligible node can attach more volumes of {driver}"),
            Self::Port(port) => write!(f, "host port {port} is taken on every eligible node with room"),
            Self::AntiAffinity(key) => write!(f, "pod anti-affinity by {key} rules out every eligible node with room"),
            Self::Affinity(key) => write!(f, "pod affinity by {key} rules out every eligible node with room"),
            Self::Spread(key) => write!(f, "the topology spread over {key} rules out every eligible node with room"),
        }
    }
}
