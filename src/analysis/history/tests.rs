//! History entries for small, hand-made views.
