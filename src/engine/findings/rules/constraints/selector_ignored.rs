//! `selector-ignored`: a constraint that is accepted and has no effect.

use crate::engine::findings::{Evidence, Fault, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Needs, Requirement, Selector, Template, Term, Text, words};

#[derive(Debug)]
struct Unread {
    ignored: Vec<Requirement>,
    /// The nodes that they would have left out.
    unwanted: Option<Nodes>,
}

/// A topology spread or an anti-affinity that selects none of the pods that it is meant for.
#[derive(Debug)]
struct SelectsNothing {
    is_spread: bool,
    topology_key: Text,
    selector: Option<Selector>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let of_templates =
        cx.subject.specs.iter().filter_map(|spec| Some(without_effect(cx, spec, spec.template.as_ref()?)));
    of_templates.flatten().chain(ignored_by_operator(cx)).collect()
}

fn without_effect(cx: &RuleContext, spec: &Spec, Template { labels, needs, .. }: &Template) -> Vec<Fault> {
    let Needs { spread, soft_spread, anti_affinity, .. } = &**needs;
    let spreads = spread.iter().chain(soft_spread).map(|it| (true, &it.topology_key, &it.label_selector));
    let terms = anti_affinity.iter().map(|it| (false, &it.topology_key, &it.label_selector));
    let selects_nothing = |(is_spread, _, selector): &(bool, &Text, &Option<Selector>)| match selector {
        None => true,
        // A spread may be meant to count another workload's pods.
        Some(selector) if *is_spread && !selector.matches(labels) && !cx.subject.pods.is_empty() => {
            cx.cluster().pods_matching(Some(&cx.subject.key.namespace), selector).is_empty()
        }
        Some(_) => false,
    };
    let fault = |(is_spread, topology_key, selector): (bool, &Text, &Option<Selector>)| {
        let field = if is_spread { "topologySpreadConstraints" } else { "affinity" };
        let evidence = SelectsNothing { is_spread, topology_key: topology_key.clone(), selector: selector.clone() };
        let fault = Fault::new(Code::SelectorIgnored, format!("no effect {field} {}", cx.subject.key), evidence);
        fault.of(spec).at(Some(spec.written.fields.base.child(field)))
    };
    spreads.chain(terms).filter(selects_nothing).map(fault).collect()
}

impl Evidence for SelectsNothing {
    fn say(&self, _: &Wording) -> String {
        let what = if self.is_spread { "topology spread" } else { "pod anti-affinity" };
        let why = match &self.selector {
            Some(selector) => format!("has the labelSelector {selector}, which matches no pod, not even its own"),
            None => "has no labelSelector".to_owned(),
        };
        format!("Its {what} over {} {why}, so it counts no pods and has no effect.", self.topology_key)
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        vec![("topologyKey", self.topology_key.to_string())]
    }

    fn next_step(&self, cx: &RuleContext, _: &Wording) -> Option<String> {
        let own = cx
            .subject
            .controller
            .map(|own| Requirement::describe_all(&own.template.labels))
            .filter(|it| !it.is_empty());
        let example = own.map(|labels| format!(", which have {labels}")).unwrap_or_default();
        Some(format!("give it a labelSelector that matches the workload's own pods{example}."))
    }
}

fn ignored_by_operator(cx: &RuleContext) -> Vec<Fault> {
    let fault = |spec: &Spec| {
        let (nodes, ignored) = (cx.nodes(), spec.written.ignored.clone());
        let unwanted = spec.profile.selected(nodes).minus(&nodes.matching_terms(&[Term::of(ignored.clone())]));
        let evidence = Unread { ignored, unwanted: (!unwanted.is_empty()).then(|| Nodes::of(nodes, &unwanted)) };
        Fault::new(Code::SelectorIgnored, format!("ignored {}", cx.subject.key), evidence).at(spec.selector_path())
    };
    cx.subject.specs.iter().filter(|spec| !spec.written.ignored.is_empty()).map(fault).collect()
}

impl Evidence for Unread {
    fn say(&self, wording: &Wording) -> String {
        let effect = match &self.unwanted {
            Some(unwanted) => format!("so it also targets {}", wording.counted(unwanted)),
            None => "and reads only matchLabels".to_owned(),
        };
        format!("Its operator ignores the matchExpressions {}, {effect}.", words::all(&self.ignored))
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let unwanted = self.unwanted.as_ref().map(|nodes| wording.counted(nodes)).unwrap_or_default();
        vec![("Ignored", words::all(&self.ignored)), ("Also targets", unwanted)]
    }
}
