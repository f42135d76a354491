//! `no-matching-node`: selectors and affinity match no node, or admission refuses the pods.

use std::sync::Arc;

use crate::engine::findings::diagnosis::autoscaler::ScaleUp;
use crate::engine::findings::diagnosis::lost_label::lost;
use crate::engine::findings::diagnosis::mismatch::{Mismatch, diagnose};
use crate::engine::findings::diagnosis::pending::check_specs;
use crate::engine::findings::diagnosis::plugin::Plugin;
use crate::engine::findings::diagnosis::supplier::Supplier;
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Code, Kind, Pod, Requirement, Severity, Text, provider, words};
use crate::engine::placement::{NodeIndex, NodeSet, Origin, Profile, Refusal};

/// On how many nodes an installer is looked into.
const MAX_NODES_TRIED: usize = 20;

#[derive(Debug)]
enum NoMatch {
    Refused(Refusal),
    /// In the API server's words, since the kind that would show the cause is not checked.
    RefusedUnseen(Text),
    UnknownNode(Text),
    /// Its nodeName is not among the nodes that it selects.
    NameAtOdds {
        selected: Nodes,
    },
    /// The DaemonSet controller makes pods for nodes that a selector added at admission then rules out.
    Added {
        stuck: Nodes,
        wanted: Requirement,
        origin: Origin,
    },
    Selectors {
        mismatch: Mismatch,
        is_default: bool,
        notes: Vec<Note>,
    },
}

#[derive(Debug)]
enum Note {
    Autoscaler(ScaleUp),
    Unused,
    Lost(Nodes),
    StillRunning,
    /// The installer that sets the label.
    Installer(Box<Supplier>),
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    check_specs(cx, check_spec)
}

fn fault(cause: impl Into<String>, evidence: NoMatch) -> Fault {
    Fault::new(Code::NoMatchingNode, cause, evidence)
}

fn has_nodes_and_selects_them(profile: &Profile, nodes: &NodeIndex) -> bool {
    let eligible = profile.eligible(nodes);
    !eligible.is_empty() && eligible.is_subset(&profile.selected(nodes))
}

fn check_spec(cx: &RuleContext, spec: &Spec, waiting: &[&Arc<Pod>]) -> Option<Fault> {
    let profile = &spec.profile;
    // A DaemonSet with no node makes no pod to refuse.
    let has_nodes = || cx.ask(profile, |profile, nodes| !profile.eligible(nodes).is_empty());
    if let Some(refusal) = profile.refusal.as_ref().filter(|_| spec.is_scheduled() || has_nodes()) {
        return Some(refused(spec, refusal));
    }
    if let Some(fault) = refused_unseen(cx) {
        return Some(fault);
    }
    if cx.ask(profile, has_nodes_and_selects_them) {
        return None;
    }
    let nodes = cx.nodes();
    if let Some(name) = profile.own.node_name.as_ref().filter(|name| nodes.slot(name).is_none()) {
        let path = spec.written.fields.base.child("nodeName");
        return Some(fault("node name", NoMatch::UnknownNode(name.clone())).at(Some(path)));
    }
    let named = profile.own.node_name.as_ref().map_or_else(|| nodes.all(), |name| nodes.named([name]));
    match profile.selected(nodes) {
        selected if selected.intersects(&named) => kept_off_by_admission(cx, spec, &selected),
        selected if selected.is_empty() => Some(unmatched(cx, spec, waiting)),
        selected => {
            let evidence = NoMatch::NameAtOdds { selected: Nodes::of(nodes, &selected) };
            Some(fault("node name", evidence).at(spec.selector_path()))
        }
    }
}

fn unmatched(cx: &RuleContext, spec: &Spec, waiting: &[&Arc<Pod>]) -> Fault {
    let subject = cx.subject;
    let mismatch = diagnose(&spec.profile, cx.nodes());
    let is_optional = subject.is_daemon_set() || !spec.is_scheduled() && !has_own_demands(spec, &mismatch);
    let is_switch = |key: &Text| key.starts_with(provider::GPU_OPERATOR_SWITCHES);
    let is_switched_off = mismatch.blamed().iter().any(|demand| is_switch(&demand.wanted.key));
    let is_unused =
        is_optional && spec.eligible.is_empty() && (is_switched_off || !subject.had_nodes && !mismatch.is_near());
    let installer = installer(cx, &mismatch);
    let (severity, notes) = match ScaleUp::of(cx, spec, waiting) {
        Some(scale_up) if scale_up.is_expected() => (scale_up.severity(), vec![Note::Autoscaler(scale_up)]),
        _ if is_unused => (Severity::Info, vec![Note::Unused]),
        scale_up => {
            let is_serving = subject.live_pods().any(|pod| pod.running) && !subject.is_daemon_set();
            let running = (is_serving && subject.waiting_pods().next().is_none()).then_some(Note::StillRunning);
            let notes = [
                lost(cx, &mismatch).map(Note::Lost),
                scale_up.map(Note::Autoscaler),
                running,
                installer.clone().map(|it| Note::Installer(it.into())),
            ];
            (Severity::Error, notes.into_iter().flatten().collect())
        }
    };
    let first = mismatch.blamed().first().map(|demand| spec.path_of(&demand.wanted));
    let path = first.unwrap_or_else(|| spec.written.fields.terms.clone());
    let (cause, keys) = (mismatch.cause(), mismatch.keys());
    let evidence = NoMatch::Selectors { mismatch, is_default: spec.written.is_default, notes };
    let shared_fixes = installer.map(|installer| installer.fixes(cx)).unwrap_or_default();
    Fault { shared_fixes, ..fault(cause, evidence) }.graded_or_excused(severity).about(keys).at(path)
}

/// What should have put Kata's label on the nodes that match otherwise.
fn installer(cx: &RuleContext, mismatch: &Mismatch) -> Option<Supplier> {
    let Mismatch::Absent { demands, rest, .. } = mismatch else { return None };
    demands.iter().find(|demand| demand.wanted.key == provider::KATA_RUNTIME && cx.subject.adapter.is_none())?;
    let suppliers = cx.nodes().members(rest).take(MAX_NODES_TRIED);
    let suppliers = suppliers.filter_map(|node| Supplier::find(cx, &Plugin::Handler("kata".into()), node));
    suppliers.min_by_key(Supplier::distance)
}

/// Whether the user asked for nodes, as against an operator that looks for hardware.
fn has_own_demands(spec: &Spec, mismatch: &Mismatch) -> bool {
    let looks_for_hardware = spec.written.profile.added.iter().any(|added| !added.node_selector.is_empty());
    !looks_for_hardware
        || !spec.written.is_default && mismatch.blamed().iter().any(|demand| demand.origin != Origin::Operator)
}

fn refused(spec: &Spec, refusal: &Refusal) -> Fault {
    let evidence = NoMatch::Refused(refusal.clone());
    match refusal {
        Refusal::UnknownRuntimeClass(name) => fault(format!("runtime class {name}"), evidence)
            .at(Some(spec.written.fields.base.child("runtimeClassName"))),
        Refusal::Clash { key, second, .. } => fault(format!("clash {key} {}", second.0), evidence)
            .about([key.clone()])
            .at(spec.selector_path().map(|path| path.child(key))),
    }
}

fn refused_unseen(cx: &RuleContext) -> Option<Fault> {
    let said = cx.subject.refusal.as_ref()?;
    let causes = [(Kind::RuntimeClass, "RuntimeClass"), (Kind::Namespace, "node label selector")];
    let (kind, _) = causes.iter().find(|(kind, sign)| said.contains(sign) && !cx.cluster().is_listed(kind))?;
    Some(fault(format!("refused {kind} {}", cx.subject.key), NoMatch::RefusedUnseen(said.clone())))
}

fn kept_off_by_admission(cx: &RuleContext, spec: &Spec, selected: &NodeSet) -> Option<Fault> {
    let stuck = NodeSet::clone(&spec.eligible).minus(selected).minus(&cx.occupied());
    let node = cx.nodes().members(&stuck).next()?;
    let (wanted, origin) = spec.profile.anded().find(|(wanted, _)| !wanted.matches(&node.labels))?;
    let severity = if cx.subject.waiting_pods().next().is_some() { Severity::Error } else { Severity::Warning };
    let (cause, key) = (format!("added {wanted}"), wanted.key.clone());
    let evidence = NoMatch::Added { stuck: Nodes::of(cx.nodes(), &stuck), wanted, origin: origin.clone() };
    Some(fault(cause, evidence).graded(severity).about([key]).at(spec.selector_path()))
}

impl Note {
    fn clause(&self, wording: &Wording) -> String {
        match self {
            Self::Autoscaler(scale_up) => scale_up.clause(wording),
            Self::Unused => "it has no pods, which may be intended".to_owned(),
            Self::Lost(nodes) => format!("{} had it{}", words::count(nodes.len(), "node"), wording.which(nodes)),
            Self::StillRunning => "its pods are running, but cannot be rescheduled".to_owned(),
            Self::Installer(installer) => installer.say_of("set that label", wording).trim_end_matches('.').to_owned(),
        }
    }
}

impl NoMatch {
    fn installer(&self) -> Option<&Supplier> {
        let Self::Selectors { notes, .. } = self else { return None };
        notes.iter().find_map(|note| if let Note::Installer(installer) = note { Some(&**installer) } else { None })
    }
}

impl Evidence for NoMatch {
    fn next_step(&self, cx: &RuleContext, _: &Wording) -> Option<String> {
        Some(self.installer()?.next_step(cx, &Plugin::Runtime))
    }

    fn say(&self, wording: &Wording) -> String {
        match self {
            Self::Refused(refusal) => format!("The API server refuses its pods: {refusal}."),
            Self::RefusedUnseen(said) => format!("The API server refuses its pods: {}.", wording.quote(said)),
            Self::UnknownNode(name) => format!("No node is named {name}, which its nodeName asks for."),
            Self::NameAtOdds { selected } => {
                format!(
                    "Its nodeName and its selector disagree: the selector matches only {}.",
                    wording.counted(selected)
                )
            }
            Self::Added { stuck, wanted, origin } => {
                format!(
                    "Its pods for {} cannot start: {origin} adds {wanted}, which those nodes lack.",
                    wording.counted(stuck)
                )
            }
            Self::Selectors { mismatch, is_default, notes } => {
                let clauses = [mismatch.say(wording, *is_default)]
                    .into_iter()
                    .chain(notes.iter().map(|note| note.clause(wording)));
                clauses.collect::<Vec<_>>().join("; ") + "."
            }
        }
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        match self {
            Self::Refused(refusal) => vec![("Refused because", refusal.to_string())],
            Self::RefusedUnseen(said) => vec![("The API server says", wording.quote(said))],
            Self::UnknownNode(name) => vec![("Wants", format!("the node named {name}"))],
            Self::NameAtOdds { selected } => vec![("Selects", wording.counted(selected))],
            Self::Added { stuck, wanted, origin } => {
                vec![
                    ("Wants", wanted.to_string()),
                    ("Added by", origin.to_string()),
                    ("Lacking it", wording.counted(stuck)),
                ]
            }
            Self::Selectors { mismatch, is_default, .. } => mismatch.rows(wording, *is_default),
        }
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        match self {
            Self::Refused(refusal) => vec![fixes::for_refusal(cx, spec, refusal)],
            Self::UnknownNode(_) => vec![fixes::without_node_name(cx, spec)],
            Self::Added { stuck, wanted, .. } => vec![fixes::narrowed_to(cx, spec, wanted, &stuck.set)],
            // A label that is set by hand installs nothing.
            Self::Selectors { .. } if self.installer().is_some() => Vec::new(),
            Self::Selectors { mismatch, .. } => fixes::for_mismatch(cx, spec, mismatch),
            Self::RefusedUnseen(_) | Self::NameAtOdds { .. } => Vec::new(),
        }
    }
}
