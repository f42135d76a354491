//! What every question has in common: its parameters, its paging and its errors.

mod error;
mod label_filter;
mod list;
mod params;
mod search;

pub use self::error::{Error, unless_away};
pub use self::label_filter::LabelFilter;
pub use self::list::{Freshness, List, Paging, cursor_of, passes};
pub use self::params::Params;
pub use self::search::Search;
