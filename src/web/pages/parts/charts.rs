//! Charts as SVG. Positions are percentages, so that they fit any width and text keeps its size.

use askama::Template;
use jiff::Timestamp;

use super::{Link, clip, exact};
use crate::engine::history::{Gap, Interruptions};
use crate::engine::model::words;
use crate::store::TrendPoint;

const MAX_SEPARATE_GAPS: usize = 40;

/// A part of a line, in percent.
pub struct Piece {
    start: f64,
    length: f64,
    class: &'static str,
    title: String,
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 10_000.0).round().clamp(0.0, 10_000.0) / 100.0 } else { 0.0 }
}

/// Shares of a whole. The text beside it gives the numbers.
#[derive(Template)]
#[template(path = "parts/bar.html")]
pub struct Bar(Vec<Piece>);

impl Bar {
    pub fn of(part: usize, whole: usize, class: &'static str) -> Self {
        Self::stacked([(part, class)], whole)
    }

    pub fn stacked(parts: impl IntoIterator<Item = (usize, &'static str)>, whole: usize) -> Self {
        let mut before: usize = 0;
        let piece = |(part, class): (usize, _)| {
            let start = percent(before as f64, whole as f64);
            before = before.saturating_add(part);
            Piece { start, length: percent(part as f64, whole as f64), class, title: String::new() }
        };
        Self(parts.into_iter().filter(|(part, _)| *part > 0).map(piece).collect())
    }
}

/// A bar with its number.
#[derive(Template)]
#[template(ext = "html", source = r#"<div class="gauge">{{ bar }}<span>{{ text }}</span></div>"#)]
pub struct Gauge {
    pub bar: Bar,
    pub text: String,
}

impl Gauge {
    /// How full something is.
    pub fn filled(percent: usize) -> Self {
        Self { bar: Bar::of(percent, 100, if percent >= 90 { "warning" } else { "busy" }), text: format!("{percent}%") }
    }
}

/// A state and the time in which it held; its name is also its class.
pub struct Stretch {
    pub name: &'static str,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
}

pub struct Lane {
    /// Plain text when it has no `href`.
    pub label: Link,
    pub stretches: Vec<Stretch>,
}

#[derive(Clone, Copy)]
struct Window {
    from: Timestamp,
    to: Timestamp,
}

impl Window {
    fn piece(self, Stretch { name, since, until }: &Stretch, interruptions: &Interruptions) -> Option<Piece> {
        let end = until.unwrap_or(self.to);
        if end <= self.from || *since > self.to {
            return None;
        }
        let whole = self.to.duration_since(self.from).as_secs_f64();
        let place = |time: Timestamp| percent(time.duration_since(self.from).as_secs_f64(), whole);
        let began = interruptions.bounds(*since);
        let title = match until.map(|until| began.length_until(interruptions.bounds(until))) {
            Some(length) => format!("{name} for {length}, from {}", began.describe(exact)),
            None => format!("{name} since {}", began.describe(exact)),
        };
        // However short, it stays wide enough to see.
        let length = percent(place(end) - place(*since), 100.0).max(0.6);
        Some(Piece { start: place(*since).min(99.4), length, class: name, title })
    }

    /// Every gap. Of very many, those that touch on the screen are drawn as one, which bounds the page.
    fn gaps(self, gaps: &[Gap]) -> Vec<Piece> {
        let mut pieces: Vec<Piece> = Vec::new();
        for Gap { since, until, cause } in gaps {
            let Some(piece) =
                self.piece(&Stretch { name: "gap", since: *since, until: *until }, &Interruptions::default())
            else {
                continue;
            };
            match pieces.last_mut() {
                Some(last) if gaps.len() > MAX_SEPARATE_GAPS && piece.start <= last.start + last.length => {
                    last.length = percent(piece.start + piece.length - last.start, 100.0).max(last.length);
                    last.title = "several gaps".to_owned();
                }
                _ => pieces.push(Piece { title: format!("{}: {}", piece.title, clip(cause, 200)), ..piece }),
            }
        }
        pieces
    }

    fn axis(self) -> Vec<String> {
        let length = self.to.duration_since(self.from);
        let form = if length.as_hours() < 6 { "%H:%M:%S" } else { "%b %-d %H:%M" };
        let middle = self.from.checked_add(length / 2).unwrap_or(self.from);
        vec![
            self.from.strftime(form).to_string(),
            middle.strftime(form).to_string(),
            format!("{} UTC", self.to.strftime(form)),
        ]
    }
}

/// States along time, one lane for each thing that has them.
#[derive(Template)]
#[template(path = "parts/timeline.html")]
pub struct Timeline {
    lanes: Vec<(Link, String, Vec<Piece>)>,
    axis: Vec<String>,
    legend: Vec<&'static str>,
}

impl Timeline {
    /// `gaps` are drawn over every lane. `interruptions` give bounds to the times of the stretches.
    pub fn new(lanes: Vec<Lane>, gaps: &[Gap], interruptions: &Interruptions, from: Timestamp, to: Timestamp) -> Self {
        let window = Window { from, to };
        let mut legend = Vec::new();
        let mut draw = |Lane { label, stretches }| {
            let mut pieces: Vec<Piece> =
                stretches.iter().filter_map(|stretch| window.piece(stretch, interruptions)).collect();
            let latest = pieces.last().map_or_else(|| "nothing recorded".to_owned(), |piece| piece.title.clone());
            pieces.extend(window.gaps(gaps));
            for piece in &pieces {
                if !legend.contains(&piece.class) {
                    legend.push(piece.class);
                }
            }
            (label, latest, pieces)
        };
        let lanes = lanes.into_iter().map(&mut draw).collect();
        Self { lanes, axis: window.axis(), legend }
    }
}

/// Open errors and warnings over time.
#[derive(Template)]
#[template(path = "parts/trend.html")]
pub struct Trend {
    peak: u32,
    steps: Vec<Step>,
    gaps: Vec<Piece>,
    axis: Vec<String>,
    legend: Vec<&'static str>,
}

struct Step {
    left: f64,
    width: f64,
    title: String,
    /// From the top down.
    pieces: Vec<Piece>,
}

impl Trend {
    pub fn new(points: &[TrendPoint], gaps: &[Gap], from: Timestamp, to: Timestamp) -> Self {
        let window = Window { from, to };
        let peak = points.iter().map(|point| point.errors.saturating_add(point.warnings)).max().unwrap_or(0);
        let whole = to.duration_since(from).as_secs_f64();
        let step = |point: &TrendPoint| {
            let height = |count: u32| percent(count.into(), peak.into());
            let piece = |count, top, class| Piece {
                start: percent(100.0 - height(top), 100.0),
                length: height(count),
                class,
                title: String::new(),
            };
            let both = point.errors.saturating_add(point.warnings);
            let counts = [(point.errors, "error"), (point.warnings, "warning")];
            Step {
                left: percent(point.time.duration_since(from).as_secs_f64(), whole),
                width: percent(0.82, points.len() as f64),
                title: format!(
                    "{}: {}",
                    exact(point.time),
                    words::all(counts.map(|(n, noun)| words::count(n as usize, noun)))
                ),
                pieces: vec![piece(point.warnings, both, "warning"), piece(point.errors, point.errors, "error")],
            }
        };
        let gaps = window.gaps(gaps);
        let legend = ["error", "warning"].into_iter().chain(gaps.first().map(|gap| gap.class)).collect();
        Self { peak, steps: points.iter().map(step).collect(), gaps, axis: window.axis(), legend }
    }
}
