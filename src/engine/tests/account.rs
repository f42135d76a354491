//! Every pod is accounted for: on random clusters with random pod states, wanted minus Running is the sum of named causes.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::after_binding::{controller, creating, event, in_state};
use super::*;
use crate::engine::findings::PodState;

const SPECS: &[&str] = &[
    "",
    "",
    "nodeSelector: {disk: ssd}",
    "nodeSelector: {disk: none}",
    "runtimeClassName: kata",
    "containers: [{name: main, resources: {limits: {cpu: 3}}}]",
    "containers: [{name: main, resources: {limits: {example.com/gpu: 1}}}]",
    "volumes: [{name: data, persistentVolumeClaim: {claimName: gone}}]",
];

const NODES: &[&str] = &[
    "",
    "",
    "spec: {unschedulable: true}",
    "spec: {taints: [{key: team, effect: NoSchedule}]}",
    "status: {runtimeHandlers: [{name: runc}], allocatable: {example.com/gpu: 0}}",
    "status: {conditions: [{type: Ready, status: Unknown}]}",
    "status: {conditions: [{type: Ready, status: 'False', message: NetworkPluginNotReady}]}",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Made {
    Running,
    Crashing,
    Pending,
    Gated,
    Unseen,
    Creating,
    SandboxFails,
    Terminating,
    Rejected,
    Succeeded,
    Absent,
}

fn objects_of(made: Made, owner: &Value, name: &str, host: &str) -> Vec<Value> {
    let (bound, unbound) = (pod_of(owner, name, host), pod_of(owner, name, ""));
    match made {
        Made::Running => vec![bound],
        Made::Crashing => {
            vec![with(bound, "status: {containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}")]
        }
        Made::Pending => vec![unbound],
        Made::Gated => vec![with(unbound, "spec: {schedulingGates: [{name: example.com/gate}]}")],
        Made::Unseen => vec![in_state(bound, "phase: Pending")],
        Made::Creating => vec![creating(bound)],
        Made::SandboxFails => vec![creating(bound), event(name, "FailedCreatePodSandBox", "failed to setup network")],
        Made::Terminating => vec![with(bound, &format!("metadata: {{deletionTimestamp: '{START}'}}"))],
        Made::Rejected => vec![in_state(bound, "phase: Failed, reason: OutOfcpu, message: 'Pod was rejected: full'")],
        Made::Succeeded => vec![in_state(bound, "phase: Succeeded")],
        Made::Absent => Vec::new(),
    }
}

#[test]
fn wanted_minus_running_is_the_sum_of_named_causes() {
    use Made::*;
    const STATES: &[Made] = &[
        Running,
        Running,
        Running,
        Crashing,
        Pending,
        Gated,
        Unseen,
        Creating,
        SandboxFails,
        Terminating,
        Rejected,
        Rejected,
        Succeeded,
        Absent,
    ];
    let mut exercised = BTreeSet::new();
    for seed in 0..std::env::var("ACCOUNT_SEEDS").map_or(100, |seeds| seeds.parse().unwrap()) {
        let mut random = Rng::with_seed(seed);
        let forms: Vec<&str> = (0..3).map(|_| *random.choice(NODES).unwrap()).collect();
        let mut objects = vec![object("node.k8s.io/v1", "RuntimeClass", "kata", "handler: kata")];
        objects.extend(forms.iter().enumerate().map(|(at, form)| with(node(&format!("n{at}"), "disk: ssd"), form)));
        // Each workload's name, with the pods that it wants, and those that are Running and Pending.
        let mut expected = Vec::new();
        for name in ["a", "b", "c", "d"] {
            let kind = random.choice(["Deployment", "StatefulSet", "DaemonSet", "Job", "SuspendedJob"]).unwrap();
            let (wanted, spec) = (random.u32(1..5), *random.choice(SPECS).unwrap());
            if kind == "SuspendedJob" {
                objects.push(with(controller("Job", name, wanted, spec), "spec: {suspend: true}"));
                expected.push((name, wanted, 0, 0));
                continue;
            }
            let mut owner = controller(kind, name, wanted, spec);
            objects.push(owner.clone());
            if kind == "Deployment" {
                owner = owned_by(&owner, controller("ReplicaSet", &format!("{name}-1"), wanted, spec));
                objects.push(owner.clone());
            }
            let (mut live, mut running, mut pending) = (0, 0, 0);
            for ordinal in 0..wanted + random.u32(..2) {
                let (made, host) = (*random.choice(STATES).unwrap(), random.usize(..forms.len()));
                objects.extend(objects_of(made, &owner, &format!("{name}-{ordinal}"), &format!("n{host}")));
                live += u32::from(![Terminating, Rejected, Succeeded, Absent].contains(&made));
                running += u32::from(made == Running && !forms[host].contains("conditions"));
                pending += u32::from(made == Pending);
            }
            expected.push((name, wanted.max(live), running, pending));
        }
        let mut world = World::new(&objects);
        // A Pending pod that fits gives the scheduler a second grace period.
        for minutes in [0, 20, 40] {
            world.wait(minutes);
            for (name, wanted, running, pending) in expected.iter().copied() {
                let Workload { account, findings, .. } = world.workload(name);
                let at = format!("seed {seed}, {name} after {minutes}m: {account:?} {findings:?}");
                assert_eq!(
                    (account.wanted, account.running, account.count(PodState::Pending)),
                    (wanted, running, pending),
                    "{at}"
                );
                assert_eq!(account.shortages.iter().map(|it| it.pods).sum::<u32>(), wanted - running, "{at}");
                for shortage in &account.shortages {
                    assert!(
                        shortage.finding.is_some_and(|it| it < findings.len()) || !shortage.detail.is_empty(),
                        "{at}"
                    );
                    assert!(minutes == 0 || !shortage.is_within_grace, "{at}");
                    let is_always_explained = [PodState::Pending, PodState::Rejected].contains(&shortage.state);
                    assert!(minutes < 40 || !is_always_explained || shortage.finding.is_some(), "{at}");
                    exercised.insert(shortage.state);
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(exercised), PodState::ALL);
}
