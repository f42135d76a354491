//! What a pod's `resourceClaims` and extended resources ask of DRA.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use crate::engine::model::{
    Cluster, DeviceClass, DeviceNeed, DeviceRequest, Key, Kind, Needs, Node, ResourceClaim, ResourceClaimSpec,
    ResourceClaimTemplate, Shared, Text, quantity,
};

/// The API's limit on the pods that share a claim.
const MAX_RESERVATIONS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    Claim(Text),
    Template(Text),
    /// The scheduler makes a claim for it, on a node whose kubelet does not supply the resource.
    ExtendedResource(Text),
}

impl ClaimSource {
    /// The name of the ResourceClaim, if it exists already.
    pub fn claim(&self) -> Option<&Text> {
        if let Self::Claim(name) = self { Some(name) } else { None }
    }
}

impl fmt::Display for ClaimSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(name) => write!(f, "ResourceClaim {name}"),
            Self::Template(name) => write!(f, "ResourceClaimTemplate {name}"),
            Self::ExtendedResource(name) => write!(f, "extended resource {name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnallocatedClaim {
    pub source: ClaimSource,
    pub spec: Shared<ResourceClaimSpec>,
    /// It stands for an extended resource of a pod that also has ResourceClaims, allocated or not.
    pub is_beside_claims: bool,
}

impl UnallocatedClaim {
    /// Replicas have claims with names of their own and one spec, and so share what is worked out for it.
    pub fn without_name(&self) -> Self {
        match self.source {
            ClaimSource::ExtendedResource(_) => self.clone(),
            _ => Self { source: ClaimSource::Template(Text::default()), ..self.clone() },
        }
    }

    pub fn is_needed_on(&self, node: &Node) -> bool {
        match &self.source {
            ClaimSource::ExtendedResource(name) => node.allocatable.get(name).is_none_or(|amount| *amount == 0),
            _ => true,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PodClaims {
    pub unallocated: Vec<UnallocatedClaim>,
    /// By name.
    pub allocated: Vec<(Text, Arc<ResourceClaim>)>,
    /// What keeps the pod off every node, with a clause about that claim.
    pub unusable: Option<(ClaimSource, String)>,
    /// The ResourceClaim, template or DeviceClass that does not exist, if that is why.
    pub missing: Option<Key>,
    /// A kind that the allocation depends on and that was not read. If set, nothing can be allocated or ruled out.
    pub unread: Option<Kind>,
}

impl PodClaims {
    pub fn of(cluster: &Cluster, namespace: &str, needs: &Needs) -> Self {
        Self::with_claims(cluster, namespace, needs, |key| cluster.find(&key.namespace, &key.name).cloned())
    }

    /// `find_claim` gives the ResourceClaims, which a simulation may have changed.
    pub fn with_claims(
        cluster: &Cluster,
        namespace: &str,
        needs: &Needs,
        find_claim: impl Fn(&Key) -> Option<Arc<ResourceClaim>>,
    ) -> Self {
        let mut claims = Self::default();
        for need in &needs.devices {
            match need {
                // The pod's status says that it needs no claim for this entry.
                DeviceNeed::Template(name) if name.is_empty() => {}
                DeviceNeed::Template(name) => {
                    let (source, key) =
                        (ClaimSource::Template(name.clone()), Key::of(Kind::ResourceClaimTemplate, namespace, name));
                    match cluster.find::<ResourceClaimTemplate>(namespace, name) {
                        Some(template) => claims.add_unallocated(cluster, source, &template.spec),
                        None => claims.add_missing(cluster, source, &key, "does not exist".into()),
                    }
                }
                DeviceNeed::Claim(name) => {
                    let (source, key) =
                        (ClaimSource::Claim(name.clone()), Key::of(Kind::ResourceClaim, namespace, name));
                    match find_claim(&key) {
                        Some(claim) => claims.add_existing(cluster, name, claim),
                        None => claims.add_missing(cluster, source, &key, "does not exist".into()),
                    }
                }
            }
        }
        let is_beside_claims = !claims.is_empty();
        for (resource, amount) in needs.requests.iter().filter(|(_, amount)| **amount > 0) {
            let Some(class) = supplying_class(cluster, resource) else { continue };
            let count = Some(usize::try_from(*amount).unwrap_or(usize::MAX));
            let request = DeviceRequest { class: class.clone(), count, ..DeviceRequest::default() };
            let spec = ResourceClaimSpec { requests: vec![vec![request]], constraints: Vec::new() }.into();
            let source = ClaimSource::ExtendedResource(resource.clone());
            claims.unallocated.push(UnallocatedClaim { source, spec, is_beside_claims });
        }
        if !claims.unallocated.is_empty() && !cluster.is_listed(Kind::ResourceSlice) {
            claims.unread = Some(Kind::ResourceSlice);
        }
        claims
    }

    fn add_existing(&mut self, cluster: &Cluster, name: &Text, claim: Arc<ResourceClaim>) {
        let source = ClaimSource::Claim(name.clone());
        if claim.deleting {
            self.unusable.get_or_insert((source, "is being deleted".into()));
        } else if claim.reserved_for.len() >= MAX_RESERVATIONS {
            self.unusable.get_or_insert((source, format!("is in use by {MAX_RESERVATIONS} pods, which is the limit")));
        } else if claim.allocated {
            self.allocated.push((name.clone(), claim));
        } else if self.unallocated.iter().all(|known| known.source != source) {
            self.add_unallocated(cluster, source, &claim.spec);
        }
    }

    fn add_unallocated(&mut self, cluster: &Cluster, source: ClaimSource, spec: &Shared<ResourceClaimSpec>) {
        let classes = spec.requests.iter().flatten().map(|request| &request.class);
        for class in classes.filter(|class| cluster.find::<DeviceClass>("", *class).is_none()) {
            let fault = format!("asks for DeviceClass {class}, which does not exist");
            self.add_missing(cluster, source.clone(), &Key::of(Kind::DeviceClass, "", class), fault);
        }
        self.unallocated.push(UnallocatedClaim { source, spec: spec.clone(), is_beside_claims: false });
    }

    fn add_missing(&mut self, cluster: &Cluster, source: ClaimSource, missing: &Key, fault: String) {
        if cluster.lacks(missing) {
            self.unusable.get_or_insert((source, fault));
            self.missing.get_or_insert_with(|| missing.clone());
        } else {
            self.unread = Kind::of(&missing.kind);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unallocated.is_empty() && self.allocated.is_empty() && self.unusable.is_none() && self.unread.is_none()
    }
}

/// The DeviceClass that supplies an extended resource: of several, the newest.
pub fn supplying_class<'a>(cluster: &'a Cluster, resource: &Text) -> Option<&'a Text> {
    if !quantity::is_extended(resource) {
        return None;
    }
    let named = resource.strip_prefix("deviceclass.resource.kubernetes.io/");
    let classes = cluster.all::<DeviceClass>(None);
    let supplying =
        classes.filter(|(key, class)| class.resource.as_ref() == Some(resource) || named == Some(&key.name));
    supplying.min_by_key(|(_, class)| Reverse(class.created)).map(|(key, _)| &key.name)
}

pub fn uses_devices(cluster: &Cluster, needs: &Needs) -> bool {
    !needs.devices.is_empty() || needs.requests.keys().any(|resource| supplying_class(cluster, resource).is_some())
}
