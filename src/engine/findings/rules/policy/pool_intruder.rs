//! `pool-intruder`: a workload that an exclusive policy does not cover runs on its nodes, or is pinned to them.

use crate::engine::findings::diagnosis::policy::{is_inside_by_pod, is_shut_out_by, node_policies, spells_out};
use crate::engine::findings::fixes::Draft;
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Verdict, Wording};
use crate::engine::model::{Code, Labels, Requirement, Text};
use crate::engine::settings::Policy;

#[derive(Debug)]
struct Intrusion {
    policy: Text,
    selector: Labels,
    how: How,
}

#[derive(Debug)]
enum How {
    DefaultTemplate,
    Pinned,
    RunsOn(Nodes),
}

fn intrusions<'a>(cx: &RuleContext<'a>) -> impl Iterator<Item = (Intrusion, &'a Spec)> {
    let closed = node_policies(cx).filter(|policy| is_shut_out_by(cx, policy));
    closed.filter_map(|policy| {
        let (how, spec) = intrusion(cx, policy)?;
        Some((Intrusion { policy: policy.name.clone(), selector: policy.node_selector.clone(), how }, spec))
    })
}

fn intrusion<'a>(cx: &RuleContext<'a>, policy: &Policy) -> Option<(How, &'a Spec)> {
    let reserved = || cx.nodes().matching_labels(&policy.node_selector);
    let is_pinned = |spec: &&Spec| {
        let is_choosy =
            cx.ask(&spec.profile, |profile, nodes| (1..nodes.nodes().len()).contains(&profile.selected(nodes).len()));
        spells_out(&spec.profile, policy) || is_choosy && spec.profile.selected(cx.nodes()).is_subset(&reserved())
    };
    match cx.scheduled_specs().find(is_pinned) {
        Some(spec) if cx.is_default_template() => Some((How::DefaultTemplate, spec)),
        Some(spec) => Some((How::Pinned, spec)),
        None if is_inside_by_pod(cx, policy).any(|is_inside| is_inside) => {
            Some((How::RunsOn(Nodes::of(cx.nodes(), &cx.occupied().and(&reserved()))), cx.scheduled_specs().next()?))
        }
        None => None,
    }
}

pub fn verdicts(cx: &RuleContext) -> Vec<(Text, Verdict)> {
    intrusions(cx).map(|(intrusion, _)| (intrusion.policy, Verdict::Intruder)).collect()
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let faults = intrusions(cx).map(|(intrusion, spec)| {
        let cause = format!("{} {}", if cx.is_default_template() { "template" } else { "intruder" }, intrusion.policy);
        let keys = intrusion.selector.clone().into_iter().map(|(key, _)| key);
        Fault::new(Code::PoolIntruder, cause, intrusion).of(spec).about(keys).at(spec.selector_path())
    });
    faults.collect()
}

impl Evidence for Intrusion {
    fn say(&self, wording: &Wording) -> String {
        let how = match &self.how {
            How::DefaultTemplate => "this default template would pin everyone's pods to them".to_owned(),
            How::Pinned => format!("it is pinned to them{} without being covered", wording.part()),
            How::RunsOn(nodes) => {
                format!("it runs on {} of them without being covered{}", nodes.len(), wording.which(nodes))
            }
        };
        format!(
            "Policy {} reserves the nodes with {}, and {how}.",
            self.policy,
            Requirement::describe_all(&self.selector)
        )
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let runs_on = if let How::RunsOn(nodes) = &self.how { wording.counted(nodes) } else { String::new() };
        vec![
            ("Policy", self.policy.to_string()),
            ("Reserves", Requirement::describe_all(&self.selector)),
            ("Runs on", runs_on),
        ]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let reserved = cx.nodes().matching_labels(&self.selector);
        let draft = Draft::new(cx, spec).drop_where(|wanted| cx.nodes().matching(wanted).is_subset(&reserved));
        vec![match Requirement::each_of(&self.selector).next() {
            // Keeping a default template off the nodes would keep the policy's own pods off too.
            Some(wanted) if !matches!(self.how, How::DefaultTemplate) => {
                draft.avoid(wanted).offer_if(|_, eligible| !eligible.intersects(&reserved))
            }
            _ => draft.offer_if(|_, eligible| !eligible.is_subset(&reserved)),
        }]
    }
}
