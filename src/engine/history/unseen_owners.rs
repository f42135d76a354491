//! While ReplicaSets or Jobs cannot be read, only a name tells whose a pod is. A pod that the name sends to another
//! workload than the record had has not moved.

use rustc_hash::FxHashSet;

use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Cluster, Key, Kind};
use crate::engine::placement::Owners;

/// The kinds that stand between a workload and its pods, each with the kind of Kubernetes' own that makes them.
pub const GO_BETWEENS: [(Kind, Kind); 2] = [(Kind::ReplicaSet, Kind::Deployment), (Kind::Job, Kind::CronJob)];

/// The subjects whose pods are not known: each is to stay as `before` has it, or absent.
pub fn with_unsure_pods(before: &View, after: &View, cluster: &Cluster) -> FxHashSet<Key> {
    let owners = Owners { cluster, settings: &after.settings };
    let pods = |workload: &Workload| workload.bound_pods() + workload.facts.unbound as usize;
    let mut unsure = FxHashSet::default();
    for (kind, maker) in GO_BETWEENS.into_iter().filter(|(kind, _)| !cluster.is_listed(kind)) {
        let is_unseen = |key: &Key| key.kind == kind && cluster.get(key).is_none();
        // A Job of its own, such as `backup-manual`, is taken for one of the CronJob `backup`.
        for (subject, old) in before.workloads.iter().filter(|(subject, _)| is_unseen(subject)) {
            let taker = owners.workload_of(subject);
            if taker != *subject && pods(old) > 0 && !cluster.pods_owned_by(subject).is_empty() {
                unsure.extend([subject.clone(), taker]);
            }
        }

        // One whose name tells nothing turns up as a workload, with the pods that its owner seems to have lost.
        let is_stand_in = |key: &&Key| is_unseen(key) && !before.workloads.contains_key(*key);
        let stand_ins: Vec<&Key> = after.workloads.keys().filter(is_stand_in).collect();
        let namespaces: FxHashSet<&str> = stand_ins.iter().map(|key| key.namespace.as_str()).collect();
        let mut claimed: FxHashSet<&str> = FxHashSet::default();
        for (subject, old) in before.workloads.iter().filter(|_| !stand_ins.is_empty()) {
            let left = after.workloads.get(subject).map_or(0, |new| pods(new));
            let is_custom = subject.kind.contains('.') || old.operand.is_some();
            let is_near = subject.namespace.is_empty() || namespaces.contains(subject.namespace.as_str());
            if (is_custom || subject.kind == maker) && is_near && left < pods(old) {
                claimed.insert(&subject.namespace);
                unsure.insert(subject.clone());
            }
        }
        let is_claimed = |key: &&Key| claimed.contains("") || claimed.contains(key.namespace.as_str());
        unsure.extend(stand_ins.into_iter().filter(is_claimed).cloned());
    }
    unsure
}
