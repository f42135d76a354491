//! The backup command.
