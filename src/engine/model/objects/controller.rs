//! The kinds that have a pod template, and the budgets that guard their pods.

use std::fmt;

use jiff::Timestamp;

use crate::engine::model::{Key, Kind, Meta, Selector, Template, Text, interned};

interned!(Controller);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activity {
    #[default]
    Active,
    /// Zero replicas, or suspended.
    Idle,
    Finished,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Controller {
    pub meta: Meta,
    pub template: Template,
    pub activity: Activity,
    pub replicas: Option<u32>,
    /// Its manifest leaves `replicas` out, as for a workload that an autoscaler scales.
    pub omits_replicas: bool,
    /// Set for the kinds that replace their pods when the template changes.
    pub digest: Option<TemplateDigest>,
    /// How many pods it wants now: its replicas, a DaemonSet's own count of nodes, or what a Job has left to run.
    pub wanted: u32,
    /// How many pods its status counts; `None` when it has no status, as in a file written by hand.
    pub counted: Option<u32>,
    pub rollout: Rollout,
    /// A ReplicaSet's revision within its Deployment, or a ReplicationController's within its DeploymentConfig.
    pub revision: u64,
    /// The label that marks a StatefulSet's or DaemonSet's pod as made from the present template.
    pub current_label: Option<(Text, Text)>,
    /// A StatefulSet was edited, and its status may still name the revision before that.
    pub has_stale_revision: bool,
    /// A DaemonSet's status counts at least one node.
    pub counts_nodes: bool,
    /// Why the API server refuses its pods, by its `ReplicaFailure` condition.
    pub refusal: Option<Text>,
    pub refused_since: Option<Timestamp>,
    /// When a CronJob last made a Job.
    pub last_run: Option<Timestamp>,
    /// Set for a Job.
    pub retries: Option<Retries>,
    /// A Job replaces a pod only once that has failed, and not while it terminates.
    pub waits_for_failure: bool,
    /// A Job has failed pods or ended ones that it has yet to count, so it may be pausing before the next.
    pub may_back_off: bool,
    /// For how many seconds a pod must be ready before it counts as available.
    pub min_ready: u32,
    /// A Job's or CronJob's `spec.suspend`.
    pub suspended: bool,
    /// How many pods a suspended Job would run.
    pub suspended_pods: u32,
    pub suspended_since: Option<Timestamp>,
    /// The Kueue LocalQueue that its label names.
    pub queue: Option<Text>,
}

/// Hashes that stand in for the parts of a pod template that the model does not keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TemplateDigest {
    /// `None` when the images are not known, as in a snapshot.
    pub images: Option<u64>,
    /// Without the API server's defaults.
    pub whole: u64,
}

/// What a Job makes of a pod that is evicted or preempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Retries {
    pub backoff_limit: u32,
    /// How many more pods may fail before the Job passes its `backoffLimit`.
    pub left: u32,
    /// `backoffLimitPerIndex`.
    pub per_index: Option<u32>,
    /// `None` when it has no `podFailurePolicy`.
    pub on_disruption: Option<FailureAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FailureAction {
    Count,
    Ignore,
    /// `FailJob`, or `FailIndex`, which fails the Job in the end.
    Fail,
    /// A rule on the exit code of a terminated container could fail the Job.
    FailByExitCode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strategy {
    /// With the kind's defaults filled in. A StatefulSet's is always `(0, 1)`.
    Rolling {
        max_surge: Amount,
        max_unavailable: Amount,
    },
    Recreate,
    /// Also the kinds that never replace a pod for a new template.
    #[default]
    OnDelete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rollout {
    pub strategy: Strategy,
    pub paused: bool,
    /// A StatefulSet's `OrderedReady`: it touches a pod only when every lower one is available.
    pub ordered: bool,
    /// A StatefulSet's replicas below this keep their old template.
    pub partition: u32,
    pub first_ordinal: u32,
}

/// A number of pods, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub fn rounded_up(self, total: u32) -> u32 {
        self.of(total, 99)
    }

    pub fn rounded_down(self, total: u32) -> u32 {
        self.of(total, 0)
    }

    fn of(self, total: u32, carry: u64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(share) => {
                u32::try_from((u64::from(share) * u64::from(total) + carry) / 100).unwrap_or(u32::MAX)
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pdb {
    /// `None` covers no pod; an empty one covers the namespace.
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unhealthy: bool,
    /// How many pods the disruption controller expects; `None` when it has written no status.
    pub expected: Option<u32>,
    /// The disruption controller cannot work out how many pods there should be.
    pub sync_failed: bool,
    pub owner: Option<Key>,
    pub unknown_fields: Vec<Text>,
}

impl Pdb {
    /// Whether an operator owns it, and so may rewrite it.
    pub fn is_managed(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| Kind::of(&owner.kind).is_none())
    }
}
