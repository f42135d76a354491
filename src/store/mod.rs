//! Placement results and their history.
