//! Bound pods whose volume is attached to another node.

use super::*;

const USES: &str = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";

fn cluster(mode: &str) -> Vec<Value> {
    let claim = format!("spec: {{accessModes: [{mode}], volumeName: disk}}, status: {{phase: Bound}}");
    let volume = format!("spec: {{accessModes: [{mode}], csi: {{driver: block}}}}");
    let storage =
        [object("v1", "PersistentVolumeClaim", "data", &claim), object("v1", "PersistentVolume", "disk", &volume)];
    [node("a", ""), node("b", "")].into_iter().chain(storage).collect()
}

fn attached(node: &str) -> Value {
    let spec =
        format!("spec: {{nodeName: {node}, source: {{persistentVolumeName: disk}}}}, status: {{attached: true}}");
    object("storage.k8s.io/v1", "VolumeAttachment", node, &spec)
}

fn starting(pod: Value) -> Value {
    with(pod, "status: {phase: Pending, conditions: []}")
}

/// Pod `new` is bound to node b, and has not started.
fn waiting(mode: &str, others: &[Value]) -> World {
    World::new(&[&cluster(mode)[..], &[starting(bare_pod("new", "b", USES))], others].concat())
}

#[test]
fn the_old_pod_of_a_rollout_is_named_and_the_cure_is_the_strategy() {
    let web = workload("Deployment", "web", USES);
    let mut new = revision(&web, 2, &["b"]);
    new[1] = starting(new[1].clone());
    let mut world =
        World::new(&[cluster("ReadWriteOnce"), revision(&web, 1, &["a"]), new, vec![web, attached("a")]].concat());
    assert_eq!(world.alarms(), NONE);
    assert_eq!(world.wait(2).alarms(), ["error volume-held web"]);
    assert_has(&world.finding("web").summary, "attached to node a, where the rollout's old pod web-r1-0 keeps it");
    assert_has(&world.commands("web").concat(), r#""maxUnavailable":1"#);
}

#[test]
fn another_workload_a_dead_node_and_a_left_over_attachment_are_told_apart() {
    let backup = workload("Job", "backup", USES);
    let user = pod_of(&backup, "backup-x", "a");
    for (others, told) in [
        (vec![user.clone()], "node a, where pod backup-x of Job backup uses it."),
        (vec![terminating(user), dead(node("a", ""))], "node a, which is NotReady, where pod backup-x is stuck"),
        (vec![], "node a, where no pod uses it any more."),
    ] {
        assert_has(
            &waiting("ReadWriteOnce", &[others, vec![attached("a")]].concat()).wait(2).finding("new").summary,
            told,
        );
    }
}

#[test]
fn a_slow_start_is_not_blamed_on_a_volume_that_is_free_to_use() {
    let (user, pod) = (bare_pod("old", "a", USES), bare_pod("new", "b", USES));
    let complaint = event(
        &pod,
        "FailedAttachVolume",
        r#"Multi-Attach error for volume "disk" Volume is already used by pod(s) old"#,
    );
    let leaving = with(user.clone(), "metadata: {deletionTimestamp: '2026-06-01T13:00:00Z'}");
    for (mode, others) in [
        ("ReadWriteMany", vec![user.clone(), attached("a")]),
        ("ReadWriteOnce", vec![bare_pod("old", "b", USES), attached("b")]),
        ("ReadWriteOnce", vec![user]),
        ("ReadWriteOnce", vec![leaving, attached("a")]),
        ("ReadWriteOnce", vec![complaint.clone()]),
        ("ReadWriteOnce", vec![complaint, attached("b")]),
    ] {
        assert_eq!(waiting(mode, &others).wait(5).alarms(), NONE, "{others:?}");
    }
}

#[test]
fn without_attachments_another_pod_or_an_event_shows_it() {
    let said = r#"Multi-Attach error for volume "disk" Volume is already exclusively attached to one node"#;
    let complaint = event(&bare_pod("new", "b", USES), "FailedAttachVolume", said);
    for (other, told) in [(bare_pod("old", "a", USES), "node a, where pod old uses it"), (complaint, "another node")] {
        assert_has(&waiting("ReadWriteOnce", &[other]).forbid("VolumeAttachment").wait(2).finding("new").summary, told);
    }
}
