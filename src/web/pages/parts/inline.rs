//! Parts that sit within a line: badges, links, times and label values.

use askama::Template;
use jiff::Timestamp;

use super::{clip, natural};
use crate::engine::findings::Verdict;
use crate::engine::model::{Key, Kind, Phase, Requirement, Severity, Stage, Text, words};
use crate::engine::placement::NodeIndex;
use crate::notify::cluster_path;
use crate::web::pages::Page;
use crate::web::pages::page::escape;

#[derive(Template)]
#[template(ext = "html", source = r##"<svg class="i" aria-hidden="true"><use href="#i-{{ self.0 }}"/></svg>"##)]
pub struct Icon(pub &'static str);

/// A status, as shape, word and colour at once. The tone is `error`, `warning`, `info`, `ok`, `busy` or `idle`.
#[derive(Template)]
#[template(ext = "html", source = r#"<span class="badge {{ tone }}">{{ self.icon() }}{{ text }}</span>"#)]
pub struct Badge {
    pub tone: &'static str,
    text: String,
}

impl Badge {
    pub fn new(tone: &'static str, text: impl ToString) -> Self {
        Self { tone, text: text.to_string() }
    }

    pub fn icon(&self) -> Icon {
        Icon(self.tone)
    }
}

impl From<Severity> for Badge {
    fn from(severity: Severity) -> Self {
        Self::new(severity.as_str(), severity)
    }
}

impl From<Phase> for Badge {
    fn from(phase: Phase) -> Self {
        let tone = match phase {
            Phase::Ready => "ok",
            Phase::Installing | Phase::Uninstalling => "busy",
            Phase::Degraded => "warning",
            Phase::Stalled | Phase::Failed => "error",
            Phase::Pending | Phase::Unknown => "idle",
        };
        Self::new(tone, phase)
    }
}

impl From<Stage> for Badge {
    fn from(stage: Stage) -> Self {
        let tone = match stage {
            Stage::Done => "ok",
            Stage::PreInstall | Stage::Installing | Stage::Uninstalling => "busy",
            Stage::Failed => "error",
            Stage::Waiting => "idle",
        };
        Self::new(tone, stage)
    }
}

impl From<Verdict> for Badge {
    fn from(verdict: Verdict) -> Self {
        let tone = match verdict {
            Verdict::Compliant => "ok",
            Verdict::PinnedByVolumes => "info",
            Verdict::NotPinned | Verdict::Intruder => "warning",
            Verdict::Outside | Verdict::Nowhere => "error",
        };
        Self::new(tone, verdict.label())
    }
}

/// A sentence in which what stands between backticks, such as a CEL selector, is code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for piece in self.pieces() %}{% if loop.index0 % 2 == 1 %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}{% endfor %}"
)]
pub struct Prose(String);

pub fn prose(sentence: impl std::fmt::Display) -> Prose {
    Prose(sentence.to_string())
}

impl Prose {
    fn pieces(&self) -> impl Iterator<Item = &str> {
        self.0.split('`')
    }
}

/// A host name, URL or label key. A long one wraps between its parts.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in self.parts() %}{% if !loop.first %}<wbr>{% endif %}{{ part }}{% endfor %}"
)]
pub struct Address<'a>(pub &'a str);

impl Address<'_> {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split_inclusive(|letter| self.0.len() > 32 && (letter == '.' || letter == '/'))
    }
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"{% if href.is_empty() %}<span>{{ self::Address(text) }}</span>{% else %}<a href="{{ href }}">{{ self::Address(text) }}</a>{% endif %}"#
)]
pub struct Link {
    /// Empty for plain text.
    pub href: String,
    pub text: String,
}

impl Link {
    pub fn new(href: String, text: impl ToString) -> Self {
        Self { href, text: text.to_string() }
    }
}

#[derive(Template)]
#[template(path = "parts/subject.html")]
pub struct SubjectLink {
    pub href: String,
    key: Key,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<time datetime="{{ machine }}" title="{{ exact }}">{{ relative }}</time>"#)]
pub struct Time {
    machine: String,
    pub exact: String,
    relative: String,
}

impl Time {
    /// `at` is set when `now` is in the past.
    pub fn new(time: Timestamp, now: Timestamp, at: Option<Timestamp>) -> Self {
        let age = now.duration_since(time);
        let length = words::duration(age);
        // Seconds beside minutes would be out of date as soon as they were read.
        let length = length.split_once(' ').filter(|_| age.as_secs().abs() < 3600).map_or(&*length, |(most, _)| most);
        let relative = match (at, age.as_secs()) {
            (None, ..10) => "just now".to_owned(),
            (None, _) => format!("{length} ago"),
            (Some(_), 0) => "at that time".to_owned(),
            (Some(_), 1..) => format!("{length} before"),
            (Some(_), _) => format!("{length} after"),
        };
        Self { machine: format!("{time:.0}"), exact: exact(time), relative }
    }
}

pub fn exact(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// As a `datetime-local` field takes it.
pub fn local_form(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// A label's value. Empty, absent and any other value each have a look of their own.
#[derive(Template)]
#[template(path = "parts/value.html")]
pub struct Value(pub Option<Text>);

/// The commonest values of a label, each with its number of nodes.
#[derive(Default, Template)]
#[template(path = "parts/values.html")]
pub struct Values {
    shown: Vec<(Value, usize)>,
    more: usize,
}

impl Values {
    /// What the nodes say for the label that is wanted.
    pub fn met_by(wanted: &Requirement, nodes: &NodeIndex) -> Self {
        let counts =
            || nodes.labels().get(&wanted.key).into_iter().flatten().map(|(value, at)| (Some(value), at.len()));
        let absent = nodes.nodes().len() - counts().map(|(_, count)| count).sum::<usize>();
        Self::commonest(counts().chain([(None, absent)]), |value| wanted.accepts(value))
    }

    /// Sought values come first, and otherwise absence comes last.
    pub fn commonest<'a>(
        counts: impl IntoIterator<Item = (Option<&'a Text>, usize)>,
        is_sought: impl Fn(Option<&Text>) -> bool,
    ) -> Self {
        const MAX_VALUES: usize = 4;
        let mut counts: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 0).collect();
        counts.sort_by_cached_key(|(value, count)| {
            (!is_sought(*value), value.is_none(), std::cmp::Reverse(*count), value.map(|value| natural(value)))
        });
        let more = counts.len().saturating_sub(MAX_VALUES);
        Self {
            shown: counts.into_iter().take(MAX_VALUES).map(|(value, count)| (Value(value.cloned()), count)).collect(),
            more,
        }
    }
}

/// A row of headline numbers.
#[derive(Template)]
#[template(path = "parts/stats.html")]
pub struct Stats(pub Vec<Stat>);

pub struct Stat {
    label: &'static str,
    value: String,
    tone: &'static str,
    href: Option<String>,
}

impl Stat {
    pub fn new(label: &'static str, value: impl ToString) -> Self {
        Self { label, value: value.to_string(), tone: "", href: None }
    }

    pub fn toned_if(self, condition: bool, tone: &'static str) -> Self {
        Self { tone: if condition { tone } else { "" }, ..self }
    }

    pub fn linked(self, href: String) -> Self {
        Self { href: Some(href), ..self }
    }
}

impl Page {
    /// Relative to the moment that the page shows.
    pub fn time(&self, time: Timestamp) -> Time {
        Time::new(time, self.now, self.at)
    }

    pub fn subject(&self, key: &Key) -> SubjectLink {
        SubjectLink { href: self.link(&SubjectLink::path(key), &[]), key: key.clone() }
    }

    /// A what-if about some nodes. With an action it has an answer, and leads there.
    pub fn what_if(&self, text: &str, nodes: (&str, &str), action: &str) -> Link {
        let answer = if action.is_empty() { "" } else { "#answer" };
        Link::new(self.url("/what-if", [nodes, ("action", action)]) + answer, text)
    }

    /// A link to one item of a section, such as a node under `/nodes`.
    pub fn item(&self, section: &str, name: &str) -> Link {
        let is_open = section == "/help" || self.may_open(section);
        Link::new(if is_open { self.link(&format!("{section}/{name}"), &[]) } else { String::new() }, clip(name, 320))
    }
}

impl SubjectLink {
    pub fn path(key: &Key) -> String {
        if key.is(Kind::Node) { format!("/nodes/{}", key.name) } else { format!("/workloads/{key}") }
    }

    /// In another cluster, as it is now.
    pub fn elsewhere(cluster: &str, key: &Key) -> Self {
        Self { href: cluster_path(cluster) + &escape(&Self::path(key)), key: key.clone() }
    }

    pub fn at(self, href: String) -> Self {
        Self { href, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backticks_mark_code_which_is_still_escaped() {
        assert_eq!(prose("where `a < b`, and").render().unwrap(), "where <code>a &#60; b</code>, and");
    }
}
