//! What Kueue adds to a pod template when it admits a workload.

use crate::engine::model::{Cluster, ClusterQueue, LocalQueue, ResourceFlavor, Toleration};
use crate::engine::placement::{Added, Origin, Profile};

/// Adds the tolerations of every flavor that a LocalQueue may assign. Which one it will assign is not known beforehand.
pub fn add_flavor_tolerations(cluster: &Cluster, namespace: &str, queue: &str, profile: &mut Profile) {
    let local = cluster.find::<LocalQueue>(namespace, queue);
    let groups = local.and_then(|local| cluster.find::<ClusterQueue>("", &local.cluster_queue));
    let quotas = groups.into_iter().flat_map(|queue| &queue.resource_groups).flat_map(|group| &group.flavors);
    let flavors = quotas.filter_map(|quota| cluster.find::<ResourceFlavor>("", &quota.flavor));
    let mut tolerations: Vec<Toleration> = Vec::new();
    for toleration in flavors.flat_map(|flavor| &flavor.tolerations) {
        if !profile.tolerations().chain(&tolerations).any(|known| known == toleration) {
            tolerations.push(toleration.clone());
        }
    }
    if !tolerations.is_empty() {
        profile.added.push(Added { origin: Origin::Admission, tolerations, ..Added::default() });
    }
}
