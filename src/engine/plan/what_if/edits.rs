//! Makes a scenario's edits of labels, taints and constraints on a copy, and finds the pods that they push out.

use std::sync::Arc;

use super::answer::Displaced;
use super::scope::alike;
use crate::engine::analysis::View;
use crate::engine::model::{
    Change, Cluster, Constraints, Controller, Key, Kind, Node, Object, Pod, Resource, Strategy, Template, Text, words,
};
use crate::engine::operands::placements;
use crate::engine::placement::scenario::{Action, TaintEdit};
use crate::engine::placement::{LabelEdit, Mode, NodeIndex, NodeSet, Owners, Profile, Scenario};

/// The cluster after the edits, and before any node goes or any pod is made again.
pub struct Edited {
    pub cluster: Cluster,
    /// `None` if no node is edited.
    pub nodes: Option<Arc<NodeIndex>>,
    /// DaemonSet pods that their controller deletes. Unless they go with their node, `cluster` lacks them.
    pub deleted: Vec<Displaced>,
    /// Pods that a `NoExecute` taint evicts, and why.
    pub tainted_off: Vec<Arc<Pod>>,
    pub reasons: Vec<String>,
    /// The edited workload's pods, in order of key.
    pub rolled_out: Vec<Arc<Pod>>,
    pub keeps_old_pods: bool,
}

impl Edited {
    pub fn new(view: &View, before: &Cluster, scenario: &Scenario, targets: &NodeSet) -> Result<Self, String> {
        let owners = Owners { cluster: before, settings: &view.settings };
        let mut edited = Self {
            cluster: before.clone(),
            nodes: None,
            deleted: Vec::new(),
            tainted_off: Vec::new(),
            reasons: Vec::new(),
            rolled_out: Vec::new(),
            keeps_old_pods: false,
        };
        if scenario.edits_workload() {
            edited.edit_workload(view, owners, scenario)?;
        }
        if scenario.edits_nodes() {
            edited.edit_nodes(view, owners, &Scenario { action: None, ..scenario.clone() }, targets)?;
        }
        for node in view.nodes.names(targets).filter(|_| scenario.action == Some(Action::Remove)) {
            let daemons = edited.cluster.pods_on(node).iter().filter(|pod| is_daemon(pod));
            edited.deleted.extend(daemons.map(|pod| Displaced::new(owners, pod, "its node is removed".to_owned())));
        }
        Ok(edited)
    }

    fn edit_nodes(
        &mut self,
        view: &View,
        owners: Owners,
        scenario: &Scenario,
        targets: &NodeSet,
    ) -> Result<(), String> {
        let mut has_changed = false;
        for old in view.nodes.members(targets) {
            let Some(new) = scenario.edit_node(old) else { continue };
            for pod in owners.cluster.pods_on(&old.name).iter().filter(|pod| !pod.is_static) {
                if is_daemon(pod) {
                    let why = why_deleted(&self.cluster, pod, &new)
                        .filter(|_| why_deleted(&self.cluster, pod, old).is_none());
                    self.delete(owners, pod, why);
                } else if let Some(why) = why_evicted(pod, old, &new) {
                    self.tainted_off.push(pod.clone());
                    self.reasons.push(why);
                }
            }
            has_changed |= self.cluster.apply(Change::Apply(Key::node(&old.name), new.into()));
        }
        if !has_changed {
            let nodes = words::some(view.nodes.names(targets));
            return Err(format!(
                "this changes nothing: {nodes} {} so already",
                words::agree(targets.len(), "is", "are")
            ));
        }
        let (all, scalable) = (self.cluster.nodes().cloned().collect(), view.nodes.scalable().to_vec());
        self.nodes = Some(view.nodes.followed_by(all, &view.settings.pools.labels, scalable).into());
        Ok(())
    }

    fn delete(&mut self, owners: Owners, pod: &Pod, why: Option<String>) {
        if let Some(why) = why
            && self.cluster.apply(Change::Delete(pod.key.clone()))
        {
            self.deleted.push(Displaced::new(owners, pod, why));
        }
    }

    fn edit_workload(&mut self, view: &View, owners: Owners, scenario: &Scenario) -> Result<(), String> {
        let key = scenario.workload.as_ref().ok_or("name the workload whose constraints are to change")?;
        let edit = |old: &Constraints| check(view, key, scenario, old).map(|()| scenario.edit_constraints(old));
        let edit_template =
            |old: &Template| edit(&old.constraints).map(|new| Template { constraints: new.into(), ..old.clone() });
        let members = owners.members(key);
        let mut pods = members.pods;
        match owners.cluster.get(key) {
            Some(Object::Pod(pod)) => {
                edit_template(&pod.template)?;
                pods = vec![pod.clone()];
            }
            Some(Object::Controller(old)) => {
                // No live pod comes from the edited template.
                let current_label = Some((Text::default(), Text::default()));
                let new =
                    Controller { template: edit_template(&old.template)?, current_label, ..Controller::clone(old) };
                self.cluster.apply(Change::Apply(key.clone(), new.into()));
                self.keeps_old_pods = matches!(old.rollout.strategy, Strategy::Rolling { max_surge, max_unavailable }
                    if max_unavailable.rounded_down(old.wanted) == 0 && max_surge.rounded_up(old.wanted) > 0);
            }
            Some(Object::Resource(old)) => {
                let parts = view.settings.adapter_for(key).map(|adapter| placements(adapter, &old.body)).transpose()?;
                let part =
                    parts.into_iter().flatten().next().ok_or_else(|| format!("{key} has no constraints to change"))?;
                let edits = part.fields.edits(&part.profile.own, &edit(&part.profile.own)?);
                let mut body = old.body.clone();
                for (path, value) in edits.ok_or_else(|| format!("a {} cannot express that change", key.kind))? {
                    path.set(&mut body, value);
                }
                self.cluster.apply(Change::Apply(key.clone(), Resource { body, meta: old.meta.clone() }.into()));
                // With several children, there is no telling which of them the constraints are for.
                if let [child] = &members.children[..] {
                    pods.extend(owners.members(child).pods);
                }
            }
            _ => return Err(format!("there is no workload {key} whose constraints Bayplan reads")),
        }
        for pod in pods {
            let node = pod.node.as_ref().and_then(|name| view.nodes.get(name));
            // A Job's pod runs to its end as it is.
            let is_run = pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::Job)) && node.is_some();
            match node {
                Some(node) if is_daemon(&pod) => self.delete(owners, &pod, why_deleted(&self.cluster, &pod, node)),
                None if is_daemon(&pod) => _ = self.cluster.apply(Change::Delete(pod.key.clone())),
                _ if is_run || pod.terminating || pod.is_static => {}
                _ => self.rolled_out.push(pod),
            }
        }
        self.rolled_out.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(())
    }
}

fn check(view: &View, key: &Key, scenario: &Scenario, old: &Constraints) -> Result<(), String> {
    let selector = &scenario.constraints.as_ref().unwrap_or(old).node_selector;
    for edit in &scenario.select {
        if let LabelEdit::Remove(label) = edit
            && !selector.contains_key(label)
        {
            let near = alike(label, selector.keys());
            return Err(format!("{key} does not select by {label}, so removing it changes nothing{near}"));
        }
    }
    let added =
        scenario.taints.iter().filter_map(|edit| if let TaintEdit::Set(taint) = edit { Some(taint) } else { None });
    let of_pools = view.nodes.scalable().iter().flat_map(|pool| &pool.taints);
    let of_nodes = view.nodes.nodes().iter().flat_map(|node| &node.taints).chain(view.nodes.taints().keys());
    let known = of_nodes.chain(of_pools).chain(added);
    if let Some(unknown) = scenario.tolerate.iter().find(|taint| !known.clone().any(|it| it.key == taint.key)) {
        return Err(format!("no node has a taint {}{}", unknown.key, alike(&unknown.key, known.map(|it| &it.key))));
    }
    match scenario.edit_constraints(old) == *old {
        true => Err(format!("this changes nothing: {key} has these constraints already")),
        false => Ok(()),
    }
}

pub fn is_daemon(pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::DaemonSet))
}

fn why_evicted(pod: &Pod, old: &Node, new: &Node) -> Option<String> {
    let tolerations = &pod.template.constraints.tolerations;
    let mut added = new.taints.iter().filter(|taint| taint.evicts() && !old.taints.contains(taint));
    added.find_map(|taint| match tolerations.iter().find(|toleration| toleration.tolerates(taint)) {
        None => Some(format!("it does not tolerate {taint}")),
        Some(toleration) => {
            let length = words::duration(jiff::SignedDuration::from_secs(toleration.toleration_seconds?.max(0)));
            Some(format!("it tolerates {taint} for only {length}"))
        }
    })
}

/// A DaemonSet keeps a pod while the node's labels match and no `NoExecute` taint is untolerated.
fn why_deleted(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<String> {
    let daemon_set = cluster.controller(pod.owner.as_ref()?)?;
    let profile =
        Profile { own: (*daemon_set.template.constraints).clone(), mode: Mode::PerNode, ..Profile::default() };
    if !profile.own.selects(&node.name, &node.labels) {
        return Some("its node would no longer match".to_owned());
    }
    profile.blockers(node).into_iter().find(|taint| taint.evicts()).map(|taint| format!("it does not tolerate {taint}"))
}
