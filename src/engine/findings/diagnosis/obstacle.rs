//! What keeps a pod off the nodes that labels and taints allow it, with the details that a finding adds to the reason.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::devices::{DeviceShortage, next_step_for_resource_claims};
use super::near_miss::{is_typo, near_misses};
use super::spread::ClosedDomain;
use super::taints::Blocked;
use crate::engine::findings::{Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{EventReason, Key, Kind, Node, Pod, Pvc, Requirement, Term, Text, label, quantity, words};
use crate::engine::placement::{Category, Check, NodeSet, Rule, Unschedulable, VolumeReach, passing_all};

/// Pods that hold a device are looked for on this many nodes.
const MAX_NODES_SEARCHED: usize = 50;

#[derive(Debug)]
pub struct Obstacles {
    /// The nodes that labels and taints allow.
    pub open: Nodes,
    /// The check that alone leaves no node, else those that do so together. Never empty.
    pub blamed: Vec<Obstacle>,
    /// The selectors and taints that rule out the other nodes, each with how many it does.
    narrowed_by: Vec<(Rule, usize)>,
    node_count: usize,
    is_daemon_set: bool,
}

#[derive(Debug)]
pub struct Obstacle {
    pub rule: Rule,
    /// How many of the open nodes it rules out.
    failing: usize,
    /// Of a resource, the most that one of those has free.
    most_free: i64,
    pub detail: Option<Detail>,
}

/// What the rule alone does not tell.
#[derive(Debug)]
pub enum Detail {
    /// The domain that sets a spread's bar although the pod cannot go there.
    ClosedDomain(ClosedDomain),
    /// A topology key that none of the open nodes has, and one like it that some do.
    MissingKey(Text, Option<Text>),
    /// Where a PVC's class makes volumes.
    AllowedOnly(Vec<Term>),
    /// The PVC's class makes no volumes.
    MadeByHand,
    /// The node that a PVC is already promised to.
    Promised(Text),
    /// A provisioner's own words.
    Failure(Text),
    /// No eligible node offers the resource. `alike` are the same vendor's resources that some do.
    NotOffered {
        alike: Vec<Text>,
        elsewhere: Option<Nodes>,
    },
    /// The most that an eligible node has in all, which is less than the request.
    TooLarge(i64),
    Devices(Box<DeviceShortage>),
    /// The pods that hold the devices.
    HeldBy(Vec<Key>),
    /// The nodes from which a volume can be used, and the taints on those of them that the pod selects.
    VolumeNodes {
        all: Nodes,
        selected: Option<Blocked>,
    },
}

impl Obstacles {
    /// `None` if the pod fits.
    pub fn find(cx: &RuleContext, all: &[Check], open: &NodeSet) -> Option<Self> {
        let nodes = cx.nodes();
        let blamed: Vec<Obstacle> =
            blamed(all, open).into_iter().map(|check| Obstacle::of(cx, all, check, open)).collect();
        let (node_count, is_daemon_set) = (nodes.nodes().len(), cx.subject.is_daemon_set());
        let narrowing = all
            .iter()
            .filter(|it| !is_daemon_set && [Category::Labels, Category::Taints].contains(&it.rule.category()));
        let mut left = nodes.all();
        let mut narrowed_by = Vec::new();
        for check in narrowing {
            let before = left.len();
            left = left.and(&check.passing);
            narrowed_by.extend((left.len() < before).then(|| (check.rule.clone(), before - left.len())));
        }
        (!blamed.is_empty()).then(|| Self {
            open: Nodes::of(nodes, open),
            blamed,
            narrowed_by,
            node_count,
            is_daemon_set,
        })
    }

    pub fn first(&self) -> &Rule {
        &self.blamed[0].rule
    }

    /// Set when ResourceClaims are among what is blamed.
    pub fn devices(&self) -> Option<&DeviceShortage> {
        self.blamed.iter().find_map(|obstacle| match &obstacle.detail {
            Some(Detail::Devices(shortage)) => Some(&**shortage),
            _ => None,
        })
    }

    pub fn is_helped_by_a_node(&self) -> bool {
        match self.first() {
            // Nothing tells which devices a pool's next node would have.
            Rule::Pvc(..) | Rule::Devices(_) => false,
            Rule::Provisioning(..) => matches!(self.blamed[0].detail, Some(Detail::AllowedOnly(_))),
            Rule::Other(obstacle) => obstacle.is_helped_by_a_node(),
            _ => true,
        }
    }

    pub fn say(&self, wording: &Wording) -> String {
        let is_alone = self.blamed.len() == 1;
        // A bound volume counts toward which nodes are eligible.
        let eligible =
            if self.blamed.iter().any(|it| matches!(it.rule, Rule::Volume(_))) { "matching" } else { "eligible" };
        words::all(self.blamed.iter().map(|obstacle| {
            let nodes = match self.open.len() {
                _ if self.is_daemon_set => wording.named(&self.open),
                1 => format!("its only {eligible} node{}", wording.which(&self.open)),
                2 if is_alone => format!("both {eligible} nodes"),
                all if is_alone => format!("all {all} {eligible} nodes"),
                all => format!("{} of {all} {eligible} nodes", wording.volatile(obstacle.failing)),
            };
            obstacle.say(wording, &nodes)
        }))
    }

    /// A sentence, after a space, on why so few nodes are eligible. Empty where most are, or more would not help.
    pub fn why_so_few(&self, wording: &Wording) -> String {
        let is_few = self.open.len() * 2 <= self.node_count && !self.narrowed_by.is_empty();
        match self.node_count - self.open.len() {
            _ if !is_few || !self.is_helped_by_a_node() => String::new(),
            1 => format!(" The other node is ruled out by {}.", self.narrowing()),
            others => format!(" The other {} nodes are ruled out by {}.", wording.volatile(others), self.narrowing()),
        }
    }

    fn narrowing(&self) -> String {
        words::some(self.narrowed_by.iter().map(|(rule, _)| match rule {
            Rule::Taint(taint) if taint.key == label::UNSCHEDULABLE => "a cordon".to_owned(),
            Rule::Taint(taint) => format!("the untolerated taint {taint}"),
            Rule::Label(..) => format!("the requirement {rule}"),
            rule => format!("the node affinity {rule}"),
        }))
    }

    /// What a person can change, where Bayplan has no fix to test.
    pub fn next_step(&self, cx: &RuleContext, spec: &Spec, pending: usize) -> Option<String> {
        let Obstacle { rule, detail, .. } = &self.blamed[0];
        let selector = &spec.profile.own.node_selector;
        let with =
            if selector.is_empty() { String::new() } else { format!(" with {}", Requirement::describe_all(selector)) };
        Some(match (rule, detail) {
            (Rule::Resource { name, .. }, Some(Detail::NotOffered { elsewhere: Some(nodes), .. })) => {
                format!("let the pod select and tolerate {}, where {name} is offered.", Wording::READER.named(nodes))
            }
            (Rule::Resource { name, .. }, Some(Detail::NotOffered { .. })) => {
                format!("check the resource's name. If it is right, add a node that has {name}, and the plugin that advertises it.")
            }
            (Rule::Resource { name, .. }, Some(Detail::TooLarge(_))) => format!("lower the request for {name}, or add a larger node{with}."),
            (Rule::Resource { name, .. }, Some(Detail::HeldBy(_))) => {
                format!("wait for the pods that hold {name} to finish, scale them down, or add a node{with} that has it.")
            }
            (Rule::Resource { .. }, _) if self.is_daemon_set => "move another pod off the node, or lower the DaemonSet's requests.".to_owned(),
            (Rule::Resource { .. }, _) => format!("add a node{with}, lower the pod's requests, or move other pods off the eligible nodes."),
            (Rule::HostPort(port, _), _) => format!(
                "only one pod on a node can use host port {port}. Give one of the two another port, expose it through a Service in place of hostPort, or run them on different nodes."
            ),
            (_, Some(Detail::MissingKey(key, alike))) => match alike {
                Some(alike) => format!("change the topologyKey to {alike}."),
                None => format!("label the nodes with {key}, or use a topologyKey that they have."),
            },
            (Rule::PodAntiAffinity(term), _) => format!(
                "add {}, run fewer {}, or change the anti-affinity to preferredDuringSchedulingIgnoredDuringExecution.",
                match term.topology_key == label::HOSTNAME {
                    true => words::count(pending, "node") + &with,
                    false => format!("a node{with} in a {} that has no such pod", label::domain(&term.topology_key)),
                },
                match term.label_selector.as_ref().zip(spec.template.as_ref()) {
                    Some((avoided, own)) if avoided.matches(&own.labels) => "replicas",
                    _ => "of the pods that it avoids",
                }
            ),
            (Rule::Repelled(pod), _) => format!("add a node{with}, or narrow the anti-affinity of {pod} so that it does not select this pod."),
            (Rule::PodAffinity(_), _) => {
                "start the pods that the affinity selects on an eligible node, or correct its labelSelector and namespaces.".to_owned()
            }
            (_, Some(Detail::ClosedDomain(domain))) => domain.next_step().to_owned(),
            (Rule::Spread(spread, _), _) => format!(
                "add a node{with} in the {} that has the fewest pods, raise maxSkew, or set whenUnsatisfiable: ScheduleAnyway.",
                label::domain(&spread.topology_key)
            ),
            (Rule::Volume(reach), Some(Detail::VolumeNodes { all, selected })) => match (selected, is_local(reach)) {
                (Some(blocked), _) => format!("make {} usable: it {}.", Wording::READER.named(&blocked.nodes), blocked.obstacle()),
                (None, true) if all.len() == 0 => format!(
                    "bring back the node with {}. If its data is lost, delete PVC {} and the pod, so that both are recreated.",
                    reach.describe_nodes(),
                    reach.claim
                ),
                (None, true) => format!("let the pod select {}, which holds the volume.", Wording::READER.named(all)),
                (None, false) => format!("add a node{with} where the volume is, in {}.", reach.describe_nodes()),
            },
            (_, Some(Detail::Devices(shortage))) => shortage.next_step()?.to_owned(),
            (Rule::Other(_), _) => next_step_for_resource_claims(cx, &spec.template.as_ref()?.needs, &self.open.set)?,
            (Rule::Pvc(claim, _), _) => next_step_for_claim(cx, claim),
            (Rule::Provisioning(_, class), Some(Detail::AllowedOnly(_))) => {
                format!("add a node{with} within the allowedTopologies of StorageClass {class}, or use another StorageClass.")
            }
            (Rule::Provisioning(claim, class), Some(Detail::MadeByHand)) => {
                format!("create a PersistentVolume of StorageClass {class} on an eligible node, large enough for PVC {claim}.")
            }
            _ => return None,
        })
    }

    pub fn rows(&self, wording: &Wording) -> Vec<Row> {
        let mut rows =
            vec![("Labels and taints allow", wording.counted(&self.open)), ("Others ruled out by", self.narrowing())];
        for Obstacle { rule, most_free, .. } in &self.blamed {
            rows.push(("Needs", rule.to_string()));
            if let Rule::Resource { name, .. } = rule {
                rows.push(("Most free", quantity::display(name, *most_free)));
            }
        }
        rows.extend(self.devices().into_iter().flat_map(|shortage| shortage.rows(wording)));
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
        Rule::Resource { name, .. } if cx.subject.is_daemon_set() => format!("room {name} {}", cx.subject.key),
        Rule::Resource { name, .. } => resource_cause(spec, name) + &beyond_selector(cx, spec),
        Rule::Volume(reach) => {
            format!("volume {} {}", reach.describe_nodes(), Requirement::describe_all(&spec.profile.own.node_selector))
        }
        Rule::HostPort(port, _) => format!("port {port}"),
        rule => format!("{} {}", rule.category(), cx.subject.key),
    }
}

/// Empty if the nodeSelector alone tells which nodes the pod can use. Otherwise it has the rest of what does, so that
/// shortages on different nodes are different causes.
fn beyond_selector(cx: &RuleContext, spec: &Spec) -> String {
    let (nodes, profile) = (cx.nodes(), &spec.profile);
    let selected = nodes.matching_labels(&profile.own.node_selector);
    let dedicated = || nodes.taints().iter().filter(|(taint, _)| taint.blocks() && !taint.is_transient());
    let untainted = dedicated().fold(selected.clone(), |set, (_, tainted)| set.minus(tainted));
    let reach = profile.reach(nodes);
    if reach == if untainted.is_empty() { selected } else { untainted } {
        return String::new();
    }
    let tolerated = dedicated().filter(|(_, tainted)| tainted.intersects(&reach)).map(|(taint, _)| taint.to_string());
    let terms = profile.own.affinity.iter().flatten().map(Term::to_string);
    let parts: BTreeSet<String> =
        profile.anded().map(|(wanted, _)| wanted.to_string()).chain(terms).chain(tolerated).collect();
    parts.into_iter().map(|part| format!(" {part}")).collect()
}

fn is_local(reach: &VolumeReach) -> bool {
    let mut required = reach.affinity.iter().flatten().flat_map(|term| &term.match_expressions);
    required.any(|wanted| {
        wanted.key.ends_with("hostname") || wanted.key.ends_with("/node") || wanted.key.ends_with("nodename")
    })
}

fn next_step_for_claim(cx: &RuleContext, name: &Text) -> String {
    let (cluster, namespace) = (cx.cluster(), &cx.subject.key.namespace);
    let Some(claim) = cluster.claim(namespace, name) else {
        let mut others = cluster.all::<Pvc>(Some(namespace)).map(|(key, _)| &key.name);
        let alike = others.find(|other| is_typo(other, name)).map(|other| format!(" There is a PVC {other}."));
        return format!(
            "create PVC {name} in namespace {namespace}, or correct the volume's claimName.{}",
            alike.unwrap_or_default()
        );
    };
    match claim.class.as_ref().filter(|class| !class.is_empty()) {
        _ if claim.deleting => {
            format!("let PVC {name} finish deleting, which waits for the pods that use it, and create it again.")
        }
        _ if claim.lost => {
            format!("restore the PersistentVolume of PVC {name}, or delete the PVC and create it again, empty.")
        }
        _ if claim.bound => format!("stop the other pod that uses PVC {name}, or give this pod a PVC of its own."),
        Some(class) if cluster.storage_class(class).is_none() => {
            let classes = words::some(cluster.of_kind(Kind::StorageClass).map(|(key, _)| &key.name));
            let others =
                if classes.is_empty() { String::new() } else { format!(" Existing StorageClasses: {classes}.") };
            format!("create StorageClass {class}, or recreate PVC {name} with another class.{others}")
        }
        Some(_) => format!(
            "read the Events of PVC {name} and its provisioner's log, or create a PersistentVolume that suits it."
        ),
        None => format!(
            "give PVC {name} a StorageClass, mark one as the default, or create a PersistentVolume that suits it."
        ),
    }
}

fn resource_detail(cx: &RuleContext, name: &Text, requested: i64, open: &NodeSet) -> Option<Detail> {
    let nodes = cx.nodes();
    let amount = |node: &Node| node.allocatable.get(name).copied().unwrap_or(0);
    let sizes = cx.nodes().allocatable(name);
    let is_too_large = open.clone().with_at_least(&sizes, requested).is_empty();
    let largest = if is_too_large { open.iter().map(|slot| sizes[slot]).max()? } else { requested };
    if largest == 0 && name != "pods" {
        let vendor = name.split_inclusive(['/', '-']).next().unwrap_or_default();
        let offered = nodes.members(open).flat_map(|node| &node.allocatable).filter(|(_, amount)| **amount > 0);
        let alike = offered.map(|(other, _)| other).filter(|other| other.starts_with(vendor) || is_typo(other, name));
        let elsewhere = Some(nodes.filter(|node| amount(node) > 0)).filter(|set| !set.is_empty());
        let alike = alike.collect::<BTreeSet<_>>().into_iter().cloned().collect();
        return Some(Detail::NotOffered { alike, elsewhere: elsewhere.map(|set| Nodes::of(nodes, &set)) });
    }
    if is_too_large {
        return Some(Detail::TooLarge(largest));
    }
    let equipped = nodes.members(&quantity::is_extended(name).then(|| open.clone().with_at_least(&sizes, 1))?);
    let pods = equipped.take(MAX_NODES_SEARCHED).flat_map(|node| cx.cluster().pods_on(&node.name));
    let holds = |pod: &&Arc<Pod>| pod.template.needs.requests.get(name).is_some_and(|amount| *amount > 0);
    let holders: Vec<Key> = pods.filter(holds).map(|pod| pod.key.clone()).collect();
    (!holders.is_empty()).then_some(Detail::HeldBy(holders))
}

pub fn resource_cause(spec: &Spec, resource: &str) -> String {
    format!("room {resource} {}", Requirement::describe_all(&spec.profile.own.node_selector))
}

pub fn most_free(free: &[i64], among: &NodeSet) -> i64 {
    among.iter().filter_map(|slot| free.get(slot)).copied().max().unwrap_or(0).max(0)
}

/// What its provisioner last said of a PVC that is still unbound.
pub fn provisioning_failure(cx: &RuleContext, claim: &Text) -> Option<Text> {
    let namespace = &cx.subject.key.namespace;
    cx.cluster().claim(namespace, claim).filter(|claim| !claim.bound)?;
    let events = cx.cluster().events_about(&Key::of(Kind::PersistentVolumeClaim, namespace, claim));
    let failures = events.filter(|event| event.reason == EventReason::FailedProvisioning);
    failures.max_by_key(|event| event.last).map(|event| event.message.clone())
}

fn detail(cx: &RuleContext, all: &[Check], Check { rule, passing, .. }: &Check, open: &NodeSet) -> Option<Detail> {
    let nodes = cx.nodes();
    let missing = |key: &Text| {
        let wanted = Requirement::exists(key);
        let alike = || near_misses(&wanted, nodes).into_iter().next().map(|miss| miss.key);
        (!nodes.matching(&wanted).intersects(open)).then(|| Detail::MissingKey(key.clone(), alike()))
    };
    match rule {
        Rule::Spread(spread, _) => {
            missing(&spread.topology_key).or_else(|| ClosedDomain::of(cx, rule, all, open).map(Detail::ClosedDomain))
        }
        Rule::PodAffinity(terms) => terms.iter().find_map(|term| missing(&term.topology_key)),
        Rule::Resource { name, requested, .. } => resource_detail(cx, name, *requested, open),
        Rule::Devices(demand) => {
            DeviceShortage::of(cx, demand, &open.clone().minus(passing), all).map(|it| Detail::Devices(it.into()))
        }
        Rule::Volume(_) => {
            let selected =
                passing_all(nodes, all.iter().filter(|it| it.rule.category() == Category::Labels)).and(passing);
            let taints = all.iter().filter_map(|it| match &it.rule {
                Rule::Taint(taint) if !selected.is_subset(&it.passing) => Some(taint.clone()),
                _ => None,
            });
            let blocked = Blocked { taints: taints.collect(), nodes: Nodes::of(nodes, &selected) };
            let selected = Some(blocked).filter(|it| !it.taints.is_empty() && !selected.intersects(open));
            (!passing.intersects(open)).then(|| Detail::VolumeNodes { all: Nodes::of(nodes, passing), selected })
        }
        Rule::Pvc(claim, _) => provisioning_failure(cx, claim).map(Detail::Failure),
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
    fn of(cx: &RuleContext, all: &[Check], check: &Check, open: &NodeSet) -> Self {
        let failing = open.clone().minus(&check.passing);
        let most_free = if let Rule::Resource { free, .. } = &check.rule { most_free(free, &failing) } else { 0 };
        Self { rule: check.rule.clone(), failing: failing.len(), most_free, detail: detail(cx, all, check, open) }
    }

    fn say(&self, wording: &Wording, nodes: &str) -> String {
        let rule = &self.rule;
        let reason = match rule {
            Rule::Volume(reach) => {
                let [volume, claim] = [&reach.volume, &reach.claim].map(|name| wording.volatile(name).into());
                Unschedulable::Volume(VolumeReach { volume, claim, ..reach.clone() }.into())
            }
            Rule::Repelled(pod) => Unschedulable::Repelled(wording.volatile(pod).into()),
            rule => rule.reason(),
        };
        let reason = reason.on(nodes);
        match (rule, &self.detail) {
            (Rule::Resource { name, .. }, _) if name == "pods" => reason,
            (Rule::Resource { name, .. }, Some(Detail::NotOffered { alike, elsewhere })) => {
                let lead = match elsewhere {
                    Some(others) => format!(
                        "it requests {name}, which no eligible node offers, although {} does",
                        wording.named(others)
                    ),
                    None => format!("it requests {name}, which no node offers at all"),
                };
                if alike.is_empty() { lead } else { format!("{lead}; there is {}", words::some(alike)) }
            }
            (Rule::Resource { name, .. }, Some(Detail::TooLarge(largest))) => {
                format!(
                    "it requests {rule}, and at most {} is allocatable on {nodes}",
                    quantity::display(name, *largest)
                )
            }
            (Rule::Resource { name, .. }, detail) => {
                let free = wording.volatile(quantity::display(name, self.most_free));
                let holders = match detail {
                    Some(Detail::HeldBy(pods)) => {
                        format!("; the rest is held by {}", wording.volatile(words::some(pods)))
                    }
                    _ => String::new(),
                };
                format!("it requests {rule}, and at most {free} is free on {nodes}{holders}")
            }
            (_, Some(Detail::Devices(shortage))) => shortage.say(wording, nodes),
            (Rule::HostPort(_, Some(holder)), _) => format!("{reason}, by pods such as {}", wording.volatile(holder)),
            (_, Some(Detail::Failure(said))) => format!("{reason} (ProvisioningFailed: {})", wording.quote(said)),
            (_, Some(Detail::VolumeNodes { selected: Some(blocked), .. })) => {
                format!("{reason}, and {} there {}", wording.named(&blocked.nodes), blocked.obstacle())
            }
            (_, Some(Detail::VolumeNodes { all, .. })) if all.len() == 0 => {
                format!("{reason}, and the cluster has no such node")
            }
            (Rule::Provisioning(claim, class), Some(Detail::AllowedOnly(terms))) => format!(
                "StorageClass {class} provisions a volume for PVC {claim} only on nodes with {}, which rules out {nodes}",
                Term::describe_any(terms)
            ),
            (Rule::Provisioning(claim, class), Some(Detail::MadeByHand)) => {
                format!(
                    "StorageClass {class} has no provisioner, and no available PersistentVolume suits PVC {claim} on {nodes}"
                )
            }
            (Rule::Provisioning(claim, _), Some(Detail::Promised(node))) => {
                format!("PVC {claim} is being provisioned for node {}, which rules out {nodes}", wording.node(node))
            }
            (_, Some(Detail::MissingKey(key, alike))) => {
                let what = if matches!(rule, Rule::Spread(..)) { "topology spread" } else { "pod affinity" };
                let hint = alike.as_ref().map(|alike| format!(", where there is {alike}")).unwrap_or_default();
                format!("its {what} needs the label {key}, which is missing on {nodes}{hint}")
            }
            (_, Some(Detail::ClosedDomain(domain))) => format!("{reason}, since it counts {}", domain.say(wording)),
            _ => reason,
        }
    }
}
