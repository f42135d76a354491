//! Where Kubernetes' own kinds keep their placement fields, and what the API server accepts in them.

use super::shape::Role::{Holder, Operand, Placement};
use super::shape::Shape::{Integer, LabelKey, LabelValue, Labels, OneOf, Text};
use super::shape::{Record, Shape};
use crate::engine::model::Kind;
use crate::engine::model::label::check_key;
use crate::text::yaml::{Node, Value};

/// Checked in a manifest, but never read from a cluster, and so not in the table of kinds.
const POD_TEMPLATE: &str = "PodTemplate";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

const POD_FIELDS: &str = "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks \
    ephemeralContainers evictionResponders hostAliases hostIPC hostNetwork hostPID hostUsers hostname \
    hostnameOverride imagePullSecrets overhead preemptionPolicy priority priorityClassName readinessGates \
    resourceClaims resources restartPolicy schedulingGroup securityContext serviceAccount serviceAccountName \
    setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds volumes workloadRef";
const CONTAINER_FIELDS: &str = "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports \
    readinessProbe resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin \
    stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir";
const CONTROLLER_FIELDS: &str = "minReadySeconds ordinals paused persistentVolumeClaimRetentionPolicy \
    podManagementPolicy progressDeadlineSeconds replicas revisionHistoryLimit selector serviceName strategy \
    updateStrategy volumeClaimTemplates";
const JOB_FIELDS: &str = "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions \
    managedBy manualSelector maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy selector \
    successPolicy suspend ttlSecondsAfterFinished";
const CRON_JOB_FIELDS: &str = "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds \
    successfulJobsHistoryLimit suspend timeZone";

/// The shape of a built-in kind that has placement fields.
pub fn built_in(kind: &str) -> Option<Shape> {
    let job = || holder("template", pod_template(), JOB_FIELDS);
    let (name, shape) = match Kind::of(kind) {
        Some(Kind::Pod) => ("spec", pod_spec().one()),
        None if kind == POD_TEMPLATE => ("template", pod_template()),
        Some(
            Kind::ReplicationController | Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet | Kind::ReplicaSet,
        ) => ("spec", holder("template", pod_template(), CONTROLLER_FIELDS)),
        Some(Kind::Job) => ("spec", job()),
        Some(Kind::CronJob) => ("spec", holder("jobTemplate", holder("spec", job(), "metadata"), CRON_JOB_FIELDS)),
        Some(Kind::RuntimeClass) => {
            ("scheduling", Record::new(Placement, [("nodeSelector", Labels), ("tolerations", tolerations())]).one())
        }
        Some(Kind::PersistentVolume) => {
            let affinity = Record::new(Placement, [("required", node_selector_terms())]);
            ("spec", Record::new(Operand, [("nodeAffinity", affinity.one())]).one())
        }
        _ => return None,
    };
    Some(holder(name, shape, "apiVersion kind metadata status handler overhead"))
}

fn holder(name: &str, shape: Shape, others: &'static str) -> Shape {
    Record::new(Holder, [(name, shape)]).others(others).one()
}

pub fn pod_template() -> Shape {
    holder("spec", pod_spec().one(), "metadata")
}

pub fn pod_spec() -> Record {
    let containers = || Record::new(Holder, []).others(CONTAINER_FIELDS).many();
    let named = |name| Record::new(Placement, [("name", name)]).required(&["name"]);
    let fields = [
        ("nodeSelector", Labels),
        ("affinity", affinity()),
        ("tolerations", tolerations()),
        ("topologySpreadConstraints", topology_spread()),
        ("nodeName", Text),
        ("runtimeClassName", Text),
        ("schedulerName", Text),
        ("schedulingGates", named(Text).many()),
        ("os", named(OneOf(&["linux", "windows"])).one()),
        ("containers", containers()),
        ("initContainers", containers()),
    ];
    Record::new(Holder, fields).others(POD_FIELDS)
}

pub fn affinity() -> Shape {
    let fields =
        [("nodeAffinity", node_affinity()), ("podAffinity", pod_affinity()), ("podAntiAffinity", pod_affinity())];
    Record::new(Placement, fields).one()
}

pub fn node_affinity() -> Shape {
    // The API server checks that values are legal labels only in required terms.
    Record::new(
        Placement,
        [(REQUIRED, node_selector_terms()), (PREFERRED, weighted("preference", node_term(Text), &["weight"]))],
    )
    .one()
}

fn node_selector_terms() -> Shape {
    Record::new(Placement, [("nodeSelectorTerms", node_term(LabelValue).many())]).required(&["nodeSelectorTerms"]).one()
}

fn node_term(value: Shape) -> Shape {
    let expressions = requirement(LabelKey, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"], value);
    let fields = requirement(OneOf(&["metadata.name"]), &["In", "NotIn"], Text).rule(|term| {
        let is_node_name = |name: &str| check_key(&format!("{name}/a")).is_ok();
        let is_sound =
            matches!(term.get("values").map(Node::items), Some([name]) if name.as_str().is_some_and(is_node_name));
        (!is_sound).then(|| ("values", "must have exactly one node name, in lower case, in `values`".into()))
    });
    Record::new(Placement, [("matchExpressions", expressions.many()), ("matchFields", fields.many())]).one()
}

fn requirement(key: Shape, operators: &'static [&'static str], value: Shape) -> Record {
    let fields = [("key", key), ("operator", OneOf(operators)), ("values", value.many())];
    Record::new(Placement, fields).required(&["key", "operator"]).rule(|term| {
        let operator = term.text("operator")?;
        let needs = match (operator, length(term, "values")) {
            ("In" | "NotIn", 0) => "needs at least one entry in `values`; `Exists` matches any value",
            ("Exists" | "DoesNotExist", 1..) => "takes no `values`; `In` and `NotIn` do",
            ("Gt" | "Lt", 0 | 2..) => "needs exactly one entry in `values`",
            _ => return None,
        };
        Some(("operator", format!("has the operator `{operator}`, which {needs}")))
    })
}

pub fn label_selector() -> Shape {
    let expressions = requirement(LabelKey, &["In", "NotIn", "Exists", "DoesNotExist"], LabelValue);
    Record::new(Placement, [("matchLabels", Labels), ("matchExpressions", expressions.many())]).one()
}

fn pod_affinity() -> Shape {
    let fields = [
        ("labelSelector", label_selector()),
        ("namespaceSelector", label_selector()),
        ("namespaces", Text.many()),
        ("topologyKey", LabelKey),
        ("matchLabelKeys", LabelKey.many()),
        ("mismatchLabelKeys", LabelKey.many()),
    ];
    let term = Record::new(Placement, fields).required(&["topologyKey"]);
    Record::new(
        Placement,
        [
            (REQUIRED, term.clone().many()),
            (PREFERRED, weighted("podAffinityTerm", term.one(), &["weight", "podAffinityTerm"])),
        ],
    )
    .one()
}

fn weighted(name: &str, term: Shape, required: &'static [&'static str]) -> Shape {
    let rule = |term: &Node| {
        let weight = integer(term, "weight").filter(|weight| !(1..=100).contains(weight))?;
        Some(("weight", format!("has the `weight` {weight}, and it must be from 1 to 100")))
    };
    Record::new(Placement, [("weight", Integer), (name, term)]).required(required).rule(rule).many()
}

pub fn tolerations() -> Shape {
    let fields = [
        ("key", LabelKey),
        ("operator", OneOf(&["Equal", "Exists", "Gt", "Lt"])),
        ("value", LabelValue),
        ("effect", OneOf(&["NoSchedule", "PreferNoSchedule", "NoExecute"])),
        ("tolerationSeconds", Integer),
    ];
    Record::new(Placement, fields).rule(toleration_rule).many()
}

fn toleration_rule(toleration: &Node) -> Option<(&'static str, String)> {
    let (operator, value) = (toleration.text("operator").unwrap_or("Equal"), toleration.text("value"));
    let (field, complaint) = if operator != "Exists" && toleration.text("key").is_none() {
        ("operator", "has no `key`, which is allowed only with `operator: Exists`")
    } else if operator == "Exists" && value.is_some() {
        ("value", "has a `value` with `operator: Exists`; remove the value, or use `operator: Equal`")
    } else if matches!(operator, "Gt" | "Lt") && value.is_none_or(|value| value.parse::<i64>().is_err()) {
        ("operator", "compares numbers with its `operator`, and its `value` is not a whole number")
    } else if integer(toleration, "tolerationSeconds").is_some() && toleration.text("effect") != Some("NoExecute") {
        ("tolerationSeconds", "has `tolerationSeconds`, which is allowed only with `effect: NoExecute`")
    } else {
        return None;
    };
    Some((field, complaint.into()))
}

pub fn topology_spread() -> Shape {
    let fields = [
        ("maxSkew", Integer),
        ("minDomains", Integer),
        ("topologyKey", Text),
        ("whenUnsatisfiable", OneOf(&["DoNotSchedule", "ScheduleAnyway"])),
        ("labelSelector", label_selector()),
        ("matchLabelKeys", LabelKey.many()),
        ("nodeAffinityPolicy", OneOf(&["Honor", "Ignore"])),
        ("nodeTaintsPolicy", OneOf(&["Honor", "Ignore"])),
    ];
    let rule = |spread: &Node| {
        if let Some(field) = ["maxSkew", "minDomains"].into_iter().find(|it| integer(spread, it).is_some_and(|n| n < 1))
        {
            return Some((field, format!("has a `{field}` below 1")));
        }
        (integer(spread, "minDomains").is_some() && spread.text("whenUnsatisfiable") != Some("DoNotSchedule"))
            .then(|| ("minDomains", "has `minDomains`, which needs `whenUnsatisfiable: DoNotSchedule`".into()))
    };
    // The Prometheus operator's own addition.
    let record = Record::new(Placement, fields).others("additionalLabelSelectors");
    record.required(&["maxSkew", "topologyKey", "whenUnsatisfiable"]).rule(rule).many()
}

fn length(map: &Node, name: &str) -> usize {
    map.get(name).map_or(0, |list| list.items().len())
}

fn integer(map: &Node, name: &str) -> Option<i64> {
    if let Value::Typed(value, _) = &map.get(name)?.value { value.as_i64() } else { None }
}
