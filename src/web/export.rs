//! History as CSV and JSON Lines.
