//! A topology spread that counts a domain in which the pod cannot run, and so limits the pods in every other domain.

use std::collections::BTreeSet;

use super::devices::with_devices;
use crate::engine::findings::{RuleContext, Wording};
use crate::engine::model::{Requirement, Text, label, words};
use crate::engine::placement::{Check, NodeSet, Rule};

#[derive(Debug)]
pub struct ClosedDomain {
    name: Text,
    topology_key: Text,
    pods: usize,
    /// Labels and taints allow some node there.
    lacks_devices: bool,
    /// The most pods that the spread allows in the other domains together.
    pub max_pods: usize,
}

impl ClosedDomain {
    /// `checks` are all of the pod's, and `open` are the nodes that labels and taints allow it.
    pub fn of(cx: &RuleContext, rule: &Rule, checks: &[Check], open: &NodeSet) -> Option<Self> {
        let Rule::Spread(spread, Some((name, pods))) = rule else { return None };
        let (nodes, key, usable) = (cx.nodes(), &spread.topology_key, with_devices(cx, checks, open));
        let domain = nodes.matching(&Requirement::equals(key, name));
        if domain.intersects(&usable) {
            return None;
        }
        let others: BTreeSet<&Text> = nodes.members(&usable).filter_map(|node| node.labels.get(key)).collect();
        Some(Self {
            name: name.clone(),
            topology_key: key.clone(),
            pods: *pods,
            lacks_devices: domain.intersects(open),
            max_pods: others.len().saturating_mul(pods + usize::try_from(spread.max_skew).ok()?),
        })
    }

    /// A noun phrase for what the spread counts.
    pub fn say(&self, wording: &Wording) -> String {
        let name = if self.topology_key == label::HOSTNAME { wording.node(&self.name) } else { self.name.as_str() };
        let why = if self.lacks_devices { "no matching device" } else { "cannot take one" };
        format!("{name}, which has {} and {why}", words::count(wording.volatile_count(self.pods), "pod"))
    }

    pub fn next_step(&self) -> &'static str {
        if self.lacks_devices {
            "select only the nodes that have the devices, so that the spread counts no others, or set whenUnsatisfiable: ScheduleAnyway."
        } else {
            "keep the nodes that the pod cannot use out of the spread, with a nodeSelector or nodeTaintsPolicy: Honor, or set whenUnsatisfiable: ScheduleAnyway."
        }
    }
}
