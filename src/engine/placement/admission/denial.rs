//! One reason for which the API server refuses a pod.

use std::fmt;

use crate::engine::model::{Key, Text, quantity, words};

pub const NEXT_POD_NEEDS: &str = "its next pod needs";
pub const NEXT_JOB_NEEDS: &str = "its next Job needs";

/// What refuses. The model and the API server's message come to the same one, so a cause outlasts its Event.
#[derive(Clone, Debug, PartialEq)]
pub enum Plugin {
    Quota(Text),
    /// The API server does not say which of a namespace's ranges.
    LimitRange,
    PodSecurity,
    Account(Text),
    Priority(Text),
    Webhook(Text),
    Policy(Text),
    /// Another rule of the namespace, by the words that it is known by.
    Namespace(&'static str),
    /// A RuntimeClass or a namespace's selector, which `no-matching-node` is about.
    Selector,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub plugin: Plugin,
    pub why: Why,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Why {
    /// A clause of our own.
    Plain(String),
    /// `asker` is who needs the amounts, with its verb: `its next pod needs`.
    Exceeds { asker: String, excesses: Vec<Excess> },
    /// The API server's words.
    Quoted(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Excess {
    pub resource: Text,
    pub hard: i64,
    pub used: i64,
    pub asked: i64,
}

impl Plugin {
    pub fn cause(&self, subject: &Key) -> String {
        let namespace = &subject.namespace;
        match self {
            Self::Quota(name) => format!("quota {namespace} {name}"),
            Self::LimitRange => format!("limit range {namespace}"),
            Self::PodSecurity => format!("pod security {namespace}"),
            Self::Account(name) => format!("service account {namespace} {name}"),
            Self::Priority(name) => format!("priority class {name}"),
            Self::Webhook(name) => format!("webhook {name}"),
            Self::Policy(name) => format!("admission policy {name}"),
            Self::Namespace(sign) => format!("{sign} {namespace}"),
            Self::Selector | Self::Unknown => format!("missing pods {subject}"),
        }
    }

    /// The field of the pod spec to point at.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Account(_) => "serviceAccountName",
            Self::Priority(_) => "priorityClassName",
            _ => "containers",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Quota(name) => format!("ResourceQuota {name}"),
            Self::LimitRange => "a LimitRange".to_owned(),
            Self::PodSecurity => "Pod Security".to_owned(),
            Self::Webhook(name) => format!("webhook {name}"),
            Self::Policy(name) => format!("ValidatingAdmissionPolicy {name}"),
            _ => "the API server".to_owned(),
        }
    }
}

impl Denial {
    pub fn plain(plugin: Plugin, clause: String) -> Self {
        Self { plugin, why: Why::Plain(clause) }
    }

    pub fn no_account(namespace: &str, name: &Text) -> Self {
        Self::plain(
            Plugin::Account(name.clone()),
            format!("ServiceAccount {name} does not exist in namespace {namespace}"),
        )
    }

    pub fn no_priority_class(name: &Text) -> Self {
        Self::plain(Plugin::Priority(name.clone()), format!("PriorityClass {name} does not exist"))
    }

    /// `quote` and `figure` let the caller choose how the API server's words, and the amounts in use, are shown.
    pub fn clause(&self, quote: impl Fn(&str) -> String, figure: impl Fn(String) -> String) -> String {
        match &self.why {
            Why::Plain(clause) => clause.clone(),
            Why::Quoted(said) => format!("{} refuses with “{}”", self.plugin.name(), quote(said)),
            Why::Exceeds { asker, excesses } => {
                let each = excesses.iter().map(|Excess { resource, hard, used, asked }| {
                    let [hard, used, asked] = [hard, used, asked].map(|amount| quantity::display(resource, *amount));
                    format!("{asked} {resource} (with {} of {hard} in use)", figure(used))
                });
                format!("{asker} {}, which is more than {} has left", words::all(each), self.plugin.name())
            }
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.clause(|said| words::one_line(said, 300), |figure| figure))
    }
}
