//! Works out where a key that is misplaced or misspelled belongs.

use super::fault::Fault;
use super::shape::{Record, Role, Shape};
use super::values::{either, is_typo, shortened};
use crate::text::yaml::{Entry, Node, Span};

/// Names that, in a built-in kind, mean placement wherever they are written.
const PLACEMENT_NAMES: [&str; 12] = [
    "nodeSelectorTerms",
    "nodeSelector",
    "tolerations",
    "affinity",
    "nodeAffinity",
    "podAffinity",
    "podAntiAffinity",
    "topologySpreadConstraints",
    "schedulingGates",
    "nodeName",
    "runtimeClassName",
    "schedulerName",
];
/// How a key in a pod spec may start when it is meant as a placement field, and is more than a slip from it.
const LOOKALIKES: [(&str, &str); 7] = [
    ("selector", "nodeSelector"),
    ("nodesel", "nodeSelector"),
    ("nodelabel", "nodeSelector"),
    ("taint", "tolerations"),
    ("toler", "tolerations"),
    ("affin", "affinity"),
    ("topologyspread", "topologySpreadConstraints"),
];
/// Maps whose keys are the user's own words.
const FREE_MAPS: [&str; 6] = ["labels", "annotations", "matchLabels", "selector", "volumeAttributes", "options"];
/// Parts of a custom resource that cannot have placement fields of their own.
const NEVER_PLACED: [&str; 6] =
    ["metadata", "podMetadata", "containers", "initContainers", "resources", "securityContext"];

/// The built-in operands' fields that look like labels: one lower-case word, with a plain value.
const OPERAND_WORDS: [&str; 14] = [
    "default",
    "image",
    "kind",
    "mode",
    "name",
    "paused",
    "replicas",
    "repository",
    "retention",
    "sha",
    "shards",
    "status",
    "tag",
    "version",
];

/// A value on the way down from the root.
#[derive(Clone)]
pub struct Frame<'a> {
    pub node: &'a Node,
    pub shape: &'a Shape,
    /// `.key` or `[index]`.
    pub step: String,
    /// What to point at: the key, where there is one.
    pub span: Span,
}

pub fn path_of(frames: &[Frame]) -> String {
    frames.iter().map(|frame| frame.step.as_str()).collect::<String>().trim_start_matches('.').to_owned()
}

pub fn place(path: &str) -> String {
    if path.is_empty() { "the top level".into() } else { format!("`{path}`") }
}

pub fn under(path: &str) -> String {
    format!("{} {}", if path.is_empty() { "at" } else { "under" }, place(path))
}

/// Whether anything about placement is lost along with `node`.
pub fn bears_on_placement(node: &Node, shape: &Shape) -> bool {
    let field = |entry: &Entry| shape.record()?.field(&entry.name).map(|shape| bears_on_placement(&entry.value, shape));
    shape.is_placement() || node.entries().iter().any(|entry| field(entry) == Some(true))
}

/// Where a key belongs: the path, and the column of the keys there if it can be told.
struct Home {
    path: String,
    column: Option<usize>,
}

impl Home {
    /// The map reached by following `route` down from the last of `frames`.
    fn new(frames: &[Frame], route: &[&str]) -> Self {
        let path = [path_of(frames).as_str()].into_iter().chain(route.iter().copied()).collect::<Vec<_>>().join(".");
        let start = frames.last().map(|frame| (frame.node, frame.span));
        let end = route.iter().fold(start, |at, name| at?.0.entry(name).map(|entry| (&entry.value, entry.key.span)));
        let column = end.and_then(|(node, span)| match node.entries().first() {
            // In flow style, indentation means nothing.
            Some(first) => (first.key.span.start == node.span.start).then_some(first.key.span.start.column),
            None => node.is_null().then_some(span.start.column + 2),
        });
        Self { path: path.trim_start_matches('.').to_owned(), column }
    }

    /// The nearest record that has the field `name`, looking down from each of `frames` in turn, the last first.
    fn find(frames: &[Frame], name: &str) -> Option<Self> {
        (1..=frames.len()).rev().find_map(|depth| {
            let frames = frames.get(..depth)?;
            let shape = frames.last()?.shape;
            let Shape::Record(record) = shape else { return None };
            // A short word such as `name` is a field of too many things to be traced to one of them.
            let is_telling = record.role == Role::Placement || name.len() > 7;
            Some(Self::new(
                frames,
                &if record.knows(name) { Vec::new() } else { shape.route_to(name).filter(|_| is_telling)? },
            ))
        })
    }

    fn sentence(&self, entry: &Entry, found_in: &str, meant: &str) -> String {
        let (name, column) = (shortened(&entry.name), entry.key.span.start.column);
        let indent = match self.column {
            Some(right) if right != column => format!(", indented {right} spaces and not {column}"),
            _ => String::new(),
        };
        let spelling = if meant == &*entry.name { String::new() } else { format!(", and is spelled `{meant}`") };
        let (found, home) = (under(found_in), under(&self.path));
        format!("`{name}` is at the wrong level, {found}; it belongs {home}{indent}{spelling}.")
    }
}

/// For a key indented too little: the sentence, and the span of the field above it that it fell out of.
pub fn fallen_out<'a>(
    frames: &[Frame<'a>],
    record: &Record,
    previous: Frame<'a>,
    entry: &Entry,
) -> Option<(String, Span)> {
    let mut chain = frames.to_vec();
    chain.extend(std::iter::successors(Some(previous), last_child));
    let depth = (frames.len() + 1..=chain.len())
        .rev()
        .find(|&depth| chain.get(depth - 1).is_some_and(|frame| would_take(frame, entry, record.role)))?;
    let chain = chain.get(..depth)?;
    let sentence = Home::new(chain, &[]).sentence(entry, &path_of(frames), &entry.name);
    Some((sentence, chain.last()?.span))
}

/// For an item of a list that is indented too little, and has so joined an outer list.
pub fn fallen_item<'a>(frames: &[Frame<'a>], above: Frame<'a>, item: &Node) -> Option<String> {
    let takes = |shape: &Shape| match (shape.record(), item.entries().first()) {
        (Some(record), Some(first)) => record.knows(&first.name),
        (record, first) => record.is_none() && first.is_none() && !item.is_null(),
    };
    if takes(above.shape) || !above.shape.is_placement() {
        return None;
    }
    let mut chain = frames.to_vec();
    chain.extend(std::iter::successors(Some(above), last_child));
    let home = chain.iter().rposition(|frame| matches!(frame.shape, Shape::List(shape) if takes(shape)))?;
    let (found, home) = (path_of(frames), path_of(chain.get(..=home).filter(|_| home >= frames.len())?));
    Some(format!("An item of `{found}` is indented too little; it belongs under `{home}`."))
}

fn last_child<'a>(frame: &Frame<'a>) -> Option<Frame<'a>> {
    if let Shape::List(shape) = frame.shape {
        let (index, node) = frame.node.items().iter().enumerate().next_back()?;
        return Some(Frame { node, shape, step: format!("[{index}]"), span: node.span });
    }
    let entry = frame.node.entries().last()?;
    let shape = frame.shape.record()?.field(&entry.name)?;
    Some(Frame { node: &entry.value, shape, step: format!(".{}", entry.name), span: entry.key.span })
}

/// Whether a key that a record of this role does not know is sure to be no field of it.
fn is_known(role: Role) -> bool {
    matches!(role, Role::Placement | Role::Holder)
}

fn would_take(frame: &Frame, entry: &Entry, found_in: Role) -> bool {
    let name = &*entry.name;
    match frame.shape {
        Shape::Labels if entry.value.is_collection() || placement_name(entry).is_some() => false,
        // A ConfigMap's key such as `scanJob.nodeSelector` stands among other dotted keys.
        Shape::Labels if frame.step.trim_start_matches('.').contains('.') => false,
        Shape::Labels if name.contains(['/', '.']) => true,
        // A word in camel case may be a field that is newer than this program.
        Shape::Labels if name.contains(char::is_uppercase) => false,
        Shape::Labels if found_in == Role::Operand => frame.node.is_null() && !OPERAND_WORDS.contains(&name),
        Shape::Labels => is_known(found_in),
        Shape::Record(record) => {
            let is_certain = is_known(found_in) || (record.role == Role::Placement && name.len() > 10);
            is_certain && record.field(name).is_some_and(Shape::is_placement) && frame.node.entry(name).is_none()
        }
        _ => false,
    }
}

/// For a key in a map of labels that is really a field: the next one, indented too far, or a level too many.
pub fn among_labels(frames: &[Frame], entry: &Entry) -> Option<String> {
    let (name, path) = (&*entry.name, path_of(frames));
    let is_wrapper = matches!(name, "matchLabels" | "matchExpressions" | "nodeSelectorTerms")
        || frames.last()?.step.strip_prefix('.') == Some(name);
    let has_no_text = entry.value.is_collection() || entry.value.is_null();
    let is_field = frames.iter().any(|frame| frame.shape.record().is_some_and(|record| record.knows(name)));
    let is_own_name = path.ends_with(name);
    if is_field && !is_own_name && (entry.value.is_collection() || name.contains(char::is_uppercase)) {
        Some(Home::find(frames, name)?.sentence(entry, &path, name))
    } else if is_wrapper && has_no_text && (is_own_name || name == "matchLabels") {
        Some(format!("`{path}` is a plain map of labels; remove the `{name}` level inside it."))
    } else if is_wrapper && has_no_text {
        Some(format!(
            "`{path}` is a plain map of labels, and takes no `{name}`; those go under `affinity.nodeAffinity`."
        ))
    } else {
        None
    }
}

/// For a key that `record` does not have.
pub fn in_record(frames: &[Frame], record: &Record, entry: &Entry) -> Option<String> {
    let (name, path) = (&*entry.name, path_of(frames));
    let own_fields = || record.fields.iter().filter(|(_, shape)| shape.is_placement()).map(|(field, _)| field.as_str());
    let meant = own_fields().filter(|field| is_typo(name, field)).min_by_key(|field| strsim::osa_distance(name, field));
    let misspelled = |meant: &str| format!("`{}` {} is not a field; write `{meant}`.", shortened(name), under(&path));
    if record.role == Role::Placement {
        if path.rsplit('.').next() == Some(name) {
            return Some(format!("`{name}` is nested inside itself, {}; remove one level.", under(&path)));
        }
        // `value` for `values` is a slip, though a toleration nearby has that field.
        let elsewhere = || Some(Home::find(frames, name)?.sentence(entry, &path, name));
        return Some(meant.map(misspelled).or_else(elsewhere).unwrap_or_else(|| {
            let wants_wrapper = record.field("matchLabels").is_some() && !entry.value.is_collection();
            if wants_wrapper {
                return Home::new(frames, &["matchLabels"]).sentence(entry, &path, name);
            }
            format!("`{}` {} is not a field; it takes {}.", shortened(name), under(&path), either(own_fields()))
        }));
    }
    let lookalike = || {
        let (_, meant) = LOOKALIKES.into_iter().find(|(start, _)| name.to_lowercase().starts_with(start))?;
        own_fields().find(|field| *field == meant && placement_name(entry).is_none())
    };
    if let Some(meant) = meant.or_else(|| lookalike().filter(|_| record.role == Role::Holder)) {
        return Some(misspelled(meant));
    }
    let meant = placement_name(entry).or_else(|| operand_name(frames, entry))?;
    // A custom resource may well have a field of this name at more levels than the one that is known.
    let is_certain = record.role != Role::Open || operand_name(frames, entry).is_some();
    Some(Home::find(frames, meant).filter(|_| is_certain)?.sentence(entry, &path, meant))
}

/// Placement fields that have strayed somewhere into `entry`, a part of the object that has none of its own.
pub fn inside(frames: &[Frame], entry: &Entry) -> Vec<Fault> {
    let mut search = Search { frames, path: path_of(frames), faults: Vec::new() };
    let is_built_in = frames.last().and_then(|frame| frame.shape.record()).is_some_and(|it| it.role == Role::Holder);
    if &*entry.name != "status" {
        search.descend(&entry.name, &entry.value, is_built_in);
    }
    search.faults
}

struct Search<'a> {
    frames: &'a [Frame<'a>],
    path: String,
    faults: Vec<Fault>,
}

impl Search<'_> {
    fn descend(&mut self, key: &str, node: &Node, is_certain: bool) {
        if node.is_collection() {
            let length = self.path.len();
            self.path += &format!("{}{}", if length == 0 || key.starts_with('[') { "" } else { "." }, shortened(key));
            self.look(node, FREE_MAPS.contains(&key), is_certain || NEVER_PLACED.contains(&key));
            self.path.truncate(length);
        }
    }

    fn look(&mut self, node: &Node, is_free: bool, is_certain: bool) {
        for (index, item) in node.items().iter().enumerate() {
            self.descend(&format!("[{index}]"), item, is_certain);
        }
        for entry in node.entries().iter().filter(|entry| !is_free || entry.value.is_collection()) {
            let meant = placement_name(entry).filter(|_| is_certain).or_else(|| operand_name(self.frames, entry));
            match meant.and_then(|meant| Some(Home::find(self.frames, meant)?.sentence(entry, &self.path, meant))) {
                Some(summary) => self.faults.push(Fault { span: entry.key.span, summary }),
                None => self.descend(&entry.name, &entry.value, is_certain),
            }
        }
    }
}

fn placement_name(entry: &Entry) -> Option<&'static str> {
    let name = &*entry.name;
    let exact = PLACEMENT_NAMES.into_iter().find(|known| *known == name);
    let slipped = || PLACEMENT_NAMES.into_iter().find(|known| entry.value.is_collection() && is_typo(name, known));
    exact.or_else(slipped)
}

/// A placement field under a name of the operand's own, such as `ccNodeSelector`.
fn operand_name<'a>(frames: &[Frame], entry: &'a Entry) -> Option<&'a str> {
    let name = &*entry.name;
    let is_telling = (name.ends_with("Selector") || name.ends_with("Tolerations")) && name != "nodeSelector";
    let spec = frames.first().filter(|_| is_telling)?.shape.record()?.field("spec")?.record()?;
    spec.field(name).map(|_| name)
}
