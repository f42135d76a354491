//! The `label` parameter of pages and API.

use crate::engine::model::Labels;

/// Whether labels pass a filter in one of kubectl's forms: `key`, `!key`, `key=value` or `key!=value`.
pub fn has_label(labels: &Labels, filter: &str) -> bool {
    let is = |key: &str, value: &str| labels.get(key).is_some_and(|present| present == value);
    match (filter.split_once("!="), filter.split_once('='), filter.strip_prefix('!')) {
        (Some((key, value)), ..) => !is(key, value),
        (_, Some((key, value)), _) => is(key, value),
        (.., Some(key)) => !labels.contains_key(key),
        _ => labels.contains_key(filter),
    }
}
