//! Findings and their judgement calls.

mod evidence;
mod missing_pods;

use super::*;

const SSD: &str = "nodeSelector: {disk: ssd}";
const CORDON: &str = "spec: {unschedulable: true}";
const WINDOWS: &str = "kubernetes.io/os: windows";

#[test]
fn one_bad_label_is_one_cause_for_every_kind_that_has_no_pod_to_complain() {
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [ssd]}]}]}}}";
    let world = World::new(&[
        node("a", "disk: SSD"),
        workload("CronJob", "cron", SSD),
        workload("DaemonSet", "agent", affinity),
        with(workload("Deployment", "idle", SSD), "spec: {replicas: 0}"),
        with(workload("CronJob", "paused", SSD), "spec: {suspend: true}"),
        with(workload("Job", "done", SSD), "status: {conditions: [{type: Failed, status: 'True'}]}"),
    ]);
    let expected = [
        "error no-matching-node agent",
        "error no-matching-node cron",
        "warning no-matching-node idle",
        "warning no-matching-node paused",
    ];
    assert_eq!(world.findings(), expected);
    assert!(world.view().totals().findings.iter().all(|finding| finding.cause == world.finding("cron").cause));
}

#[test]
fn a_daemon_set_without_nodes_is_an_error_only_with_a_near_miss_or_a_past() {
    for (label, selector, severity) in [
        ("gpu: 'false'", "gpu: 'true'", "info"),
        ("accelerator: h100", "accelerator: a100", "info"),
        ("amd.com/gpu: 'true'", "nvidia.com/gpu: 'true'", "info"),
        ("", "kubernetes.io/os: linus", "error"),
        ("tier: storage", "tier: stroage", "error"),
        ("monitoring: 'true'", "monitorng: 'true'", "error"),
        ("worker: 'true'", "worker: '', kubernetes.io/os: windows", "info"),
    ] {
        let world =
            World::new(&[node("a", label), workload("DaemonSet", "agent", &format!("nodeSelector: {{{selector}}}"))]);
        assert_eq!(world.findings(), [format!("{severity} no-matching-node agent")], "{selector}");
    }
    let mut world = World::new(&[node("a", "disk: ssd"), workload("DaemonSet", "agent", SSD)]);
    assert_eq!(world.apply(&[node("a", "")]).findings(), ["error no-matching-node agent"]);
}

#[test]
fn a_drain_does_not_flap() {
    let (web, pinned) = (workload("StatefulSet", "web", ""), workload("StatefulSet", "db", SSD));
    let mut world = World::new(&[
        node("a", "disk: ssd"),
        node("b", ""),
        pod_of(&web, "web-0", "a"),
        pod_of(&pinned, "db-0", "a"),
        web.clone(),
        pinned.clone(),
    ]);
    assert_eq!(world.apply(&[with(node("a", "disk: ssd"), CORDON)]).findings(), ["warning taint-not-tolerated db"]);
    let first = world.finding("db").clone();
    assert_eq!(world.commands("db"), ["kubectl uncordon a"]);
    world.wait(1).apply(&[pod_of(&web, "web-0", ""), pod_of(&pinned, "db-0", "")]);
    world.apply(&[with(
        tainted(node("a", "disk: ssd"), "key: node.kubernetes.io/unreachable, effect: NoSchedule"),
        CORDON,
    )]);
    assert_eq!(world.findings(), ["error taint-not-tolerated db"]);
    assert!(world.finding("db").is_same(&first) && world.finding("db").since == first.since);
    assert_eq!(world.commands("db"), NONE);
}

#[test]
fn old_pods_of_a_rollout_have_not_drifted_and_count_toward_the_deployment() {
    let new = workload("Deployment", "web", "nodeSelector: {disk: hdd}");
    let old = owned_by(&new, workload("ReplicaSet", "web-1", SSD));
    let unseen = workload("ReplicaSet", "web-2", "nodeSelector: {disk: hdd}");
    let world = World::new(&[
        node("a", "disk: ssd"),
        node("b", "disk: hdd"),
        pod_of(&old, "p", "a"),
        pod_of(&unseen, "q", "b"),
        new,
        old,
    ]);
    assert_eq!(world.findings(), NONE);
    assert_eq!((world.view().workloads.len(), world.workload("web").bound_pods()), (1, 2));
}

#[test]
fn old_revisions_that_are_alike_are_held_once_and_each_is_still_explained() {
    let web = workload("Deployment", "web", SSD);
    let revision = |hash: &str, spec: &str| {
        let labels = format!("labels: {{app: web, pod-template-hash: {hash}}}");
        let set = owned_by(&web, workload("ReplicaSet", &format!("web-{hash}"), spec));
        with(set, &format!("spec: {{replicas: 0, template: {{metadata: {{{labels}}}}}}}"))
    };
    let (ssd, hdd) = (node("a", "disk: ssd"), node("b", "disk: hdd"));
    let world = World::new(&[ssd, hdd, revision("x", SSD), revision("w", SSD), revision("z", ""), web.clone()]);
    let key = |hash: &str| format!("ReplicaSet/ns/web-{hash}").parse().unwrap();
    let [x, y] = ["x", "w"].map(|hash| world.cluster.controller(&key(hash)).unwrap());
    assert!(Arc::ptr_eq(x, y));
    assert_eq!(["x", "z"].map(|hash| world.view().explain(&key(hash)).unwrap().eligible.len()), [1, 2]);
}

#[test]
fn a_waiting_pod_gets_its_grace_and_a_fixed_one_is_not_blamed_for_a_stale_message() {
    let big = workload("StatefulSet", "big", "containers: [{name: main, resources: {limits: {cpu: 6}}}]");
    let gated = bare_pod(
        "gated",
        "",
        "schedulingGates: [{name: wait}], containers: [{name: main, resources: {limits: {cpu: 60}}}]",
    );
    let mut world = World::new(&[node("a", ""), pod_of(&big, "big-0", ""), big, gated]);
    assert_eq!(world.wait(1).findings(), NONE);
    assert_eq!(world.wait(1).findings(), ["error unschedulable big", "info not-admitted gated"]);
    assert_has(&world.finding("big").summary, "6 cpu");
    assert_has(&world.commands("big")[0], r#"{"name":"main","resources":{"requests":{"cpu":"3000m"}}}"#);
    assert_eq!(
        world.apply(&[with(node("b", ""), "status: {allocatable: {cpu: 8}}")]).findings(),
        ["info not-admitted gated"]
    );
    assert_has(&world.wait(3).finding("big").summary, "not modelled");
}

#[test]
fn another_scheduler_is_said_to_be_unmodelled() {
    let mut world =
        World::new(&[node("a", ""), with(bare_pod("p", "", "schedulerName: volcano"), "status: {conditions: []}")]);
    assert_has(&world.wait(2).finding("p").summary, "scheduler volcano");
    assert_has(&world.view().explain(&"Pod/ns/p".parse().unwrap()).unwrap().caveats[0], "not modelled");
}

#[test]
fn an_autoscaler_holds_the_alarm_until_a_pod_has_waited_too_long() {
    let job = workload("Job", "train", "nodeSelector: {gpu: a100}");
    let event = object("v1", "Event", "e", "reason: TriggeredScaleUp, involvedObject: {namespace: ns, name: p}");
    let pool = object(
        "karpenter.sh/v1",
        "NodePool",
        "gpu",
        "spec: {template: {spec: {requirements: [{key: gpu, operator: Exists}]}}}",
    );
    let leaving =
        tainted(node("g", "gpu: a100, agentpool: gpu"), "key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule");
    let declared = "pools: {declared: [{name: gpu, labels: {gpu: a100}}]}";
    for (settings, evidence) in [(declared, vec![]), ("", vec![event]), ("", vec![pool.clone()]), ("", vec![leaving])] {
        let mut world = World::with_settings(settings, &[evidence, vec![node("a", "")]].concat());
        world.delete("Node/g").apply(&[pod_of(&job, "p", ""), job.clone()]);
        assert_eq!(world.wait(9).findings(), ["info no-matching-node train"]);
        assert_eq!(world.wait(1).findings(), ["error no-matching-node train"]);
    }
    for useless in [
        "spec: {template: {spec: {taints: [{key: gpu, effect: NoSchedule}]}}}",
        "status: {conditions: [{type: Ready, status: 'False'}]}",
        "spec: {limits: {cpu: 8}}, status: {resources: {cpu: 8}}",
    ] {
        assert_eq!(
            World::new(&[node("a", ""), with(pool.clone(), useless), job.clone()]).findings(),
            ["error no-matching-node train"]
        );
    }
}

#[test]
fn an_autoscaler_excuses_only_what_its_nodes_could_have() {
    let pool = object(
        "karpenter.sh/v1",
        "NodePool",
        "any",
        "spec: {template: {spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}}}",
    );
    let gpu = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]";
    for (selector, severity) in [
        ("kubernetes.io/arch: arm64", "info"),
        ("karpenter.sh/capacity-type: spot", "info"),
        ("kubernetes.io/arch: x86_64", "error"),
        ("karpenter.sh/capacity-type: ondemand", "error"),
        ("topology.kubernetes.io/zoen: a", "error"),
    ] {
        let job = workload("CronJob", "job", &format!("nodeSelector: {{{selector}}}, {gpu}"));
        assert_eq!(
            World::new(&[node("a", ""), pool.clone(), job]).findings(),
            [format!("{severity} no-matching-node job")],
            "{selector}"
        );
    }
    let arm = workload("CronJob", "job", "nodeSelector: {kubernetes.io/arch: arm64}");
    let declared = World::with_settings("pools: {declared: [{name: batch}]}", &[node("a", ""), arm]);
    assert_eq!(declared.findings(), ["error no-matching-node job"]);
}

#[test]
fn a_volume_in_an_empty_zone_is_no_fault_where_karpenter_can_add_a_node() {
    let zone = "{key: topology.ebs.csi.aws.com/zone, operator: In, values: [b]}";
    let mut world = World::new(&[
        node("a", "topology.ebs.csi.aws.com/zone: a"),
        object(
            "v1",
            "PersistentVolume",
            "v",
            &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{zone}]}}]}}}}}}"),
        ),
        object("v1", "PersistentVolumeClaim", "c", "spec: {volumeName: v}, status: {phase: Bound}"),
        workload("CronJob", "job", "volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]"),
    ]);
    assert_eq!(world.findings(), ["warning unschedulable job"]);
    assert_eq!(world.apply(&[object("karpenter.sh/v1", "NodePool", "any", "")]).findings(), NONE);
}

#[test]
fn stock_add_ons_and_fargate_raise_no_alarm() {
    let operator = workload("StatefulSet", "cni", "hostNetwork: true, tolerations: [{operator: Exists}]");
    let control_plane = tainted(node("cp", ""), "key: node-role.kubernetes.io/control-plane, effect: NoSchedule");
    assert_eq!(World::new(&[control_plane, node("a", ""), pod_of(&operator, "p", "cp"), operator]).alarms(), NONE);
    let fargate = tainted(node("f", ""), "key: eks.amazonaws.com/compute-type, value: fargate, effect: NoSchedule");
    assert_eq!(
        World::new(&[fargate, workload("Deployment", "web", ""), workload("DaemonSet", "agent", "")]).alarms(),
        NONE
    );
}

#[test]
fn refused_pods_are_reported_unless_the_kind_could_not_be_checked() {
    let class = object("node.k8s.io/v1", "RuntimeClass", "kata", "scheduling: {nodeSelector: {disk: hdd}}");
    let clashing = workload("Deployment", "clash", &format!("runtimeClassName: kata, {SSD}"));
    let mut world = World::new(&[
        node("a", "disk: hdd"),
        class,
        clashing,
        workload("Deployment", "typo", "runtimeClassName: katta"),
    ]);
    assert_has(
        &world.finding("clash").summary,
        r#"disk="ssd" from its own spec clashes with disk="hdd" from RuntimeClass kata"#,
    );
    assert_has(&world.commands("typo")[0], r#""runtimeClassName":"kata""#);
    assert_eq!(world.forbid("RuntimeClass").findings(), ["error no-matching-node clash"]);
    let refused =
        "status: {conditions: [{type: ReplicaFailure, status: 'True', message: 'RuntimeClass katta not found'}]}";
    world.apply(&[with(workload("Deployment", "typo", "runtimeClassName: katta"), refused)]);
    assert_has(&world.finding("typo").summary, "refuses its pods: RuntimeClass katta not found");
    assert_eq!(world.delete("Node/a").forbid("Node").findings(), ["error pods-not-created typo"]);
}

#[test]
fn live_pods_show_what_admission_really_does() {
    let namespace = object(
        "v1",
        "Namespace",
        "ns",
        "metadata: {annotations: {scheduler.alpha.kubernetes.io/node-selector: 'disk=nvme'}}",
    );
    let web = workload("StatefulSet", "web", "");
    let mut world = World::new(&[node("a", ""), namespace, web.clone(), workload("CronJob", "cron", "")]);
    assert_eq!(world.alarms().len(), 2);
    assert_eq!(world.apply(&[pod_of(&web, "web-0", "a")]).findings(), NONE);

    let web = workload("Deployment", "web", SSD);
    let run = owned_by(&web, workload("ReplicaSet", "web-1", SSD));
    let mutated = with(pod_of(&run, "p", "a"), "spec: {tolerations: [{key: fast, operator: Exists}]}");
    assert_eq!(
        World::new(&[tainted(node("a", "disk: ssd"), "key: fast, effect: NoSchedule"), web, run, mutated]).findings(),
        NONE
    );
}

#[test]
fn a_gpu_toleration_is_assumed_until_a_pod_shows_otherwise() {
    let gpu = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]";
    let mut world = World::new(&[
        tainted(node("a", ""), "key: nvidia.com/gpu, effect: NoSchedule"),
        workload("CronJob", "train", gpu),
    ]);
    assert_eq!(world.findings(), NONE);
    assert_eq!(world.apply(&[bare_pod("other", "a", gpu)]).findings(), ["error taint-not-tolerated train"]);
}

#[test]
fn a_namespace_selector_strands_the_pods_that_a_daemon_set_makes() {
    let namespace = object(
        "v1",
        "Namespace",
        "ns",
        "metadata: {annotations: {scheduler.alpha.kubernetes.io/node-selector: 'disk=ssd'}}",
    );
    let world = World::new(&[node("a", "disk: ssd"), node("b", ""), namespace, workload("DaemonSet", "agent", "")]);
    assert_eq!(world.eligible("agent"), ["a", "b"]);
    assert_has(&world.finding("agent").summary, "(b) cannot start: namespace ns adds");
}

#[test]
fn pods_that_skipped_the_scheduler_may_sit_on_tainted_nodes() {
    let host = with(tainted(node("a", ""), "key: dedicated, effect: NoSchedule"), CORDON);
    let static_pod = with(
        bare_pod("etcd", "a", "tolerations: [{operator: Exists}]"),
        "metadata: {annotations: {kubernetes.io/config.mirror: x}}",
    );
    let world = World::new(&[
        host,
        static_pod,
        bare_pod("debug", "a", ""),
        workload("Deployment", "direct", "nodeName: a"),
        workload("Deployment", "lost", "nodeName: b"),
        with(bare_pod("typo", "b", ""), "status: {phase: Pending}"),
    ]);
    assert_eq!(world.findings(), ["error no-matching-node lost", "error no-matching-node typo"]);
}

#[test]
fn windows_is_a_risk_only_to_what_shows_no_sign_of_being_for_it() {
    let stuck = |spec: &str| with(bare_pod("stuck", "win", spec), "status: {phase: Pending, conditions: []}");
    let mut world = World::new(&[
        node("a", ""),
        node("win", WINDOWS),
        workload("Deployment", "loose", ""),
        workload("Deployment", "pinned", "nodeSelector: {kubernetes.io/os: linux}"),
        workload("Deployment", "iis", "containers: [{name: main, image: example/servercore}]"),
        stuck(""),
    ]);
    assert_eq!(world.findings(), ["warning platform-unpinned loose"]);
    assert_eq!(world.wait(2).delete("Deployment/ns/loose").findings(), ["error wrong-platform stuck"]);
    assert_eq!(world.apply(&[stuck("os: {name: windows}")]).findings(), NONE);
    assert_eq!(
        World::new(&[node("win", WINDOWS), stuck("os: {name: linux}")]).findings(),
        ["error wrong-platform stuck"]
    );
}

#[test]
fn a_wildcard_is_a_warning_once_it_has_let_a_pod_in_unasked() {
    let gpu = tainted(node("gpu", "disk: ssd"), "key: gpu, effect: NoSchedule");
    let cordoned_at = |time: &str| {
        with(
            tainted(
                node("gpu", ""),
                &format!("key: node.kubernetes.io/unschedulable, effect: NoSchedule, timeAdded: '{time}'"),
            ),
            CORDON,
        )
    };
    for (host, selector, severity) in [
        (gpu.clone(), "", "warning"),
        (gpu, SSD, "info"),
        (cordoned_at("2026-06-01T11:00:00Z"), "", "warning"),
        (cordoned_at("2026-06-01T13:00:00Z"), "", "info"),
    ] {
        let web = workload(
            "StatefulSet",
            "web",
            &format!("tolerations: [{{operator: Exists, effect: NoSchedule}}], {selector}"),
        );
        assert_eq!(
            World::new(&[node("a", ""), host, pod_of(&web, "p", "gpu"), web]).findings(),
            [format!("{severity} wildcard-toleration web")]
        );
    }
}

#[test]
fn a_toleration_of_the_key_alone_makes_a_gap_a_warning() {
    let nodes = [
        node("a", ""),
        tainted(node("b", ""), "key: team, value: x, effect: NoExecute"),
        tainted(node("new", ""), "key: node.kubernetes.io/not-ready, effect: NoSchedule"),
    ];
    let mut world = World::new(&nodes);
    assert_eq!(world.apply(&[workload("DaemonSet", "agent", "")]).findings(), ["info coverage-gap agent"]);
    world.apply(&[workload("DaemonSet", "agent", "tolerations: [{key: team, value: x, effect: NoSchedule}]")]);
    assert_eq!(world.findings(), ["warning coverage-gap agent"]);
    assert_eq!(world.delete("Node/b").findings(), NONE);
}

#[test]
fn an_ignored_finding_stays_visible_and_comes_back_when_the_rule_expires() {
    let rule = "ignore: [{code: no-matching-node, subject: 'CronJob/ns/*', reason: being retired, until: 2026-06-01}]";
    let mut world = World::with_settings(rule, &[node("a", ""), workload("CronJob", "old", SSD)]);
    assert_eq!(world.wait(11 * 60).findings(), NONE);
    assert_eq!(world.view().totals().ignored[0].ignored.as_ref().unwrap().reason, "being retired");
    assert_eq!(world.wait(60).findings(), ["error no-matching-node old"]);
}

#[test]
fn pods_of_an_unread_owner_count_toward_it() {
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "canary", "");
    let run = owned_by(&rollout, workload("ReplicaSet", "canary-1", SSD));
    let world = World::new(&[node("a", "disk: sdd"), pod_of(&run, "p", ""), run]);
    assert_eq!(world.finding("canary").subject.to_string(), "Rollout.argoproj.io/ns/canary");
    assert_eq!(world.finding("canary").fixes[0].command, None);
}

#[test]
fn an_old_pod_is_not_taken_for_what_admission_makes_of_an_edit_that_the_status_has_yet_to_show() {
    let set = |generation: u32, disk: &str| {
        let rest =
            format!("metadata: {{generation: {generation}}}, status: {{observedGeneration: 1, updateRevision: a}}");
        with(workload("StatefulSet", "db", &format!("nodeSelector: {{disk: {disk}}}")), &rest)
    };
    let added = "metadata: {labels: {controller-revision-hash: a}}, spec: {nodeSelector: {team: shop}}";
    let pod = with(pod_of(&set(1, "ssd"), "db-0", "a"), added);
    let mut world =
        World::new(&[node("a", "disk: ssd, team: shop"), node("b", "disk: hdd, team: shop"), set(1, "ssd"), pod]);
    let before = analyze(&world.cluster, &world.settings, None, world.now);
    assert_eq!(world.apply(&[set(2, "hdd")]).eligible("db"), ["b"]);
    let after = crate::engine::history::to_record(&before, world.view.take().unwrap().into());
    let entries = crate::engine::history::compare(Some(&before), &after);
    assert_eq!(entries[0].summary, r#"StatefulSet/ns/db: nodeSelector disk went from "ssd" to "hdd""#);
}
