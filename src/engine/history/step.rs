//! What every kind of entry is made from.

use jiff::Timestamp;

use super::entry::Dating;
use crate::engine::analysis::View;

/// Two views, and how the entries between them are dated.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub before: &'a View,
    pub after: &'a View,
    pub time: Timestamp,
    pub dating: Dating,
}
