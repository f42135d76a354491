//! How a node differs from its pool, as a page shows it.

use crate::engine::model::quantity;
use crate::query::nodes::Difference;
use crate::web::pages::parts::Value;

/// A taint has no values.
pub struct Shown {
    pub name: String,
    pub values: Option<(Value, Value)>,
    pub others: &'static str,
}

impl From<&Difference<'_>> for Shown {
    fn from(difference: &Difference) -> Self {
        match difference {
            Difference::Label { key, has, usual, is_majority } => Self {
                name: key.to_string(),
                values: Some((Value(has.cloned()), Value(usual.cloned()))),
                others: if *is_majority { "most" } else { "others" },
            },
            Difference::Size { resource, has, usual } => {
                let value = |amount: &i64| Value(Some(quantity::display(resource, *amount).into()));
                Self {
                    name: format!("allocatable {resource}"),
                    values: Some((value(has), value(usual))),
                    others: "most",
                }
            }
            Difference::Taint { taint, has } => {
                let name = format!("{} taint {taint}", if *has { "has" } else { "lacks" });
                Self { name, values: None, others: "" }
            }
        }
    }
}
