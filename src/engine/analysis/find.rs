//! Finds the workload or pod that a person names, as a subject or in one of kubectl's forms.

use std::collections::BTreeSet;

use super::View;
use crate::engine::findings::PodState;
use crate::engine::model::{FailedPod, Key, Kind, Text, Unread, words};
use crate::engine::placement::Owners;

impl View {
    /// `fallback` is the kubeconfig's namespace, which counts only where a name is in several.
    pub fn find_subject(&self, argument: &str, namespace: Option<&str>, fallback: Option<&str>) -> Result<Key, String> {
        let (kind, namespace, name) = match argument.splitn(3, '/').collect::<Vec<_>>()[..] {
            [kind, namespace, name] => (Some(kind), Some(namespace), name),
            [kind, name] => (Some(kind), namespace, name),
            _ => (None, namespace, argument),
        };
        let others = self
            .cluster
            .iter()
            .flat_map(|cluster| [Kind::Pod, Kind::ReplicaSet, Kind::Job].map(|kind| cluster.of_kind(kind)))
            .flatten();
        let others = others.map(|(key, _)| key).filter(|key| key.name == name && !self.workloads.contains_key(*key));
        let named: Vec<&Key> = self.workloads.keys().filter(|key| key.name == name).chain(others).collect();
        let mut found = named.clone();
        found.retain(|key| {
            kind.is_none_or(|kind| key.is_kind(kind))
                && namespace.is_none_or(|wanted| key.namespace.is_empty() || key.namespace == wanted)
        });
        if found.len() > 1 && found.iter().any(|key| Some(key.namespace.as_str()) == fallback) {
            found.retain(|key| Some(key.namespace.as_str()) == fallback);
        }
        match found[..] {
            [only] => self.in_place_of_failed_pod(only),
            [_, _, ..] => Err(format!("{argument} could be {}: give the whole subject, or -n", words::some(&found))),
            [] => {
                let is_possible = |unread: &&Unread| {
                    let is_subject = Kind::of(&unread.kind).is_some_and(|it| it.info().warned);
                    let is_asked = kind.is_none_or(|kind| Key::new(&unread.kind, "", "").is_kind(kind));
                    is_subject && is_asked && !unread.partial && unread.reason != Unread::NOT_SAVED
                };
                if let Some(Unread { kind, reason, .. }) = self.cluster_wide.not_checked.iter().find(is_possible) {
                    return Err(format!("cannot tell whether {argument} exists: {kind}s cannot be listed ({reason})"));
                }
                if let Some(why) = self.behind_lower_ordinal(namespace.or(fallback), name) {
                    return Err(why);
                }
                let alike =
                    self.workloads.keys().filter(|key| key.name != name && strsim::osa_distance(&key.name, name) <= 2);
                match words::some(named.into_iter().chain(alike)) {
                    none if none.is_empty() => Err(format!(
                        "there is no workload or pod {argument}; `bayplan explain --all` lists the workloads"
                    )),
                    near => Err(format!("there is no workload or pod {argument}; there is {near}")),
                }
            }
        }
    }

    /// A Failed pod's spec is not kept, so its workload answers for it.
    fn in_place_of_failed_pod(&self, key: &Key) -> Result<Key, String> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| key.is(Kind::Pod)) else { return Ok(key.clone()) };
        let Some(pod) = cluster.find::<FailedPod>(&key.namespace, &key.name) else { return Ok(key.clone()) };
        let workload = pod.owner.as_ref().map(|owner| Owners { cluster, settings: &self.settings }.workload_of(owner));
        workload
            .filter(|it| self.workloads.contains_key(it))
            .ok_or_else(|| format!("{key} {}, and no workload replaces it", pod.describe()))
    }

    /// Why a StatefulSet's pod of this name has not been created.
    fn behind_lower_ordinal(&self, namespace: Option<&str>, name: &str) -> Option<String> {
        let (owner, _) = name.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok())?;
        let workload = self.workloads.get(&Key::of(Kind::StatefulSet, namespace?, owner))?;
        let shortage =
            workload.account.shortages.iter().find(|it| it.state == PodState::NotCreated && !it.detail.is_empty())?;
        Some(format!("there is no pod {name}; in {}, {}. {}", workload.subject, shortage.clause(), shortage.detail))
    }

    /// Why a check of the cluster, or of one namespace, can promise nothing.
    pub fn why_incomplete(&self, namespace: Option<&str>) -> Option<String> {
        let is_vital = |it: &&Unread| {
            (it.kind == Kind::Pod || it.kind == Kind::Node) && !it.partial && it.reason != Unread::NOT_SAVED
        };
        if let Some(Unread { kind, reason, .. }) = self.cluster_wide.not_checked.iter().find(is_vital) {
            return Some(format!("the check is incomplete, since {kind}s cannot be listed: {reason}"));
        }
        let (wanted, cluster) = (namespace?, self.cluster.as_ref()?);
        let listed = cluster.of_kind(Kind::Namespace).map(|(key, _)| &key.name);
        let known: BTreeSet<&Text> = listed.chain(self.workloads.keys().map(|key| &key.namespace)).collect();
        if known.iter().any(|name| **name == wanted) {
            return None;
        }
        let alike = known.into_iter().find(|name| !name.is_empty() && strsim::osa_distance(name, wanted) <= 2);
        let hint = alike.map(|name| format!("; there is {name}")).unwrap_or_default();
        Some(match cluster.is_listed(Kind::Namespace) {
            true => format!("namespace {wanted} does not exist{hint}"),
            false => format!("namespace {wanted} has no workload, and may not exist{hint}"),
        })
    }
}
