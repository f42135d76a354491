//! The text of the manifests to check. It is read once, since standard input cannot be read again for each cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::engine::settings::Settings;
use crate::lint::Manifests;
use crate::source::files;
use crate::text;

/// Each argument's name, with the name and text of each of its files.
pub struct Rendered(Vec<(String, Vec<(String, String)>)>);

impl Rendered {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let file = |file: PathBuf| Ok((text::name(&file), text::read(&file)?));
        let argument =
            |path: &PathBuf| Ok((text::name(path), files::expand(path)?.into_iter().map(file).collect::<Result<_>>()?));
        paths.iter().map(argument).collect::<Result<_>>().map(Self)
    }

    /// `namespace` is for the objects that name none.
    pub fn manifests(&self, settings: Arc<Settings>, namespace: &str) -> Result<Manifests> {
        let mut manifests = Manifests::new(settings, namespace);
        for (argument, files) in &self.0 {
            let seen_before = manifests.object_count;
            for (name, text) in files {
                manifests.add_file(name.clone(), text.clone()).context(format!("cannot read {name}"))?;
            }
            ensure!(
                manifests.object_count > seen_before,
                "there is no Kubernetes object in {argument}; a `helm template` that fails prints nothing, so run it \
                 alone with --debug to see why"
            );
        }
        Ok(manifests)
    }
}
