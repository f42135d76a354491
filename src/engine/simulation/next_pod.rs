//! The pod that a controller would make next: from which template, and what admission makes of that.

use super::cause::Cause;
use super::unknown::Unknown;
use super::webhooks::WEBHOOK_KINDS;
use crate::engine::model::understood::RECREATING_OWNERS;
use crate::engine::model::{
    Cluster, Controller, Demand, Key, Kind, Labels, LocalQueue, Needs, Pod, Pvc, Quota, Template, Text, label,
};
use crate::engine::placement::admission::denial::Plugin;
use crate::engine::placement::admission::kueue::add_flavor_tolerations;
use crate::engine::placement::admission::new_pod::NewPod;
use crate::engine::placement::admission::quota::{Charges, QuotaCost, charge};
use crate::engine::placement::admission::validating;
use crate::engine::placement::devices::uses_devices;
use crate::engine::placement::{
    ClusterState, Mode, ObservedPod, Origin, Owners, Profile, admit, admit_needs, admit_pod,
};

const CONTROLLERS: [Kind; 6] =
    [Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController, Kind::Job, Kind::Deployment, Kind::DaemonSet];

/// A pod as it would be once admitted.
pub struct PodSpec {
    pub profile: Profile,
    pub template: Template,
    /// What it counts for against its namespace's quotas.
    pub cost: Charges,
    pub unknowns: Vec<Unknown>,
    /// It is created only once every lower replica is ready.
    pub is_ordered: bool,
    /// It is not created while the old pod is Terminating.
    pub waits_for_old_pod: bool,
}

/// Stands for the wait in a Kueue queue.
pub fn queue_gate() -> Unknown {
    Unknown::Gate("kueue.x-k8s.io/admission".into())
}

/// A StatefulSet's pod has its ordinal at the end of its name.
pub fn ordinal(pod: &Pod) -> Option<u32> {
    pod.owner.as_ref().filter(|owner| owner.is(Kind::StatefulSet))?;
    pod.key.name.rsplit_once('-')?.1.parse().ok()
}

#[derive(Clone, Copy)]
pub struct PodFactory<'a> {
    pub state: &'a ClusterState<'a>,
    pub owners: Owners<'a>,
    /// The cluster before the scenario's changes, which has the templates that the live pods came from.
    pub before: &'a Cluster,
    /// The kinds that may have objects which were not read.
    pub unread: &'a [Text],
    /// Nothing has changed that could end a refusal which a controller reports.
    pub heeds_refusals: bool,
}

impl<'a> PodFactory<'a> {
    /// A pod that exists already, and needs only a node.
    pub fn existing(&self, pod: &Pod) -> PodSpec {
        let template = self.state.admitted(pod);
        PodSpec {
            profile: admit_pod(self.state, pod),
            unknowns: self.unknowns(&pod.key.namespace, &template),
            template,
            cost: Charges::new(),
            is_ordered: false,
            waits_for_old_pod: false,
        }
    }

    /// What the pod's owner makes in its place.
    pub fn replacement(&self, pod: &Pod) -> Result<PodSpec, Cause> {
        let recreates = |owner: &Key| RECREATING_OWNERS.contains(&owner.kind.as_str());
        let owner = pod.owner.as_ref().filter(|owner| pod.controlled || recreates(owner)).ok_or(Cause::NoController)?;
        let cluster = self.state.cluster;
        if owner.is(Kind::DaemonSet) && cluster.lacks(owner) {
            return Err(Cause::NoController);
        }
        let controller = self.controller_of(cluster, pod);
        if let Some(why) = controller.and_then(|it| it.refusal.as_ref()).filter(|_| self.heeds_refusals) {
            return Err(Cause::Refused(why.clone()));
        }
        let keeps_its_spec = |set: &Controller| ordinal(pod).is_some_and(|at| at < set.rollout.partition);
        let mut spec = match controller.filter(|set| !keeps_its_spec(set)) {
            Some(controller) => self.of_template(owner, &pod.key.name, &controller.template, Some(pod))?,
            None => {
                let spec = PodSpec { cost: self.cost_of(pod), ..self.existing(pod) };
                self.with_admission_kinds(spec)
            }
        };
        if !owner.is_any(&CONTROLLERS) && !recreates(owner) || owner.is(Kind::Job) && cluster.lacks(owner) {
            spec.unknowns.push(Unknown::Owner(owner.kind.clone()));
        } else if controller.is_none() && owner.is_any(&CONTROLLERS) && self.unread.contains(&owner.kind) {
            spec.unknowns.push(Unknown::Kind(owner.kind.clone()));
        }
        spec.is_ordered = ordinal(pod).is_some() && controller.is_none_or(|set| set.rollout.ordered);
        // An operator that names its pods cannot create one while the old one has the name.
        spec.waits_for_old_pod =
            owner.is(Kind::StatefulSet) || recreates(owner) || controller.is_some_and(|job| job.waits_for_failure);
        Ok(spec)
    }

    /// The pod `name` of `owner`, made from `written`. A live `sibling` shows what webhooks add to the owner's pods.
    pub fn of_template(
        &self,
        owner: &Key,
        name: &str,
        written: &Template,
        sibling: Option<&Pod>,
    ) -> Result<PodSpec, Cause> {
        let (state, namespace) = (self.state, &owner.namespace);
        let made_from = sibling.and_then(|pod| Some((pod, self.template_of(pod)?))).filter(|(it, _)| it.is_admitted());
        let is_same = |old: &Template| (&old.constraints, &old.needs) == (&written.constraints, &written.needs);
        let mut template = Template { labels: labels(written, sibling).into(), ..written.clone() };
        let mut needs = admit_needs(state, namespace, &template);
        if owner.is(Kind::StatefulSet) {
            self.use_own_claims(&mut needs, namespace, name, sibling);
        }
        let mode = if owner.is(Kind::DaemonSet) { Mode::PerNode } else { Mode::Scheduled };
        let profile_of = |template: &Template, needs: &Needs, pod: Option<&Pod>| {
            let own = Profile { own: (*template.constraints).clone(), mode, ..Profile::default() };
            admit(state, namespace, own, needs, pod.map(|pod| ObservedPod { pod, certain: true }))
        };
        let observed = made_from.filter(|(_, old)| is_same(old)).map(|(pod, _)| pod);
        let mut profile = profile_of(written, &needs, observed);
        if let Some((pod, old)) = made_from {
            let as_written = admit_needs(state, namespace, old);
            for (resource, amount) in &pod.template.needs.requests {
                let added = amount.saturating_sub(as_written.requests.get(resource).copied().unwrap_or(0)).max(0);
                needs.requests.add(resource, added);
            }
            if as_written.priority_class == needs.priority_class {
                needs.priority = pod.template.needs.priority.or(needs.priority);
            }
            if observed.is_none() {
                let learnt = profile_of(old, &as_written, Some(pod)).added;
                profile.added.extend(learnt.into_iter().filter(|added| added.origin == Origin::Admission));
            }
        }
        if let Some(why) = profile.refusal.as_ref().map(ToString::to_string).or_else(|| self.denial(namespace, written))
        {
            return Err(Cause::Refused(why.into()));
        }
        let mut cost = QuotaCost::new(state.cluster, namespace);
        cost.charges = self.cost(namespace, written, &needs);
        if owner.is(Kind::StatefulSet) && (state.cluster.is_listed(Kind::PersistentVolumeClaim) || sibling.is_none()) {
            needs.claim_templates.iter().for_each(|(_, claim)| cost.claims(claim, 1));
        }
        let cost = cost.charges;
        template.constraints = observed.map_or(&written.constraints, |pod| &pod.template.constraints).clone();
        template.needs = needs.into();
        let mut unknowns = self.unknowns(namespace, &template);
        if let Some(queue) = self.queue_of(owner, written, sibling) {
            add_flavor_tolerations(state.cluster, namespace, queue, &mut profile);
            unknowns.push(queue_gate());
        }
        // A mutating webhook may have added what the template lacks.
        unknowns.extend(made_from.iter().flat_map(|(pod, old)| added_unknowns(&pod.template.needs, &old.needs)));
        let spec = PodSpec { profile, template, cost, unknowns, is_ordered: false, waits_for_old_pod: false };
        Ok(self.with_admission_kinds(spec))
    }

    /// The Kueue LocalQueue in which a new pod waits first. A Job that has pods has been admitted as a whole.
    fn queue_of<'t>(&'t self, owner: &Key, written: &'t Template, sibling: Option<&Pod>) -> Option<&'t Text> {
        let cluster = self.state.cluster;
        let of_owner = cluster.controller(owner).and_then(|controller| controller.queue.as_ref());
        let queue = of_owner.or_else(|| written.labels.get(LocalQueue::LABEL))?;
        let is_admitted = owner.is(Kind::Job) && sibling.is_some();
        (!is_admitted && !cluster.lacks(&Key::of(Kind::LocalQueue, &owner.namespace, queue))).then_some(queue)
    }

    /// What a live pod counts for against its namespace's quotas.
    pub fn cost_of(&self, pod: &Pod) -> Charges {
        let written = self.controller_of(self.before, pod).map_or(&pod.template, |controller| &controller.template);
        self.cost(&pod.key.namespace, written, &self.state.admitted(pod).needs)
    }

    /// What the quota controller would count for a new quota, or for a new limit in an old one.
    pub fn counted(&self, key: &Key, quota: &Quota) -> Quota {
        let mut cost = QuotaCost::new(self.state.cluster, &key.namespace);
        self.before.all::<Pvc>(Some(&key.namespace)).for_each(|(_, claim)| cost.claims(claim, 1));
        for mut of_pod in self.before.pods(Some(&key.namespace)).map(|pod| self.cost_of(pod)) {
            let amounts = of_pod.remove(key).unwrap_or_default();
            amounts.iter().for_each(|(name, amount)| charge(&mut cost.charges, key, name, *amount));
        }
        let used = cost.charges.remove(key).unwrap_or_default().into_iter().chain(quota.used.clone()).collect();
        Quota { used, ..quota.clone() }
    }

    /// The limits are those of `written`, since a live pod's are not kept.
    fn cost(&self, namespace: &Text, written: &Template, actual: &Needs) -> Charges {
        let cluster = self.state.cluster;
        let mut cost = QuotaCost::new(cluster, namespace);
        if cluster.all::<Quota>(Some(namespace)).next().is_some() {
            let mut pod = NewPod::of(cluster, namespace, written).unwrap_or_else(|| NewPod {
                namespace: namespace.clone(),
                needs: written.needs.clone(),
                demand: Demand::default(),
                requests: Default::default(),
                limits: Default::default(),
            });
            pod.requests.clone_from(&actual.requests);
            for (name, overhead) in &pod.demand.overhead {
                pod.requests.get_mut(name).into_iter().for_each(|request| *request = request.saturating_sub(*overhead));
            }
            cost.pods(&pod, 1);
        }
        cost.charges
    }

    /// Every real cluster has ServiceAccounts and PriorityClasses, so files that have none left them out.
    fn denial(&self, namespace: &Text, written: &Template) -> Option<String> {
        let cluster = self.state.cluster;
        let has_any = |kind: Kind| cluster.of_kind(kind).next().is_some();
        let denials = validating::denials(cluster, &NewPod::of(cluster, namespace, written)?);
        let denial = denials.into_iter().find(|denial| match denial.plugin {
            Plugin::Account(_) => has_any(Kind::ServiceAccount),
            Plugin::Priority(_) => has_any(Kind::PriorityClass),
            _ => true,
        });
        denial.map(|denial| denial.to_string())
    }

    /// The pod's direct owner or, where that is missing, the Deployment or CronJob above it.
    fn controller_of(&self, cluster: &'a Cluster, pod: &Pod) -> Option<&'a Controller> {
        let direct = cluster.controller(pod.owner.as_ref()?);
        direct.or_else(|| cluster.controller(&self.owners.workload_of_pod(pod))).map(|controller| &**controller)
    }

    /// The template that a live pod came from, if every difference from it is known to be admission's doing.
    fn template_of(&self, pod: &Pod) -> Option<&'a Template> {
        let controller = self.controller_of(self.before, pod)?;
        let (live, written) = (&pod.template.constraints, &controller.template.constraints);
        let is_linked = match &controller.current_label {
            Some((key, value)) => pod.template.labels.get(key) == Some(value),
            // Nobody edits the template of a Job, or of a Deployment's ReplicaSet.
            None => controller.meta.owner.is_some() || pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::Job)),
        };
        let is_alike = label::contains_all(&live.node_selector, &written.node_selector)
            && (written.affinity.is_none() || live.affinity.is_some());
        (is_linked && is_alike).then_some(&controller.template)
    }

    /// A StatefulSet's PVCs outlive its pods, and are found by name.
    fn use_own_claims(&self, needs: &mut Needs, namespace: &Text, name: &str, sibling: Option<&Pod>) {
        for (template, claim) in std::mem::take(&mut needs.claim_templates) {
            let own: Text = format!("{template}-{name}").into();
            let is_mounted = sibling.is_some_and(|pod| pod.template.needs.claims.contains(&own));
            match is_mounted || self.state.cluster.claim(namespace, &own).is_some() {
                true => needs.claims.push(own),
                false => needs.claim_templates.push((template, claim)),
            }
        }
    }

    fn with_admission_kinds(&self, mut spec: PodSpec) -> PodSpec {
        let always = [Kind::Namespace, Kind::ResourceQuota, Kind::LimitRange].into_iter().chain(WEBHOOK_KINDS);
        let named = [
            spec.template.needs.priority_class.as_ref().map(|_| Kind::PriorityClass),
            spec.profile.own.runtime_class.as_ref().map(|_| Kind::RuntimeClass),
        ];
        spec.unknowns.extend(self.unread_among(always.chain(named.into_iter().flatten())));
        spec
    }

    fn unread_among(&self, kinds: impl IntoIterator<Item = Kind>) -> impl Iterator<Item = Unknown> {
        kinds.into_iter().filter(|kind| self.unread.contains(kind.text())).map(Unknown::kind)
    }

    /// What the simulator does not know about scheduling such a pod.
    fn unknowns(&self, namespace: &Text, Template { needs, .. }: &Template) -> Vec<Unknown> {
        let cluster = self.state.cluster;
        let mut unknowns: Vec<Unknown> = added_unknowns(needs, &Needs::default()).collect();
        unknowns.extend(needs.gates.iter().cloned().map(Unknown::Gate));
        if uses_devices(cluster, needs) {
            let has_template = needs.devices.iter().any(|need| need.claim().is_none());
            let kinds = [Kind::ResourceSlice, Kind::ResourceClaim, Kind::DeviceClass, Kind::DeviceTaintRule];
            unknowns.extend(
                self.unread_among(kinds.into_iter().chain(has_template.then_some(Kind::ResourceClaimTemplate))),
            );
        }
        let unread =
            |key: Key| (cluster.get(&key).is_none() && !cluster.lacks(&key)).then_some(Unknown::Kind(key.kind));
        let mut makes_volumes = !needs.claim_templates.is_empty();
        for name in &needs.claims {
            let claim = cluster.claim(namespace, name);
            let volume = claim.and_then(|claim| claim.volume.as_ref());
            makes_volumes |= claim.is_some() && volume.is_none();
            unknowns.extend(unread(Key::of(Kind::PersistentVolumeClaim, namespace, name)));
            unknowns.extend(volume.and_then(|volume| unread(Key::of(Kind::PersistentVolume, "", volume))));
        }
        let kinds = [needs.uses_storage().then_some(Kind::CSINode), makes_volumes.then_some(Kind::StorageClass)];
        unknowns.extend(self.unread_among(kinds.into_iter().flatten()));
        unknowns
    }
}

/// The scheduler and the unknown fields that `needs` has and `written` lacks.
fn added_unknowns<'n>(needs: &'n Needs, written: &'n Needs) -> impl Iterator<Item = Unknown> {
    let scheduler = needs.scheduler.clone().filter(|_| needs.scheduler != written.scheduler);
    let fields = needs.unknown_fields.iter().filter(|field| !written.unknown_fields.contains(field));
    scheduler.map(Unknown::Scheduler).into_iter().chain(fields.cloned().map(Unknown::Field))
}

/// A pod also has the labels that its controller and the webhooks add.
fn labels(written: &Template, sibling: Option<&Pod>) -> Labels {
    let live = sibling.iter().flat_map(|pod| &*pod.template.labels);
    live.chain(&*written.labels).map(|(key, value)| (key.clone(), value.clone())).collect()
}
