//! The dashboard's pages.
