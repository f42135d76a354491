//! The one table of finding codes.

use super::named_enum;

named_enum! {
    /// Ordered from least to most serious.
    pub enum Severity {
        Info = "info",
        Warning = "warning",
        Error = "error",
    }
}

macro_rules! codes {
    ($($code:ident = $name:literal, $severity:ident, $help:literal;)*) => {
        named_enum! {
            /// What kind of fault a finding is.
            pub enum Code { $($code = $name),* }
        }

        impl Code {
            /// Its usual severity; a rule may evaluate one case otherwise.
            pub fn severity(self) -> Severity {
                match self { $(Self::$code => Severity::$severity),* }
            }

            pub fn help(self) -> &'static str {
                match self { $(Self::$code => $help),* }
            }
        }
    };
}

// A new code goes last, as findings are sorted by this order, and needs a migration.
codes! {
    NoMatchingNode = "no-matching-node", Error, "The selector and affinity match no node.";
    TaintNotTolerated = "taint-not-tolerated", Error, "Nodes match, but each has an untolerated taint or is cordoned.";
    Unschedulable = "unschedulable", Error, "Something other than labels and taints keeps a pod off every node.";
    PartialMatch = "partial-match", Warning, "Some nodes match, and others miss only by an equivalent value.";
    PlacementDrift = "placement-drift", Warning, "A pod runs on a node whose labels no longer satisfy it.";
    WrongPlatform = "wrong-platform", Error, "A pod is on a node whose OS or architecture it cannot run on.";
    PlatformUnpinned = "platform-unpinned", Warning, "Nothing keeps a Linux workload off the Windows nodes.";
    WildcardToleration = "wildcard-toleration", Info, "A workload other than a DaemonSet tolerates every taint.";
    DeprecatedLabel = "deprecated-label", Info, "A constraint uses a deprecated well-known label or taint.";
    OffPolicy = "off-policy", Error, "A workload runs outside its policy's nodes, or could only run there.";
    PolicyUnenforced = "policy-unenforced", Warning, "Nothing makes a workload's next pod comply with its policy.";
    PoolIntruder = "pool-intruder", Warning, "A workload runs on, or is pinned to, nodes reserved for others.";
    CoverageGap = "coverage-gap", Warning, "A DaemonSet misses nodes.";
    OperandStalled = "operand-stalled", Error, "An install has not advanced, and no other finding says why.";
    OperandFailed = "operand-failed", Error, "An operand, or its installer on some node, reports failure.";
    InvalidManifest = "invalid-manifest", Error, "A file has broken YAML, or a malformed placement field.";
    ConstraintRemoved = "constraint-removed", Warning, "A manifest drops a selector that the object in the cluster has.";
    SelectorIgnored = "selector-ignored", Info, "A constraint is accepted, and has no effect.";
    PodsNotCreated = "pods-not-created", Error, "A controller wants a pod that is not created.";
    RolloutDeadlock = "rollout-deadlock", Error, "A new pod needs what an old pod holds, and the old pod stays until it is Ready.";
    VolumeHeld = "volume-held", Error, "A bound pod cannot start, because its volume is attached to another node.";
    NodeNotJoining = "node-not-joining", Warning, "A node has kept a startup taint for too long.";
    DrainBlocked = "drain-blocked", Info, "With every pod healthy, a PDB still allows no eviction.";
    SinglePointOfFailure = "single-point-of-failure", Info, "Every replica is on one node, although others are eligible.";
    PodRejected = "pod-rejected", Error, "A kubelet keeps rejecting a workload's pods.";
    NodePluginMissing = "node-plugin-missing", Error, "A pod cannot start, because its node lacks a runtime handler or a driver.";
    NotAdmitted = "not-admitted", Info, "A queue or a scheduling gate holds the workload.";
    ValueMissing = "value-missing", Warning, "No value of a chart sets this workload's selector.";
    ValueBreaksChart = "value-breaks-chart", Error, "Setting a placement value breaks the chart's render.";
}

impl Code {
    /// Whether it says why a pod has no node.
    pub fn keeps_pods_off(self) -> bool {
        use Code::{NoMatchingNode, PodsNotCreated, RolloutDeadlock, TaintNotTolerated, Unschedulable};
        matches!(self, NoMatchingNode | TaintNotTolerated | Unschedulable | PodsNotCreated | RolloutDeadlock)
    }
}
