//! `pods-not-created`: a controller wants a pod that is never made, or a manifest's pods would be refused.

mod message;
mod shortfall;
mod unexplained;
mod usage;

use crate::engine::placement::admission::denial::{Denial, Plugin, Why};
use crate::engine::placement::admission::new_pod::NewPod;
use message::Message;
use shortfall::{REFUSED, SHORT, Short};

use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Code, Key, Kind, Severity, words};
use crate::engine::placement::admission::validating;

#[derive(Debug)]
struct Refused {
    denial: Denial,
    /// The controller that is short, and by how many pods; `None` for a manifest.
    short: Option<(Key, u32)>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let subject = cx.subject;
    let Some(spec) = subject.specs.first() else { return Vec::new() };
    if subject.is_manifest() {
        return check_manifest(cx, spec);
    }
    let shorts = shortfall::shorts(cx);
    // Nothing is made in a namespace that is being deleted, and nobody wants it to be.
    if shorts.is_empty() || cx.cluster().namespace(&subject.key.namespace).is_some_and(|it| it.deleting) {
        return Vec::new();
    }
    shorts.iter().find_map(|short| check_short(cx, short)).into_iter().collect()
}

/// Whether a quota has enough left is for the simulator to say.
fn check_manifest(cx: &RuleContext, spec: &Spec) -> Vec<Fault> {
    let (subject, cluster) = (cx.subject, cx.cluster());
    let creates_pods = match subject.controller {
        // A pod that exists is not created again.
        None => cluster.get(&subject.key).is_none() && spec.is_scheduled(),
        Some(_) => !subject.is_daemon_set() || !spec.eligible.is_empty(),
    };
    let template = spec.template.as_ref().filter(|_| creates_pods);
    let Some(pod) = template.and_then(|it| NewPod::of(cluster, &subject.key.namespace, it)) else { return Vec::new() };
    let severity = if subject.is_changed_manifest() { Severity::Error } else { Severity::Warning };
    let fault = |denial: Denial| {
        let path = spec.written.fields.base.child(denial.plugin.field());
        refused(cx, denial, None).graded(severity).at(Some(path))
    };
    validating::denials(cluster, &pod).into_iter().map(fault).collect()
}

fn check_short<'a>(cx: &RuleContext<'a>, short: &Short<'a>) -> Option<Fault> {
    if let Some(fault) = unexplained::stuck(cx, short) {
        return Some(fault);
    }
    if short.is_holding_back(cx) {
        return None;
    }
    let (cluster, namespace, noticed) = (cx.cluster(), &short.key.namespace, cx.notice(SHORT));
    let pod = NewPod::of(cluster, namespace, &short.controller.template)?;
    let modelled = modelled(cx, short, &pod);
    let reported = short.reported(cx);
    let told = reported.as_ref().and_then(|reported| {
        let message = Message::read(reported.said);
        let known = modelled.iter().find(|denial| denial.plugin == message.plugin).cloned();
        let is_current = !reported.is_event || is_still_asked_for(&message.plugin, &pod);
        let denial = match message.current_denial(cluster, namespace).filter(|_| is_current) {
            Some(denial) if !matches!(denial.why, Why::Quoted(_)) => denial,
            quoted => known.or(quoted)?,
        };
        Some((denial, reported.since))
    });
    // A quota counts a new pod before the pod is seen, so the model alone is believed only after the grace period.
    let inferred = || {
        let is_overdue = [noticed, short.last_progress(cx)].map(|since| cx.has_lasted(since, cx.settings.grace_period));
        let is_seen = cluster.is_listed(Kind::Pod) || short.controller.counted == Some(0);
        Some((modelled.first().filter(|_| is_seen && is_overdue == [true; 2])?.clone(), noticed))
    };
    match told.or_else(inferred) {
        Some((denial, _)) if is_freed_soon(cx, short, &denial) => None,
        Some((denial, since)) => {
            cx.notice(REFUSED);
            Some(refused(cx, denial, Some((short.key.clone(), short.missing))).since(since))
        }
        None => unexplained::catch_all(cx, short, reported.map(|reported| reported.said)),
    }
}

/// Everything that the model says would refuse its next pod, or a CronJob's next Job.
fn modelled<'a>(cx: &RuleContext<'a>, short: &Short<'a>, pod: &NewPod) -> Vec<Denial> {
    let of_spec = if short.key.is(Kind::CronJob) { Vec::new() } else { validating::denials(cx.cluster(), pod) };
    of_spec.into_iter().chain(usage::refusing_next(cx, short, pod)).collect()
}

/// An Event can be about a template that has been corrected since.
fn is_still_asked_for(plugin: &Plugin, pod: &NewPod) -> bool {
    match plugin {
        Plugin::Account(name) => pod.demand.service_account.as_deref().unwrap_or("default") == name.as_str(),
        Plugin::Priority(name) => pod.needs.priority_class.as_ref() == Some(name),
        _ => true,
    }
}

/// A terminating pod counts against a quota until its time runs out, which only delays its replacement.
fn is_freed_soon(cx: &RuleContext, short: &Short, denial: &Denial) -> bool {
    let leaving =
        cx.subject.pods.iter().filter(|pod| pod.terminating && !cx.has_lasted(pod.gone_by, cx.settings.grace_period));
    let is_of_rollout = leaving.clone().any(|pod| pod.owner.as_ref() != Some(short.key));
    matches!(denial.why, Why::Exceeds { .. }) && (is_of_rollout || leaving.count() >= short.missing as usize)
}

fn refused(cx: &RuleContext, denial: Denial, short: Option<(Key, u32)>) -> Fault {
    let (cause, is_fallback) = (denial.plugin.cause(&cx.subject.key), denial.plugin == Plugin::Selector);
    Fault { is_fallback, ..Fault::new(Code::PodsNotCreated, cause, Refused { denial, short }) }
}

fn clause(denial: &Denial, wording: &Wording) -> String {
    // Anyone who reaches the admission port can name any namespace, so its limits, usage and Events are left out.
    if !wording.names_nodes() {
        match (&denial.plugin, &denial.why) {
            (_, Why::Exceeds { .. }) => return "they need more than the namespace's ResourceQuota has left".to_owned(),
            (Plugin::Quota(_), _) => return "they do not satisfy the namespace's ResourceQuota".to_owned(),
            (Plugin::LimitRange, _) | (_, Why::Quoted(_)) => return format!("{} refuses them", denial.plugin.name()),
            _ => {}
        }
    }
    denial.clause(|said| wording.quote(said), |figure| wording.volatile(figure))
}

impl Evidence for Refused {
    fn say(&self, wording: &Wording) -> String {
        let lead = match &self.short {
            None => "The API server would refuse its pods".to_owned(),
            Some((key, _)) if key.is(Kind::CronJob) => "Its Job cannot be created".to_owned(),
            Some((_, missing)) => {
                format!("{} cannot be created", words::count(wording.volatile_count(*missing as usize), "pod"))
            }
        };
        format!("{lead}: {}.", clause(&self.denial, wording))
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let short = self.short.iter().filter(|(key, _)| !key.is(Kind::CronJob));
        let why = match &self.denial.why {
            Why::Quoted(said) => ("It says", wording.quote(said)),
            _ => ("Because", clause(&self.denial, wording)),
        };
        short
            .map(|(_, missing)| ("Missing pods", missing.to_string()))
            .chain([("Refused by", self.denial.plugin.name()), why])
            .collect()
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        vec![self.fix(cx, spec)]
    }

    fn next_step(&self, _: &RuleContext, _: &Wording) -> Option<String> {
        let name = self.denial.plugin.name();
        Some(match (&self.denial.plugin, &self.denial.why) {
            (Plugin::Quota(_), Why::Exceeds { .. }) => {
                format!("raise {name}, lower the requests, or scale something else down.")
            }
            (Plugin::Quota(_), _) => format!(
                "give every container, init containers included, the requests and limits that {name} counts, or add a LimitRange with defaults for them."
            ),
            (Plugin::LimitRange, _) => {
                "bring each container's requests and limits within the namespace's LimitRange.".to_owned()
            }
            (Plugin::PodSecurity, _) => {
                "remove what violates the level, or relax the namespace's pod-security.kubernetes.io/enforce label."
                    .to_owned()
            }
            (Plugin::Account(account), _) => format!("create ServiceAccount {account}, or correct serviceAccountName."),
            (Plugin::Priority(class), _) => format!("create PriorityClass {class}, or correct priorityClassName."),
            (Plugin::Webhook(_), _) => {
                format!("check that the pods behind {name} are Running, and change what its message asks for.")
            }
            (Plugin::Policy(_), _) => format!("change the pod as {name} asks, or exempt it in the policy's binding."),
            _ => return None,
        })
    }
}

impl Refused {
    /// Offered only where the model knows of this refusal, and of none that the fix would leave.
    fn fix(&self, cx: &RuleContext, spec: &Spec) -> Option<Fix> {
        let (key, _) = self.short.as_ref()?;
        let short = shortfall::shorts(cx).into_iter().find(|short| short.key == key)?;
        let pod = NewPod::of(cx.cluster(), &key.namespace, &short.controller.template)?;
        let (all, limits) = (modelled(cx, &short, &pod), usage::needed_limits(cx));
        match (&self.denial.plugin, &self.denial.why) {
            (Plugin::Account(name), _) if limits.is_empty() && all.iter().all(|it| it.plugin == self.denial.plugin) => {
                fixes::create_account(cx, spec, name)
            }
            // The figures differ where a webhook adds to the pod, and then the model's would be too small.
            (_, why @ Why::Exceeds { .. }) if all.iter().any(|it| it.why == *why) => {
                let is_all = all.iter().all(|it| matches!(it.why, Why::Exceeds { .. }));
                is_all.then(|| fixes::raise_quotas(cx, spec, &limits))?
            }
            _ => None,
        }
    }
}
