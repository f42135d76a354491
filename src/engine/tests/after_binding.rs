//! Pods that have a node and do not run: kubelet rejections, and plugins that a node lacks.

use super::*;
use crate::engine::findings::PodState;
use crate::engine::history;
use crate::engine::model::Code;

const GPU: &str = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]";

/// A controller whose status says that it has been seen.
pub fn controller(kind: &str, name: &str, wanted: u32, spec: &str) -> Value {
    let counts = match kind {
        "DaemonSet" => format!("status: {{desiredNumberScheduled: {wanted}, observedGeneration: 1}}"),
        "Job" => format!("spec: {{parallelism: {wanted}}}, status: {{startTime: '{START}'}}"),
        _ => format!("spec: {{replicas: {wanted}}}, status: {{observedGeneration: 1}}"),
    };
    with(workload(kind, name, spec), &counts)
}

pub fn in_state(mut pod: Value, status: &str) -> Value {
    pod["status"] = json!({});
    with(pod, &format!("status: {{{status}}}"))
}

fn rejected(owner: &Value, name: &str, node: &str, reason: &str) -> Value {
    let message = if reason == "Evicted" { "The node had condition: [DiskPressure]" } else { "because" };
    in_state(
        pod_of(owner, name, node),
        &format!("phase: Failed, reason: {reason}, message: 'Pod was rejected: {message}'"),
    )
}

pub fn creating(pod: Value) -> Value {
    in_state(pod, "phase: Pending, conditions: [{type: PodReadyToStartContainers, status: 'False'}]")
}

fn at(object: Value, time: Timestamp) -> Value {
    with(object, &format!("metadata: {{creationTimestamp: '{time}'}}"))
}

pub fn event(pod: &str, reason: &str, message: &str) -> Value {
    let mut event = object("v1", "Event", &format!("{pod}.{reason}"), "lastTimestamp: '2026-06-01T12:00:30Z'");
    event["involvedObject"] = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "ns", "name": pod});
    (event["reason"], event["message"]) = (reason.into(), message.into());
    event
}

fn agent(name: &str, host_path: &str, spec: &str) -> Value {
    let comma = if spec.is_empty() { "" } else { ", " };
    controller("DaemonSet", name, 0, &format!("volumes: [{{name: a, hostPath: {{path: {host_path}}}}}]{comma}{spec}"))
}

fn all_said(finding: &Finding) -> String {
    finding.fixes.iter().fold(finding.summary.clone(), |all, fix| format!("{all} {}", fix.summary))
}

#[test]
fn every_kubelet_reason_is_reported_with_what_to_change() {
    for (reason, advice) in [
        ("OutOfmemory", "static pod"),
        ("NodeAffinity", "labels and taints"),
        ("NodePorts", "host port"),
        ("Evicted", "relieve the pressure"),
        ("UnexpectedAdmissionError", "device plugin"),
        ("TopologyAffinityError", "NUMA"),
        ("SMTAlignmentError", "threads per core"),
        ("SysctlForbidden", "allowedUnsafeSysctls"),
        ("PodOSNotSupported", "kubernetes.io/os"),
        ("VolumeAttachmentLimitExceeded", "CSINode"),
        ("AppArmor", "enable AppArmor"),
        ("PodLevelResourcesNotSupported", "upgrade"),
        ("ReasonOfTheFuture", "kubelet's log"),
    ] {
        let web = controller("ReplicaSet", "web", 1, "");
        let failed = ["web-1", "web-2"].map(|name| rejected(&web, name, "n1", reason));
        let mut world = World::new(&[&[node("n1", ""), web], &failed[..]].concat());
        assert_eq!(world.alarms(), NONE, "{reason}");
        assert_eq!(world.wait(2).alarms(), ["error pod-rejected web"], "{reason}");
        assert_has(
            &world.finding("web").summary,
            &format!("kubelet of node n1 keeps rejecting its pods with {reason}"),
        );
        assert_has(&all_said(world.finding("web")), advice);
        assert_eq!(world.workload("web").account.count(PodState::Rejected), 1);
    }
}

#[test]
fn a_rejection_names_what_sends_the_pods_back() {
    let pressed = tainted(node("n1", ""), "key: node.kubernetes.io/disk-pressure, effect: NoSchedule");
    let with_gpu = |name| with(node(name, ""), "status: {allocatable: {nvidia.com/gpu: 1}}");
    for (spec, first, reason, sender, patched) in [
        ("nodeName: n1", node("n1", ""), "OutOfcpu", "nodeName: n1", r#""nodeName":null"#),
        ("tolerations: [{operator: Exists}]", pressed, "Evicted", "wildcard toleration", r#""tolerations":[]"#),
        (GPU, with_gpu("n1"), "UnexpectedAdmissionError", "still advertises 1 nvidia.com/gpu", "NotIn"),
    ] {
        let web = controller("ReplicaSet", "web", 1, spec);
        let failed = ["web-1", "web-2"].map(|name| rejected(&web, name, "n1", reason));
        let mut world = World::new(&[&[first, with_gpu("n2"), web], &failed[..]].concat());
        assert_eq!(world.wait(2).alarms(), ["error pod-rejected web"], "{reason}");
        assert_has(&world.finding("web").summary, sender);
        assert_has(&world.commands("web")[0], patched);
    }
}

#[test]
fn a_rejected_pod_that_fits_on_no_node_is_told_to_lower_its_request() {
    let spec = "nodeName: n1, containers: [{name: main, resources: {requests: {cpu: 6}}}]";
    let web = controller("Deployment", "web", 1, spec);
    let set = owned_by(&web, controller("ReplicaSet", "web-1", 1, spec));
    let failed = ["web-1-a", "web-1-b"].map(|name| rejected(&set, name, "n1", "OutOfcpu"));
    let next = in_state(pod_of(&set, "web-1-c", "n1"), "phase: Pending");
    let mut world = World::new(&[&[node("n1", ""), node("n2", ""), web, set, next], &failed[..]].concat());
    assert_eq!(world.wait(3).alarms(), ["error pod-rejected web"]);
    assert_has(&all_said(world.finding("web")), "Lower its cpu request to 3000m");
    let commands = world.commands("web").concat();
    assert!(!commands.contains("nodeName") && !commands.contains("maxSurge"), "{commands}");
}

#[test]
fn what_a_reboot_leaves_behind_is_no_finding_even_while_the_workload_is_short() {
    let web = controller("ReplicaSet", "web", 2, "containers: [{name: main, resources: {requests: {cpu: 3}}}]");
    let leftovers = ["old-1", "old-2"].map(|name| rejected(&web, name, "n1", "NodeAffinity"));
    let mut world = World::new(&[&[node("n1", ""), web.clone()], &leftovers[..]].concat());
    let later = world.now + SignedDuration::from_secs(30);
    world.apply(&[at(pod_of(&web, "web-1", "n1"), later), at(pod_of(&web, "web-2", ""), later)]);
    assert_eq!(world.wait(5).alarms(), ["error unschedulable web"]);
}

#[test]
fn a_stateful_set_that_deletes_its_rejected_pod_stays_reported_and_its_neighbour_does_not_flap() {
    let big = "containers: [{name: main, resources: {requests: {cpu: 3}}}]";
    let (db, other) = (controller("StatefulSet", "db", 1, big), controller("ReplicaSet", "other", 1, big));
    let mut world = World::new(&[node("n1", ""), db.clone(), pod_of(&other, "other-1", ""), other]);
    let mut seen: Vec<Vec<String>> = Vec::new();
    for _ in 0..12 {
        world.now += SignedDuration::from_secs(40);
        let [bound, failed] =
            [in_state(pod_of(&db, "db-0", "n1"), "phase: Pending"), rejected(&db, "db-0", "n1", "SysctlForbidden")]
                .map(|pod| at(pod, world.now));
        seen.push(world.apply(&[bound]).alarms());
        seen.push(world.apply(&[failed]).alarms());
        seen.push(world.delete("Pod/ns/db-0").alarms());
    }
    let both = ["error pod-rejected db", "error unschedulable other"];
    assert!(seen[21..].iter().all(|alarms| *alarms == both), "{seen:?}");
    let running = at(pod_of(&db, "db-0", "n1"), world.now);
    assert_eq!(world.apply(&[running]).alarms(), ["error unschedulable other"]);
}

#[test]
fn a_sibling_that_started_does_not_hide_the_pod_that_is_rejected() {
    let web = controller("ReplicaSet", "web", 2, "nodeName: n1");
    let mut world = World::new(&[node("n1", ""), rejected(&web, "web-1", "n1", "OutOfcpu"), web.clone()]);
    let sibling = at(pod_of(&web, "web-2", "n1"), world.now + SignedDuration::from_secs(5));
    assert_eq!(world.apply(&[sibling]).wait(3).alarms(), ["error pod-rejected web"]);
}

#[test]
fn events_alone_tell_of_a_daemon_set_whose_rejected_pod_is_gone() {
    let logs = controller("DaemonSet", "logs", 1, "");
    let told = event("logs-x7k2p", "Evicted", "The node had condition: [DiskPressure].");
    let mut world = World::new(&[node("n1", ""), logs, told]);
    assert_eq!(world.wait(3).alarms(), ["error pod-rejected logs"]);
    assert_has(&world.finding("logs").summary, "node n1");
}

#[test]
fn pending_pods_that_keep_being_replaced_do_not_restart_the_grace_period() {
    let web = controller("ReplicaSet", "web", 1, "containers: [{name: main, resources: {requests: {cpu: 9}}}]");
    let mut world = World::new(&[node("n1", ""), web.clone()]);
    for round in 0..5 {
        world.now += SignedDuration::from_secs(40);
        let next = at(pod_of(&web, &format!("web-{}", round + 1), ""), world.now);
        world.delete(&format!("Pod/ns/web-{round}")).apply(&[next]);
    }
    assert_eq!(world.alarms(), ["error unschedulable web"]);
}

#[test]
fn each_kind_of_plugin_is_followed_to_the_taint_that_keeps_its_agent_off() {
    let dedicated = tainted(node("n1", ""), "key: team, value: a, effect: NoSchedule");
    let tolerant = "tolerations: [{key: team, operator: Exists}]";
    let class = object("node.k8s.io/v1", "RuntimeClass", "kata", "handler: kata-qemu");
    for (supplier, path, spec, reason, message, plugin) in [
        (
            "kata-deploy",
            "/etc/containerd",
            "runtimeClassName: kata",
            "FailedCreatePodSandBox",
            r#"no runtime for "kata-qemu" is configured"#,
            "runtime handler kata-qemu",
        ),
        (
            "kata-deploy",
            "/etc/crio",
            "runtimeClassName: kata",
            "FailedCreatePodSandBox",
            "failed to find runtime handler kata-qemu from runtime list",
            "runtime handler kata-qemu",
        ),
        (
            "csi-nfs-node",
            "/var/lib/kubelet/plugins/csi-nfsplugin",
            "hostname: a",
            "FailedMount",
            "driver name nfs.csi.k8s.io not found in the list of registered CSI drivers",
            "CSI driver nfs.csi.k8s.io",
        ),
        (
            "ebs-csi-node",
            "/k/plugins_registry",
            "hostname: a",
            "FailedAttachVolume",
            "CSINode n1 does not contain driver ebs.csi.aws.com",
            "CSI driver ebs.csi.aws.com",
        ),
        (
            "overlay",
            "/etc/cni/net.d",
            "hostname: a",
            "FailedCreatePodSandBox",
            "failed to setup network for sandbox",
            "network plugin",
        ),
        (
            "gpu-dra-plugin",
            "/var/run/cdi",
            "hostname: a",
            "FailedPrepareDynamicResources",
            "DRA driver gpu.example.com is not registered",
            "DRA driver gpu.example.com",
        ),
    ] {
        let web = controller("ReplicaSet", "web", 1, &format!("{tolerant}, {spec}"));
        let bystander = agent("node-exporter", path, "tolerations: [{operator: Exists}]");
        let mut world = World::new(&[
            dedicated.clone(),
            node("n2", ""),
            class.clone(),
            agent(supplier, path, ""),
            bystander,
            creating(pod_of(&web, "web-1", "n1")),
            web,
            event("web-1", reason, message),
        ]);
        assert_eq!(world.alarms(), NONE, "{plugin}");
        assert_eq!(world.wait(2).alarms(), ["error node-plugin-missing web"], "{plugin}");
        let summary = &world.finding("web").summary;
        assert_has(summary, plugin);
        assert_has(
            summary,
            &format!("DaemonSet/ns/{supplier} should supply it, but does not tolerate the taint team=a"),
        );
        assert_has(&world.commands("web")[0], &format!("patch daemonset {supplier}"));
        assert_eq!(world.workload("web").account.count(PodState::CannotStart), 1);
    }
}

#[test]
fn a_pending_pod_is_blamed_on_the_crashing_plugin_of_its_only_node() {
    let no_cni = with(
        tainted(node("n1", ""), "key: node.kubernetes.io/not-ready, effect: NoSchedule"),
        "status: {conditions: [{type: Ready, status: 'False', message: 'NetworkReady=false reason:NetworkPluginNotReady'}]}",
    );
    let no_gpu = with(node("n1", ""), "status: {allocatable: {nvidia.com/gpu: 0}}");
    for (host, name, path, spec) in
        [(no_cni, "calico-node", "/etc/cni/net.d", ""), (no_gpu, "nvidia-device-plugin", "/k/device-plugins", GPU)]
    {
        let (web, plugin) =
            (controller("ReplicaSet", "web", 1, spec), agent(name, path, "tolerations: [{operator: Exists}]"));
        let crashing =
            "phase: Running, containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]";
        let mut world =
            World::new(&[host, in_state(pod_of(&plugin, "p", "n1"), crashing), plugin, pod_of(&web, "web-1", ""), web]);
        assert_eq!(world.wait(2).alarms(), ["error node-plugin-missing web"], "{name}");
        assert_has(&world.finding("web").summary, "its pod p there is failing with CrashLoopBackOff");
        assert_has(&all_said(world.finding("web")), "kubectl -n ns logs pod/p");
    }
}

#[test]
fn a_missing_secret_a_slow_pull_and_a_single_sandbox_failure_are_counted_and_are_no_findings() {
    let web = controller("ReplicaSet", "web", 3, "");
    let pods = ["a", "b", "c"].map(|name| creating(pod_of(&web, name, "n1")));
    let once =
        with(event("c", "FailedCreatePodSandBox", "failed to setup network"), &format!("lastTimestamp: '{START}'"));
    let others = [node("n1", ""), web, event("a", "FailedMount", r#"secret "tls" not found"#), once];
    let mut world = World::new(&[&others[..], &pods].concat());
    assert_eq!(world.wait(5).alarms(), NONE);
    let account = &world.workload("web").account;
    assert_eq!([PodState::CannotStart, PodState::NotKnown].map(|state| account.count(state)), [2, 1]);
    assert_has(&account.shortages[0].detail, r#"FailedMount on pod a: secret "tls" not found"#);
}

#[test]
fn a_labelled_node_without_the_handler_is_not_done_and_shares_its_cause_with_the_victim() {
    let host = |handlers| {
        with(node("n1", "katacontainers.io/kata-runtime: 'true'"), &format!("status: {{runtimeHandlers: {handlers}}}"))
    };
    let (installer, web) =
        (controller("DaemonSet", "kata-deploy", 1, ""), controller("ReplicaSet", "web", 1, "runtimeClassName: kata"));
    let class = object("node.k8s.io/v1", "RuntimeClass", "kata", "handler: kata-qemu");
    let pods = [pod_of(&installer, "k", "n1"), creating(pod_of(&web, "web-1", "n1"))];
    let mut world = World::new(&[&[host("[{name: runc}]"), class, installer, web], &pods[..]].concat());
    assert_eq!(world.alarms(), NONE);
    assert_eq!(world.wait(2).alarms(), ["error node-plugin-missing web", "error operand-failed kata-deploy"]);
    assert_eq!(world.finding("web").cause, world.finding("kata-deploy").cause);
    assert_has(&world.workload("kata-deploy").operand.as_ref().unwrap().nodes[0].why, "labelled, but not working");
    assert_eq!(world.apply(&[host("[{name: runc}, {name: kata-qemu}]")]).alarms(), NONE);
    assert_eq!(world.apply(&[host("[]")]).alarms(), NONE);
}

#[test]
fn kata_deploy_in_job_mode_is_named_for_a_node_that_joined_later() {
    let dispatcher =
        with(workload("Job", "kata-deploy-install-dispatcher", ""), &format!("status: {{completionTime: '{START}'}}"));
    let fresh = with(
        tainted(node("n1", ""), "key: katacontainers.io/kata-runtime, effect: NoSchedule"),
        &format!("metadata: {{creationTimestamp: '{START}'}}"),
    );
    let mut world = World::new(&[fresh, dispatcher]);
    assert_eq!(world.wait(11).alarms(), ["warning node-not-joining n1"]);
    assert_has(&all_said(&world.view().totals().findings[0]), "run helm upgrade");
}

#[test]
fn a_pod_is_recorded_on_a_node_only_once_the_kubelet_accepts_it_or_does_not_answer() {
    let web = controller("ReplicaSet", "web", 2, "");
    let bound = in_state(pod_of(&web, "web-2", "n2"), "phase: Pending");
    let placed = ["placement-changed", "verdict-changed", "finding-opened"];
    for (answer, expected) in [
        (Some(rejected(&web, "web-2", "n2", "OutOfcpu")), &[][..]),
        (Some(creating(bound.clone())), &placed),
        (None, &placed),
    ] {
        let objects = [node("n1", "tier: a"), node("n2", ""), pod_of(&web, "web-1", "n1"), web.clone()];
        let mut world =
            World::with_settings("policies: [{name: a, namespaces: [ns], nodeSelector: {tier: a}}]", &objects);
        let mut recorded = Arc::new(analyze(&world.cluster, &world.settings, None, world.now));
        let mut record = |world: &World| {
            let view = analyze(&world.cluster, &world.settings, world.view.as_ref(), world.view().time);
            let after = history::to_record(&recorded, view.into());
            let entries = history::entries(&recorded, &after, world.now, history::Dating::Observed);
            recorded = after;
            let is_wanted =
                |entry: &&history::Entry| entry.detail.finding.as_ref().is_none_or(|it| it.code == Code::OffPolicy);
            entries.iter().filter(is_wanted).map(|entry| entry.kind.as_str()).collect::<Vec<_>>()
        };
        assert_eq!(record(world.apply(std::slice::from_ref(&bound))), NONE);
        match answer {
            Some(pod) => world.apply(&[pod]),
            None => world.wait(1),
        };
        assert_eq!(record(&world), expected);
    }
}
