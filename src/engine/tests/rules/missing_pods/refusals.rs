//! Live controllers whose pods the API server refuses.

use super::*;

const WEBHOOK: &str = r#"Error creating: Internal error occurred: failed calling webhook "guard.example.com": EOF"#;
const ONE_CPU: &str = "requests: {cpu: 1}";
const OVER_QUOTA: &str = "exceeded quota: budget, requested: cpu=1, used: cpu=2, limited: cpu=2";
const NO_ACCOUNT: &str = r#"error looking up service account ns/runner: serviceaccount "runner" not found"#;

fn refusal(about: &Value, why: &str) -> Value {
    event(about, "FailedCreate", &format!(r#"Error creating: pods "x-k2x7q" is forbidden: {why}"#))
}

#[test]
fn one_webhook_is_one_cause_for_every_kind_and_outlasts_its_events() {
    let kinds = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"];
    let mut all: Vec<Value> = kinds.iter().map(|kind| short(kind, &kind.to_lowercase(), "")).collect();
    let (deployment, unread) =
        (short("Deployment", "web", ""), object("argoproj.io/v1alpha1", "Rollout", "canary", ""));
    all.extend(
        [(&deployment, "web-1"), (&unread, "canary-1")].map(|(it, name)| owned_by(it, short("ReplicaSet", name, ""))),
    );
    let events: Vec<Value> = all.iter().map(|it| event(it, "FailedCreate", WEBHOOK)).collect();
    let mut world = World::new(&[&all[..], &events, &[node("a", ""), deployment]].concat());
    let cause = world.finding("web").cause.clone();
    assert_eq!(world.alarms().len(), 8, "{:?}", world.alarms());
    for finding in world.view().totals().findings.iter() {
        assert_eq!(finding.cause, cause);
        assert_has(&finding.summary, "webhook guard.example.com refuses");
    }
    assert_eq!(world.wait(60).delete("Event/ns/daemonset").finding("daemonset").cause, cause);
}

/// What refuses, the pod spec, the API server's words, ours, and what fixes it.
fn refusals() -> Vec<(Value, String, &'static str, &'static str, Value)> {
    let (nothing, class) = (node("b", ""), object("scheduling.k8s.io/v1", "PriorityClass", "gold", "value: 9"));
    let account = object("v1", "ServiceAccount", "runner", "");
    let (full, roomy) = (quota("hard: {cpu: 2}", "cpu: 2"), quota("hard: {cpu: 3}", "cpu: 2"));
    vec![
        (nothing.clone(), "serviceAccountName: runner".into(), NO_ACCOUNT, "ServiceAccount runner does not", account),
        (
            nothing,
            "priorityClassName: gold".into(),
            "no PriorityClass with name gold was found",
            "gold does not",
            class,
        ),
        (full, resources(ONE_CPU), OVER_QUOTA, "needs 1 cpu (with 2 of 2 in use)", roomy.clone()),
        (
            roomy,
            String::new(),
            "failed quota: budget: must specify cpu for: main",
            "must specify cpu, and main does not",
            limit_range("type: Container, default: {cpu: 1}"),
        ),
        (
            limit_range("type: Container, max: {cpu: 1}"),
            resources("limits: {cpu: 2}"),
            "maximum cpu usage per Container is 1, but limit is 2",
            "bounds sets a maximum of 1 cpu, and container main has a limit of 2",
            limit_range("type: Container, max: {cpu: 2}"),
        ),
        (
            enforcing("baseline"),
            "hostPID: true".into(),
            r#"violates PodSecurity "baseline:latest": host namespaces (hostPID=true)"#,
            "level baseline, which refuses it for host namespaces",
            enforcing("privileged"),
        ),
    ]
}

#[test]
fn the_model_tells_the_same_once_the_event_has_expired() {
    for (gate, spec, said, told, _) in refusals() {
        let set = short("StatefulSet", "db", &spec);
        let mut world = World::new(&[node("a", ""), gate.clone(), refusal(&set, said), set.clone()]);
        let first = world.finding("db").clone();
        assert_has(&first.summary, told);
        assert!(world.wait(60).delete("Event/ns/db").finding("db").is_unchanged(&first), "{said}");
        let mut unseen = World::new(&[node("a", ""), gate, set]);
        assert_eq!(unseen.alarms(), NONE);
        assert!(unseen.wait(2).finding("db").is_same(&first), "{said}");
    }
}

#[test]
fn a_lifted_refusal_keeps_its_cause_until_the_pods_exist() {
    for (gate, spec, said, _, fixed) in refusals() {
        let set = short("StatefulSet", "db", &spec);
        let objects = [node("a", ""), gate, refusal(&set, said), set.clone()];
        assert_eq!(World::new(&objects).apply(&[pod_of(&set, "db-0", "a")]).wait(60).alarms(), NONE, "{said}");
        let mut world = World::new(&objects);
        let first = world.finding("db").clone();
        assert!(world.wait(60).apply(&[fixed]).finding("db").is_same(&first), "{said}");
        assert_has(&world.finding("db").summary, "no longer holds, but the controller has not tried again");
        assert!(world.wait(2).finding("db").is_same(&first), "{said}");
        assert_eq!(world.apply(&[pod_of(&set, "db-0", "a")]).alarms(), NONE, "{said}");
    }
}

#[test]
fn an_event_about_an_earlier_object_template_or_run_does_not_count() {
    let (job, cron) = (short("Job", "load", ""), short("CronJob", "cron", ""));
    let ran = with(cron.clone(), &format!("status: {{lastScheduleTime: '{LATER}'}}"));
    for objects in [
        [event(&job, "FailedCreate", WEBHOOK), with(job.clone(), "metadata: {uid: second}")],
        [refusal(&job, NO_ACCOUNT), job.clone()],
        [event(&cron, "FailedCreate", WEBHOOK), ran],
        [event(&cron, "FailedCreate", WEBHOOK), with(cron.clone(), "spec: {suspend: true}")],
    ] {
        assert_eq!(World::new(&[&objects[..], &[node("a", "")]].concat()).alarms(), NONE, "{objects:?}");
    }
}

#[test]
fn a_kind_that_is_not_listed_proves_nothing_and_lifts_nothing() {
    let job = short("Job", "load", "serviceAccountName: runner");
    let mut world = World::new(&[node("a", "")]);
    world.forbid("ServiceAccount").apply(std::slice::from_ref(&job));
    assert_has(&world.wait(2).finding("load").summary, "no Event or condition says why");
    assert_has(&world.apply(&[refusal(&job, NO_ACCOUNT)]).finding("load").summary, "runner does not exist");
}

#[test]
fn a_sidecar_that_the_template_does_not_show_is_counted_and_gets_no_fix_that_is_too_small() {
    let job = short("Job", "load", &resources("requests: {cpu: 500m}"));
    let world = World::new(&[node("a", ""), quota("hard: {cpu: 2}", "cpu: 1500m"), refusal(&job, OVER_QUOTA), job]);
    assert_has(&world.finding("load").summary, "needs 1 cpu (with 1500m of 2 in use)");
    assert_eq!(world.commands("load"), NONE);
}

#[test]
fn a_quota_is_raised_by_what_the_whole_rollout_needs_and_only_if_the_pods_have_room() {
    let sized = |cpu| {
        with(workload("Deployment", "web", &resources(&format!("requests: {{cpu: {cpu}}}"))), "spec: {replicas: 2}")
    };
    let surge = with(revision(&sized("1500m"), 2, &[]).remove(0), "spec: {replicas: 1}");
    let objects = [node("a", ""), node("b", ""), quota("hard: {cpu: 2}", "cpu: 2"), sized("1500m"), surge];
    let mut world = World::new(&[&objects[..], &revision(&sized("1"), 1, &["a", "b"])].concat());
    let raise = r#"kubectl -n ns patch resourcequota budget --type merge -p '{"spec":{"hard":{"cpu":"4500m"}}}'"#;
    assert_eq!(world.wait(2).commands("web"), [raise]);
    let mut big = World::new(&[
        node("a", ""),
        quota("hard: {cpu: 2}", "cpu: 0"),
        short("Job", "big", &resources("requests: {cpu: 6}")),
    ]);
    assert_eq!(big.wait(2).commands("big"), NONE);
}

#[test]
fn an_account_is_made_only_if_nothing_else_refuses() {
    let job = short("Job", "load", "serviceAccountName: runner, hostPID: true");
    let mut world = World::new(&[node("a", ""), job]);
    assert_eq!(world.wait(2).commands("load"), ["kubectl -n ns create serviceaccount runner"]);
    assert_eq!(world.apply(&[enforcing("baseline")]).commands("load"), NONE);
}

#[test]
fn a_terminating_pod_only_delays_its_replacement() {
    let set = short("ReplicaSet", "web", &resources(ONE_CPU));
    let leaving = terminating(pod_of(&set, "web-old", "a"));
    let mut world =
        World::new(&[node("a", ""), quota("hard: {cpu: 2}", "cpu: 2"), refusal(&set, OVER_QUOTA), set, leaving]);
    assert_eq!(world.alarms(), NONE);
    assert_eq!(world.wait(3).alarms(), ["error pods-not-created web"]);
}

#[test]
fn a_daemon_set_is_short_with_no_status_and_when_its_surge_pod_is_refused() {
    let silent = workload("DaemonSet", "agent", "");
    let world = World::new(&[node("a", ""), node("b", ""), event(&silent, "FailedCreate", WEBHOOK), silent.clone()]);
    assert_has(&world.finding("agent").summary, "2 pods cannot be created");
    let surging = "metadata: {annotations: {deprecated.daemonset.template.generation: '2'}}, \
        spec: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}";
    let agent = with(short("DaemonSet", "agent", ""), surging);
    let pod = |generation| {
        with(
            pod_of(&agent, "agent-a", "a"),
            &format!("metadata: {{labels: {{pod-template-generation: '{generation}'}}}}"),
        )
    };
    let mut world = World::new(&[node("a", ""), event(&agent, "FailedCreate", WEBHOOK), pod(1), agent.clone()]);
    assert_eq!(world.alarms(), ["error pods-not-created agent"]);
    assert_eq!(world.apply(&[pod(2)]).alarms(), NONE);
}

#[test]
fn an_unknown_runtime_class_is_told_once() {
    let set = short("StatefulSet", "db", "runtimeClassName: kata");
    let mut world = World::new(&[node("a", ""), refusal(&set, r#"pod rejected: RuntimeClass "kata" not found"#), set]);
    assert_eq!(world.wait(5).alarms(), ["error no-matching-node db"]);
    assert_eq!(world.forbid("RuntimeClass").alarms(), ["error pods-not-created db"]);
}

#[test]
fn one_quota_that_refuses_two_deployments_is_raised_for_both_and_for_their_next_rollouts() {
    let mut objects = vec![node("a", ""), quota("hard: {cpu: 2}", "cpu: 2")];
    for name in ["api", "web"] {
        let owner = with(workload("Deployment", name, &resources(ONE_CPU)), "spec: {replicas: 2}");
        let mut made = revision(&owner, 1, &["a"]);
        made[0]["spec"]["replicas"] = 2.into();
        objects.extend(made.into_iter().chain([owner]));
    }
    let mut world = World::new(&objects);
    let raise = r#"kubectl -n ns patch resourcequota budget --type merge -p '{"spec":{"hard":{"cpu":"6"}}}'"#;
    assert_eq!([world.wait(2).commands("api"), world.commands("web")], [[raise]; 2]);
}
