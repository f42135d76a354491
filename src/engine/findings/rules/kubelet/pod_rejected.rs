//! `pod-rejected`: a kubelet keeps rejecting a workload's pods, and something keeps sending them there.

use crate::engine::findings::diagnosis::plugin::Plugin;
use crate::engine::findings::diagnosis::rejection::Rejections;
use crate::engine::findings::diagnosis::supplier::Supplier;
use crate::engine::findings::fixes::{self, Draft, Kubectl};
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Key, Node, Operator, Requirement, Taint, Text, Toleration, label, quantity, words};

/// At the first look, this many rejections show a loop however recent they are.
const LOOP_REJECTIONS: usize = 5;

#[derive(Debug)]
struct Rejected {
    rejections: Rejections,
    nodes: Nodes,
    sender: Sender,
    /// The plugin of the device that could not be allocated.
    supplier: Option<Supplier>,
}

/// What sends each replacement back to the node.
#[derive(Debug)]
enum Sender {
    NodeName(Text),
    DaemonSet,
    /// It lets the pod past a taint that marks the node as unfit.
    Toleration(Toleration, Option<Taint>),
    /// The node still advertises this much of a device.
    Device(Text, i64),
    OtherScheduler(Text),
    Scheduler,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let (all, Some(spec)) = (Rejections::of(cx), cx.subject.specs.first()) else { return Vec::new() };
    let is_overdue = |it: &Rejections| match cx.notice("rejected") {
        None if it.count >= LOOP_REJECTIONS || cx.has_lasted(it.first, cx.settings.grace_period) => true,
        since => cx.is_shortage_overdue() || since.is_some() && cx.has_lasted(since, cx.settings.grace_period),
    };
    all.into_iter().filter(is_overdue).map(|rejections| fault(cx, spec, rejections)).collect()
}

fn fault(cx: &RuleContext, spec: &Spec, rejections: Rejections) -> Fault {
    let mut set = cx.nodes().named(&rejections.nodes);
    if set.is_empty() && (cx.subject.is_daemon_set() || spec.eligible.len() == 1) {
        set = cx.nodes().outside(&cx.occupied()).and(&spec.eligible);
    }
    let node = cx.nodes().members(&set).next();
    let (reason, sender) = (&rejections.reason, sender(cx, spec, &rejections, node.map(|it| &**it)));
    let device = device(spec, &rejections).zip(node);
    let supplier = device.and_then(|(device, node)| Supplier::find(cx, &Plugin::Device(device.clone()), node));
    let cause = match (&sender, node) {
        (Sender::Device(device, _), Some(node)) if set.len() == 1 => format!("rejected {device} {}", node.name),
        _ => format!("rejected {reason} {}", cx.subject.key),
    };
    let keys = reason.starts_with("PodOS").then(|| label::OS.into());
    let (pods, since) = (rejections.next_pods.clone(), rejections.first);
    let shared_fixes = supplier.as_ref().map(|it| it.fixes(cx)).unwrap_or_default();
    let evidence = Rejected { nodes: Nodes::of(cx.nodes(), &set), rejections, sender, supplier };
    Fault { shared_fixes, ..Fault::new(Code::PodRejected, cause, evidence) }.for_pods(&pods).about(keys).since(since)
}

fn device<'s>(spec: &'s Spec, rejections: &Rejections) -> Option<&'s Text> {
    let requests = spec.template.iter().flat_map(|template| template.needs.requests.keys());
    let devices =
        requests.filter(|name| quantity::is_extended(name) && rejections.reason == "UnexpectedAdmissionError");
    devices.max_by_key(|name| rejections.message.contains(name.as_str()))
}

fn sender(cx: &RuleContext, spec: &Spec, rejections: &Rejections, node: Option<&Node>) -> Sender {
    // A Deployment's rejected pods may be those of an earlier ReplicaSet.
    let named = cx
        .subject
        .controllers()
        .filter(|(_, it)| it.wanted > 0)
        .filter_map(|(_, it)| it.template.constraints.node_name.as_ref());
    if let Some(name) = named.into_iter().find(|name| rejections.nodes.is_empty() || rejections.nodes.contains(*name)) {
        return Sender::NodeName(name.clone());
    }
    if !spec.is_scheduled() {
        return Sender::DaemonSet;
    }
    if ["Evicted", "NodeShutdown"].contains(&rejections.reason.as_str()) {
        let taints = node.into_iter().flat_map(|it| it.taints.iter().cloned().chain(it.cordoned.then(Taint::cordon)));
        let tolerations = &spec.written.profile.own.tolerations;
        let passed = taints.filter(Taint::is_transient).find_map(|taint| {
            Some(Sender::Toleration(tolerations.iter().find(|it| it.tolerates(&taint))?.clone(), Some(taint)))
        });
        let wildcard = || Some(Sender::Toleration(tolerations.iter().find(|it| it.is_wildcard())?.clone(), None));
        if let Some(sender) = passed.or_else(wildcard) {
            return sender;
        }
    }
    let advertised = device(spec, rejections).and_then(|name| Some((name, *node?.allocatable.get(name)?)));
    match (advertised, spec.template.as_ref().and_then(|it| it.needs.scheduler.clone())) {
        (Some((name, amount @ 1..)), _) => Sender::Device(name.clone(), amount),
        (_, Some(name)) => Sender::OtherScheduler(name),
        _ => Sender::Scheduler,
    }
}

/// What the scheduler misses about a reason, and what a person can change.
fn about_reason(reason: &str) -> (&'static str, &'static str) {
    match reason {
        _ if reason.starts_with("OutOf") => (
            "counts more free resources there than the kubelet does",
            "free that resource on the node or lower the request. A static pod with no mirror pod, or a second scheduler, can hold resources that the scheduler does not count.",
        ),
        "SysctlForbidden" => (
            "does not check sysctls",
            "remove the sysctl from the pod's securityContext, or add it to the kubelet's allowedUnsafeSysctls and select the nodes that allow it.",
        ),
        "TopologyAffinityError" => (
            "does not check NUMA topology",
            "request no more than one NUMA node has, or relax the kubelet's topologyManagerPolicy.",
        ),
        "SMTAlignmentError" => (
            "does not check the CPU manager's full-pcpus-only option",
            "request a number of CPUs that is a multiple of the threads per core, usually 2.",
        ),
        "PodOSNotSupported" | "PodOSSelectorNodeLabelDoesNotMatch" => (
            "does not check which OS a pod is for",
            "select the OS with the kubernetes.io/os node label, and make spec.os and the pod's labels agree with it.",
        ),
        "AppArmor" => ("does not check AppArmor", "enable AppArmor on the node, or remove the profile from the pod."),
        "UnexpectedAdmissionError" => (
            "cannot see that the allocation fails",
            "read the logs of the kubelet and of the device plugin on that node, and restart the plugin.",
        ),
        "Evicted" => (
            "does not see the node's condition as a taint that stops the pod",
            "relieve the pressure on the node: free disk space, memory or process IDs, as the condition says.",
        ),
        "NodeShutdown" => (
            "still sees the node as usable",
            "let the node finish shutting down, or restart its kubelet if the shutdown was cancelled.",
        ),
        "VolumeAttachmentLimitExceeded" => (
            "counts more free attachment slots than the node has",
            "correct the volume limit that the CSI driver reports in the CSINode, or move volumes off the node.",
        ),
        "NodePorts" => {
            ("does not see the pod that holds the host port", "free the host port on the node, or use another port.")
        }
        "NodeAffinity" | "NodeName" | "TaintToleration" | "InvalidNodeInfo" => (
            "sees other labels or taints on the node than the kubelet does",
            "make the node's labels and taints suit the pod. If they already do, restart the kubelet so that it reads its Node again.",
        ),
        _ if reason.ends_with("Supported") || reason.ends_with("Unsupported") || reason.ends_with("Forbidden") => (
            "does not check which features a kubelet supports",
            "upgrade the node's kubelet and container runtime, or remove the field that they do not support.",
        ),
        _ => ("cannot see why the kubelet refuses", "read the kubelet's log on that node."),
    }
}

impl Rejected {
    fn sender(&self, wording: &Wording) -> String {
        match &self.sender {
            Sender::NodeName(name) => {
                format!(
                    "Its template sets nodeName: {}, which bypasses the scheduler and sends every replacement there",
                    wording.node(name)
                )
            }
            Sender::DaemonSet => "The DaemonSet recreates its pod on the same node each time".to_owned(),
            Sender::Toleration(toleration, taint) => {
                let which = if toleration.is_wildcard() {
                    "wildcard toleration (operator: Exists, with no key)".to_owned()
                } else {
                    format!("toleration {toleration}")
                };
                let taint = taint
                    .as_ref()
                    .map_or("the taints that mark a node as unfit".to_owned(), |it| format!("the taint {it}"));
                format!("Its {which} lets the scheduler ignore {taint}, and send replacements there")
            }
            Sender::Device(name, amount) => {
                format!(
                    "The node still advertises {} {name} as allocatable, so the scheduler keeps choosing it",
                    wording.volatile(amount)
                )
            }
            Sender::OtherScheduler(name) => format!("Scheduler {name} keeps binding replacements there"),
            Sender::Scheduler => {
                format!("The scheduler {}, so it keeps choosing the node", about_reason(&self.rejections.reason).0)
            }
        }
    }
}

impl Evidence for Rejected {
    fn say(&self, wording: &Wording) -> String {
        let kubelet = match self.nodes.len() {
            0 => "A kubelet keeps".to_owned(),
            count => format!(
                "The {} of {} {}",
                words::agree(count, "kubelet", "kubelets"),
                wording.named(&self.nodes),
                words::agree(count, "keeps", "keep")
            ),
        };
        let (reason, message) = (&self.rejections.reason, wording.quote(&self.rejections.message));
        let supplier = self.supplier.as_ref().map(|it| format!(" {}", it.say(wording))).unwrap_or_default();
        format!("{kubelet} rejecting its pods with {reason}: {message}. {}.{supplier}", self.sender(wording))
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![
            ("Reason", self.rejections.reason.to_string()),
            ("Rejected on", if self.nodes.len() == 0 { String::new() } else { wording.counted(&self.nodes) }),
            ("Rejections seen", self.rejections.count.to_string()),
        ]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let (draft, rejecting) = (Draft::new(cx, spec), &self.nodes.set);
        let reason = self.rejections.reason.as_str();
        let elsewhere = |draft: Draft| draft.offer_if(|_, eligible| !eligible.intersects(rejecting));
        // Other reasons may hold on every node, so another node counts only once it has run one of these pods.
        let is_of_one_node = ["Evicted", "NodeShutdown", "VolumeAttachmentLimitExceeded", "InvalidNodeInfo"]
            .contains(&reason)
            || matches!(self.sender, Sender::Device(..))
            || cx.subject.live_pods().any(|pod| pod.running);
        let is_filtered =
            reason.starts_with("OutOf") || ["NodeAffinity", "NodePorts", "TaintToleration"].contains(&reason);
        let hosts: Vec<Text> =
            cx.nodes().members(rejecting).filter_map(|it| it.labels.get(label::HOSTNAME).cloned()).collect();
        let avoid = Requirement { key: label::HOSTNAME.into(), operator: Operator::NotIn, values: hosts };
        let os = spec.profile.own.os.as_ref().or_else(|| spec.template.as_ref()?.labels.get(label::OS));
        let fix = match (&self.sender, os) {
            (Sender::NodeName(_), _) if is_filtered || reason == "Evicted" => {
                let lacking = reason.strip_prefix("OutOf").filter(|name| ["cpu", "memory"].contains(name));
                fixes::without_node_name(cx, spec)
                    .or_else(|| fixes::lower_request(cx, spec, &Text::from(lacking?), i64::MAX))
            }
            (Sender::NodeName(_), _) => None,
            (Sender::Toleration(toleration, _), _) if toleration.is_wildcard() => {
                elsewhere(draft.without_wildcard().tolerating_what_it_must())
            }
            (Sender::Toleration(toleration, _), _) => {
                elsewhere(draft.edit(format!("remove the toleration {toleration}"), |own| {
                    own.tolerations.retain(|it| it != toleration)
                }))
            }
            (_, Some(os)) if reason.starts_with("PodOS") => {
                elsewhere(draft.pin(label::OS, os).tolerating_what_it_must())
            }
            (Sender::DaemonSet, _) => None,
            _ if is_of_one_node && !avoid.values.is_empty() => {
                let stopgap = elsewhere(draft.require(&avoid));
                return vec![stopgap, self.next_step(cx, &Wording::READER).as_deref().map(Fix::next_step)];
            }
            _ => None,
        };
        vec![fix]
    }

    fn next_step(&self, cx: &RuleContext, _: &Wording) -> Option<String> {
        let node = cx.nodes().names(&self.nodes.set).next();
        let describe = node.and_then(|name| Kubectl::of(cx).on(&Key::node(name), &["describe"], &[]));
        let describe = describe.map(|line| format!(" `{line}` shows the node's state.")).unwrap_or_default();
        Some(format!("{}{describe}", about_reason(&self.rejections.reason).1))
    }
}

/// Only then does a rejection say all that there is to say about a selector or a taint.
pub fn is_for_constraints(rejection: &Fault, _: &Fault) -> bool {
    let reasons = ["NodeAffinity", "TaintToleration", "PodOS"];
    rejection.severity == crate::engine::model::Severity::Error
        && reasons.iter().any(|reason| rejection.cause.starts_with(&format!("rejected {reason}")))
}
