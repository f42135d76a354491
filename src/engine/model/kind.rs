//! The one table of the kinds that Bayplan reads without an adapter, and how any kind is written in a subject.

use std::fmt;
use std::sync::LazyLock;

use super::Text;

const ADMISSION: &str = "admissionregistration.k8s.io";

/// Hands the table to a macro. A row has the kind, where it is served, and its JSON form under `decode`.
/// The lists, the watches and the ClusterRole all follow from it.
macro_rules! with_kinds {
    ($take:ident) => {
        $take! {
            Pod: own("", "pods").short("po").warned().churning() => pod::Pod,
            Node: own("", "nodes").short("no").cluster_scoped() => node::Node,
            Namespace: own("", "namespaces").short("ns").cluster_scoped() => admission::Namespace,
            Deployment: own("apps", "deployments").short("deploy").warned() => controller::Controller,
            ReplicaSet: own("apps", "replicasets").short("rs").warned().churning() => controller::Controller,
            StatefulSet: own("apps", "statefulsets").short("sts").warned() => controller::Controller,
            DaemonSet: own("apps", "daemonsets").short("ds").warned() => controller::Controller,
            ReplicationController: own("", "replicationcontrollers").short("rc").warned() => controller::Controller,
            Job: own("batch", "jobs").warned().churning() => controller::Controller,
            CronJob: own("batch", "cronjobs").short("cj").warned() => controller::Controller,
            RuntimeClass: own("node.k8s.io", "runtimeclasses").cluster_scoped() => admission::RuntimeClass,
            PersistentVolumeClaim: own("", "persistentvolumeclaims").short("pvc").churning() => storage::Pvc,
            PersistentVolume: own("", "persistentvolumes").short("pv").cluster_scoped().churning() => storage::Volume,
            StorageClass: own("storage.k8s.io", "storageclasses").short("sc").cluster_scoped() => storage::StorageClass,
            CSINode: own("storage.k8s.io", "csinodes").cluster_scoped().churning() => storage::CsiNode,
            VolumeAttachment: own("storage.k8s.io", "volumeattachments").cluster_scoped().churning() => storage::Attachment,
            LimitRange: own("", "limitranges").short("limits") => admission::LimitRange,
            ResourceQuota: own("", "resourcequotas").short("quota").churning() => admission::Quota,
            ServiceAccount: own("", "serviceaccounts").short("sa") => admission::ServiceAccount,
            PriorityClass: own("scheduling.k8s.io", "priorityclasses").short("pc").cluster_scoped() => admission::PriorityClass,
            PodDisruptionBudget: own("policy", "poddisruptionbudgets").short("pdb").churning() => pdb::Pdb,
            HorizontalPodAutoscaler: own("autoscaling", "horizontalpodautoscalers").short("hpa").churning() => autoscalers::Hpa,
            Service: own("", "services").short("svc").churning() => webhook::Service,
            MutatingWebhookConfiguration: own(ADMISSION, "mutatingwebhookconfigurations").cluster_scoped().churning() => webhook::Configuration,
            ValidatingWebhookConfiguration: own(ADMISSION, "validatingwebhookconfigurations").cluster_scoped().churning() => webhook::Configuration,
            Event: own("", "events").short("ev").churning() => event::Event,
            ResourceClaim: optional("resource.k8s.io", "resourceclaims").churning() => devices::Claim,
            DeviceClass: optional("resource.k8s.io", "deviceclasses").cluster_scoped() => devices::Class,
            ResourceClaimTemplate: optional("resource.k8s.io", "resourceclaimtemplates") => devices::ClaimTemplate,
            ResourceSlice: optional("resource.k8s.io", "resourceslices").cluster_scoped().churning() => devices::Slice,
            DeviceTaintRule: optional("resource.k8s.io", "devicetaintrules").cluster_scoped() => devices::TaintRule,
            QueuedWorkload: foreign("Workload.kueue.x-k8s.io", "workloads").churning() => queues::Workload,
            LocalQueue: foreign("LocalQueue.kueue.x-k8s.io", "localqueues").churning() => queues::LocalQueue,
            ClusterQueue: foreign("ClusterQueue.kueue.x-k8s.io", "clusterqueues").cluster_scoped().churning() => queues::ClusterQueue,
            ResourceFlavor: foreign("ResourceFlavor.kueue.x-k8s.io", "resourceflavors").cluster_scoped() => queues::Flavor,
            NodePool: foreign("NodePool.karpenter.sh", "nodepools").cluster_scoped().churning() => autoscalers::NodePool,
            MachineDeployment: foreign("MachineDeployment.cluster.x-k8s.io", "machinedeployments").churning() => autoscalers::MachineGroup,
            MachineSet: foreign("MachineSet.cluster.x-k8s.io", "machinesets").churning() => autoscalers::MachineGroup,
            OpenShiftMachineSet: foreign("MachineSet.machine.openshift.io", "machinesets").churning() => autoscalers::MachineGroup,
            ComputeClass: foreign("ComputeClass.cloud.google.com", "computeclasses").cluster_scoped() => autoscalers::ComputeClass,
            OpenShiftScheduler: foreign("Scheduler.config.openshift.io", "schedulers").cluster_scoped() => admission::OpenShiftScheduler,
        }
    };
}
pub(crate) use with_kinds;

macro_rules! declare {
    ($($kind:ident: $info:expr => $module:ident::$wire:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];
            const INFO: &[KindInfo] = &[$($info.named(stringify!($kind))),*];
        }
    };
}
with_kinds!(declare);

/// Read through adapters, and written without their group. The list is closed: any later adapter's subjects are
/// `Kind.group` whether it is built in or the user's, so building one in renames nothing.
const ADAPTED: &[KindInfo] = &[
    own("", "configmaps").short("cm").named("ConfigMap"),
    optional("confidentialcontainers.org", "ccruntimes").short("ccr").cluster_scoped().named("CcRuntime"),
    optional("kataconfiguration.openshift.io", "kataconfigs").cluster_scoped().named("KataConfig"),
    optional("nvidia.com", "clusterpolicies").cluster_scoped().named("ClusterPolicy"),
    optional("nvidia.com", "nvidiadrivers").short("nvd").cluster_scoped().named("NVIDIADriver"),
    optional("postgresql.cnpg.io", "clusters").named("Cluster"),
    optional("monitoring.coreos.com", "prometheuses").short("prom").named("Prometheus"),
    optional("monitoring.coreos.com", "alertmanagers").short("am").named("Alertmanager"),
    optional("operator.knative.dev", "knativeservings").named("KnativeServing"),
    optional("operators.coreos.com", "catalogsources").short("catsrc").named("CatalogSource"),
];

#[derive(Debug)]
pub struct KindInfo {
    /// As a subject writes it.
    pub kind: &'static str,
    pub group: &'static str,
    /// `None` for a kind that a cluster may not have, whose version comes from discovery.
    pub version: Option<&'static str>,
    pub plural: &'static str,
    pub short: &'static str,
    pub namespaced: bool,
    /// The webhook is asked about it.
    pub warned: bool,
    /// Controllers change it all the time, so history need not have its every version.
    pub churning: bool,
}

const fn own(group: &'static str, plural: &'static str) -> KindInfo {
    KindInfo { version: Some("v1"), ..optional(group, plural) }
}

const fn optional(group: &'static str, plural: &'static str) -> KindInfo {
    KindInfo { kind: "", group, version: None, plural, short: "", namespaced: true, warned: false, churning: false }
}

const fn foreign(kind: &'static str, plural: &'static str) -> KindInfo {
    let mut dot = 0;
    while kind.as_bytes()[dot] != b'.' {
        dot += 1;
    }
    optional(kind.split_at(dot + 1).1, plural).named(kind)
}

impl KindInfo {
    const fn named(self, kind: &'static str) -> Self {
        if self.kind.is_empty() { Self { kind, ..self } } else { self }
    }

    const fn short(self, short: &'static str) -> Self {
        Self { short, ..self }
    }

    const fn cluster_scoped(self) -> Self {
        Self { namespaced: false, ..self }
    }

    const fn warned(self) -> Self {
        Self { warned: true, ..self }
    }

    const fn churning(self) -> Self {
        Self { churning: true, ..self }
    }

    /// The kind as the API server writes it.
    pub fn plain_kind(&self) -> &'static str {
        self.kind.split_once('.').map_or(self.kind, |(kind, _)| kind)
    }

    /// It holds other programs' settings and perhaps secrets, so it is only ever read by name.
    pub fn is_config_map(&self) -> bool {
        self.kind == ADAPTED[0].kind
    }
}

impl Kind {
    /// Looks up a kind as a subject writes it.
    pub fn of(subject_kind: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == subject_kind)
    }

    pub fn info(self) -> &'static KindInfo {
        &Self::INFO[self as usize]
    }

    pub fn as_str(self) -> &'static str {
        self.info().kind
    }

    pub fn text(self) -> &'static Text {
        static TEXTS: LazyLock<Vec<Text>> = LazyLock::new(|| Kind::INFO.iter().map(|info| info.kind.into()).collect());
        &TEXTS[self as usize]
    }
}

impl AsRef<str> for Kind {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq<Kind> for Text {
    fn eq(&self, kind: &Kind) -> bool {
        self == kind.text()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Looks up a kind of either table as a subject writes it.
pub fn kind_info(subject_kind: &str) -> Option<&'static KindInfo> {
    Kind::INFO.iter().chain(ADAPTED).find(|info| info.kind == subject_kind)
}

/// The kind as a subject writes it. `api_version` is `group/version`, `group/` or `v1`.
pub fn subject_kind(api_version: &str, kind: &str) -> Text {
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let is_plain = match kind_info(kind) {
        Some(info) if info.group == group => true,
        Some(info) if info.version.is_none() => false,
        _ => !group.contains('.') || ["events.k8s.io", "networking.k8s.io", "scheduling.k8s.io"].contains(&group),
    };
    if is_plain { kind.into() } else { format!("{kind}.{group}").into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_foreign_kinds_carry_their_group() {
        assert_eq!(subject_kind("apps/v1", "Deployment"), "Deployment");
        assert_eq!(subject_kind("postgresql.cnpg.io/v1", "Cluster"), "Cluster");
        assert_eq!(subject_kind("cluster.x-k8s.io/v1beta1", "Cluster"), "Cluster.cluster.x-k8s.io");
        assert_eq!(subject_kind("apps.kruise.io/v1beta1", "StatefulSet"), "StatefulSet.apps.kruise.io");
    }

    #[test]
    fn every_row_is_found_by_its_group_and_kind() {
        for kind in Kind::ALL {
            let written = subject_kind(&format!("{}/", kind.info().group), kind.info().plain_kind());
            assert_eq!(Kind::of(&written), Some(*kind));
        }
    }
}
