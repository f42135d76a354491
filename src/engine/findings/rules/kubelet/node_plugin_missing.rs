//! `node-plugin-missing`: a pod cannot start, because its node lacks a runtime handler, a CSI driver, the network plugin
//! or a device driver. It is told on the victim, with the supplier's cause and fixes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::findings::diagnosis::autoscaler::ScaleUp;
use crate::engine::findings::diagnosis::obstacle::Obstacles;
use crate::engine::findings::diagnosis::pending::waiting_shapes;
use crate::engine::findings::diagnosis::plugin::{MissingPlugin, Plugin, csi_drivers, lack, lacks_csi_driver};
use crate::engine::findings::diagnosis::supplier::{State, Supplier};
use crate::engine::findings::diagnosis::taints::{Blocked, open_nodes};
use crate::engine::findings::{Evidence, Fault, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{
    Code, DeviceClass, DeviceNeed, Kind, Node, Pod, ResourceClaim, ResourceSlice, Severity, Text, quantity, words,
};
use crate::engine::placement::filters::node_resources::is_from_devices;
use crate::engine::placement::{NodeSet, Rule};

/// Nodes on which the supplier is looked into, for one plugin of one workload. Any others join the last group.
const MAX_NODES: usize = 50;

/// The PCI vendor ids that node-feature-discovery puts in its labels.
const PCI_VENDORS: &[(&str, &str)] = &[("nvidia.com", "10de"), ("amd.com", "1002"), ("habana.ai", "1da3")];

#[derive(Debug)]
struct Missing {
    lack: MissingPlugin,
    /// Never empty. They are all bound, or all Pending.
    pods: Vec<Arc<Pod>>,
    nodes: Nodes,
    supplier: Option<Supplier>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let shapes = if cx.subject.is_daemon_set() { Vec::new() } else { waiting_shapes(cx) };
    let pending = shapes.iter().filter_map(|(spec, pods)| of_pending_pods(cx, spec, pods));
    of_bound_pods(cx).into_iter().chain(pending).map(|missing| fault(cx, missing)).collect()
}

fn cause(plugin: &Plugin, supplier: Option<&Supplier>) -> (String, Option<Text>) {
    supplier.map_or_else(|| (format!("plugin {plugin}"), None), Supplier::cause)
}

fn fault(cx: &RuleContext, missing: Missing) -> Fault {
    let (cause, shared_cause) = cause(&missing.lack.plugin, missing.supplier.as_ref());
    let shared_fixes = missing.supplier.as_ref().map(|supplier| supplier.fixes(cx)).unwrap_or_default();
    let keys: Vec<Text> = match missing.supplier.as_ref().map(|supplier| &supplier.state) {
        Some(State::Tainted(taints)) => taints.iter().map(|taint| taint.key.clone()).collect(),
        Some(State::NotSelected(unmet)) => unmet.iter().map(|wanted| wanted.key.clone()).collect(),
        _ => Vec::new(),
    };
    let pods = missing.pods.clone();
    let fault = Fault { shared_cause, shared_fixes, ..Fault::new(Code::NodePluginMissing, cause, missing) };
    fault.for_pods(&pods).about(keys).since(pods.iter().filter_map(|pod| pod.since).min())
}

fn of_bound_pods(cx: &RuleContext) -> Vec<Missing> {
    type Pods = Vec<Arc<Pod>>;
    let mut victims: BTreeMap<Plugin, BTreeMap<&Text, (&Node, MissingPlugin, Pods)>> = BTreeMap::new();
    for pod in cx.subject.live_pods().filter(|pod| pod.lacks_sandbox() && pod.is_admitted() && cx.is_overdue(pod)) {
        let Some(node) = pod.node.as_ref().and_then(|name| cx.node(name)) else { continue };
        let Some(lack) = lack(cx, pod, node).filter(|_| !is_joining(cx, node)) else { continue };
        let on_node = victims.entry(lack.plugin.clone()).or_default().entry(&node.name);
        on_node.or_insert_with(|| (node, lack, Vec::new())).2.push(pod.clone());
    }
    let mut groups: BTreeMap<_, (MissingPlugin, Option<Supplier>, Pods)> = BTreeMap::new();
    for (plugin, by_node) in victims {
        let mut supplier = None;
        for (position, (node, lack, pods)) in by_node.into_values().enumerate() {
            if position < MAX_NODES {
                supplier = Supplier::find(cx, &plugin, node);
            }
            let group = groups.entry((plugin.clone(), cause(&plugin, supplier.as_ref())));
            group.or_insert_with(|| (lack, supplier.clone(), Vec::new())).2.extend(pods);
        }
    }
    let missing = |(lack, supplier, pods): (MissingPlugin, Option<Supplier>, Vec<Arc<Pod>>)| {
        let nodes = Nodes::of(cx.nodes(), &cx.nodes().named(pods.iter().filter_map(|pod| pod.node.as_ref())));
        Missing { lack, pods, nodes, supplier }
    };
    groups.into_values().map(missing).collect()
}

/// A new node's agents need some minutes, and a DaemonSet's pods arrive before they are done.
fn is_joining(cx: &RuleContext, node: &Node) -> bool {
    let since = node.writers.joining_since.filter(|_| cx.subject.is_daemon_set());
    since.is_some() && !cx.has_lasted(since, cx.settings.operands.stall_after)
}

/// The plugin without which the scheduler finds no node for these pods.
fn of_pending_pods(cx: &RuleContext, spec: &Spec, pods: &[&Arc<Pod>]) -> Option<Missing> {
    let pod = pods.iter().find(|pod| cx.is_overdue(pod))?;
    let (plugin, nodes) = match open_nodes(&spec.profile, cx.nodes()) {
        None => (Plugin::Network, without_network(cx, spec)?),
        Some(open) => without_dra_driver(cx, pod, &open).or_else(|| without_plugin(cx, spec, pod, &open))?,
    };
    if ScaleUp::of(cx, spec, pods).is_some_and(|scale_up| scale_up.severity() == Severity::Info) {
        return None;
    }
    let suppliers = cx.nodes().members(&nodes).take(MAX_NODES).filter_map(|node| Supplier::find(cx, &plugin, node));
    let supplier = suppliers.min_by_key(Supplier::distance);
    if let Plugin::Dra(_) = plugin {
        // Where ResourceSlices cannot be listed, only a driver that runs nowhere shows that there are none.
        let runs = cx.cluster().pods_owned_by(&supplier.as_ref()?.key).iter().any(|pod| pod.ready);
        (cx.cluster().is_listed(Kind::ResourceSlice) || !runs).then_some(())?;
    }
    let (lack, pods) =
        (MissingPlugin { plugin, is_broken: false, event: None }, pods.iter().copied().cloned().collect());
    Some(Missing { lack, pods, nodes: Nodes::of(cx.nodes(), &nodes), supplier })
}

/// The nodes that match, and are NotReady only for want of a network plugin.
fn without_network(cx: &RuleContext, spec: &Spec) -> Option<NodeSet> {
    let selected = cx.nodes().slotted(&spec.profile.selected(cx.nodes()));
    let unready = cx.nodes().set(selected.filter(|(_, node)| node.lacks_network_plugin).map(|(slot, _)| slot));
    let groups = Blocked::among(cx.nodes(), &spec.profile, &unready);
    groups.into_iter().find(|group| group.lasting().next().is_none()).map(|group| group.nodes.set)
}

fn without_dra_driver(cx: &RuleContext, pod: &Pod, open: &NodeSet) -> Option<(Plugin, NodeSet)> {
    let cluster = cx.cluster();
    let claims = pod.template.needs.devices.iter().filter_map(|need| match need {
        DeviceNeed::Claim(name) => cluster.find::<ResourceClaim>(&pod.key.namespace, name).filter(|it| !it.allocated),
        DeviceNeed::Template(_) => None,
    });
    // A request with alternatives may be met by another driver.
    let requests =
        claims.flat_map(|claim| &claim.spec.requests).filter(|alternatives| alternatives.len() == 1).flatten();
    let drivers = requests.filter_map(|request| driver_of(cluster.find::<DeviceClass>("", &request.class)?));
    let driver =
        drivers.into_iter().find(|driver| cluster.all::<ResourceSlice>(None).all(|(_, it)| it.driver != *driver))?;
    let likely = cx.nodes().filter(|node| has_hardware(node, &driver)).and(open);
    Some((Plugin::Dra(driver), if likely.is_empty() { open.clone() } else { likely }))
}

/// The driver that a class's selector names, as in `device.driver == "gpu.example.com"`.
fn driver_of(class: &DeviceClass) -> Option<Text> {
    class.selectors.iter().find_map(|expression| {
        let compared = expression.split_once("device.driver")?.1.trim_start().strip_prefix("==")?;
        compared.split(['"', '\'']).nth(1).map(Text::from)
    })
}

fn without_plugin(cx: &RuleContext, spec: &Spec, pod: &Pod, open: &NodeSet) -> Option<(Plugin, NodeSet)> {
    let needs = &pod.template.needs;
    if needs.claims.is_empty() && !needs.requests.keys().any(|name| quantity::is_extended(name)) {
        return None;
    }
    let obstacles = Obstacles::find(cx, &cx.fit(&pod.key, &spec.profile, &pod.template, &[]), open)?;
    let (plugin, nodes) = match obstacles.first() {
        Rule::Resource { name, .. } if quantity::is_extended(name) && !is_from_devices(cx.cluster(), name) => {
            (Plugin::Device(name.clone()), without_device_plugin(cx, name, open))
        }
        // A driver labels the nodes that it runs on with its own topology keys, which its volumes then require.
        Rule::Volume(reach) => {
            let mut keys = reach.affinity.iter().flatten().flat_map(|term| &term.match_expressions).map(|it| &it.key);
            let key = keys.find(|key| !key.contains("kubernetes.io/"))?;
            let driver = csi_drivers(cx, pod).next()?;
            let lacking =
                cx.nodes().filter(|node| !node.labels.contains_key(key) && lacks_csi_driver(cx, node, &driver));
            (Plugin::Csi(driver), Some(lacking.and(open)).filter(|lacking| lacking == open)?)
        }
        _ => return None,
    };
    (!nodes.is_empty()).then_some((plugin, nodes))
}

/// The eligible nodes that should offer this extended resource, and offer nothing of its vendor's.
fn without_device_plugin(cx: &RuleContext, resource: &Text, open: &NodeSet) -> NodeSet {
    let vendor = resource.split_inclusive('/').next().unwrap_or_default();
    let offers = |node: &Node| node.allocatable.iter().any(|(name, amount)| name.starts_with(vendor) && *amount > 0);
    let idle = cx.nodes().filter(|node| !offers(node)).and(open);
    let is_offered = idle != *open;
    // A resource that was once advertised stays listed, at 0.
    let equipped =
        cx.nodes().filter(|node| node.allocatable.contains_key(resource) || has_hardware(node, resource)).and(&idle);
    let plugin = Plugin::Device(resource.clone());
    let is_failing = |node: &Node| match Supplier::find(cx, &plugin, node).map(|supplier| supplier.state) {
        Some(State::NotSelected(_) | State::Ready(_)) | None => false,
        Some(_) => true,
    };
    if !equipped.is_empty() || is_offered {
        return equipped;
    }
    cx.nodes().named(cx.nodes().members(&idle).take(MAX_NODES).filter(|node| is_failing(node)).map(|node| &node.name))
}

/// Whether the node's labels or taints say that it has hardware of the vendor in this resource's or driver's name.
fn has_hardware(node: &Node, name: &str) -> bool {
    let domain = name.split('/').next().unwrap_or_default();
    let pci = PCI_VENDORS.iter().find(|(vendor, _)| domain.ends_with(vendor));
    let is_sign = |key: &str, value: &str| {
        let is_pci = |id| key.starts_with("feature.node.kubernetes.io/pci-") && key.contains(id);
        key.strip_suffix(".present").unwrap_or(key) == name
            || pci.is_some_and(|(vendor, id)| {
                is_pci(id)
                    || key.ends_with("accelerator") && vendor.split('.').next().is_some_and(|it| value.starts_with(it))
            })
    };
    node.labels.iter().any(|(key, value)| value != "false" && is_sign(key, value))
        || node.taints.iter().any(|taint| taint.key == name)
}

impl Missing {
    /// What is wrong on the nodes, given words for them.
    fn clause(&self, wording: &Wording, nodes: &str) -> String {
        let plugin = &self.lack.plugin;
        match (plugin, &self.lack.event) {
            (_, Some(event)) if self.lack.is_broken => {
                format!("{plugin} fails on {nodes}, with {}: {}", event.written_reason, wording.quote(&event.message))
            }
            (Plugin::Network, _) => format!("{plugin} is not ready on {nodes} (NetworkPluginNotReady)"),
            (Plugin::Device(resource), _) => {
                format!("no {resource} is allocatable on {nodes}, since its device plugin has registered none")
            }
            (Plugin::Dra(_), None) => format!("{plugin} has published no ResourceSlice for {nodes}"),
            (Plugin::Handler(_), _) => format!("{plugin} is not configured on {nodes} (FailedCreatePodSandBox)"),
            (Plugin::Csi(_), None) => format!("{plugin} is not registered on {nodes}, as the CSINode shows"),
            (_, event) => {
                let reason = event.as_ref().map(|it| wording.volatile(format!(" ({})", it.written_reason)));
                format!("{plugin} is not registered on {nodes}{}", reason.unwrap_or_default())
            }
        }
    }
}

impl Evidence for Missing {
    fn say(&self, wording: &Wording) -> String {
        let state = if self.pods[0].node.is_some() { "stuck in ContainerCreating" } else { "Pending" };
        let supplier = match (&self.supplier, &self.lack.plugin) {
            (Some(supplier), _) => format!(" {}", supplier.say(wording)),
            (None, _) if self.lack.is_broken => String::new(),
            (None, _) => " Bayplan found no DaemonSet that supplies it.".to_owned(),
        };
        format!(
            "{}: {}.{supplier}",
            wording.pods_are(&self.pods, state),
            self.clause(wording, &wording.named(&self.nodes))
        )
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![
            ("Needs", self.lack.plugin.to_string()),
            ("Not working on", wording.counted(&self.nodes)),
            ("Supplied by", self.supplier.as_ref().map(|it| it.key.to_string()).unwrap_or_default()),
            ("Event", self.lack.event.as_ref().map(|it| wording.quote(&it.message)).unwrap_or_default()),
        ]
    }

    fn next_step(&self, cx: &RuleContext, wording: &Wording) -> Option<String> {
        let (plugin, nodes) = (&self.lack.plugin, wording.named(&self.nodes));
        Some(match (&self.supplier, plugin) {
            (Some(supplier), _) => supplier.next_step(cx, plugin),
            (None, _) if self.lack.is_broken => {
                format!("read the logs of the kubelet and the container runtime on {nodes}.")
            }
            (None, Plugin::Handler(_)) => format!(
                "configure {plugin} on {nodes}, or set the RuntimeClass's scheduling.nodeSelector to the nodes that have it."
            ),
            (None, _) => format!(
                "install {plugin} on {nodes}, or keep the workload off {}.",
                words::agree(self.nodes.len(), "it", "them")
            ),
        })
    }
}
