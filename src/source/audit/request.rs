//! One audited request, whatever form it came in, and the writes that it made.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::kinds::Kinds;
use crate::engine::history::{AuditEvent, Verb};
use crate::engine::model::{Kind, Text, or_default};

/// In characters. A longer name or id is cut.
const MAX_TEXT_LENGTH: usize = 512;

#[derive(Default)]
pub struct Request<'a> {
    pub id: String,
    pub time: Timestamp,
    pub user: String,
    pub acting_as: String,
    pub verb: String,
    pub target: Target,
    /// It was answered with success, and its address asks for no dry run.
    pub took_effect: bool,
    pub body: Option<&'a RawValue>,
    pub answer: Option<&'a RawValue>,
}

/// An event's `objectRef`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The one that the client sent.
    pub resource_version: String,
}

/// An object, a list of them, or a `Status`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    metadata: Identity,
    details: Identity,
    #[serde(deserialize_with = "or_default")]
    items: Vec<Answer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: String,
    uid: Text,
    resource_version: Text,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
}

/// The options of a deletion, or an eviction that holds them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    dry_run: Vec<IgnoredAny>,
    delete_options: Option<Box<Options>>,
}

/// Reads a field that an export may have turned into a string of JSON. One that is absent or withheld is empty.
pub fn nested<T: DeserializeOwned + Default>(field: Option<&RawValue>) -> T {
    let read = |json: &str| match json.starts_with('"') {
        true => serde_json::from_str(&serde_json::from_str::<String>(json)?),
        false => serde_json::from_str(json),
    };
    field.and_then(|field| read(field.get()).ok()).unwrap_or_default()
}

impl Request<'_> {
    pub fn writes(&self, kinds: &Kinds) -> Vec<AuditEvent> {
        let Target { api_group, resource, .. } = &self.target;
        let Some(verb) = self.write_verb().filter(|_| self.took_effect && kinds.has(api_group, resource)) else {
            return Vec::new();
        };
        // A kubelet only finishes what a deletion or an eviction began.
        let is_clearing_up = resource == "pods" && self.user.starts_with("system:node:");
        if self.user.is_empty() || verb == Verb::Delete && (is_clearing_up || self.is_trial_deletion()) {
            return Vec::new();
        }
        let answer: Answer = nested(self.answer);
        match &*self.verb {
            "deletecollection" => answer.items.iter().filter_map(|item| self.write(verb, item, kinds)).collect(),
            _ => self.write(verb, &answer, kinds).into_iter().collect(),
        }
    }

    fn write_verb(&self) -> Option<Verb> {
        Some(match (&*self.verb, &*self.target.subresource) {
            ("create", "") => Verb::Create,
            ("update" | "patch", "") => Verb::Edit,
            ("update" | "patch", "status") if self.target.resource == "nodes" => Verb::Status,
            ("delete" | "deletecollection", "") | ("create", "eviction") => Verb::Delete,
            _ => return None,
        })
    }

    fn is_trial_deletion(&self) -> bool {
        let options: Options = nested(self.body);
        !options.delete_options.as_deref().unwrap_or(&options).dry_run.is_empty()
    }

    fn write(&self, verb: Verb, Answer { metadata, details, .. }: &Answer, kinds: &Kinds) -> Option<AuditEvent> {
        let target = &self.target;
        let is_owned = metadata.owner_references.iter().any(|owner| owner.kind != Kind::Node.text().as_str());
        let is_part_of_another = is_owned && ["pods", "replicasets", "jobs"].contains(&&*target.resource);
        let version = metadata.resource_version.non_empty();
        let changed_nothing = self.verb == "update" && version.as_deref() == Some(&*target.resource_version);
        if is_part_of_another || changed_nothing {
            return None;
        }
        let cut = |text: &str| text.chars().filter(|c| !c.is_control()).take(MAX_TEXT_LENGTH).collect::<String>();
        // A generated name is only in the answer, as are those of a collection.
        let [namespace, name] = [[&target.namespace, &metadata.namespace], [&target.name, &metadata.name]]
            .map(|[asked, answered]| cut(if asked.is_empty() { answered } else { asked }));
        Some(AuditEvent {
            id: cut(&self.id),
            time: self.time,
            user: cut(&self.user),
            acting_as: Some(cut(&self.acting_as)).filter(|other| !other.is_empty()),
            verb,
            object: kinds.key(&target.api_group, &target.resource, &namespace, &name)?,
            uid: metadata.uid.non_empty().or_else(|| details.uid.non_empty()).map(|uid| cut(&uid).into()),
            version: version.map(|version| cut(&version).into()),
        })
    }
}
