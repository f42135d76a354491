//! Which DaemonSet, Job or operand supplies a node plugin, and why that is not working on a node.
//!
//! Kubernetes records no such link, so it is inferred from names and from the hostPath volumes that a DaemonSet mounts.

use std::sync::Arc;

use super::plugin::Plugin;
use super::taints;
use crate::engine::findings::fixes::{Draft, Kubectl, relabel};
use crate::engine::findings::rules::KEEPS_PODS_AWAY;
use crate::engine::findings::{Finding, Fix, RuleContext, Wording};
use crate::engine::model::{
    Activity, Code, Controller, Key, Kind, Node, PluginPath, Pod, Requirement, Severity, Taint, Text, label, provider,
    quantity, words,
};
use crate::engine::placement::{Mode, Profile};

/// Parts of the names of the DaemonSets that install a network plugin.
const NETWORK_AGENTS: &[&str] = &[
    "calico-node",
    "cilium",
    "aws-node",
    "flannel",
    "weave-net",
    "antrea-agent",
    "ovnkube-node",
    "kindnet",
    "kube-router",
    "canal",
    "azure-cns",
    "anetd",
    "kube-ovn-cni",
    "cni",
];
/// DaemonSets whose names resemble a plugin's, and which supply none.
const UNRELATED_AGENTS: &[&str] = &[
    "envoy",
    "termination-handler",
    "monitor",
    "exporter",
    "metrics",
    "feature-discovery",
    "nfd",
    "validator",
    "cleanup",
    "uninstall",
    "node-init",
];
const KATA_INSTALLERS: &[&str] = &["kata-deploy", "kata-as-coco-runtime", "cc-operator-daemon-install"];
/// Words that say nothing about whose driver it is.
const COMMON_WORDS: &[&str] =
    &["csi", "com", "org", "io", "k8s", "x", "storage", "driver", "example", "sigs", "net", "dev"];
/// How many of a DaemonSet's nodes are looked at to see what it advertises.
const MAX_SAMPLED_PODS: usize = 20;

#[derive(Clone, Debug)]
pub struct Supplier {
    pub key: Key,
    pub state: State,
    node: Text,
    /// The supplier's own finding, if that is why it is not working.
    finding: Option<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Tainted(Vec<Taint>),
    NotSelected(Vec<Requirement>),
    NoPod,
    /// Its pod is there and not Ready, with the pod's state in words.
    NotReady(Key, Text),
    Ready(Key),
    /// kata-deploy in Job mode, which installs only during `helm install` and `helm upgrade`.
    InstallJob {
        is_for_node: bool,
    },
    /// A custom resource that installs without a DaemonSet.
    Operand,
}

impl Supplier {
    pub fn find(cx: &RuleContext, plugin: &Plugin, node: &Node) -> Option<Self> {
        let daemon_sets = cx.cluster().of_kind(Kind::DaemonSet).filter(|(key, _)| **key != cx.subject.key);
        let candidates = daemon_sets.filter_map(|(key, _)| {
            let controller = cx.cluster().controller(key)?;
            let likelihood = Some(likelihood(cx, plugin, key, controller)).filter(|it| *it > 0)?;
            let state = state_on(cx, key, controller, node);
            // Of equals, such as a driver's Linux and Windows DaemonSets or chained network plugins, the one that
            // is meant for this node and fails there.
            let blame = match &state {
                State::NotSelected(unmet) if unmet.iter().any(|it| label::current(&it.key) == label::OS) => 0,
                State::NotSelected(_) => 1 + u8::from(controller.wanted > 0),
                State::Ready(_) => 3,
                _ => 4,
            };
            Some(((likelihood, blame), key, state))
        });
        let best = candidates.max_by_key(|(rank, ..)| *rank).map(|(_, key, state)| (key.clone(), state));
        let (key, state) = best.or_else(|| other_kata_installer(cx, plugin, node))?;
        let finding = own_finding(cx, &key, &state);
        Some(Self { key, state, node: node.name.clone(), finding })
    }

    /// The agent that removes this startup taint.
    pub fn of_startup_taint(cx: &RuleContext, taint: &Taint, node: &Node) -> Option<Self> {
        let plugin = match taint.key.split_once('/')? {
            _ if taint.key == provider::KATA_RUNTIME => Plugin::Handler("kata".into()),
            (driver, _) if driver.contains("csi") => Plugin::Csi(driver.into()),
            ("node.cilium.io", _) => Plugin::Network,
            _ => return None,
        };
        Self::find(cx, &plugin, node)
    }

    /// Lowest on the node where it is nearest to working, and does not.
    pub fn distance(&self) -> u8 {
        match self.state {
            State::NotReady(..) | State::NoPod => 0,
            State::Ready(_) => 2,
            State::NotSelected(_) => 3,
            _ => 1,
        }
    }

    /// The same for every victim, and for the supplier's own finding where one change fixes both.
    pub fn cause(&self) -> (String, Option<Text>) {
        let cause = match &self.state {
            State::Tainted(taints) => format!("coverage {} {}", taints::cause(taints), self.key),
            State::NotSelected(_) => format!("not selected {}", self.key),
            _ => format!("not working {}", self.key),
        };
        (cause, self.finding.as_ref().map(|finding| finding.cause.clone()))
    }

    pub fn say(&self, wording: &Wording) -> String {
        self.say_of("supply it", wording)
    }

    /// `duty` follows `DaemonSet/x should`.
    pub fn say_of(&self, duty: &str, wording: &Wording) -> String {
        let why = match &self.state {
            State::Tainted(taints) => {
                format!("does not tolerate the {} {}", words::agree(taints.len(), "taint", "taints"), words::all(taints))
            }
            State::NotSelected(unmet) if unmet.is_empty() => "its node affinity excludes the node".to_owned(),
            State::NotSelected(unmet) => format!("runs only on nodes with {}", words::some(unmet)),
            State::NoPod => "has no pod there".to_owned(),
            State::NotReady(pod, state) => format!("its pod {} there is {}", wording.volatile(&pod.name), wording.volatile(state)),
            State::Ready(pod) => format!("that has not worked, although its pod {} there is Ready", wording.volatile(&pod.name)),
            State::InstallJob { is_for_node: true } => "has not installed it there".to_owned(),
            State::InstallJob { is_for_node: false } => {
                "in Job mode it installs only at helm install and helm upgrade, so a node that was added later gets nothing".to_owned()
            }
            State::Operand => "has not installed it there".to_owned(),
        };
        let finding = self.finding.as_ref().filter(|it| {
            !matches!(self.state, State::Tainted(_) | State::Ready(_)) && KEEPS_PODS_AWAY.contains(&it.code)
        });
        let deeper =
            finding.map(|it| format!(" Its own finding: {}", wording.volatile(&it.summary))).unwrap_or_default();
        format!("{} should {duty}, but {why}.{deeper}", self.key)
    }

    /// Changes to the supplier, each tested on the supplier's own pods.
    pub fn fixes(&self, cx: &RuleContext) -> Vec<Fix> {
        let of_finding = self.finding.iter().flat_map(|finding| finding.fixes.iter().cloned());
        let mut fixes = match &self.state {
            State::Tainted(taints) => self.tolerating(cx, taints),
            State::NotSelected(unmet) if self.finding.is_none() => self.selecting(cx, unmet),
            _ => of_finding.collect(),
        };
        fixes.iter_mut().for_each(|fix| fix.summary = format!("For {}: {}", self.key, fix.summary));
        fixes
    }

    fn tolerating(&self, cx: &RuleContext, taints: &[Taint]) -> Vec<Fix> {
        // An agent has to run before the node is ready, since it is what makes it ready.
        let is_for_agents = |taint: &Taint| {
            taint.is_for_startup() || taint.key.ends_with("/not-ready") || taint.key.ends_with("/network-unavailable")
        };
        if taints.iter().any(|taint| taint.is_transient() && !is_for_agents(taint)) {
            return Vec::new();
        }
        let owner = cx.cluster().controller(&self.key).and_then(|it| it.meta.owner.as_ref());
        let owner = owner
            .map(|it| Key { namespace: Text::default(), ..it.clone() })
            .filter(|it| cx.cluster().get(it).is_some());
        cx.fixes_of(owner.as_ref().unwrap_or(&self.key), format!("tolerate {}", words::all(taints)), |cx, spec| {
            vec![Draft::new(cx, spec).tolerate(taints).offer_if(|_, eligible| !eligible.is_subset(&spec.eligible))]
        })
    }

    fn selecting(&self, cx: &RuleContext, unmet: &[Requirement]) -> Vec<Fix> {
        cx.fixes_of(&self.key, format!("select {}", self.node), |cx, spec| {
            let node = cx.nodes().named([&self.node]);
            let labelled = match unmet {
                [wanted] => wanted.values.first().and_then(|value| relabel(cx, spec, &node, &wanted.key, value)),
                _ => None,
            };
            let dropped = Draft::new(cx, spec).drop_where(|wanted| unmet.contains(wanted));
            vec![labelled.map(|it| it.fix), dropped.offer_if(|_, eligible| node.is_subset(eligible))]
        })
    }

    pub fn next_step(&self, cx: &RuleContext, plugin: &Plugin) -> String {
        let kubectl = Kubectl::of(cx);
        let run = |line: Option<String>| line.map(|line| format!(" with `{line}`")).unwrap_or_default();
        let logs = |pod: &Key| run(logs_command(cx, pod));
        match &self.state {
            State::Ready(pod) if matches!(plugin, Plugin::Handler(_)) => format!(
                "check that the installer wrote the configuration file that this node's container runtime reads (k3s, RKE2, k0s and MicroK8s have their own), and that the runtime was restarted. Read its log{}.",
                logs(pod)
            ),
            State::Ready(pod) | State::NotReady(pod, _) => format!("read the log of pod {}{}.", pod.name, logs(pod)),
            State::NotSelected(_) => {
                format!("extend {} to this node, or run another copy of it that selects the node.", self.key)
            }
            State::InstallJob { is_for_node: false } => {
                "run helm upgrade on the kata-deploy release, which installs on the new nodes.".to_owned()
            }
            _ => {
                format!("see why {} is not working there{}.", self.key, run(kubectl.on(&self.key, &["describe"], &[])))
            }
        }
    }
}

pub fn logs_command(cx: &RuleContext, pod: &Key) -> Option<String> {
    Kubectl::of(cx).line(&pod.namespace, &["logs", &format!("pod/{}", pod.name), "--all-containers"])
}

fn tokens(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '-', '/', '_']).filter(|word| word.len() > 1 && !COMMON_WORDS.contains(word))
}

/// 0 if this DaemonSet does not supply the plugin. Otherwise, the higher the likelier.
fn likelihood(cx: &RuleContext, plugin: &Plugin, key: &Key, controller: &Controller) -> usize {
    let (name, paths) = (key.name.as_str(), &controller.template.needs.plugin_paths);
    let shared_words = |other: &str| {
        tokens(other).filter(|word| tokens(name).chain(tokens(&key.namespace)).any(|own| own.starts_with(word))).count()
    };
    let is_dra = tokens(name).any(|word| word == "dra")
        || paths.contains(&PluginPath::Cdi) && paths.contains(&PluginPath::Registry);
    let folders = || paths.iter().filter_map(|path| if let PluginPath::Driver(it) = path { Some(it) } else { None });
    let for_driver = |driver: &Text, is_of_its_kind: bool| match () {
        _ if folders().any(|folder| folder == driver) => 10,
        // A folder that is named like a driver belongs to that driver.
        _ if !is_of_its_kind || folders().any(|folder| folder.matches('.').count() >= 2) => 0,
        _ => {
            1 + shared_words(driver)
                + folders().flat_map(|it| tokens(it)).filter(|it| tokens(driver).any(|word| word == *it)).count()
        }
    };
    match plugin {
        _ if UNRELATED_AGENTS.iter().any(|word| name.contains(word)) => 0,
        Plugin::Runtime => 0,
        Plugin::Network => usize::from(
            paths.contains(&PluginPath::CniConfig) || NETWORK_AGENTS.iter().any(|agent| name.contains(agent)),
        ),
        Plugin::Csi(driver) => {
            let likelihood =
                for_driver(driver, !is_dra && (paths.contains(&PluginPath::Registry) || name.contains("csi")));
            let registers_others =
                || ready_nodes(cx, key).any(|node| super::plugin::lacks_csi_driver(cx, node, driver));
            if likelihood == 1 && registers_others() { 0 } else { likelihood }
        }
        Plugin::Dra(driver) => for_driver(driver, is_dra),
        Plugin::Device(resource) if paths.contains(&PluginPath::DevicePlugins) || name.contains("device-plugin") => {
            let offers = |node: &Arc<Node>, name: &Text| node.allocatable.get(name).is_some_and(|amount| *amount > 0);
            let offers_it = ready_nodes(cx, key).any(|node| offers(node, resource));
            let offers_others = || {
                ready_nodes(cx, key)
                    .any(|node| node.allocatable.keys().any(|it| quantity::is_extended(it) && offers(node, it)))
            };
            match shared_words(resource) {
                0 if !offers_it && offers_others() => 0,
                shared => {
                    1 + shared
                        + usize::from(offers_it)
                        + usize::from(
                            name.contains("device-plugin") && !name.contains("sandbox") && !name.contains("mps"),
                        )
                }
            }
        }
        Plugin::Device(_) => 0,
        Plugin::Handler(handler) => {
            let edits_runtime = usize::from(paths.contains(&PluginPath::RuntimeConfig));
            match (handler.contains("kata"), KATA_INSTALLERS.iter().any(|it| name.starts_with(it))) {
                (true, true) => 10 + shared_words(handler),
                (false, true) => 0,
                _ if name.contains("nvidia") => {
                    2 * usize::from(handler.starts_with("nvidia") && name.contains("toolkit"))
                }
                _ if handler == "runsc" && name.contains("gvisor") => 2 + edits_runtime,
                _ => 2 * shared_words(handler) + edits_runtime,
            }
        }
    }
}

fn ready_nodes<'a>(cx: &RuleContext<'a>, daemon_set: &Key) -> impl Iterator<Item = &'a Arc<Node>> {
    let pods = cx.cluster().pods_owned_by(daemon_set).iter().filter(|pod| pod.ready).take(MAX_SAMPLED_PODS);
    pods.filter_map(|pod| cx.node(pod.node.as_ref()?))
}

fn state_on(cx: &RuleContext, key: &Key, controller: &Controller, node: &Node) -> State {
    let bound = cx.cluster().pods_on(&node.name).iter().filter(|pod| pod.owner.as_ref() == Some(key));
    if let Some(pod) = bound.max_by_key(|pod| pod.ready) {
        return state_of(pod);
    }
    let own = &*controller.template.constraints;
    if !own.selects(&node.name, &node.labels) {
        let is_unmet = |wanted: &Requirement| !wanted.matches(&node.labels);
        let of_terms = own
            .affinity
            .iter()
            .flatten()
            .map(|term| Vec::from_iter(term.match_expressions.iter().filter(|it| is_unmet(it)).cloned()));
        let closest_term = of_terms.min_by_key(Vec::len).unwrap_or_default();
        return State::NotSelected(
            Requirement::each_of(&own.node_selector).filter(is_unmet).chain(closest_term).collect(),
        );
    }
    let blockers = Profile { own: own.clone(), mode: Mode::PerNode, ..Profile::default() }.blockers(node);
    if !blockers.is_empty() {
        return State::Tainted(blockers);
    }
    let pending = cx.cluster().pods_owned_by(key).iter().find(|pod| pod.intended_node() == Some(&node.name));
    pending.map_or(State::NoPod, |pod| state_of(pod))
}

fn state_of(pod: &Pod) -> State {
    let state = match &pod.trouble {
        Some(trouble) => format!("failing with {}", trouble.reason).into(),
        None if pod.terminating => "Terminating".into(),
        None if pod.ready => return State::Ready(pod.key.clone()),
        None if pod.running => "not Ready".into(),
        None => "Pending".into(),
    };
    State::NotReady(pod.key.clone(), state)
}

fn other_kata_installer(cx: &RuleContext, plugin: &Plugin, node: &Node) -> Option<(Key, State)> {
    if !matches!(plugin, Plugin::Handler(handler) if handler.contains("kata")) {
        return None;
    }
    let cluster = cx.cluster();
    let is_installer =
        |key: &&Key| KATA_INSTALLERS.iter().any(|it| key.name.starts_with(it)) && key.name.contains("install");
    let jobs = cluster.of_kind(Kind::Job).map(|(key, _)| key).filter(is_installer).filter_map(|key| {
        let job = cluster.controller(key)?;
        let own = &job.template.constraints;
        let is_pinned = own.requirements().any(|it| it.key == label::HOSTNAME) && own.selects(&node.name, &node.labels);
        let is_for_node = own.node_name.as_ref() == Some(&node.name) || is_pinned;
        let pod = cluster
            .pods_owned_by(key)
            .first()
            .filter(|it| is_for_node && !it.ready && job.activity == Activity::Active);
        Some((is_for_node, key.clone(), pod.map_or(State::InstallJob { is_for_node }, |pod| state_of(pod))))
    });
    let job = jobs.max_by_key(|(is_for_node, key, _)| (*is_for_node, key.name.ends_with("dispatcher")));
    job.map(|(_, key, state)| (key, state)).or_else(|| {
        let operand = ["CcRuntime", "KataConfig"].into_iter().find_map(|kind| cluster.of_kind(kind).next())?;
        Some((operand.0.clone(), State::Operand))
    })
}

fn own_finding(cx: &RuleContext, key: &Key, state: &State) -> Option<Finding> {
    let explains = |finding: &&Finding| match (state, finding.code) {
        (State::Tainted(taints), Code::CoverageGap | Code::TaintNotTolerated) => {
            finding.severity > Severity::Info && taints.iter().any(|taint| finding.keys.contains(&taint.key))
        }
        (State::NotSelected(_), Code::NoMatchingNode | Code::PartialMatch) => finding.severity > Severity::Info,
        (State::Tainted(_) | State::NotSelected(_), _) => false,
        (_, Code::OperandFailed | Code::OperandStalled) => true,
        (State::NotReady(pod, _), _) => finding.names_pod(&pod.name),
        (State::NoPod | State::Operand, code) => finding.severity == Severity::Error && KEEPS_PODS_AWAY.contains(&code),
        _ => false,
    };
    cx.findings_of(key).iter().find(explains).cloned()
}
