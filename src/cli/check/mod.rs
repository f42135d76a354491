//! The check command.
