//! One finding's evidence, as each audience hears it.

use super::*;

fn requesting(cpu: &str) -> String {
    format!("containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]")
}

#[test]
fn pages_get_the_facts_as_rows() {
    let world = World::new(&[node("a", "disk: SSD"), node("b", ""), workload("Deployment", "web", SSD)]);
    let rows = [("Wants", r#"disk="ssd""#), ("Nearest", "1 node (a)"), ("Those have", r#""SSD""#)];
    assert_eq!(world.finding("web").facts(), rows.map(|(name, value)| (name, value.to_owned())));
}

#[test]
fn a_passing_figure_is_no_change_but_another_set_of_nodes_is() {
    let big = workload("StatefulSet", "big", &requesting("4"));
    let other = |name, node, cpu| bare_pod(name, node, &requesting(cpu));
    let mut world = World::new(&[node("a", ""), other("x", "a", "500m"), pod_of(&big, "big-1", ""), big.clone()]);
    let first = world.wait(2).finding("big").clone();
    world.apply(&[other("y", "a", "500m"), pod_of(&big, "big-0", "")]);
    let second = world.finding("big").clone();
    assert_has(&second.summary, "2 pods, such as big-0, are Pending");
    assert_has(&second.summary, "at most 3 is free");
    assert!(second.fixes != first.fixes && second.is_unchanged(&first), "{first:#?} {second:#?}");
    let third = world.apply(&[node("b", ""), other("z", "b", "1")]).finding("big");
    assert!(third.is_same(&first) && !third.is_unchanged(&first));
}

#[test]
fn an_applicant_learns_no_node_or_host_name() {
    let hosts = [
        node("ip-10-0-1-5.ec2.internal", "kubernetes.io/hostname: metal-7, slot: rack1-ip-10-0-1-5, owner: zeus"),
        tainted(node("zeus", "k3s.io/hostname: olympus, home: olympus"), "key: only, value: zeus, effect: NoSchedule"),
    ];
    for spec in [
        "nodeSelector: {kubernetes.io/hostname: gone}",
        "nodeSelector: {kubernetes.io/hostname: METAL-7}",
        "nodeSelector: {kubernetes.io/hostname: zeus}",
        "nodeSelector: {slot: none}",
        "nodeSelector: {owner: nobody}",
        "nodeSelector: {home: nowhere}",
        "nodeSelector: {owner: zeus, home: olympus}",
        "nodeName: zeus, nodeSelector: {owner: zeus}",
    ] {
        let world = World::new(&[&hosts[..], &[workload("Deployment", "web", spec)]].concat());
        let told = world.finding("web").without_node_names(&world.view().nodes).unwrap().to_lowercase();
        assert!(["ip-10", "metal", "zeus", "olympus"].iter().all(|name| !told.contains(name)), "{told}");
    }
    let world = World::new(&[node("node", "disk: hdd"), workload("Deployment", "web", SSD)]);
    let told = world.finding("web").without_node_names(&world.view().nodes);
    assert_eq!(told.unwrap(), r#"No node has disk="ssd"; the nodes say "hdd"."#);
}

#[test]
fn a_wait_is_dated_from_when_it_began() {
    let stuck = with(bare_pod("stuck", "win", ""), "status: {phase: Pending, conditions: []}");
    let mut world = World::new(&[node("a", ""), node("win", WINDOWS), stuck, bare_pod("big", "", &requesting("6"))]);
    assert_eq!(
        world.wait(5).alarms(),
        ["error unschedulable big", "error wrong-platform stuck", "warning platform-unpinned big"]
    );
    for name in ["big", "stuck"] {
        assert_eq!(world.finding(name).since.to_string(), START);
    }
}
