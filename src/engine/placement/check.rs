//! The typed reasons: one `Check` for each thing that a node must satisfy.

use std::fmt;
use std::sync::Arc;

use super::filters::dynamic_resources::DeviceDemand;
use super::{NodeIndex, NodeSet, Origin, Refusal, Unschedulable, VolumeReach};
use crate::engine::model::{
    HostPort, Key, Node, PodTerm, Requirement, Spread, Taint, Term, Text, named_enum, quantity, words,
};

named_enum! {
    pub enum Category {
        Admission = "admission",
        Labels = "labels",
        Taints = "taints",
        Resources = "room",
        OtherPods = "neighbours",
        Storage = "storage",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Admitted(Refusal),
    NodeName(Text),
    Label(Requirement, Origin),
    /// A `matchFields` requirement of the only affinity term.
    Field(Requirement),
    /// Required node affinity, when it is not one plain term.
    AnyTerm(Vec<Term>),
    /// An untolerated taint, or a cordon.
    Taint(Taint),
    Volume(VolumeReach),
    /// A claim that no node can use, and why.
    Pvc(Text, String),
    /// A claim that waits for its first pod, and its class.
    Provisioning(Text, Text),
    /// `free` is by node slot. `pods` counts as a resource.
    Resource {
        name: Text,
        requested: i64,
        free: Arc<[i64]>,
    },
    /// With one of the pods that hold it.
    HostPort(HostPort, Option<Key>),
    PodAffinity(Vec<PodTerm>),
    PodAntiAffinity(PodTerm),
    /// Other pods' anti-affinity, with one of those pods.
    Repelled(Key),
    /// With the least used domain, which sets the bar.
    Spread(Spread, Option<(Text, usize)>),
    Devices(Arc<DeviceDemand>),
    /// A filter's own type, for one that no page or fix needs to take apart.
    Other(Arc<dyn Obstacle>),
}

/// It displays as what is wanted of a node, in a noun phrase.
pub trait Obstacle: fmt::Display + fmt::Debug + Send + Sync {
    fn category(&self) -> Category;

    /// Why a node fails, as a clause about that node.
    fn refusal(&self) -> String;

    fn reason(&self) -> Unschedulable;

    /// Whether a new node could pass.
    fn is_helped_by_a_node(&self) -> bool {
        true
    }
}

impl PartialEq for dyn Obstacle {
    fn eq(&self, other: &Self) -> bool {
        self.reason() == other.reason()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub rule: Rule,
    pub passing: NodeSet,
    /// Counts toward "eligible"; otherwise only toward "fits".
    pub lasting: bool,
}

impl Check {
    pub fn lasting(rule: Rule, passing: NodeSet) -> Self {
        Self { rule, passing, lasting: true }
    }

    pub fn for_now(rule: Rule, passing: NodeSet) -> Self {
        Self { rule, passing, lasting: false }
    }
}

pub fn passing_all<'a>(nodes: &NodeIndex, checks: impl IntoIterator<Item = &'a Check>) -> NodeSet {
    checks.into_iter().fold(nodes.all(), |set, check| set.and(&check.passing))
}

impl Rule {
    pub fn category(&self) -> Category {
        match self {
            Self::Admitted(_) => Category::Admission,
            Self::NodeName(_) | Self::Label(..) | Self::Field(_) | Self::AnyTerm(_) => Category::Labels,
            Self::Taint(_) => Category::Taints,
            Self::Volume(_) | Self::Pvc(..) | Self::Provisioning(..) => Category::Storage,
            Self::Resource { .. } | Self::HostPort(..) | Self::Devices(_) => Category::Resources,
            Self::PodAffinity(_) | Self::PodAntiAffinity(_) | Self::Repelled(_) | Self::Spread(..) => {
                Category::OtherPods
            }
            Self::Other(obstacle) => obstacle.category(),
        }
    }

    /// Why a pod cannot use the nodes that fail the rule.
    pub fn reason(&self) -> Unschedulable {
        match self {
            Self::Volume(reach) => Unschedulable::Volume(reach.clone().into()),
            Self::Pvc(claim, why) => Unschedulable::Pvc(claim.clone(), why.as_str().into()),
            Self::Provisioning(..) => Unschedulable::Storage(self.to_string().into()),
            Self::Resource { name, .. } => Unschedulable::Resource(name.clone()),
            Self::HostPort(port, _) => Unschedulable::HostPort(port.clone()),
            Self::PodAffinity(terms) => Unschedulable::Affinity(terms.iter().map(Into::into).collect()),
            Self::PodAntiAffinity(term) => Unschedulable::AntiAffinity(term.into()),
            Self::Repelled(pod) => Unschedulable::Repelled(pod.to_string().into()),
            Self::Spread(spread, _) => Unschedulable::Spread {
                topology_key: spread.topology_key.clone(),
                max_skew: spread.max_skew.try_into().ok(),
            },
            Self::Other(obstacle) => obstacle.reason(),
            _ => Unschedulable::Other(format!("it needs {self}").into()),
        }
    }

    /// Why a node that fails the rule does so: what it has, beside what is wanted.
    pub fn refusal(&self, node: &Node, slot: usize) -> String {
        let present =
            |key: &Text| node.labels.get(key).map_or_else(|| format!("no {key}"), |value| format!("{key}={value:?}"));
        let present_in = |terms: &mut dyn Iterator<Item = &Requirement>| {
            let mut keys: Vec<&Text> =
                terms.filter(|wanted| !wanted.matches(&node.labels)).map(|wanted| &wanted.key).collect();
            keys.sort();
            keys.dedup();
            if keys.is_empty() {
                format!("wants {self}")
            } else {
                format!("has {}, wants {self}", words::all(keys.into_iter().map(present)))
            }
        };
        match self {
            Self::Admitted(refusal) => format!("pods are refused: {refusal}"),
            Self::Label(wanted, _) => format!("has {}, wants {self}", present(&wanted.key)),
            Self::AnyTerm(terms) => present_in(&mut terms.iter().flat_map(|term| &term.match_expressions)),
            Self::Volume(reach) => present_in(&mut reach.requirements()),
            Self::Taint(taint) if *taint == Taint::cordon() => "cordoned".to_owned(),
            Self::Taint(taint) => format!("has the untolerated taint {taint}"),
            Self::Pvc(claim, why) => format!("PVC {claim} {why}"),
            Self::Resource { name, free, .. } if name != "pods" => {
                let free = free.get(slot).copied().unwrap_or(0).max(0);
                format!("has {} {name} free, wants {self}", quantity::display(name, free))
            }
            Self::Resource { .. } => "has no free pod slot".to_owned(),
            Self::HostPort(port, _) => format!("host port {port} is taken"),
            Self::Repelled(pod) => format!("is ruled out by the anti-affinity of pods such as {pod}"),
            Self::Devices(demand) => demand.refusal(slot),
            Self::Other(obstacle) => obstacle.refusal(),
            Self::Spread(spread, _) if !node.labels.contains_key(&spread.topology_key) => {
                format!("has no {}, wants {self}", spread.topology_key)
            }
            _ => format!("wants {self}"),
        }
    }
}

fn pods_of(term: &PodTerm) -> String {
    let selector = term.label_selector.as_ref().map_or_else(|| "no selector".to_owned(), ToString::to_string);
    format!("pod with {selector} in the same {}", term.topology_key)
}

/// What the rule wants of a node, as a noun phrase.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admitted(refusal) => write!(f, "admission ({refusal})"),
            Self::Devices(demand) => write!(f, "{demand}"),
            Self::Other(obstacle) => write!(f, "{obstacle}"),
            Self::NodeName(name) => write!(f, "the node named {name}"),
            Self::Label(wanted, Origin::Workload) | Self::Field(wanted) => write!(f, "{wanted}"),
            Self::Label(wanted, origin) => write!(f, "{wanted} (from {origin})"),
            Self::AnyTerm(terms) if terms.is_empty() => f.write_str("a node affinity with no terms"),
            Self::AnyTerm(terms) => f.write_str(&Term::describe_any(terms)),
            Self::Taint(taint) if *taint == Taint::cordon() => f.write_str("no cordon"),
            Self::Taint(taint) => write!(f, "no taint {taint}"),
            Self::Volume(reach) => {
                write!(f, "{} (for volume {} of PVC {})", reach.describe_nodes(), reach.volume, reach.claim)
            }
            Self::Pvc(claim, why) => write!(f, "PVC {claim}, which {why}"),
            Self::Provisioning(claim, class) => write!(f, "a volume of StorageClass {class} for PVC {claim}"),
            Self::Resource { name, .. } if name == "pods" => f.write_str("a free pod slot"),
            Self::Resource { name, requested, .. } => write!(f, "{} {name}", quantity::display(name, *requested)),
            Self::HostPort(port, _) => write!(f, "host port {port} free"),
            Self::PodAffinity(terms) => {
                f.write_str(&words::all(terms.iter().map(|term| format!("a {}", pods_of(term)))))
            }
            Self::PodAntiAffinity(term) => write!(f, "no {}", pods_of(term)),
            Self::Repelled(pod) => write!(f, "no conflict with the anti-affinity of pods such as {pod}"),
            Self::Spread(spread, _) => {
                write!(f, "a spread over {} within a skew of {}", spread.topology_key, spread.max_skew)
            }
        }
    }
}
