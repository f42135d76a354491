//! A what-if's answer: the verdict in one sentence, what would cure it, and what it rests on.

use super::scope::alike;
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::model::{Key, Kind, Pod, Requirement, Text, words};
use crate::engine::placement::scenario::Action;
use crate::engine::placement::{LabelEdit, Owners, Scenario};
use crate::engine::simulation::{Cause, Forecast, MoreNodes, Outcome, Plan, PodFate, PoolRoom};

const MOST_CURES: usize = 10;

#[derive(Debug)]
pub struct WhatIf {
    pub outcome: Outcome,
    pub sentence: String,
    /// The smallest changes that would mend it, each a sentence.
    pub cures: Vec<String>,
    /// Sentences on which nodes are meant, and on what the verdict assumes.
    pub notes: Vec<String>,
    pub action: Option<Action>,
    pub edited_nodes: Vec<Text>,
    pub forecast: Forecast,
    pub rooms: Vec<PoolRoom>,
    pub more_nodes: MoreNodes,
    /// Pods that `kubectl drain` refuses without `--force`, and without `--delete-emptydir-data`.
    pub needs_force: Vec<Key>,
    pub needs_delete_emptydir_data: Vec<Key>,
    /// DaemonSet pods that their controller would delete.
    pub deleted: Vec<Displaced>,
    pub aftermath: Aftermath,
    pub not_checked: Vec<Text>,
}

/// How the cluster would then differ.
#[derive(Debug, Default)]
pub struct Aftermath {
    pub opened: Vec<Finding>,
    pub closed: Vec<Finding>,
    /// Workloads that, or one of whose pods, would lose their last eligible node.
    pub stranded: Vec<Key>,
    /// Workloads whose number of eligible nodes would change, with the number before and after.
    pub moved: Vec<(Key, usize, usize)>,
    /// Workloads that use an edited label as a `topologyKey`.
    pub topology_users: Vec<Key>,
    /// Pods that a `NoExecute` taint would evict, or that would go with their node.
    pub evicted: Vec<Displaced>,
}

#[derive(Clone, Debug)]
pub struct Displaced {
    pub pod: Key,
    pub workload: Key,
    pub node: Text,
    pub why: String,
}

impl Displaced {
    pub(super) fn new(owners: Owners, pod: &Pod, why: String) -> Self {
        let (workload, node) = (owners.workload_of_pod(pod), pod.node.clone().unwrap_or_default());
        Self { pod: pod.key.clone(), workload, node, why }
    }
}

impl WhatIf {
    pub(super) fn new(
        view: &View,
        (scenario, plan): (&Scenario, &Plan),
        deleted: Vec<Displaced>,
        (forecast, rooms, more_nodes): (Forecast, Vec<PoolRoom>, MoreNodes),
        aftermath: Aftermath,
    ) -> Self {
        let is_about_nodes = scenario.edits_nodes() || scenario.action.is_some();
        let edited_nodes: Vec<Text> = view.nodes.names(plan.nodes).filter(|_| is_about_nodes).cloned().collect();
        let drained = |wanted: fn(&PodFate) -> bool| {
            let pods = forecast.pods.iter().filter(|it| plan.evicts() && it.preempted_by.is_none() && wanted(it));
            pods.map(|it| it.pod.key.clone()).collect()
        };
        let mut answer = Self {
            outcome: forecast.outcome,
            sentence: forecast.sentence(&deed(scenario, &edited_nodes)),
            cures: cures(view, &forecast, &more_nodes),
            notes: Vec::new(),
            action: scenario.action,
            needs_force: drained(|it| !it.pod.controlled || it.cause == Cause::Bare),
            needs_delete_emptydir_data: drained(|it| it.pod.template.needs.has_empty_dir),
            not_checked: view.not_checked(),
            edited_nodes,
            forecast,
            rooms,
            more_nodes,
            deleted,
            aftermath,
        };
        let stranded = &answer.aftermath.stranded;
        if answer.outcome == Outcome::Safe && scenario.action.is_none() && !stranded.is_empty() {
            answer.outcome = Outcome::Uncertain;
            let stranded = words::some(stranded);
            answer.sentence =
                format!("This change leaves {stranded} with no node for the next pod, whenever that is made.");
        }
        answer.notes = answer.notes(view, scenario, plan);
        answer
    }

    fn notes(&self, view: &View, scenario: &Scenario, plan: &Plan) -> Vec<String> {
        let pods = |keys: &[Key]| words::some(keys.iter().map(|key| format!("{}/{}", key.namespace, key.name)));
        let flag = |flag: &str, keys: &[Key]| {
            (!keys.is_empty()).then(|| format!("The drain needs `{flag}` for {}; that is taken as given.", pods(keys)))
        };
        let mut assumed: Vec<&Key> =
            self.forecast.pods.iter().filter(|it| it.is_assumed).map(|it| &it.subject).collect();
        assumed.sort();
        assumed.dedup();
        let assumed = (!assumed.is_empty()).then(|| words::some(assumed));
        let has_no_budgets = plan.evicts()
            && self.not_checked.contains(Kind::PodDisruptionBudget.text())
            && self.forecast.unseen.is_empty()
            && !self.forecast.pods.is_empty();
        let unseen = (!self.forecast.unseen.is_empty()).then(|| words::all(&self.forecast.unseen));
        let orders = self.forecast.orders.filter(|_| self.forecast.pods.len() > 1).map(|orders| match orders.failed {
            0 => format!("None of the {} orders and choices of node that were tried fails.", orders.tried),
            all if all == orders.tried => format!("Each of the {all} orders tried fails; the fates are those of one."),
            some => format!(
                "{some} of the {} orders tried fail; they seek the worst case, so those are not odds.",
                orders.tried
            ),
        });
        let notes = [
            (!self.edited_nodes.is_empty()).then(|| chosen(scenario, &self.edited_nodes)),
            match scenario.action {
                Some(Action::Roll) => Some(format!(
                    "The nodes go {} at a time: a surge of {}, and {} unavailable.",
                    plan.surge + plan.max_unavailable,
                    plan.surge,
                    plan.max_unavailable
                )),
                Some(Action::Outage) => {
                    Some("By default a silent node's pods are replaced after about 6 minutes.".into())
                }
                _ => None,
            },
            flag("--force", &self.needs_force),
            flag("--delete-emptydir-data", &self.needs_delete_emptydir_data),
            assumed.map(|subjects| format!("The operator of {subjects} is taken to make the same pod again.")),
            has_no_budgets.then(|| "The files hold no PodDisruptionBudget, so there is taken to be none.".to_owned()),
            unseen.map(|kinds| format!("{kinds} could not be read in full, so it may be worse than this says.")),
            (self.forecast.stops_control_plane && self.forecast.outcome > Outcome::Uncertain).then(|| {
                "Half or more of the control plane's nodes would be down too, so perhaps nothing moves.".into()
            }),
            orders,
        ];
        let slips = scenario.labels.iter().filter_map(|edit| match edit {
            LabelEdit::Set(key, _) if !view.nodes.labels().contains_key(key) => {
                Some(format!("No node has the label {key} today{}.", alike(key, view.nodes.labels().keys())))
            }
            _ => None,
        });
        notes.into_iter().flatten().chain(slips).collect()
    }
}

/// Such as "Draining worker-1".
fn deed(scenario: &Scenario, nodes: &[Text]) -> String {
    let what = match (nodes, &scenario.pools[..]) {
        (_, [pool]) if scenario.nodes.is_empty() && scenario.having.is_empty() => format!("pool {pool}"),
        ([_] | [_, _], _) => words::all(nodes),
        _ => words::count(nodes.len(), "node"),
    };
    scenario.action.map_or_else(|| "This change".to_owned(), |action| action.deed(&what))
}

fn chosen(scenario: &Scenario, nodes: &[Text]) -> String {
    let pools = words::agree(scenario.pools.len(), "pool", "pools");
    let ways = [
        (!scenario.nodes.is_empty()).then(|| "those named".to_owned()),
        (!scenario.pools.is_empty()).then(|| format!("all of {pools} {}", words::some(&scenario.pools))),
        (!scenario.having.is_empty()).then(|| format!("all that have {}", Requirement::describe_all(&scenario.having))),
    ];
    let ways: Vec<String> = ways.into_iter().flatten().collect();
    let union = (ways.len() > 1).then(|| format!(" That is the union of {}: either is enough.", words::all(ways)));
    format!("{} chosen: {}.{}", words::count(nodes.len(), "node"), words::some(nodes), union.unwrap_or_default())
}

fn cures(view: &View, forecast: &Forecast, more: &MoreNodes) -> Vec<String> {
    let like = |(node, count): &(Text, usize)| {
        let pool = view.nodes.pool_of(node).map(|pool| format!(" (pool {pool})")).unwrap_or_default();
        format!("{} like {node}{pool}", words::count(*count, "more node"))
    };
    let least = if more.is_least { "at least " } else { "" };
    let nodes = (!more.like.is_empty()).then(|| format!("Add {least}{}.", words::some(more.like.iter().map(like))));
    let mut cures: Vec<String> = nodes.into_iter().chain(forecast.growth.iter().map(ToString::to_string)).collect();
    for cure in forecast.rows().iter().filter_map(|row| row.cause.cure()) {
        if cures.len() < MOST_CURES && !cures.contains(&cure) {
            cures.push(cure);
        }
    }
    cures
}
