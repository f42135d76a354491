//! The lasting change comes first, and the patch is a stopgap.

use super::*;

fn world(metadata: &str) -> World {
    World::new(&[
        node("a", "worker: 'true'"),
        with(workload("Deployment", "web", WORKER), &format!("metadata: {metadata}")),
    ])
}

#[test]
fn a_helm_release_leads_with_the_command_that_finds_its_value() {
    let world = world("{annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: apps}}");
    let fixes = &world.finding("web").fixes;
    assert_has(&fixes[0].summary, "Change the values of Helm release shop");
    let command = "helm get values shop -o yaml -n apps | bayplan chart CHART -f - --release shop -n apps";
    assert_eq!(fixes[0].command.as_deref(), Some(command));
    let patches: Vec<_> =
        fixes.iter().filter(|fix| fix.command.as_ref().is_some_and(|it| it.contains(" patch "))).collect();
    assert_eq!(patches[0], &fixes[1]);
    for patch in patches {
        assert!(patch.summary.starts_with("Stopgap"), "{}", patch.summary);
        assert_has(&patch.summary, "the next `helm upgrade` fails with a conflict");
    }
}

#[test]
fn each_manager_says_where_the_change_lasts_and_what_undoes_a_patch() {
    let argo = "annotations: {argocd.argoproj.io/tracking-id: 'shop:apps/Deployment:ns/web'}";
    for (metadata, lasting, undone) in [
        (format!("{{{argo}}}"), "kustomization.yaml", "next sync"),
        (format!("{{{argo}, labels: {{helm.sh/chart: shop-1.0.0}}}}"), "`bayplan chart`", "OutOfSync"),
        ("{labels: {kustomize.toolkit.fluxcd.io/name: apps}}".into(), "Flux Kustomization apps", "next reconciliation"),
        (
            "{annotations: {meta.helm.sh/release-name: shop}, labels: {helm.toolkit.fluxcd.io/name: store}}".into(),
            "Flux HelmRelease store",
            "drift detection",
        ),
    ] {
        let world = world(&metadata);
        let fixes = &world.finding("web").fixes;
        assert_has(&fixes[0].summary, lasting);
        assert_has(&fixes[1].summary, undone);
    }
}

#[test]
fn the_kustomize_patch_makes_the_same_edit_as_the_stopgap() {
    let world = world("{labels: {kustomize.toolkit.fluxcd.io/name: apps}}");
    let fixes = &world.finding("web").fixes;
    let entry = &yaml(fixes[0].yaml.as_ref().unwrap())["patches"][0];
    assert_eq!(entry["target"], yaml("{kind: Deployment, name: web}"));
    let command = shlex::split(fixes[1].command.as_ref().unwrap()).unwrap();
    assert_eq!(yaml(entry["patch"].as_str().unwrap())["spec"], yaml(command.last().unwrap())["spec"]);
}

#[test]
fn a_patch_of_an_unmanaged_object_is_no_stopgap() {
    let world = world("{labels: {team: shop}}");
    assert_has(&world.commands("web")[0], "kubectl -n ns patch");
    assert!(world.finding("web").fixes.iter().all(|fix| !fix.summary.to_lowercase().contains("stopgap")));
}
