//! What keeps a pod off the nodes that labels and taints allow it.

use super::near_miss::near_misses;
use crate::engine::findings::{Nodes, Row, RuleContext, Spec, Voice};
use crate::engine::model::{EventReason, Key, Kind, Requirement, Term, Text, label, quantity, words};
use crate::engine::placement::{Category, Check, NodeSet, Rule};

#[derive(Debug)]
pub struct Obstacles {
    /// The nodes that labels and taints allow.
    pub open: Nodes,
    /// The check that alone leaves no node, else those that do so together. Never empty.
    pub blamed: Vec<Obstacle>,
    is_for_one_node: bool,
}

#[derive(Debug)]
pub struct Obstacle {
    pub rule: Rule,
    /// How many of the open nodes it rules out.
    failing: usize,
    /// Of a resource, the most that one of those has free.
    most_free: i64,
    detail: Option<Detail>,
}

/// What the rule alone does not tell.
#[derive(Debug)]
enum Detail {
    /// The domain that sets a spread's bar although the pod cannot go there, with its number of pods.
    ClosedDomain(Text, usize),
    /// A topology key that none of the open nodes has, and one like it that some do.
    MissingKey(Text, Option<Text>),
    /// Where a claim's class makes volumes.
    AllowedOnly(Vec<Term>),
    /// The claim's class makes no volumes.
    MadeByHand,
    /// The node that a claim is already promised to.
    Promised(Text),
    /// A provisioner's own words.
    Failure(Text),
}

impl Obstacles {
    /// `None` if the pod fits.
    pub fn find(cx: &RuleContext, all: &[Check], open: &NodeSet) -> Option<Self> {
        let nodes = cx.nodes();
        let blamed: Vec<Obstacle> = blamed(all, open).into_iter().map(|check| Obstacle::of(cx, check, open)).collect();
        let is_for_one_node = cx.subject.is_daemon_set();
        (!blamed.is_empty()).then(|| Self { open: Nodes::of(nodes, open), blamed, is_for_one_node })
    }

    pub fn first(&self) -> &Rule {
        &self.blamed[0].rule
    }

    pub fn is_helped_by_a_node(&self) -> bool {
        match self.first() {
            Rule::Claim(..) => false,
            Rule::Provisioning(..) => matches!(self.blamed[0].detail, Some(Detail::AllowedOnly(_))),
            Rule::Other(obstacle) => obstacle.is_helped_by_a_node(),
            _ => true,
        }
    }

    pub fn say(&self, voice: &Voice) -> String {
        let is_alone = self.blamed.len() == 1;
        words::all(self.blamed.iter().map(|obstacle| {
            let nodes = match self.open.len() {
                1 if self.is_for_one_node => format!("the node that it is for{}", voice.which(&self.open)),
                1 => format!("its one eligible node{}", voice.which(&self.open)),
                2 if is_alone => "both eligible nodes".to_owned(),
                all if is_alone => format!("all {all} eligible nodes"),
                all => format!("{} of {all} eligible nodes", voice.passing(obstacle.failing)),
            };
            obstacle.say(voice, &nodes)
        }))
    }

    pub fn rows(&self, voice: &Voice) -> Vec<Row> {
        let mut rows = vec![("Labels and taints allow", voice.counted(&self.open))];
        for Obstacle { rule, most_free, .. } in &self.blamed {
            rows.push(("Needs", rule.to_string()));
            if let Rule::Resource { name, .. } = rule {
                rows.push(("Most free", quantity::display(name, *most_free)));
            }
        }
        rows
    }
}

fn blamed<'a>(all: &'a [Check], open: &NodeSet) -> Vec<&'a Check> {
    let is_storage = |check: &&Check| check.rule.category() == Category::Storage;
    let fatal = || all.iter().filter(|check| !check.passing.intersects(open));
    if let Some(alone) = fatal().find(is_storage).or_else(|| fatal().next()) {
        return vec![alone];
    }
    let (mut left, mut blamed) = (open.clone(), Vec::new());
    for check in all {
        if !left.is_subset(&check.passing) {
            left = left.and(&check.passing);
            blamed.push(check);
        }
    }
    if left.is_empty() { blamed } else { Vec::new() }
}

pub fn cause(cx: &RuleContext, spec: &Spec, rule: &Rule) -> String {
    match rule {
        Rule::Resource { name, .. } => room_cause(spec, name),
        Rule::HostPort(port, _) => format!("port {port}"),
        rule => format!("{} {}", rule.category(), cx.subject.key),
    }
}

pub fn room_cause(spec: &Spec, resource: &str) -> String {
    format!("room {resource} {}", Requirement::describe_all(&spec.profile.own.node_selector))
}

pub fn most_free(free: &[i64], among: &NodeSet) -> i64 {
    among.iter().filter_map(|slot| free.get(slot)).copied().max().unwrap_or(0).max(0)
}

/// What its provisioner last said of a claim that is still unbound.
pub fn provisioning_failure(cx: &RuleContext, claim: &Text) -> Option<Text> {
    let namespace = &cx.subject.key.namespace;
    cx.cluster().claim(namespace, claim).filter(|claim| !claim.bound)?;
    let events = cx.cluster().events_about(&Key::of(Kind::PersistentVolumeClaim, namespace, claim));
    let failures = events.filter(|event| event.reason == EventReason::FailedProvisioning);
    failures.max_by_key(|event| event.last).map(|event| event.message.clone())
}

fn detail(cx: &RuleContext, rule: &Rule, open: &NodeSet) -> Option<Detail> {
    let nodes = cx.nodes();
    let missing = |key: &Text| {
        let wanted = Requirement::exists(key);
        let alike = || near_misses(&wanted, nodes).into_iter().next().map(|miss| miss.key);
        (!nodes.matching(&wanted).intersects(open)).then(|| Detail::MissingKey(key.clone(), alike()))
    };
    match rule {
        Rule::Spread(spread, least) => missing(&spread.topology_key).or_else(|| {
            let (domain, pods) = least.clone()?;
            let is_open = nodes.matching(&Requirement::equals(&spread.topology_key, &domain)).intersects(open);
            (!is_open).then_some(Detail::ClosedDomain(domain, pods))
        }),
        Rule::PodAffinity(terms) => terms.iter().find_map(|term| missing(&term.topology_key)),
        Rule::Claim(claim, _) => provisioning_failure(cx, claim).map(Detail::Failure),
        Rule::Provisioning(claim, class) => {
            let promised = cx.cluster().claim(&cx.subject.key.namespace, claim).and_then(|it| it.selected_node.clone());
            let class = cx.cluster().storage_class(class)?;
            promised.map(Detail::Promised).or_else(|| match &class.provisioner {
                Some(_) => Some(Detail::AllowedOnly(class.topologies.clone())),
                None => Some(Detail::MadeByHand),
            })
        }
        _ => None,
    }
}

impl Obstacle {
    fn of(cx: &RuleContext, check: &Check, open: &NodeSet) -> Self {
        let failing = open.clone().minus(&check.passing);
        let most_free = if let Rule::Resource { free, .. } = &check.rule { most_free(free, &failing) } else { 0 };
        Self { rule: check.rule.clone(), failing: failing.len(), most_free, detail: detail(cx, &check.rule, open) }
    }

    fn say(&self, voice: &Voice, nodes: &str) -> String {
        let rule = &self.rule;
        match (rule, &self.detail) {
            (Rule::Resource { name, .. }, _) if name == "pods" => format!("there is no free pod slot on {nodes}"),
            (Rule::Resource { name, .. }, _) => {
                let free = voice.passing(quantity::display(name, self.most_free));
                format!("its request for {rule} is too much for {nodes}, with at most {free} free")
            }
            (Rule::HostPort(port, Some(holder)), _) => {
                format!("host port {port} is taken on {nodes}, by pods such as {}", voice.passing(holder))
            }
            (Rule::HostPort(port, None), _) => format!("host port {port} is taken on {nodes}"),
            (Rule::Claim(claim, why), Some(Detail::Failure(said))) => {
                format!("claim {claim} {why} ({})", voice.quote(said))
            }
            (Rule::Provisioning(claim, class), Some(Detail::AllowedOnly(terms))) => {
                let places = terms.iter().map(Term::to_string).collect::<Vec<_>>().join(", or ");
                format!(
                    "StorageClass {class} makes a volume for claim {claim} only on nodes with {places}, which rules out {nodes}"
                )
            }
            (Rule::Provisioning(claim, class), Some(Detail::MadeByHand)) => {
                format!("StorageClass {class} makes no volumes, and no free one suits claim {claim} on {nodes}")
            }
            (Rule::Provisioning(claim, _), Some(Detail::Promised(node))) => {
                format!("claim {claim} is promised to node {}, which rules out {nodes}", voice.node(node))
            }
            (_, Some(Detail::MissingKey(key, alike))) => {
                let what = if matches!(rule, Rule::Spread(..)) { "spread" } else { "pod affinity" };
                let hint = alike.as_ref().map(|alike| format!(", where there is {alike}")).unwrap_or_default();
                format!("its {what} needs the label {key}, which is missing on {nodes}{hint}")
            }
            (Rule::Other(obstacle), _) => obstacle.reason(nodes),
            (Rule::Claim(claim, why), _) => format!("claim {claim} {why}"),
            (Rule::Spread(spread, _), Some(Detail::ClosedDomain(domain, pods))) => format!(
                "its spread over {} (maxSkew {}) rules out {nodes}, since it counts {}, which has {} and cannot take one",
                spread.topology_key,
                spread.max_skew,
                if spread.topology_key == label::HOSTNAME { voice.node(domain) } else { domain.as_str() },
                words::count(voice.tally(*pods), "pod")
            ),
            (Rule::Repelled(_), _) => format!("it needs {}, which rules out {nodes}", voice.passing(rule)),
            _ => format!("it needs {rule}, which rules out {nodes}"),
        }
    }
}
