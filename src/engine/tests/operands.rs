//! Each built-in adapter in its healthy, stuck and failed shapes, and the adapters in the docs.

use super::*;
use crate::engine::model::{Phase, Stage};
use crate::engine::operands::Operand;

const WORKER: &str = "node.kubernetes.io/worker: ''";
const DONE: &str = "node.kubernetes.io/worker: '', katacontainers.io/kata-runtime: 'true'";
const CRASHING: &str =
    "status: {conditions: [], containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]}";

impl World {
    fn operand(&self) -> &Operand {
        self.workload("it").operand.as_ref().unwrap()
    }

    fn stages(&self) -> Vec<Stage> {
        self.operand().nodes.iter().map(|node| node.stage).collect()
    }
}

fn cc_runtime(spec: &str) -> Value {
    object("confidentialcontainers.org/v1beta1", "CcRuntime", "it", &format!("spec: {{{spec}}}"))
}

fn conditions(list: &str) -> String {
    format!("status: {{conditions: [{list}]}}")
}

#[test]
fn a_cc_runtime_is_followed_through_its_whole_life() {
    let runtime = cc_runtime("config: {runtimeClasses: [{name: kata}]}");
    let idle = owned_by(
        &runtime,
        workload(
            "DaemonSet",
            "cc-operator-daemon-uninstall",
            "nodeSelector: {confidentialcontainers.org/startuninstall: 'true'}",
        ),
    );
    let mut world = World::new(&[node("a", "node.kubernetes.io/worker: 'true'"), runtime.clone(), idle]);
    assert_eq!(
        (world.operand().phase, world.findings()),
        (Phase::Stalled, vec!["error no-matching-node it".to_owned()])
    );
    assert_has(&world.finding("it").summary, "default selector");
    assert_eq!(world.wait(60).apply(&[node("a", WORKER), node("b", WORKER)]).operand().phase, Phase::Pending);

    let selector = format!("nodeSelector: {{{WORKER}}}");
    let (before, install) = (
        workload("DaemonSet", "cc-operator-pre-install-daemon", &selector),
        workload("DaemonSet", "cc-operator-daemon-install", &selector),
    );
    assert_eq!(world.apply(&[pod_of(&before, "pre-a", "a"), before]).stages(), [Stage::PreInstall, Stage::Waiting]);
    world.wait(9).apply(&[node("a", DONE), pod_of(&install, "install-b", "b"), install.clone()]);
    assert_eq!(
        (world.wait(9).operand().phase, world.stages()),
        (Phase::Installing, vec![Stage::Done, Stage::Installing])
    );
    assert_eq!(world.findings(), NONE);
    assert_eq!(
        (world.wait(1).operand().phase, world.findings()),
        (Phase::Stalled, vec!["error operand-stalled it".to_owned()])
    );
    world.apply(&[with(pod_of(&install, "install-b", "b"), CRASHING)]);
    assert_eq!(
        (world.stages(), world.findings()),
        (vec![Stage::Done, Stage::Failed], vec!["error operand-failed it".to_owned()])
    );
    assert_has(&world.apply(&[node("b", DONE)]).operand().reason, "RuntimeClass kata does not exist");
    assert_eq!(world.apply(&[object("node.k8s.io/v1", "RuntimeClass", "kata", "")]).operand().phase, Phase::Ready);
    world.wait(600).apply(&[with(runtime, &format!("metadata: {{deletionTimestamp: '{START}'}}"))]);
    assert_eq!((world.operand().phase, world.findings()), (Phase::Uninstalling, vec![]));
}

#[test]
fn a_cc_runtime_with_only_expressions_targets_every_node() {
    let world = World::new(&[
        node("a", "tee: x"),
        node("b", ""),
        cc_runtime("ccNodeSelector: {matchExpressions: [{key: tee, operator: Exists}]}"),
    ]);
    assert_eq!((world.operand().nodes.len(), world.findings()), (2, vec!["info selector-ignored it".to_owned()]));
    assert_has(&world.operand().notes.join(" "), "also targets 1 node (b)");
    assert_eq!(
        World::new(&[node("a", ""), cc_runtime("ccNodeSelector: {matchLabels: {worker: null}}")]).operand().nodes.len(),
        1
    );
}

#[test]
fn one_tainted_node_stalls_a_cc_runtime_but_one_that_is_joining_does_not() {
    let mut world = World::new(&[
        node("a", DONE),
        tainted(node("b", WORKER), "key: node.kubernetes.io/not-ready, effect: NoSchedule"),
        cc_runtime(""),
    ]);
    assert_eq!((world.operand().phase, world.findings()), (Phase::Installing, vec![]));
    world.apply(&[tainted(node("b", WORKER), "key: gpu, value: x, effect: NoSchedule")]);
    assert_eq!(
        (world.operand().phase, world.findings()),
        (Phase::Stalled, vec!["error taint-not-tolerated it".to_owned()])
    );
    assert_has(&world.operand().nodes[1].why, "gpu=x:NoSchedule");
    assert_has(&world.commands("it")[0], "ccTolerations");
}

#[test]
fn installers_that_keep_an_old_selector_stall_a_cc_runtime_at_once() {
    let edited = with(
        cc_runtime("ccNodeSelector: {matchLabels: {tee: x}}"),
        "status: {totalNodesCount: 2, installationStatus: {completed: {completedNodesCount: 2}}}",
    );
    let installer = workload("DaemonSet", "cc-operator-daemon-install", &format!("nodeSelector: {{{WORKER}}}"));
    let world =
        World::new(&[node("a", &format!("{DONE}, tee: x")), node("b", "tee: x"), owned_by(&edited, installer), edited]);
    assert_eq!(
        (world.operand().phase, world.findings()),
        (Phase::Stalled, vec!["error operand-stalled it".to_owned()])
    );
    assert_has(
        &world.commands("it")[0],
        r#"daemonset cc-operator-daemon-install --type merge -p '{"spec":{"template":{"spec":{"nodeSelector":{"node.kubernetes.io/worker":null,"tee":"x"}"#,
    );
    assert_has(&world.operand().notes[0], "counts 2 done; the nodes themselves show 1");
}

#[test]
fn a_second_cc_runtime_leaves_the_installers_of_the_first_alone() {
    let first = with(cc_runtime(""), "metadata: {name: first}");
    let installer = workload("DaemonSet", "cc-operator-daemon-install", &format!("nodeSelector: {{{WORKER}}}"));
    let second = cc_runtime("ccNodeSelector: {matchLabels: {tee: ''}}");
    let world = World::new(&[node("a", &format!("{DONE}, tee: 'true'")), owned_by(&first, installer), first, second]);
    assert!(!world.commands("it")[0].contains("daemonset"));
    assert_has(&world.operand().notes.join(" "), "belong to CcRuntime/first");
}

#[test]
fn kata_deploy_trusts_its_own_label_and_not_pod_readiness() {
    let phase = |name: &str, labels: &str, status: &str| {
        let daemon_set = workload("DaemonSet", name, "nodeSelector: {kata: 'true'}");
        let world = World::new(&[node("a", labels), with(pod_of(&daemon_set, "p", "a"), status), daemon_set]);
        world.workload(name).operand.as_ref().map(|operand| operand.phase)
    };
    let installed = "kata: 'true', katacontainers.io/kata-runtime: 'true'";
    let by_default = &format!("{installed}, kata-deploy.katacontainers.io/default: 'true'");
    assert_eq!(phase("kata-deploy", installed, ""), Some(Phase::Ready));
    assert_eq!(phase("kata-as-coco-runtime", by_default, ""), Some(Phase::Ready));
    assert_eq!(phase("kata-deploy-second", by_default, ""), Some(Phase::Installing));
    assert_eq!(phase("kata-deploy", "kata: 'true'", ""), Some(Phase::Installing));
    assert_eq!(phase("kata-deploy", "kata: ''", ""), Some(Phase::Stalled));
    assert_eq!(
        phase("kata-deploy", "kata: 'true', katacontainers.io/kata-runtime: 'false'", CRASHING),
        Some(Phase::Failed)
    );
    assert_eq!(phase("kata-deploy-node-feature-discovery-worker", installed, ""), None);
}

/// Checks one kind with no status, then healthy, with a selector that misses, idle for too long, and failed.
fn shapes(settings: &str, (api_version, kind): (&str, &str), [healthy, missing, busy, failed]: [&str; 4]) {
    let labels = "disk: ssd, node-role.kubernetes.io/worker: '', nvidia.com/gpu.present: 'true', nvidia.com/gpu.deploy.driver: 'true'";
    let world =
        |rest: &str| World::with_settings(settings, &[node("a", labels), object(api_version, kind, "it", rest)]);
    let outcome = |world: &World| (world.operand().phase, world.findings().join(", "));
    assert_eq!(outcome(world("").wait(60)), (Phase::Unknown, String::new()), "{kind}");
    assert_eq!(outcome(world(healthy).wait(60)), (Phase::Ready, String::new()), "{kind}");
    if !missing.is_empty() {
        let mut stuck = world(missing);
        assert_eq!(outcome(stuck.wait(60)), (Phase::Stalled, "error no-matching-node it".to_owned()), "{kind}");
        assert_has(&stuck.commands("it")[0], "ssd");
    }
    assert_eq!(outcome(world(busy).wait(9)), (Phase::Installing, String::new()), "{kind}");
    assert_eq!(outcome(world(busy).wait(10)), (Phase::Stalled, "error operand-stalled it".to_owned()), "{kind}");
    assert_eq!(outcome(&world(failed)), (Phase::Failed, "error operand-failed it".to_owned()), "{kind}");
}

#[test]
fn kata_config() {
    shapes(
        "",
        ("kataconfiguration.openshift.io/v1", "KataConfig"),
        [
            "status: {conditions: [{type: InProgress, status: 'False'}], kataNodes: {nodeCount: 1, readyNodeCount: 1, installed: [a]}}",
            "spec: {kataConfigPoolSelector: {matchExpressions: [{key: disk, operator: In, values: [sdd]}]}}",
            "status: {conditions: [{type: InProgress, status: 'True', reason: Installing}], kataNodes: {nodeCount: 1, installing: [a]}}",
            "status: {conditions: [{type: InProgress, status: 'True', reason: Failed}], kataNodes: {failedToInstall: [a]}}",
        ],
    );
}

#[test]
fn nvidia() {
    let error = |reason: &str| {
        format!("status: {{state: notReady, conditions: [{{type: Error, status: 'True', reason: {reason}}}]}}")
    };
    shapes(
        "",
        ("nvidia.com/v1", "ClusterPolicy"),
        ["status: {state: ready}", "", &error("OperandNotReady"), &error("ReconcileFailed")],
    );
    let missing = "spec: {nodeSelector: {disk: sdd}}, status: {state: ready}";
    shapes(
        "",
        ("nvidia.com/v1alpha1", "NVIDIADriver"),
        ["status: {state: ready}", missing, "status: {state: notReady}", &error("ConflictingNodeSelector")],
    );
    let no_gpu = object(
        "nvidia.com/v1",
        "ClusterPolicy",
        "it",
        "status: {state: ready, conditions: [{type: Ready, status: 'True', reason: NoGPUNodes}]}",
    );
    let mut world = World::new(&[node("a", ""), no_gpu]);
    assert_eq!((world.wait(60).operand().phase, world.alarms()), (Phase::Pending, vec![]));
}

#[test]
fn cloud_native_pg() {
    shapes(
        "",
        ("postgresql.cnpg.io/v1", "Cluster"),
        [
            "spec: {instances: 2}, status: {readyInstances: 2, phase: Cluster in healthy state}",
            "spec: {affinity: {nodeSelector: {disk: sdd}}}",
            "status: {phase: Setting up primary}",
            "status: {phase: Cluster is unrecoverable and needs manual intervention}",
        ],
    );
    let short = object(
        "postgresql.cnpg.io/v1",
        "Cluster",
        "it",
        "spec: {instances: 3}, status: {readyInstances: 2, phase: Waiting}",
    );
    assert_eq!(World::new(&[node("a", ""), short]).operand().phase, Phase::Degraded);
}

#[test]
fn prometheus_and_alertmanager() {
    for kind in ["Prometheus", "Alertmanager"] {
        let [up, down, failed] = [
            "{type: Available, status: 'True'}",
            "{type: Available, status: 'False'}",
            "{type: Reconciled, status: 'False'}",
        ]
        .map(conditions);
        shapes("", ("monitoring.coreos.com/v1", kind), [&up, "spec: {nodeSelector: {disk: sdd}}", &down, &failed]);
    }
}

#[test]
fn a_finding_on_what_an_operand_owns_says_why_it_is_stalled() {
    let prometheus =
        object("monitoring.coreos.com/v1", "Prometheus", "it", &conditions("{type: Available, status: 'False'}"));
    let set = owned_by(
        &prometheus,
        workload("StatefulSet", "prometheus-it", "containers: [{name: main, resources: {requests: {memory: 1Ti}}}]"),
    );
    let mut world = World::new(&[node("a", ""), pod_of(&set, "p", ""), set, prometheus]);
    assert_eq!(
        (world.wait(60).operand().phase, world.findings()),
        (Phase::Stalled, vec!["error unschedulable prometheus-it".to_owned()])
    );
}

#[test]
fn an_operand_is_no_worse_off_than_its_pods() {
    let prometheus = |spec: &str| {
        object(
            "monitoring.coreos.com/v1",
            "Prometheus",
            "it",
            &format!("spec: {{{spec}}}, {}", conditions("{type: Available, status: 'False'}")),
        )
    };
    let set = owned_by(&prometheus(""), workload("StatefulSet", "prometheus-it", ""));
    let cordoned = with(node("a", ""), "spec: {unschedulable: true}");
    let world = World::new(&[cordoned, pod_of(&set, "p", "a"), set, prometheus("")]);
    assert_eq!(world.findings(), ["warning taint-not-tolerated it", "warning taint-not-tolerated prometheus-it"]);
    let mut idle = World::new(&[node("a", ""), prometheus("replicas: 0, nodeSelector: {disk: ssd}")]);
    assert_eq!(idle.wait(60).findings(), ["warning no-matching-node it"]);
}

#[test]
fn without_history_a_node_that_has_just_joined_is_no_stall() {
    let installer = workload("DaemonSet", "cc-operator-daemon-install", &format!("nodeSelector: {{{WORKER}}}"));
    let mut world = World::new(&[
        node("a", DONE),
        node("b", WORKER),
        pod_of(&installer, "p", "a"),
        installer.clone(),
        cc_runtime(""),
    ]);
    world.wait(60).view = None;
    assert_eq!(world.change([]).findings(), NONE);
    world.view = None;
    assert_eq!(world.apply(&[pod_of(&installer, "q", "b")]).findings(), ["error operand-stalled it"]);
}

#[test]
fn knative_serving() {
    let [up, busy, failed] = [
        "{type: Ready, status: 'True'}",
        "{type: Ready, status: 'False', reason: NotReady}",
        "{type: InstallSucceeded, status: 'False', reason: Error}",
    ]
    .map(conditions);
    let missing = "spec: {deployments: [{name: webhook, nodeSelector: {disk: gone}}], workloads: [{name: activator}, {name: webhook, nodeSelector: {disk: sdd}}]}";
    shapes("", ("operator.knative.dev/v1beta1", "KnativeServing"), [&up, missing, &busy, &failed]);
    let world =
        World::new(&[node("a", "disk: ssd"), object("operator.knative.dev/v1beta1", "KnativeServing", "it", missing)]);
    assert_has(
        &world.commands("it")[0],
        r#"--type json -p '[{"op":"add","path":"/spec/workloads/1/nodeSelector","value":{"disk":"ssd"}}]'"#,
    );
}

#[test]
fn catalog_source() {
    shapes(
        "",
        ("operators.coreos.com/v1alpha1", "CatalogSource"),
        [
            "status: {connectionState: {lastObservedState: READY}}",
            "spec: {grpcPodConfig: {nodeSelector: {disk: sdd}}}",
            "status: {connectionState: {lastObservedState: TRANSIENT_FAILURE}}",
            "status: {reason: RegistryServerError, message: no such image}",
        ],
    );
}

#[test]
fn selectors_inside_config_maps_are_evaluated() {
    for (name, key) in [
        ("config-defaults", "default-pod-template: 'nodeSelector: {disk: VALUE}'"),
        ("trivy-operator", r#"scanJob.nodeSelector: '{"disk": "VALUE"}'"#),
    ] {
        let map = |value: &str| object("v1", "ConfigMap", name, &format!("data: {{{}}}", key.replace("VALUE", value)));
        let mut world = World::new(&[node("a", "disk: ssd"), map("ssd")]);
        assert_eq!((world.eligible(name), world.findings()), (vec!["a"], vec![]));
        assert_eq!(world.apply(&[map("sdd")]).findings(), [format!("error no-matching-node {name}")]);
        let broken = map("[").to_string().replace(r#"\"[\""#, "[");
        let decoded = Decoder::new(world.settings.clone()).decode(&"ConfigMap".into(), broken.as_bytes());
        assert!(matches!(decoded, Some(Change::Unreadable(..))), "{decoded:?}");
    }
    assert!(
        World::new(&[object("v1", "ConfigMap", "config-defaults", "data: {revision-timeout-seconds: '300'}")])
            .view()
            .workloads
            .is_empty()
    );
}

#[test]
fn the_adapters_in_the_docs_work() {
    let examples: Vec<&str> = include_str!("../../../docs/reference/operands.md")
        .split("```yaml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    let [plain, rabbit, telemetry] = examples[..] else { panic!("three examples are expected") };
    let [up, busy, failed] =
        ["{type: Ready, status: 'True'}", "{type: Ready, status: 'False'}", "{type: Stalled, status: 'True'}"]
            .map(conditions);
    shapes(plain, ("example.com/v1", "Widget"), [&up, "spec: {nodeSelector: {disk: sdd}}", &busy, &failed]);
    let [up, busy, failed] = [
        "{type: AllReplicasReady, status: 'True'}",
        "{type: AllReplicasReady, status: 'False'}",
        "{type: ReconcileSuccess, status: 'False'}",
    ]
    .map(conditions);
    let missing = "spec: {override: {statefulSet: {spec: {template: {spec: {nodeSelector: {disk: sdd}}}}}}}";
    shapes(rabbit, ("rabbitmq.com/v1beta1", "RabbitmqCluster"), [&up, missing, &busy, &failed]);
    let collector = ("opentelemetry.io/v1beta1", "OpenTelemetryCollector");
    let failed = conditions("{type: Ready, status: 'False', reason: ReconcileError}");
    shapes(
        telemetry,
        collector,
        [
            "status: {scale: {statusReplicas: 2/2}}",
            "spec: {mode: daemonset, nodeSelector: {disk: sdd}}",
            "status: {scale: {statusReplicas: 0/2}}",
            &failed,
        ],
    );
    let sidecar = object(collector.0, collector.1, "it", "spec: {mode: sidecar, nodeSelector: {disk: gone}}");
    assert_eq!(World::with_settings(telemetry, &[node("a", ""), sidecar]).findings(), NONE);
}
