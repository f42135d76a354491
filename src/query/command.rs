//! A command that is run with `--server`: what the client sends, and what it gets back.
//!
//! The server runs the command's own code and returns what that printed, so the two cannot differ, and a new flag or
//! field needs nothing here.

use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Moment, Reader};

/// What tells a command from plain manifests in a request's body.
pub const MEDIA_TYPE: &str = "application/vnd.bayplan.command+json";

/// Runs the command of this name. The commands are in `cli`, which hands this to the server.
pub type Runner = fn(&str, Command, &Reader, &Moment, cancelled: &AtomicBool) -> Result<Printed, Error>;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Command {
    /// As on the command line, after the command's name.
    pub args: Vec<String>,
    /// The namespace of the caller's kubeconfig.
    pub default_namespace: Option<String>,
    /// Whether the output is for a terminal that shows colour.
    pub colour: bool,
    /// For `check`. The server never opens a path that `args` names.
    pub manifests: Vec<ManifestArgument>,
}

/// A file or folder that was named on the command line.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ManifestArgument {
    pub name: String,
    pub files: Vec<ManifestFile>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ManifestFile {
    pub name: String,
    pub text: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Printed {
    pub stdout: String,
    /// 0, or 1 if `--fail-on` or `--require` was not met.
    pub exit_code: u8,
}
