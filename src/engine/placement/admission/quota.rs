//! ResourceQuota: what pods and claims count for, and whether there is that much left.

use std::collections::BTreeMap;

use super::denial::{Denial, Excess, Plugin, Why};
use super::new_pod::NewPod;
use crate::engine::model::{
    Cluster, Container, Key, Kind, PodTerm, Pvc, Quota, Resources, StorageClass, Text, quantity, words,
};

/// Amounts by quota, under that quota's own names.
pub type Charges = BTreeMap<Key, Resources>;

/// A quota on one of these makes every container state it.
const MUST_BE_STATED: [&str; 6] = ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

/// Works out what some objects count for against the quotas of one namespace.
pub struct QuotaCost<'a> {
    cluster: &'a Cluster,
    namespace: &'a Text,
    pub charges: Charges,
}

impl<'a> QuotaCost<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a Text) -> Self {
        Self { cluster, namespace, charges: Charges::new() }
    }

    pub fn pods(&mut self, pod: &NewPod, count: u32) {
        let cluster = self.cluster;
        self.add(count, |quota| covers(cluster, quota, pod), |name| of_pod(pod, name));
    }

    pub fn claims(&mut self, claim: &Pvc, count: u32) {
        let defaults = self.cluster.all::<StorageClass>(None).filter(|(_, class)| class.is_default);
        let default = defaults.max_by_key(|(_, class)| class.created).map(|(key, _)| &key.name);
        let prefix =
            format!("{}.storageclass.storage.k8s.io/", claim.class.as_ref().or(default).map_or("", Text::as_str));
        let each = |name: &str| match name.strip_prefix(&prefix).unwrap_or(name) {
            "persistentvolumeclaims" | "count/persistentvolumeclaims" => 1,
            "requests.storage" => claim.size,
            _ => 0,
        };
        self.add(count, |quota| quota.scopes.is_empty(), each);
    }

    /// One more ReplicaSet or Job.
    pub fn object(&mut self, kind: Kind) {
        let counted = format!("count/{}.{}", kind.info().plural, kind.info().group);
        self.add(1, |quota| quota.scopes.is_empty(), |name| (name == counted).into());
    }

    fn add(&mut self, count: u32, applies: impl Fn(&Quota) -> bool, each: impl Fn(&str) -> i64) {
        for (key, quota) in self.cluster.all::<Quota>(Some(self.namespace)).filter(|(_, quota)| applies(quota)) {
            for name in quota.hard.keys() {
                charge(&mut self.charges, key, name, each(name).saturating_mul(count.into()));
            }
        }
    }

    /// The quotas that it does not fit in. `other_use` is what to add to a quota's own figure.
    pub fn denials(&self, asker: &str, other_use: impl Fn(&Key, &Text) -> i64) -> Vec<Denial> {
        let denial = |(key, asked): (&Key, &Resources)| {
            let quota = self.cluster.find::<Quota>(&key.namespace, &key.name)?;
            exceeded(&key.name, asker, excesses(quota, asked, |name| other_use(key, name)))
        };
        self.charges.iter().filter_map(denial).collect()
    }
}

pub fn charge(charges: &mut Charges, quota: &Key, resource: &Text, amount: i64) {
    charges.entry(quota.clone()).or_default().add(resource, amount);
}

pub fn charged(charges: &Charges, quota: &Key, resource: &Text) -> i64 {
    charges.get(quota).and_then(|amounts| amounts.get(resource)).copied().unwrap_or(0)
}

pub fn excesses(quota: &Quota, asked: &Resources, other_use: impl Fn(&Text) -> i64) -> Vec<Excess> {
    let excess = |(name, asked): (&Text, &i64)| {
        let used = quota.used.get(name).copied().unwrap_or(0).saturating_add(other_use(name)).max(0);
        let excess = Excess { resource: name.clone(), hard: *quota.hard.get(name)?, used, asked: *asked };
        (*asked > 0 && used.saturating_add(*asked) > excess.hard).then_some(excess)
    };
    asked.iter().filter_map(excess).collect()
}

pub fn exceeded(quota: &Text, asker: &str, excesses: Vec<Excess>) -> Option<Denial> {
    let is_over = !excesses.is_empty();
    is_over.then(|| Denial {
        plugin: Plugin::Quota(quota.clone()),
        why: Why::Exceeds { asker: asker.to_owned(), excesses },
    })
}

/// The quotas that count something which one of the containers does not state.
pub fn unstated(cluster: &Cluster, pod: &NewPod) -> Vec<Denial> {
    let is_by_container = pod.demand.pod_requests.is_empty() && pod.demand.pod_limits.is_empty();
    let denial = |key: &Key, quota: &Quota| {
        let counted = quota.hard.keys().filter(|name| MUST_BE_STATED.contains(&name.as_str()));
        let lacks = |it: &Container, name: &str| match name.strip_prefix("limits.") {
            Some(resource) => !it.limits.contains_key(resource),
            None => !it.requests.contains_key(name.trim_start_matches("requests.")),
        };
        let containers = || pod.demand.containers.iter();
        let names: Vec<&Text> = counted.filter(|name| containers().any(|it| lacks(it, name))).collect();
        let silent: Vec<&Text> =
            containers().filter(|it| names.iter().any(|name| lacks(it, name))).map(|it| &it.name).collect();
        let (who, verb) = (words::some(&silent), words::agree(silent.len(), "does", "do"));
        let clause = format!(
            "ResourceQuota {} means that every container must specify {}, and {who} {verb} not",
            key.name,
            words::all(&names)
        );
        (!names.is_empty()).then(|| Denial::plain(Plugin::Quota(key.name.clone()), clause))
    };
    let quotas = cluster.all::<Quota>(Some(&pod.namespace));
    let binding = quotas.filter(|(_, quota)| is_by_container && covers(cluster, quota, pod));
    binding.filter_map(|(key, quota)| denial(key, quota)).collect()
}

/// What one pod counts for under one of a quota's names.
fn of_pod(pod: &NewPod, name: &str) -> i64 {
    let is_standard = |resource: &str| ["cpu", "memory", "ephemeral-storage"].contains(&resource);
    let is_plain = |resource: &str| is_standard(resource) || resource.starts_with("hugepages-");
    let amount = |of: &Resources, resource: &str| of.get(resource).copied().unwrap_or(0);
    let with_overhead = |of, resource| amount(of, resource).saturating_add(amount(&pod.demand.overhead, resource));
    match name.split_once('.') {
        _ if name == "pods" || name == "count/pods" => 1,
        _ if is_plain(name) => with_overhead(&pod.requests, name),
        Some(("requests", it)) if is_plain(it) || quantity::is_extended(it) => with_overhead(&pod.requests, it),
        Some(("limits", it)) if is_standard(it) && amount(&pod.limits, it) > 0 => with_overhead(&pod.limits, it),
        _ => 0,
    }
}

fn covers(cluster: &Cluster, quota: &Quota, pod: &NewPod) -> bool {
    let mut amounts = pod.requests.iter().chain(&pod.limits);
    let is_best_effort = !amounts.any(|(name, amount)| *amount > 0 && (name == "cpu" || name == "memory"));
    let looks_abroad = |term: &PodTerm| !term.namespaces.is_empty() || term.namespace_selector.is_some();
    quota.scopes.iter().all(|scope| match scope.key.as_str() {
        "Terminating" => pod.demand.has_deadline,
        "NotTerminating" => !pod.demand.has_deadline,
        "BestEffort" => is_best_effort,
        "NotBestEffort" => !is_best_effort,
        "PriorityClass" => scope.accepts(pod.priority_class(cluster).as_ref()),
        "CrossNamespacePodAffinity" => pod.needs.affinity.iter().chain(&pod.needs.anti_affinity).any(looks_abroad),
        _ => false,
    })
}
