//! The explain command.
