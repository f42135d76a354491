//! What a workload wants of a node.

use askama::Template;

use super::{Link, Value, clip};
use crate::engine::model::{Operator, Requirement};
use crate::engine::placement::Origin;
use crate::web::pages::Page;

/// A constraint. One on a label comes in parts, so that its values look as those of nodes do.
#[derive(Default, Template)]
#[template(path = "parts/wanted.html")]
pub struct Wanted {
    pub key: Option<Link>,
    pub text: String,
    pub values: Vec<Value>,
    pub remark: String,
}

impl Wanted {
    pub fn text(text: &str) -> Self {
        Self { text: clip(text, 500), ..Self::default() }
    }

    /// With no markup, for an attribute.
    pub fn plain(&self) -> String {
        let values =
            self.values.iter().map(|value| value.0.as_ref().map_or("absent".to_owned(), |text| format!("{text:?}")));
        let words = self.key.iter().map(|key| key.text.clone()).chain([self.text.replace('`', "")]).chain(values);
        clip(&words.collect::<Vec<_>>().join(" "), 120)
    }

    pub fn label(page: &Page, wanted: &Requirement, origin: &Origin) -> Self {
        let text = match wanted.operator {
            Operator::In if wanted.values.len() == 1 => "",
            Operator::DoesNotExist => "",
            Operator::In => "one of",
            Operator::NotIn => "not",
            Operator::Exists => "any value",
            Operator::Gt | Operator::Gte => "above",
            Operator::Lt | Operator::Lte => "below",
            Operator::Unknown => "an unknown operator on",
        };
        let values = wanted.values.iter().take(4).cloned().map(Some);
        let absent = (wanted.operator == Operator::DoesNotExist).then_some(None);
        let more = wanted.values.len().saturating_sub(4);
        let remarks = [
            (more > 0).then(|| format!("and {more} more")),
            (*origin != Origin::Workload).then(|| format!("from {origin}")),
        ];
        Self {
            key: Some(page.item("/labels", &wanted.key)),
            text: text.to_owned(),
            values: values.chain(absent).map(Value).collect(),
            remark: remarks.into_iter().flatten().collect::<Vec<_>>().join(", "),
        }
    }
}
