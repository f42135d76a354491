//! Admission webhook configurations, and Services.

use super::storage::Present;
use super::wire::{Metadata, Name, wire};
use crate::engine::model::{self, Key, Kind, Labels, Selector, Text, kubernetes_form};

kubernetes_form! {
    pub struct Configuration { metadata: Metadata, webhooks: Vec<Webhook> }
    pub struct Webhook {
        name: Text,
        rules: Vec<Rule>,
        failure_policy: Text,
        client_config: ClientConfig,
        namespace_selector: Selector,
        object_selector: Selector,
        match_conditions: Vec<Present>,
    }
    pub struct Rule { api_groups: Vec<Text>, operations: Vec<Text>, resources: Vec<Text>, scope: Text }
    pub struct ClientConfig { service: Option<Name> }

    pub struct Service { metadata: Metadata, spec: ServiceSpec }
    pub struct ServiceSpec { selector: Labels }
}

impl Rule {
    /// Whether it matches `CREATE` on pods, or on one of their subresources.
    fn matches(&self, subresource: &str) -> bool {
        let lists = |values: &[Text], wanted: &str| values.iter().any(|value| value == "*" || value == wanted);
        let names_it = |written: &Text| {
            let (resource, sub) = written.split_once('/').unwrap_or((written, ""));
            ["*", "pods"].contains(&resource) && ["*", subresource].contains(&sub)
        };
        lists(&self.api_groups, "")
            && lists(&self.operations, "CREATE")
            && self.scope != "Cluster"
            && self.resources.iter().any(names_it)
    }
}

wire!(Configuration => |configuration, _, _| {
    let webhooks = configuration.webhooks.into_iter().map(|webhook| model::Webhook {
        sees_new_pods: webhook.rules.iter().any(|rule| rule.matches("")),
        sees_evictions: webhook.rules.iter().any(|rule| rule.matches("eviction")),
        fails_closed: webhook.failure_policy != "Ignore",
        service: webhook.client_config.service.map(|it| Key::of(Kind::Service, &it.namespace, &it.name)),
        namespace_selector: webhook.namespace_selector,
        object_selector: webhook.object_selector,
        has_conditions: !webhook.match_conditions.is_empty(),
        name: webhook.name,
    });
    let webhooks: Vec<_> = webhooks.filter(|webhook| webhook.sees_new_pods || webhook.sees_evictions).collect();
    Ok((!webhooks.is_empty()).then(|| model::WebhookConfiguration { webhooks }.into()))
});

wire!(Service => |service, _, _| Ok(Some(model::Service { selector: service.spec.selector.into() }.into())));
