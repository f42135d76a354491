//! The one list of what the simulator understands. Anything else on a moved pod's way makes an answer `uncertain`, so a
//! new Kubernetes feature stays unknown until it is modelled and added here.

/// The fields of a pod's spec in Kubernetes 1.34. Each is modelled, or has no bearing on where and whether a pod runs.
pub const POD_FIELDS: &[&str] = &[
    "containers",
    "volumes",
    "restartPolicy",
    "terminationGracePeriodSeconds",
    "dnsPolicy",
    "serviceAccountName",
    "serviceAccount",
    "nodeName",
    "securityContext",
    "schedulerName",
    "tolerations",
    "priority",
    "enableServiceLinks",
    "preemptionPolicy",
    "affinity",
    "nodeSelector",
    "initContainers",
    "imagePullSecrets",
    "priorityClassName",
    "topologySpreadConstraints",
    "automountServiceAccountToken",
    "activeDeadlineSeconds",
    "dnsConfig",
    "ephemeralContainers",
    "hostAliases",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostUsers",
    "hostname",
    "hostnameOverride",
    "os",
    "overhead",
    "readinessGates",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "schedulingGates",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "subdomain",
];

/// The fields of a pod's volume. A disk that is written inline is attached by rules of its own, and is not among them.
pub const VOLUME_FIELDS: &[&str] = &[
    "name",
    "projected",
    "configMap",
    "secret",
    "emptyDir",
    "persistentVolumeClaim",
    "hostPath",
    "downwardAPI",
    "ephemeral",
    "csi",
    "image",
    "nfs",
];

pub const PDB_FIELDS: &[&str] = &["selector", "minAvailable", "maxUnavailable", "unhealthyPodEvictionPolicy"];

/// Finalizers that their controller removes as soon as the pod has stopped.
pub const POD_FINALIZERS: &[&str] =
    &["batch.kubernetes.io/job-tracking", "kueue.x-k8s.io/managed", "foregroundDeletion"];

/// Makes deleting a Node a drain by Karpenter.
pub const KARPENTER_FINALIZER: &str = "karpenter.sh/termination";

/// Finalizers that only clean up after a Node, and that do not wait for its pods.
pub const NODE_FINALIZERS: &[&str] =
    &[KARPENTER_FINALIZER, "wrangler.cattle.io/node", "wrangler.cattle.io/managed-etcd-controller"];

/// Custom resources whose operator recreates a deleted pod as it was, written as in a subject.
pub const RECREATING_OWNERS: &[&str] = &[
    "Cluster",
    "CatalogSource",
    "StrimziPodSet.core.strimzi.io",
    "CloneSet.apps.kruise.io",
    "StatefulSet.apps.kruise.io",
    "ShareManager.longhorn.io",
];

/// Custom resources whose pods belong to one node, as a DaemonSet's do.
pub const PER_NODE_OWNERS: &[&str] = &["InstanceManager.longhorn.io", "DaemonSet.apps.kruise.io"];

/// Prefixes of the names of policy engines' webhooks, which ask to see every request and let evictions pass.
pub const POLICY_ENGINE_WEBHOOKS: &[&str] =
    &["validation.gatekeeper.sh", "mutation.gatekeeper.sh", "validate.kyverno.svc", "mutate.kyverno.svc"];

/// An operator that lifts or rewrites its PDBs while a node is drained.
pub struct PdbOperator {
    pub name: &'static str,
    /// A label that the PDB or its selector has, with its value unless any will do.
    pub label: (&'static str, Option<&'static str>),
    /// What a drain waits for.
    pub waits_until: &'static str,
    /// After one eviction it closes the PDB for the other pods.
    pub tightens: bool,
    /// It can do so only if the pod's owner has another pod.
    pub needs_sibling: bool,
}

pub const PDB_OPERATORS: &[PdbOperator] = &[
    PdbOperator {
        name: "Longhorn",
        label: ("longhorn.io/component", Some("instance-manager")),
        waits_until: "the node's volumes have a healthy replica elsewhere",
        tightens: false,
        needs_sibling: false,
    },
    PdbOperator {
        name: "KubeVirt",
        label: ("kubevirt.io/created-by", None),
        waits_until: "the virtual machine has been live-migrated",
        tightens: false,
        needs_sibling: false,
    },
    PdbOperator {
        name: "Rook",
        label: ("app", Some("rook-ceph-osd")),
        waits_until: "Ceph is clean",
        tightens: true,
        needs_sibling: false,
    },
    PdbOperator {
        name: "Strimzi",
        label: ("strimzi.io/cluster", None),
        waits_until: "its Drain Cleaner has had the pod moved",
        tightens: false,
        needs_sibling: false,
    },
    PdbOperator {
        name: "CloudNativePG",
        label: ("cnpg.io/instanceRole", Some("primary")),
        waits_until: "a switchover has made another instance the primary",
        tightens: false,
        needs_sibling: true,
    },
];
