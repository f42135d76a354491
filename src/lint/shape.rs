//! The vocabulary in which `schema` says what an object's placement fields must look like.

use crate::engine::model::Text;
use crate::text::yaml::Node;

/// Checks a map whose fields are each sound. A complaint names the field to point at.
pub type Rule = fn(&Node) -> Option<(&'static str, String)>;

#[derive(Clone)]
pub enum Shape {
    Record(Record),
    List(Box<Shape>),
    /// A map of label keys to label values.
    Labels,
    LabelKey,
    LabelValue,
    OneOf(&'static [&'static str]),
    Text,
    Integer,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// A placement field, or part of one: every key in it is known.
    Placement,
    /// On the way to placement fields, in a built-in kind. Its other keys are known, short of newer releases.
    Holder,
    /// The same in a custom resource, of which only the placement fields are known.
    Operand,
    /// The same where there may be more placement fields than are known.
    #[default]
    Open,
}

#[derive(Clone, Default)]
pub struct Record {
    pub role: Role,
    pub fields: Vec<(String, Shape)>,
    /// Keys that belong here and are not looked into, separated by spaces.
    pub others: &'static str,
    pub required: &'static [&'static str],
    pub rule: Option<Rule>,
}

impl Record {
    pub fn new<const N: usize>(role: Role, fields: [(&str, Shape); N]) -> Self {
        Self { role, fields: fields.map(|(name, shape)| (name.to_owned(), shape)).into(), ..Self::default() }
    }

    pub fn others(self, others: &'static str) -> Self {
        Self { others, ..self }
    }

    pub fn required(self, required: &'static [&'static str]) -> Self {
        Self { required, ..self }
    }

    pub fn rule(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    pub fn one(self) -> Shape {
        Shape::Record(self)
    }

    pub fn many(self) -> Shape {
        self.one().many()
    }

    pub fn field(&self, name: &str) -> Option<&Shape> {
        self.fields.iter().find(|(field, _)| field == name).map(|(_, shape)| shape)
    }

    pub fn knows(&self, name: &str) -> bool {
        self.field(name).is_some() || self.others.split_whitespace().any(|other| other == name)
    }
}

impl Shape {
    pub fn empty(role: Role) -> Self {
        Record::new(role, []).one()
    }

    pub fn many(self) -> Self {
        Self::List(Box::new(self))
    }

    /// The record that this is, or is a list of.
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Record(record) => Some(record),
            Self::List(item) => item.record(),
            _ => None,
        }
    }

    pub fn is_placement(&self) -> bool {
        self.record().is_none_or(|record| record.role == Role::Placement)
    }

    /// The fields to go through to reach the nearest record that has the field `name`.
    pub fn route_to(&self, name: &str) -> Option<Vec<&str>> {
        let record = self.record()?;
        if record.field(name).is_some() {
            return Some(Vec::new());
        }
        let routes = record.fields.iter().filter_map(|(field, shape)| {
            Some([field.as_str()].into_iter().chain(shape.route_to(name)?).collect::<Vec<_>>())
        });
        routes.min_by_key(Vec::len)
    }

    /// Puts `shape` at `path`, making records of that `role` on the way. `*` stands for each item of a list.
    pub fn insert(&mut self, path: &[Text], shape: Shape, role: Role) {
        match (path.split_first().map(|(step, rest)| (step.as_str(), rest)), &mut *self) {
            (None, _) => *self = shape,
            (Some(("*", rest)), Self::List(item)) => item.insert(rest, shape, role),
            (Some(("*", _)), _) => {
                *self = Self::empty(role).many();
                self.insert(path, shape, role);
            }
            (Some((name, rest)), Self::Record(record)) => {
                if record.field(name).is_none() {
                    record.fields.push((name.to_owned(), Self::empty(role)));
                }
                if let Some((_, field)) = record.fields.iter_mut().find(|(field, _)| field == name) {
                    field.insert(rest, shape, role);
                }
            }
            (Some(_), _) => {}
        }
    }
}
