//! After any sequence of changes, an updated view equals one worked out afresh.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::engine::findings::Subject;
use crate::engine::model::{Key, Kind};

thread_local! {
    static EVALUATED: RefCell<Vec<String>> = RefCell::default();
}

/// Notes who is evaluated, and plays a fault in a rule for a workload named `panics` that has pods.
pub fn on_evaluating(subject: &Subject) {
    EVALUATED.with_borrow_mut(|names| names.push(subject.key.name.to_string()));
    assert!(subject.key.name != "panics" || subject.pods.is_empty(), "a test asked for this");
}

/// The names of the subjects that are evaluated meanwhile.
pub fn evaluated_by(work: impl FnOnce()) -> Vec<String> {
    EVALUATED.take();
    work();
    EVALUATED.take()
}

const SETTINGS: &str = "
policies:
  - {name: fast, workloads: ['*/ns/a'], nodeSelector: {disk: ssd}, exclusive: true}
  - {name: agents, workloads: ['DaemonSet/*'], everyNode: true}
ignore: [{code: partial-match, reason: known, until: 2026-06-01}]
";

const SPECS: &[&str] = &[
    "",
    "nodeSelector: {disk: ssd}",
    "nodeSelector: {disk: SSD, worker: ''}",
    "nodeSelector: {worker: ''}, tolerations: [{operator: Exists}]",
    "runtimeClassName: a",
    "priorityClassName: a, serviceAccountName: a, containers: [{name: main, resources: {requests: {cpu: 2}}}]",
    "resourceClaims: [{name: card, resourceClaimName: a}]",
    "topologySpreadConstraints: [{topologyKey: disk, maxSkew: 1, labelSelector: {matchLabels: {app: a}}}]",
    "containers: [{name: main, resources: {requests: {cpu: 3}}}]",
    "containers: [{name: main, resources: {requests: {example.com/gpu: 1}}}], nodeSelector: {disk: hdd}",
    "hostNetwork: true, containers: [{name: main, ports: [{containerPort: 80}]}]",
    "volumes: [{name: data, persistentVolumeClaim: {claimName: a}}]",
    "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: disk, labelSelector: {}}]}}",
];

/// Every kind that is no node, pod or workload, each with a name and some forms.
#[rustfmt::skip]
const OTHERS: &[(&str, &str, &str, &[&str])] = &[
    ("v1", "Namespace", "ns", &["", "metadata: {annotations: {openshift.io/node-selector: 'disk=ssd'}}",
        "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}"]),
    ("config.openshift.io/v1", "Scheduler", "cluster", &["spec: {defaultNodeSelector: 'disk=hdd'}"]),
    ("node.k8s.io/v1", "RuntimeClass", "a", &["", "scheduling: {nodeSelector: {disk: hdd}}"]),
    ("v1", "LimitRange", "a", &["spec: {limits: [{type: Container, defaultRequest: {cpu: 5}}]}"]),
    ("v1", "ResourceQuota", "a", &["spec: {hard: {pods: 1}}, status: {used: {pods: 1}}", "spec: {hard: {pods: 9}}"]),
    ("v1", "ServiceAccount", "a", &[""]),
    ("v1", "Service", "a", &["spec: {selector: {app: a}}"]),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "a", &["spec: {maxReplicas: 9, scaleTargetRef: {kind: Deployment, name: a}}"]),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "a", &["", WEBHOOKS]),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "a", &["", WEBHOOKS]),
    ("scheduling.k8s.io/v1", "PriorityClass", "a", &["value: 10", "value: -10, globalDefault: true"]),
    ("policy/v1", "PodDisruptionBudget", "a", &["spec: {selector: {}, maxUnavailable: 0}"]),
    ("v1", "Event", "a", &["reason: TriggeredScaleUp, involvedObject: {name: p1}",
        "reason: NotTriggerScaleUp, involvedObject: {name: p2}",
        "reason: ScaleDown, involvedObject: {apiVersion: v1, kind: Node, name: n1}",
        "reason: FailedCreate, message: denied, involvedObject: {apiVersion: apps/v1, kind: StatefulSet, name: a}"]),
    ("v1", "PersistentVolumeClaim", "a", &["spec: {volumeName: a}, status: {phase: Bound}", "spec: {storageClassName: a}"]),
    ("v1", "PersistentVolume", "a", &["spec: {csi: {driver: d}, accessModes: [ReadWriteOnce]}",
        "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [nvme]}]}]}}}"]),
    ("storage.k8s.io/v1", "StorageClass", "a", &["provisioner: d", "provisioner: d, volumeBindingMode: WaitForFirstConsumer"]),
    ("storage.k8s.io/v1", "CSINode", "n1", &["spec: {drivers: [{name: d, allocatable: {count: 0}}]}"]),
    ("storage.k8s.io/v1", "VolumeAttachment", "a",
        &["spec: {attacher: d, nodeName: n2, source: {persistentVolumeName: a}}, status: {attached: true}"]),
    ("resource.k8s.io/v1", "ResourceClaim", "a", &["spec: {devices: {requests: [{exactly: {deviceClassName: a}}]}}"]),
    ("resource.k8s.io/v1", "DeviceClass", "a", &["", "spec: {extendedResourceName: example.com/gpu}"]),
    ("resource.k8s.io/v1", "ResourceClaimTemplate", "a", &["spec: {spec: {devices: {requests: [{exactly: {deviceClassName: a}}]}}}"]),
    ("resource.k8s.io/v1", "ResourceSlice", "a", &["spec: {driver: d, nodeName: n1, pool: {name: p, resourceSliceCount: 1}, devices: [{name: a}]}"]),
    ("resource.k8s.io/v1beta2", "DeviceTaintRule", "a", &["spec: {deviceSelector: {}, taint: {key: broken, effect: NoSchedule}}"]),
    ("kueue.x-k8s.io/v1beta2", "Workload", "a", &["metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: a-0}]},
        spec: {queueName: a, podSets: [{template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}]}"]),
    ("kueue.x-k8s.io/v1beta2", "LocalQueue", "a", &["spec: {clusterQueue: a}"]),
    ("kueue.x-k8s.io/v1beta2", "ClusterQueue", "a", &["", "spec: {namespaceSelector: {},
        resourceGroups: [{coveredResources: [cpu], flavors: [{name: a, resources: [{name: cpu, nominalQuota: 9}]}]}]}"]),
    ("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "a", &["spec: {nodeLabels: {disk: hdd}}"]),
    ("karpenter.sh/v1", "NodePool", "a", &["spec: {limits: {cpu: 1}, template: {metadata: {labels: {disk: hdd}}}}",
        "spec: {template: {spec: {startupTaints: [{key: warming, effect: NoSchedule}]}}}"]),
    ("cluster.x-k8s.io/v1beta1", "MachineDeployment", "a", &[GROUP]),
    ("cluster.x-k8s.io/v1beta1", "MachineSet", "b", &[GROUP]),
    ("machine.openshift.io/v1beta1", "MachineSet", "c", &[GROUP]),
    ("cloud.google.com/v1", "ComputeClass", "d", &[""]),
];

const GROUP: &str = "metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '2',
    capacity.cluster-autoscaler.kubernetes.io/labels: 'disk=ssd'}}";

const WEBHOOKS: &str = "webhooks: [{name: w, clientConfig: {service: {namespace: ns, name: a}},
    rules: [{apiGroups: [''], resources: [pods], operations: [CREATE]}]}]";

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn any_object(random: &mut Rng) -> Value {
    let (name, spec) = (pick(random, &["a", "b"]), pick(random, SPECS));
    let host = pick(random, &["", "n1", "n2", "n3"]);
    let run = format!("{name}-{}", random.u8(..2));
    let counts = pick(random, &["", "spec: {replicas: 2}, status: {replicas: 0, desiredNumberScheduled: 2}"]);
    let owners = [
        workload("ReplicaSet", &run, spec),
        workload("Job", &run, spec),
        with(workload(pick(random, &["StatefulSet", "DaemonSet"]), name, spec), counts),
        with(workload(pick(random, &["Deployment", "CronJob"]), name, spec), counts),
        workload("ReplicationController", name, spec),
        object(
            "postgresql.cnpg.io/v1",
            "Cluster",
            name,
            "spec: {affinity: {nodeSelector: {disk: ssd}}}, status: {phase: Setting up primary}",
        ),
        object(
            "confidentialcontainers.org/v1beta1",
            "CcRuntime",
            name,
            "spec: {ccNodeSelector: {matchLabels: {worker: ''}}}",
        ),
    ];
    let owner = &owners[random.usize(..owners.len())];
    match random.u8(..28) {
        0..=1 => {
            let labels = pick(
                random,
                &[
                    "disk: ssd",
                    "disk: hdd, worker: 'true'",
                    "disk: ssd, worker: ''",
                    "kubernetes.io/os: windows",
                    "disk: ssd, karpenter.sh/nodepool: a",
                    "cloud.google.com/gke-nodepool: b",
                ],
            );
            let spec = pick(
                random,
                &[
                    "",
                    "",
                    "unschedulable: true",
                    "taints: [{key: example.com/gpu, effect: NoSchedule}]",
                    "taints: [{key: warming, effect: NoSchedule}]",
                    "taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]",
                ],
            );
            with(
                node(pick(random, &["n1", "n2", "n3"]), labels),
                &format!("spec: {{{spec}}}, metadata: {{creationTimestamp: '{START}'}}"),
            )
        }
        2..=4 | 20.. => {
            let (api_version, kind, name, variants) = OTHERS[random.usize(..OTHERS.len())];
            object(api_version, kind, name, pick(random, variants))
        }
        5..=8 => owner.clone(),
        9..=11 => owned_by(owner, owners[random.usize(..3)].clone()),
        12 => bare_pod(&format!("p{}", random.u8(..12)), host, spec),
        _ => {
            let status = pick(
                random,
                &[
                    "",
                    "",
                    "",
                    "status: {phase: Succeeded}",
                    "status: {phase: Pending, conditions: []}",
                    "status: {nominatedNodeName: n1}",
                ],
            );
            with(pod_of(owner, &format!("p{}", random.u8(..12)), host), status)
        }
    }
}

/// An object goes, or it or its whole kind can no longer be read.
fn any_loss(random: &mut Rng, cluster: &Cluster) -> Option<Change> {
    let key: Key = random.choice(cluster.objects().map(|(key, _)| key.clone()).collect::<Vec<_>>())?;
    let scope = Scope { kind: key.kind.clone(), name: None };
    Some(match random.u8(..30) {
        0..=7 => Change::Delete(key),
        8..=10 => Change::Unreadable(Key { name: pick(random, &["a", "b", "n2"]).into(), ..key }, "garbled".into()),
        11 => Change::Unlisted(scope, "forbidden".into()),
        12..=20 => Change::Listed(scope, cluster.of_kind(&key.kind).map(|(key, _)| key.clone()).collect()),
        _ => return None,
    })
}

/// The same memory of the past, with nothing worked out to reuse.
fn afresh(world: &World, mut memory: View) -> View {
    let earlier = memory.cluster.as_mut().unwrap();
    earlier.apply(Change::Unlisted(Scope { kind: "Other".into(), name: None }, "judge every subject".into()));
    earlier.apply(world.decode(&node("survey-again", "")));
    analyze(&world.cluster, &world.settings, Some(&memory), world.now)
}

/// The cluster's own indexes hold what they would if its objects had only just arrived.
fn assert_indexed(cluster: &Cluster) {
    let mut rebuilt = Cluster::default();
    cluster.objects().for_each(|(key, object)| _ = rebuilt.apply(Change::Apply(key.clone(), object.clone())));
    let indexes = |it: &Cluster| {
        let mut notable: Vec<_> =
            it.port_holders().chain(it.nominated_pods()).chain(it.waiting_pods()).cloned().collect();
        for pod in it.pods(None) {
            let (namespace, labels) = (&pod.key.namespace, &pod.template.labels);
            let selector = crate::engine::model::Selector { match_labels: (**labels).clone(), ..Default::default() };
            let matching = it.pods_matching(Some(namespace), &selector);
            assert!(it.pods(Some(namespace)).filter(|it| selector.matches(&it.template.labels)).eq(matching));
            let terms = pod.template.needs.anti_affinity.iter();
            notable.extend(terms.flat_map(|term| it.pods_with_anti_affinity(namespace, term)).cloned());
        }
        let about =
            |key: &Key| (it.pods_owned_by(key).to_vec(), it.children(key).count(), it.events_about(key).count());
        let loads: Vec<_> = it.loads(&"cpu".into()).map(|(node, pods, cpu)| (node.clone(), pods, cpu)).collect();
        (notable, loads, cluster.objects().map(|(key, _)| about(key)).collect::<Vec<_>>())
    };
    assert_eq!(indexes(cluster), indexes(&rebuilt));
}

#[test]
fn an_updated_view_equals_a_fresh_one() {
    let (mut codes, mut kinds) = (BTreeSet::new(), BTreeSet::new());
    let other_settings =
        ["", "gracePeriod: 0s", "pools: {labels: [disk], declared: [{name: d, labels: {worker: ''}}]}"];
    for seed in 0..std::env::var("INCREMENTAL_SEEDS").map_or(30, |seeds| seeds.parse().unwrap()) {
        let mut random = Rng::with_seed(seed);
        let mut world = World::with_settings(SETTINGS, &[node("n1", "disk: ssd")]);
        for step in 0..120 {
            let mut changes: Vec<Change> =
                (0..random.usize(..3)).map(|_| world.decode(&any_object(&mut random))).collect();
            changes.extend(any_loss(&mut random, &world.cluster));
            changes.into_iter().for_each(|change| _ = world.cluster.apply(change));
            world.now += SignedDuration::from_secs(random.choice([0, 0, 1, 1, 30, 30, 200, 3600]).unwrap());
            if random.u8(..40) == 0 {
                world.now += SignedDuration::from_hours(31 * 24);
            } else if random.u8(..30) == 0 {
                world.settings = Settings::parse(pick(&mut random, &other_settings)).unwrap().into();
            }
            let before = world.view.take().unwrap();
            let updated = analyze(&world.cluster, &world.settings, Some(&before), world.now);
            let (fresh, at) = (afresh(&world, before), format!("seed {seed}, step {step}"));
            assert_eq!(Vec::from_iter(updated.workloads.keys()), Vec::from_iter(fresh.workloads.keys()), "{at}");
            for (updated, fresh) in updated.workloads.values().zip(fresh.workloads.values()) {
                assert_eq!(updated, fresh, "{at}");
            }
            let rest = |view: &View| (view.node_findings.clone(), view.cluster_wide.clone(), view.next_review);
            assert_eq!(rest(&updated), rest(&fresh), "{at}");
            assert!(!updated.cluster_wide.not_checked.iter().any(|it| it.reason.contains("fault in Bayplan")), "{at}");
            assert_eq!(updated.totals().pod_count, world.cluster.pods(None).count(), "{at}");
            codes.extend(updated.totals().findings.iter().map(|finding| finding.code));
            kinds.extend(world.cluster.objects().filter_map(|(key, _)| Kind::of(&key.kind)));
            world.view = Some(updated);
        }
        assert_indexed(&world.cluster);
    }
    assert!(codes.len() >= 14, "only {codes:?} were exercised");
    assert_eq!(Vec::from_iter(kinds), Kind::ALL, "a new kind needs a line in OTHERS");
}

#[test]
fn a_changed_node_or_namespace_evaluates_again_only_what_it_can_affect() {
    let [ssd, hdd, any] = [("ssd", "nodeSelector: {disk: ssd}"), ("hdd", "nodeSelector: {disk: hdd}"), ("any", "")]
        .map(|(name, spec)| workload("Deployment", name, spec));
    let elsewhere = with(workload("Deployment", "elsewhere", ""), "metadata: {namespace: other}");
    let nodes = [node("a", "disk: ssd"), node("b", "disk: ssd"), node("c", "disk: hdd")];
    let mut world = World::new(&[&nodes[..], &[pod_of(&any, "any-1", "c"), ssd, hdd, any, elsewhere]].concat());
    let mut evaluated_after = |objects: &[Value]| {
        EVALUATED.take();
        world.apply(objects);
        EVALUATED.take()
    };
    assert_eq!(evaluated_after(&[node("b", "disk: ssd, rack: '7'")]), NONE);
    assert_eq!(evaluated_after(&[node("b", "disk: nvme")]), ["ssd"]);
    assert_eq!(evaluated_after(&[node("c", "disk: hdd, rack: '7'")]), ["any"]);
    assert_eq!(evaluated_after(&[object("v1", "Namespace", "other", "")]), ["elsewhere"]);
    assert_eq!(evaluated_after(&[node("0-sorts-first", "")]), ["any", "elsewhere"]);
    evaluated_after(&Vec::from_iter((0..40).map(|number| node(&format!("more-{number}"), ""))));
    assert_eq!(evaluated_after(&[node("one-among-many", "")]), NONE);
    assert_eq!(world.view().workloads[&"Deployment/ns/any".parse::<Key>().unwrap()].eligible.len(), 45);
}

#[test]
fn an_object_that_turns_out_unreadable_is_no_longer_missing() {
    let unreadable = |name: &str| Change::Unreadable(Key::of(Kind::RuntimeClass, "", name), "garbled".into());
    let mut world = World::new(&[node("n1", ""), workload("Deployment", "web", "runtimeClassName: b")]);
    assert_eq!(world.change([unreadable("a")]).findings(), ["error no-matching-node web"]);
    assert_eq!(world.change([unreadable("b")]).findings(), NONE);
}

#[test]
fn a_panic_costs_one_subject_its_evaluation() {
    let [faulty, lost] = ["panics", "lost"].map(|name| workload("StatefulSet", name, "nodeSelector: {disk: ssd}"));
    let mut world = World::new(&[node("n1", ""), faulty.clone()]);
    world.apply(&[pod_of(&faulty, "panics-0", ""), lost]);
    assert_eq!(world.findings(), ["error no-matching-node lost", "error no-matching-node panics"]);
    assert_has(&world.view().cluster_wide.not_checked[0].reason, "StatefulSet/ns/panics could not be evaluated");
    assert_eq!(world.delete("Pod/ns/panics-0").view().not_checked(), NONE);
}
