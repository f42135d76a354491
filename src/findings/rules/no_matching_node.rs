//! `no-matching-node`: selectors and affinity match no node, or admission refuses the pods.

use std::sync::Arc;

use crate::findings::fixes::{Draft, for_mismatch};
use crate::findings::mismatch::{Demand, Mismatch, diagnose};
use crate::findings::near_miss::{Likeness, NearMiss, is_slip};
use crate::findings::{Finding, Judge, Spec};
use crate::model::{Code, Operator, Pod, Severity, Text, Toleration, label, words};
use crate::placement::{NodeSet, Origin, Profile, Refusal, could_add_node};

pub fn check(judge: &Judge, spec: &Spec, waiting: &[&Arc<Pod>]) -> Option<Finding> {
    let profile = &spec.profile;
    if let Some(refusal) = &profile.refusal {
        // A DaemonSet with no node makes no pod to refuse.
        if spec.is_scheduled() || !spec.eligible.is_empty() {
            return Some(refused(judge, spec, refusal));
        }
    }
    if let Some(finding) = refused_unseen(judge) {
        return Some(finding);
    }
    if let Some(name) = &profile.own.node_name
        && judge.nodes.position(name).is_none()
    {
        let finding = judge.finding(
            Code::NoMatchingNode,
            Severity::Error,
            "node name",
            format!("No node is named {name}, which its nodeName asks for."),
        );
        let unpin =
            || vec![Draft::new(judge, spec).edit("remove the nodeName".to_owned(), |own| own.node_name = None).offer()];
        return Some(judge.with_fixes(finding.at(Some(spec.written.fields.base.child("nodeName"))), unpin));
    }
    let named = profile.own.node_name.as_ref().map_or_else(|| judge.nodes.all(), |name| judge.nodes.named([name]));
    let selected = profile.selected(judge.nodes);
    if selected.intersects(&named) {
        return kept_off_by_admission(judge, spec, &selected);
    }
    if !selected.is_empty() {
        let summary =
            format!("Its nodeName and its selector disagree: the selector matches only {}.", judge.counted(&selected));
        return Some(
            judge.finding(Code::NoMatchingNode, Severity::Error, "node name", summary).at(spec.selector_path()),
        );
    }
    let mismatch = diagnose(profile, judge.nodes);
    let is_optional = judge.case.is_daemon_set() || !spec.is_scheduled() && !has_own_demands(spec, &mismatch);
    let (severity, note) = judge.autoscaler(spec, waiting).unwrap_or_else(|| {
        let is_unused =
            is_optional && !judge.case.had_nodes && !mismatch.is_near(judge.nodes) && spec.eligible.is_empty();
        if is_unused {
            (Severity::Info, "; it has no pods, which may be meant".to_owned())
        } else {
            (Severity::Error, tainted_pool(judge, profile) + still_running(judge))
        }
    });
    let blamed = mismatch.blamed();
    let mut keys: Vec<Text> = blamed.iter().map(|demand| demand.wanted.key.clone()).collect();
    if let Mismatch::Near(misses, _) = &mismatch {
        keys.extend(misses.iter().map(|(_, miss)| miss.key.clone()));
    }
    let summary = format!("{}{note}.", describe(judge, spec, &mismatch));
    let finding = judge.finding(Code::NoMatchingNode, severity, &mismatch.cause(), summary).about(keys);
    let finding = finding
        .at(blamed.first().map_or_else(|| spec.written.fields.terms.clone(), |demand| spec.path_of(&demand.wanted)));
    Some(if severity == Severity::Info {
        finding
    } else {
        judge.with_fixes(finding, || for_mismatch(judge, spec, &mismatch))
    })
}

/// Whether the user asked for nodes, as against an operator that looks for hardware.
fn has_own_demands(spec: &Spec, mismatch: &Mismatch) -> bool {
    let looks_for_hardware = spec.written.profile.added.iter().any(|added| !added.node_selector.is_empty());
    !looks_for_hardware
        || !spec.written.is_default && mismatch.blamed().iter().any(|demand| demand.origin != Origin::Operator)
}

fn still_running(judge: &Judge) -> &'static str {
    let is_serving = judge.case.live_pods().any(|pod| pod.running) && !judge.case.is_daemon_set();
    if is_serving && judge.case.waiting_pods().next().is_none() {
        "; its pods run on, but could not come back"
    } else {
        ""
    }
}

fn tainted_pool(judge: &Judge, profile: &Profile) -> String {
    let mut tolerant = profile.clone();
    tolerant.own.tolerations.push(Toleration::any_value("", ""));
    let pool = could_add_node(&tolerant, judge.nodes);
    let clause =
        pool.map(|pool| (&pool.name, words::all(pool.taints.iter().filter(|taint| profile.is_blocked_by(taint)))));
    clause
        .map(|(pool, taints)| format!("; pool {pool} could add one, but its taint {taints} is not tolerated"))
        .unwrap_or_default()
}

fn refused(judge: &Judge, spec: &Spec, refusal: &Refusal) -> Finding {
    let draft = Draft::new(judge, spec);
    let finding = |cause: &str| {
        judge.finding(
            Code::NoMatchingNode,
            Severity::Error,
            cause,
            format!("The API server refuses its pods: {refusal}."),
        )
    };
    match refusal {
        Refusal::UnknownRuntimeClass(name) => {
            let finding =
                finding(&format!("runtime class {name}")).at(Some(spec.written.fields.base.child("runtimeClassName")));
            let meant = judge
                .cx
                .site
                .cluster
                .of_kind("RuntimeClass")
                .map(|(key, _)| &key.name)
                .find(|known| is_slip(known, name));
            judge.with_fixes(finding, || {
                vec![meant.and_then(|meant| {
                    draft
                        .edit(format!("use RuntimeClass {meant}"), |own| own.runtime_class = Some(meant.clone()))
                        .offer()
                })]
            })
        }
        Refusal::Clash { key, second, .. } => {
            let finding = finding(&format!("clash {key} {}", second.0))
                .about([key.clone()])
                .at(spec.selector_path().map(|path| path.child(key)));
            let step = format!("drop {key} from its own selector");
            judge.with_fixes(finding, || {
                vec![
                    draft
                        .edit(step, |own| own.node_selector.retain(|own, _| own != key))
                        .tolerating_what_it_must()
                        .offer(),
                ]
            })
        }
    }
}

/// Where the kind that would show the cause is not checked, the controller's own condition has to do.
fn refused_unseen(judge: &Judge) -> Option<Finding> {
    let said = judge.case.refusal.as_ref()?;
    let causes = [("RuntimeClass", "RuntimeClass"), ("Namespace", "node label selector")];
    let (kind, _) = causes.iter().find(|(kind, sign)| said.contains(sign) && !judge.cx.site.cluster.is_listed(kind))?;
    let summary = format!("The API server refuses its pods: {}.", words::one_line(said, 300).trim_end_matches('.'));
    Some(judge.finding(Code::NoMatchingNode, Severity::Error, &format!("refused {kind} {}", judge.case.key), summary))
}

/// The DaemonSet controller makes pods for nodes that a selector added at admission then rules out.
fn kept_off_by_admission(judge: &Judge, spec: &Spec, selected: &NodeSet) -> Option<Finding> {
    let stuck = NodeSet::clone(&spec.eligible).minus(selected);
    let stuck = Some(stuck).filter(|stuck| !stuck.is_empty())?.minus(&judge.occupied());
    let node = judge.nodes.members(&stuck).next()?;
    let (wanted, origin) = spec.profile.anded().find(|(wanted, _)| !wanted.matches(&node.labels))?;
    let severity = if judge.case.waiting_pods().next().is_some() { Severity::Error } else { Severity::Warning };
    let summary =
        format!("Its pods for {} cannot start: {origin} adds {wanted}, which those nodes lack.", judge.counted(&stuck));
    let finding =
        judge.finding(Code::NoMatchingNode, severity, &format!("added {wanted}"), summary).about([wanted.key.clone()]);
    let narrow = || {
        let draft = wanted.values.first().map(|value| Draft::new(judge, spec).pin(&wanted.key, value));
        vec![draft.and_then(|draft| draft.offer_if(|_, eligible| !eligible.intersects(&stuck)))]
    };
    Some(judge.with_fixes(finding.at(spec.selector_path()), narrow))
}

fn describe(judge: &Judge, spec: &Spec, mismatch: &Mismatch) -> String {
    let wanted = |demand: &Demand| match &demand.origin {
        Origin::Workload if spec.written.is_default => {
            format!("{} from the operator's default selector", demand.wanted)
        }
        Origin::Workload => demand.wanted.to_string(),
        origin => format!("{} from {origin}", demand.wanted),
    };
    let part = spec.part();
    match mismatch {
        Mismatch::Near(misses, close) => {
            let is_alone = misses.iter().all(|(demand, _)| demand.passing.is_empty());
            let present = |(demand, miss): &(Demand, NearMiss)| match miss.likeness {
                Likeness::Equivalent | Likeness::ValueTypo if misses.len() == 1 && miss.key == demand.wanted.key => {
                    format!("{:?}", miss.value)
                }
                _ => format!("{}={:?}", miss.key, miss.value),
            };
            format!(
                "No {} has {}{part}; {} {} {} ({})",
                if is_alone { "node" } else { "otherwise matching node" },
                words::all(misses.iter().map(|(demand, _)| wanted(demand))),
                words::count(close.len(), "node"),
                words::agree(close.len(), "has", "have"),
                words::all(misses.iter().map(present)),
                judge.place(close),
            )
        }
        Mismatch::Absent(demands, _) => {
            let found =
                demands.first().map(|demand| values_present(judge, demand, demands.len() == 1)).unwrap_or_default();
            format!("No node has {}{part}{found}", demands.iter().map(wanted).collect::<Vec<_>>().join(" or "))
        }
        Mismatch::Apart(demands) => {
            let each = demands.iter().map(|demand| {
                format!(
                    "{} {} {} ({})",
                    demand.passing.len(),
                    words::agree(demand.passing.len(), "has", "have"),
                    demand.wanted.key,
                    judge.place(&demand.passing)
                )
            });
            format!("No one node has {} together{part}; {}", words::all(demands.iter().map(wanted)), words::all(each))
        }
        Mismatch::Void if judge.nodes.nodes().is_empty() => "The cluster has no nodes".to_owned(),
        Mismatch::Void => format!("Its required node affinity{part} has only empty terms, which match no node"),
    }
}

fn values_present(judge: &Judge, Demand { wanted, .. }: &Demand, is_alone: bool) -> String {
    let key = if is_alone { String::new() } else { format!("for {}, ", wanted.key) };
    match judge.nodes.labels().get(&wanted.key) {
        Some(values) => {
            let place = |positions: &[usize]| judge.place(&judge.nodes.set(positions.iter().copied()));
            let said = values.iter().enumerate().map(|(rank, (value, positions))| match rank {
                0..4 if wanted.key != label::HOSTNAME => format!("{value:?} ({})", place(positions)),
                _ => format!("{value:?}"),
            });
            format!("; {key}the nodes say {}", words::some(said))
        }
        None if !is_alone || wanted.operator == Operator::Exists || wanted.key == "metadata.name" => String::new(),
        None => "; none has that label at all".to_owned(),
    }
}
