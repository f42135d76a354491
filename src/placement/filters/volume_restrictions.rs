//! VolumeRestrictions: a `ReadWriteOncePod` claim serves one pod.

use super::{Candidate, Site};
use crate::model::Text;
use crate::placement::{Check, Rule};

pub fn checks(site: &Site, candidate: &Candidate) -> Vec<Check> {
    let is_taken = |name: &&Text| {
        let claim = site.cluster.claim(candidate.namespace, name);
        let users = site.cluster.pods(Some(candidate.namespace)).filter(|pod| pod.template.needs.claims.contains(name));
        claim.is_some_and(|claim| claim.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"))
            && site.placed(candidate, users).next().is_some()
    };
    let taken = candidate.needs.claims.iter().filter(is_taken);
    taken
        .map(|name| Check::for_now(Rule::Claim(name.clone(), "is ReadWriteOncePod and in use"), site.nodes.none()))
        .collect()
}
