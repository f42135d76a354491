//! Which runtime handler, CSI driver, network plugin or device driver a pod's node lacks.

use std::fmt;
use std::sync::Arc;

use jiff::SignedDuration;

use crate::engine::findings::RuleContext;
use crate::engine::model::{CsiNode, Event, EventReason, Node, Pod, Text, provider};

/// A kubelet retries within seconds. One failure that is not repeated for this long may have been overcome, since an
/// older kubelet reports no sandbox while it pulls an image.
const REPEATED_AFTER: SignedDuration = SignedDuration::from_secs(20);

/// How the container runtimes say that the network plugin failed.
const NETWORK_PHRASES: &[&str] =
    &["setup network", "set up sandbox container", "network sandbox", "network plugin", "plugin type=", "cni"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plugin {
    Network,
    Csi(Text),
    Dra(Text),
    /// The device plugin of an extended resource.
    Device(Text),
    Handler(Text),
    /// The container runtime itself, which no DaemonSet supplies.
    Runtime,
}

impl fmt::Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network => f.write_str("the network plugin (CNI)"),
            Self::Csi(driver) => write!(f, "CSI driver {driver}"),
            Self::Dra(driver) => write!(f, "DRA driver {driver}"),
            Self::Device(resource) => write!(f, "the device plugin for {resource}"),
            Self::Handler(handler) => write!(f, "runtime handler {handler}"),
            Self::Runtime => f.write_str("the container runtime"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct MissingPlugin {
    pub plugin: Plugin,
    /// The node has it, and it fails.
    pub is_broken: bool,
    pub event: Option<Arc<Event>>,
}

/// The kubelet's Events on why it cannot start this pod, without those about an earlier pod of the same name.
pub fn start_events<'a>(cx: &RuleContext<'a>, pod: &Pod) -> impl Iterator<Item = &'a Arc<Event>> + use<'a> {
    use EventReason::{FailedAttach, FailedMount, FailedPrepareDevices, FailedSandbox, NetworkNotReady};
    let since = pod.since;
    cx.cluster().events_about(&pod.key).filter(move |event| {
        matches!(event.reason, FailedSandbox | FailedMount | FailedAttach | NetworkNotReady | FailedPrepareDevices)
            && (event.last.is_none() || event.last >= since)
    })
}

/// For a pod that is bound to this node and has no sandbox. A kubelet checks the network, volumes, devices and the
/// sandbox in that order, so its latest Event tells how far the pod has come.
pub fn lack(cx: &RuleContext, pod: &Pod, node: &Node) -> Option<MissingPlugin> {
    let mut events: Vec<&Arc<Event>> = start_events(cx, pod).collect();
    // This summary follows the Event that has the cause.
    events.retain(|event| !event.message.starts_with("Unable to attach or mount volumes"));
    events.sort_by_key(|event| event.last);
    let told = events.last().and_then(|event| told_by(cx, pod, event, events.len()));
    let shown = shown_by_node(cx, pod, node);
    match (shown, told) {
        (Some(plugin), told) => {
            let event = told.filter(|it| it.plugin == plugin).and_then(|it| it.event);
            Some(MissingPlugin { plugin, is_broken: false, event })
        }
        // The node is Ready again, and the kubelet is about to retry.
        (None, Some(MissingPlugin { plugin: Plugin::Network, is_broken: false, .. })) if node.ready => None,
        (None, told) => told,
    }
}

fn shown_by_node(cx: &RuleContext, pod: &Pod, node: &Node) -> Option<Plugin> {
    if node.lacks_network_plugin && !pod.template.constraints.host_network {
        return Some(Plugin::Network);
    }
    // What a NotReady node last reported may be out of date, and it starts no pod anyway.
    if !node.ready {
        return None;
    }
    let unregistered = csi_drivers(cx, pod).find(|driver| lacks_csi_driver(cx, node, driver));
    let is_unlisted = |handler: &Text| !node.runtime_handlers.is_empty() && !node.runtime_handlers.contains(handler);
    unregistered.map(Plugin::Csi).or_else(|| handler(cx, pod).filter(is_unlisted).map(Plugin::Handler))
}

pub fn lacks_csi_driver(cx: &RuleContext, node: &Node, driver: &Text) -> bool {
    cx.cluster().find::<CsiNode>("", &node.name).is_some_and(|it| !it.drivers.contains(driver))
}

pub fn csi_drivers(cx: &RuleContext, pod: &Pod) -> impl Iterator<Item = Text> {
    let (cluster, needs) = (cx.cluster(), &pod.template.needs);
    let volumes =
        needs.claims.iter().filter_map(|it| cluster.volume(cluster.claim(&pod.key.namespace, it)?.volume.as_ref()?));
    let drivers = volumes.filter_map(|volume| volume.driver.clone());
    let drivers = drivers.map(|driver| provider::migration(&driver).map_or(driver, |it| it.driver.into()));
    drivers.chain(needs.csi_drivers.iter().cloned())
}

pub fn handler(cx: &RuleContext, pod: &Pod) -> Option<Text> {
    cx.cluster().runtime_class(pod.template.constraints.runtime_class.as_ref()?)?.handler.non_empty()
}

fn told_by(cx: &RuleContext, pod: &Pod, event: &Arc<Event>, event_count: usize) -> Option<MissingPlugin> {
    let (after, before) = (|phrase| event.word_after(phrase), |phrase| event.word_before(phrase));
    let missing = match event.reason {
        EventReason::NetworkNotReady => Some(Plugin::Network),
        EventReason::FailedMount => before(" not found in the list of registered CSI drivers").map(Plugin::Csi),
        EventReason::FailedAttach => after("does not contain driver ").map(Plugin::Csi),
        EventReason::FailedPrepareDevices => {
            before(" is not registered").or_else(|| before(" not found in the list of registered DRA")).map(Plugin::Dra)
        }
        _ => event.unknown_handler().map(Plugin::Handler),
    };
    if let Some(plugin) = missing {
        return Some(MissingPlugin { plugin, is_broken: false, event: Some(event.clone()) });
    }
    let is_repeated = event_count > 1
        || event.last.zip(pod.since).is_none_or(|(last, bound)| last.duration_since(bound) >= REPEATED_AFTER);
    let lower = event.message.to_lowercase();
    let plugin = match event.reason {
        EventReason::FailedSandbox if NETWORK_PHRASES.iter().any(|phrase| lower.contains(phrase)) => Plugin::Network,
        EventReason::FailedSandbox => {
            handler(cx, pod).filter(|_| !lower.contains("sandbox image")).map_or(Plugin::Runtime, Plugin::Handler)
        }
        // The driver is still registered, and nothing listens on its socket.
        EventReason::FailedMount if lower.contains("csi.sock") => Plugin::Csi(csi_drivers(cx, pod).next()?),
        _ => return None,
    };
    is_repeated.then(|| MissingPlugin { plugin, is_broken: true, event: Some(event.clone()) })
}
