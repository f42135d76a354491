//! A pod's spec, from a pod or from a template.

use super::security::{Exposure, SecurityContext};
use super::storage::{self, Present};
use super::unknown_fields::{KnownFields, WithUnknown};
use super::wire::{Image, Metadata, Name, NodeSelector, PluginHostPath, Quantities, ResourceRequirements, resources};
use crate::engine::model::{
    self, Constraints, ContainerRole, Demand, DeviceNeed, HostPort, Labels, Needs, PluginPath, PodTerm, Resources,
    Spread, Template, Text, Toleration, kubernetes_form, provider, understood,
};

kubernetes_form! {
    pub struct PodSpec {
        node_name: Text,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        runtime_class_name: Text,
        os: Name,
        host_network: bool,
        host_pid as "hostPID": bool,
        host_ipc as "hostIPC": bool,
        host_users: Option<bool>,
        scheduler_name: Text,
        scheduling_gates: Vec<Name>,
        scheduling_group: SchedulingGroup,
        resource_claims: Vec<PodResourceClaim>,
        topology_spread_constraints: Vec<Spread>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: ResourceRequirements,
        overhead: Quantities,
        volumes: Vec<WithUnknown<Volume>>,
        security_context: SecurityContext,
        service_account_name: Text,
        service_account: Text,
        priority: Option<i32>,
        priority_class_name: Text,
        preemption_policy: Text,
        active_deadline_seconds: Option<i64>,
    }
    pub struct SchedulingGroup { pod_group_name: Text }
    pub struct PodResourceClaim { name: Text, resource_claim_name: Text, resource_claim_template_name: Text }
    pub struct Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    pub struct NodeAffinity {
        required_during_scheduling_ignored_during_execution: Option<NodeSelector>,
        preferred_during_scheduling_ignored_during_execution: Vec<PreferredNodes>,
    }
    pub struct PreferredNodes { preference: crate::engine::model::Term }
    pub struct PodAffinity {
        required_during_scheduling_ignored_during_execution: Vec<PodTerm>,
        preferred_during_scheduling_ignored_during_execution: Vec<PreferredPods>,
    }
    pub struct PreferredPods { pod_affinity_term: Topology }
    pub struct Topology { topology_key: Text }
    pub struct Container {
        name: Text,
        image: Image,
        restart_policy: Text,
        resources: ResourceRequirements,
        ports: Vec<Port>,
        security_context: SecurityContext,
    }
    pub struct Port {
        container_port: i32, host_port: i32, protocol: Text,
        host_ip as "hostIP": Text,
    }
    pub struct Volume {
        name: Text,
        persistent_volume_claim: ClaimSource,
        ephemeral: Option<Box<Ephemeral>>,
        empty_dir: Option<EmptyDir>,
        host_path: Option<HostPath>,
        csi: storage::Csi,
        nfs: Option<Present>,
        iscsi: Option<Present>,
    }
    pub struct HostPath { path: PluginHostPath }
    pub struct EmptyDir { medium: Text }
    pub struct ClaimSource { claim_name: Text }
    pub struct Ephemeral { volume_claim_template: storage::Pvc }
}

impl KnownFields for PodSpec {
    const KNOWN: &[&str] = understood::POD_FIELDS;
}

impl KnownFields for Volume {
    const KNOWN: &[&str] = understood::VOLUME_FIELDS;
}

/// A template's constraints and needs, before admission.
pub fn template(
    metadata: Metadata,
    spec: WithUnknown<PodSpec>,
    claim_templates: &[storage::Pvc],
) -> Result<Template, String> {
    let (constraints, mut needs) = split(&metadata, spec, false, |_, _| Ok(()))?;
    for template in claim_templates {
        needs.claim_templates.push((template.metadata.name.clone(), storage::claim(template)?));
    }
    Ok(Template { labels: metadata.labels.into(), constraints: constraints.into(), needs: needs.into() })
}

/// `resize` may change the requests of a running container, given its name.
pub fn split(
    metadata: &Metadata,
    WithUnknown { known: spec, unknown }: WithUnknown<PodSpec>,
    is_admitted: bool,
    resize: impl Fn(&Text, &mut Resources) -> Result<(), String>,
) -> Result<(Constraints, Needs), String> {
    let role = |c: &Container| if c.restart_policy == "Always" { ContainerRole::Sidecar } else { ContainerRole::Init };
    let init = spec.init_containers.iter().map(|container| (role(container), container));
    let all = init.chain(spec.containers.iter().map(|container| (ContainerRole::Main, container)));
    let mut demand = Demand {
        pod_requests: resources(&spec.resources.requests)?,
        pod_limits: resources(&spec.resources.limits)?,
        overhead: resources(&spec.overhead)?,
        service_account: spec.service_account_name.non_empty().or_else(|| spec.service_account.non_empty()),
        has_deadline: spec.active_deadline_seconds.is_some(),
        ..Demand::default()
    };
    let mut needs = Needs { looks_windows: spec.security_context.windows_options.host_process, ..Needs::default() };
    for (role, container) in all {
        let limits = resources(&container.resources.limits)?;
        let mut requests = limits.clone();
        requests.extend(resources(&container.resources.requests)?);
        needs.looks_windows |= container.image.0.is_some();
        if role != ContainerRole::Init {
            needs.ports.extend(container.ports.iter().filter_map(|port| host_port(port, spec.host_network)));
            resize(&container.name, &mut requests)?;
        }
        demand.containers.push(model::Container { name: container.name.clone(), role, requests, limits });
    }
    needs.requests = demand.total(&Resources::new(), &Resources::new());
    needs.demand = (!is_admitted).then(|| Demand { breaches: exposure(&spec).breaches(), ..demand }.into());
    needs.annotations = metadata.eviction_annotations();
    needs.unknown_fields = unknown;
    let finalizers = metadata.finalizers.iter();
    needs.unknown_finalizers =
        finalizers.filter(|it| !understood::POD_FINALIZERS.contains(&it.as_str())).cloned().collect();
    for volume in &spec.volumes {
        needs.unknown_fields.extend(volume.unknown.iter().map(|source| format!("volumes.{source}").into()));
        needs.claims.extend(volume.persistent_volume_claim.claim_name.non_empty());
        needs.csi_drivers.extend(volume.csi.driver.non_empty());
        needs.plugin_paths.extend(volume.host_path.as_ref().and_then(|it| PluginPath::of(&it.path.0)));
        let is_local = volume.host_path.is_some() || volume.empty_dir.as_ref().is_some_and(|it| it.medium != "Memory");
        needs.local_volumes.extend(is_local.then(|| volume.name.clone()));
        needs.has_empty_dir |= volume.empty_dir.is_some();
        if let Some(ephemeral) = &volume.ephemeral {
            needs.claim_templates.push((volume.name.clone(), storage::claim(&ephemeral.volume_claim_template)?));
        }
    }
    needs.preferred_labels = preferred_labels(&spec.affinity);
    needs.affinity = spec.affinity.pod_affinity.required_during_scheduling_ignored_during_execution;
    needs.anti_affinity = spec.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution;
    (needs.soft_spread, needs.spread) =
        spec.topology_spread_constraints.into_iter().partition(|spread| spread.when_unsatisfiable == "ScheduleAnyway");
    needs.scheduler =
        spec.scheduler_name.non_empty().filter(|name| !provider::DEFAULT_SCHEDULERS.contains(&name.as_str()));
    needs.gates = spec.scheduling_gates.into_iter().map(|gate| gate.name).collect();
    needs.devices = (spec.resource_claims.into_iter())
        .map(|it| {
            it.resource_claim_name
                .non_empty()
                .map_or(DeviceNeed::Template(it.resource_claim_template_name), DeviceNeed::Claim)
        })
        .collect();
    (needs.priority, needs.priority_class) = (spec.priority, spec.priority_class_name.non_empty());
    needs.never_preempts = spec.preemption_policy == "Never";
    let required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
    let constraints = Constraints {
        node_name: spec.node_name.non_empty(),
        node_selector: spec.node_selector,
        affinity: required.map(|required| required.node_selector_terms),
        tolerations: spec.tolerations,
        runtime_class: spec.runtime_class_name.non_empty(),
        os: spec.os.name.non_empty(),
        host_network: spec.host_network,
    };
    Ok((constraints, needs))
}

fn exposure(spec: &PodSpec) -> Exposure<'_> {
    let containers = || spec.init_containers.iter().chain(&spec.containers);
    Exposure {
        pod: &spec.security_context,
        containers: containers().map(|container| &container.security_context).collect(),
        os: &spec.os,
        shares_host_namespaces: spec.host_network || spec.host_pid || spec.host_ipc,
        has_own_users: spec.host_users == Some(false),
        has_host_port: containers().flat_map(|it| &it.ports).any(|port| host_port(port, spec.host_network).is_some()),
        has_host_path: spec.volumes.iter().any(|volume| volume.host_path.is_some()),
        has_restricted_volume: spec.volumes.iter().any(|volume| volume.nfs.is_some() || volume.iscsi.is_some()),
    }
}

fn host_port(port: &Port, host_network: bool) -> Option<HostPort> {
    let number = if host_network && port.host_port == 0 { port.container_port } else { port.host_port };
    (number > 0).then(|| HostPort {
        port: number,
        protocol: port.protocol.non_empty().unwrap_or_else(|| "TCP".into()),
        address: if port.host_ip == "0.0.0.0" { Text::default() } else { port.host_ip.clone() },
    })
}

fn preferred_labels(affinity: &Affinity) -> Vec<Text> {
    let of_nodes = affinity.node_affinity.preferred_during_scheduling_ignored_during_execution.iter();
    let of_nodes = of_nodes.flat_map(|it| &it.preference.match_expressions).map(|it| &it.key);
    let of_pods = [&affinity.pod_affinity, &affinity.pod_anti_affinity].into_iter();
    let of_pods = of_pods.flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);
    of_nodes.chain(of_pods.map(|it| &it.pod_affinity_term.topology_key)).cloned().collect()
}
