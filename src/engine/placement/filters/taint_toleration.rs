//! TaintToleration and NodeUnschedulable: the index gives a cordon as the taint that it stands for.

use crate::engine::model::{Taint, Toleration};
use crate::engine::placement::{Check, Mode, NodeIndex, Origin, Profile, Rule};

const NODE: &str = "node.kubernetes.io/";
const NOT_READY_TAINTS: [&str; 2] = ["not-ready", "unreachable"];

pub fn checks(profile: &Profile, nodes: &NodeIndex) -> Vec<Check> {
    let blocking = nodes.taints().iter().filter(|(taint, _)| profile.is_blocked_by(taint));
    blocking.map(|(taint, tainted)| Check::lasting(Rule::Taint(taint.clone()), nodes.outside(tainted))).collect()
}

/// What the DaemonSet controller adds to each of its pods.
pub fn daemon_tolerations(host_network: bool) -> Vec<Toleration> {
    let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
    let no_schedule = conditions.chain(host_network.then_some("network-unavailable")).map(|name| (name, "NoSchedule"));
    let all = no_schedule.chain(NOT_READY_TAINTS.map(|name| (name, "NoExecute")));
    all.map(|(name, effect)| Toleration::any_value(&format!("{NODE}{name}"), effect)).collect()
}

impl Profile {
    /// Whether the taint keeps its next pod off a node.
    pub fn is_blocked_by(&self, taint: &Taint) -> bool {
        let condition = taint.key.strip_prefix(NODE);
        match self.mode {
            Mode::Static => false,
            Mode::PerNode => {
                let by_operator = self.added.iter().filter(|added| added.origin == Origin::Operator);
                let known = self.own.tolerations.iter().chain(by_operator.flat_map(|added| &added.tolerations));
                let is_given = condition.is_some() && taint.is_tolerated_by(&daemon_tolerations(self.own.host_network));
                taint.blocks() && !is_given && !taint.is_tolerated_by(known)
            }
            Mode::Scheduled => {
                // DefaultTolerationSeconds looks only at key and effect before it adds its own.
                let covers = |t: &Toleration| {
                    (t.key.is_empty() || t.key == taint.key) && (t.effect.is_empty() || t.effect == taint.effect)
                };
                let is_given = taint.evicts()
                    && condition.is_some_and(|name| NOT_READY_TAINTS.contains(&name))
                    && !self.own.tolerations.iter().any(covers);
                let applies = if self.own.node_name.is_some() { taint.evicts() } else { taint.blocks() };
                applies && !is_given && !taint.is_tolerated_by(self.tolerations())
            }
        }
    }
}
