//! The text of the manifests to check. It is read once, since standard input cannot be read again for each cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::engine::settings::Settings;
use crate::lint::Manifests;
use crate::query::command::{ManifestArgument, ManifestFile};
use crate::source::files;
use crate::text;

pub struct Rendered(pub Vec<ManifestArgument>);

impl Rendered {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let file = |file: PathBuf| Ok(ManifestFile { name: text::name(&file), text: text::read(&file)? });
        let argument = |path: &PathBuf| {
            Ok(ManifestArgument {
                name: text::name(path),
                files: files::expand(path)?.into_iter().map(file).collect::<Result<_>>()?,
            })
        };
        paths.iter().map(argument).collect::<Result<_>>().map(Self)
    }

    /// Every name and text in it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|argument| &argument.files).flat_map(|file| [&*file.name, &*file.text])
    }

    /// `namespace` is for the objects that name none.
    pub fn manifests(&self, settings: Arc<Settings>, namespace: &str) -> Result<Manifests> {
        let mut manifests = Manifests::new(settings, namespace);
        for ManifestArgument { name: argument, files } in &self.0 {
            let seen_before = manifests.object_count;
            for ManifestFile { name, text } in files {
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
