//! The input command.
