//! The snapshot command.
