//! Finds the value that keeps an object from being decoded.

use serde_json::Value as Json;

use super::values::shortened;
use crate::engine::decode::Decoder;
use crate::engine::model::{Change, FieldPath, Key};

/// How many values are tried.
const MAX_SUSPECTS: usize = 1000;

/// A blank item in a placement field is a fault. Anywhere else it is no reason to leave the object unchecked.
pub fn drop_blank_items(value: &mut Json) {
    match value {
        Json::Object(fields) => fields.values_mut().for_each(drop_blank_items),
        Json::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_blank_items);
        }
        _ => {}
    }
}

/// The value without which the decoder no longer fails in this way.
pub fn culprit(decoder: &Decoder, key: &Key, object: &Json, cause: &str) -> Option<FieldPath> {
    let mut suspects = Vec::new();
    gather_suspects(object, &FieldPath::default(), cause, &mut suspects);
    suspects.into_iter().take(MAX_SUSPECTS * 1000 / object.to_string().len().max(1000)).find(|path| {
        let mut without = object.clone();
        path.set(&mut without, Json::Null);
        drop_blank_items(&mut without);
        let outcome = decoder.decode(&key.kind, without.to_string().as_bytes());
        !matches!(outcome, Some(Change::Unreadable(_, again)) if again == cause)
    })
}

/// The values that `cause` could be about, innermost first: it quotes a scalar, and names a collection's type.
fn gather_suspects(value: &Json, path: &FieldPath, cause: &str, suspects: &mut Vec<FieldPath>) {
    let mention = match value {
        Json::Object(fields) => {
            fields.iter().for_each(|(name, field)| gather_suspects(field, &path.child(name), cause, suspects));
            "type: map".to_owned()
        }
        Json::Array(items) => {
            let items = items.iter().enumerate();
            items.for_each(|(index, item)| gather_suspects(item, &path.child(&index.to_string()), cause, suspects));
            "type: sequence".to_owned()
        }
        Json::String(_) => value.to_string(),
        _ => format!("`{value}`"),
    };
    if cause.contains(&mention) && !path.0.is_empty() && suspects.len() < MAX_SUSPECTS {
        suspects.push(path.clone());
    }
}

pub fn advice(cause: &str, value: Option<&Json>) -> String {
    let needs_quotes =
        cause.ends_with("a string") && value.is_some_and(|value| value.is_number() || value.is_boolean());
    format!("{}{}", shortened(cause), if needs_quotes { "; put it in quotes" } else { "" })
}
