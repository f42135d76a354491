//! One workload, operand or node, with everything that the rules need to know about it.

use std::sync::Arc;

use jiff::Timestamp;

use super::analysis::Peer;
use super::eligible::Eligible;
use crate::engine::model::{
    Activity, Controller, FieldPath, Key, Kind, Meta, Pod, Requirement, Resource, Shared, Template, Text,
};
use crate::engine::operands::Placement;
use crate::engine::placement::admission::quota::Charges;
use crate::engine::placement::{Mode, Profile};
use crate::engine::settings::{Adapter, Role};
use crate::engine::simulation::PodResult;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpecSource {
    /// The object's own template or fields.
    Written,
    /// Copied from something that it owns, since the object itself is not read.
    Inferred,
    /// A pod that has its node, and will not ask for another.
    BoundPod,
}

/// One set of constraints that the subject's next pods will have.
#[derive(Clone, Debug)]
pub struct Spec {
    pub written: Placement,
    pub source: SpecSource,
    /// After admission.
    pub profile: Shared<Profile>,
    pub eligible: Eligible,
    /// `None` for a custom resource, which does not show its pods' labels and needs.
    pub template: Option<Template>,
}

/// What the simulator says of one workload once manifests are applied.
#[derive(Default)]
pub struct Prediction<'a> {
    /// Its pods that are not sure to run.
    pub pods: Vec<&'a PodResult>,
    /// By quota, the limits that would admit every pod.
    pub quota_needed: Option<&'a Charges>,
    /// `pods` hold only if something happens that may not, such as a restart.
    pub is_conditional: bool,
    /// Its manifest is known to change nothing about its pods, or is not applied at all.
    pub is_unchanged: bool,
    /// It is not among the manifests.
    pub is_outside_manifests: bool,
}

#[derive(Default)]
pub struct Subject<'a> {
    pub key: Key,
    pub meta: Option<&'a Meta>,
    /// Its own object, if that has a pod template.
    pub controller: Option<&'a Controller>,
    /// Its ReplicaSets and Jobs.
    pub runs: Vec<(&'a Key, &'a Controller)>,
    pub resource: Option<&'a Resource>,
    pub adapter: Option<&'a Adapter>,
    pub activity: Activity,
    pub specs: Vec<Spec>,
    /// Its unfinished pods, in order of key.
    pub pods: Vec<Arc<Pod>>,
    /// The workloads that it owns.
    pub children: Vec<Key>,
    /// The pods of those workloads.
    pub child_pods: Vec<Arc<Pod>>,
    /// Set for a manifest: the specs of the object that it would replace.
    pub replaces: Option<Vec<Spec>>,
    /// For a manifest, or a workload that manifests would harm.
    pub prediction: Option<&'a Prediction<'a>>,
    /// The API server's words on why it refuses the pods.
    pub refusal: Option<Text>,
    pub had_nodes: bool,
    /// What the last view had noticed of it; `None` when there is no earlier view to tell.
    pub noticed: Option<Vec<(&'static str, Timestamp)>>,
}

impl Subject<'_> {
    pub fn is_manifest(&self) -> bool {
        self.replaces.is_some()
    }

    /// Whether it is a manifest that asks for pods unlike those that it has, so that it answers for their failure.
    pub fn is_changed_manifest(&self) -> bool {
        self.is_manifest() && !self.prediction.is_some_and(|it| it.is_unchanged)
    }

    pub fn as_peer(&self) -> Option<Peer> {
        let spec = self.specs.first()?;
        Peer::new(&self.key, self.activity, &spec.profile, spec.eligible.unnoted())
    }

    pub fn role(&self) -> Option<Role> {
        self.adapter.map(|adapter| adapter.role)
    }

    /// A CronJob between runs, or a workload that is scaled to zero or suspended.
    pub fn is_dormant(&self) -> bool {
        self.pods.is_empty() && (self.key.is(Kind::CronJob) || self.activity == Activity::Idle)
    }

    pub fn is_daemon_set(&self) -> bool {
        self.key.is(Kind::DaemonSet)
    }

    /// The pods that are here to stay: not terminating, and not about to be replaced by a manifest.
    pub fn live_pods(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        let is_manifest = self.is_manifest();
        self.pods.iter().filter(move |pod| !pod.terminating && !is_manifest)
    }

    /// How many pods its controllers want and have not created, by their own count and by the pods that there are.
    pub fn missing_pods(&self) -> u32 {
        let short = |key: &Key, controller: &Controller| {
            let made =
                self.live_pods().filter(|pod| *key == self.key || pod.owner.as_ref() == Some(key)).count() as u32;
            // A file written by hand may leave out the pods, and the status too.
            let counted = controller.counted.or(controller.refusal.as_ref().map(|_| 0));
            counted.map_or(0, |counted| controller.wanted.saturating_sub(made.max(counted)))
        };
        let of_runs = self.runs.iter().fold(0u32, |sum, (key, run)| sum.saturating_add(short(key, run)));
        let is_active =
            self.activity != Activity::Finished && !self.is_manifest() && !self.meta.is_some_and(|it| it.deleting);
        if is_active { self.controller.map_or(0, |own| short(&self.key, own)).max(of_runs) } else { 0 }
    }

    /// Its own controller, then its ReplicaSets and Jobs.
    pub fn controllers(&self) -> impl Iterator<Item = (&Key, &Controller)> {
        self.controller.map(|own| (&self.key, own)).into_iter().chain(self.runs.iter().copied())
    }

    /// How many of the pods that its controllers want do not exist, whatever their status says.
    pub fn absent_pods(&self) -> u32 {
        let absent = |key: &Key, controller: &Controller| {
            // A file written by hand may leave out the pods.
            let is_stored = controller.meta.created.is_some() || controller.counted.is_some();
            if !is_stored || controller.wanted == 0 || controller.meta.deleting {
                return 0;
            }
            let live = self.live_pods().filter(|pod| *key == self.key || pod.owner.as_ref() == Some(key));
            controller.wanted.saturating_sub(live.count() as u32)
        };
        if self.activity == Activity::Finished || self.is_manifest() || self.meta.is_some_and(|it| it.deleting) {
            return 0;
        }
        let of_runs = self.runs.iter().fold(0u32, |sum, (key, run)| sum.saturating_add(absent(key, run)));
        self.controller.map_or(0, |own| absent(&self.key, own)).max(of_runs).max(self.missing_pods())
    }

    pub fn waiting_pods(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        self.live_pods().filter(|pod| pod.is_waiting())
    }
}

impl Spec {
    pub fn is_scheduled(&self) -> bool {
        self.profile.mode == Mode::Scheduled
    }

    /// Where a requirement is written.
    pub fn path_of(&self, wanted: &Requirement) -> Option<FieldPath> {
        let (fields, own) = (&self.written.fields, &self.written.profile.own);
        if own.node_selector.contains_key(&wanted.key) {
            return Some(fields.node_selector.as_ref()?.child(&wanted.key));
        }
        let mut terms = own.affinity.iter().flatten().enumerate();
        let found =
            terms.find_map(|(term, parts)| Some((term, parts.match_expressions.iter().position(|r| r == wanted)?)));
        match (found, &fields.terms) {
            (Some((term, part)), Some(terms)) => {
                Some(terms.join(&FieldPath::of(&[&term.to_string(), "matchExpressions", &part.to_string()])))
            }
            (Some(_), None) => fields.expressions.clone(),
            (None, _) => self.selector_path(),
        }
    }

    pub fn selector_path(&self) -> Option<FieldPath> {
        self.written.fields.node_selector.clone()
    }

    /// Which of an operand's sets of constraints it is.
    pub fn name(&self) -> Text {
        self.written.name.non_empty().unwrap_or_else(|| self.written.fields.base.to_string().into())
    }
}
