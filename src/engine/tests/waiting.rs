//! `unschedulable` names the real cause.

use super::*;

const MOUNTS: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
const CARD: &str = "resourceClaims: [{name: card, resourceClaimName: card}]";

fn claim(spec: &str) -> Value {
    object("v1", "PersistentVolumeClaim", "data", &format!("spec: {{{spec}}}"))
}

fn class(rest: &str) -> Value {
    object("storage.k8s.io/v1", "StorageClass", "fast", &format!("volumeBindingMode: WaitForFirstConsumer, {rest}"))
}

#[test]
fn each_cause_is_named() {
    let of_class = claim("storageClassName: fast");
    let zoned = class("provisioner: d, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [far]}]}]");
    let failed = "reason: ProvisioningFailed, message: out of disks, involvedObject: {apiVersion: v1, kind: PersistentVolumeClaim, name: data}";
    let full = object("storage.k8s.io/v1", "CSINode", "w1", "spec: {drivers: [{name: d, allocatable: {count: 0}}]}");
    let card = object(
        "resource.k8s.io/v1",
        "ResourceClaim",
        "card",
        "spec: {devices: {requests: [{exactly: {deviceClassName: gpu}}]}}",
    );
    let spread = "topologySpreadConstraints: [{topologyKey: failure-domain.beta.kubernetes.io/zone, maxSkew: 1}]";
    for (spec, objects, said) in [
        (MOUNTS, vec![of_class.clone()], "its StorageClass fast does not exist"),
        (MOUNTS, vec![claim("")], "the cluster has no default one"),
        (
            MOUNTS,
            vec![of_class.clone(), zoned],
            "StorageClass fast provisions a volume for PVC data only on nodes with zone=\"far\"",
        ),
        (
            MOUNTS,
            vec![of_class.clone(), class("provisioner: kubernetes.io/no-provisioner")],
            "no available PersistentVolume suits PVC data",
        ),
        (
            MOUNTS,
            vec![of_class.clone(), class("provisioner: d"), object("v1", "Event", "e", failed)],
            "PVC data: out of disks",
        ),
        (MOUNTS, vec![of_class, class("provisioner: d"), full], "the attach limit of 0 for d"),
        (CARD, vec![], "ResourceClaim card does not exist"),
        (CARD, vec![card.clone()], "DeviceClass gpu, which does not exist"),
        (
            CARD,
            vec![card, object("resource.k8s.io/v1", "DeviceClass", "gpu", "")],
            "ResourceClaim card needs 1 device of DeviceClass gpu, and no driver has published",
        ),
        (spread, vec![], "which is missing on its only eligible node (w1), where there is topology.kubernetes.io/zone"),
    ] {
        let mut world = World::new(
            &[objects, vec![node("w1", "topology.kubernetes.io/zone: a"), bare_pod("it", "", spec)]].concat(),
        );
        assert_eq!(world.alarms(), NONE);
        assert_eq!(world.wait(3).alarms(), ["error unschedulable it"], "{said}");
        assert_has(&world.finding("it").summary, said);
    }
}

#[test]
fn a_preemptor_waits_for_its_victim_and_holds_the_room_against_others() {
    let asking = |name: &str, node: &str, cpu: u8, priority: u8| {
        bare_pod(
            name,
            node,
            &format!("priority: {priority}, containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]"),
        )
    };
    let victim = with(asking("victim", "w1", 2, 0), &format!("metadata: {{deletionTimestamp: '{START}'}}"));
    let preemptor = with(asking("urgent", "", 4, 9), "status: {nominatedNodeName: w1}");
    let mut world = World::new(&[node("w1", ""), victim, preemptor, asking("small", "", 1, 0)]);
    assert_has(&world.wait(3).finding("urgent").summary, "preempted Pod/ns/victim on w1, which is still Terminating");
    assert_has(&world.finding("small").summary, "held for nominated pods such as Pod/ns/urgent");
}

#[test]
fn a_pod_that_no_scheduler_takes_up_is_not_passed_over() {
    let mut world = World::new(&[node("w1", ""), with(bare_pod("it", "", ""), "status: {conditions: []}")]);
    assert_eq!((world.alarms().len(), world.workload("it").account.unplaced()), (0, 1));
    assert_has(&world.wait(3).wait(3).finding("it").summary, "the scheduler has not reported on it");
}
