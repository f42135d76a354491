//! Which of a subject's controllers are short of pods, and whether one is only waiting its turn.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use crate::engine::findings::RuleContext;
use crate::engine::model::{Activity, Controller, Event, EventReason, Key, Kind, Pod, Strategy, Text};

/// The state of a subject whose controller should be making a pod.
pub const SHORT: &str = "short of pods";
/// The state of a subject whose pods were refused, until they exist.
pub const REFUSED: &str = "refused";

/// The subject's own controller, or one of its ReplicaSets and Jobs.
pub struct Short<'a> {
    pub key: &'a Key,
    pub controller: &'a Controller,
    pub missing: u32,
}

/// A refusal, as a controller passed it on.
pub struct ReportedRefusal<'a> {
    pub said: &'a Text,
    pub since: Option<Timestamp>,
    pub is_event: bool,
}

/// The newest first.
pub fn shorts<'a>(cx: &RuleContext<'a>) -> Vec<Short<'a>> {
    let subject = cx.subject;
    let short = |key: &'a Key, controller: &'a Controller| {
        let missing = if controller.activity == Activity::Active { missing(cx, key, controller) } else { 0 };
        (missing > 0).then_some(Short { key, controller, missing })
    };
    let runs = subject.runs.iter().filter(|(_, run)| !run.meta.deleting);
    let mut all: Vec<Short> = runs.filter_map(|(key, run)| short(key, run)).collect();
    all.sort_by_key(|it| Reverse((it.controller.revision, it.controller.meta.created)));
    if all.is_empty() || subject.key.is(Kind::CronJob) {
        all.extend(subject.controller.and_then(|own| short(&subject.key, own)));
    }
    all
}

fn pods_of<'a>(cx: &RuleContext<'a>, key: &'a Key) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let is_own = *key == cx.subject.key;
    cx.subject.pods.iter().filter(move |pod| is_own || pod.owner.as_ref() == Some(key))
}

fn missing<'a>(cx: &RuleContext<'a>, key: &'a Key, controller: &Controller) -> u32 {
    let made = pods_of(cx, key).filter(|pod| !pod.terminating).count() as u32;
    let has_event = || latest_event(cx, key, controller).is_some();
    let wanted = match Kind::of(&key.kind) {
        Some(Kind::CronJob) => return has_event().into(),
        // Some releases write no status while they cannot make a pod.
        Some(Kind::DaemonSet) if controller.wanted == 0 && has_event() => {
            cx.subject.specs.first().map_or(0, |spec| spec.eligible.len() as u32)
        }
        Some(Kind::DaemonSet) if made >= controller.wanted && has_event() => return lacks_surge(cx, controller).into(),
        // Only its ReplicaSets would show that a rollout's extra pod is missing.
        Some(Kind::Deployment) if controller.refusal.is_some() && !cx.cluster().is_listed(Kind::ReplicaSet) => {
            controller.wanted.max(made.max(controller.counted.unwrap_or(0)).saturating_add(1))
        }
        _ => controller.wanted,
    };
    let counted = match controller.counted {
        _ if made >= wanted => return 0,
        // A StatefulSet's status counts the pods that are terminating.
        Some(counted) if key.is(Kind::StatefulSet) => counted.saturating_sub(cx.subject.pods.len() as u32 - made),
        Some(counted) => counted,
        // A file written by hand may leave out the pods, and the status too.
        None if controller.refusal.is_some() || has_event() => 0,
        None => wanted,
    };
    wanted.saturating_sub(made.max(counted))
}

/// Whether a DaemonSet that surges has outdated pods, and no new one beside any of them.
fn lacks_surge(cx: &RuleContext, own: &Controller) -> bool {
    let Strategy::Rolling { max_surge, .. } = own.rollout.strategy else { return false };
    let is_outdated = |pod: &Arc<Pod>| {
        own.current_label
            .as_ref()
            .is_some_and(|(key, value)| pod.template.labels.get(key).is_some_and(|it| it != value))
    };
    let pods = &cx.subject.pods;
    max_surge.rounded_up(own.wanted) > 0 && pods.len() <= own.wanted as usize && pods.iter().any(is_outdated)
}

/// Its last `FailedCreate`, unless that is about an earlier object of this name, or it has made something since.
fn latest_event<'a>(cx: &RuleContext<'a>, key: &'a Key, controller: &Controller) -> Option<&'a Arc<Event>> {
    let meta = &controller.meta;
    let is_own = |event: &&Arc<Event>| match event.uid.is_empty() || meta.uid.is_empty() {
        true => event.last.is_none() || event.last >= meta.created,
        false => event.uid == meta.uid,
    };
    let events = cx.cluster().events_about(key).filter(|event| event.reason == EventReason::FailedCreate);
    let event = events.filter(is_own).max_by_key(|event| event.last)?;
    let last_made = match key.is(Kind::CronJob) {
        true => cx.subject.runs.iter().map(|(_, run)| run.meta.created).max().flatten().max(controller.last_run),
        false => pods_of(cx, key).filter_map(|pod| pod.since).max(),
    };
    (event.last.is_none() || event.last >= last_made).then_some(event)
}

impl<'a> Short<'a> {
    pub fn reported(&self, cx: &RuleContext<'a>) -> Option<ReportedRefusal<'a>> {
        let of_condition = |controller: &'a Controller| {
            Some(ReportedRefusal {
                said: controller.refusal.as_ref()?,
                since: controller.refused_since,
                is_event: false,
            })
        };
        let of_event = || {
            let event = latest_event(cx, self.key, self.controller)?;
            Some(ReportedRefusal { said: &event.message, since: event.first, is_event: true })
        };
        of_condition(self.controller).or_else(of_event).or_else(|| of_condition(cx.subject.controller?))
    }

    /// When it was made, or last had a pod made or bound.
    pub fn last_progress(&self, cx: &RuleContext<'a>) -> Option<Timestamp> {
        pods_of(cx, self.key).filter_map(|pod| pod.since).max().max(self.controller.meta.created)
    }

    /// The terminating pods that must be gone before it makes their replacements.
    pub fn awaited(&self, cx: &RuleContext<'a>) -> Vec<&'a Arc<Pod>> {
        let Controller { rollout, wanted, .. } = self.controller;
        let waits = self.key.is_any(&[Kind::StatefulSet, Kind::DaemonSet])
            || self.controller.waits_for_failure
            || rollout.strategy == Strategy::Recreate;
        let is_wanted =
            |pod: &Pod| !self.key.is(Kind::StatefulSet) || self.place_of(pod).is_some_and(|it| it < *wanted);
        pods_of(cx, self.key).filter(|pod| waits && pod.terminating && is_wanted(pod)).collect()
    }

    /// Whether it is not trying to make a pod just now, and rightly so.
    pub fn is_holding_back(&self, cx: &RuleContext<'a>) -> bool {
        let (rollout, awaited) = (self.controller.rollout, self.awaited(cx).len() as u32);
        let waits_for_all = rollout.strategy == Strategy::Recreate && awaited > 0;
        let waits_for_lower = || {
            let next = self.next_place(cx);
            pods_of(cx, self.key)
                .any(|pod| (!pod.ready || pod.terminating) && self.place_of(pod).is_some_and(|it| it < next))
        };
        let is_paused = rollout.paused && self.controller.refusal.is_none();
        is_paused || waits_for_all || awaited >= self.missing || rollout.ordered && waits_for_lower()
    }

    /// A StatefulSet's pod's ordinal, counted from the first.
    fn place_of(&self, pod: &Pod) -> Option<u32> {
        pod.key.name.rsplit_once('-')?.1.parse::<u32>().ok()?.checked_sub(self.controller.rollout.first_ordinal)
    }

    /// The place of the first pod that a StatefulSet lacks.
    pub fn next_place(&self, cx: &RuleContext<'a>) -> u32 {
        let taken: FxHashSet<u32> = pods_of(cx, self.key).filter_map(|pod| self.place_of(pod)).collect();
        (0..u32::MAX).find(|place| !taken.contains(place)).unwrap_or(0)
    }
}
