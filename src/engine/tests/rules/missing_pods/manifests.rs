//! Manifests whose pods the API server would refuse.

use super::*;

fn replicas(name: &str, count: u32, cpu: &str) -> Value {
    let spec = resources(&format!("requests: {{cpu: {cpu}}}"));
    with(workload("Deployment", name, &spec), &format!("spec: {{replicas: {count}}}"))
}

#[test]
fn every_kind_is_refused_unless_the_manifests_bring_what_is_missing() {
    let (mut world, spec) = (World::new(&[node("a", "")]), "serviceAccountName: runner, priorityClassName: gold");
    let brought =
        [object("v1", "ServiceAccount", "runner", ""), object("scheduling.k8s.io/v1", "PriorityClass", "gold", "")];
    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"].map(|kind| workload(kind, "new", spec));
    for manifest in kinds.into_iter().chain([bare_pod("new", "", spec)]) {
        let found = world.check(std::slice::from_ref(&manifest));
        assert!(found.len() == 2 && found.iter().all(|it| it.starts_with("error pods-not-created")), "{found:?}");
        assert_eq!(world.check(&[&[manifest], &brought[..]].concat()), NONE);
    }
    let usual = "serviceAccountName: default, priorityClassName: system-node-critical";
    assert_eq!(world.check(&[workload("Job", "new", usual)]), NONE);
    assert_eq!(world.forbid("ServiceAccount").forbid("PriorityClass").check(&[workload("Job", "new", spec)]), NONE);
}

#[test]
fn a_quota_counts_every_replica_and_every_manifest_and_credits_what_is_replaced() {
    let web = replicas("web", 2, "1");
    let nodes = ["a", "b", "c"].map(|name| node(name, ""));
    let objects = [quota("hard: {cpu: 4}", "cpu: 2"), web.clone()];
    let world = World::new(&[&nodes[..], &objects, &revision(&web, 1, &["a", "b"])].concat());
    assert_eq!(world.check(&[replicas("web", 4, "1")]), NONE);
    assert_has(&world.check(&[replicas("web", 5, "1")])[0], "would need 5 cpu of the 4 that it allows");
    assert_has(&world.check(&[workload("DaemonSet", "agent", &resources("limits: {cpu: 1}"))])[0], "would need 5 cpu");
    let both = [replicas("api", 1, "1500m"), replicas("jobs", 1, "1")];
    assert_has(&world.check(&both).concat(), "would need 4500m cpu of the 4 that it allows");
    assert_eq!(world.check(&[&[replicas("web", 1, "1")], &both[..]].concat()), NONE);
    assert_has(&world.check(&[quota("hard: {cpu: 3}", ""), both[0].clone()])[0], "would need 3500m cpu of the 3");
}

#[test]
fn a_full_quota_refuses_only_a_rollout_that_keeps_the_old_pods() {
    let web = replicas("web", 2, "1");
    let objects = [node("a", ""), node("b", ""), quota("hard: {cpu: 2}", "cpu: 2"), web.clone()];
    let world = World::new(&[&objects[..], &revision(&web, 1, &["a", "b"])].concat());
    assert_eq!(world.findings(), NONE);
    assert_eq!(world.check(&[web]), NONE);
    assert_has(
        &world.check(&[replicas("web", 2, "900m")])[0],
        "2900m cpu of the 2 that it allows. The rollout would not finish",
    );
    assert_eq!(world.check(&[with(replicas("web", 2, "900m"), "spec: {strategy: {type: Recreate}}")]), NONE);
}

#[test]
fn a_stateful_set_is_charged_for_the_claims_that_it_has_yet_to_make() {
    let claims = "spec: {replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, \
        spec: {storageClassName: fast, resources: {requests: {storage: 6Gi}}}}]}";
    let (db, name) =
        (with(workload("StatefulSet", "db", ""), claims), "fast.storageclass.storage.k8s.io/requests.storage");
    let class = object("storage.k8s.io/v1", "StorageClass", "fast", "provisioner: disk");
    let mut world = World::new(&[node("a", ""), class, quota(&format!("hard: {{{name}: 10Gi}}"), "")]);
    assert_has(&world.check(std::slice::from_ref(&db))[0], &format!("need 12Gi {name}"));
    let claim = object("v1", "PersistentVolumeClaim", "data-db-0", "spec: {volumeName: disk}, status: {phase: Bound}");
    assert_eq!(world.apply(&[claim, object("v1", "PersistentVolume", "disk", "")]).check(&[db]), NONE);
}

#[test]
fn pod_security_goes_by_the_enforced_level_that_the_manifests_leave() {
    let (mut world, plain) = (World::new(&[node("a", ""), enforcing("restricted")]), workload("Job", "new", ""));
    assert_has(&world.check(std::slice::from_ref(&plain))[0], "runAsNonRoot != true");
    assert_eq!(world.check(&[plain.clone(), enforcing("baseline")]), NONE);
    let openshift = with(enforcing("restricted"), "metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000/10}}");
    assert_eq!(world.apply(&[openshift]).check(&[plain]), NONE);
}
