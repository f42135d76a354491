//! The difference between two views.
