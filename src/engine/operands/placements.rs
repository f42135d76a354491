//! Reads the sets of pod constraints out of an object, and writes edited ones back.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::predicate;
use crate::engine::model::{
    Constraints, FieldPath, Kind, Labels, Operator, Requirement, Selector, Term, Text, Toleration,
};
use crate::engine::placement::{Added, Mode, Origin, Profile};
use crate::engine::settings::{Adapter, PlacementFields};

/// Where one set of constraints is written in an object. What has no path cannot be expressed there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub base: FieldPath,
    pub node_selector: Option<FieldPath>,
    /// A list of node selector terms.
    pub terms: Option<FieldPath>,
    /// A label selector's `matchExpressions`: one term.
    pub expressions: Option<FieldPath>,
    pub tolerations: Option<FieldPath>,
    /// The fields are inside a string, so no patch can reach them alone.
    pub is_embedded: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Which part of the operand this is; empty for the only one.
    pub name: Text,
    /// Before admission.
    pub profile: Profile,
    pub fields: Fields,
    /// `profile.own.node_selector` is the operator's default, because the object gives none.
    pub is_default: bool,
    /// `matchExpressions` that the operator accepts and ignores.
    pub ignored: Vec<Requirement>,
    /// It gets only the nodes that no other object of its kind selects.
    pub takes_the_rest: bool,
}

impl Fields {
    /// The fields of the pod spec in one of Kubernetes' own kinds.
    pub fn of_kind(kind: impl AsRef<str>) -> Self {
        let base = FieldPath::of(match Kind::of(kind.as_ref()) {
            Some(Kind::Pod) => &["spec"],
            Some(Kind::CronJob) => &["spec", "jobTemplate", "spec", "template", "spec"],
            _ => &["spec", "template", "spec"],
        });
        Self {
            node_selector: Some(base.child("nodeSelector")),
            terms: Some(base.child("affinity").join(&FieldPath::node_terms())),
            tolerations: Some(base.child("tolerations")),
            base,
            ..Self::default()
        }
    }

    /// The whole new value of each field that differs; `None` when the change cannot be written here.
    pub fn edits(&self, old: &Constraints, new: &Constraints) -> Option<Vec<(FieldPath, Value)>> {
        let mut edits = Vec::new();
        if old.node_selector != new.node_selector {
            edits.push((self.node_selector.clone()?, json!(new.node_selector)));
        }
        if old.affinity != new.affinity {
            edits.push(match (&self.terms, new.affinity.as_deref()) {
                (Some(terms), Some(new)) => (terms.clone(), json!(new)),
                (Some(terms), None) => (FieldPath(terms.0.split_last()?.1.to_vec()), Value::Null),
                (None, Some([term])) if term.match_fields.is_empty() => {
                    (self.expressions.clone()?, json!(term.match_expressions))
                }
                (None, Some(_)) => return None,
                (None, None) => (self.expressions.clone()?, Value::Null),
            });
        }
        if old.tolerations != new.tolerations {
            edits.push((self.tolerations.clone()?, json!(new.tolerations)));
        }
        for (name, old, new) in
            [("nodeName", &old.node_name, &new.node_name), ("runtimeClassName", &old.runtime_class, &new.runtime_class)]
        {
            if old != new {
                edits.push((self.base.child(name), json!(new)));
            }
        }
        Some(edits)
    }
}

/// Every set of constraints in an object. The error names a field of the wrong shape.
pub fn placements(adapter: &Adapter, body: &Value) -> Result<Vec<Placement>, String> {
    let mut found: Vec<Placement> = Vec::new();
    for spec in adapter.placements.iter().filter(|spec| !spec.unless.iter().any(|test| predicate::holds(test, body))) {
        let is_optional = spec.at.0.iter().any(|step| step == "*") || !adapter.embedded.is_empty();
        let bases = if is_optional {
            spec.at.find_all(body).into_iter().map(|(path, _)| path).collect()
        } else {
            vec![spec.at.clone()]
        };
        for base in bases {
            let mut placement = read(spec, base, body)?;
            placement.fields.is_embedded = !adapter.embedded.is_empty();
            if is_optional && placement.profile == Profile::default() {
                continue;
            }
            match found.iter_mut().find(|earlier| !placement.name.is_empty() && earlier.name == placement.name) {
                Some(earlier) => *earlier = overlay(earlier, placement),
                None => found.push(placement),
            }
        }
    }
    Ok(found)
}

fn overlay(earlier: &Placement, mut later: Placement) -> Placement {
    let (old, new) = (&earlier.profile.own, &mut later.profile.own);
    if new.node_selector.is_empty() {
        new.node_selector.clone_from(&old.node_selector);
    }
    if new.tolerations.is_empty() {
        new.tolerations.clone_from(&old.tolerations);
    }
    new.affinity = new.affinity.take().or_else(|| old.affinity.clone());
    later
}

fn value_at<T: DeserializeOwned>(path: Option<&FieldPath>, body: &Value) -> Result<Option<T>, String> {
    let Some((path, value)) = path.and_then(|path| Some((path, path.get(body)?))) else { return Ok(None) };
    T::deserialize(value).map(Some).map_err(|error| format!("{path}: {error}"))
}

fn read(spec: &PlacementFields, base: FieldPath, body: &Value) -> Result<Placement, String> {
    let at = |path: &Option<FieldPath>| path.as_ref().map(|path| base.join(path));
    let label_selector = at(&spec.label_selector);
    let fields = Fields {
        node_selector: at(&spec.node_selector).or_else(|| Some(label_selector.as_ref()?.child("matchLabels"))),
        terms: at(&spec.affinity).map(|affinity| affinity.join(&FieldPath::node_terms())),
        expressions: label_selector
            .as_ref()
            .filter(|_| !spec.ignores_expressions)
            .map(|path| path.child("matchExpressions")),
        tolerations: at(&spec.tolerations),
        base: base.clone(),
        is_embedded: false,
    };
    let selector: Option<Selector> = value_at(label_selector.as_ref(), body)?;
    let mut labels: Labels = value_at(fields.node_selector.as_ref(), body)?.unwrap_or_default();
    // The API server drops a null from a custom resource's map.
    labels.retain(|key, _| fields.node_selector.as_ref().is_some_and(|path| path.child(key).get(body).is_some()));
    let is_written = fields.node_selector.as_ref().is_some_and(|path| path.get(body).is_some());
    let is_given = selector.is_some() || !labels.is_empty() || spec.empty_replaces_default && is_written;
    let is_default = !is_given && !spec.default_selector.is_empty();
    let expressions = selector.map(|selector| selector.match_expressions).unwrap_or_default();
    let (ignored, honoured) =
        if spec.ignores_expressions { (expressions, Vec::new()) } else { (Vec::new(), expressions) };
    let tolerations: Vec<Toleration> = value_at(fields.tolerations.as_ref(), body)?.unwrap_or_default();
    let own = Constraints {
        node_selector: if is_default { spec.default_selector.clone() } else { labels },
        affinity: value_at(fields.terms.as_ref(), body)?
            .or_else(|| (!honoured.is_empty()).then(|| vec![Term::of(honoured)])),
        tolerations: if tolerations.is_empty() { spec.default_tolerations.clone() } else { tolerations },
        ..Constraints::default()
    };
    let added = spec.adds.iter().filter(|addition| predicate::all_hold(&addition.when, body)).map(|addition| Added {
        origin: Origin::Operator,
        node_selector: addition.node_selector.clone(),
        requirements: Requirement::each_of(&addition.except_nodes)
            .map(|r| Requirement { operator: Operator::NotIn, ..r })
            .collect(),
        tolerations: addition.tolerations.clone(),
        ..Added::default()
    });
    let is_per_node = spec.per_node.as_ref().is_some_and(|tests| predicate::all_hold(tests, body));
    let mode = if is_per_node { Mode::PerNode } else { Mode::Scheduled };
    Ok(Placement {
        name: value_at(at(&spec.name).as_ref(), body)?.unwrap_or_default(),
        profile: Profile { own, mode, added: added.collect(), ..Profile::default() },
        fields,
        is_default,
        ignored,
        takes_the_rest: spec.takes_the_rest.as_ref().is_some_and(|tests| predicate::all_hold(tests, body)),
    })
}
