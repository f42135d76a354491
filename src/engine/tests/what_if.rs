//! What-if against the same change made for real.

use super::*;
use crate::engine::model::Kind;
use crate::engine::plan::what_if::{DeletedPod, WhatIf};
use crate::engine::simulation::Outcome;
use crate::query::scenario;

pub fn ask(world: &World, query: &str) -> Result<WhatIf, String> {
    let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
    world.view().what_if(&scenario::read(pairs.iter().map(|(name, value)| (&**name, &**value)))?, &Default::default())
}

#[track_caller]
pub fn try_out(world: &World, query: &str) -> WhatIf {
    ask(world, query).unwrap()
}

fn names(pods: &[DeletedPod]) -> Vec<&str> {
    pods.iter().map(|gone| gone.pod.name.as_str()).collect()
}

fn world() -> World {
    let (agent, db) = (
        workload("DaemonSet", "agent", "nodeSelector: {disk: ssd}"),
        workload("StatefulSet", "db", "nodeSelector: {disk: ssd}"),
    );
    let patient = bare_pod("patient", "a", "tolerations: [{key: sick, operator: Exists}]");
    World::new(&[
        node("a", "disk: ssd"),
        node("b", ""),
        pod_of(&agent, "agent-a", "a"),
        pod_of(&db, "db-0", "a"),
        agent,
        db,
        patient,
    ])
}

#[test]
fn only_daemon_set_pods_go_with_a_label_and_only_no_execute_evicts() {
    for (query, deleted, evicted) in [
        ("node=a&label=disk-", &["agent-a"][..], &[][..]),
        ("node=a&taint=sick:NoSchedule", &[], &[]),
        ("node=a&taint=sick:NoExecute", &["agent-a"], &["db-0"]),
        ("node=a&action=cordon", &[], &[]),
        ("node=a&action=remove", &["agent-a"], &["db-0", "patient"]),
        ("workload=DaemonSet/ns/agent&select=disk=hdd", &["agent-a"], &[]),
    ] {
        let answer = try_out(&world(), query);
        let others = answer.forecast.pods.iter().filter(|it| !it.subject.is(Kind::DaemonSet));
        let mut others: Vec<&str> = others.map(|it| it.pod.key.name.as_str()).collect();
        others.sort_unstable();
        assert_eq!((&names(&answer.deleted)[..], &others[..]), (deleted, evicted), "{query}");
    }
}

#[test]
fn the_prediction_is_what_the_real_change_gives() {
    let mut world = world();
    let answer = try_out(&world, "node=a&label=disk=hdd");
    assert_eq!(world.findings(), NONE);
    assert_eq!(answer.impact.stranded.len(), 2);
    assert_eq!(
        answer.impact.opened,
        world.apply(&[node("a", "disk: hdd")]).delete("Pod/ns/agent-a").view().totals().findings
    );
}

#[test]
fn each_fix_closes_its_finding_when_tried() {
    let web = workload("Deployment", "web", "nodeSelector: {worker: ''}");
    let run = owned_by(&web, workload("ReplicaSet", "web-1", "nodeSelector: {worker: ''}"));
    let mut world = World::new(&[node("a", "worker: 'true'"), pod_of(&run, "p", ""), web, run]);
    let finding = world.wait(60).finding("web").clone();
    assert_eq!(finding.fixes.len(), 3);
    for fix in &finding.fixes {
        let answer = try_out(&world, fix.what_if.as_ref().unwrap());
        assert_eq!((answer.impact.opened, answer.impact.closed), (vec![], vec![finding.clone()]));
    }
}

#[test]
fn a_typo_is_an_error_and_never_an_all_clear() {
    for (query, phrase) in [
        ("", "nothing to try"),
        ("action=drain", "no node is chosen"),
        ("node=a&label=dsk-", "there is disk"),
        ("node=b&label=disk-", "changes nothing"),
        ("node=a&label=disk=ssd", "changes nothing"),
        ("node=a&action=uncordon", "changes nothing"),
        ("node=a&taint=sick-", "changes nothing"),
        ("node=b&having=dsk=ssd&action=drain", "there is disk"),
        ("having=disk=sdd&action=drain", r#"the nodes have "ssd""#),
        ("node=a&action=cordon&workload=StatefulSet/ns/dv", "there is StatefulSet/ns/db"),
        ("workload=StatefulSet/ns/db&select=disk=ssd", "changes nothing"),
        ("workload=StatefulSet/ns/db&select=disk-&pool=worker-linux", "nothing is done to them"),
        ("node=b&taint=k=v:NoSchedule&workload=db&tolerate=k=w:NoSchedule", "there is k="),
        ("workload=StatefulSet/ns/db&select=dsk-", "there is disk"),
        ("workload=StatefulSet/ns/db&tolerate=sick:NoSchedule", "no node has a taint sick"),
    ] {
        assert_has(&ask(&world(), query).unwrap_err(), phrase);
    }
}

#[test]
fn a_label_in_the_wrong_case_is_pointed_out() {
    assert_has(&try_out(&world(), "node=b&label=disk=SSD").notes[0], "there is ssd");
    assert_has(&try_out(&world(), "workload=db&select=DISK=ssd").notes[0], "there is disk");
}

#[test]
fn names_are_taken_as_people_type_them() {
    let mut world = world();
    world.apply(
        &["ip-1.east.internal", "ip-10.east.internal", "ip-2.east.internal", "ip-2.west.internal"]
            .map(|name| node(name, "")),
    );
    assert_eq!(try_out(&world, "node=ip-1,node/b&action=drain").edited_nodes, ["b", "ip-1.east.internal"]);
    assert_has(&ask(&world, "node=ip-2&action=drain").unwrap_err(), "could be");
    for workload in ["statefulset/ns/db", "sts/db", "db"] {
        assert_eq!(try_out(&world, &format!("workload={workload}&select=disk-")).forecast.pods.len(), 1);
    }
}

#[test]
fn a_pool_with_labels_says_that_it_is_the_union() {
    assert_has(&try_out(&world(), "pool=worker-linux&having=disk=ssd&action=cordon").notes[0], "union");
}

#[test]
fn bare_and_operator_owned_pods_can_be_stranded() {
    let owned =
        with(pod_of(&object("example.com/v1", "Broker", "mq", ""), "mq-1", "a"), "spec: {nodeSelector: {disk: ssd}}");
    let world = World::new(&[node("a", "disk: ssd"), node("b", ""), bare_pod("loose", "a", ""), owned]);
    for query in ["node=a&action=remove", "node=a&taint=sick:NoExecute"] {
        let answer = try_out(&world, query);
        assert_eq!(answer.impact.stranded.iter().map(|key| key.name.as_str()).collect::<Vec<_>>(), ["mq", "loose"]);
        assert_eq!(answer.outcome, Outcome::Breaks);
    }
}

#[test]
fn a_label_can_matter_as_a_topology_key() {
    let term = "topologyKey: rack, labelSelector: {}";
    let spread = format!("topologySpreadConstraints: [{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {term}}}]");
    let apart =
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}");
    let world = World::new(&[
        node("a", "rack: r1"),
        workload("Deployment", "even", &spread),
        workload("Deployment", "apart", &apart),
    ]);
    let answer = try_out(&world, "node=a&label=rack-");
    assert_eq!((answer.outcome, answer.impact.topology_users.len()), (Outcome::Uncertain, 2));
    assert_eq!(answer.impact.stranded, ["Deployment/ns/even".parse().unwrap()]);
}

#[test]
fn a_policys_fix_closes_its_finding_by_moving_the_pods() {
    let web = workload("Deployment", "web", "");
    let run = owned_by(&web, workload("ReplicaSet", "web-1", ""));
    let objects = [node("a", ""), node("b", "apl: core"), pod_of(&run, "p", "a"), web, run];
    let world = World::with_settings("policies: [{name: core, namespaces: [ns], nodeSelector: {apl: core}}]", &objects);
    let finding = world.finding("web");
    let answer = try_out(&world, finding.fixes[0].what_if.as_ref().unwrap());
    assert_eq!((&answer.impact.closed[..], answer.impact.opened.len()), (std::slice::from_ref(finding), 0));
    assert_eq!((answer.outcome, answer.forecast.pods[0].to.as_deref()), (Outcome::Safe, Some("b")));
}

#[test]
fn a_rollout_that_keeps_the_old_pod_needs_room_for_both() {
    let spec = "containers: [{name: main, resources: {requests: {cpu: '3'}}}]";
    for (strategy, outcome) in [("RollingUpdate", Outcome::Breaks), ("Recreate", Outcome::Safe)] {
        let web = with(workload("Deployment", "web", spec), &format!("spec: {{strategy: {{type: {strategy}}}}}"));
        let run = owned_by(&web, workload("ReplicaSet", "web-1", spec));
        let world = World::new(&[node("a", "disk: ssd"), pod_of(&run, "p", "a"), web, run]);
        assert_eq!(try_out(&world, "workload=Deployment/ns/web&select=disk=ssd").outcome, outcome, "{strategy}");
    }
}
