//! Inputs other than a live cluster: the demo's script, saved files, and the settings file.

pub mod sample;
pub mod saved;
pub mod settings_file;
