//! A view as a viewer who is limited to some namespaces sees it.
//!
//! Each value is built up from the fields that are known to be safe, and never copied whole. A field that is added to
//! the engine is therefore empty here until someone decides otherwise.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustc_hash::FxHashSet;

use super::redact::{Namespaces, Redactor, Words};
use crate::engine::analysis::{ClusterWide, Explanation, Facts, ReplicaCount, View, Workload};
use crate::engine::findings::{Finding, Fix, Shortage, Verdict};
use crate::engine::model::{Change, Cluster, Key, Kind, Object, Pod, Text, Unread};
use crate::engine::operands::{NodeStage, Operand};
use crate::engine::placement::{Category, Check, NodeIndex, Obstacle, Rule, Unschedulable};
use crate::engine::settings::Settings;

const MAX_CACHED: usize = 64;

/// The cluster-scoped kinds that any pod spec may refer to.
const SHARED_KINDS: [Kind; 7] = [
    Kind::StorageClass,
    Kind::RuntimeClass,
    Kind::PriorityClass,
    Kind::DeviceClass,
    Kind::ResourceFlavor,
    Kind::CSINode,
    Kind::ResourceSlice,
];

/// The what-if parameters that change only the workload that they name.
const WORKLOAD_EDITS: [&str; 5] = ["workload", "select", "tolerate", "constraints", "replicas"];

pub struct LimitedView {
    /// Its `cluster` has only the viewer's own objects, so it cannot say where a pod fits.
    pub view: Arc<View>,
    pub redactor: Redactor,
}

impl LimitedView {
    /// A past view keeps few names, so it borrows those that `present` knows.
    pub fn of(whole: &Arc<View>, namespaces: &Namespaces, present: Option<&Redactor>) -> Arc<Self> {
        type Cached = (Weak<View>, Namespaces, Arc<LimitedView>);
        static CACHE: Mutex<VecDeque<Cached>> = Mutex::new(VecDeque::new());
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let is_wanted = |(view, of, _): &&Cached| view.as_ptr() == Arc::as_ptr(whole) && of == namespaces;
        if let Some((.., known)) = cache().iter().find(is_wanted) {
            return known.clone();
        }
        let built = Arc::new(Self::build(whole, namespaces, present));
        let mut cache = cache();
        cache.retain(|(view, ..)| view.strong_count() > 0);
        cache.push_front((Arc::downgrade(whole), namespaces.clone(), built.clone()));
        cache.truncate(MAX_CACHED);
        built
    }

    fn build(whole: &View, namespaces: &Namespaces, present: Option<&Redactor>) -> Self {
        let own: Vec<_> = whole.workloads.values().filter(|it| namespaces.contains(&it.subject.namespace)).collect();
        let mut settings = Settings::default();
        (settings.pools, settings.grace_period) = (whole.settings.pools.clone(), whole.settings.grace_period);
        settings.operands = whole.settings.operands.clone();

        let mut words = words_of_nodes(&whole.nodes);
        namespaces.iter().for_each(|namespace| words.add(namespace));
        own.iter()
            .for_each(|workload| words.add_all(&(&workload.subject, &workload.profile, &workload.facts.managed_by)));
        let covers_own = |name: &Text| {
            own.iter().any(|it| it.facts.verdicts.get(name).is_some_and(|verdict| *verdict != Verdict::Intruder))
        };
        for policy in whole.settings.policies.iter().filter(|policy| covers_own(&policy.name)) {
            words.add_all(&(&policy.name, &policy.node_selector));
        }
        whole.cluster_wide.not_checked.iter().for_each(|unread| words.add(&unread.kind));
        let cluster = whole.cluster.as_ref().map(|cluster| own_objects(cluster, namespaces, &mut words));
        let redactor = present.into_iter().fold(Redactor::new(namespaces.clone(), words), Redactor::and);
        let redactor = redactor.among(whole.workloads.keys());

        let mut view = View::default();
        (view.time, view.settings, view.nodes, view.cluster) =
            (whole.time, settings.into(), whole.nodes.clone(), cluster);
        view.workloads = own.iter().map(|it| (it.subject.clone(), Arc::new(workload(it, &redactor)))).collect();
        let unread = |unread: &Unread| Unread {
            kind: unread.kind.clone(),
            reason: redactor.clean_or(&unread.reason, "Bayplan cannot read all of them").into(),
            partial: unread.partial,
        };
        let not_checked = whole.cluster_wide.not_checked.iter().map(unread).collect();
        view.cluster_wide = ClusterWide { not_checked, ..ClusterWide::default() };
        Self { view: view.into(), redactor }
    }

    pub fn explanation(&self, whole: Explanation) -> Explanation {
        let redactor = self.redactor.about(&whole.subject);
        Explanation {
            part: whole.part,
            other_parts: whole.other_parts.into_iter().map(|part| self.explanation(part)).collect(),
            checks: whole.checks.into_iter().map(|it| check(it, &self.view.nodes, &redactor)).collect(),
            eligible: whole.eligible,
            fits: whole.fits,
            caveats: whole.caveats.iter().map(|caveat| redactor.text(caveat)).collect(),
            scheduler_message: whole.scheduler_message.map(|message| redactor.text(&message).into()),
            waiting_pods: whole.waiting_pods.into_iter().filter(|pod| redactor.owns(pod)).collect(),
            more_replicas: whole.more_replicas.map(|more| ReplicaCount {
                limited_by: more.limited_by.map(|cause| redactor.text(&cause)),
                summary: redactor.text(&more.summary),
                ..more
            }),
            subject: whole.subject,
        }
    }
}

fn words_of_nodes(nodes: &NodeIndex) -> Words {
    let mut words = Words::default();
    let labels = nodes.labels().iter().flat_map(|(key, values)| values.keys().chain([key]));
    let resources: FxHashSet<&Text> = nodes.nodes().iter().flat_map(|node| node.allocatable.keys()).collect();
    let names = nodes.nodes().iter().map(|node| &node.name);
    names.chain(labels).chain(resources).chain(nodes.pools().keys()).for_each(|text| words.add(text));
    words.add_all(&(nodes.taints().keys(), nodes.scalable()));
    words
}

/// The objects of these namespaces. Their words, and those of what they refer to, are added to `words`.
fn own_objects(whole: &Cluster, namespaces: &Namespaces, words: &mut Words) -> Cluster {
    let (mut own, mut templates) = (Cluster::default(), FxHashSet::default());
    own.set_context(whole.context().map(Text::as_str));
    words.add_all(&whole.context());
    let is_own = |key: &Key| namespaces.contains(&key.namespace);
    for (key, object) in whole.objects() {
        match object {
            // Replicas share a template, which is most of a pod.
            Object::Pod(pod) if is_own(key) && !templates.insert(&pod.template) => {
                words.add_all(&Pod { template: Default::default(), ..Pod::clone(pod) });
            }
            Object::Volume(volume) if volume.claim.as_ref().is_some_and(is_own) => words.add_all(&(key, object)),
            Object::Namespace(_) if namespaces.contains(&key.name) => words.add_all(object),
            _ if is_own(key) || key.is_any(&SHARED_KINDS) => words.add_all(&(key, object)),
            _ => {}
        }
        if is_own(key) {
            own.apply(Change::Apply(key.clone(), object.clone()));
        }
    }
    own
}

fn workload(whole: &Workload, redactor: &Redactor) -> Workload {
    let redactor = &redactor.about(&whole.subject);
    let verdicts = whole.facts.verdicts.iter().filter(|(policy, _)| redactor.is_clean(policy));
    let facts = Facts {
        uid: whole.facts.uid.clone(),
        managed_by: whole.facts.managed_by.clone(),
        activity: whole.facts.activity,
        unbound: whole.facts.unbound,
        verdicts: verdicts.map(|(policy, verdict)| (policy.clone(), *verdict)).collect(),
        ..Facts::default()
    };
    let mut own = Workload::stored(whole.subject.clone(), facts, whole.profile.clone());
    (own.pods_by_node, own.pods_by_pool) = (whole.pods_by_node.clone(), whole.pods_by_pool.clone());
    (own.eligible, own.parts) = (whole.eligible.clone(), whole.parts.clone());
    let shortage = |it: &Shortage| Shortage {
        state: it.state,
        pods: it.pods,
        finding: it.finding,
        is_within_grace: it.is_within_grace,
        detail: redactor.text(&it.detail),
    };
    (own.account.wanted, own.account.running) = (whole.account.wanted, whole.account.running);
    own.account.shortages = whole.account.shortages.iter().map(shortage).collect();
    own.findings = whole.findings.iter().map(|it| finding(it, redactor)).collect();
    own.operand = whole.operand.as_ref().map(|it| operand(it, redactor));
    own
}

fn finding(whole: &Finding, redactor: &Redactor) -> Finding {
    let mut own =
        Finding::new(whole.code, whole.severity, &whole.subject, "", redactor.text(&whole.summary), whole.since);
    (own.cause, own.path, own.ignored) = (whole.cause.clone(), whole.path.clone(), whole.ignored.clone());
    own.pods = whole.pods.clone();
    own.keys = whole.keys.iter().filter(|key| redactor.is_clean(key)).cloned().collect();
    own.fixes = whole.fixes.iter().map(|it| fix(it, redactor)).collect();
    if let Some(ignored) = &mut own.ignored {
        ignored.reason = redactor.clean_or(&ignored.reason, "an ignore rule in the settings covers it").into();
    }
    own
}

/// A fix to another namespace keeps its sentence, so that the viewer knows what to ask for, and loses its command.
fn fix(whole: &Fix, redactor: &Redactor) -> Fix {
    let clean = |text: &Option<String>| text.clone().filter(|text| redactor.is_clean(text));
    let may_try = |query: &String| {
        redactor.is_clean_query(query)
            && form_urlencoded::parse(query.as_bytes()).all(|(name, _)| WORKLOAD_EDITS.contains(&&*name))
    };
    let command = clean(&whole.command);
    Fix {
        summary: redactor.text(&whole.summary),
        yaml: clean(&whole.yaml).filter(|_| command == whole.command),
        command,
        what_if: whole.what_if.clone().filter(may_try),
        ..Fix::default()
    }
}

fn operand(whole: &Operand, redactor: &Redactor) -> Operand {
    let stage =
        |on: &NodeStage| NodeStage { node: on.node.clone(), stage: on.stage, why: redactor.text(&on.why).into() };
    Operand {
        phase: whole.phase,
        reason: redactor.text(&whole.reason),
        since: whole.since,
        progressed: whole.progressed,
        blocked: whole.blocked,
        nodes: whole.nodes.iter().map(stage).collect(),
        runtime_classes: whole.runtime_classes.clone(),
        // The status of the viewer's own object.
        reported: whole.reported.clone(),
        notes: whole.notes.iter().map(|note| redactor.text(note)).collect(),
    }
}

fn check(mut check: Check, nodes: &NodeIndex, redactor: &Redactor) -> Check {
    if let Rule::HostPort(_, holder) = &mut check.rule {
        holder.take_if(|pod| !redactor.owns(pod));
    }
    let failing = nodes.outside(&check.passing);
    let refusals: FxHashSet<String> =
        nodes.slotted(&failing).map(|(slot, node)| check.rule.refusal(node, slot)).collect();
    let wants = check.rule.to_string();
    if !redactor.is_clean(&wants) || !refusals.iter().all(|refusal| redactor.is_clean(refusal)) {
        let wants = redactor.text(&wants);
        let refusals: FxHashSet<String> = refusals.iter().map(|refusal| redactor.text(refusal)).collect();
        let refusal =
            <[String; 1]>::try_from(Vec::from_iter(refusals)).map_or_else(|_| format!("wants {wants}"), |[only]| only);
        check.rule = Rule::Other(Arc::new(RedactedRule { category: check.rule.category(), wants, refusal }));
    }
    check
}

/// Stands in for a rule whose wording names something of another namespace.
#[derive(Debug)]
struct RedactedRule {
    category: Category,
    wants: String,
    refusal: String,
}

impl fmt::Display for RedactedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.wants)
    }
}

impl Obstacle for RedactedRule {
    fn category(&self) -> Category {
        self.category
    }

    fn refusal(&self) -> String {
        self.refusal.clone()
    }

    fn reason(&self) -> Unschedulable {
        Unschedulable::Other(format!("it needs {}", self.wants).into())
    }
}
