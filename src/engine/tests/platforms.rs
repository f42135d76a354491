//! What GKE, OpenShift and the storage drivers do differently.

use super::*;

#[test]
fn only_gke_tolerates_the_arm_taint_for_those_who_ask_for_arm() {
    let arm = |labels: &str| {
        tainted(
            node("arm", &format!("kubernetes.io/arch: arm64, {labels}")),
            "key: kubernetes.io/arch, value: arm64, effect: NoSchedule",
        )
    };
    let asks = workload("Deployment", "web", "nodeSelector: {kubernetes.io/arch: arm64}");
    let on_gke = arm("cloud.google.com/gke-nodepool: arm");
    assert_eq!(World::new(&[on_gke.clone(), asks.clone()]).eligible("web"), ["arm"]);
    assert_eq!(World::new(&[on_gke, workload("Deployment", "web", "")]).eligible("web"), NONE);
    assert_eq!(World::new(&[arm(""), asks]).eligible("web"), NONE);
}

#[test]
fn openshifts_daemon_sets_obey_the_project_selector_or_else_the_clusters() {
    let default = object("config.openshift.io/v1", "Scheduler", "cluster", "spec: {defaultNodeSelector: 'role=app'}");
    for (annotations, eligible) in [
        ("", &["app"][..]),
        ("openshift.io/node-selector: 'role=infra'", &["infra"]),
        ("scheduler.alpha.kubernetes.io/node-selector: 'role=infra'", &["infra"]),
        ("openshift.io/node-selector: ''", &["app", "infra"]),
    ] {
        let project = object("v1", "Namespace", "ns", &format!("metadata: {{annotations: {{{annotations}}}}}"));
        let agent = workload("DaemonSet", "agent", "");
        let world =
            World::new(&[node("app", "role: app"), node("infra", "role: infra"), default.clone(), project, agent]);
        assert_eq!(world.eligible("agent"), eligible, "{annotations}");
        assert_eq!(world.alarms(), NONE, "{annotations}");
    }
}

#[test]
fn only_a_deployment_configs_present_revision_is_evaluated() {
    let owner = object("apps.openshift.io/v1", "DeploymentConfig", "web", "");
    let revision = |number: u8, replicas: u8| {
        let annotation = format!("openshift.io/deployment-config.latest-version: '{number}'");
        let own = workload("ReplicationController", &format!("web-{number}"), "nodeSelector: {gone: away}");
        owned_by(
            &owner,
            with(own, &format!("spec: {{replicas: {replicas}}}, metadata: {{annotations: {{{annotation}}}}}")),
        )
    };
    let mut world = World::new(&[node("w1", ""), revision(1, 0)]);
    assert_eq!(world.findings(), ["warning no-matching-node web-1"]);
    assert_eq!(world.apply(&[revision(2, 1)]).findings(), ["error no-matching-node web-2"]);
}

#[test]
fn an_in_tree_volumes_zone_is_translated_where_it_is_migrated() {
    let term = "{matchExpressions: [{key: failure-domain.beta.kubernetes.io/zone, operator: In, values: [a]}]}";
    let volume = format!(
        "spec: {{gcePersistentDisk: {{pdName: d}}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}"
    );
    let mut world = World::new(&[
        node("new", "topology.gke.io/zone: a"),
        node("old", "failure-domain.beta.kubernetes.io/zone: a"),
        object("v1", "PersistentVolume", "disk", &volume),
        object("v1", "PersistentVolumeClaim", "data", "spec: {volumeName: disk}, status: {phase: Bound}"),
        workload("CronJob", "job", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"),
    ]);
    assert_eq!(world.eligible("job"), ["old"]);
    let migrated = "metadata: {annotations: {storage.alpha.kubernetes.io/migrated-plugins: kubernetes.io/gce-pd}}";
    assert_eq!(world.apply(&[object("storage.k8s.io/v1", "CSINode", "new", migrated)]).eligible("job"), ["new"]);
}

#[test]
fn a_vgpu_manager_and_a_catalog_with_an_image_are_placed_as_their_operators_would() {
    let driver = object("nvidia.com/v1alpha1", "NVIDIADriver", "it", "spec: {driverType: vgpu-host-manager}");
    let gpu = |name: &str, switch: &str| {
        node(name, &format!("nvidia.com/gpu.present: 'true', nvidia.com/gpu.deploy.{switch}: 'true'"))
    };
    assert_eq!(World::new(&[gpu("plain", "driver"), gpu("host", "vgpu-manager"), driver]).eligible("it"), ["host"]);

    let catalog = |spec: &str| {
        let spec = format!("spec: {{grpcPodConfig: {{nodeSelector: {{gone: away}}}}, {spec}}}");
        World::new(&[node("w1", ""), object("operators.coreos.com/v1alpha1", "CatalogSource", "it", &spec)]).alarms()
    };
    assert_eq!(catalog("address: 'there:50051'"), NONE);
    assert_eq!(catalog("address: 'there:50051', image: catalog"), ["error no-matching-node it"]);
}
