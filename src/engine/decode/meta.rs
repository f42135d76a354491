//! Who owns and manages an object.

use super::wire::{Metadata, OwnerReference, annotation};
use crate::engine::model::{ChartSource, Key, Kind, ManagedBy, Meta, Text, Writers, kind_info, subject_kind};

/// No object has a longer name, but the API server lets a reference or an annotation give one, and PostgreSQL could
/// not index it.
pub fn as_name(text: &str) -> Text {
    text[..text.floor_char_boundary(512)].into()
}

/// The controller, else the first owner. A Node only mirrors a static pod, so it does not count.
pub fn owner(key: &Key, metadata: &Metadata) -> Option<Key> {
    let references = &metadata.owner_references;
    owner_key(key, references.iter().find(|reference| reference.controller).or(references.first())?)
}

pub fn owner_key(key: &Key, reference: &OwnerReference) -> Option<Key> {
    let kind = as_name(&subject_kind(&reference.api_version, &reference.kind));
    let namespaced = kind_info(&kind).is_none_or(|info| info.namespaced);
    let namespace = if namespaced { key.namespace.clone() } else { Text::default() };
    (kind != Kind::Node && !kind.is_empty()).then(|| Key { kind, namespace, name: as_name(&reference.name) })
}

pub fn meta(key: &Key, metadata: &Metadata, writers: Writers) -> Meta {
    let owner = owner(key, metadata);
    let label = |key: &str| metadata.labels.get(key).cloned();
    let tracked = metadata.annotation(annotation::ARGO_TRACKING).and_then(|id| id.split(':').next()).map(Text::from);
    let is_helm = label("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "Helm");
    let release = metadata.annotation(annotation::HELM_RELEASE).cloned();
    let is_from_chart = owner.is_none() && (is_helm || release.is_some() || label("helm.sh/chart").is_some());
    let chart = is_from_chart.then(|| ChartSource {
        namespace: metadata.annotation(annotation::HELM_NAMESPACE).cloned(),
        flux_release: label("helm.toolkit.fluxcd.io/name"),
    });
    // Only Helm writes the annotation. Without it, Flux has applied what a chart rendered, labels and all.
    let kustomization = label("kustomize.toolkit.fluxcd.io/name").filter(|_| release.is_none());
    let managed_by = (owner.clone().map(ManagedBy::Owner))
        .or_else(|| tracked.or_else(|| label("argocd.argoproj.io/instance")).map(ManagedBy::ArgoCd))
        .or_else(|| kustomization.map(ManagedBy::Flux))
        .or_else(|| release.or_else(|| label("app.kubernetes.io/instance").filter(|_| is_helm)).map(ManagedBy::Helm));
    Meta {
        uid: metadata.uid.as_str().into(),
        owner,
        managed_by,
        chart: chart.map(Into::into),
        created: metadata.creation_timestamp,
        deleting: metadata.deletion_timestamp.is_some(),
        writers,
    }
}
