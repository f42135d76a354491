//! Joins source, analysis and store.
