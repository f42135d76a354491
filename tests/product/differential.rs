//! Tests of differential.
