//! Devices in drains, rollouts and added nodes.

use std::rc::Rc;

use fastrand::Rng;

use super::*;
use crate::engine::model::{Key, Kind, Object, ResourceClaim};
use crate::engine::placement::devices::{PodClaims, allocate};
use crate::engine::placement::{ClusterState, admit_pod};
use crate::engine::scheduler::{Cache, Delta, Filter, QueuedPods};
use crate::engine::simulation::{Change as Edit, Scenario, Step};
use crate::engine::tests::devices::{USES_TEMPLATE, claim, class, held, selecting, slice, template};

/// Nodes `a`, `b` and so on, with this many devices each.
fn gpu_nodes(devices: &[usize], request: &str) -> Vec<Value> {
    let nodes = ["a", "b", "c"].into_iter().zip(devices);
    nodes
        .flat_map(|(name, count)| [node(name, ""), slice(name, &vec!["h100"; *count])])
        .chain([class(), template(request)])
        .collect()
}

/// Replicas that each hold one device, given by node and index, through a generated claim.
fn gpu_app(name: &str, spec: &str, devices: &[(&str, usize)]) -> Vec<Value> {
    let nodes: Vec<&str> = devices.iter().map(|(node, _)| *node).collect();
    let mut objects = app(name, &[USES_TEMPLATE, spec].join(", "), &nodes);
    for (ordinal, (node, device)) in devices.iter().enumerate() {
        let pod = format!("{name}-{ordinal}");
        objects[ordinal]["status"]["resourceClaimStatuses"] = json!([{"name": "gpu", "resourceClaimName": pod}]);
        objects.push(owned_by(&objects[ordinal], held(&pod, &pod, node, *device)));
    }
    objects
}

#[test]
fn a_drain_needs_free_devices_elsewhere() {
    let replicas = || gpu_app("train", "", &[("a", 0), ("a", 1), ("b", 0)]);
    expect(&cluster([gpu_nodes(&[2, 2, 1], ""), replicas()]), DRAIN, Safe, "");
    let short = cluster([gpu_nodes(&[2, 2], ""), replicas()]);
    let answer = expect(&short, DRAIN, Breaks, "has 0 of 2 matching devices free (devices are held by Pod/ns/train-2)");
    assert_eq!(answer.forecast.pods.iter().filter(|pod| pod.to.is_none()).count(), 1);
    let add = Edit::AddNodes { like: short.view().nodes.nodes()[0].clone(), count: 1, size: Default::default() };
    let scenario = Scenario { changes: vec![add], steps: vec![Step::Drain(vec!["a".into()])] };
    assert_eq!(short.view().baseline().unwrap().forecast(&scenario).outcome, Safe);
}

#[test]
fn a_pod_does_not_preempt_for_a_device() {
    let apps = [gpu_app("urgent", "priority: 10", &[("a", 0)]), gpu_app("batch", "", &[("b", 0)])];
    let answer = expect(&cluster([gpu_nodes(&[1, 1], ""), apps.concat()]), DRAIN, Breaks, "DeviceClass gpu");
    assert_eq!(results(&answer), ["urgent-0 waits"]);
}

#[test]
fn a_shared_claim_moves_only_once_its_last_pod_has_gone() {
    let claim = with(
        held("gpu", "x", "a", 0),
        "status: {reservedFor: [{resource: pods, name: web-0}, {resource: pods, name: web-1}]}",
    );
    let shared =
        [app("web", "resourceClaims: [{name: gpu, resourceClaimName: gpu}]", &["a", "a"]), vec![claim]].concat();
    let answer = expect(&cluster([gpu_nodes(&[1, 1, 1], ""), shared.clone()]), DRAIN, Safe, "");
    assert_eq!(answer.forecast.pods[0].to, answer.forecast.pods[1].to);
    let pdb = object("policy/v1", "PodDisruptionBudget", "web", "spec: {selector: {}, maxUnavailable: 1}");
    expect(&cluster([gpu_nodes(&[1, 1], ""), shared, vec![pdb]]), DRAIN, Blocked, "ResourceClaim gpu is still in use");
}

#[test]
fn an_extended_resource_comes_from_the_kubelet_or_from_devices() {
    let spec = "containers: [{name: main, resources: {limits: {example.com/gpu: 1}}}]";
    let plugin =
        |name, count: u8| with(node(name, ""), &format!("status: {{allocatable: {{example.com/gpu: {count}}}}}"));
    let nodes = [
        gpu_nodes(&[0, 1], ""),
        vec![plugin("a", 3), plugin("c", 1), with(class(), "spec: {extendedResourceName: example.com/gpu}")],
    ];
    expect(&cluster([nodes.concat(), app("web", spec, &["a"; 2])]), DRAIN, Safe, "");
    expect(&cluster([nodes.concat(), app("web", spec, &["a"; 3])]), DRAIN, Breaks, "example.com/gpu");
}

#[test]
fn devices_that_are_not_modelled_or_not_read_are_never_safe() {
    let replica = || gpu_app("train", "", &[("a", 0)]);
    let unknown = selecting("device.driver.find('gpu') == 'gpu'");
    expect(&cluster([gpu_nodes(&[1, 1], &unknown), replica()]), DRAIN, Uncertain, "resourceClaims");
    for kind in ["ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "DeviceClass"] {
        expect(cluster([gpu_nodes(&[1, 1], ""), replica()]).forbid(kind), DRAIN, Uncertain, kind);
    }
}

#[test]
fn the_scheduler_equals_the_filter_while_claims_come_and_go() {
    let requests =
        ["", "count: 2", "allocationMode: All", &selecting("GPU.model == 'l4'"), &selecting("GPU.numa == 1")];
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let names = ["a", "b", "c"];
        let mut objects = vec![class(), with(slice("rack", &["l4"]), "spec: {nodeName: null, allNodes: true}")];
        objects.truncate(random.usize(1..=2));
        for name in names {
            let models: Vec<&str> = (0..random.usize(..4)).map(|_| random.choice(["h100", "l4"]).unwrap()).collect();
            objects.extend([node(name, ""), slice(name, &models)]);
        }
        objects.extend(requests.iter().enumerate().map(|(at, request)| claim(&format!("c{at}"), request)));
        let mut world = World::new(&objects);
        let (start, index) = (world.cluster.clone(), world.view().nodes.clone());
        let state = ClusterState::new(&start, &index);
        let (mut cache, mut queued_pods, mut bound) = (Cache::new(&state), QueuedPods::default(), Vec::new());
        let mut first_answer = None;
        for number in 0..16 {
            if !bound.is_empty() && random.u8(..3) == 0 {
                let (claim, info, node): (Key, _, _) = bound.swap_remove(random.usize(..bound.len()));
                cache.update(&info, node, Delta::FORGET);
                if bound.iter().all(|(other, ..)| *other != claim) {
                    world.change([Change::Apply(claim.clone(), start.get(&claim).unwrap().clone())]);
                }
            }
            let claim = Key::of(Kind::ResourceClaim, "ns", format!("c{}", random.usize(..requests.len())));
            let newcomer =
                bare_pod("new", "", &format!("resourceClaims: [{{name: gpu, resourceClaimName: {}}}]", claim.name));
            let Change::Apply(key, Object::Pod(pod)) = world.decode(&newcomer) else { panic!("not a pod") };
            let info = Rc::new(cache.pod_info(&key.namespace, pod.template.clone(), Vec::new()));
            let queued = queued_pods.make(&mut cache, admit_pod(&state, &pod), info.clone());
            let allowed: Vec<usize> = (0..3).filter(|node| Filter::new(&cache, &queued).allows(*node)).collect();
            let view = world.apply(&[newcomer]).view();
            let fits: Vec<_> = view.nodes.names(&view.explain(&key).unwrap().fits.unwrap()).cloned().collect();
            assert_eq!(fits, Vec::from_iter(allowed.iter().map(|node| names[*node])), "seed {seed}, pod {number}");
            first_answer.get_or_insert((queued, allowed.clone()));
            let Some(node) = random.choice(allowed) else {
                refused += 1;
                continue;
            };
            cache.update(&info, node, Delta::ASSUME);
            let wanted = PodClaims::of(&world.cluster, "ns", &pod.template.needs).unallocated;
            if let [unallocated] = &wanted[..] {
                let now = ClusterState::new(&world.cluster, &index);
                let (inventory, usage) = (now.device_inventory(), now.device_usage());
                let reached = inventory.on_node(&index.nodes()[node], &usage);
                let blank = ResourceClaim { spec: unallocated.spec.clone(), ..ResourceClaim::default() };
                let allocated = allocate(&wanted, &reached).ok().unwrap().claim(0, blank);
                world.change([Change::Apply(claim.clone(), allocated.into())]);
            }
            bound.push((claim, info, node));
            placed += 1;
        }
        cache.rewind(0);
        let (queued, allowed) = first_answer.unwrap();
        assert_eq!(
            Vec::from_iter((0..3).filter(|node| Filter::new(&cache, &queued).allows(*node))),
            allowed,
            "seed {seed}"
        );
    }
    assert!(placed > 200 && refused > 50, "{placed} placed, {refused} refused");
}
