//! The admission webhooks that are asked about new pods or evictions, and the Services that they are called through.

use crate::engine::model::{Key, Labels, Selector, Shared, Text};

/// A MutatingWebhookConfiguration or ValidatingWebhookConfiguration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebhookConfiguration {
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Webhook {
    pub name: Text,
    pub sees_new_pods: bool,
    pub sees_evictions: bool,
    /// `failurePolicy: Fail`.
    pub fails_closed: bool,
    /// `None` when it is called by URL.
    pub service: Option<Key>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    /// It has `matchConditions`, which are not evaluated.
    pub has_conditions: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub selector: Shared<Labels>,
}
