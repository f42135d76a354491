//! `partial-match`: some nodes match, and others miss only by an equivalent value.

use crate::engine::findings::diagnosis::mismatch::{alternatives, cause_of, meeting};
use crate::engine::findings::diagnosis::near_miss::{NearMiss, equivalents};
use crate::engine::findings::fixes::{Draft, relabel, replace_requirement, widened};
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Requirement, words};
use crate::engine::placement::{Category, NodeIndex, Profile, Rule, checks, passing_all};

#[derive(Debug)]
struct Partial {
    wanted: Requirement,
    /// How many nodes match.
    matching: usize,
    missed: Nodes,
    misses: Vec<NearMiss>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let suspect = cx.next_specs().filter(|spec| cx.ask(&spec.profile, has_equivalents));
    suspect.flat_map(|spec| check_spec(cx.nodes(), spec)).collect()
}

fn has_equivalents(profile: &Profile, nodes: &NodeIndex) -> bool {
    profile.requirements().any(|wanted| !equivalents(&wanted, nodes).is_empty())
}

fn check_spec(nodes: &NodeIndex, spec: &Spec) -> Vec<Fault> {
    let selected = spec.profile.selected(nodes);
    let lasting = checks(&spec.profile, nodes);
    let still_applies = |rule: &Rule| match rule {
        Rule::Taint(taint) => !taint.is_transient(),
        rule => rule.category() != Category::Labels || matches!(rule, Rule::NodeName(_)),
    };
    let reachable = passing_all(nodes, lasting.iter().filter(|check| still_applies(&check.rule))).minus(&selected);
    let mut faults = Vec::new();
    for demands in alternatives(&spec.profile, nodes).into_iter().filter(|_| !selected.is_empty()) {
        for wanted in demands.iter().map(|demand| &demand.wanted) {
            let otherwise = meeting(nodes, demands.iter().filter(|other| other.wanted != *wanted)).and(&reachable);
            let mut misses = equivalents(wanted, nodes);
            misses.retain(|miss| miss.nodes.intersects(&otherwise));
            let missed = misses.iter().fold(nodes.none(), |set, miss| set.or(&miss.nodes)).and(&otherwise);
            if !missed.is_empty() {
                let missed = Nodes::of(nodes, &missed);
                let evidence = Partial { wanted: wanted.clone(), matching: selected.len(), missed, misses };
                let fault = Fault::new(Code::PartialMatch, cause_of(wanted), evidence);
                faults.push(fault.of(spec).about([wanted.key.clone()]).at(spec.path_of(wanted)));
            }
        }
    }
    faults
}

impl Partial {
    fn values(&self) -> String {
        words::all(self.misses.iter().map(|miss| format!("{:?}", miss.value)))
    }
}

impl Evidence for Partial {
    fn say(&self, wording: &Wording) -> String {
        format!(
            "It selects {}{} and matches {}, but misses {} with {}{}.",
            self.wanted,
            wording.part(),
            words::count(self.matching, "node"),
            self.missed.len(),
            self.values(),
            wording.which(&self.missed),
        )
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![
            ("Wants", self.wanted.to_string()),
            ("Matches", words::count(self.matching, "node")),
            ("Misses", wording.counted(&self.missed)),
            ("Those have", self.values()),
        ]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let (wanted, missed) = (&self.wanted, &self.missed.set);
        let wider = widened(wanted, &self.misses, cx.nodes());
        let step = format!("require {wider} with the operator {:?} in place of {wanted}", wider.operator);
        let draft = Draft::new(cx, spec).edit(step, |own| replace_requirement(own, wanted, Some(&wider)));
        let accept_both = draft.offer_if(|profile, _| missed.is_subset(&profile.selected(cx.nodes())));
        vec![
            accept_both,
            wanted.values.first().and_then(|value| relabel(cx, spec, missed, &wanted.key, value)).map(|it| it.fix),
        ]
    }
}
