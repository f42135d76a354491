//! What is offered, in which order, and what is held back.

mod agreement;
mod managed;
mod replicas;
mod restarts;

use super::*;

const WORKER: &str = "nodeSelector: {worker: ''}";

#[test]
fn exists_is_preferred_unless_a_node_has_opted_out() {
    let mut world = World::new(&[node("a", "worker: 'true'"), workload("Deployment", "web", WORKER)]);
    assert_has(&world.commands("web")[0], r#"{"key":"worker","operator":"Exists"}"#);
    world.apply(&[node("b", "worker: 'false'")]);
    assert_has(&world.commands("web")[0], r#"{"key":"worker","operator":"In","values":["","true"]}"#);
}

#[test]
fn a_relabel_comes_last_and_says_whom_it_strands() {
    let world = World::new(&[
        node("a", "worker: 'true'"),
        workload("Deployment", "web", WORKER),
        workload("Deployment", "other", "nodeSelector: {worker: 'true'}"),
    ]);
    let relabel = world.finding("web").fixes.last().unwrap();
    assert_eq!(relabel.command.as_deref(), Some("kubectl label nodes a worker= --overwrite"));
    assert_has(&relabel.summary, "leaves Deployment/ns/other with no eligible node");
}

#[test]
fn a_fix_makes_both_changes_and_keeps_the_other_terms_and_tolerations() {
    let spec = "tolerations: [{key: mine, operator: Exists, effect: NoExecute, tolerationSeconds: 5}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: tier, operator: In, values: [stroage]}]}, {matchExpressions: [{key: spare, operator: Exists}]}]}}}";
    let world = World::new(&[
        tainted(node("a", "tier: storage"), "key: tier, value: storage, effect: NoSchedule"),
        workload("Deployment", "web", spec),
    ]);
    let fixed = yaml(world.finding("web").fixes[0].yaml.as_ref().unwrap());
    let tolerations = "[{key: mine, operator: Exists, effect: NoExecute, tolerationSeconds: 5}, {key: tier, operator: Equal, value: storage, effect: NoSchedule}]";
    assert_eq!(fixed["tolerations"], yaml(tolerations));
    assert_eq!(fixed["affinity"], yaml(&format!("{{{}}}", spec.replace("stroage", "storage")))["affinity"]);
}

#[test]
fn yaml_quotes_what_kubectl_would_misread() {
    for value in ["true", "yes", "on", "n", "1.10", "010", "1e3", "1_000", "0x1f", ""] {
        let selector = format!("nodeSelector: {{disk: '{value}'}}");
        let world = World::new(&[node("a", &format!("disk_: '{value}'")), workload("Deployment", "web", &selector)]);
        let text = world.finding("web").fixes[0].yaml.clone().unwrap();
        assert!(text.contains(&format!("\"{value}\"")) || text.contains(&format!("'{value}'")), "{text}");
    }
}

#[test]
fn what_cannot_be_patched_is_created_again_and_a_managed_object_names_its_manager() {
    let helm =
        with(workload("Deployment", "web", WORKER), "metadata: {annotations: {meta.helm.sh/release-name: shop}}");
    let argo = with(
        workload("Deployment", "api", WORKER),
        "metadata: {annotations: {argocd.argoproj.io/tracking-id: 'shop:apps/Deployment:ns/api'}}",
    );
    let world = World::new(&[
        node("a", "worker: 'true'"),
        bare_pod("pod", "", WORKER),
        workload("Job", "job", WORKER),
        helm,
        argo,
    ]);
    for name in ["pod", "job"] {
        assert!(world.finding(name).fixes[0].yaml.is_some());
        assert_has(&world.commands(name)[0], "| kubectl -n ns replace --force -f -");
    }
    assert_has(&world.finding("web").fixes[0].summary, "Helm release shop");
    assert_has(&world.finding("api").fixes[0].summary, "Argo CD application shop");
}

#[test]
fn dropping_a_selector_never_opens_windows_and_never_drops_the_platform() {
    let objects = [
        node("a", ""),
        node("win", "kubernetes.io/os: windows"),
        workload("Deployment", "web", "nodeSelector: {gone: x}"),
        workload("Deployment", "arm", "nodeSelector: {kubernetes.io/arch: arm64}"),
    ];
    let world = World::new(&objects);
    assert_has(&world.commands("web")[0], r#"{"gone":null,"kubernetes.io/os":"linux"}"#);
    assert_eq!(world.finding("arm").fixes, []);
}

#[test]
fn a_relabel_never_overrules_an_opt_out_or_strands_the_workload_itself() {
    let old = workload("StatefulSet", "db", "nodeSelector: {gpu: 'true'}");
    let opted_out = World::new(&[node("a", "gpu: 'false'"), pod_of(&old, "p", "a"), old.clone()]);
    let moved_on = World::new(&[
        node("a", "gpu: new"),
        pod_of(&old, "p", "a"),
        workload("StatefulSet", "db", "nodeSelector: {gpu: new}"),
    ]);
    for world in [opted_out, moved_on] {
        assert!(world.commands("db").iter().all(|command| !command.contains("label")));
    }
}

#[test]
fn many_nodes_are_relabelled_by_selector() {
    let nodes = (0..60).map(|number| node(&format!("n{number}"), "worker: 'true'"));
    let world = World::new(&nodes.chain([node("other", ""), workload("Job", "job", WORKER)]).collect::<Vec<_>>());
    assert_eq!(world.commands("job")[2], "kubectl label nodes -l worker=true worker= --overwrite");
}

#[test]
fn a_pod_stuck_on_an_earlier_template_is_to_be_deleted() {
    let old = workload("StatefulSet", "db", "nodeSelector: {disk: gone}");
    let world = World::new(&[node("a", ""), pod_of(&old, "db-0", ""), workload("StatefulSet", "db", "")]);
    assert!(world.commands("db")[0].ends_with("kubectl -n ns delete pod db-0 --ignore-not-found"));
}

#[test]
fn on_a_large_cluster_most_unchanged_findings_get_their_new_fixes_a_moment_later() {
    let nodes = (0..1000).map(|number| node(&format!("n{number}"), "worker: 'true', disk: ssd"));
    let spec = "nodeSelector: {worker: '', disk: ssd}";
    let workloads = (0..30).map(|number| workload("Deployment", &format!("web-{number}"), spec));
    let mut world = World::new(&Vec::from_iter(nodes.chain(workloads)));
    let summaries =
        |world: &World| Vec::from_iter(world.view().totals().findings.iter().map(|it| it.fixes[0].summary.clone()));
    let changed_since =
        |world: &World, before: &[String]| summaries(world).iter().filter(|it| !before.contains(it)).count();
    let before = summaries(&world);

    // The last workload is edited too, so it does not wait.
    let edited = with(workload("Deployment", "web-9", spec), "spec: {replicas: 2}");
    world.apply(&[tainted(node("n999", "worker: 'true', disk: ssd"), "key: other, effect: NoSchedule"), edited]);
    assert_eq!(changed_since(&world, &before), 11, "{before:?} {:?}", summaries(&world));
    assert_eq!(world.view().next_review, Some(world.now + SignedDuration::from_secs(3)));
    assert_eq!(changed_since(world.wait(1), &before), 30);
    // Nothing is left but the end of the grace period for their missing pods.
    assert_eq!(world.view().next_review, Some(world.now + SignedDuration::from_mins(1)));
}
