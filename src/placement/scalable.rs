//! Pools that an autoscaler can grow, and whether a node of theirs would suit a profile.

use super::{NodeIndex, Profile};
use crate::model::{Labels, Operator, Requirement, ScalablePool, Text, label};
use crate::settings::Settings;

pub fn declared_pools(settings: &Settings) -> impl Iterator<Item = ScalablePool> {
    settings.pools.declared.iter().map(|pool| ScalablePool {
        name: pool.name.clone(),
        requirements: label::requirements(&pool.labels).collect(),
        taints: pool.taints.clone(),
        ..ScalablePool::default()
    })
}

/// Updates the pools known to be autoscaled: those on whose nodes cluster-autoscaler has left its mark.
pub fn remember_autoscaled(known: &[ScalablePool], nodes: &NodeIndex) -> Vec<ScalablePool> {
    let marked = nodes.filter(|node| node.taints.iter().any(|taint| taint.key.ends_with("ClusterAutoscaler")));
    let remembered = nodes.pools().values().filter_map(|pool| {
        let before = known.iter().find(|known| known.name == pool.name);
        let Some(first) = nodes.members(&pool.nodes).next() else { return before.cloned() };
        (before.is_some() || pool.nodes.intersects(&marked)).then(|| {
            let mut common: Labels = first.labels.clone();
            common.retain(|key, value| {
                key != label::HOSTNAME && nodes.members(&pool.nodes).all(|n| n.labels.get(key) == Some(value))
            });
            ScalablePool {
                name: pool.name.clone(),
                requirements: label::requirements(&common).collect(),
                taints: first.taints.iter().filter(|taint| taint.blocks() && !taint.is_passing()).cloned().collect(),
                ..ScalablePool::default()
            }
        })
    });
    let mut all: Vec<ScalablePool> = remembered.collect();
    all.extend(known.iter().filter(|known| !nodes.pools().contains_key(&known.name)).cloned());
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

/// The first pool that could add a node that the profile is eligible for.
pub fn could_add_node<'a>(profile: &Profile, nodes: &'a NodeIndex) -> Option<&'a ScalablePool> {
    if profile.refusal.is_some() || profile.own.node_name.is_some() {
        return None;
    }
    let anded: Vec<Requirement> = profile.anded().map(|(wanted, _)| wanted).collect();
    nodes.scalable().iter().find(|pool| {
        let offers = |extra: &[Requirement]| offers(pool, &anded.iter().chain(extra).collect::<Vec<_>>());
        !pool.unusable
            && !pool.taints.iter().any(|taint| profile.is_blocked_by(taint))
            && profile.own.affinity.as_ref().map_or_else(
                || offers(&[]),
                |terms| {
                    terms
                        .iter()
                        .any(|term| !term.is_empty() && term.match_fields.is_empty() && offers(&term.match_expressions))
                },
            )
    })
}

/// Whether, for every key, some value satisfies both the pool and the pod.
fn offers(pool: &ScalablePool, wanted: &[&Requirement]) -> bool {
    wanted.iter().all(|first| {
        let key = label::current(&first.key);
        let on_key = |requirement: &&Requirement| label::current(&requirement.key) == key;
        let offered: Vec<&Requirement> = pool.requirements.iter().filter(on_key).collect();
        let all: Vec<&Requirement> = wanted.iter().copied().filter(on_key).chain(offered.iter().copied()).collect();
        if all.iter().all(|requirement| requirement.accepts(None)) {
            return true;
        }
        (!offered.is_empty() || is_chosen_freely(pool, key))
            && trial_values(&all).any(|value| {
                // Nobody gets a Windows node without asking for one in the pool.
                (key != label::OS || !offered.is_empty() || pool.karpenter || value == "linux")
                    && all.iter().all(|requirement| requirement.accepts(Some(&value)))
            })
    })
}

/// Labels that a new node gets although its pool does not list them.
fn is_chosen_freely(pool: &ScalablePool, key: &str) -> bool {
    let by_karpenter = [
        "karpenter.sh/capacity-type",
        "karpenter.k8s.",
        "karpenter.azure.com/",
        "eks.amazonaws.com/instance-",
        "topology.",
        "node.kubernetes.io/windows-build",
    ];
    [label::OS, label::ARCH, label::ZONE, label::REGION].contains(&key)
        || pool.karpenter && (key == label::INSTANCE_TYPE || by_karpenter.iter().any(|prefix| key.starts_with(prefix)))
}

/// If any value satisfies these requirements, one of these does: those named, and the neighbours of the bounds.
fn trial_values(requirements: &[&Requirement]) -> impl Iterator<Item = Text> {
    let bounds = requirements.iter().filter(|r| !matches!(r.operator, Operator::In | Operator::NotIn));
    let numbers = bounds.flat_map(|r| &r.values).filter_map(|bound| bound.parse::<i64>().ok());
    let near =
        numbers.flat_map(|bound| [bound.saturating_sub(1), bound.saturating_add(1)]).map(|n| n.to_string().into());
    requirements.iter().flat_map(|r| r.values.iter().cloned()).chain(near).chain(["linux".into(), "any-other".into()])
}
