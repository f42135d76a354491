//! What the API server adds to a pod that a template does not show.

use crate::engine::model::{
    DefaultSelector, Key, Kind, Labels, Needs, Operator, Pod, Taint, Text, Toleration, label, provider,
};
use crate::engine::placement::{Added, ClusterState, Mode, Origin, Platform, Profile, Refusal, filters};

/// A live pod that shows what admission did to a template.
#[derive(Clone, Copy)]
pub struct ObservedPod<'a> {
    pub pod: &'a Pod,
    /// It is known to come from this very template, so every difference is admission's doing.
    pub certain: bool,
}

/// The profile of the next pod that a template makes. `profile` holds what is known before admission.
pub fn admit(
    state: &ClusterState,
    namespace: &Text,
    mut profile: Profile,
    needs: &Needs,
    observed: Option<ObservedPod>,
) -> Profile {
    if let Some(name) = &profile.own.runtime_class {
        if let Some(class) = state.cluster.runtime_class(name) {
            let origin = Origin::RuntimeClass(name.clone());
            add(&mut profile, origin, class.node_selector.clone(), class.tolerations.clone());
        } else if state.cluster.lacks(&Key::of(Kind::RuntimeClass, "", name)) {
            profile.refusal = Some(Refusal::UnknownRuntimeClass(name.clone()));
        }
    }
    add_namespace_defaults(state, namespace, &mut profile, observed.map(|observed| observed.pod));
    match observed {
        Some(observed) => learn(&mut profile, observed),
        None => {
            let tolerations = providers_tolerations(state.nodes.platform(), &profile, needs);
            add(&mut profile, Origin::Admission, Labels::new(), tolerations);
        }
    }
    profile.volumes = filters::volume_binding::reaches(state, namespace, needs);
    profile
}

/// The profile of an existing pod, by its own spec.
pub fn admit_pod(state: &ClusterState, pod: &Pod) -> Profile {
    let mut profile = Profile { own: (*pod.template.constraints).clone(), ..Profile::default() };
    if pod.is_static {
        profile.own.node_name.clone_from(&pod.node);
        return Profile { mode: Mode::Static, ..profile };
    }
    if pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::DaemonSet)) {
        let tolerations = filters::taint_toleration::daemon_tolerations(profile.own.host_network);
        add(&mut profile, Origin::Admission, Labels::new(), tolerations);
    }
    if !pod.is_admitted() {
        return admit(state, &pod.key.namespace, profile, &pod.template.needs, None);
    }
    profile.volumes = filters::volume_binding::reaches(state, &pod.key.namespace, &pod.template.needs);
    profile
}

/// What the ExtendedResourceToleration plugin adds, where it is on.
pub fn extended_resource_tolerations(needs: &Needs) -> Vec<Toleration> {
    let extended = needs.requests.keys().filter(|name| name.contains('/') && !name.contains("kubernetes.io/"));
    extended.map(|name| Toleration::any_value(name, "NoSchedule")).collect()
}

/// What the provider's admission lets a pod tolerate, because the pod asks for such nodes.
fn providers_tolerations(platform: Platform, profile: &Profile, needs: &Needs) -> Vec<Toleration> {
    let mut added = if platform.is_eks || platform.is_gke { extended_resource_tolerations(needs) } else { Vec::new() };
    let keys = [(platform.is_gke, provider::GKE_TOLERATES), (platform.is_autopilot, provider::AUTOPILOT_TOLERATES)];
    for (key, only) in keys.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, keys)| keys) {
        let asked = profile.requirements().filter(|wanted| wanted.key == *key && wanted.operator == Operator::In);
        let values =
            asked.flat_map(|wanted| wanted.values).filter(|value| only.is_empty() || only.contains(&value.as_str()));
        added.extend(values.map(|value| Toleration::of(&Taint::new(key, &value, "NoSchedule"))));
    }
    added
}

/// An annotation does not prove that its plugin is on, so a live pod has the last word.
fn add_namespace_defaults(state: &ClusterState, name: &Text, profile: &mut Profile, observed: Option<&Pod>) {
    let Some(namespace) = state.cluster.namespace(name) else { return };
    let of_cluster = state.cluster.find::<DefaultSelector>("", "cluster");
    let selector =
        of_cluster.filter(|_| !namespace.is_annotated).map_or(&namespace.node_selector, |default| &default.0);
    if selector.is_empty() && namespace.tolerations.is_empty() {
        return;
    }
    let is_openshift = namespace.is_openshift || of_cluster.is_some() || state.nodes.platform().is_openshift;
    let binds_daemon_sets = is_openshift && profile.mode == Mode::PerNode;
    let newest = observed.is_none().then(|| state.newest_pod(name)).flatten();
    let shown = observed.or(newest.as_deref()).map(|pod| &*pod.template.constraints);
    let selects = binds_daemon_sets || shown.is_none_or(|pod| label::contains_all(&pod.node_selector, selector));
    let tolerations = namespace.tolerations.iter().filter(|t| shown.is_none_or(|pod| pod.tolerations.contains(t)));
    let origin = Origin::Namespace(name.clone());
    add(
        profile,
        origin.clone(),
        if selects { selector.clone() } else { Labels::new() },
        tolerations.cloned().collect(),
    );
    profile.added.iter_mut().filter(|it| it.origin == origin).for_each(|it| it.binds_daemon_sets = binds_daemon_sets);
}

fn add(profile: &mut Profile, origin: Origin, node_selector: Labels, tolerations: Vec<Toleration>) {
    let earlier = profile.added.iter().map(|added| (&added.origin, &added.node_selector));
    let clash =
        std::iter::once((&Origin::Workload, &profile.own.node_selector)).chain(earlier).find_map(|(first, labels)| {
            let (key, value) =
                labels.iter().find(|(key, value)| node_selector.get(*key).is_some_and(|new| new != *value))?;
            let second = (origin.clone(), node_selector.get(key)?.clone());
            Some(Refusal::Clash { key: key.clone(), first: (first.clone(), value.clone()), second })
        });
    profile.refusal = profile.refusal.take().or(clash);
    if !node_selector.is_empty() || !tolerations.is_empty() {
        profile.added.push(Added { origin, node_selector, tolerations, ..Added::default() });
    }
}

/// Takes over what a mutating webhook, or a plugin that no object shows, did to a live pod.
fn learn(profile: &mut Profile, ObservedPod { pod, certain }: ObservedPod) {
    let live = &pod.template.constraints;
    let mut selector = Labels::new();
    if certain {
        // The DaemonSet controller goes by its template, and puts an affinity of its own on each pod.
        if profile.mode != Mode::PerNode {
            profile.own.node_selector.retain(|key, value| live.node_selector.get(key) == Some(value));
            profile.own.affinity.clone_from(&live.affinity);
        }
        selector.clone_from(&live.node_selector);
        for (explained, _) in profile.anded() {
            selector.remove(&explained.key);
        }
    }
    let is_news = |toleration: &&Toleration| {
        !toleration.key.starts_with("node.kubernetes.io/") && !profile.tolerations().any(|known| known == *toleration)
    };
    let tolerations = live.tolerations.iter().filter(is_news).cloned().collect();
    add(profile, Origin::Admission, selector, tolerations);
}
