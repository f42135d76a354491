//! `not-admitted`, and pods in a gang.

use super::*;

const NEEDS_CPU: &str = "containers: [{name: main, resources: {requests: {cpu: 2}}}]";

fn kueue(kind: &str, name: &str, rest: &str) -> Value {
    object("kueue.x-k8s.io/v1beta2", kind, name, rest)
}

fn flavor(spec: &str) -> Value {
    kueue("ResourceFlavor", "batch", &format!("spec: {{{spec}}}"))
}

fn cluster_queue(spec: &str) -> Value {
    let groups = "resourceGroups: [{coveredResources: [cpu], flavors: [{name: batch, resources: [{name: cpu, nominalQuota: 8}]}]}]";
    with(
        kueue("ClusterQueue", "shared", &format!("spec: {{namespaceSelector: {{}}, {groups}}}")),
        &format!("spec: {{{spec}}}"),
    )
}

fn job(spec: &str) -> Value {
    with(workload("Job", "it", spec), "metadata: {labels: {kueue.x-k8s.io/queue-name: team}}, spec: {suspend: true}")
}

fn queued(owner: &Value, spec: &str, rest: &str) -> Value {
    let mut workload = with(kueue("Workload", "queued", "spec: {queueName: team}"), rest);
    workload["spec"]["podSets"] = json!([{"name": "main", "count": 1, "template": {"spec": pod_spec(spec)}}]);
    owned_by(owner, workload)
}

/// A working queue, with these objects laid over it, three minutes on.
fn queue_with(objects: &[Value]) -> World {
    let usual = [
        node("w1", "pool: batch"),
        object("v1", "Namespace", "ns", ""),
        flavor("nodeLabels: {pool: batch}"),
        cluster_queue(""),
        kueue("LocalQueue", "team", "spec: {clusterQueue: shared}"),
    ];
    let mut world = World::new(&[&usual, objects].concat());
    assert_eq!(world.alarms().iter().find(|alarm| alarm.starts_with("error")), None);
    world.wait(3);
    world
}

#[test]
fn a_job_that_can_never_run_is_an_error() {
    let reserved = "key: reserved, effect: NoSchedule";
    let agent = workload("DaemonSet", "agent", "containers: [{name: main, resources: {requests: {cpu: 3}}}]");
    let asking =
        |requests: &str| job(&format!("containers: [{{name: main, resources: {{requests: {{{requests}}}}}}}]"));
    for (change, said) in [
        (flavor(&format!("nodeTaints: [{{{reserved}}}]")), "batch has the taint reserved:NoSchedule"),
        (tainted(node("w1", "pool: batch"), reserved), "does not declare the taint reserved:NoSchedule"),
        (flavor("nodeLabels: {pool: Batch}"), "no node has pool=\"Batch\""),
        (asking("cpu: 6"), "one pod requests 6 cpu, and the most that a node has is 4"),
        (pod_of(&agent, "agent-1", "w1"), "one pod requests 2 cpu, and the most that a node has is 1 after"),
        (asking("cpu: 1, example.com/gpu: 1"), "requests example.com/gpu, for which ClusterQueue shared has no quota"),
        (with(job(NEEDS_CPU), "spec: {parallelism: 5}"), "the 10 cpu that it requests, as the quota allows at most 8"),
        (
            with(job(NEEDS_CPU), "metadata: {labels: {kueue.x-k8s.io/queue-name: taem}}"),
            "LocalQueue taem does not exist (there is team)",
        ),
        (kueue("LocalQueue", "team", "spec: {clusterQueue: gone}"), "ClusterQueue gone does not exist"),
        (cluster_queue("namespaceSelector: null"), "has no namespaceSelector"),
        (cluster_queue("namespaceSelector: {matchLabels: {team: ml}}"), "wants team=\"ml\""),
    ] {
        let world = queue_with(&[job(NEEDS_CPU), change]);
        assert_eq!(world.alarms(), ["error not-admitted it"], "{said}");
        assert_has(&world.finding("it").summary, said);
    }
}

#[test]
fn a_job_that_only_waits_is_no_alarm() {
    let reserved = tainted(node("w1", "pool: batch"), "key: reserved, effect: NoSchedule");
    let full = "status: {conditions: [{type: QuotaReserved, status: 'False', reason: WaitingForQuota, message: 2 more needed}]}";
    let can_grow =
        object("karpenter.sh/v1", "NodePool", "spare", "spec: {template: {metadata: {labels: {pool: spare}}}}");
    for (changes, said) in [
        (
            vec![],
            "Job it has been Suspended in LocalQueue team (ClusterQueue shared) since 2026-06-01 12:00 UTC, and is waiting",
        ),
        (vec![queued(&job(""), NEEDS_CPU, full)], "Kueue says: WaitingForQuota: 2 more needed."),
        (vec![cluster_queue("stopPolicy: Hold")], "ClusterQueue shared has stopPolicy Hold"),
        (vec![reserved, flavor("tolerations: [{key: reserved, operator: Exists}]")], "waiting its turn"),
        (vec![with(job(NEEDS_CPU), "spec: {parallelism: 5}"), cluster_queue("cohortName: all")], "waiting its turn"),
        (vec![flavor("nodeLabels: {pool: spare}"), can_grow], "waiting its turn"),
        (vec![flavor("nodeLabels: {pool: far}"), cluster_queue("admissionChecksStrategy: {}")], "waiting its turn"),
    ] {
        let world = queue_with(&[vec![job(NEEDS_CPU)], changes].concat());
        assert_eq!(world.findings(), ["info not-admitted it"], "{said}");
        assert_has(&world.finding("it").summary, said);
    }
    assert_eq!(queue_with(&[with(workload("Job", "it", ""), "spec: {suspend: true}")]).findings(), NONE);
}

#[test]
fn the_fixes_change_the_job_or_the_flavor() {
    let world = queue_with(&[job(NEEDS_CPU), flavor("nodeLabels: {pool: Batch}")]);
    let patch = r#"kubectl patch resourceflavors.kueue.x-k8s.io batch --type merge -p '{"spec":{"nodeLabels":{"pool":"batch"}}}'"#;
    assert_eq!(world.commands("it"), [patch]);
    let declared = flavor("nodeTaints: [{key: reserved, effect: NoSchedule}]");
    assert_has(&queue_with(&[job(NEEDS_CPU), declared.clone()]).commands("it")[0], r#""key":"reserved""#);
    let also_too_large = job("containers: [{name: main, resources: {requests: {cpu: 6}}}]");
    assert_eq!(queue_with(&[also_too_large, declared]).commands("it"), NONE);
}

#[test]
fn a_custom_job_is_known_by_its_workload_alone() {
    let custom = object("kubeflow.org/v1", "PyTorchJob", "it", "");
    let mut world = queue_with(&[queued(&custom, NEEDS_CPU, ""), flavor("nodeLabels: {pool: gone}")]);
    assert_eq!(world.alarms(), ["error not-admitted it"]);
    assert_eq!(world.finding("it").subject.to_string(), "PyTorchJob.kubeflow.org/ns/it");
    assert!(world.delete("Workload.kueue.x-k8s.io/ns/queued").view().workloads.is_empty());
}

#[test]
fn the_flavor_of_an_admitted_job_is_named_when_its_pods_have_no_node() {
    let running = with(job("nodeSelector: {pool: Batch}"), "spec: {suspend: false}");
    let admitted = "status: {conditions: [{type: Admitted, status: 'True'}], admission: {podSetAssignments: [{name: main, flavors: {cpu: batch}}]}}";
    let mut world = queue_with(&[flavor("nodeLabels: {pool: Batch}")]);
    world.apply(&[queued(&running, NEEDS_CPU, admitted), pod_of(&running, "it-a", ""), running]);
    assert_eq!(world.alarms(), ["error no-matching-node it"]);
    assert_has(&world.finding("it").summary, "Kueue admitted it, although ResourceFlavor batch matches no node");
}

#[test]
fn a_gate_is_a_warning_only_once_it_has_kept_a_service_short() {
    let gate = "spec: {schedulingGates: [{name: example.com/approval}]}";
    let (service, batch) = (workload("StatefulSet", "it", ""), workload("Job", "batch", ""));
    let gated = [&service, &batch]
        .map(|owner| with(pod_of(owner, &format!("{}-0", owner["metadata"]["name"].as_str().unwrap()), ""), gate));
    let mut world = World::new(&[&[node("w1", ""), service.clone(), batch], &gated[..]].concat());
    assert_eq!(world.findings(), NONE);
    assert_eq!(world.wait(3).findings(), ["info not-admitted batch", "info not-admitted it"]);
    assert_eq!(world.wait(60).findings(), ["info not-admitted batch", "warning not-admitted it"]);
    assert_has(&world.finding("it").summary, "scheduling gate example.com/approval");
    assert_eq!(world.apply(&[pod_of(&service, "it-1", "w1")]).alarms(), NONE);
}

fn created_now(world: &World, object: Value) -> Value {
    with(object, &format!("metadata: {{creationTimestamp: '{}'}}", world.now))
}

#[test]
fn a_finding_outlasts_the_replacement_of_a_gated_pod() {
    let service = with(workload("StatefulSet", "it", ""), "status: {replicas: 1}");
    let pod = with(pod_of(&service, "it-0", ""), "spec: {schedulingGates: [{name: example.com/approval}]}");
    let mut world = World::new(&[node("w1", ""), pod.clone(), service]);
    assert_eq!(world.wait(60).findings(), ["warning not-admitted it"]);
    let before = world.finding("it").clone();
    assert_eq!(world.delete("Pod/ns/it-0").wait(1).finding("it"), &before);
    let next = created_now(&world, pod);
    assert_eq!(world.apply(&[next]).finding("it"), &before);
    let lasting = world.delete("Pod/ns/it-0").wait(3).findings();
    assert!(!lasting.concat().contains("not-admitted"), "{lasting:?}");
}

#[test]
fn a_new_kueue_workload_does_not_restart_the_wait() {
    let service = workload("StatefulSet", "it", NEEDS_CPU);
    let pod = with(pod_of(&service, "it-0", ""), "spec: {schedulingGates: [{name: kueue.x-k8s.io/admission}]}");
    let pod = with(pod, "metadata: {labels: {kueue.x-k8s.io/queue-name: team}}");
    let suspended =
        "status: {conditions: [{type: Suspended, status: 'True', lastTransitionTime: '2026-06-01T12:00:00Z'}]}";
    let job = with(job(NEEDS_CPU), suspended);
    for (subject, recreated) in
        [(service, vec![queued(&pod, NEEDS_CPU, ""), pod]), (job.clone(), vec![queued(&job, NEEDS_CPU, "")])]
    {
        let mut world = queue_with(&[vec![subject, flavor("nodeLabels: {pool: gone}")], recreated.clone()].concat());
        let before = world.finding("it").clone();
        assert_eq!(before.severity, Severity::Error);
        assert_eq!(
            world.delete("Workload.kueue.x-k8s.io/ns/queued").delete("Pod/ns/it-0").finding("it").cause,
            before.cause
        );
        let recreated = Vec::from_iter(recreated.into_iter().map(|object| created_now(&world, object)));
        assert_eq!(world.apply(&recreated).finding("it"), &before);
    }
}

#[test]
fn only_the_end_of_an_admission_restarts_the_wait() {
    let later = "lastTransitionTime: '2026-06-01T12:02:00Z'";
    let retry = format!("{{type: Evicted, status: 'True', reason: AdmissionCheck, {later}}}");
    for (conditions, since) in
        [(retry.clone(), "12:00"), (format!("{retry}, {{type: Admitted, status: 'False', {later}}}"), "12:02")]
    {
        let workload = queued(&job(""), NEEDS_CPU, &format!("status: {{conditions: [{conditions}]}}"));
        assert_has(
            &queue_with(&[job(NEEDS_CPU), workload]).finding("it").summary,
            &format!("since 2026-06-01 {since} UTC"),
        );
    }
}

fn member(name: &str, node: &str, cpu: u8) -> Value {
    let spec = format!("schedulerName: volcano, containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]");
    with(bare_pod(name, node, &spec), "metadata: {annotations: {scheduling.k8s.io/group-name: train}}")
}

#[test]
fn a_gang_whose_pods_fit_only_singly_says_which_is_left_over() {
    let gang = [member("rank-0", "", 3), member("rank-1", "", 3), member("rank-2", "", 3), member("launcher", "", 1)];
    let mut world = World::new(&[&[node("w1", ""), node("w2", "")], &gang[..]].concat());
    assert_has(
        &world.wait(3).finding("rank-0").summary,
        "the 4 Pending pods of pod group train each fit alone, but only 3 fit at once. They would hold 7 cpu on 2 nodes \
         (w1 and w2), and then pod rank-2 fits on no node: no eligible node has enough free cpu.",
    );
    assert_eq!(world.finding("launcher").cause, world.finding("rank-2").cause);
    assert_has(&world.apply(&[node("w3", "")]).finding("rank-0").summary, "scheduler volcano, which is not modelled");
    assert_has(
        &world.apply(&[bare_pod("other", "w3", NEEDS_CPU)]).finding("rank-0").summary,
        "Node w3 is large enough, but its cpu is in use by Pod/ns/other.",
    );
}

#[test]
fn a_gang_says_which_pod_fits_nowhere_and_what_the_others_hold() {
    let nodes = [node("w1", ""), node("w2", ""), bare_pod("other", "w2", NEEDS_CPU)];
    let mut world = World::new(
        &[&nodes[..], &[member("placed", "w1", 3), member("stuck", "", 3), member("small", "", 1)]].concat(),
    );
    let stuck = &world.wait(3).finding("stuck").summary;
    assert_has(stuck, "Node w2 is large enough, but its cpu is in use by Pod/ns/other.");
    assert_has(stuck, "Meanwhile 1 other pod of pod group train holds 3 cpu on 1 node (w1).");
    assert_has(&world.finding("small").summary, "pod stuck of its pod group fits on no node");
    assert_eq!(world.finding("small").cause, world.finding("stuck").cause);
    world.apply(&[with(member("stuck", "", 3), "spec: {nodeSelector: {pool: gone}}")]);
    assert_eq!(world.finding("stuck").code.as_str(), "no-matching-node");
    assert_has(&world.finding("stuck").summary, "Meanwhile 1 other pod of pod group train holds 3 cpu");
}
