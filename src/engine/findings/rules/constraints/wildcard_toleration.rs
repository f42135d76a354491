//! `wildcard-toleration`: a workload other than a DaemonSet tolerates every taint.

use crate::engine::findings::diagnosis::pending::spec_of;
use crate::engine::findings::fixes::Draft;
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Pod, Severity, Taint, Text, Toleration, label};

#[derive(Debug)]
enum Wildcard {
    Harmless,
    /// It has put a pod on this node, past this taint or cordon.
    Trespassed(Text, Taint),
}

fn has_wildcard(tolerations: &[Toleration]) -> bool {
    tolerations.iter().any(Toleration::is_wildcard)
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let subject = cx.subject;
    let spec = cx.scheduled_specs().find(|spec| has_wildcard(&spec.written.profile.own.tolerations));
    let mut pods = subject.live_pods().filter(|pod| has_wildcard(&pod.template.constraints.tolerations)).peekable();
    let Some(spec) = spec.or_else(|| pods.peek().and_then(|_| cx.scheduled_specs().next())) else { return Vec::new() };
    let (severity, evidence) = match pods.find_map(|pod| on_forbidden_node(cx, spec, pod)) {
        Some(harm) => (Severity::Warning, harm),
        None => (Severity::Info, Wildcard::Harmless),
    };
    let fault = Fault::new(Code::WildcardToleration, format!("wildcard {}", subject.key), evidence);
    vec![fault.graded(severity).of(spec).at(spec.written.fields.tolerations.clone())]
}

/// Where the pod is, if only the wildcard let it in and it did not ask to be there. A bare pod may have been given its node.
fn on_forbidden_node(cx: &RuleContext, spec: &Spec, pod: &Pod) -> Option<Wildcard> {
    let node = cx.node(pod.node.as_ref()?).filter(|_| spec.profile.own.node_name.is_none() && pod.owner.is_some())?;
    let tolerations = &pod.template.constraints.tolerations;
    let by_wildcard = |taint: &Taint| {
        taint.is_tolerated_by(tolerations) && !taint.is_tolerated_by(tolerations.iter().filter(|t| !t.is_wildcard()))
    };
    let was_there_before = node.writers.cordoned_at.zip(pod.since).is_some_and(|(cordoned, bound)| bound < cordoned);
    if node.cordoned && !was_there_before && by_wildcard(&Taint::cordon()) {
        return Some(Wildcard::Trespassed(node.name.clone(), Taint::cordon()));
    }
    let taint = node.taints.iter().find(|taint| taint.blocks() && !taint.is_transient() && by_wildcard(taint))?;
    let dedicated = cx.nodes().taints().iter().filter(|(taint, _)| !taint.is_transient());
    let dedicated = dedicated.fold(cx.nodes().none(), |set, (_, tainted)| set.or(tainted));
    let profile = spec_of(cx, pod).profile;
    // A cluster's own add-ons tolerate everything so that they can start before there are workers.
    let is_add_on =
        taint.key.starts_with(label::ROLE_PREFIX) && (pod.key.namespace == "kube-system" || profile.own.host_network);
    let has_asked = is_add_on
        || profile.selected(cx.nodes()).is_subset(&dedicated)
        || profile.requirements().any(|wanted| wanted.key == taint.key && wanted.matches(&node.labels));
    (!has_asked).then(|| Wildcard::Trespassed(node.name.clone(), taint.clone()))
}

impl Evidence for Wildcard {
    fn say(&self, wording: &Wording) -> String {
        let harm = match self {
            Self::Harmless => "so no taint or cordon of that effect keeps it off a node".to_owned(),
            Self::Trespassed(node, taint) if *taint == Taint::cordon() => {
                format!("which has put a pod on the cordoned node {}", wording.node(node))
            }
            Self::Trespassed(node, taint) => {
                format!("which has put a pod on {}, which the taint {taint} reserves for others", wording.node(node))
            }
        };
        format!("It has a toleration with no key{}, {harm}.", wording.part())
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        match self {
            Self::Harmless => Vec::new(),
            Self::Trespassed(node, taint) => {
                vec![("Pod on", wording.node(node).to_owned()), ("Past", taint.to_string())]
            }
        }
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        // A wildcard that only the pods have is the operator's or a webhook's doing.
        let draft =
            has_wildcard(&spec.written.profile.own.tolerations).then(|| Draft::new(cx, spec).without_wildcard());
        vec![draft.and_then(|draft| draft.tolerating_what_it_must().offer())]
    }
}
