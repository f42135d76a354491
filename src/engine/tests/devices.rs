//! Why a pod's ResourceClaims cannot be allocated.

use super::*;
use crate::engine::model::Unread;

const DRIVER: &str = "gpu.example.com";
pub const USES_TEMPLATE: &str = "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]";

fn resource(kind: &str, name: &str, rest: &str) -> Value {
    object("resource.k8s.io/v1", kind, name, &rest.replace("GPU", &format!("device.attributes['{DRIVER}']")))
}

pub fn class() -> Value {
    resource(
        "DeviceClass",
        "gpu",
        &format!("spec: {{selectors: [{{cel: {{expression: \"device.driver == '{DRIVER}'\"}}}}]}}"),
    )
}

/// One device for each model, on alternating NUMA nodes.
pub fn slice(node: &str, models: &[&str]) -> Value {
    let device = |(at, model): (usize, &&str)| json!({"name": format!("gpu-{at}"), "attributes": {"model": {"string": model}, "numa": {"int": at % 2}}});
    let pool = format!("pool: {{name: {node}, generation: 1, resourceSliceCount: 1}}");
    let mut slice = resource("ResourceSlice", node, &format!("spec: {{driver: {DRIVER}, nodeName: {node}, {pool}}}"));
    slice["spec"]["devices"] = models.iter().enumerate().map(device).collect();
    slice
}

fn devices(request: &str) -> String {
    format!("devices: {{requests: [{{name: gpu, exactly: {{deviceClassName: gpu, {request}}}}}]}}")
}

pub fn claim(name: &str, request: &str) -> Value {
    resource("ResourceClaim", name, &format!("spec: {{{}}}", devices(request)))
}

pub fn template(request: &str) -> Value {
    resource("ResourceClaimTemplate", "gpu", &format!("spec: {{spec: {{{}}}}}", devices(request)))
}

pub fn selecting(expression: &str) -> String {
    format!("selectors: [{{cel: {{expression: \"{expression}\"}}}}]")
}

/// A claim that holds one device of a node for a pod.
pub fn held(name: &str, pod: &str, node: &str, device: usize) -> Value {
    let status = format!(
        "status: {{reservedFor: [{{resource: pods, name: {pod}}}], allocation: {{
            devices: {{results: [{{driver: {DRIVER}, pool: {node}, device: gpu-{device}}}]}},
            nodeSelector: {{nodeSelectorTerms: [{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}]}}}}}}"
    );
    with(claim(name, ""), &status)
}

/// Two nodes, and a Pending pod with the claim `gpu`.
fn pending(objects: &[Value]) -> World {
    let pod = bare_pod("it", "", "resourceClaims: [{name: gpu, resourceClaimName: gpu}]");
    let mut world = World::new(&[&[node("a", ""), node("b", ""), class(), pod], objects].concat());
    world.wait(3);
    world
}

fn fits(world: &World, subject: &str) -> Vec<String> {
    let explanation = world.view().explain(&subject.parse().unwrap()).unwrap();
    world.view().nodes.names(&explanation.fits.unwrap()).map(ToString::to_string).collect()
}

#[test]
fn each_reason_for_no_allocation_is_told_apart() {
    let (two, any) = (slice("a", &["h100", "h100"]), claim("gpu", ""));
    let same_numa = "spec: {devices: {constraints: [{matchAttribute: gpu.example.com/numa}]}}";
    let broken =
        resource("DeviceTaintRule", "x", "spec: {deviceSelector: {pool: a}, taint: {key: broken, effect: NoSchedule}}");
    let newer = with(node("a", ""), "status: {nodeInfo: {kubeletVersion: v1.35.0}}");
    let not_for_us = tainted(node("a", ""), "key: gpu, effect: NoSchedule");
    for (objects, said) in [
        (vec![any.clone()], "no driver has published a device in any ResourceSlice"),
        (vec![any.clone(), with(two.clone(), "spec: {driver: nic.example.com}")], "are from driver nic.example.com"),
        (vec![two.clone(), claim("gpu", &selecting("GPU.model == 'a100'"))], "on 1 node (a) have model=\"h100\"."),
        (vec![two.clone(), claim("gpu", "count: 3")], "there are at most 2 on each of 1 node (a)"),
        (vec![two.clone(), claim("gpu", "count: 33")], "more than the limit of 32 devices"),
        (vec![two.clone(), with(claim("gpu", "count: 2"), same_numa)], "its matchAttribute gpu.example.com/numa"),
        (vec![two.clone(), any.clone(), broken], "the taint broken:NoSchedule"),
        (
            vec![two.clone(), claim("gpu", "count: 2"), held("x", "x", "a", 0)],
            "at most 1 free; devices there are held by Pod/ns/x",
        ),
        (vec![two.clone(), claim("gpu", "allocationMode: All"), held("x", "x", "a", 0)], "held by Pod/ns/x"),
        (vec![with(two.clone(), "spec: {pool: {resourceSliceCount: 2}}"), any.clone(), newer], "1 of 2 ResourceSlices"),
        (
            vec![two.clone(), any.clone(), not_for_us.clone()],
            "(a) has such devices free, but it is not eligible (has the untolerated taint",
        ),
        (
            vec![two.clone(), claim("gpu", "count: 3"), not_for_us.clone()],
            "(a) has devices of that class, but it is not eligible",
        ),
        (vec![two.clone(), claim("gpu", &selecting("GPU.model.find('h') == 'h'"))], "not modelled"),
    ] {
        let world = pending(&objects);
        assert_eq!(world.alarms(), ["error unschedulable it"], "{said}");
        assert_has(&world.finding("it").summary, said);
        assert_eq!(fits(&world, "Pod/ns/it"), NONE, "{said}");
    }
}

#[test]
fn a_slip_in_a_selector_is_named_with_a_fix_that_works() {
    for (expression, written, meant) in
        [("GPU.model == 'H100'", "H100", "h100"), ("GPU.modle == 'h100'", "modle", "model")]
    {
        let mut world = pending(&[slice("a", &["h100"]), claim("gpu", &selecting(expression))]);
        assert_has(&world.finding("it").summary, &format!("says {written:?} where the devices say {meant:?}"));
        assert_has(
            &world.finding("it").fixes[0].summary,
            &format!("ResourceClaim gpu, change {written:?} to {meant:?}"),
        );
        world.apply(&[claim("gpu", &selecting(&expression.replace(written, meant)))]);
        assert_eq!(fits(&world, "Pod/ns/it"), ["a"]);
    }
    let taken =
        pending(&[slice("a", &["h100"]), claim("gpu", &selecting("GPU.model == 'H100'")), held("x", "x", "a", 0)]);
    assert!(
        taken.finding("it").fixes.iter().all(|fix| fix.yaml.is_none()),
        "the corrected claim would find no free device"
    );
}

#[test]
fn an_error_on_one_free_device_of_a_feasible_node_stops_the_pod_everywhere() {
    let bare = with(slice("b", &[]), "spec: {devices: [{name: gpu-0}]}");
    let mut world = pending(&[slice("a", &["h100"]), bare, claim("gpu", &selecting("GPU.model == 'h100'"))]);
    assert_has(
        &world.finding("it").summary,
        "fails on device gpu.example.com/b/gpu-0 (no such key: model), which stops",
    );
    assert_eq!(fits(&world, "Pod/ns/it"), NONE);
    assert_eq!(fits(world.apply(&[held("x", "x", "b", 0)]), "Pod/ns/it"), ["a"]);
    world.delete("ResourceClaim/ns/x").apply(&[tainted(node("b", ""), "key: other, effect: NoSchedule")]);
    assert_eq!(fits(&world, "Pod/ns/it"), ["a"]);
}

#[test]
fn a_class_supplies_an_extended_resource_to_nodes_that_list_none_of_it() {
    let listing =
        |name, amount: u8| with(node(name, ""), &format!("status: {{allocatable: {{example.com/gpu: {amount}}}}}"));
    let world = World::new(&[
        with(class(), "spec: {extendedResourceName: example.com/gpu}"),
        listing("plugin", 2),
        listing("small-plugin", 1),
        slice("small-plugin", &["h100", "h100"]),
        listing("zero", 0),
        slice("zero", &["h100", "h100"]),
        node("one-device", ""),
        slice("one-device", &["h100"]),
        workload("Deployment", "it", "containers: [{name: main, resources: {limits: {example.com/gpu: 2}}}]"),
    ]);
    assert_eq!(fits(&world, "Deployment/ns/it"), ["plugin", "zero"]);
}

#[test]
fn the_beta_forms_are_read() {
    let beta = |kind, rest| object("resource.k8s.io/v1beta1", kind, "gpu", rest);
    let world = pending(&[
        beta(
            "ResourceSlice",
            "spec: {driver: gpu.example.com, nodeName: b, devices: [{name: x, basic: {attributes: {ok: {bool: true}}}}]}",
        ),
        beta(
            "ResourceClaim",
            "spec: {devices: {requests: [{deviceClassName: gpu, selectors: [{cel: {expression: 'device.attributes[device.driver].ok'}}]}]}}",
        ),
    ]);
    assert_eq!(fits(&world, "Pod/ns/it"), ["b"]);
}

#[test]
fn slices_that_cannot_be_listed_rule_out_no_node_and_are_named() {
    let mut world = World::new(&[node("a", ""), class(), template(""), workload("Deployment", "it", USES_TEMPLATE)]);
    assert_eq!(fits(&world, "Deployment/ns/it"), NONE);
    assert_eq!(fits(world.forbid("ResourceSlice"), "Deployment/ns/it"), ["a"]);
    let explanation = world.view().explain(&"Deployment/ns/it".parse().unwrap()).unwrap();
    assert_has(&explanation.caveats.concat(), "ResourceSlice");
}

#[test]
fn saved_files_without_devices_or_queues_do_not_miss_those_kinds() {
    let mut world = World::new(&[node("a", "")]);
    let not_saved = |kind: &str| Change::Unlisted(Scope { kind: kind.into(), name: None }, Unread::NOT_SAVED.into());
    world.change(["ResourceSlice", "LocalQueue.kueue.x-k8s.io"].map(not_saved));
    assert_eq!(world.cluster.unread(), []);
    let unread = world.apply(&[workload("Deployment", "it", USES_TEMPLATE)]).cluster.unread();
    assert_eq!(Vec::from_iter(unread.iter().map(|it| it.kind.as_str())), ["ResourceSlice"]);
}

#[test]
fn more_requests_than_devices_are_refused_without_trying_every_order() {
    let mut many = claim("gpu", "");
    many["spec"]["devices"]["requests"] =
        (0..17).map(|at| json!({"name": format!("r{at}"), "exactly": {"deviceClassName": "gpu"}})).collect();
    let world = pending(&[slice("a", &["h100"; 16]), many]);
    assert_has(&world.finding("it").summary, "for all of the pod's requests together");
}

#[test]
fn a_running_workload_whose_devices_are_no_longer_published_is_a_finding() {
    let owner = workload("StatefulSet", "it", USES_TEMPLATE);
    let running = pod_of(&owner, "it-0", "a");
    let unpublished = [node("a", ""), class(), template(""), held("it-0", "it-0", "a", 0), running, owner];
    let mut world = World::new(&unpublished);
    assert_eq!(world.alarms(), ["error unschedulable it"]);
    assert_has(&world.finding("it").summary, "no driver has published a device in any ResourceSlice");
    assert_eq!(world.apply(&[slice("a", &["h100"])]).wait(3).alarms(), NONE);
    assert_eq!(world.apply(&[slice("a", &[])]).alarms(), NONE);
    assert_eq!(world.wait(3).alarms(), ["error unschedulable it"]);
    assert_eq!(world.forbid("ResourceSlice").alarms(), NONE);

    let spec = "spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws}, requirements: []}}}";
    let pool = object("karpenter.sh/v1", "NodePool", "pool", spec);
    assert_eq!(World::new(&[&unpublished[..], &[pool]].concat()).wait(3).alarms(), NONE);
}

/// Nodes `a` and `b` run this Kubernetes 1.x.
fn at_version(minor: u32) -> [Value; 2] {
    ["a", "b"].map(|name| with(node(name, ""), &format!("status: {{nodeInfo: {{kubeletVersion: v1.{minor}.0}}}}")))
}

fn requesting(spec: &str) -> Value {
    resource("ResourceClaim", "gpu", &format!("spec: {{devices: {{{spec}}}}}"))
}

#[test]
fn distinct_attribute_is_enforced_from_1_35() {
    let distinct =
        with(claim("gpu", "count: 2"), "spec: {devices: {constraints: [{distinctAttribute: gpu.example.com/model}]}}");
    let mut world = pending(&[slice("a", &["h100", "h100"]), distinct]);
    assert_eq!(fits(world.apply(&at_version(34)), "Pod/ns/it"), ["a"]);
    assert_has(&world.finding("it").summary, "before 1.35, which does not enforce distinctAttribute");
    assert_eq!(fits(world.apply(&at_version(35)), "Pod/ns/it"), NONE);
    assert_eq!(fits(world.apply(&[slice("b", &["h100", "l4"])]), "Pod/ns/it"), ["b"]);
}

#[test]
fn all_in_a_later_alternative_works_from_1_36() {
    let alternatives = |first: &str| {
        requesting(&format!(
            "requests: [{{name: r, firstAvailable: [{{name: a, deviceClassName: gpu, {first}}}, {{name: b, deviceClassName: gpu, allocationMode: All}}]}}]"
        ))
    };
    let (two, second_held) = (slice("a", &["h100", "h100"]), held("x", "x", "a", 1));
    let other_model = selecting("GPU.model == 'l4'");
    for (objects, before, after) in [
        // Only the first of all the devices is taken, so it does not matter that the second is in use.
        (vec![alternatives(&other_model), second_held], &["a"][..], &NONE[..]),
        (vec![alternatives("count: 3")], &NONE, &["a"][..]),
        (vec![alternatives(&format!("allocationMode: All, {other_model}"))], &NONE, &["a"][..]),
    ] {
        let mut world = pending(&[std::slice::from_ref(&two), &objects[..]].concat());
        assert_eq!(fits(world.apply(&at_version(35)), "Pod/ns/it"), before);
        assert_has(&world.finding("it").summary, "a bug in kube-scheduler before 1.36");
        assert_eq!(fits(world.apply(&at_version(36)), "Pod/ns/it"), after);
    }
}

#[test]
fn before_1_35_a_pod_with_a_claim_also_claims_what_a_device_plugin_supplies() {
    let spec = format!("{USES_TEMPLATE}, containers: [{{name: main, resources: {{limits: {{example.com/gpu: 1}}}}}}]");
    let nodes = |minor| at_version(minor).map(|node| with(node, "status: {allocatable: {example.com/gpu: 1}}"));
    let mut world = World::new(&[
        with(class(), "spec: {extendedResourceName: example.com/gpu}"),
        template(""),
        slice("a", &["h100"]),
        slice("b", &["h100", "h100"]),
        workload("Deployment", "it", &spec),
    ]);
    assert_eq!(fits(world.apply(&nodes(34)), "Deployment/ns/it"), ["b"]);
    assert_eq!(fits(world.apply(&nodes(35)), "Deployment/ns/it"), ["a", "b"]);
}

#[test]
fn before_1_35_the_first_device_of_a_slice_must_have_the_capacity_too() {
    let sizes = "spec: {devices: [{name: small, capacity: {memory: {value: 1Gi}}}, {name: large, capacity: {memory: {value: 8Gi}}}]}";
    let mut world = pending(&[with(slice("a", &[]), sizes), claim("gpu", "capacity: {requests: {memory: 4Gi}}")]);
    assert_eq!(fits(world.apply(&at_version(34)), "Pod/ns/it"), NONE);
    assert_eq!(fits(world.apply(&at_version(35)), "Pod/ns/it"), ["a"]);
}

#[test]
fn a_node_with_a_near_miss_is_closer_than_one_with_other_devices_or_none() {
    let near = tainted(node("c", ""), "key: gpu, effect: NoSchedule");
    let world =
        pending(&[near, slice("b", &["l4"]), slice("c", &["h100"]), claim("gpu", &selecting("GPU.model == 'H100'"))]);
    let nodes = &world.view().nodes;
    let distances = world.view().explain(&"Pod/ns/it".parse().unwrap()).unwrap().distances(nodes);
    let mut closest = Vec::from_iter(nodes.iter());
    closest.sort_by_key(|(slot, _)| distances[*slot]);
    assert_eq!(Vec::from_iter(closest.iter().map(|(_, node)| node.name.as_str())), ["c", "b", "a"]);
}

#[test]
fn a_typo_is_found_in_any_alternative_and_in_the_name_of_a_class() {
    let [first, second] = ["b200", "H100"].map(|model| selecting(&format!("GPU.model == '{model}'")));
    let alternatives =
        format!("[{{name: a, deviceClassName: gpu, {first}}}, {{name: b, deviceClassName: gpu, {second}}}]");
    let mut world = pending(&[
        slice("a", &["h100"]),
        requesting(&format!("requests: [{{name: r, firstAvailable: {alternatives}}}]")),
    ]);
    assert_has(&world.finding("it").fixes[0].summary, "change \"H100\" to \"h100\"");
    world.apply(&[
        resource("DeviceClass", "accelerator", ""),
        requesting("requests: [{name: r, exactly: {deviceClassName: acelerator}}]"),
    ]);
    assert_has(&world.finding("it").fixes[0].summary, "if accelerator was meant");
}

#[test]
fn a_misspelled_attribute_is_named_while_every_device_is_taken() {
    let sized = "spec: {devices: [{name: gpu-0, attributes: {model: {string: l4}}, capacity: {memory: {value: 1Gi}}}]}";
    let taken = |expression| {
        let objects = [with(slice("a", &[]), sized), claim("gpu", &selecting(expression)), held("x", "x", "a", 0)];
        pending(&objects).finding("it").summary.clone()
    };
    let said = taken("GPU.modle == 'l4'");
    assert_has(&said, r#"says "modle" where the devices say "model""#);
    assert!(!said.contains("memory"), "{said}");
    assert_has(&taken("GPU.model.find('l') == 'l'"), "are taken");
}

#[test]
fn a_domain_that_no_device_has_is_named_beside_those_that_they_have() {
    for domain in ["gpu.example.io", "gpu.example.cmo", "example.com"] {
        for form in ["X.model == 'l4'", "has(X.model) && X.model == 'l4'"] {
            let expression = form.replace('X', &format!("device.attributes['{domain}']"));
            let world = pending(&[slice("a", &["l4"]), claim("gpu", &selecting(&expression))]);
            let said = format!("domain {domain:?}, which no device has: the devices there have {DRIVER:?}");
            assert_has(&world.finding("it").summary, &said);
            assert_has(&world.finding("it").fixes[0].summary, &format!("change {domain:?} to {DRIVER:?}"));
        }
    }
    let right = pending(&[slice("a", &["l4"]), claim("gpu", &selecting("GPU.model == 'a100'"))]);
    assert!(!right.finding("it").summary.contains("domain"));
}

#[test]
fn a_claim_from_a_template_that_has_been_corrected_since_needs_only_its_pod_deleted() {
    let owner = "metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: it, controller: true}]}";
    let generated = with(claim("gpu", &selecting("GPU.model == 'H100'")), owner);
    let world = pending(&[slice("a", &["h100"]), generated, template(&selecting("GPU.model == 'h100'"))]);
    assert_has(&world.finding("it").fixes[0].summary, "delete the Pending pod");
}

#[test]
fn a_manifest_that_edits_the_spec_of_a_claim_or_its_template_is_not_safe() {
    let world = World::new(&[node("a", ""), class(), slice("a", &["h100", "h100"]), template(""), claim("own", "")]);
    let verdict = |manifest: Value| {
        let Change::Apply(key, object) = world.decode(&manifest) else { panic!("{manifest}") };
        let plan = world.view().plan(&[(key, object)], &Default::default());
        (plan.outcome.as_str(), plan.summary.contains("immutable"))
    };
    assert_eq!([template(""), claim("own", ""), claim("new", "count: 2")].map(verdict), [("safe", false); 3]);
    assert_eq!([template("count: 2"), claim("own", "count: 2")].map(verdict), [("uncertain", true); 2]);
}
