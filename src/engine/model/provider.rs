//! What is known of each cloud, distribution and autoscaler, as data. docs/reference/providers.md has the sources.

use super::label;

/// The labels that name a node's pool, in order of precedence.
pub const POOL_LABELS: &[&str] = &[
    label::KARPENTER_POOL,
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "lke.linode.com/pool-id",
    "doks.digitalocean.com/node-pool",
    "doks.digitalocean.com/node-pool-id",
    "k8s.scaleway.com/pool-name",
    "k8s.scaleway.com/pool",
    "ibm-cloud.kubernetes.io/worker-pool-name",
    "ibm-cloud.kubernetes.io/worker-pool-id",
    "alibabacloud.com/nodepool-id",
    "worker.gardener.cloud/pool",
    "worker.garden.sapcloud.io/group",
    "hypershift.openshift.io/nodePool",
    "rke.cattle.io/rke-machine-pool-name",
    "hcloud/node-group",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
];

/// Prefixes of the taints that a new node has until it is ready for pods.
pub const STARTUP_TAINTS: &[&str] = &[
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
    "startup-taint.",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
];

/// Prefixes of the taints that mark a node as NotReady or being removed.
pub const PASSING_TAINTS: &[&str] = &[
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    label::UNSCHEDULABLE,
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
];

/// kata-deploy's node label, and the key of its startup taint.
pub const KATA_RUNTIME: &str = "katacontainers.io/kata-runtime";

/// Karpenter sets it once a node has lost its startup taints.
pub const INITIALIZED: &str = "karpenter.sh/initialized";

/// On a pod or a node, it keeps Karpenter from removing the node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SAFE_TO_EVICT_LOCAL_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// How many pods of an indexed Job have failed before this one, at its index.
pub const INDEX_FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";

/// The annotations of pods and nodes that bear on evictions.
pub const EVICTION_ANNOTATIONS: &[&str] =
    &[DO_NOT_DISRUPT, SAFE_TO_EVICT, SAFE_TO_EVICT_LOCAL_VOLUMES, SCALE_DOWN_DISABLED, INDEX_FAILURE_COUNT];

/// Names under which the default scheduler's filters apply.
pub const DEFAULT_SCHEDULERS: &[&str] = &["default-scheduler", "gke.io/optimize-utilization-scheduler"];

/// A storage plugin that was once part of Kubernetes, and the CSI driver that stands in for it.
pub struct Migration {
    pub plugin: &'static str,
    pub driver: &'static str,
    /// The key under which the scheduler looks for such a volume's zone, where it translates that.
    pub zone: Option<&'static str>,
}

pub const EBS: Migration = Migration {
    plugin: "kubernetes.io/aws-ebs",
    driver: "ebs.csi.aws.com",
    zone: Some("topology.ebs.csi.aws.com/zone"),
};
pub const GCE_PD: Migration =
    Migration { plugin: "kubernetes.io/gce-pd", driver: "pd.csi.storage.gke.io", zone: Some("topology.gke.io/zone") };
pub const AZURE_DISK: Migration =
    Migration { plugin: "kubernetes.io/azure-disk", driver: "disk.csi.azure.com", zone: None };
pub const CINDER: Migration = Migration {
    plugin: "kubernetes.io/cinder",
    driver: "cinder.csi.openstack.org",
    zone: Some("topology.cinder.csi.openstack.org/zone"),
};

pub fn migration(plugin: &str) -> Option<&'static Migration> {
    [&EBS, &GCE_PD, &AZURE_DISK, &CINDER].into_iter().find(|migration| migration.plugin == plugin)
}

/// Labels by which a provider's nodes are known.
pub const EKS_SIGNS: &[&str] =
    &["eks.amazonaws.com/nodegroup", label::COMPUTE_TYPE, "karpenter.k8s.aws/instance-family"];
pub const GKE_SIGNS: &[&str] = &["cloud.google.com/gke-nodepool"];
pub const OPENSHIFT_SIGNS: &[&str] = &["node.openshift.io/os_id"];
pub const AUTOPILOT_NODE_PREFIX: &str = "gk3-";

/// Label keys, each with the values that it can have; none stands for any.
pub type Supplied = &'static [(&'static str, &'static [&'static str])];

/// A pod that selects one of these is given the toleration for the taint of the same name.
pub const GKE_TOLERATES: Supplied = &[(label::ARCH, &["arm64"]), (label::COMPUTE_CLASS, &[])];
pub const AUTOPILOT_TOLERATES: Supplied = &[("cloud.google.com/gke-spot", &["true"])];

pub const AUTOPILOT_LABELS: Supplied = &[
    (label::OS, &["linux"]),
    (label::ARCH, &["amd64", "arm64"]),
    (label::ZONE, &[]),
    (label::REGION, &[]),
    (label::COMPUTE_CLASS, &["Balanced", "Scale-Out", "Performance", "Accelerator", "autopilot", "autopilot-spot"]),
    ("cloud.google.com/gke-spot", &["true"]),
    ("cloud.google.com/gke-accelerator", &[]),
    ("cloud.google.com/gke-accelerator-count", &[]),
    ("cloud.google.com/gke-gpu-driver-version", &[]),
    ("cloud.google.com/gke-tpu-accelerator", &[]),
    ("cloud.google.com/gke-tpu-topology", &[]),
    ("cloud.google.com/gke-ephemeral-storage-local-ssd", &["true"]),
    ("cloud.google.com/machine-family", &[]),
];

/// What Karpenter picks to suit a pod, on any provider.
pub const KARPENTER_LABELS: Supplied = &[
    (label::OS, &["linux", "windows"]),
    (label::ARCH, &["amd64", "arm64"]),
    (label::ZONE, &[]),
    (label::REGION, &[]),
    (label::INSTANCE_TYPE, &[]),
    (label::WINDOWS_BUILD, &[]),
    ("karpenter.sh/capacity-type", &["on-demand", "spot", "reserved"]),
];

/// Prefixes of labels that appear once a node has joined. No autoscaler knows them, but a DaemonSet can wait for them.
pub const SET_AFTER_JOINING: &[&str] = &[
    INITIALIZED,
    "karpenter.sh/registered",
    GPU_OPERATOR_SWITCHES,
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-",
];

/// The GPU operator turns its DaemonSets on and off for each node with labels under this prefix.
pub const GPU_OPERATOR_SWITCHES: &str = "nvidia.com/gpu.deploy.";

/// No provider rents out a larger machine on demand.
pub const LARGEST_MACHINE: [(&str, i64); 2] = [("cpu", 896_000), ("memory", 32 << 40)];

pub struct KarpenterProvider {
    /// The group of its node class.
    pub group: &'static str,
    /// The start of the keys that describe a machine, and the exact ways in which they go on.
    pub prefix: &'static str,
    pub machine_keys: &'static [&'static str],
    pub other_labels: Supplied,
}

const AWS_MACHINE_KEYS: &[&str] = &[
    "category",
    "family",
    "generation",
    "size",
    "cpu",
    "cpu-manufacturer",
    "memory",
    "hypervisor",
    "encryption-in-transit-supported",
    "local-nvme",
    "ebs-bandwidth",
    "network-bandwidth",
    "gpu-name",
    "gpu-manufacturer",
    "gpu-count",
    "gpu-memory",
];

pub const KARPENTER_PROVIDERS: &[KarpenterProvider] = &[
    KarpenterProvider {
        group: "karpenter.k8s.aws",
        prefix: "karpenter.k8s.aws/instance-",
        machine_keys: AWS_MACHINE_KEYS,
        other_labels: &[
            ("karpenter.k8s.aws/instance-accelerator-name", &[]),
            ("karpenter.k8s.aws/instance-accelerator-manufacturer", &[]),
            ("karpenter.k8s.aws/instance-accelerator-count", &[]),
            ("karpenter.k8s.aws/instance-tenancy", &[]),
            ("karpenter.k8s.aws/instance-capability-flex", &[]),
            ("karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz", &[]),
            ("karpenter.k8s.aws/capacity-reservation-id", &[]),
            ("karpenter.k8s.aws/capacity-reservation-type", &[]),
            ("karpenter.k8s.aws/capacity-reservation-interruptible", &[]),
            ("karpenter.k8s.aws/placement-group-id", &[]),
            ("karpenter.k8s.aws/placement-group-partition", &[]),
            ("karpenter.k8s.aws/nitro-sandbox", &[]),
            ("topology.k8s.aws/zone-id", &[]),
        ],
    },
    KarpenterProvider {
        group: "eks.amazonaws.com",
        prefix: "eks.amazonaws.com/instance-",
        machine_keys: AWS_MACHINE_KEYS,
        other_labels: &[(label::COMPUTE_TYPE, &["auto"])],
    },
    KarpenterProvider {
        group: "karpenter.azure.com",
        prefix: "karpenter.azure.com/sku-",
        machine_keys: &[
            "name",
            "family",
            "series",
            "version",
            "cpu",
            "memory",
            "networking-accelerated",
            "storage-premium-capable",
            "storage-ephemeralos-maxsize",
            "gpu-name",
            "gpu-manufacturer",
            "gpu-count",
        ],
        other_labels: &[
            ("karpenter.azure.com/placement-scope", &[]),
            ("kubernetes.azure.com/mode", &["system", "user"]),
            ("kubernetes.azure.com/scalesetpriority", &["regular", "spot"]),
            ("kubernetes.azure.com/priority", &["regular", "spot"]),
            ("kubernetes.azure.com/os-sku", &[]),
            ("kubernetes.azure.com/fips_enabled", &[]),
            ("kubernetes.azure.com/cluster", &[]),
            ("kubernetes.azure.com/sku-cpu", &[]),
            ("kubernetes.azure.com/sku-memory", &[]),
        ],
    },
];

/// The provider of this group; all of them for a pool that names none, or one that is not known.
pub fn karpenter_providers(group: &str) -> impl Iterator<Item = &'static KarpenterProvider> {
    let is_known = KARPENTER_PROVIDERS.iter().any(|provider| provider.group == group);
    KARPENTER_PROVIDERS.iter().filter(move |provider| !is_known || provider.group == group)
}

pub fn supplies(labels: Supplied, key: &str, value: &str) -> bool {
    labels.iter().any(|(known, values)| *known == key && (values.is_empty() || values.contains(&value)))
}

/// The CPUs of an AWS size such as `2xlarge`, or of a type such as `m6i.2xlarge`.
pub fn aws_cpus(size: &str) -> Option<i64> {
    match size.rsplit('.').next()? {
        "nano" | "micro" | "small" | "medium" | "large" => Some(2),
        "xlarge" => Some(4),
        size => size.strip_suffix("xlarge")?.parse::<i64>().ok()?.checked_mul(4),
    }
}
