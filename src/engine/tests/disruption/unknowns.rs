//! `safe` is earned: what lies on a pod's way is modelled, or is named.

use super::*;

fn two_nodes() -> Vec<Value> {
    vec![node("a", ""), node("b", "")]
}

/// A webhook behind the Service `guard`, which selects `app: guard`.
fn webhook(name: &str, resource: &str, extra: &str) -> Vec<Value> {
    let rule = format!("{{apiGroups: [''], operations: [CREATE], resources: ['{resource}']}}");
    let hook = format!(
        "{{name: {name}, clientConfig: {{service: {{namespace: ns, name: guard}}}}, rules: [{rule}], {extra}}}"
    );
    let configuration = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard",
        &format!("webhooks: [{hook}]"),
    );
    vec![cluster_scoped(configuration), object("v1", "Service", "guard", "spec: {selector: {app: guard}}")]
}

fn job(spec: &str, nodes: &[&str]) -> Vec<Value> {
    let job = with(workload("Job", "work", ""), &format!("spec: {{parallelism: {}, {spec}}}", nodes.len()));
    nodes.iter().enumerate().map(|(at, node)| pod_of(&job, &format!("work-{at}"), node)).chain([job.clone()]).collect()
}

#[test]
fn a_field_or_finalizer_that_nobody_has_heard_of_is_never_safe_until_it_is_assumed() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let name: String = std::iter::repeat_with(|| random.lowercase()).take(9).collect();
        let mut finalized = app("web", "", &["a"]);
        finalized[0] = with(finalized[0].clone(), &format!("metadata: {{finalizers: [{name}]}}"));
        for (objects, unknown) in [
            (app("web", &format!("{name}: {{a: 1}}"), &["a"]), format!("field/{name}")),
            (app("web", &format!("volumes: [{{name: v, {name}: {{}}}}]"), &["a"]), format!("field/volumes.{name}")),
            (vec![pod_of(&object("example.com/v1", &name, "x", ""), "x-0", "a")], format!("owner/{name}.example.com")),
            (finalized, format!("finalizer/{name}")),
        ] {
            let objects = [two_nodes(), objects].concat();
            expect(&World::new(&objects), DRAIN, Uncertain, &unknown);
            expect(&World::new(&objects), "node=b&action=drain", Safe, "");
            let settings = format!("assume: [{{harmless: {unknown}, reason: we tried it}}]");
            expect(&World::with_settings(&settings, &objects), DRAIN, Safe, "is harmless: we tried it");
        }
    }
}

#[test]
fn a_webhook_on_evictions_is_uncertain_unless_it_is_a_policy_engine_or_does_not_match() {
    for (name, resource, extra, outcome) in [
        ("cleaner.example.com", "pods/eviction", "", Uncertain),
        ("cleaner.example.com", "*/*", "failurePolicy: Ignore", Uncertain),
        ("cleaner.example.com", "*", "", Safe),
        ("cleaner.example.com", "pods/*", "objectSelector: {matchLabels: {app: web}}", Safe),
        ("cleaner.example.com", "pods/*", "namespaceSelector: {matchLabels: {team: other}}", Safe),
        ("validation.gatekeeper.sh", "pods/eviction", "", Safe),
    ] {
        let parts =
            [two_nodes(), app("web", "", &["a"]), app("guard", "", &["a", "b"]), webhook(name, resource, extra)];
        assert_eq!(try_out(&cluster(parts), DRAIN).outcome, outcome, "{name} {resource} {extra}");
    }
}

#[test]
fn a_webhook_that_fails_closed_must_keep_a_pod() {
    let others = "objectSelector: {matchExpressions: [{key: app, operator: NotIn, values: [guard]}]}";
    let world = |nodes: &[&str], extra: &str| {
        cluster([
            two_nodes(),
            app("web", "", &["a"]),
            deployment("guard", "", nodes),
            webhook("g.example.com", "pods", extra),
        ])
    };
    expect(&world(&["a"], ""), DRAIN, Breaks, "no pod can be created");
    expect(&world(&["a"], others), DRAIN, Uncertain, "loses its last ready pod");
    expect(&world(&["a", "a"], others), DRAIN, Uncertain, "loses its last ready pod");
    expect(&world(&["a"], "failurePolicy: Ignore"), DRAIN, Safe, "");
    expect(&world(&["a", "b"], ""), DRAIN, Safe, "");
    expect(&world(&[], ""), DRAIN, Breaks, "has no ready pod");
}

#[test]
fn a_jobs_retries_are_counted_down_by_its_policy() {
    let policy = |rules: &str| format!("backoffLimit: 0, podFailurePolicy: {{rules: [{rules}]}}");
    let ignore = "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}";
    let on_exit = |code: u32| format!("{{action: FailJob, onExitCodes: {{operator: In, values: [{code}]}}}}");
    for (spec, outcome) in [
        ("backoffLimit: 2".to_owned(), Safe),
        ("backoffLimit: 1".to_owned(), Breaks),
        ("backoffLimitPerIndex: 1".to_owned(), Safe),
        ("backoffLimitPerIndex: 0".to_owned(), Breaks),
        (policy(ignore), Safe),
        (policy(&on_exit(42)), Breaks),
        (policy(&format!("{}, {ignore}", on_exit(42))), Safe),
        (policy(&format!("{}, {ignore}", on_exit(143))), Uncertain),
        (policy(&ignore.replace("Ignore", "FailJob")), Breaks),
    ] {
        assert_eq!(try_out(&cluster([two_nodes(), job(&spec, &["a", "a"])]), DRAIN).outcome, outcome, "{spec}");
    }
}

#[test]
fn admission_may_refuse_the_replacement() {
    let quota = |hard: u32| {
        vec![object(
            "v1",
            "ResourceQuota",
            "q",
            &format!("spec: {{hard: {{pods: '{hard}'}}}}, status: {{used: {{pods: '2'}}}}"),
        )]
    };
    expect(&cluster([two_nodes(), app("web", "", &["a", "a"]), quota(2)]), DRAIN, Safe, "");
    expect(
        &cluster([two_nodes(), app("web", "", &["a", "a"]), quota(1)]),
        DRAIN,
        Breaks,
        "Raise ResourceQuota ns/q to 2 pods",
    );
    let strict = object("v1", "Namespace", "ns", "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}");
    expect(&cluster([two_nodes(), app("web", "hostPID: true", &["a"]), vec![strict]]), DRAIN, Breaks, "Pod Security");
}

#[test]
fn a_disk_stays_attached_to_a_dead_node_and_its_drain_never_ends() {
    let mut world = cluster([two_nodes(), app("web", &mounts(&["v"]), &["a"]), disk("v", "ReadWriteOnce", "a")]);
    let answer = expect(&world, "node=a&action=outage", Breaks, "Multi-Attach");
    assert_has(
        answer.remedies[0].command.as_ref().unwrap(),
        "taint nodes a node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
    );
    expect(&world, DRAIN, Safe, "");
    world.apply(&[with(node("a", ""), "status: {conditions: [{type: Ready, status: Unknown}]}")]);
    assert_eq!(expect(&world, DRAIN, Blocked, "is unreachable").remedies[0].outcome, Safe);
    let shared = cluster([two_nodes(), app("web", &mounts(&["v"]), &["a"]), disk("v", "ReadWriteMany", "a")]);
    expect(&shared, "node=a&action=outage", Safe, "");
}

#[test]
fn pods_that_share_a_disk_must_land_together() {
    let nodes = ["a", "b", "c"].map(|name| node(name, "")).into();
    let world = cluster([nodes, app("web", &mounts(&["v"]), &["a", "a"]), disk("v", "ReadWriteOnce", "a")]);
    expect(&world, DRAIN, Uncertain, "Multi-Attach");
}

#[test]
fn karpenter_minds_do_not_disrupt_and_kubectl_does_not() {
    let nodes = ["a", "b"].map(|name| {
        with(node(name, "karpenter.sh/nodepool: main"), "metadata: {finalizers: [karpenter.sh/termination]}")
    });
    let mut web = app("web", "", &["a"]);
    web[0] = with(web[0].clone(), "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}");
    let mut world = cluster([nodes.into(), web]);
    expect(&world, DRAIN, Safe, "`kubectl drain` ignores");
    expect(&world, "node=a&action=remove", Blocked, "remove karpenter.sh/do-not-disrupt from pod ns/web-0");
    expect(&world, "pool=main&action=roll&surge=50%", Blocked, "maxSurge 1");
    let pool = object("karpenter.sh/v1", "NodePool", "main", "spec: {template: {spec: {terminationGracePeriod: 1h}}}");
    expect(world.apply(&[cluster_scoped(pool)]), "node=a&action=remove", Safe, "");
    world.apply(&[with(node("a", ""), "metadata: {finalizers: [example.com/hold]}")]);
    expect(&world, "node=a&action=remove", Uncertain, "finalizer example.com/hold");
}

#[test]
fn a_managed_upgrade_drops_labels_set_by_hand_and_eks_fails_on_a_pod_that_comes_back() {
    let by_hand =
        "metadata: {managedFields: [{manager: kubectl-label, fieldsV1: {'f:metadata': {'f:labels': {'f:disk': {}}}}}]}";
    let nodes = |pool: &str| {
        vec![with(node("a", &format!("{pool}: main, disk: ssd")), by_hand), node("b", &format!("{pool}: main"))]
    };
    let (roll, selecting) = ("pool=main&action=roll&surge=1", app("web", "nodeSelector: {disk: ssd}", &["a"]));
    let eks = nodes("eks.amazonaws.com/nodegroup");
    expect(&cluster([eks.clone(), selecting.clone()]), roll, Breaks, "Add the label disk to the pool's own settings");
    expect(&cluster([nodes("nodepool"), selecting]), roll, Safe, "");
    expect(
        &cluster([eks, app("web", "tolerations: [{operator: Exists}]", &["a"])]),
        roll,
        Uncertain,
        "PodEvictionFailure",
    );
}

#[test]
fn an_autoscalers_limit_is_used_up() {
    let world = |limit: u32| {
        let pool = object("karpenter.sh/v1", "NodePool", "more", &format!("spec: {{limits: {{cpu: '{limit}'}}}}"));
        cluster([vec![sized("a", 9), cluster_scoped(pool)], app("web", &cpu("3"), &["a"; 3])])
    };
    expect(&world(9), DRAIN, Uncertain, "Pool more must grow");
    expect(&world(7), DRAIN, Breaks, "1 pod not Running");
}

#[test]
fn a_safe_answer_lists_the_workloads_that_are_down_meanwhile() {
    let guarded = super::pdbs::budget("keep", "guarded", "minAvailable: 1");
    let parts = [
        two_nodes(),
        app("both", "", &["a", "a"]),
        app("guarded", "", &["a", "a"]),
        app("split", "", &["a", "b"]),
        guarded,
    ];
    let answer = expect(&cluster(parts), DRAIN, Safe, "");
    assert_eq!(answer.forecast.details.unavailable, ["ReplicaSet/ns/both".parse().unwrap()]);
}

#[test]
fn a_cancelled_question_is_never_safe() {
    let world = cluster([two_nodes(), app("web", "", &["a"])]);
    let proposal = crate::query::scenario::read([("node", "a"), ("action", "drain")]).unwrap();
    assert_eq!(world.view().what_if(&proposal, &true.into()).unwrap().outcome, Uncertain);
}
