//! Reads YAML as kubectl does.
