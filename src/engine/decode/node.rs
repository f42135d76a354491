//! Nodes.

use jiff::Timestamp;

use super::managers;
use super::meta::as_name;
use super::wire::{Converted, Metadata, Name, NetworkMessage, Quantities, annotation, resources, wire};
use crate::engine::model::{self, Key, Taint, Text, kubernetes_form, label};

kubernetes_form! {
    pub struct Node { metadata: Metadata, spec: Spec, status: Status }
    pub struct Spec { taints: Vec<NodeTaint>, unschedulable: bool }
    pub struct NodeTaint { key: Text, value: Text, effect: Text, time_added: Option<Timestamp> }
    pub struct Status { allocatable: Quantities, capacity: Quantities, conditions: Vec<NodeCondition>, runtime_handlers: Vec<Name>, node_info: NodeInfo }
    pub struct NodeInfo { kubelet_version: Text }
    pub struct NodeCondition { r#type: Text, status: Text, message: NetworkMessage }
}

wire!(Node => node);

fn node(node: Node, key: &Key, json: &[u8]) -> Converted {
    let Node { metadata, spec: Spec { taints, unschedulable }, status } = node;
    let mut writers = managers::of_node(json);
    let tainted_at = taints.iter().find(|taint| taint.key == label::UNSCHEDULABLE).and_then(|taint| taint.time_added);
    writers.cordoned_at = writers.cordoned_at.or(tainted_at).filter(|_| unschedulable);
    let for_startup = taints.iter().filter(|it| Taint::new(&it.key, "", "").is_for_startup());
    writers.joining_since = for_startup.filter_map(|taint| taint.time_added).max().max(metadata.creation_timestamp);
    let mut taints: Vec<Taint> = taints.iter().map(|it| Taint::new(&it.key, &it.value, &it.effect)).collect();
    let cordon_lacks_taint = unschedulable && !taints.contains(&Taint::cordon());
    if unschedulable {
        taints.retain(|taint| *taint != Taint::cordon());
    }
    taints.sort();
    let not_ready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status != "True");
    let node = model::Node {
        name: key.name.clone(),
        uid: metadata.uid.as_str().into(),
        taints,
        cordoned: unschedulable,
        cordon_lacks_taint,
        ready: not_ready.is_none(),
        lacks_network_plugin: not_ready.is_some_and(|it| it.message.0.is_some()),
        runtime_handlers: status.runtime_handlers.into_iter().map(|handler| handler.name).collect(),
        allocatable: resources(if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable })?,
        kubelet_minor: status.node_info.kubelet_version.split('.').nth(1).and_then(|minor| minor.parse().ok()),
        annotated_pool: annotated_pool(&metadata).map(|name| as_name(&name)),
        annotations: metadata.eviction_annotations(),
        deleted_at: metadata.deletion_timestamp,
        unreachable: not_ready.is_some_and(|it| it.status == "Unknown"),
        finalizers: metadata.finalizers,
        writers,
        labels: metadata.labels,
    };
    Ok(Some(node.into()))
}

fn annotated_pool(metadata: &Metadata) -> Option<Text> {
    let owner_kind = metadata.annotation(annotation::CLUSTER_API_OWNER_KIND);
    (metadata.annotation(annotation::OKE_POOL))
        .or_else(|| {
            metadata
                .annotation(annotation::CLUSTER_API_OWNER)
                .filter(|_| owner_kind.is_none_or(|kind| kind != "Machine"))
        })
        .cloned()
        .or_else(|| {
            // A MachineSet names its machines after itself, with five random characters.
            let (_, machine) = metadata.annotation(annotation::OPENSHIFT_MACHINE)?.split_once('/')?;
            machine.rsplit_once('-').filter(|(_, suffix)| suffix.len() == 5).map(|(set, _)| set.into())
        })
}
