//! Which nodes have a pod that uses each PVC. Attach limits, ReadWriteOnce and ReadWriteOncePod all follow from that.

use rustc_hash::FxHashMap;

use crate::engine::model::{Cluster, Key, Kind, Text};
use crate::engine::placement::ClusterState;

/// One of a pod's PVCs.
pub struct ClaimUse {
    pub name: Text,
    number: usize,
    /// The column of its driver's attach limit.
    pub column: Option<usize>,
    /// `ReadWriteOncePod`.
    pub is_for_one_pod: bool,
    /// Its volume can be attached to only one node at a time.
    pub is_for_one_node: bool,
}

#[derive(Default)]
pub struct ClaimUsers {
    numbers: FxHashMap<(Text, Text), usize>,
    /// By claim, the number of pods on each node that has any.
    users: Vec<FxHashMap<usize, i32>>,
}

impl ClaimUsers {
    pub fn describe(&mut self, state: &ClusterState, namespace: &Text, name: &Text, column: Option<usize>) -> ClaimUse {
        let claim = state.cluster.claim(namespace, name);
        ClaimUse {
            name: name.clone(),
            number: self.number(state, namespace, name),
            column,
            is_for_one_pod: claim.is_some_and(|it| it.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")),
            is_for_one_node: claim.and_then(|it| it.volume.as_ref()).is_some_and(|it| is_attached(state.cluster, it)),
        }
    }

    /// A new claim has the users that the cluster has, since none of them can have moved.
    fn number(&mut self, state: &ClusterState, namespace: &Text, name: &Text) -> usize {
        *self.numbers.entry((namespace.clone(), name.clone())).or_insert_with(|| {
            let mut users = FxHashMap::default();
            let nodes = state.cluster.pods_using_pvc(namespace, name).iter().filter_map(|pod| pod.node.as_ref());
            nodes.filter_map(|node| state.nodes.rank_of(node)).for_each(|node| *users.entry(node).or_default() += 1);
            self.users.push(users);
            self.users.len() - 1
        })
    }

    /// Returns whether another pod on the node uses the claim too.
    pub fn add(&mut self, claim: &ClaimUse, node: usize, pods: i32) -> bool {
        let users = &mut self.users[claim.number];
        let count = users.entry(node).or_default();
        let fewest = (*count).min(*count + pods);
        *count += pods;
        if *count == 0 {
            users.remove(&node);
        }
        fewest > 0
    }

    pub fn is_used_on(&self, claim: &ClaimUse, node: usize) -> bool {
        self.users[claim.number].contains_key(&node)
    }

    pub fn count(&self, claim: &ClaimUse) -> i32 {
        self.users[claim.number].values().sum()
    }

    pub fn nodes(&self, claim: &ClaimUse) -> impl Iterator<Item = usize> {
        self.users[claim.number].keys().copied()
    }
}

/// A pod may mount one claim as several volumes.
pub fn distinct(claims: &[Text]) -> impl Iterator<Item = &Text> {
    claims.iter().enumerate().filter(|(at, name)| !claims[..*at].contains(name)).map(|(_, name)| name)
}

/// A driver that needs no attaching, as for NFS, makes no VolumeAttachment, and does not enforce ReadWriteOnce.
fn is_attached(cluster: &Cluster, volume: &Text) -> bool {
    let has_attachment = || cluster.attachments(&Key::of(Kind::PersistentVolume, "", volume)).next().is_some();
    cluster.volume(volume).is_some_and(|it| it.is_single_node())
        && (!cluster.is_listed(Kind::VolumeAttachment) || has_attachment())
}
