//! A template as admission sees it: with the namespace's defaults filled in.

use crate::engine::model::{
    Cluster, Container, Demand, LimitRange, Needs, PriorityClass, Resources, Shared, Template, Text,
};

pub struct NewPod {
    pub namespace: Text,
    pub needs: Shared<Needs>,
    /// Each container has the LimitRanges' defaults, and the overhead is the RuntimeClass's.
    pub demand: Demand,
    /// The whole pod's, without the overhead.
    pub requests: Resources,
    pub limits: Resources,
}

impl NewPod {
    /// `None` for a pod that has been admitted already.
    pub fn of(cluster: &Cluster, namespace: &Text, template: &Template) -> Option<Self> {
        let (written, none) = (template.needs.demand.as_deref()?, Resources::new());
        let mut demand = Demand { overhead: Resources::new(), ..written.clone() };
        let requests = demand.total(&cluster.default_requests(namespace), &none);
        for (_, range) in cluster.all::<LimitRange>(Some(namespace)) {
            for container in &mut demand.containers {
                container.requests.fill_from(&range.container.default_request);
                container.limits.fill_from(&range.container.default_limit);
            }
        }
        // Limits add up as requests do.
        let of_limits = |it: &Container| Container { requests: it.limits.clone(), ..it.clone() };
        let containers = demand.containers.iter().map(of_limits).collect();
        let limits = Demand { containers, pod_requests: demand.pod_limits.clone(), ..Demand::default() };
        let class = template.constraints.runtime_class.as_ref().and_then(|name| cluster.runtime_class(name));
        demand.overhead = class.map_or(&written.overhead, |class| &class.overhead).clone();
        let (namespace, needs) = (namespace.clone(), template.needs.clone());
        Some(Self { namespace, needs, demand, requests, limits: limits.total(&none, &none) })
    }

    /// Its own, else the cluster's default one.
    pub fn priority_class(&self, cluster: &Cluster) -> Option<Text> {
        self.needs.priority_class.clone().or_else(|| {
            let defaults = cluster.all::<PriorityClass>(None).filter(|(_, class)| class.is_default);
            defaults.min_by_key(|(_, class)| class.value).map(|(key, _)| key.name.clone())
        })
    }
}
