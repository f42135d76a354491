//! Works out why a profile's selectors match no node: which requirements are to blame, and what is near.

use super::near_miss::{NearMiss, Similarity, near_misses};
use crate::engine::findings::{Nodes, Row, Wording};
use crate::engine::model::{Operator, Requirement, Text, label, words};
use crate::engine::placement::{NodeIndex, NodeSet, Origin, Profile};

#[derive(Clone, Debug)]
pub struct Demand {
    pub wanted: Requirement,
    pub origin: Origin,
    pub passing: NodeSet,
}

#[derive(Debug)]
pub enum Mismatch {
    /// These nodes would match, but for these near misses.
    Near(Vec<(Demand, NearMiss)>, Nodes),
    /// No node meets these. `rest` are the nodes that meet the others, and `values` are those of the first one's key.
    Absent {
        demands: Vec<Demand>,
        rest: NodeSet,
        values: Values,
    },
    /// Each is met by these nodes, and no smaller set of them is at odds.
    Apart(Vec<(Demand, Nodes)>),
    NoNodes,
    /// The affinity has no term that could match a node.
    EmptyTerms,
}

/// What the nodes have for one label.
#[derive(Debug)]
pub struct Values {
    /// As many as a sentence names.
    pub first: Vec<(Text, Nodes)>,
    pub count: usize,
}

impl Values {
    fn of(key: &Text, nodes: &NodeIndex) -> Self {
        let values = nodes.labels().get(key);
        let first = values.into_iter().flatten().take(4);
        let first = first.map(|(value, slots)| (value.clone(), Nodes::of(nodes, &nodes.set(slots.iter().copied()))));
        Self { first: first.collect(), count: values.map_or(0, |values| values.len()) }
    }
}

/// Each way in which the profile could match: its selectors, with one affinity term.
pub fn alternatives(profile: &Profile, nodes: &NodeIndex) -> Vec<Vec<Demand>> {
    let demand = |wanted: Requirement, origin: &Origin| Demand {
        passing: nodes.matching(&wanted),
        wanted,
        origin: origin.clone(),
    };
    let anded: Vec<Demand> = profile.anded().map(|(wanted, origin)| demand(wanted, origin)).collect();
    let Some(terms) = &profile.own.affinity else { return vec![anded] };
    let with_term = terms.iter().filter(|term| !term.is_empty()).map(|term| {
        let labels = term.match_expressions.iter().map(|wanted| demand(wanted.clone(), &Origin::Workload));
        let fields = term.match_fields.iter().map(|wanted| Demand {
            passing: nodes.matching_field(wanted),
            wanted: wanted.clone(),
            origin: Origin::Workload,
        });
        anded.iter().cloned().chain(labels).chain(fields).collect()
    });
    with_term.collect()
}

pub fn meeting<'a>(nodes: &NodeIndex, demands: impl IntoIterator<Item = &'a Demand>) -> NodeSet {
    demands.into_iter().fold(nodes.all(), |set, demand| set.and(&demand.passing))
}

/// The most telling mismatch among the profile's alternatives.
pub fn diagnose(profile: &Profile, nodes: &NodeIndex) -> Mismatch {
    let mismatches = alternatives(profile, nodes).into_iter().map(|demands| diagnose_one(demands, nodes));
    let best = mismatches.min_by_key(|mismatch| match mismatch {
        Mismatch::Near(misses, _) => (0, misses.len()),
        Mismatch::Apart(demands) => (1, demands.len()),
        Mismatch::Absent { demands, .. } => (2, demands.len()),
        Mismatch::NoNodes | Mismatch::EmptyTerms => (3, 0),
    });
    best.unwrap_or(if nodes.nodes().is_empty() { Mismatch::NoNodes } else { Mismatch::EmptyTerms })
}

fn diagnose_one(mut demands: Vec<Demand>, nodes: &NodeIndex) -> Mismatch {
    if nodes.nodes().is_empty() && demands.is_empty() {
        return Mismatch::NoNodes;
    }
    let misses: Vec<Vec<NearMiss>> = demands.iter().map(|demand| near_misses(&demand.wanted, nodes)).collect();
    let relaxed = demands
        .iter()
        .zip(&misses)
        .map(|(demand, misses)| misses.iter().fold(demand.passing.clone(), |set, miss| set.or(&miss.nodes)));
    let mut close = relaxed.fold(nodes.all(), |all, set| all.and(&set));
    if !close.is_empty() {
        let mut blamed = Vec::new();
        for (demand, misses) in demands.into_iter().zip(misses) {
            if close.intersects(&demand.passing) {
                close = close.and(&demand.passing);
            } else if let Some(miss) = misses.into_iter().find(|miss| miss.nodes.intersects(&close)) {
                close = close.and(&miss.nodes);
                blamed.push((demand, miss));
            }
        }
        return Mismatch::Near(blamed, Nodes::of(nodes, &close));
    }
    if demands.iter().any(|demand| demand.passing.is_empty()) {
        let (mut absent, rest): (Vec<_>, Vec<_>) = demands.into_iter().partition(|demand| demand.passing.is_empty());
        // The platform is the first thing to know about a workload that has no node.
        absent.sort_by_key(|demand| label::current(&demand.wanted.key) != label::OS);
        let values = Values::of(&absent[0].wanted.key, nodes);
        return Mismatch::Absent { demands: absent, rest: meeting(nodes, &rest), values };
    }
    for index in (0..demands.len()).rev() {
        let others = demands.iter().enumerate().filter(|(at, _)| *at != index).map(|(_, demand)| demand);
        if meeting(nodes, others).is_empty() {
            demands.remove(index);
        }
    }
    Mismatch::Apart(demands.iter().map(|demand| (demand.clone(), Nodes::of(nodes, &demand.passing))).collect())
}

/// The cause that every finding about this requirement shares.
pub fn cause_of(wanted: &Requirement) -> String {
    let mut values: Vec<&str> = wanted.values.iter().map(|value| value.as_str()).collect();
    values.sort_unstable();
    // Causes are stored, so these words must never change.
    let operator = match wanted.operator {
        Operator::In => "In",
        Operator::NotIn => "NotIn",
        Operator::Exists => "Exists",
        Operator::DoesNotExist => "DoesNotExist",
        Operator::Gt => "Gt",
        Operator::Lt => "Lt",
        Operator::Gte => "Gte",
        Operator::Lte => "Lte",
        Operator::Unknown => "Unknown",
    };
    format!("label {} {operator} {}", wanted.key, values.join(","))
}

impl Mismatch {
    pub fn blamed(&self) -> Vec<&Demand> {
        match self {
            Self::Near(misses, _) => misses.iter().map(|(demand, _)| demand).collect(),
            Self::Absent { demands, .. } => demands.iter().collect(),
            Self::Apart(demands) => demands.iter().map(|(demand, _)| demand).collect(),
            Self::NoNodes | Self::EmptyTerms => Vec::new(),
        }
    }

    /// The labels that it turns on.
    pub fn keys(&self) -> Vec<Text> {
        let near = if let Self::Near(misses, _) = self { &misses[..] } else { &[] };
        let wanted = self.blamed().into_iter().map(|demand| &demand.wanted.key);
        wanted.chain(near.iter().map(|(_, miss)| &miss.key)).cloned().collect()
    }

    pub fn cause(&self) -> String {
        let mut causes: Vec<String> = self.blamed().iter().map(|demand| cause_of(&demand.wanted)).collect();
        match self {
            Self::Apart(_) => causes.sort(),
            _ => causes.truncate(1),
        }
        causes.join(" and ")
    }

    /// Whether it looks like a mistake, rather than an agent for nodes that this cluster does not have.
    pub fn is_near(&self) -> bool {
        let is_variant = |demand: &Demand| {
            demand.wanted.accepts(None)
                || [label::OS, label::ARCH, "cloud.google.com/gke-os-distribution"]
                    .contains(&label::current(&demand.wanted.key))
        };
        match self {
            Self::Near(..) | Self::EmptyTerms => true,
            Self::Apart(_) => !self.blamed().into_iter().any(is_variant),
            Self::Absent { demands, .. } => demands.iter().any(|Demand { wanted, .. }| {
                let is_known = |os: &Text| os == "linux" || os == "windows";
                label::current(&wanted.key) == label::OS
                    && !wanted.values.is_empty()
                    && !wanted.values.iter().any(is_known)
            }),
            Self::NoNodes => false,
        }
    }

    /// With no full stop. `is_default` says that the selector is the operator's default, since the object has none.
    pub fn say(&self, wording: &Wording, is_default: bool) -> String {
        let (wanted, part) = (self.wanted(is_default), wording.part());
        match self {
            Self::Near(misses, close) => {
                let is_alone = misses.iter().all(|(demand, _)| demand.passing.is_empty());
                format!(
                    "No {} has {}{part}; {} {} {}{}",
                    if is_alone { "node" } else { "otherwise matching node" },
                    words::all(wanted),
                    words::count(close.len(), "node"),
                    words::agree(close.len(), "has", "have"),
                    present(misses),
                    wording.which(close),
                )
            }
            Self::Absent { demands, values, .. } => {
                let first = &demands[0].wanted;
                let found = match (values.say(wording, &first.key), demands.len()) {
                    (Some(said), 1) => format!("; the nodes say {said}"),
                    (Some(said), _) => format!("; for {}, the nodes say {said}", first.key),
                    (None, 1)
                        if values.count == 0 && first.operator != Operator::Exists && first.key != "metadata.name" =>
                    {
                        "; none has that label at all".to_owned()
                    }
                    (None, _) => String::new(),
                };
                format!("No node has {}{part}{found}", wanted.join(" or "))
            }
            Self::Apart(demands) => {
                let each = demands.iter().map(|(demand, nodes)| {
                    let have = words::agree(nodes.len(), "has", "have");
                    format!("{} {have} {}{}", nodes.len(), demand.wanted.key, wording.which(nodes))
                });
                format!("No one node has {} together{part}; {}", words::all(wanted), words::all(each))
            }
            Self::NoNodes => "The cluster has no nodes".to_owned(),
            Self::EmptyTerms => format!("Its required node affinity{part} has only empty terms, which match no node"),
        }
    }

    pub fn rows(&self, wording: &Wording, is_default: bool) -> Vec<Row> {
        let mut rows = vec![("Wants", words::all(self.wanted(is_default)))];
        match self {
            Self::Near(misses, close) => {
                rows.extend([("Nearest", wording.counted(close)), ("Those have", present(misses))])
            }
            Self::Absent { demands, values, .. } => {
                rows.extend(values.say(wording, &demands[0].wanted.key).map(|said| ("Nodes have", said)));
            }
            Self::Apart(demands) => rows.extend(
                demands
                    .iter()
                    .map(|(demand, nodes)| ("Met", format!("{} on {}", demand.wanted, wording.counted(nodes)))),
            ),
            Self::NoNodes | Self::EmptyTerms => {}
        }
        rows
    }

    fn wanted(&self, is_default: bool) -> Vec<String> {
        let said = |Demand { wanted, origin, .. }: &Demand| match origin {
            Origin::Workload if is_default => format!("{wanted} from the operator's default selector"),
            Origin::Workload => wanted.to_string(),
            origin => format!("{wanted} from {origin}"),
        };
        self.blamed().into_iter().map(said).collect()
    }
}

fn present(misses: &[(Demand, NearMiss)]) -> String {
    words::all(misses.iter().map(|(demand, miss)| match miss.similarity {
        Similarity::Equivalent | Similarity::ValueTypo if misses.len() == 1 && miss.key == demand.wanted.key => {
            format!("{:?}", miss.value)
        }
        _ => format!("{}={:?}", miss.key, miss.value),
    }))
}

impl Values {
    fn say(&self, wording: &Wording, key: &str) -> Option<String> {
        let are_hosts = key == label::HOSTNAME;
        let said = self.first.iter().map(|(value, nodes)| match are_hosts {
            true => format!("{value:?}"),
            false => format!("{value:?}{}", wording.which(nodes)),
        });
        // The rest are only counted.
        let all = said.chain(std::iter::repeat(String::new())).take(self.count);
        (self.count > 0 && (wording.names_nodes() || !are_hosts)).then(|| words::some(all))
    }
}
