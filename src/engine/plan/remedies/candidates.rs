//! The changes that might help, by the causes in a forecast. Each covers every pod that has its kind of cause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::analysis::View;
use crate::engine::findings::{Kubectl, Patch};
use crate::engine::model::{
    self, Amount, Cluster, Constraints, Controller, Key, Kind, Labels, Needs, Node, Pdb, Pod, Quota, Resources,
    Retries, Rollout, Strategy, Template, Text, Toleration, provider, quantity, words,
};
use crate::engine::operands::Fields;
use crate::engine::placement::{Owners, Unschedulable, is_pool_label};
use crate::engine::plan::what_if::with_template;
use crate::engine::simulation::{
    Cause, Change, Forecast, MoreNodes, Outcome, PdbBlock, PdbCounts, PodResult, Simulator, Step, covered_pods,
    out_of_service, relaxed,
};

/// More objects than this make no command that could be pasted.
const MAX_COMMANDS: usize = 200;
/// A PDB that needs more replicas than this added is better changed itself.
const MAX_ADDED_REPLICAS: u32 = 3;

pub struct Candidate {
    pub summary: String,
    pub command: Option<String>,
    pub changes: Vec<Change>,
    /// Other steps in place of the scenario's.
    pub steps: Option<Vec<Step>>,
}

/// What a candidate does to one object: a phrase that names it, the command, and the changes.
type Part = (String, Option<String>, Vec<Change>);

pub struct Candidates<'a> {
    view: &'a View,
    cluster: &'a Cluster,
    steps: &'a [Step],
    forecast: &'a Forecast,
    manifests: &'a BTreeSet<&'a Key>,
    kubectl: Kubectl<'a>,
}

impl<'a> Candidates<'a> {
    pub fn new(
        view: &'a View,
        cluster: &'a Cluster,
        steps: &'a [Step],
        forecast: &'a Forecast,
        manifests: &'a BTreeSet<&'a Key>,
    ) -> Self {
        Self { view, cluster, steps, forecast, manifests, kubectl: Kubectl::for_cluster(cluster) }
    }

    /// The least disruptive first. `more_nodes` is worked out here unless it is known.
    pub fn all(&self, simulator: &mut Simulator, more_nodes: Option<&MoreNodes>) -> Vec<Candidate> {
        let needs_nodes = self.causes().any(|(_, cause)| cause.may_need_a_node());
        let worked_out = (more_nodes.is_none() && needs_nodes).then(|| {
            let is_roll = |step: &&Step| matches!(step, Step::Roll { .. });
            let leaving = self.steps.iter().filter(|step| !is_roll(step) && step.nodes().len() > 1);
            simulator.more_nodes(self.steps, &self.view.nodes.named(leaving.flat_map(Step::nodes)))
        });
        let candidates = [
            self.relax_pdbs(false),
            self.add_replicas(),
            self.surge(),
            self.raise_quotas(),
            self.replace_old_pods_first(),
            self.raise_backoff_limits(),
            self.allow_disruption(),
            self.delete_stuck_pods(),
            self.declare_out_of_service(),
            self.delete_dead_nodes(),
            self.keep_labels(),
            self.change_selectors(),
            more_nodes.or(worked_out.as_ref()).and_then(|more| self.add_nodes(more)),
            self.uncordon(),
            self.tolerate(),
            self.loosen_spread(true),
            self.loosen_spread(false),
            self.relax_pdbs(true),
            self.assume(),
        ];
        candidates.into_iter().flatten().collect()
    }

    /// Each cause, at its worst, with the workload or node that has it.
    fn causes(&self) -> impl Iterator<Item = (&'a Key, &'a Cause)> + use<'a> {
        let of_pods = self.forecast.pods.iter().map(|pod| (&pod.subject, &pod.cause));
        let others = self.forecast.other_causes.iter().map(|(key, cause)| (key, cause));
        of_pods.chain(others).map(|(key, cause)| (key, cause.at_worst()))
    }

    /// The controllers that have such a cause, and that a person may edit.
    fn controllers<T>(&self, pick: impl Fn(&'a Cause) -> Option<T>) -> Vec<(&'a Key, &'a Controller, T)> {
        let picked: BTreeMap<&Key, T> = self.causes().filter_map(|(key, cause)| Some((key, pick(cause)?))).collect();
        let found =
            picked.into_iter().filter_map(|(key, picked)| Some((key, &**self.cluster.controller(key)?, picked)));
        found.filter(|(key, it, _)| it.meta.owner.is_none() && !key.is(Kind::Job)).collect()
    }

    fn pods(&self, is_wanted: impl Fn(&Cause) -> bool) -> impl Iterator<Item = &'a PodResult> {
        self.forecast.pods.iter().filter(move |pod| is_wanted(pod.cause.at_worst()))
    }

    fn merge_patch(&self, key: &Key, patch: &Value) -> Option<String> {
        self.kubectl.on(key, &["patch"], &["--type", "merge", "-p", &patch.to_string()])
    }

    /// `sentence` is given the list of the parts' phrases.
    fn candidate(&self, parts: Vec<Part>, sentence: impl FnOnce(String) -> String) -> Option<Candidate> {
        let commands = parts.iter().map(|(_, command, _)| command.as_deref()).collect::<Option<Vec<_>>>();
        let command = commands.filter(|all| all.len() <= MAX_COMMANDS).map(|all| all.join(" && "));
        let mut summary = sentence(words::some(parts.iter().map(|(phrase, ..)| phrase)));
        let changes: Vec<Change> = parts.into_iter().flat_map(|(.., changes)| changes).collect();
        let managers = changes.iter().filter_map(|change| match change {
            Change::Apply(key, _) => Some(self.cluster.controller(key)?.meta.managed_by.as_ref()?.to_string()),
            _ => None,
        });
        let managers: BTreeSet<String> = managers.collect();
        let is_in_manifest = |change: &Change| matches!(change, Change::Apply(key, _) if self.manifests.contains(key));
        let command = command.filter(|_| !changes.iter().any(is_in_manifest));
        if !managers.is_empty() && command.is_some() {
            summary += &format!(" The command is a stopgap: make the lasting change in {}.", words::some(managers));
        }
        (!changes.is_empty()).then_some(Candidate { summary, command, changes, steps: None })
    }

    /// With `counts_unready`, a PDB that its unready pods have used up is widened, and not told to let them go.
    fn relax_pdbs(&self, counts_unready: bool) -> Option<Candidate> {
        let (mut parts, mut is_worth_it) = (BTreeMap::new(), !counts_unready);
        for (_, cause) in self.causes() {
            match cause {
                Cause::Pdb(key, block) if *block != PdbBlock::Replacement && !parts.contains_key(key) => {
                    is_worth_it |= *block == PdbBlock::Unready;
                    parts.extend(self.relax_pdb(key, *block, counts_unready).map(|part| (key, part)));
                }
                Cause::SeveralPdbs(keys) => parts.extend(keys.iter().skip(1).map(|key| {
                    let phrase = format!("delete PDB {}, which overlaps {}", short(key), keys[0].name);
                    (key, (phrase, self.kubectl.delete([key]), vec![Change::Delete(key.clone())]))
                })),
                _ => {}
            }
        }
        let parts = parts.into_values().filter(|_| is_worth_it).collect();
        self.candidate(parts, |phrases| format!("Beforehand, {phrases}."))
    }

    fn relax_pdb(&self, key: &Key, block: PdbBlock, counts_unready: bool) -> Option<Part> {
        let pdb = self.cluster.find::<Pdb>(&key.namespace, &key.name).filter(|pdb| !pdb.is_managed())?;
        let pods = covered_pods(self.cluster, key, pdb);
        let (new, spec, phrase) = if block == PdbBlock::Unready && !counts_unready {
            let new = Pdb { always_allows_unhealthy: true, ..Pdb::clone(pdb) };
            let phrase = "evict pods that are not ready (`unhealthyPodEvictionPolicy: AlwaysAllow`)".to_owned();
            (new, json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"}), phrase)
        } else {
            let expected = PdbCounts::of(self.cluster, pdb, &pods).map_or(pods.len(), |it| it.expected as usize);
            let unavailable = expected.saturating_sub(pods.iter().filter(|pod| pod.ready).count()) + 1;
            let (new, spec) = relaxed(self.cluster, pdb, &pods, unavailable as u32)?;
            (new, spec, format!("have {} unavailable at a time", words::count(unavailable, "pod")))
        };
        let command = self.merge_patch(key, &json!({"spec": spec}));
        Some((format!("let PDB {} {phrase}", short(key)), command, vec![Change::Apply(key.clone(), new.into())]))
    }

    /// For a PDB that wants as many pods as there are, and for a webhook that has no pod to spare.
    fn add_replicas(&self) -> Option<Candidate> {
        let wanted = |cause: &'a Cause| match cause {
            Cause::Pdb(key, PdbBlock::Always) => Some(Some(key)),
            Cause::LastWebhookPod { .. } => Some(None),
            _ => None,
        };
        let part = |(key, old, pdb): (&Key, &Controller, Option<&Key>)| {
            let scaled = |more| {
                Some(Controller { replicas: Some(old.replicas? + more), wanted: old.wanted + more, ..old.clone() })
            };
            let allows = |new: &Controller| {
                let Some(pdb_key) = pdb else { return true };
                let mut cluster = self.cluster.clone();
                cluster.apply(model::Change::Apply(key.clone(), new.clone().into()));
                let pdb = cluster.find::<Pdb>(&pdb_key.namespace, &pdb_key.name);
                let counts = pdb.and_then(|pdb| PdbCounts::of(&cluster, pdb, &covered_pods(&cluster, pdb_key, pdb)));
                counts.is_some_and(|counts| !counts.never_allows())
            };
            let new = (1..=MAX_ADDED_REPLICAS).filter_map(scaled).find(allows)?;
            let command = self.kubectl.on(key, &["scale"], &[&format!("--replicas={}", new.wanted)]);
            Some((format!("{key} to {} replicas", new.wanted), command, vec![Change::Apply(key.clone(), new.into())]))
        };
        let parts = self.controllers(wanted).into_iter().filter_map(part).collect();
        self.candidate(parts, |phrases| format!("Scale {phrases} beforehand, and wait until they are ready."))
    }

    fn surge(&self) -> Option<Candidate> {
        let [Step::Roll { nodes, surge, max_unavailable }] = self.steps else { return None };
        let is_short_of_nodes =
            |cause: &Cause| cause.unschedulable().is_some() || matches!(cause, Cause::Autoscaler { .. });
        (self.causes().any(|(_, cause)| is_short_of_nodes(cause)) && (*surge, *max_unavailable) != (1, 0)).then(|| {
            Candidate {
                summary:
                    "Upgrade with maxSurge 1 and maxUnavailable 0, so that each node's replacement is there first."
                        .into(),
                command: None,
                changes: Vec::new(),
                steps: Some(vec![Step::Roll { nodes: nodes.clone(), surge: 1, max_unavailable: 0 }]),
            }
        })
    }

    fn raise_quotas(&self) -> Option<Candidate> {
        let part = |(key, needed): (&Key, &Resources)| {
            let mut quota = Quota::clone(self.cluster.find(&key.namespace, &key.name)?);
            quota.hard.extend(needed.clone());
            let hard: BTreeMap<_, _> = needed.iter().map(|(name, it)| (name, quantity::exactly(name, *it))).collect();
            let amounts = words::all(hard.iter().map(|(name, amount)| format!("{amount} {name}")));
            let command = self.merge_patch(key, &json!({"spec": {"hard": hard}}));
            Some((
                format!("ResourceQuota {} to {amounts}", short(key)),
                command,
                vec![Change::Apply(key.clone(), quota.into())],
            ))
        };
        self.candidate(self.forecast.quota_needed.iter().filter_map(part).collect(), |phrases| {
            format!("Raise {phrases}.")
        })
    }

    /// For a rollout whose new pod needs what an old one holds.
    fn replace_old_pods_first(&self) -> Option<Candidate> {
        let is_contested = |cause: &Cause| {
            matches!(cause, Cause::Quota { .. } | Cause::MultiAttach { .. })
                || cause.unschedulable().is_some_and(|reason| !reason.is_lasting())
        };
        let part = |(key, old, ()): (&Key, &Controller, ())| {
            let strategy = Strategy::Rolling { max_surge: Amount::Count(0), max_unavailable: Amount::Count(1) };
            let rolls = self.steps.is_empty() && matches!(old.rollout.strategy, Strategy::Rolling { .. });
            let new = Controller { rollout: Rollout { strategy, ..old.rollout }, ..old.clone() };
            let field = if key.is(Kind::Deployment) { "strategy" } else { "updateStrategy" };
            let patch = json!({"spec": {field: {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}});
            (rolls && new != *old)
                .then(|| (key.to_string(), self.merge_patch(key, &patch), vec![Change::Apply(key.clone(), new.into())]))
        };
        let parts = self.controllers(|cause| is_contested(cause).then_some(())).into_iter().filter_map(part).collect();
        self.candidate(parts, |workloads| {
            format!(
                "Set maxSurge 0 and maxUnavailable 1 on {workloads}, so that an old pod stops before a new one starts."
            )
        })
    }

    fn raise_backoff_limits(&self) -> Option<Candidate> {
        let failing = self.pods(|cause| *cause == Cause::BackoffLimit { is_per_index: false });
        let jobs: BTreeSet<&Key> = failing.filter_map(|result| result.pod.owner.as_ref()).collect();
        // In a roll, a pod may be evicted from one node after another.
        let rounds =
            self.steps.iter().map(|it| if let Step::Roll { nodes, .. } = it { nodes.len() } else { 1 }).sum::<usize>();
        let part = |key: &Key| {
            let job = self.cluster.controller(key)?;
            let evictions =
                self.forecast.pods.iter().filter(|it| it.pod.owner.as_ref() == Some(key)).count() * rounds.max(1);
            let (old, more) = (job.retries?, u32::try_from(evictions).ok()?);
            let new = Retries { backoff_limit: old.backoff_limit.checked_add(more)?, left: old.left + more, ..old };
            let command = self.merge_patch(key, &json!({"spec": {"backoffLimit": new.backoff_limit}}));
            let change = Change::Apply(key.clone(), Controller { retries: Some(new), ..Controller::clone(job) }.into());
            Some((format!("{key} to {}", new.backoff_limit), command, vec![change]))
        };
        self.candidate(jobs.into_iter().filter_map(part).collect(), |phrases| {
            format!("Raise the `backoffLimit` of {phrases}. An evicted pod's work starts again.")
        })
    }

    /// A replacement would have the annotation again, so it goes from the template where there is one.
    fn allow_disruption(&self) -> Option<Candidate> {
        let remove = format!("{}-", provider::DO_NOT_DISRUPT);
        let without = |old: &Template| {
            let mut needs = Needs::clone(&old.needs);
            needs.annotations.remove(provider::DO_NOT_DISRUPT);
            Template { needs: needs.into(), ..old.clone() }
        };
        let mut parts: BTreeMap<&Key, Part> = BTreeMap::new();
        for (key, old, ()) in self.controllers(|cause| (*cause == Cause::DoNotDisrupt).then_some(())) {
            if old.template.needs.annotations.contains_key(provider::DO_NOT_DISRUPT) && !key.is(Kind::CronJob) {
                let patch =
                    json!({"spec": {"template": {"metadata": {"annotations": {provider::DO_NOT_DISRUPT: null}}}}});
                let changes = self.with_template(key, old, without(&old.template));
                parts.insert(key, (format!("the pod template of {key}"), self.merge_patch(key, &patch), changes));
            }
        }
        for PodResult { pod, subject, .. } in self.pods(|cause| *cause == Cause::DoNotDisrupt) {
            if !parts.contains_key(subject) && pod.node.is_some() {
                let change =
                    Change::Apply(pod.key.clone(), Pod { template: without(&pod.template), ..Pod::clone(pod) }.into());
                let command = self.kubectl.on(&pod.key, &["annotate"], &[&remove]);
                parts.insert(&pod.key, (format!("pod {}", short(&pod.key)), command, vec![change]));
            }
        }
        for (key, _) in self.causes().filter(|(key, cause)| key.is(Kind::Node) && **cause == Cause::DoNotDisrupt) {
            let change = self.edit_node(&key.name, |node| _ = node.annotations.remove(provider::DO_NOT_DISRUPT));
            let command = self.kubectl.on(key, &["annotate"], &[&remove]);
            parts.insert(key, (format!("node {}", key.name), command, change.into_iter().collect()));
        }
        self.candidate(parts.into_values().collect(), |phrases| {
            format!("Once its work may be interrupted, remove {} from {phrases}.", provider::DO_NOT_DISRUPT)
        })
    }

    fn delete_stuck_pods(&self) -> Option<Candidate> {
        let stuck = self.causes().filter_map(|(set, cause)| match cause {
            Cause::RolloutWaitsFor(pod) => Some(Key::of(Kind::Pod, &set.namespace, pod)),
            _ => None,
        });
        let part =
            |pod: Key| (short(&pod), self.kubectl.delete([&pod]), vec![Change::Recreate { pod, template: None }]);
        self.candidate(stuck.map(part).collect(), |pods| {
            format!("Then delete {pods}, to be recreated from the new template.")
        })
    }

    fn edit_node(&self, name: &Text, edit: impl FnOnce(&mut Node)) -> Option<Change> {
        let mut node = Node::clone(self.cluster.find("", name)?);
        edit(&mut node);
        Some(Change::Apply(Key::node(name), node.into()))
    }

    fn on_nodes(&self, verb: &[&str], nodes: &[&Text], rest: &[&str]) -> Option<String> {
        let names = nodes.iter().map(|name| Some(name.as_str()).filter(|name| !name.starts_with('-')));
        let names = names.collect::<Option<Vec<&str>>>().filter(|names| names.len() <= 10 * MAX_COMMANDS)?;
        self.kubectl.line("", &[verb, &names, rest].concat())
    }

    /// The nodes of an outage, where something on them holds a pod up.
    fn dead_nodes(&self) -> Option<&'a [Text]> {
        let [Step::Outage { nodes, .. }] = self.steps else { return None };
        let is_held = |cause: &Cause| {
            matches!(cause, Cause::StaysTerminating | Cause::EvictionsHalted | Cause::ToleratesOutage)
                || matches!(cause, Cause::MultiAttach { .. } | Cause::Unschedulable(Unschedulable::Spread { .. }))
                || matches!(
                    cause,
                    Cause::Unschedulable(Unschedulable::ClaimInUse(_) | Unschedulable::AntiAffinity { .. })
                )
        };
        self.causes().any(|(_, cause)| is_held(cause)).then_some(nodes)
    }

    fn declare_out_of_service(&self) -> Option<Candidate> {
        let unreachable =
            self.causes().filter_map(|(_, it)| if let Cause::NodeUnreachable(node) = it { Some(node) } else { None });
        let (unreachable, dead) = (unreachable.collect::<BTreeSet<&Text>>(), self.dead_nodes());
        let nodes: Vec<&Text> =
            dead.map_or_else(|| unreachable.iter().copied().collect(), |dead| dead.iter().collect());
        let taint = |node: &mut Node| {
            node.taints.push(out_of_service());
            node.taints.sort();
        };
        (!nodes.is_empty()).then(|| Candidate {
            summary: format!(
                "Once you are sure that the machine is off, taint {} out-of-service. Kubernetes then deletes the pods \
                 there and detaches their volumes.",
                words::some(&nodes)
            ),
            command: self.on_nodes(&["taint", "nodes"], &nodes, &[&out_of_service().to_string().replace('"', "")]),
            changes: unreachable.iter().filter_map(|name| self.edit_node(name, taint)).collect(),
            steps: dead.map(|nodes| vec![Step::Outage { nodes: nodes.to_vec(), is_out_of_service: true }]),
        })
    }

    fn delete_dead_nodes(&self) -> Option<Candidate> {
        let nodes = self.dead_nodes()?;
        Some(Candidate {
            summary: format!("Once you are sure that the machine is off, delete the Node {}.", words::some(nodes)),
            command: self.on_nodes(&["delete", "nodes"], &nodes.iter().collect::<Vec<_>>(), &[]),
            changes: Vec::new(),
            steps: Some(vec![Step::Remove(nodes.to_vec())]),
        })
    }

    fn keep_labels(&self) -> Option<Candidate> {
        let lost = self.causes().filter_map(|(_, cause)| match cause.unschedulable()? {
            Unschedulable::LabelLost(key) => Some(key),
            _ => None,
        });
        let keys: BTreeSet<&Text> = lost.collect();
        let has_one = |node: &&Arc<Node>| keys.iter().any(|key| node.labels.contains_key(*key));
        let from_template = |node: &mut Node| {
            let kept = node.writers.labels.iter().filter(|(key, _)| !keys.contains(key));
            node.writers.labels = kept.map(|(key, writer)| (key.clone(), writer.clone())).collect::<Labels>().into();
        };
        let changes = self.cluster.nodes().filter(has_one).filter_map(|node| self.edit_node(&node.name, from_template));
        self.candidate(vec![(words::some(&keys), None, changes.collect())], |keys| {
            format!("Add the label {keys} to the pool's own settings, so that its new nodes have it.")
        })
    }

    fn with_template(&self, key: &Key, old: &Controller, template: Template) -> Vec<Change> {
        with_template(Owners { cluster: self.cluster, settings: &self.view.settings }, key, old, template)
    }

    fn with_constraints(&self, phrase: String, key: &Key, old: &Controller, new: Constraints) -> Option<Part> {
        let (fields, before) = (Fields::of_kind(&key.kind), &old.template.constraints);
        let edits = fields.edits(before, &new).filter(|edits| !edits.is_empty())?;
        let command = self.kubectl.patch(key, &Patch::of_template(&fields, before, &edits));
        let changes = self.with_template(key, old, Template { constraints: new.into(), ..old.template.clone() });
        // A pod that has to be deleted by hand would need a second command.
        changes.iter().all(|change| matches!(change, Change::Apply(..))).then_some((phrase, command, changes))
    }

    /// The nodes that no step takes away for good, and that take pods.
    fn remaining(&self) -> impl Iterator<Item = &'a Arc<Node>> + use<'a> {
        let leaving = self.steps.iter().filter(|step| !matches!(step, Step::Roll { .. })).flat_map(Step::nodes);
        let leaving: BTreeSet<&Text> = leaving.collect();
        self.cluster.nodes().filter(move |node| node.ready && !leaving.contains(&node.name))
    }

    /// Points a selector for a pool at the largest pool that is left, and drops any other that nothing matches.
    fn change_selectors(&self) -> Option<Candidate> {
        let is_mismatch = |cause: &Cause| matches!(cause, Cause::Unschedulable(Unschedulable::NodeAffinity(_)));
        let part = |(key, old, ()): (&Key, &Controller, ())| {
            let (mut new, mut phrases) = (Constraints::clone(&old.template.constraints), Vec::new());
            let tolerated = |node: &&Arc<Node>| {
                !node.cordoned && node.taints.iter().all(|it| !it.blocks() || it.is_tolerated_by(&new.tolerations))
            };
            let open: Vec<&Arc<Node>> = self.remaining().filter(tolerated).collect();
            for (label, value) in &old.template.constraints.node_selector {
                // Undoing the change that is asked about is no remedy for it.
                let today = self.view.cluster.as_ref().and_then(|cluster| cluster.controller(key));
                if today.is_some_and(|it| it.template.constraints.node_selector.get(label) != Some(value)) {
                    return None;
                }
                if self.remaining().any(|node| node.labels.get(label) == Some(value)) {
                    continue;
                }
                let mut counts: BTreeMap<&Text, usize> = BTreeMap::new();
                open.iter()
                    .filter_map(|node| node.labels.get(label))
                    .for_each(|it| *counts.entry(it).or_default() += 1);
                let names_pool = is_pool_label(label) || self.view.settings.pools.labels.contains(label);
                match counts.into_iter().max_by_key(|(_, nodes)| *nodes).filter(|_| names_pool) {
                    Some((other, _)) => {
                        new.node_selector.insert(label.clone(), other.clone());
                        phrases.push(format!("select {label}={other}"));
                    }
                    // A pod cannot run on another operating system or architecture.
                    None if label.starts_with("kubernetes.io/") && label != "kubernetes.io/hostname" => return None,
                    None => {
                        new.node_selector.remove(label);
                        phrases.push(format!("do without the selector {label}={value}"));
                    }
                }
            }
            if phrases.is_empty() && new.affinity.take().is_some() {
                phrases.push("do without its required node affinity".to_owned());
            }
            self.with_constraints(format!("{key} {}", words::all(phrases)), key, old, new)
        };
        let parts = self.controllers(|cause| is_mismatch(cause).then_some(())).into_iter().filter_map(part).collect();
        self.candidate(parts, |phrases| format!("If the other nodes will do, let {phrases}. That restarts its pods."))
    }

    fn add_nodes(&self, more: &MoreNodes) -> Option<Candidate> {
        let part = (more.to_string(), None, more.changes().collect());
        self.candidate(vec![part], |phrase| format!("Add {phrase} beforehand."))
    }

    fn uncordon(&self) -> Option<Candidate> {
        let stuck: Vec<&Template> =
            self.pods(|it| it.unschedulable().is_some()).filter_map(|it| it.next.as_ref()).collect();
        let is_rolled = |name: &Text| self.steps.iter().any(|step| step.nodes().contains(name));
        let was_cordoned = |node: &Node| self.view.nodes.get(&node.name).is_some_and(|it| it.cordoned);
        let helps = |node: &&Arc<Node>| {
            node.cordoned
                && was_cordoned(node)
                && node.deleted_at.is_none()
                && !is_rolled(&node.name)
                && stuck.iter().any(|pod| pod.constraints.selects(&node.name, &node.labels))
        };
        let part = |node: &Arc<Node>| {
            let change = self.edit_node(&node.name, |node| node.cordoned = false);
            (node.name.to_string(), self.on_nodes(&["uncordon"], &[&node.name], &[]), change.into_iter().collect())
        };
        self.candidate(self.remaining().filter(helps).map(part).collect(), |nodes| {
            format!("Uncordon {nodes}, if the work there is finished.")
        })
    }

    fn tolerate(&self) -> Option<Candidate> {
        let lasting = |cause: &'a Cause| match cause {
            // The control plane's taint is there to keep workloads off.
            Cause::Unschedulable(Unschedulable::Taint(taint)) if !taint.is_transient() => {
                (!taint.key.starts_with("node-role.kubernetes.io/")).then_some(taint)
            }
            _ => None,
        };
        let parts = self.controllers(lasting).into_iter().filter_map(|(key, old, taint)| {
            let mut new = Constraints::clone(&old.template.constraints);
            new.tolerations.push(Toleration::of(taint));
            self.with_constraints(format!("{key} tolerate {taint}"), key, old, new)
        });
        self.candidate(parts.collect(), |phrases| {
            format!("If those nodes may be shared, let {phrases}. That restarts its pods.")
        })
    }

    /// Either leaves cordoned and unreachable nodes out of the spread, or makes the spread a preference.
    fn loosen_spread(&self, honors_taints: bool) -> Option<Candidate> {
        let spread = |cause: &'a Cause| match cause.unschedulable()? {
            Unschedulable::Spread { topology_key, .. } => Some(topology_key),
            _ => None,
        };
        let part = |(key, old, topology): (&Key, &Controller, &Text)| {
            let mut needs = Needs::clone(&old.template.needs);
            let at = needs.spread.iter().position(|spread| spread.topology_key == *topology)?;
            let entry = match honors_taints {
                true if needs.spread[at].node_taints_policy == "Honor" => return None,
                true => {
                    needs.spread[at].node_taints_policy = "Honor".into();
                    json!({"topologyKey": topology, "nodeTaintsPolicy": "Honor"})
                }
                false => {
                    needs.spread.remove(at);
                    json!({"topologyKey": topology, "whenUnsatisfiable": "ScheduleAnyway", "minDomains": null})
                }
            };
            let mut patch = json!({});
            Fields::of_kind(&key.kind).base.child("topologySpreadConstraints").set(&mut patch, json!([entry]));
            let command = self.kubectl.on(key, &["patch"], &["--type", "strategic", "-p", &patch.to_string()]);
            let changes = self.with_template(key, old, Template { needs: needs.into(), ..old.template.clone() });
            Some((format!("{key} over {topology}"), command, changes))
        };
        let field = if honors_taints { "nodeTaintsPolicy: Honor" } else { "whenUnsatisfiable: ScheduleAnyway" };
        self.candidate(self.controllers(spread).into_iter().filter_map(part).collect(), |phrases| {
            format!("Set `{field}` on the topology spread of {phrases}. That restarts its pods.")
        })
    }

    fn assume(&self) -> Option<Candidate> {
        let unknowns = self.forecast.not_modelled.iter().filter(|_| self.forecast.outcome == Outcome::Uncertain);
        let parts = unknowns.map(|it| (format!("`{}`", it.name()), None, vec![Change::Assume(it.clone())]));
        self.candidate(parts.collect(), |names| {
            format!("If you know {names} to be harmless, list each under `assume` in the settings, with the reason.")
        })
    }
}

fn short(key: &Key) -> String {
    format!("{}/{}", key.namespace, key.name)
}
