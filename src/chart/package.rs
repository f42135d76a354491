//! A chart's files, from a folder or an archive, with its subcharts under the names that values give them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde_json::{Value, json};

use crate::text::{self, yaml};

/// Helm's own limit for an unpacked chart.
const MAX_BYTES: u64 = 100 << 20;
/// Of folders, and of archives in archives. It also ends a loop of symbolic links.
const MAX_DEPTH: usize = 30;

/// By path within the chart.
type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Package {
    /// Its alias, if its parent gives it one.
    pub name: String,
    /// A library renders nothing itself, and its templates read the values of the chart that includes them.
    pub is_library: bool,
    pub defaults: Value,
    pub schema: Value,
    /// By path within this chart.
    pub templates: BTreeMap<String, String>,
    pub subcharts: Vec<Self>,
}

impl Package {
    pub fn read(path: &Path) -> Result<Self> {
        let mut reader = Reader { bytes_left: MAX_BYTES };
        let mut files = Files::new();
        if path.is_dir() {
            ensure!(path.join("Chart.yaml").is_file(), "it has no Chart.yaml; name the chart's own folder");
            reader.folder(path, "", &mut files)?;
        } else {
            files = reader.archive(File::open(path)?).context("it is neither a chart's folder nor a .tgz of one")?;
        }
        reader.package(files, 0)
    }

    /// The defaults of this chart over those of its subcharts, as Helm merges them.
    pub fn all_defaults(&self) -> Value {
        let subcharts = self.subcharts.iter().filter(|subchart| !subchart.is_library);
        let mut values: Value = subcharts.map(|subchart| (subchart.name.as_str(), subchart.all_defaults())).collect();
        merge(&mut values, &self.defaults);
        values
    }

    /// The text of a template, by the name that Helm gives it: `CHART/charts/SUBCHART/templates/FILE`.
    pub fn template(&self, name: &str) -> Option<&str> {
        let (_, path) = name.split_once('/')?;
        match path.strip_prefix("charts/") {
            Some(inner) => self.subcharts.iter().find(|it| inner.split('/').next() == Some(&it.name))?.template(inner),
            None => self.templates.get(path).map(String::as_str),
        }
    }
}

/// Maps are merged, and anything else is replaced.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, _) => base.clone_from(over),
    }
}

/// The documents of a values file, merged. An empty file gives an empty map.
pub fn parse_values(text: &str) -> Result<Value> {
    let (mut values, mut allowance) = (json!({}), yaml::Allowance::for_file());
    for document in yaml::documents(text) {
        match yaml::parse(document, &mut allowance)?.to_json() {
            Value::Null => {}
            map @ Value::Object(_) => merge(&mut values, &map),
            _ => bail!("it must hold a map of values"),
        }
    }
    Ok(values)
}

struct Reader {
    bytes_left: u64,
}

impl Reader {
    fn bytes(&mut self, input: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        input.take(self.bytes_left + 1).read_to_end(&mut bytes)?;
        let left = self.bytes_left.checked_sub(bytes.len() as u64);
        self.bytes_left = left.with_context(|| format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20))?;
        Ok(bytes)
    }

    fn folder(&mut self, folder: &Path, prefix: &str, files: &mut Files) -> Result<()> {
        ensure!(prefix.matches('/').count() < MAX_DEPTH, "its folders are nested more than {MAX_DEPTH} deep");
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
            if path.is_dir() && is_needed(&format!("{name}/")) {
                self.folder(&path, &format!("{name}/"), files)?;
            } else if path.is_file() && is_needed(&name) {
                let file = File::open(&path).with_context(|| format!("cannot open {name}"))?;
                files.insert(name, self.bytes(file)?);
            }
        }
        Ok(())
    }

    fn archive(&mut self, input: impl Read) -> Result<Files> {
        let unpacked = self.bytes(MultiGzDecoder::new(input))?;
        let mut files = Files::new();
        for entry in tar::Archive::new(&unpacked[..]).entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            let name = path.trim_start_matches("./").split_once('/').map(|(_, name)| name);
            if let Some(name) = name.filter(|name| is_needed(name) && entry.header().entry_type().is_file()) {
                entry.read_to_end(files.entry(name.to_owned()).or_default())?;
            }
        }
        Ok(files)
    }

    fn package(&mut self, files: Files, depth: usize) -> Result<Package> {
        ensure!(depth < MAX_DEPTH, "its subcharts are nested more than {MAX_DEPTH} deep");
        let map = |name: &str| match files.get(name) {
            Some(bytes) => text_of(bytes).and_then(|text| parse_values(&text)).context(format!("{name} is not valid")),
            None => Ok(json!({})),
        };
        let (metadata, requirements, defaults) = (map("Chart.yaml")?, map("requirements.yaml")?, map("values.yaml")?);
        let mut package = Package {
            name: metadata["name"].as_str().context("it has no Chart.yaml with a name")?.to_owned(),
            is_library: metadata["type"] == "library",
            defaults,
            // Helm itself reports a schema that is not valid.
            schema: map("values.schema.json").unwrap_or_default(),
            templates: BTreeMap::new(),
            subcharts: Vec::new(),
        };
        let mut subcharts = BTreeMap::<String, Files>::new();
        for (path, bytes) in files {
            match path.strip_prefix("charts/").map(|inner| inner.split_once('/')) {
                Some(Some((folder, inner))) => {
                    subcharts.entry(folder.to_owned()).or_default().insert(inner.to_owned(), bytes);
                }
                Some(None) => {
                    let files = self.archive(&bytes[..]).with_context(|| format!("cannot unpack {path}"))?;
                    subcharts.insert(path["charts/".len()..].to_owned(), files);
                }
                None if path.starts_with("templates/") => {
                    package.templates.insert(path, String::from_utf8_lossy(&bytes).into_owned());
                }
                None => {}
            }
        }
        let dependencies = [&metadata, &requirements].map(|file| file["dependencies"].as_array());
        for (folder, files) in subcharts.into_iter().filter(|(_, files)| files.contains_key("Chart.yaml")) {
            let subchart = self.package(files, depth + 1).with_context(|| format!("in charts/{folder}"))?;
            let uses = dependencies.iter().copied().flatten().flatten().filter(|it| it["name"] == *subchart.name);
            let mut names: Vec<_> = uses.map(|it| it["alias"].as_str().unwrap_or(&subchart.name)).collect();
            if names.is_empty() {
                names.push(&subchart.name);
            }
            package.subcharts.extend(names.iter().map(|name| Package { name: (*name).to_owned(), ..subchart.clone() }));
        }
        Ok(package)
    }
}

/// Whether a file, or a folder with its final slash, can say anything about values.
fn is_needed(path: &str) -> bool {
    match path.strip_prefix("charts/") {
        Some(inner) if inner.starts_with(['.', '_']) => false,
        Some(inner) => match inner.split_once('/') {
            Some((_, rest)) => rest.is_empty() || is_needed(rest),
            None => inner.is_empty() || inner.ends_with(".tgz"),
        },
        None => {
            path.starts_with("templates/")
                || ["Chart.yaml", "requirements.yaml", "values.yaml", "values.schema.json"].contains(&path)
        }
    }
}

fn text_of(bytes: &[u8]) -> Result<String> {
    text::read_all(text::decode(bytes)?)
}
