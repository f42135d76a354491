//! Claims, volumes, their classes and their attachments.

use super::wire::{
    Converted, Metadata, NodeSelector, Quantities, Reference, ResourceRequirements, annotation, resources, wire,
};
use crate::engine::model::{self, Key, Kind, Operator, Requirement, Selector, Term, Text, kubernetes_form, provider};

kubernetes_form! {
    pub struct Pvc { metadata: Metadata, spec: ClaimSpec, status: Phase }
    pub struct ClaimSpec {
        volume_name: Text,
        storage_class_name: Option<Text>,
        volume_attributes_class_name: Text,
        access_modes: Vec<Text>,
        volume_mode: Text,
        resources: ResourceRequirements,
        selector: Option<Selector>,
    }
    pub struct Phase { phase: Text }

    pub struct Volume { metadata: Metadata, spec: VolumeSpec, status: Phase }
    pub struct VolumeSpec {
        storage_class_name: Text,
        volume_attributes_class_name: Text,
        access_modes: Vec<Text>,
        volume_mode: Text,
        capacity: Quantities,
        claim_ref: Option<Reference>,
        node_affinity: VolumeAffinity,
        csi: Csi,
        aws_elastic_block_store: Option<Present>,
        gce_persistent_disk: Option<Present>,
        azure_disk: Option<Present>,
        cinder: Option<Present>,
    }
    pub struct VolumeAffinity { required: Option<NodeSelector> }
    pub struct Csi { driver: Text }
    /// A field of which only its presence counts.
    pub struct Present {}

    pub struct StorageClass {
        metadata: Metadata, provisioner: Text, volume_binding_mode: Text, allowed_topologies: Vec<Topology>,
    }
    pub struct Topology { match_label_expressions: Vec<Requirement> }

    pub struct CsiNode { metadata: Metadata, spec: CsiNodeSpec }
    pub struct CsiNodeSpec { drivers: Vec<Driver> }
    pub struct Driver { name: Text, allocatable: Allocatable }
    pub struct Allocatable { count: Option<i64> }

    pub struct Attachment { metadata: Metadata, spec: AttachmentSpec, status: AttachmentStatus }
    pub struct AttachmentSpec { attacher: Text, node_name: Text, source: AttachmentSource }
    pub struct AttachmentSource { persistent_volume_name: Text }
    pub struct AttachmentStatus { attached: bool }
}

wire!(Pvc => |wire, _, _| Ok(Some(claim(&wire)?.into())));

pub fn claim(Pvc { metadata, spec, status }: &Pvc) -> Result<model::Pvc, String> {
    Ok(model::Pvc {
        volume: spec.volume_name.non_empty(),
        bound: !spec.volume_name.is_empty()
            && (metadata.annotation(annotation::BIND_COMPLETED).is_some() || status.phase == "Bound"),
        class: metadata.annotation(annotation::BETA_STORAGE_CLASS).or(spec.storage_class_name.as_ref()).cloned(),
        attributes_class: spec.volume_attributes_class_name.clone(),
        access_modes: spec.access_modes.clone(),
        size: resources(&spec.resources.requests)?.get("storage").copied().unwrap_or(0),
        block: spec.volume_mode == "Block",
        selector: spec.selector.clone(),
        selected_node: metadata.annotation(annotation::SELECTED_NODE).cloned(),
        lost: status.phase == "Lost",
        deleting: metadata.deletion_timestamp.is_some(),
    })
}

wire!(Volume => volume);

fn volume(Volume { metadata, spec, status }: Volume, _: &Key, _: &[u8]) -> Converted {
    let in_tree = [
        (&spec.aws_elastic_block_store, provider::EBS),
        (&spec.gce_persistent_disk, provider::GCE_PD),
        (&spec.azure_disk, provider::AZURE_DISK),
        (&spec.cinder, provider::CINDER),
    ];
    let plugin = in_tree.iter().find(|(source, _)| source.is_some()).map(|(_, migration)| migration.plugin.into());
    let volume = model::Volume {
        driver: spec.csi.driver.non_empty().or(plugin),
        // A copy has no spare capacity.
        affinity: spec.node_affinity.required.map(|required| required.node_selector_terms.clone()),
        class: metadata.annotation(annotation::BETA_STORAGE_CLASS).cloned().unwrap_or(spec.storage_class_name),
        attributes_class: spec.volume_attributes_class_name,
        access_modes: spec.access_modes,
        size: resources(&spec.capacity)?.get("storage").copied().unwrap_or(0),
        block: spec.volume_mode == "Block",
        claim: spec.claim_ref.map(|claim| Key::of(Kind::PersistentVolumeClaim, &claim.namespace, &claim.name)),
        available: status.phase == "Available",
        deleting: metadata.deletion_timestamp.is_some(),
        labels: metadata.labels,
    };
    Ok(Some(volume.into()))
}

wire!(StorageClass => |class, _, _| {
    let is_in = |wanted: Requirement| Requirement { operator: Operator::In, ..wanted };
    let term = |topology: Topology| Term::of(topology.match_label_expressions.into_iter().map(is_in).collect());
    let class = model::StorageClass {
        waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
        provisioner: class.provisioner.non_empty().filter(|name| name != "kubernetes.io/no-provisioner"),
        topologies: class.allowed_topologies.into_iter().map(term).collect(),
        is_default: class.metadata.annotation(annotation::DEFAULT_CLASS).is_some_and(|flag| flag == "true"),
        created: class.metadata.creation_timestamp,
    };
    Ok(Some(class.into()))
});

wire!(CsiNode => |CsiNode { metadata, spec }, _, _| {
    let drivers = spec.drivers.iter().map(|driver| driver.name.clone()).collect();
    let limits = spec.drivers.into_iter().filter_map(|driver| Some((driver.name, driver.allocatable.count?)));
    let migrated = metadata.annotation(annotation::MIGRATED_PLUGINS).into_iter().flat_map(|list| list.split(','));
    Ok(Some(model::CsiNode { drivers, limits: limits.collect(), migrated: migrated.map(Text::from).collect() }.into()))
});

wire!(Attachment => |Attachment { spec, status, .. }, _, _| {
    let (node, driver, attached) = (spec.node_name, spec.attacher, status.attached);
    let volume = spec.source.persistent_volume_name.non_empty();
    Ok(volume.map(|volume| model::Attachment { volume, node, driver, attached }.into()))
});
