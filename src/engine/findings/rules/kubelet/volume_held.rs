//! `volume-held`: a bound pod cannot start, because its ReadWriteOnce volume is attached to another node.

use std::sync::Arc;

use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Code, Event, EventReason, Key, Kind, Pod, Text};

/// Pods to look into in one workload; the finding names only the first that is held.
const MAX_PODS: usize = 100;

#[derive(Debug)]
struct Held {
    pod: Arc<Pod>,
    claim: Text,
    /// `None` when only an Event tells of it.
    node: Option<Text>,
    is_node_lost: bool,
    user: Option<(Arc<Pod>, Relation)>,
}

/// What the pod that uses the volume is to the one that waits for it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    OldPod,
    Replica,
    Stranger,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    // A container that fails to start has had its volumes mounted.
    let unstarted = cx.subject.live_pods().filter(|pod| {
        pod.node.is_some() && !pod.running && pod.trouble.is_none() && !pod.template.needs.claims.is_empty()
    });
    let overdue = unstarted.filter(|pod| cx.is_overdue(pod)).take(MAX_PODS);
    let all = overdue.flat_map(|pod| pod.template.needs.claims.iter().filter_map(|claim| held(cx, pod, claim)));
    let fault = |held: Held| {
        let pod = held.pod.clone();
        Fault::new(Code::VolumeHeld, format!("volume held {}", cx.subject.key), held).for_pods([&pod]).since(pod.since)
    };
    all.map(fault).collect()
}

fn held(cx: &RuleContext, pod: &Arc<Pod>, claim: &Text) -> Option<Held> {
    let (cluster, namespace) = (cx.cluster(), &pod.key.namespace);
    let bound = cluster.claim(namespace, claim);
    let volume = bound.and_then(|claim| claim.volume.as_ref());
    let event = multi_attach(cx, pod, volume);
    let is_single_node = match volume.and_then(|name| cluster.volume(name)) {
        Some(volume) => volume.is_single_node(),
        None => bound.is_some_and(|claim| !claim.access_modes.iter().any(|mode| mode.ends_with("Many"))),
    };
    let key = volume.map(|name| Key::of(Kind::PersistentVolume, "", name));
    let attachments = key.iter().flat_map(|key| cluster.attachments(key)).filter(|it| it.attached);
    let attached: Vec<&Text> = attachments.map(|it| &it.node).collect();
    if !is_single_node && event.is_none() || attached.iter().any(|node| Some(*node) == pod.node.as_ref()) {
        return None;
    }
    let is_user = |other: &&Arc<Pod>| {
        other.key.namespace == *namespace && other.node != pod.node && other.template.needs.claims.contains(claim)
    };
    let sees_attachments = volume.is_some() && cluster.is_listed(Kind::VolumeAttachment);
    let is_attachable = volume.is_some_and(|name| cluster.volume(name).is_some());
    let user = match attached.first() {
        Some(node) => cluster.pods_on(node).iter().find(is_user),
        // Some drivers attach nothing, and serve any number of nodes.
        None if event.is_none() && (sees_attachments || !is_attachable) => return None,
        None => cluster.pods_using_pvc(namespace, claim).iter().filter(is_user).find(|other| other.running),
    };
    let node = attached.first().copied().or(user.and_then(|user| user.node.as_ref()));
    let is_node_lost = node.is_some_and(|node| cx.is_node_lost(node));
    // An Event that blames a pod is no longer true once no such pod is left.
    let is_unseen = !sees_attachments && event.is_some_and(|event| !event.message.contains("pod(s)"));
    let is_leaving = |user: &Arc<Pod>| user.terminating && !cx.has_lasted(user.gone_by, cx.settings.grace_period);
    if node.is_none() && !is_unseen || user.is_some_and(is_leaving) && !is_node_lost {
        return None;
    }
    let user = user.map(|user| (user.clone(), relation(cx, pod, user)));
    Some(Held { pod: pod.clone(), claim: claim.clone(), node: node.cloned(), is_node_lost, user })
}

/// A StatefulSet's pod has the name of the one before it, whose Events do not count.
fn multi_attach<'a>(cx: &RuleContext<'a>, pod: &Pod, volume: Option<&Text>) -> Option<&'a Arc<Event>> {
    let sign = volume.map_or("Multi-Attach".to_owned(), |name| format!("Multi-Attach error for volume \"{name}\""));
    cx.cluster().events_about(&pod.key).find(|event| {
        event.reason == EventReason::FailedAttach
            && event.message.contains(&sign)
            && (event.last.is_none() || event.last >= pod.since)
    })
}

fn relation(cx: &RuleContext, pod: &Pod, user: &Pod) -> Relation {
    match cx.subject.pods.iter().any(|own| own.key == user.key) {
        true if user.owner != pod.owner && cx.subject.key.is(Kind::Deployment) => Relation::OldPod,
        true => Relation::Replica,
        false => Relation::Stranger,
    }
}

impl Held {
    fn holder(&self, wording: &Wording) -> String {
        let lost = if self.is_node_lost { ", which is NotReady" } else { "" };
        let Some(node) = &self.node else { return "another node, as a Multi-Attach error says".to_owned() };
        let user = match &self.user {
            None => "no pod uses it any more".to_owned(),
            Some((user, relation)) => match (wording.volatile(&user.key.name), relation, &user.owner) {
                (name, ..) if user.terminating => format!("pod {name} is stuck in Terminating"),
                (name, Relation::OldPod, _) => {
                    format!("the rollout's old pod {name} keeps it until the new one is ready")
                }
                (name, Relation::Replica, _) => format!("its other replica {name} uses it"),
                (name, _, Some(owner)) => {
                    format!("pod {name} of {} {} uses it", owner.kind, wording.volatile(&owner.name))
                }
                (name, ..) => format!("pod {name} uses it"),
            },
        };
        format!("node {}{lost}, where {user}", wording.node(node))
    }
}

impl Evidence for Held {
    fn say(&self, wording: &Wording) -> String {
        let (pod, claim, holder) = (wording.volatile(&self.pod.key.name), &self.claim, self.holder(wording));
        format!("Pod {pod} cannot start: the ReadWriteOnce volume of PVC {claim} is still attached to {holder}.")
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let node = |name: &Option<Text>| name.as_ref().map_or("", |name| wording.node(name)).to_owned();
        vec![
            ("Pod", self.pod.key.name.to_string()),
            ("Bound to", node(&self.pod.node)),
            ("PVC", self.claim.to_string()),
            ("Attached to", node(&self.node)),
            ("Used by", self.user.as_ref().map(|(user, _)| user.key.name.to_string()).unwrap_or_default()),
        ]
    }

    fn next_step(&self, _: &RuleContext, wording: &Wording) -> Option<String> {
        Some(match (&self.node, &self.user) {
            (Some(node), _) if self.is_node_lost => format!(
                "make sure that node {} is powered off, then give it the taint node.kubernetes.io/out-of-service=nodeshutdown:NoExecute, which detaches its volumes. On a node that still runs, that can corrupt the data.",
                wording.node(node)
            ),
            (_, Some((user, _))) if user.terminating => format!("find out why pod {} does not finish terminating.", user.key.name),
            (_, Some(_)) => "give each pod its own PVC, as a StatefulSet does, use a ReadWriteMany volume, or run the pods on one node.".to_owned(),
            _ => "read the VolumeAttachment's status and the CSI controller's log, to see why the volume is not detached.".to_owned(),
        })
    }

    /// With several replicas, the next would be held in the same way.
    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let is_kept = self.user.as_ref().is_some_and(|(user, it)| *it == Relation::OldPod && !user.terminating);
        let is_alone = cx.subject.controller.is_some_and(|own| own.wanted == 1);
        vec![(is_kept && is_alone && !self.is_node_lost).then(|| fixes::old_pod_first(cx, spec)).flatten()]
    }
}
