//! Reads a saved cluster.
