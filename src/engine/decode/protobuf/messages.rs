//! The numbers of the fields that the decoders read, as in Kubernetes' `generated.proto`. A field that is added to a
//! pod's or a ReplicaSet's form belongs here too, and in the objects of `tests/product/watch/protobuf.rs`.

use Type::{Bool, Inline, Integer, Json, List, Map, Object, Quantity, String, Time, Unless};

pub struct Message {
    pub fields: &'static [Field],
    /// Set where the decoders note unknown fields: the numbers of those that are understood and not read.
    pub only_others: Option<&'static [u64]>,
}

/// Its number, and its name in JSON.
pub struct Field(pub u64, pub &'static str, pub Type);

pub enum Type {
    String,
    Integer,
    Bool,
    Quantity,
    Time,
    /// A message that holds JSON.
    Json,
    Object(&'static Message),
    /// In JSON, its fields are its parent's.
    Inline(&'static Message),
    List(&'static Type),
    Map(&'static Type),
    /// Not read where its message has the field of that number.
    Unless(u64, &'static Type),
}

/// The list after a `+` is `only_others`.
macro_rules! messages {
    ($($name:ident { $($number:literal $field:literal: $kind:expr),* $(,)? } $(+ $others:expr;)?)*) => {$(
        pub const $name: Message = Message {
            fields: &[$(Field($number, $field, $kind)),*],
            only_others: [$(Some($others.as_slice()),)? None][0],
        };
    )*};
}

messages! {
    STATUS { 3 "message": String, 5 "details": Object(&STATUS_DETAILS), 6 "code": Integer }
    STATUS_DETAILS { 5 "retryAfterSeconds": Integer }

    POD_LIST { 1 "metadata": Object(&LIST_META), 2 "items": List(&Object(&POD)) }
    LIST_META { 2 "resourceVersion": String, 3 "continue": String }
    POD { 1 "metadata": Object(&OBJECT_META), 2 "spec": Object(&POD_SPEC), 3 "status": Object(&POD_STATUS) }
    OBJECT_META {
        1 "name": String,
        2 "generateName": String,
        3 "namespace": String,
        5 "uid": String,
        7 "generation": Integer,
        8 "creationTimestamp": Time,
        9 "deletionTimestamp": Time,
        11 "labels": Map(&String),
        12 "annotations": Map(&String),
        13 "ownerReferences": List(&Object(&OWNER_REFERENCE)),
        14 "finalizers": List(&String),
        17 "managedFields": Unless(13, &List(&Object(&MANAGED_FIELDS))),
    }
    MANAGED_FIELDS { 1 "manager": String, 4 "time": Time, 7 "fieldsV1": Json }
    OWNER_REFERENCE { 1 "kind": String, 3 "name": String, 5 "apiVersion": String, 6 "controller": Bool }
    NAMED { 1 "name": String }
    PRESENT {}

    REPLICA_SET_LIST { 1 "metadata": Object(&LIST_META), 2 "items": List(&Object(&REPLICA_SET)) }
    REPLICA_SET { 1 "metadata": Object(&OBJECT_META), 2 "spec": Object(&REPLICAS), 3 "status": Object(&REPLICAS_STATUS) }
    REPLICAS { 1 "replicas": Integer, 3 "template": Object(&POD_TEMPLATE), 4 "minReadySeconds": Integer }
    POD_TEMPLATE { 1 "metadata": Object(&OBJECT_META), 2 "spec": Object(&POD_SPEC) }
    REPLICAS_STATUS { 1 "replicas": Integer, 3 "observedGeneration": Integer, 6 "conditions": List(&Object(&REPLICAS_CONDITION)) }
    REPLICAS_CONDITION { 1 "type": String, 2 "status": String, 3 "lastTransitionTime": Time, 4 "reason": String, 5 "message": String }

    POD_SPEC {
        1 "volumes": List(&Object(&VOLUME)),
        2 "containers": List(&Object(&CONTAINER)),
        5 "activeDeadlineSeconds": Integer,
        7 "nodeSelector": Map(&String),
        8 "serviceAccountName": String,
        9 "serviceAccount": String,
        10 "nodeName": String,
        11 "hostNetwork": Bool,
        12 "hostPID": Bool,
        13 "hostIPC": Bool,
        14 "securityContext": Object(&POD_SECURITY_CONTEXT),
        18 "affinity": Object(&AFFINITY),
        19 "schedulerName": String,
        20 "initContainers": List(&Object(&CONTAINER)),
        22 "tolerations": List(&Object(&TOLERATION)),
        24 "priorityClassName": String,
        25 "priority": Integer,
        29 "runtimeClassName": String,
        31 "preemptionPolicy": String,
        32 "overhead": Map(&Quantity),
        33 "topologySpreadConstraints": List(&Object(&SPREAD)),
        36 "os": Object(&NAMED),
        37 "hostUsers": Bool,
        38 "schedulingGates": List(&Object(&NAMED)),
        39 "resourceClaims": List(&Object(&RESOURCE_CLAIM)),
        40 "resources": Object(&RESOURCES),
        43 "schedulingGroup": Object(&SCHEDULING_GROUP),
    } + [3, 4, 6, 15, 16, 17, 21, 23, 26, 27, 28, 30, 34, 35, 41];
    SCHEDULING_GROUP { 1 "podGroupName": String }
    RESOURCE_CLAIM { 1 "name": String, 3 "resourceClaimName": String, 4 "resourceClaimTemplateName": String }
    TOLERATION { 1 "key": String, 2 "operator": String, 3 "value": String, 4 "effect": String, 5 "tolerationSeconds": Integer }

    CONTAINER {
        1 "name": String,
        2 "image": String,
        6 "ports": List(&Object(&PORT)),
        8 "resources": Object(&RESOURCES),
        15 "securityContext": Object(&SECURITY_CONTEXT),
        24 "restartPolicy": String,
    }
    PORT { 2 "hostPort": Integer, 3 "containerPort": Integer, 4 "protocol": String, 5 "hostIP": String }
    RESOURCES { 1 "limits": Map(&Quantity), 2 "requests": Map(&Quantity) }

    POD_SECURITY_CONTEXT {
        2 "runAsUser": Integer,
        3 "runAsNonRoot": Bool,
        8 "windowsOptions": Object(&WINDOWS_OPTIONS),
        10 "seccompProfile": Object(&SECCOMP_PROFILE),
    }
    SECURITY_CONTEXT {
        1 "capabilities": Object(&CAPABILITIES),
        2 "privileged": Bool,
        4 "runAsUser": Integer,
        5 "runAsNonRoot": Bool,
        7 "allowPrivilegeEscalation": Bool,
        9 "procMount": String,
        10 "windowsOptions": Object(&WINDOWS_OPTIONS),
        11 "seccompProfile": Object(&SECCOMP_PROFILE),
    }
    CAPABILITIES { 1 "add": List(&String), 2 "drop": List(&String) }
    SECCOMP_PROFILE { 1 "type": String }
    WINDOWS_OPTIONS { 4 "hostProcess": Bool }

    VOLUME { 1 "name": String, 2 "": Inline(&VOLUME_SOURCE) }
    VOLUME_SOURCE {
        1 "hostPath": Object(&HOST_PATH),
        2 "emptyDir": Object(&EMPTY_DIR),
        7 "nfs": Object(&PRESENT),
        10 "persistentVolumeClaim": Object(&CLAIM_SOURCE),
        28 "csi": Object(&CSI),
        29 "ephemeral": Object(&EPHEMERAL),
    } + [6, 16, 19, 26, 30];
    HOST_PATH { 1 "path": String }
    EMPTY_DIR { 1 "medium": String }
    CLAIM_SOURCE { 1 "claimName": String }
    CSI { 1 "driver": String }
    EPHEMERAL { 1 "volumeClaimTemplate": Object(&CLAIM_TEMPLATE) }
    CLAIM_TEMPLATE { 1 "metadata": Object(&OBJECT_META), 2 "spec": Object(&CLAIM_SPEC) }
    CLAIM_SPEC {
        1 "accessModes": List(&String),
        2 "resources": Object(&RESOURCES),
        3 "volumeName": String,
        4 "selector": Object(&LABEL_SELECTOR),
        5 "storageClassName": String,
        6 "volumeMode": String,
        9 "volumeAttributesClassName": String,
    }

    AFFINITY {
        1 "nodeAffinity": Object(&NODE_AFFINITY),
        2 "podAffinity": Object(&POD_AFFINITY),
        3 "podAntiAffinity": Object(&POD_AFFINITY),
    }
    NODE_AFFINITY {
        1 "requiredDuringSchedulingIgnoredDuringExecution": Object(&NODE_SELECTOR),
        2 "preferredDuringSchedulingIgnoredDuringExecution": List(&Object(&PREFERRED_NODES)),
    }
    NODE_SELECTOR { 1 "nodeSelectorTerms": List(&Object(&NODE_TERM)) }
    PREFERRED_NODES { 2 "preference": Object(&NODE_TERM) }
    NODE_TERM { 1 "matchExpressions": List(&Object(&REQUIREMENT)), 2 "matchFields": List(&Object(&REQUIREMENT)) }
    REQUIREMENT { 1 "key": String, 2 "operator": String, 3 "values": List(&String) }
    POD_AFFINITY {
        1 "requiredDuringSchedulingIgnoredDuringExecution": List(&Object(&POD_TERM)),
        2 "preferredDuringSchedulingIgnoredDuringExecution": List(&Object(&PREFERRED_PODS)),
    }
    PREFERRED_PODS { 2 "podAffinityTerm": Object(&POD_TERM) }
    POD_TERM {
        1 "labelSelector": Object(&LABEL_SELECTOR),
        2 "namespaces": List(&String),
        3 "topologyKey": String,
        4 "namespaceSelector": Object(&LABEL_SELECTOR),
        5 "matchLabelKeys": List(&String),
        6 "mismatchLabelKeys": List(&String),
    }
    LABEL_SELECTOR { 1 "matchLabels": Map(&String), 2 "matchExpressions": List(&Object(&REQUIREMENT)) }
    SPREAD {
        1 "maxSkew": Integer,
        2 "topologyKey": String,
        3 "whenUnsatisfiable": String,
        4 "labelSelector": Object(&LABEL_SELECTOR),
        5 "minDomains": Integer,
        6 "nodeAffinityPolicy": String,
        7 "nodeTaintsPolicy": String,
        8 "matchLabelKeys": List(&String),
    }

    POD_STATUS {
        1 "phase": String,
        2 "conditions": List(&Object(&CONDITION)),
        3 "message": String,
        4 "reason": String,
        7 "startTime": Time,
        8 "containerStatuses": List(&Object(&CONTAINER_STATUS)),
        10 "initContainerStatuses": List(&Object(&CONTAINER_STATUS)),
        11 "nominatedNodeName": String,
        15 "resourceClaimStatuses": List(&Object(&RESOURCE_CLAIM_STATUS)),
    }
    CONDITION { 1 "type": String, 2 "status": String, 4 "lastTransitionTime": Time, 5 "reason": String, 6 "message": String }
    RESOURCE_CLAIM_STATUS { 1 "name": String, 2 "resourceClaimName": String }
    CONTAINER_STATUS {
        1 "name": String,
        2 "state": Object(&CONTAINER_STATE),
        3 "lastState": Object(&CONTAINER_STATE),
        10 "allocatedResources": Map(&Quantity),
        11 "resources": Object(&RESOURCES),
    }
    CONTAINER_STATE { 1 "waiting": Object(&WAITING), 2 "running": Object(&PRESENT), 3 "terminated": Object(&TERMINATED) }
    WAITING { 1 "reason": String, 2 "message": String }
    TERMINATED { 1 "exitCode": Integer, 3 "reason": String, 4 "message": String }
}
