//! What admission makes of a template's requests and priority.

use crate::engine::model::{Cluster, Needs, PriorityClass, Resources, Template, Text};
use crate::engine::placement::ClusterState;

/// A template's needs as its next pod would have them.
pub fn admit_needs(state: &ClusterState, namespace: &Text, template: &Template) -> Needs {
    let cluster = state.cluster;
    let mut needs = (*template.needs).clone();
    if let Some(demand) = needs.demand.take() {
        let class = template.constraints.runtime_class.as_ref().and_then(|name| cluster.runtime_class(name));
        let none = Resources::new();
        needs.requests =
            demand.total(&cluster.default_requests(namespace), class.map_or(&none, |class| &class.overhead));
        admit_priority(cluster, &mut needs);
    }
    needs.expand_label_keys(&template.labels);
    needs
}

fn admit_priority(cluster: &Cluster, needs: &mut Needs) {
    let class = match &needs.priority_class {
        Some(name) => cluster.find::<PriorityClass>("", name),
        None => {
            let defaults = cluster.all::<PriorityClass>(None).map(|(_, class)| class).filter(|class| class.is_default);
            defaults.min_by_key(|class| class.value)
        }
    };
    let built_in = needs.priority_class.as_ref().and_then(PriorityClass::built_in);
    needs.priority = needs.priority.or(class.map(|class| class.value)).or(built_in);
    needs.never_preempts |= class.is_some_and(|class| class.never_preempts);
}
