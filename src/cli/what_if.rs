//! The what_if command.
