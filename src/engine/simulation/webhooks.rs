//! Which admission webhooks are asked about a pod, and which pods answer for each.

use std::borrow::Cow;

use super::pdb::Readiness;
use super::unknown::Unknown;
use crate::engine::model::understood::POLICY_ENGINE_WEBHOOKS;
use crate::engine::model::{Cluster, Kind, Labels, Object, Selector, Service, Text, Webhook, label};

pub const WEBHOOK_KINDS: [Kind; 2] = [Kind::MutatingWebhookConfiguration, Kind::ValidatingWebhookConfiguration];

pub enum Backend<'a> {
    /// The webhook fails open, or runs outside the cluster.
    Elsewhere,
    Unknown(Unknown),
    Pods {
        namespace: &'a Text,
        selector: &'a Labels,
        ready: i64,
    },
}

pub struct Webhooks<'a> {
    cluster: &'a Cluster,
    pub all: Vec<(&'a Webhook, Backend<'a>)>,
}

impl<'a> Webhooks<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let configurations = WEBHOOK_KINDS.into_iter().flat_map(|kind| cluster.of_kind(kind));
        let webhooks = configurations.flat_map(|(_, object)| match object {
            Object::WebhookConfiguration(configuration) => &configuration.webhooks[..],
            _ => &[],
        });
        Self { cluster, all: webhooks.map(|webhook| (webhook, backend(cluster, webhook))).collect() }
    }

    /// The webhooks that are asked before such a pod is created.
    pub fn on_create(&self, namespace: &Text, labels: &Labels) -> Vec<usize> {
        self.numbers(|webhook| webhook.sees_new_pods && self.selects(webhook, namespace, labels))
    }

    /// The webhooks that are asked before an eviction. Their `objectSelector` sees the Eviction, which has no labels.
    pub fn on_eviction(&self, namespace: &Text) -> Vec<usize> {
        self.numbers(|webhook| webhook.sees_evictions && self.selects(webhook, namespace, &Labels::new()))
    }

    /// The webhooks that fail closed, and for which such a pod answers.
    pub fn served_by(&self, own_namespace: &Text, labels: &Labels) -> Vec<usize> {
        let serves = |number: &usize| {
            matches!(&self.all[*number].1, Backend::Pods { namespace, selector, .. }
                if *namespace == own_namespace && label::contains_all(labels, selector))
        };
        (0..self.all.len()).filter(serves).collect()
    }

    /// Whether the webhook is asked about anything in this cluster.
    pub fn is_in_use(&self, number: usize) -> bool {
        let selector = &self.all[number].0.namespace_selector;
        let mut namespaces = self.cluster.of_kind(Kind::Namespace).peekable();
        namespaces.peek().is_none() || namespaces.any(|(key, _)| selector.matches(&self.labels_of(&key.name)))
    }

    pub fn lets_evictions_pass(&self, number: usize) -> bool {
        POLICY_ENGINE_WEBHOOKS.iter().any(|prefix| self.all[number].0.name.starts_with(prefix))
    }

    fn numbers(&self, is_wanted: impl Fn(&Webhook) -> bool) -> Vec<usize> {
        (0..self.all.len()).filter(|number| is_wanted(self.all[*number].0)).collect()
    }

    fn selects(&self, webhook: &Webhook, namespace: &Text, labels: &Labels) -> bool {
        webhook.object_selector.matches(labels) && webhook.namespace_selector.matches(&self.labels_of(namespace))
    }

    fn labels_of(&self, namespace: &Text) -> Cow<'a, Labels> {
        match self.cluster.namespace(namespace) {
            Some(known) => Cow::Borrowed(&known.labels),
            None => Cow::Owned([("kubernetes.io/metadata.name".into(), namespace.clone())].into()),
        }
    }
}

fn backend<'a>(cluster: &'a Cluster, webhook: &'a Webhook) -> Backend<'a> {
    let Some(key) = webhook.service.as_ref().filter(|_| webhook.fails_closed) else { return Backend::Elsewhere };
    match cluster.find::<Service>(&key.namespace, &key.name) {
        Some(service) if service.selector.is_empty() => Backend::Elsewhere,
        Some(service) => {
            let selector = Selector { match_labels: Labels::clone(&service.selector), ..Selector::default() };
            let pods = cluster.pods_matching(Some(&key.namespace), &selector);
            let ready = pods.iter().filter(|pod| Readiness::of(pod) == Readiness::Ready).count();
            Backend::Pods { namespace: &key.namespace, selector: &service.selector, ready: ready as i64 }
        }
        None if cluster.lacks(key) => Backend::Unknown(Unknown::Webhook(webhook.name.clone())),
        None => Backend::Unknown(Unknown::kind(Kind::Service)),
    }
}
