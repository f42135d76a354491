//! What becomes of a pod and why, as types and in words.

use std::fmt;

use super::unknown::Unknown;
use crate::engine::model::{Key, Text, named_enum, provider, words};
use crate::engine::placement::Unschedulable;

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
    pub enum PodOutcome {
        Runs = "moves",
        Unknown = "unknown",
        NotRecreated = "lost",
        Pending = "waits",
        Blocked = "blocked",
    }
}

impl PodOutcome {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Runs => Outcome::Safe,
            Self::Unknown => Outcome::Uncertain,
            Self::NotRecreated | Self::Pending => Outcome::Breaks,
            Self::Blocked => Outcome::Blocked,
        }
    }

    /// For people; the JSON keeps its released names.
    pub fn label(self) -> &'static str {
        match self {
            Self::Runs => "Running",
            Self::Unknown => "Uncertain",
            Self::NotRecreated => "Not created",
            Self::Pending => "Pending",
            Self::Blocked => "Blocked",
        }
    }
}

/// Why a PDB allows no eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PdbBlock {
    /// It would not even with every pod ready.
    Always,
    /// It cannot count the replicas of its pods' owner.
    Uncountable,
    Unready,
    /// It waits for the replacement of a pod that was evicted before.
    Replacement,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Fits,
    Preempts,
    /// The pod tolerates the cordon, or names the node.
    Returns,

    /// The pod has this cause in some simulations only.
    Sometimes(Box<Cause>),
    NotModelled(Unknown),
    Autoscaler {
        pool: Text,
    },
    AfterTerminating,
    AfterJobPods,
    PdbPodStarting(Key),
    PdbOperator {
        pdb: Key,
        operator: &'static str,
        until: &'static str,
    },
    LastWebhookPod {
        webhook: Text,
    },
    JobMayFail,
    ReturnsOnEks,
    /// With why the DaemonSet no longer wants the node.
    DaemonPodDeleted(Text),
    ControlPlaneQuorum,
    TooMuchWork,

    NoController,
    BackoffLimit {
        is_per_index: bool,
    },
    PodFailurePolicy,
    Refused(Text),
    Quota {
        quota: Key,
        resources: Vec<Text>,
    },
    WebhookDown {
        webhook: Text,
    },
    ToleratesOutage,
    StaysTerminating,
    EvictionsHalted,

    Unschedulable(Unschedulable),
    /// The pod gets a node at a later step.
    PendingMeanwhile(Unschedulable),
    AfterReplica(Text),
    MultiAttach {
        claim: Text,
        is_node_down: bool,
    },
    DaemonPodPreempted,

    Pdb(Key, PdbBlock),
    SeveralPdbs(Vec<Key>),
    NodeUnreachable(Text),
    DoNotDisrupt,
    RolloutWaitsFor(Text),
}

impl Cause {
    pub fn pod_outcome(&self) -> PodOutcome {
        match self {
            Self::Fits | Self::Preempts | Self::Returns => PodOutcome::Runs,
            Self::Sometimes(_)
            | Self::NotModelled(_)
            | Self::Autoscaler { .. }
            | Self::AfterTerminating
            | Self::AfterJobPods
            | Self::PdbPodStarting(_)
            | Self::PdbOperator { .. }
            | Self::LastWebhookPod { .. }
            | Self::JobMayFail
            | Self::ReturnsOnEks
            | Self::DaemonPodDeleted(_)
            | Self::ControlPlaneQuorum
            | Self::TooMuchWork => PodOutcome::Unknown,
            Self::NoController
            | Self::BackoffLimit { .. }
            | Self::PodFailurePolicy
            | Self::Refused(_)
            | Self::Quota { .. }
            | Self::WebhookDown { .. }
            | Self::ToleratesOutage
            | Self::StaysTerminating
            | Self::EvictionsHalted => PodOutcome::NotRecreated,
            Self::Unschedulable(_)
            | Self::PendingMeanwhile(_)
            | Self::AfterReplica(_)
            | Self::MultiAttach { .. }
            | Self::DaemonPodPreempted => PodOutcome::Pending,
            Self::Pdb(..)
            | Self::SeveralPdbs(_)
            | Self::NodeUnreachable(_)
            | Self::DoNotDisrupt
            | Self::RolloutWaitsFor(_) => PodOutcome::Blocked,
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.pod_outcome().outcome()
    }

    /// The cause in the simulations that go badly.
    pub fn at_worst(&self) -> &Self {
        if let Self::Sometimes(cause) = self { cause } else { self }
    }

    pub fn unschedulable(&self) -> Option<&Unschedulable> {
        match self.at_worst() {
            Self::Unschedulable(reason) | Self::PendingMeanwhile(reason) => Some(reason),
            _ => None,
        }
    }

    /// A pod that is Pending in one simulation may be held up by its PDB, for the same want of a node, in another.
    pub fn may_need_a_node(&self) -> bool {
        self.unschedulable().is_some() || matches!(self.at_worst(), Self::Pdb(_, PdbBlock::Replacement))
    }

    /// What a team could take as harmless, to be rid of this cause.
    pub fn unknown(&self) -> Option<Unknown> {
        match self {
            Self::NotModelled(unknown) => Some(unknown.clone()),
            Self::PdbOperator { pdb, .. } => Some(Unknown::Pdb(pdb.clone())),
            Self::LastWebhookPod { webhook } => Some(Unknown::Webhook(webhook.clone())),
            _ => None,
        }
    }
}

fn short(key: &Key) -> String {
    format!("{}/{}", key.namespace, key.name)
}

/// A clause that reads as well for one pod as for many.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fits => f.write_str("it fits on a node"),
            Self::Preempts => f.write_str("it fits after preempting pods of lower priority"),
            Self::Returns => f.write_str("the cordon does not keep the replacement off the drained node"),

            Self::Sometimes(cause) => write!(f, "depending on which nodes the scheduler picks, {cause}"),
            Self::NotModelled(unknown) => unknown.fmt(f),
            Self::Autoscaler { pool } => write!(f, "it fits only if the autoscaler adds a node to pool {pool}"),
            Self::AfterTerminating => f.write_str("it fits only once a Terminating pod has gone"),
            Self::AfterJobPods => f.write_str("it can run only once another pod of the Job has finished"),
            Self::PdbPodStarting(pdb) => write!(f, "PDB {} waits for a pod that may not become ready", short(pdb)),
            Self::PdbOperator { pdb, operator, until } => {
                write!(f, "{operator} manages PDB {}, and allows the eviction only once {until}", short(pdb))
            }
            Self::LastWebhookPod { webhook } => write!(
                f,
                "the admission webhook {webhook} fails closed and loses its last ready pod, so requests fail meanwhile"
            ),
            Self::JobMayFail => {
                f.write_str("the Job's podFailurePolicy fails it if a stopped container exits with 137 or 143")
            }
            Self::ReturnsOnEks => f.write_str(
                "a pod that tolerates every taint can be rescheduled to the node, which fails an EKS upgrade with \
                 PodEvictionFailure",
            ),
            Self::DaemonPodDeleted(why) => write!(f, "the DaemonSet deletes its pod and creates no other, since {why}"),
            Self::ControlPlaneQuorum => {
                f.write_str("half or more of the control plane's nodes would be down, and perhaps the scheduler too")
            }
            Self::TooMuchWork => {
                f.write_str("the simulation was stopped at its limit, so ask about fewer nodes or pods")
            }

            Self::NoController => f.write_str("a pod with no controller is not recreated"),
            Self::BackoffLimit { is_per_index } => {
                let field = if *is_per_index { "backoffLimitPerIndex" } else { "backoffLimit" };
                write!(f, "each stopped pod counts as a failure, so the Job exceeds its {field} and fails")
            }
            Self::PodFailurePolicy => f.write_str("the Job's podFailurePolicy fails it when a pod is disrupted"),
            Self::Refused(why) => write!(f, "the API server refuses the new pod: {}", words::one_line(why, 300)),
            Self::Quota { quota, resources } => {
                write!(f, "the new pod would exceed ResourceQuota {} in {}", short(quota), words::all(resources))
            }
            Self::WebhookDown { webhook } => {
                write!(f, "the admission webhook {webhook} fails closed and has no ready pod, so no pod can be created")
            }
            Self::ToleratesOutage => {
                f.write_str("a pod that tolerates an unreachable node with no tolerationSeconds is never replaced")
            }
            Self::StaysTerminating => {
                f.write_str("with no kubelet the old pod stays Terminating, and its controller waits for it to go")
            }
            Self::EvictionsHalted => {
                f.write_str("Kubernetes stops evicting when every node is down, or 55% of a zone of up to 50 nodes is")
            }

            Self::Unschedulable(reason) => reason.fmt(f),
            Self::PendingMeanwhile(reason) => write!(f, "until a node is back, {reason}"),
            Self::AfterReplica(replica) => write!(f, "the StatefulSet waits for {replica} to be ready"),
            Self::MultiAttach { claim, is_node_down } => {
                let node = if *is_node_down { "the unreachable node" } else { "another pod's node" };
                write!(f, "the ReadWriteOnce volume of PVC {claim} stays attached to {node} (Multi-Attach error)")
            }
            Self::DaemonPodPreempted => f.write_str("a DaemonSet's pod that is preempted can use no other node"),

            Self::Pdb(pdb, block) => {
                let why = match block {
                    PdbBlock::Always => "allows no eviction even with every pod ready",
                    PdbBlock::Uncountable => "cannot count its pods' replicas, and so allows no eviction",
                    PdbBlock::Unready => "allows no eviction while some of its pods are not ready",
                    PdbBlock::Replacement => "waits for an earlier replacement that never becomes ready",
                };
                write!(f, "PDB {} {why}", short(pdb))
            }
            Self::SeveralPdbs(pdbs) => {
                write!(f, "a pod under several PDBs ({}) cannot be evicted", words::all(pdbs.iter().map(short)))
            }
            Self::NodeUnreachable(node) => {
                write!(f, "node {node} is unreachable, so its evicted pods stay Terminating and the drain waits")
            }
            Self::DoNotDisrupt => write!(f, "Karpenter waits for as long as {} is set", provider::DO_NOT_DISRUPT),
            Self::RolloutWaitsFor(pod) => {
                write!(f, "the StatefulSet updates no pod until {pod}, which is not ready, is deleted")
            }
        }
    }
}
