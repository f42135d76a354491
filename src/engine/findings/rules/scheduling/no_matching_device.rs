//! `unschedulable` before any pod is Pending: the ResourceClaims of a manifest, or of a workload that has no pods yet,
//! could not be allocated even if every device were free. For a running workload, no ResourceSlice has its devices any more.

use crate::engine::findings::diagnosis::autoscaler::asked_of_a_new_node;
use crate::engine::findings::diagnosis::obstacle::Obstacles;
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Severity};
use crate::engine::placement::devices::PodClaims;
use crate::engine::placement::filters::dynamic_resources;
use crate::engine::placement::{Candidate, Profile, checks, growth};

/// The state of a workload that ran on devices which are no longer published.
const DEVICES_LOST: &str = "devices lost";

#[derive(Debug)]
struct NoMatchingDevice(Obstacles);

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    cx.next_specs().filter_map(|spec| Some(check_spec(cx, spec)?.of(spec))).collect()
}

fn check_spec(cx: &RuleContext, spec: &Spec) -> Option<Fault> {
    let subject = cx.subject;
    let is_live = !subject.is_manifest() && !subject.is_dormant();
    let has_run = || subject.live_pods().any(|pod| pod.running) || cx.was_noticed(DEVICES_LOST);
    let template = spec.template.as_ref().filter(|_| !is_live || has_run())?;
    let claims = PodClaims::of(cx.cluster(), &subject.key.namespace, &template.needs);
    if claims.is_empty() || spec.eligible.is_empty() {
        return None;
    }
    let (namespace, profile) = (&subject.key.namespace, &*spec.profile);
    // Which devices are held makes no difference to a live workload, and this way like claims are allocated only once.
    let leave_out = if is_live { &subject.pods[..0] } else { &subject.pods[..] };
    let candidate = Candidate { namespace, labels: &template.labels, profile, needs: &template.needs, leave_out };
    let mut checks = checks(profile, cx.nodes());
    checks.extend(dynamic_resources::checks(cx.state(), &candidate, &checks));
    let obstacles = Obstacles::find(cx, &checks, &spec.eligible)?;
    let can_grow = || {
        let (profile, requests) = asked_of_a_new_node(cx, spec, Profile::clone(&spec.profile));
        growth(&profile, &requests, cx.nodes()).is_some_and(|(_, bar)| bar.is_none())
    };
    let severity = match obstacles.devices() {
        shortage if is_live => {
            let is_lost = shortage.is_some_and(|it| it.is_unpublished(cx)) && !can_grow();
            // A driver that restarts withdraws its ResourceSlices for a moment.
            if !is_lost || !cx.has_lasted(cx.notice(DEVICES_LOST), cx.settings.grace_period) {
                return None;
            }
            Severity::Error
        }
        Some(shortage) if shortage.is_for_now() => return None,
        // Nodes with devices are costly, so their pool is often at zero until a pod needs one.
        Some(shortage) if shortage.is_lack_of_devices() => {
            if !subject.is_manifest() {
                return None;
            }
            if can_grow() || !shortage.is_modelled() { Severity::Warning } else { Severity::Error }
        }
        None if claims.unusable.is_none() => return None,
        _ if subject.is_manifest() => Severity::Error,
        _ => Severity::Warning,
    };
    let cause = obstacles.devices().map_or_else(|| format!("devices {}", subject.key), |it| it.cause(&subject.key));
    let field = if template.needs.devices.is_empty() { "containers" } else { "resourceClaims" };
    let fault = Fault::new(Code::Unschedulable, cause, NoMatchingDevice(obstacles));
    Some(fault.graded(severity).at(Some(spec.written.fields.base.child(field))))
}

impl Evidence for NoMatchingDevice {
    fn say(&self, wording: &Wording) -> String {
        format!("Its next pod would be Pending: {}.", self.0.say(wording))
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        self.0.rows(wording)
    }

    fn fixes(&self, cx: &RuleContext, _: &Spec) -> Vec<Option<Fix>> {
        self.0.devices().map(|shortage| shortage.fix(cx)).into_iter().collect()
    }

    fn next_step(&self, _: &RuleContext, _: &Wording) -> Option<String> {
        self.0.devices()?.next_step().map(str::to_owned)
    }
}
