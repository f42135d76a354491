//! `drain-blocked`: with every pod healthy, the API server would still refuse to evict one of the workload's.

use std::sync::Arc;

use serde_json::json;

use crate::engine::findings::fixes::{Kubectl, Patch};
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Voice};
use crate::engine::model::{Amount, Budget, Code, FieldPath, Key, Pod, words};
use crate::engine::simulation::{Quorum, is_switched_over};

#[derive(Debug)]
enum Blocked {
    /// With no quorum, it cannot count its pods' replicas.
    Always {
        budget: Key,
        quorum: Option<Quorum>,
        eased: Option<Budget>,
    },
    Overlap(Vec<Key>),
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let cluster = cx.cluster();
    let is_evicted = |pod: &&Arc<Pod>| pod.node.is_some() && !pod.is_static && !cx.subject.is_daemon_set();
    let pods: Vec<&Arc<Pod>> = cx.subject.live_pods().filter(is_evicted).collect();
    let Some(namespace) = pods.first().map(|pod| pod.key.namespace.as_str()) else { return Vec::new() };
    let covers =
        |budget: &Budget, pod: &Pod| budget.selector.as_ref().is_some_and(|by| by.matches(&pod.template.labels));
    let mut unlike = pods.clone();
    unlike.dedup_by(|a, b| a.template.labels == b.template.labels);
    let budgets = cluster.all::<Budget>(Some(namespace));
    let budgets: Vec<_> = budgets.filter(|(_, budget)| unlike.iter().any(|pod| covers(budget, pod))).collect();
    for pod in &unlike {
        let covering: Vec<Key> =
            budgets.iter().filter(|(_, it)| covers(it, pod)).map(|(key, _)| (*key).clone()).collect();
        if covering.len() > 1 {
            return vec![Fault::new(Code::DrainBlocked, words::all(&covering), Blocked::Overlap(covering))];
        }
    }
    let fault = |(key, budget): (&Key, &Arc<Budget>)| {
        let allows = |budget: &Budget, pods: &[&Arc<Pod>]| {
            Quorum::of(cluster, budget, pods).is_some_and(|it| !it.never_allows())
        };
        let own: Vec<&Arc<Pod>> = pods.iter().copied().filter(|pod| covers(budget, pod)).collect();
        // Other workloads' pods can only add to what it allows, so they are read only where that could matter.
        if allows(budget, &own) || own.iter().any(|pod| is_switched_over(cluster, pod)) {
            return None;
        }
        let all: Vec<&Arc<Pod>> = cluster.pods(Some(namespace)).filter(|pod| covers(budget, pod)).collect();
        let one_less = Amount::Count((all.len() as u32).saturating_sub(1));
        let eased = [(None, Some(Amount::Count(1))), (Some(one_less), None)]
            .map(|(min_available, max_unavailable)| Budget { min_available, max_unavailable, ..Budget::clone(budget) });
        let eased = eased.into_iter().find(|eased| allows(eased, &all));
        let facts = Blocked::Always { budget: key.clone(), quorum: Quorum::of(cluster, budget, &all), eased };
        (!allows(budget, &all)).then(|| Fault::new(Code::DrainBlocked, key.to_string(), facts))
    };
    budgets.into_iter().filter_map(fault).collect()
}

impl Evidence for Blocked {
    fn say(&self, voice: &Voice) -> String {
        let why = match self {
            Self::Always { budget, quorum: Some(Quorum { desired, expected }), .. } => {
                let (desired, expected) =
                    (voice.passing(desired), voice.passing(words::count(*expected as usize, "pod")));
                format!("Budget {} wants {desired} of {expected} available, and so allows no eviction", budget.name)
            }
            Self::Always { budget, .. } => {
                format!("Budget {} cannot count its pods' replicas, and so allows no eviction", budget.name)
            }
            Self::Overlap(budgets) => {
                let names = words::all(budgets.iter().map(|budget| &budget.name));
                format!("Budgets {names} cover the same pod, and the API server evicts none that has several")
            }
        };
        format!("{why}: a drain of its node would never finish.")
    }

    fn rows(&self, voice: &Voice) -> Vec<Row> {
        match self {
            Self::Always { budget, quorum, .. } => vec![
                ("Budget", budget.name.to_string()),
                ("Pods expected", quorum.map(|quorum| voice.passing(quorum.expected)).unwrap_or_default()),
                ("Must stay available", quorum.map(|quorum| voice.passing(quorum.desired)).unwrap_or_default()),
            ],
            Self::Overlap(budgets) => vec![("Budgets", words::all(budgets.iter().map(|budget| &budget.name)))],
        }
    }

    fn fixes(&self, cx: &RuleContext, _: &Spec) -> Vec<Option<Fix>> {
        let Self::Always { budget, eased: Some(eased), .. } = self else { return Vec::new() };
        let field =
            |name, amount: Option<Amount>| (FieldPath::of(&["spec", name]), json!(amount.map(|it| it.rounded_up(0))));
        let edits = [field("minAvailable", eased.min_available), field("maxUnavailable", eased.max_unavailable)];
        let summary =
            format!("Let budget {} spare one pod at a time. A lone replica is down while it moves.", budget.name);
        vec![Some(Fix {
            summary,
            command: Kubectl::of(cx).patch(budget, &Patch::new(&json!({}), &edits)),
            ..Fix::default()
        })]
    }
}
