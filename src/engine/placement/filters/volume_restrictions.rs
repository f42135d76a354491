//! VolumeRestrictions: a `ReadWriteOncePod` claim serves one pod.

use crate::engine::model::Text;
use crate::engine::placement::reason::PVC_IN_USE;
use crate::engine::placement::{Candidate, Check, ClusterState, Rule};

pub fn checks(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    let is_taken = |name: &&Text| {
        let claim = state.cluster.claim(candidate.namespace, *name);
        claim.is_some_and(|claim| claim.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"))
            && state.placed(candidate, state.cluster.pods_using_pvc(candidate.namespace, name).iter()).next().is_some()
    };
    let taken = candidate.needs.claims.iter().filter(is_taken);
    taken.map(|name| Check::for_now(Rule::Pvc(name.clone(), PVC_IN_USE.into()), state.nodes.none())).collect()
}
