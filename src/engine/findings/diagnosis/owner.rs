//! The custom resource that a workload was created for, and the tolerations that were lost on the way to its pods.

use crate::engine::findings::{RuleContext, Spec};
use crate::engine::model::{Key, Kind, Labels, Object, Taint, Text, WebhookConfiguration, words};
use crate::engine::operands::placements;

/// The owner, or for a pod without one, the custom resource whose adapter names the pod's labels.
pub fn operator_of(cx: &RuleContext) -> Option<Key> {
    let subject = cx.subject;
    if subject.resource.is_some() {
        return Some(subject.key.clone());
    }
    let owner = subject.meta.and_then(|meta| meta.owner.as_ref()).map(|owner| {
        let is_cluster_scoped = cx.settings.adapter_for(owner).is_some_and(|adapter| adapter.cluster_scoped);
        Key { namespace: if is_cluster_scoped { Text::default() } else { owner.namespace.clone() }, ..owner.clone() }
    });
    owner.or_else(|| {
        let labels = &subject.pods.first().filter(|_| subject.key.is(Kind::Pod))?.template.labels;
        cx.settings.adapters().find_map(|adapter| {
            let (label, _) = adapter.pod_labels.iter().find(|(_, value)| **value == "{name}")?;
            Some(Key::new(&adapter.subject_kind(), &subject.key.namespace, labels.get(label)?))
        })
    })
}

/// The owner's spec tolerates taints that the pod does not.
#[derive(Clone, Debug)]
pub struct LostToleration {
    pub owner: Key,
    pub taints: Vec<Taint>,
    /// The operator's mutating webhook, if its namespaceSelector leaves this namespace out.
    skipping_webhook: Option<(Text, String)>,
}

impl LostToleration {
    pub fn find(cx: &RuleContext, spec: &Spec, taints: &[Taint]) -> Option<Self> {
        let owner = operator_of(cx)?;
        let (Object::Resource(resource), adapter) = (cx.cluster().get(&owner)?, cx.settings.adapter_for(&owner)?)
        else {
            return None;
        };
        let parts = placements(adapter, &resource.body).ok()?;
        let is_lost = |taint: &&Taint| {
            spec.profile.is_blocked_by(taint)
                && !parts.is_empty()
                && parts.iter().all(|part| taint.is_tolerated_by(&part.profile.own.tolerations))
        };
        let taints: Vec<Taint> = taints.iter().filter(is_lost).cloned().collect();
        (!taints.is_empty()).then(|| Self { skipping_webhook: skipping_webhook(cx, &adapter.group), owner, taints })
    }

    pub fn clause(&self) -> String {
        let webhook = self
            .skipping_webhook
            .as_ref()
            .map(|(name, _)| format!(": its webhook {name} does not select this namespace"));
        format!(
            "{} tolerates {}, but its operator has not passed that on to the pod{}",
            self.owner,
            words::all(&self.taints),
            webhook.unwrap_or_default()
        )
    }

    pub fn next_step(&self, cx: &RuleContext) -> String {
        let (owner, namespace) = (&self.owner, &cx.subject.key.namespace);
        match &self.skipping_webhook {
            Some((_, selector)) => format!(
                "add namespace {namespace} to those that the operator serves (its webhook selects {selector}), then have the operator recreate the pods of {owner}."
            ),
            None => format!(
                "check that the operator of {owner}, and its webhook, are running and have seen the present spec. Then have it recreate the pods."
            ),
        }
    }
}

/// Goes by name: `spark-webhook` for the group `sparkoperator.k8s.io`.
fn skipping_webhook(cx: &RuleContext, group: &str) -> Option<(Text, String)> {
    let product = group.split('.').next()?.trim_end_matches("operator");
    let labels: &Labels = &cx.cluster().namespace(&cx.subject.key.namespace)?.labels;
    cx.cluster().of_kind(Kind::MutatingWebhookConfiguration).find_map(|(key, object)| {
        let Object::WebhookConfiguration(configuration) = object else { return None };
        let WebhookConfiguration { webhooks } = &**configuration;
        let webhook =
            webhooks.iter().find(|it| it.sees_new_pods && !product.is_empty() && key.name.contains(product))?;
        let selector = Some(&webhook.namespace_selector).filter(|selector| !selector.matches(labels))?;
        Some((key.name.clone(), selector.to_string()))
    })
}
