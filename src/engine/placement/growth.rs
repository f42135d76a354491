//! Whether an autoscaler could add a node that suits a pod, and if not, what bars it.

use std::fmt;

use super::scalable::largest;
use super::{Mode, NodeIndex, Profile};
use crate::engine::model::{
    Operator, PoolSource, Requirement, Resources, ScalablePool, Taint, Term, Text, label, provider, quantity, words,
};

/// Why a pool whose labels would suit a pod cannot add a node for it.
#[derive(Clone, Debug, PartialEq)]
pub enum ScaleUpBlocker {
    Limit {
        resource: Text,
        limit: i64,
        used: i64,
    },
    /// `most` is what its largest node has.
    TooSmall {
        resource: Text,
        most: i64,
    },
    Taints(Vec<Taint>),
    Unusable,
}

/// A clause about the pool: `is at its limit of 8 cpu`.
impl fmt::Display for ScaleUpBlocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limit { resource, limit, used } => {
                let how = if used < limit { "would go over" } else { "is at" };
                write!(f, "{how} its limit of {} {resource}", quantity::display(resource, *limit))
            }
            Self::TooSmall { resource, most: 0 } => write!(f, "adds no node with {resource}"),
            Self::TooSmall { resource, most } => {
                write!(f, "adds nodes with at most {} {resource}", quantity::display(resource, *most))
            }
            Self::Taints(taints) => write!(f, "could add one, but its taint {} is not tolerated", words::all(taints)),
            Self::Unusable => f.write_str("is not ready, or does not grow"),
        }
    }
}

/// The first pool that could add a node that the profile is eligible for, whatever its pod requests.
pub fn could_add_node<'a>(profile: &Profile, nodes: &'a NodeIndex) -> Option<&'a ScalablePool> {
    growth(profile, &Resources::new(), nodes).filter(|(_, blocker)| blocker.is_none()).map(|(pool, _)| pool)
}

/// A pool that could add a node for such a pod, else the one that comes nearest, with what bars it.
pub fn growth<'a>(
    profile: &Profile,
    requests: &Resources,
    nodes: &'a NodeIndex,
) -> Option<(&'a ScalablePool, Option<ScaleUpBlocker>)> {
    growth_among(nodes.scalable(), profile, requests, nodes)
}

/// As `growth`, for pools that have used up more of their limits than the cluster's have.
pub fn growth_among<'a>(
    pools: &'a [ScalablePool],
    profile: &Profile,
    requests: &Resources,
    nodes: &NodeIndex,
) -> Option<(&'a ScalablePool, Option<ScaleUpBlocker>)> {
    if pools.is_empty() || profile.refusal.is_some() || profile.own.node_name.is_some() {
        return None;
    }
    let ways = alternatives(profile);
    let tried = pools.iter().flat_map(|pool| ways.iter().map(move |wanted| Trial { pool, profile, nodes, wanted }));
    let suited = tried.filter(Trial::has_the_labels).map(|trial| (trial.pool, trial.blocker(requests)));
    suited.min_by_key(|(_, blocker)| {
        blocker.as_ref().map(|blocker| matches!(blocker, ScaleUpBlocker::Taints(_) | ScaleUpBlocker::Unusable))
    })
}

/// More than any real pod has; past it, the rest are not tried.
const MAX_ALTERNATIVES: usize = 64;

/// Each list of requirements that would satisfy its selectors, its affinity and its volumes together.
fn alternatives(profile: &Profile) -> Vec<Vec<Requirement>> {
    let of_volumes = profile.volumes.iter().flat_map(|volume| volume.zones.iter().cloned());
    let anded: Vec<Requirement> = profile.anded().map(|(wanted, _)| wanted).chain(of_volumes).collect();
    let affinities = profile.own.affinity.iter().chain(profile.volumes.iter().flat_map(|volume| &volume.affinity));
    affinities.fold(vec![anded], |ways, terms| {
        let possible = terms.iter().filter(|term| !term.is_empty() && term.match_fields.is_empty());
        let with =
            |term: &Term| ways.iter().map(|way| [&way[..], &term.match_expressions].concat()).collect::<Vec<_>>();
        possible.flat_map(with).take(MAX_ALTERNATIVES).collect()
    })
}

struct Trial<'a, 'p> {
    pool: &'p ScalablePool,
    profile: &'a Profile,
    nodes: &'a NodeIndex,
    wanted: &'a [Requirement],
}

impl Trial<'_, '_> {
    /// What the pod and the pool together require of one label.
    fn on(&self, key: &str) -> Vec<&Requirement> {
        self.wanted.iter().chain(&self.pool.requirements).filter(|it| canonical(&it.key) == key).collect()
    }

    /// Whether, for every key, some value satisfies both the pool and the pod.
    fn has_the_labels(&self) -> bool {
        self.wanted.iter().map(|wanted| canonical(&wanted.key)).all(|key| {
            let (all, is_listed) = (self.on(key), self.pool.requirements.iter().any(|it| canonical(&it.key) == key));
            let is_possible = |value: Text| accept(&all, &value) && (is_listed || self.comes_unlisted(key, &value));
            !self.is_passed_over_for(key)
                && (all.iter().all(|it| it.accepts(None)) || trial_values(&all).any(is_possible))
        })
    }

    /// Karpenter makes no node for a pod that uses one of these keys in any way.
    fn is_passed_over_for(&self, key: &str) -> bool {
        let is_internal =
            key.starts_with("karpenter.sh/") && ![label::KARPENTER_POOL, "karpenter.sh/capacity-type"].contains(&key);
        self.pool.source == PoolSource::Karpenter
            && self.profile.mode == Mode::Scheduled
            && (key == label::HOSTNAME || is_internal)
    }

    /// Whether a new node could have a label that its pool does not list.
    fn comes_unlisted(&self, key: &str, value: &Text) -> bool {
        if self.profile.mode == Mode::PerNode
            && provider::SET_AFTER_JOINING.iter().any(|prefix| key.starts_with(prefix))
        {
            return value == "true";
        }
        match (self.pool.source, key) {
            (PoolSource::Karpenter, _) => {
                provider::supplies(provider::KARPENTER_LABELS, key, value)
                    || provider::karpenter_providers(&self.pool.provider).any(|it| {
                        key.strip_prefix(it.prefix).is_some_and(|rest| it.machine_keys.contains(&rest))
                            || provider::supplies(it.other_labels, key, value)
                    })
            }
            // Autopilot also makes nodes with any label for which the pod tolerates the taint of the same name.
            (PoolSource::Autopilot, _) => {
                provider::supplies(provider::AUTOPILOT_LABELS, key, value)
                    || self.profile.own.tolerations.iter().any(|it| it.key == key && it.value == *value)
            }
            (_, label::OS) => value == "linux",
            // Unless it says otherwise, a pool is taken to be like the nodes that there are.
            (_, label::ARCH | label::ZONE | label::REGION) => (self.nodes.labels().get(key))
                .map_or(key == label::ARCH && value == "amd64", |values| values.contains_key(value)),
            _ => false,
        }
    }

    fn blocker(&self, requests: &Resources) -> Option<ScaleUpBlocker> {
        let mut blocking = self.pool.taints.clone();
        blocking.retain(|taint| self.profile.is_blocked_by(taint));
        let too_small = || {
            let mut asked = requests.iter().filter(|(_, amount)| **amount > 0);
            asked.find_map(|(name, amount)| {
                let most = self.most(name)?;
                // A machine's label gives its whole size, of which the system keeps some.
                let is_short = *amount > most
                    || *amount == most && self.machine_key(name).is_some() && !quantity::is_extended(name);
                is_short.then(|| ScaleUpBlocker::TooSmall { resource: name.clone(), most })
            })
        };
        (self.pool.unusable.then_some(ScaleUpBlocker::Unusable))
            .or((!blocking.is_empty()).then_some(ScaleUpBlocker::Taints(blocking)))
            .or_else(too_small)
            .or_else(|| self.limit(requests))
    }

    /// The label that gives a Karpenter machine's amount of a resource, and the unit that it counts in.
    fn machine_key(&self, resource: &str) -> Option<(String, i64)> {
        let (name, unit) = match resource {
            "cpu" => ("cpu", 1000),
            "memory" => ("memory", 1 << 20),
            _ if resource.ends_with("/gpu") => ("gpu-count", 1),
            _ => return None,
        };
        let keys = provider::karpenter_providers(&self.pool.provider).map(|it| format!("{}{name}", it.prefix));
        let key = keys.filter(|_| self.pool.source == PoolSource::Karpenter).max_by_key(|key| self.on(key).len())?;
        Some((key, unit))
    }

    /// The amounts of a resource that the bounds on a machine's label allow; none when nothing bounds it.
    fn allowed_amounts(&self, resource: &str) -> Vec<i64> {
        let Some((key, unit)) = self.machine_key(resource) else { return Vec::new() };
        let all = self.on(&key);
        if !all.is_empty() && all.iter().all(|it| it.accepts(None)) && quantity::is_extended(resource) {
            return vec![0];
        }
        let extremes = ["1", "1000000000"].map(Text::from);
        let values = trial_values(&all).chain(extremes).filter(|value| !all.is_empty() && accept(&all, value));
        values.filter_map(|value| value.parse::<i64>().ok()).map(|number| number.saturating_mul(unit)).collect()
    }

    /// The values that a label is held to, if it is held to a list.
    fn listed(&self, key: &str) -> Option<Vec<Text>> {
        let all = self.on(key);
        let list = all.iter().find(|it| it.operator == Operator::In)?;
        Some(list.values.iter().filter(|value| accept(&all, value)).cloned().collect())
    }

    /// The lists that an AWS machine's type, or one of these parts of it, is held to.
    fn aws_lists(&self, parts: &[&str]) -> Vec<Vec<Text>> {
        let on_aws = provider::karpenter_providers(&self.pool.provider).filter(|it| it.group.contains("aws"));
        let keys = on_aws.flat_map(|it| {
            parts.iter().map(|part| format!("{}{part}", it.prefix)).chain([label::INSTANCE_TYPE.into()])
        });
        keys.filter(|_| self.pool.source == PoolSource::Karpenter).filter_map(|key| self.listed(&key)).collect()
    }

    /// `Some(true)` when every machine allowed has a GPU, and `Some(false)` when none has.
    fn has_gpus(&self) -> Option<bool> {
        let is_gpu = |name: &Text| name.starts_with(['g', 'p']);
        let lists = self.aws_lists(&["category", "family"]);
        let is_asked_for =
            self.wanted.iter().chain(&self.pool.requirements).any(|it| it.key.contains("-gpu-") && !it.accepts(None));
        (lists.iter().any(|list| !list.iter().any(is_gpu)).then_some(false))
            .or((is_asked_for || lists.iter().any(|list| list.iter().all(is_gpu))).then_some(true))
    }

    /// The most of a resource that a new node could have, where anything says.
    fn most(&self, resource: &Text) -> Option<i64> {
        let is_unsized = self.pool.source == PoolSource::Declared && self.pool.size.is_empty();
        let siblings = self.nodes.pools().get(&self.pool.name).filter(|_| is_unsized);
        let size = siblings.map_or_else(|| self.pool.size.clone(), |pool| largest(self.nodes, &pool.nodes));
        let stated = size.get(resource).copied().or((!size.is_empty() && quantity::is_extended(resource)).then_some(0));
        let by_name = self.aws_lists(&["size"]).into_iter().filter(|_| resource == "cpu").filter_map(|sizes| {
            sizes
                .iter()
                .map(|size| provider::aws_cpus(size)?.checked_mul(1000))
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .max()
        });
        let lacks_gpus = resource.ends_with("/gpu") && self.has_gpus() == Some(false);
        let anywhere = provider::LARGEST_MACHINE.iter().find(|(name, _)| resource == name).map(|(_, most)| *most);
        let bounds = [stated, self.allowed_amounts(resource).into_iter().max(), lacks_gpus.then_some(0), anywhere];
        bounds.into_iter().flatten().chain(by_name).min()
    }

    /// A limit bars only the machines that have what it covers.
    fn limit(&self, requests: &Resources) -> Option<ScaleUpBlocker> {
        self.pool.limits.iter().find_map(|(name, limit)| {
            let asked = requests.get(name).copied().unwrap_or(0);
            let every_machine_has_it =
                !quantity::is_extended(name) || name.ends_with("/gpu") && self.has_gpus() == Some(true);
            let floor = asked.max(every_machine_has_it.into());
            // A lower bound alone says nothing of the smallest machine above it, so the request stands in.
            let smallest = self.allowed_amounts(name).into_iter().min().filter(|_| floor > 0).unwrap_or(0);
            let used = self.pool.used.get(name).copied().unwrap_or(0);
            (floor > 0 && floor.max(smallest) > self.pool.left(name)?).then(|| ScaleUpBlocker::Limit {
                resource: name.clone(),
                limit: *limit,
                used,
            })
        })
    }
}

fn accept(requirements: &[&Requirement], value: &Text) -> bool {
    requirements.iter().all(|requirement| requirement.accepts(Some(value)))
}

fn canonical(key: &str) -> &str {
    if label::is_zone(key) { label::ZONE } else { label::current(key) }
}

/// If any value satisfies these requirements, one of these does: those named, and the neighbours of the bounds.
fn trial_values(requirements: &[&Requirement]) -> impl Iterator<Item = Text> {
    let bounds = requirements.iter().filter(|r| !matches!(r.operator, Operator::In | Operator::NotIn));
    let numbers = bounds.flat_map(|r| &r.values).filter_map(|bound| bound.parse::<i64>().ok());
    let near =
        numbers.flat_map(|bound| [bound.saturating_sub(1), bound.saturating_add(1)]).map(|n| n.to_string().into());
    requirements
        .iter()
        .flat_map(|r| r.values.iter().cloned())
        .chain(near)
        .chain(["linux", "amd64", "on-demand", "true", "auto", "user", "spot"].map(Text::from))
}
