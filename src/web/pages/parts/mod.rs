//! The pieces that pages share. Each is a template of its own, so nothing builds HTML by hand.

mod acknowledgement;
mod charts;
mod controls;
mod entries;
mod finding;
mod inline;
mod lists;
mod wanted;

pub use acknowledgement::AcknowledgementForm;
pub use charts::{Bar, Gauge, Lane, Stretch, Timeline, Trend};
pub use controls::{Column, Field, Filters, Hidden, Pager};
pub use entries::Entries;
pub use finding::FindingItem;
pub use inline::{
    Address, Badge, Icon, Link, Prose, Stat, Stats, SubjectLink, Time, Value, Values, exact, local_form, prose,
};
pub use lists::{Few, by_name, id, natural, natural_subject};
pub use wanted::Wanted;

pub use crate::engine::model::words::one_line as clip;

/// A template's output is already escaped.
macro_rules! nestable {
    ($($part:ty),*) => {$(impl askama::filters::HtmlSafe for $part {})*};
}

nestable!(Address<'_>, Badge, Icon, Link, Prose, Stats, SubjectLink, Time, Value, Values, Wanted);
nestable!(
    AcknowledgementForm,
    Bar,
    Gauge,
    Timeline,
    Trend,
    Column,
    Field,
    Filters,
    Hidden,
    Pager,
    Entries,
    FindingItem
);
