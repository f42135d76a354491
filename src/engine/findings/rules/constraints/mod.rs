//! Rules on selectors and tolerations that do not do what they seem to, although the pods run.

pub mod constraint_removed;
pub mod deprecated_label;
pub mod partial_match;
pub mod placement_drift;
pub mod platform_unpinned;
pub mod selector_ignored;
pub mod wildcard_toleration;
