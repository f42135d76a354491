//! Walks an object beside its shape, and reports each faulty placement field once.

use rustc_hash::FxHashMap;

use super::fault::{Fault, span_of};
use super::shape::{Record, Role, Shape};
use super::stray::{self, Frame, path_of};
use super::values;
use crate::text::yaml::{Entry, Node, Span, Value};

/// For one object. Past this, more are no help.
const MAX_FAULTS: usize = 50;

#[derive(Default)]
pub struct Problems {
    pub faults: Vec<Fault>,
    /// Unknown keys that have nothing to do with placement. They are not reported, but count against a repair.
    pub oddities: usize,
}

pub fn problems(root: &Node, shape: &Shape) -> Problems {
    let mut walk = Walk { frames: Vec::new(), problems: Problems::default(), derailed: false };
    walk.visit(Frame { node: root, shape, step: String::new(), span: root.span });
    walk.problems.faults.truncate(MAX_FAULTS);
    walk.problems
}

struct Walk<'a> {
    /// From the root to the value being looked at.
    frames: Vec<Frame<'a>>,
    problems: Problems,
    /// A key in the current placement field is out of place, so the rest of the field is not what was meant.
    derailed: bool,
}

impl<'a> Walk<'a> {
    fn report(&mut self, span: Span, summary: String) {
        if !self.derailed && self.problems.faults.len() < MAX_FAULTS {
            self.problems.faults.push(Fault { span, summary });
        }
    }

    fn complain(&mut self, span: Span, complaint: &str) {
        // A toleration or expression is known by its key, and not by its place in a list.
        let key = self
            .frames
            .iter()
            .rev()
            .take(3)
            .find_map(|frame| frame.node.text("key").filter(|_| frame.shape.is_placement()));
        let key = key
            .filter(|key| !complaint.contains(&format!("\"{key}\"")))
            .map(|key| format!(" (key `{}`)", values::shortened(key)));
        self.report(span, format!("`{}`{} {complaint}.", path_of(&self.frames), key.unwrap_or_default()));
    }

    fn visit(&mut self, frame: Frame<'a>) {
        let Frame { node, shape, span, .. } = frame;
        let key = frame.step.strip_prefix('.').map(str::to_owned);
        self.frames.push(frame);
        match (values::complaint(node, shape, key.as_deref()), shape) {
            (Some(_), Shape::Record(Record { role: Role::Open | Role::Operand, .. })) => {}
            (Some(complaint), _) => self.complain(span, &complaint),
            (None, _) if node.is_null() => {}
            (None, Shape::Record(record)) => self.record(node, record, span),
            (None, Shape::Labels) => self.labels(node),
            (None, Shape::List(item_shape)) => self.items(node, item_shape),
            (None, _) => {}
        }
        self.frames.pop();
        self.derailed &= self.frames.last().is_some_and(|frame| frame.shape.is_placement());
    }

    fn items(&mut self, list: &'a Node, shape: &'a Shape) {
        let mut previous = None;
        for (index, node) in list.items().iter().enumerate() {
            let frame = Frame { node, shape, step: format!("[{index}]"), span: node.span };
            if let Some((above, faults_before)) = previous.replace((frame.clone(), self.problems.faults.len()))
                && let Some(summary) = stray::fallen_item(&self.frames, above, node).filter(|_| !self.derailed)
            {
                self.problems.faults.truncate(faults_before);
                self.report(node.span, summary);
                self.derailed = true;
            } else if node.is_null() && shape.is_placement() {
                self.complain(node.span, "has a blank item; fill it in or remove it");
            }
            self.visit(frame);
        }
    }

    fn labels(&mut self, map: &'a Node) {
        for (entry, lost) in winners(map) {
            if let Some(lost) = lost {
                self.doubled(entry, lost);
            } else if let Some(summary) = stray::among_labels(&self.frames, entry) {
                self.report(entry.key.span, summary);
            } else if let Some(complaint) = values::label_complaint(entry) {
                let (name, path) = (values::shortened(&entry.name), path_of(&self.frames));
                self.report(span_of(entry), format!("`{name}` in `{path}` {complaint}."));
            }
        }
    }

    fn record(&mut self, map: &'a Node, record: &'a Record, span: Span) {
        let faults_before = self.problems.faults.len();
        // The last known field, and how many faults there were before it.
        let mut previous = None;
        // Unknown keys that follow a misplaced one have usually slipped along with it.
        let mut slipping = false;
        for (entry, lost) in winners(map) {
            let shape = record.field(&entry.name);
            if let Some(lost) = lost
                && shape.is_some_and(|shape| stray::bears_on_placement(&lost.value, shape))
            {
                self.doubled(entry, lost);
            } else if let Some(shape) = shape {
                let frame = Frame { node: &entry.value, shape, step: format!(".{}", entry.name), span: span_of(entry) };
                (previous, slipping) = (Some((frame.clone(), self.problems.faults.len())), false);
                self.visit(frame);
            } else if record.knows(&entry.name) {
                (previous, slipping) = (None, false);
                self.search(entry);
            } else if !slipping {
                slipping = self.unknown(entry, record, previous.take());
            }
        }
        if self.problems.faults.len() == faults_before {
            self.whole(map, record, span);
        }
    }

    /// Says whether the unknown keys right after this one share its fault.
    fn unknown(&mut self, entry: &'a Entry, record: &Record, previous: Option<(Frame<'a>, usize)>) -> bool {
        if let Some((frame, faults_before)) = previous
            && !self.derailed
            && let Some((summary, home)) = stray::fallen_out(&self.frames, record, frame, entry)
        {
            // What its home lacks without it is the same fault.
            let mut index = 0..;
            self.problems.faults.retain(|fault| index.next() < Some(faults_before) || fault.span.start < home.start);
            self.report(entry.key.span, summary);
            self.derailed = record.role == Role::Placement;
            return true;
        }
        if let Some(summary) = stray::in_record(&self.frames, record, entry) {
            self.report(entry.key.span, summary);
            self.derailed = record.role == Role::Placement;
            return entry.value.is_null() || record.role == Role::Placement;
        }
        self.problems.oddities += usize::from(record.role == Role::Holder);
        self.search(entry);
        false
    }

    fn search(&mut self, entry: &Entry) {
        self.problems.faults.extend(stray::inside(&self.frames, entry));
    }

    fn whole(&mut self, map: &Node, record: &Record, span: Span) {
        let is_blank = |node: &Node| match &node.value {
            Value::List(items) => items.is_empty(),
            _ => node.is_null() || node.as_str() == Some(""),
        };
        let complaint = match record.required.iter().find(|name| map.get(name).is_none_or(is_blank)) {
            Some(name) => Some((*name, format!("needs `{name}`, which is missing or empty"))),
            None => record.rule.and_then(|rule| rule(map)),
        };
        if let Some((field, complaint)) = complaint {
            self.complain(map.entry(field).map_or(span, span_of), &complaint);
        }
    }

    fn doubled(&mut self, entry: &Entry, lost: &Entry) {
        let summary = format!(
            "`{}` is given twice in {}, on lines {} and {}; the last replaces the first whole, so merge them into one.",
            values::shortened(&entry.name),
            stray::place(&path_of(&self.frames)),
            lost.key.span.start.line,
            entry.key.span.start.line,
        );
        self.report(entry.key.span, summary);
    }
}

/// Each entry that takes effect, with the one written before it that it wipes out.
fn winners(map: &Node) -> Vec<(&Entry, Option<&Entry>)> {
    let mut by_name = FxHashMap::<&str, (usize, Option<&Entry>)>::default();
    for (index, entry) in map.entries().iter().enumerate().rev() {
        let (winner, lost) = by_name.entry(&entry.name).or_insert((index, None));
        if *winner != index && !entry.merged && map.entries().get(*winner).is_some_and(|winner| !winner.merged) {
            *lost = Some(entry);
        }
    }
    let entries = map.entries().iter().enumerate();
    entries
        .filter_map(|(index, entry)| by_name.get(&*entry.name).filter(|it| it.0 == index).map(|it| (entry, it.1)))
        .collect()
}
