//! Everything known about one operand's install, gathered from the cluster.

use std::sync::Arc;

use serde_json::Value;

use super::predicate;
use crate::engine::model::{Controller, Key, Kind, Meta, Pod, Stage, Text, label, words};
use crate::engine::placement::{ClusterState, Mode, NodeSet, Profile};
use crate::engine::settings::{Adapter, NodeRules};

pub struct Install<'a> {
    pub state: &'a ClusterState<'a>,
    pub key: &'a Key,
    pub adapter: &'a Adapter,
    pub meta: &'a Meta,
    pub body: &'a Value,
    pub profile: &'a Profile,
    /// The nodes that it is meant to be installed on.
    pub targeted: NodeSet,
    pub installers: Vec<Installer<'a>>,
    /// Another object of its kind, which owns the installers.
    rival: Option<&'a Key>,
    /// Its own pods, those of the workloads that it owns, and those that carry its labels.
    pub pods: Vec<&'a Arc<Pod>>,
}

pub struct Installer<'a> {
    pub key: &'a Key,
    pub controller: &'a Controller,
    pub stage: Stage,
    /// The nodes that its controller makes a pod for.
    pub eligible: NodeSet,
}

impl<'a> Install<'a> {
    pub fn new(
        state: &'a ClusterState<'a>,
        (key, meta, body): (&'a Key, &'a Meta, &'a Value),
        adapter: &'a Adapter,
        profile: &'a Profile,
        owned_pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    ) -> Self {
        let targeted = match &adapter.nodes {
            None => state.nodes.none(),
            Some(rules) if rules.counts_tainted_nodes => profile.selected(state.nodes),
            Some(_) => profile.eligible(state.nodes),
        };
        let mut installers = Vec::new();
        for wanted in adapter.nodes.iter().flat_map(|rules| &rules.installers) {
            for (key, _) in state.cluster.of_kind(Kind::DaemonSet).filter(|(key, _)| key.name == wanted.name) {
                installers.extend(state.cluster.controller(key).map(|controller| {
                    let own = (*controller.template.constraints).clone();
                    let eligible = Profile { own, mode: Mode::PerNode, ..Profile::default() }.eligible(state.nodes);
                    Installer { key, controller, stage: wanted.stage, eligible }
                }));
            }
        }
        // The installers' names are fixed, so the first object of a kind has them all.
        let mut owners = installers.iter().filter_map(|installer| installer.controller.meta.owner.as_ref());
        let rival = owners.find(|owner| owner.kind == key.kind && owner.name != key.name);
        installers.retain(|_| rival.is_none());
        let mut pods: Vec<&Arc<Pod>> = owned_pods.into_iter().collect();
        pods.extend(installers.iter().flat_map(|installer| state.cluster.pods_owned_by(installer.key)));
        if !adapter.pod_labels.is_empty() {
            let fill = |value: &Text| value.replace("{name}", &key.name).replace("{namespace}", &key.namespace).into();
            let wanted = adapter.pod_labels.iter().map(|(label, value)| (label.clone(), fill(value))).collect();
            let nearby = state.cluster.pods(key.namespace.non_empty().as_ref());
            pods.extend(nearby.filter(|pod| label::contains_all(&pod.template.labels, &wanted)));
        }
        pods.retain(|pod| !pod.terminating);
        pods.sort_by(|a, b| a.key.cmp(&b.key));
        pods.dedup_by(|a, b| a.key == b.key);
        Self { state, key, adapter, meta, body, profile, targeted, installers, rival, pods }
    }

    pub fn rules(&self) -> Option<&'a NodeRules> {
        self.adapter.nodes.as_ref()
    }

    /// The installers that the operator will never bring in line with the present spec.
    pub fn outdated_installers(&self) -> impl Iterator<Item = &Installer<'a>> {
        let is_fixed = self.rules().is_some_and(|rules| rules.installers_are_fixed);
        self.installers.iter().filter(move |installer| {
            let (has, wanted) = (&installer.controller.template.constraints, &self.profile.own);
            is_fixed && (has.node_selector != wanted.node_selector || has.tolerations != wanted.tolerations)
        })
    }

    pub(super) fn has_status(&self) -> bool {
        self.body.get("status").is_some_and(|status| predicate::text(status).is_some())
    }

    pub(super) fn reported(&self) -> Vec<(Text, Text)> {
        let read = |path: &crate::engine::model::FieldPath| {
            Some((path.to_string().into(), predicate::text(path.get(self.body)?)?))
        };
        let fields = self.adapter.reported.iter().filter(|_| self.has_status()).filter_map(read);
        let conditions = predicate::conditions(self.body).map(|condition| {
            let [kind, status, reason] = ["type", "status", "reason"].map(|name| predicate::field(condition, name));
            (kind.into(), if reason.is_empty() { status.to_owned() } else { format!("{status} ({reason})") })
        });
        fields.chain(conditions).take(24).map(|(name, value)| (name, words::one_line(&value, 200).into())).collect()
    }

    pub(super) fn runtime_classes(&self) -> Vec<(Text, Option<bool>)> {
        let names = self.adapter.runtime_classes.iter().flat_map(|path| path.find_all(self.body));
        let cluster = self.state.cluster;
        let exists = |name: &str| match cluster.runtime_class(name) {
            Some(_) => Some(true),
            None => cluster.lacks(&Key::of(Kind::RuntimeClass, "", name)).then_some(false),
        };
        names.filter_map(|(_, name)| name.as_str()).map(|name| (name.into(), exists(name))).collect()
    }

    /// Where the operator's status differs from ours.
    pub(super) fn notes(&self, done: usize) -> Vec<String> {
        let Some(rules) = self.rules() else { return Vec::new() };
        let mut notes = Vec::new();
        for (path, ours, what) in
            [(&rules.reported_targeted, self.targeted.len(), "targeted"), (&rules.reported_done, done, "done")]
        {
            // A zero is left out of a status.
            let theirs = path
                .as_ref()
                .filter(|_| self.has_status())
                .map(|path| path.get(self.body).and_then(Value::as_u64).unwrap_or(0));
            if let Some(theirs) = theirs.filter(|theirs| *theirs != ours as u64) {
                notes.push(format!("The operator's status counts {theirs} {what}; the nodes themselves show {ours}."));
            }
        }
        if rules.reported_targeted.is_some() && !self.has_status() {
            let is_idle = |(key, _): (&Key, _)| rules.idle_daemon_sets.contains(&key.name);
            notes.push(match self.state.cluster.of_kind(Kind::DaemonSet).any(is_idle) {
                true => "The operator has seen it, but has written no status.".to_owned(),
                false => "The operator has written no status.".to_owned(),
            });
        }
        notes.extend(
            self.rival.map(|rival| format!("The operator's DaemonSets have fixed names, and belong to {rival}.")),
        );
        notes.extend(self.outdated_installers().map(|installer| {
            format!(
                "{} has the selector or tolerations of an earlier spec: the operator never updates it.",
                installer.key
            )
        }));
        notes
    }
}
