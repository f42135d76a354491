//! `off-policy` and `policy-unenforced`: a workload against a policy that covers it.

use crate::engine::findings::diagnosis::policy::{is_held, is_inside_by_pod, node_policies, spells_out};
use crate::engine::findings::fixes::{Draft, renew};
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Verdict, Wording};
use crate::engine::model::{Code, Labels, Requirement, Text, words};
use crate::engine::settings::Policy;

#[derive(Debug)]
struct Breach {
    policy: Text,
    selector: Labels,
    how: How,
}

#[derive(Debug)]
enum How {
    RunsOutside(Nodes),
    CanOnlyUse(Nodes),
    Unenforced,
    HeldByVolumes,
}

/// A verdict, and what is wrong, with the spec that lets it be so.
type Assessment<'a> = (Verdict, Option<(How, Option<&'a Spec>)>);

fn assessments<'a>(cx: &RuleContext<'a>) -> impl Iterator<Item = (&'a Policy, Assessment<'a>)> {
    let covering = node_policies(cx).filter(|policy| policy.covers(&cx.subject.key) && !cx.is_default_template());
    covering.map(|policy| (policy, assess(cx, policy)))
}

pub fn verdicts(cx: &RuleContext) -> Vec<(Text, Verdict)> {
    assessments(cx).map(|(policy, (verdict, _))| (policy.name.clone(), verdict)).collect()
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let faults = assessments(cx).filter_map(|(policy, (_, wrong))| {
        let (how, loose) = wrong?;
        let code =
            if matches!(how, How::Unenforced | How::HeldByVolumes) { Code::PolicyUnenforced } else { Code::OffPolicy };
        let evidence = Breach { policy: policy.name.clone(), selector: policy.node_selector.clone(), how };
        let fault = Fault::new(code, format!("{code} {}", policy.name), evidence);
        let fault = fault.about(policy.node_selector.keys().cloned());
        Some(match loose {
            Some(spec) => fault.of(spec).at(spec.selector_path()),
            None => fault,
        })
    });
    faults.collect()
}

fn assess<'a>(cx: &RuleContext<'a>, policy: &Policy) -> Assessment<'a> {
    let mut unspelt = cx.scheduled_specs().filter(|spec| !spells_out(&spec.profile, policy)).peekable();
    let has_nodes = |spec: &Spec| cx.ask(&spec.profile, |profile, nodes| !profile.reach(nodes).is_empty());
    if unspelt.peek().is_none()
        && cx.scheduled_specs().all(has_nodes)
        && is_inside_by_pod(cx, policy).all(|is_inside| is_inside)
    {
        return (Verdict::Compliant, None);
    }
    let nodes = cx.nodes();
    let allowed = nodes.matching_labels(&policy.node_selector);
    let reach = |spec: &Spec| {
        Some(spec.profile.reach(nodes))
            .filter(|reach| !reach.is_empty())
            .unwrap_or_else(|| spec.profile.selected(nodes))
    };
    let is_shut_out = |spec: &Spec| !has_nodes(spec) && !cx.are_nodes_unread();
    let loose =
        unspelt.map(|spec| (spec, reach(spec))).find(|(_, reach)| reach.is_empty() || !reach.is_subset(&allowed));
    let outside = cx.occupied().minus(&allowed);
    let has_pods = !cx.occupied().is_empty();
    let (verdict, how) = match &loose {
        _ if !outside.is_empty() => (Verdict::Outside, How::RunsOutside(Nodes::of(nodes, &outside))),
        Some((_, reach)) if !reach.is_empty() && !reach.intersects(&allowed) => {
            (Verdict::Outside, How::CanOnlyUse(Nodes::of(nodes, reach)))
        }
        // It has no node at all, which another finding says.
        Some((spec, _)) if is_shut_out(spec) => return (Verdict::Nowhere, None),
        Some(_) if has_pods && cx.subject.live_pods().all(|pod| is_held(cx.state(), pod, &allowed)) => {
            (Verdict::PinnedByVolumes, How::HeldByVolumes)
        }
        Some((spec, _)) if spec.eligible.is_empty() && !has_pods && !cx.are_nodes_unread() => {
            (Verdict::Nowhere, How::Unenforced)
        }
        Some(_) => (Verdict::NotPinned, How::Unenforced),
        None if cx.scheduled_specs().any(is_shut_out) => return (Verdict::Nowhere, None),
        None => return (Verdict::Compliant, None),
    };
    (verdict, Some((how, loose.map(|(spec, _)| spec))))
}

impl Evidence for Breach {
    fn say(&self, wording: &Wording) -> String {
        let wants =
            format!("Policy {} wants it on nodes with {}", self.policy, Requirement::describe_all(&self.selector));
        match &self.how {
            How::RunsOutside(nodes) => {
                let lack = words::agree(nodes.len(), "lacks", "lack");
                format!("{wants}, but it runs on {} that {lack} this.", wording.counted(nodes))
            }
            How::CanOnlyUse(nodes) => {
                format!("{wants}, but{} it can only use {}.", wording.part(), wording.counted(nodes))
            }
            How::Unenforced => {
                format!("{wants}, but it is not pinned{}: its next pod could go elsewhere.", wording.part())
            }
            How::HeldByVolumes => {
                format!(
                    "{wants}, and it is pinned there only by its volumes: a new volume could be provisioned elsewhere."
                )
            }
        }
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let mut rows =
            vec![("Policy", self.policy.to_string()), ("Its nodes", Requirement::describe_all(&self.selector))];
        rows.extend(match &self.how {
            How::RunsOutside(nodes) => Some(("Runs outside on", wording.counted(nodes))),
            How::CanOnlyUse(nodes) => Some(("Can only use", wording.counted(nodes))),
            How::Unenforced | How::HeldByVolumes => None,
        });
        rows
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let allowed = cx.nodes().matching_labels(&self.selector);
        if spec.profile.reach(cx.nodes()).is_subset(&allowed)
            && !spec.eligible.is_empty()
            && cx.subject.controller.is_some()
        {
            let is_outside = |name: &Text| cx.nodes().slot(name).is_some_and(|slot| !allowed.contains(slot));
            let outside = cx.subject.live_pods().filter(|pod| pod.node.as_ref().is_some_and(is_outside));
            return vec![renew(cx, &outside.cloned().collect::<Vec<_>>())];
        }
        let draft = Draft::new(cx, spec).drop_where(|wanted| !cx.nodes().matching(wanted).intersects(&allowed));
        vec![
            draft
                .pin_all(&self.selector)
                .tolerating_what_it_must()
                .offer_if(|_, eligible| eligible.is_subset(&allowed)),
        ]
    }
}
