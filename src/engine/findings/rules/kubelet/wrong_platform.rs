//! `wrong-platform`: a pod is on a node whose OS or architecture it cannot run on.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::findings::diagnosis::windows;
use crate::engine::findings::fixes::{Draft, replace_stuck};
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Node, Pod, Requirement, Text, TroubleKind, label, words};

/// The label that a pod cannot live with, and its node's value of it.
type Platform = (&'static str, Text);

#[derive(Debug)]
struct Misplaced {
    platform: Platform,
    sign: Sign,
    pods: Vec<Arc<Pod>>,
    nodes: Nodes,
    by_wildcard: bool,
}

#[derive(Debug)]
enum Sign {
    DeclaredFor(Text),
    ContainerReports(Text),
    NotStarted,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let mut clashes: BTreeMap<Platform, (Sign, Vec<_>)> = BTreeMap::new();
    let known = OnceCell::new();
    let is_for_windows =
        || *known.get_or_init(|| cx.subject.specs.iter().any(|spec| windows::is_for_windows(cx, spec)));
    for pod in cx.subject.live_pods().filter(|pod| !pod.ready) {
        let Some(node) = pod.node.as_ref().and_then(|name| cx.node(name)) else { continue };
        if let Some((platform, sign)) = clash(cx, pod, node, &is_for_windows) {
            clashes.entry(platform).or_insert_with(|| (sign, Vec::new())).1.push((pod, &**node));
        }
    }
    clashes.into_iter().map(|(platform, (sign, pods))| fault(cx, platform, sign, &pods)).collect()
}

fn clash(cx: &RuleContext, pod: &Pod, node: &Node, is_for_windows: &dyn Fn() -> bool) -> Option<(Platform, Sign)> {
    let os = node.os().cloned().unwrap_or_default();
    let wanted = pod.template.constraints.os.as_ref().or_else(|| pod.template.labels.get(label::OS));
    if let Some(wanted) = wanted.filter(|wanted| !os.is_empty() && **wanted != os) {
        return Some(((label::OS, os), Sign::DeclaredFor(wanted.clone())));
    }
    if let Some(trouble) = pod.trouble.as_ref().filter(|trouble| trouble.kind == TroubleKind::Platform) {
        let names_windows = cx.subject.specs.iter().any(|spec| spec.names_windows());
        let platform = match node.labels.get(label::WINDOWS_BUILD) {
            _ if (os == "windows") != names_windows => (label::OS, os),
            Some(build) => (label::WINDOWS_BUILD, build.clone()),
            None => (label::ARCH, node.arch().cloned().unwrap_or_default()),
        };
        return Some((platform, Sign::ContainerReports(trouble.reason.clone())));
    }
    let is_stuck = os == "windows"
        && !pod.running
        && !(pod.template.needs.looks_windows || wanted.is_some() || is_for_windows())
        && cx.has_lasted(pod.since, cx.settings.grace_period);
    is_stuck.then_some(((label::OS, os), Sign::NotStarted))
}

fn fault(cx: &RuleContext, platform: Platform, sign: Sign, pods: &[(&Arc<Pod>, &Node)]) -> Fault {
    let nodes = Nodes::of(cx.nodes(), &cx.nodes().named(pods.iter().map(|(_, node)| &node.name)));
    let by_wildcard = pods.iter().any(|(pod, node)| {
        (node.cordoned || node.taints.iter().any(|taint| taint.blocks()))
            && pod.template.constraints.tolerations.iter().any(|t| t.is_wildcard())
    });
    let (key, cause) = (platform.0, format!("platform {} {} {}", platform.0, platform.1, cx.subject.key));
    let evidence =
        Misplaced { platform, sign, pods: pods.iter().map(|(pod, _)| Arc::clone(pod)).collect(), nodes, by_wildcard };
    let since = pods.iter().filter_map(|(pod, _)| pod.since).min();
    Fault::new(Code::WrongPlatform, cause, evidence)
        .for_pods(pods.iter().map(|(pod, _)| *pod))
        .about([key.into()])
        .since(since)
}

impl Sign {
    fn clause(&self) -> String {
        match self {
            Self::DeclaredFor(os) => format!("it is declared to be for {os}"),
            Self::ContainerReports(reason) => format!("its container reports {reason:?}"),
            Self::NotStarted => "it has not started, and nothing says that it is for Windows".to_owned(),
        }
    }
}

impl Evidence for Misplaced {
    fn say(&self, wording: &Wording) -> String {
        let ((key, value), pods) = (&self.platform, wording.volatile_count(self.pods.len()));
        format!(
            "{} on {} with {key}={value:?}{}, where {}{}.",
            if pods == 1 { "A pod is".to_owned() } else { format!("{pods} pods are") },
            words::count(self.nodes.len(), "node"),
            wording.which(&self.nodes),
            self.sign.clause(),
            if self.by_wildcard { "; a wildcard toleration let it in" } else { "" },
        )
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let (key, value) = &self.platform;
        vec![
            ("Pods", self.pods.len().to_string()),
            ("On", wording.counted(&self.nodes)),
            ("Those have", format!("{key}={value:?}")),
            ("Evidence", self.sign.clause()),
        ]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let (key, value) = &self.platform;
        if !spec.eligible.is_empty() && !spec.eligible.intersects(&self.nodes.set) && cx.subject.controller.is_some() {
            return vec![replace_stuck(cx, &self.pods)];
        }
        let running = cx.subject.pods.iter().filter(|pod| pod.running).filter_map(|pod| cx.node(pod.node.as_ref()?));
        let proven = running.filter_map(|node| node.labels.get(*key)).find(|other| *other != value);
        let draft = Draft::new(cx, spec);
        let draft = match proven {
            _ if *key == label::OS => draft.pin(key, if value == "windows" { "linux" } else { "windows" }),
            Some(proven) => draft.pin(key, proven),
            None => draft.avoid(Requirement::equals(&(*key).into(), value)),
        };
        let draft = draft.tolerating_what_it_must().off_reserved_nodes();
        vec![draft.and_then(|draft| draft.offer_if(|_, eligible| !eligible.intersects(&self.nodes.set)))]
    }
}
