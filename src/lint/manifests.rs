//! Sorts each written object into sound and decoded, invalid, or none of Bayplan's business.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::fault::Fault;
use super::location::{self, File, Location, Origin};
use super::undecodable::{advice, culprit, drop_blank_items};
use super::values::is_typo;
use super::written::{self, ItemType, Written, flatten};
use super::{adapted, items, schema, syntax, walk};
use crate::engine::decode::Decoder;
use crate::engine::model::{Change, FieldPath, Key, Kind, Object, Text, kind_info};
use crate::engine::settings::Settings;
use crate::text::yaml::{self, Allowance, Document, Node, Problem, Span};

const SECRET: &str = "Secret";
const MAX_DOCUMENTS: usize = 200_000;
/// How much YAML may be parsed again, in all, to explain broken documents.
const EXPLAINING_BYTES: usize = 16 << 20;

/// An object that is fit to be evaluated.
pub struct Manifest {
    pub key: Key,
    pub object: Object,
    origin: Origin,
    tree: Node,
}

/// An `invalid-manifest` finding.
pub struct Invalid {
    pub subject: Option<Key>,
    pub summary: String,
    pub location: Location,
}

/// A document that was passed over, and may or may not have mattered.
pub struct Skipped {
    /// Set if it is of a kind that Bayplan would have evaluated.
    pub kind: Option<Text>,
    pub why: String,
    pub location: Location,
}

pub struct Manifests {
    /// The user's, with an adapter added for each custom resource that was found to hold a pod template.
    pub settings: Arc<Settings>,
    pub sound: Vec<Manifest>,
    pub invalid: Vec<Invalid>,
    pub skipped: Vec<Skipped>,
    /// Of every kind, also those that have nothing to do with placement. A broken document counts as one.
    pub object_count: usize,
    /// Those of them that are sound or invalid.
    pub evaluated_count: usize,
    namespace: String,
    explaining_budget: usize,
}

impl Manifest {
    /// Whether it is a Helm hook for a test, a rollback or a deletion, which no install or upgrade creates.
    pub fn is_idle_hook(&self) -> bool {
        let annotations = self.tree.get("metadata").and_then(|metadata| metadata.get("annotations"));
        let events = annotations.and_then(|annotations| annotations.text("helm.sh/hook"));
        events.is_some_and(|events| !events.contains("install") && !events.contains("upgrade"))
    }

    /// Where `path` is written, or the nearest thing above it that is.
    pub fn locate(&self, path: &FieldPath) -> Location {
        self.origin.at(location::nearest(&self.tree, path))
    }
}

impl Manifests {
    /// `namespace` is for the objects that name none.
    pub fn new(settings: Arc<Settings>, namespace: &str) -> Self {
        Self {
            settings,
            sound: Vec::new(),
            invalid: Vec::new(),
            skipped: Vec::new(),
            object_count: 0,
            evaluated_count: 0,
            namespace: namespace.to_owned(),
            explaining_budget: EXPLAINING_BYTES,
        }
    }

    /// Fails only past a limit; what is wrong in the text becomes `invalid`.
    pub fn add_file(&mut self, name: String, text: String) -> Result<()> {
        let file = Rc::new(File::new(name, text));
        let (documents, mut allowance) = (yaml::documents(file.text()), Allowance::for_file());
        ensure!(documents.len() <= MAX_DOCUMENTS, "it has more documents than the limit of {MAX_DOCUMENTS}");
        for document in documents {
            let origin = Origin { file: file.clone(), template: location::helm_source(document.text) };
            match yaml::parse(document, &mut allowance) {
                Ok(root) => self.add_all(&root, ItemType::default(), &origin)?,
                Err(error) => match items::of(document) {
                    Some(items) => self.add_broken_list(document, &items, &mut allowance, &origin)?,
                    None => self.add_broken(document, error, ItemType::default(), &origin)?,
                },
            }
        }
        Ok(())
    }

    /// Sets the broken items aside, so that they hide no other.
    fn add_broken_list(
        &mut self,
        list: Document,
        items: &[Document],
        allowance: &mut Allowance,
        origin: &Origin,
    ) -> Result<()> {
        let (mut trial, mut whole, mut broken, mut borrowing) = (*allowance, Vec::new(), Vec::new(), Vec::new());
        let frame = yaml::parse(Document { text: &items::without(list, items), ..list }, &mut trial).ok();
        let item_type = frame.as_ref().map(written::item_type).unwrap_or_default();
        for &item in items {
            match yaml::parse(item, &mut trial) {
                Ok(root) => whole.push(root),
                Err(error) if error.is_unknown_anchor() => borrowing.push(error.at),
                Err(error) => {
                    self.add_broken(item, error, item_type, origin)?;
                    broken.push(item);
                }
            }
        }
        // Read together, the others can use each other's anchors.
        let rest = Document { text: &items::without(list, &broken), ..list };
        match yaml::parse(rest, allowance) {
            Ok(root) => return self.add_all(&root, ItemType::default(), origin),
            Err(error) if error.is_unknown_anchor() && !broken.is_empty() => {}
            Err(error) => self.add_broken(rest, error, ItemType::default(), origin)?,
        }
        for at in borrowing {
            self.skip(None, "it uses an anchor in a broken list".into(), origin, Span { start: at, end: at });
        }
        whole.iter().try_for_each(|root| self.add_all(root, item_type, origin))
    }

    fn add_broken(&mut self, broken: Document, error: yaml::Error, item_type: ItemType, origin: &Origin) -> Result<()> {
        let Problem::Syntax(message) = &error.problem else { return Err(error.into()) };
        let problem_count =
            |root: &Node| flatten(root, item_type).iter().map(|it| it.problem_count(&self.settings)).sum();
        let mut explainer = syntax::Explainer { problem_count: &problem_count, budget: &mut self.explaining_budget };
        let (fault, readable) = explainer.explain(broken, error.at, message);
        self.object_count += 1;
        self.evaluated_count += 1;
        let objects = readable.as_ref().map(|root| flatten(root, item_type)).unwrap_or_default();
        let holder = objects.iter().rfind(|written| written.node.span.start.line <= fault.span.start.line);
        let subject = holder.and_then(|written| self.key_of(written)).filter(|key| !key.name.is_empty());
        // What is reported ends up in CI logs, so nothing of a Secret is quoted. Its `kind` may follow the fault.
        let is_secret = match holder.and_then(|written| written.kind.as_deref()).or(item_type.1) {
            Some(kind) => kind == SECRET,
            None => broken.text.lines().any(|line| line.contains("kind") && line.contains(SECRET)),
        };
        let summary = if is_secret { format!("The YAML of this Secret is broken: {message}.") } else { fault.summary };
        let location = Location { is_secret, ..origin.at(fault.span) };
        self.invalid.push(Invalid { subject, summary, location });
        Ok(())
    }

    fn add_all(&mut self, root: &Node, item_type: ItemType, origin: &Origin) -> Result<()> {
        flatten(root, item_type).iter().try_for_each(|written| self.add(written, origin))
    }

    fn add(&mut self, written: &Written, origin: &Origin) -> Result<()> {
        let node = written.node;
        let Some(key) = self.key_of(written) else {
            self.skip(None, "it has no `kind`".into(), origin, node.span);
            return Ok(());
        };
        self.object_count += 1;
        if let Some(meant) = self.kind_in_other_case(&key) {
            self.skip_misspelt(&key, meant, origin, node.span);
            return Ok(());
        }
        if self.settings.adapter_for(&key).is_none()
            && let Some(adapter) = adapted::infer(&key, node)
        {
            Arc::make_mut(&mut self.settings).operands.adapters.push(adapter.into());
        }
        let (tree, faults) =
            match (written::run_together(node), schema::built_in(&key.kind), self.settings.adapter_for(&key)) {
                (Some(fault), ..) => (node.clone(), vec![fault]),
                (_, Some(shape), _) => (node.clone(), walk::problems(node, &shape).faults),
                (_, _, Some(adapter)) => {
                    match adapted::examine(adapter, node, &origin.file, &mut self.explaining_budget)? {
                        Some(examined) => examined,
                        None => return Ok(()),
                    }
                }
                // The decoder passes over other kinds too, but converting a large CRD only to learn that is slow.
                _ if kind_info(&key.kind).is_none() => {
                    self.note_misspelt_kind(&key, origin, node.span);
                    return Ok(());
                }
                _ => (node.clone(), Vec::new()),
            };
        let known = self.sound.len() + self.invalid.len();
        if faults.is_empty() {
            self.decode(tree, key, origin);
        } else {
            faults.into_iter().for_each(|fault| self.reject(&key, fault, origin));
        }
        self.evaluated_count += usize::from(self.sound.len() + self.invalid.len() > known);
        Ok(())
    }

    /// Else `kind: deployment` would pass as checked.
    fn note_misspelt_kind(&mut self, key: &Key, origin: &Origin, span: Span) {
        if let Some(meant) = Kind::ALL.iter().find(|kind| kind.info().warned && is_typo(&key.kind, kind.as_str())) {
            self.skip_misspelt(key, meant.text().clone(), origin, span);
        }
    }

    /// An API group has many kinds that Bayplan does not read, and some are named alike, so only the case may differ.
    fn kind_in_other_case(&self, key: &Key) -> Option<Text> {
        let (name, group) = key.kind.split_once('.')?;
        let mut of_group = self.settings.adapters().filter(|adapter| adapter.group == group);
        of_group.find(|it| it.kind != name && it.kind.eq_ignore_ascii_case(name)).map(|it| it.subject_kind())
    }

    fn skip_misspelt(&mut self, key: &Key, meant: Text, origin: &Origin, span: Span) {
        let why =
            format!("{key}: there is no such kind, but there is `{}`", meant.split('.').next().unwrap_or_default());
        self.skip(Some(meant), why, origin, span);
    }

    fn reject(&mut self, key: &Key, fault: Fault, origin: &Origin) {
        let subject = Some(key.clone()).filter(|key| !key.name.is_empty());
        self.invalid.push(Invalid { subject, summary: fault.summary, location: origin.at(fault.span) });
    }

    fn decode(&mut self, tree: Node, key: Key, origin: &Origin) {
        let mut json = tree.to_json();
        drop_blank_items(&mut json);
        // The API server ignores the status of what is applied, so an exported Job runs again.
        if key.kind != Kind::Node
            && let Some(fields) = json.as_object_mut()
        {
            fields.remove("status");
        }
        let decoder = self.decoder();
        match decoder.decode(&key.kind, json.to_string().as_bytes()) {
            Some(Change::Apply(key, object)) => self.sound.push(Manifest { key, object, origin: origin.clone(), tree }),
            Some(Change::Unreadable(_, cause)) => match culprit(&decoder, &key, &json, &cause) {
                Some(path) => {
                    let summary = format!("`{path}` is not valid: {}.", advice(&cause, path.get(&json)));
                    self.reject(&key, Fault { span: location::nearest(&tree, &path), summary }, origin);
                }
                None => self.skip(Some(key.kind.clone()), format!("{key}: {cause}"), origin, tree.span),
            },
            _ => {}
        }
    }

    fn decoder(&self) -> Decoder {
        Decoder::for_manifests(self.settings.clone(), &self.namespace)
    }

    fn key_of(&self, written: &Written) -> Option<Key> {
        Some(self.decoder().key_of(&written.kind.clone()?, written.identity().as_bytes()))
    }

    fn skip(&mut self, kind: Option<Text>, why: String, origin: &Origin, span: Span) {
        self.skipped.push(Skipped { kind, why, location: origin.at(span) });
    }
}
