//! NodePorts: a host port can be held once on a node.

use super::{Candidate, Site};
use crate::model::HostPort;
use crate::placement::{Check, Rule};

pub fn checks(site: &Site, candidate: &Candidate) -> Vec<Check> {
    let check = |port: &HostPort| {
        let clashing =
            site.cluster.pods(None).filter(|pod| pod.template.needs.ports.iter().any(|held| held.clashes_with(port)));
        let holders: Vec<_> = site.placed(candidate, clashing).collect();
        let rule = Rule::HostPort(port.clone(), holders.first().map(|(pod, _)| pod.key.clone()));
        Check::for_now(rule, site.nodes.named(holders.iter().map(|(_, node)| &node.name)).others())
    };
    candidate.needs.ports.iter().map(check).collect()
}
