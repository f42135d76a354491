//! `/operands` and `/operands/{subject}`: whether an install is moving, stuck or never started.

mod installs;

use askama::Template;
use jiff::Timestamp;

use super::parts::{
    Badge, Bar, Entries, Few, Filters, FindingItem, Gauge, Lane, Link, Pager, Stat, Stats, Stretch, SubjectLink, Time,
    Timeline, by_name, clip, exact, id, natural_subject,
};
use super::{Answer, Page};
use crate::engine::history::Interruptions;
use crate::engine::model::{Key, Phase, Stage};
use crate::engine::operands::{NodeStage, Operand};
use crate::query::operands::OperandFilter;
use crate::store::{self, Filter, Span};
use crate::web::error::unless_away;
use installs::{Install, installs};

const MAX_STRETCHES: usize = 20;

pub struct OperandRow {
    pub id: String,
    pub subject: SubjectLink,
    pub phase: Badge,
    pub reason: String,
    pub since: Time,
    pub progress: Option<Gauge>,
}

impl Page {
    pub fn operand(&self, key: &Key) -> SubjectLink {
        self.subject(key).at(self.link(&format!("/operands/{key}"), &[]))
    }
}

impl OperandRow {
    pub fn new(page: &Page, key: &Key, operand: &Operand) -> Self {
        let stages = [Stage::Done, Stage::Installing, Stage::PreInstall, Stage::Uninstalling, Stage::Failed];
        let progress = Gauge {
            bar: Bar::stacked(stages.map(|stage| (operand.count(stage), stage.as_str())), operand.nodes.len()),
            text: format!("{} of {} nodes", operand.count(Stage::Done), operand.nodes.len()),
        };
        Self {
            id: id(("operand", key)),
            subject: page.operand(key),
            phase: operand.phase.into(),
            reason: clip(&operand.reason, 500),
            since: page.time(operand.since),
            progress: (!operand.nodes.is_empty()).then_some(progress),
        }
    }

    pub fn worst_first(page: &Page, keep: impl Fn(Phase) -> bool) -> Vec<(&Key, &Operand)> {
        let view = &page.view;
        let all =
            view.totals().operands.iter().filter_map(|key| Some((key, view.workloads.get(key)?.operand.as_ref()?)));
        let mut kept: Vec<_> = all.filter(|(_, operand)| keep(operand.phase)).collect();
        kept.sort_by_cached_key(|(key, _)| natural_subject(key));
        kept.sort_by_key(|(_, operand)| match operand.phase {
            Phase::Failed | Phase::Stalled => 0,
            Phase::Installing | Phase::Uninstalling => 1,
            Phase::Degraded | Phase::Pending | Phase::Unknown => 2,
            Phase::Ready => 3,
        });
        kept
    }
}

#[derive(Template)]
#[template(path = "operands.html")]
struct Operands<'a> {
    page: &'a Page,
    filters: Filters,
    rows: Vec<OperandRow>,
    pager: Pager,
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        let filter: OperandFilter = page.params.typed()?;
        let (mut wanted, matches) = (OperandRow::worst_first(page, |_| true), filter.matcher());
        wanted.retain(|(key, operand)| matches(key, operand));
        let (shown, pager) = page.paged("page", wanted, 50);
        let filters = filters(page);
        let rows = shown.into_iter().map(|(key, operand)| OperandRow::new(page, key, operand)).collect();
        Ok(Operands { page, filters, rows, pager }.render()?)
    })
    .await
}

#[derive(Template)]
#[template(path = "operand.html")]
struct OperandPage<'a> {
    page: &'a Page,
    key: &'a Key,
    row: OperandRow,
    placement: String,
    /// Set if the phase did not begin at a known time.
    phase_bounds: Option<String>,
    stats: Stats,
    notes: Few<String>,
    findings: Vec<FindingItem>,
    all_findings: String,
    timeline: Option<Timeline>,
    other_range: Option<Link>,
    nodes: Vec<(Link, Badge, [String; 3], String)>,
    pager: Pager,
    installs: Few<(String, String)>,
    runtime_classes: Few<(String, Badge)>,
    reported: Few<(String, String)>,
    history: Entries,
    all_history: String,
}

pub async fn show(page: Page) -> Answer {
    let (_, subject) = page.section_and_name();
    let found = subject.parse::<Key>().ok().and_then(|key| page.view.workloads.get(&key)).cloned();
    let Some(workload) = found else { return page.not_found(format!("operand {subject}")).await };
    let key = workload.subject.clone();
    let findings = FindingItem::in_full(&page, workload.findings.iter().collect()).await?;
    let history = Entries::latest(&page, Filter { subject: Some(key.clone()), ..Filter::default() }, 6).await?;
    let life = unless_away(page.record().timeline(&key, page.now).await)?;
    let interruptions = unless_away(page.record().interruptions().await)?;
    page.render(move |page| {
        let operand = workload.operand.as_ref().ok_or_else(|| page.missing(&format!("operand {key}")))?;
        let mut stages = by_name(&operand.nodes, |stage| &stage.node);
        // Rows that moved with every step would be hard to follow, so only a list too long for one page is reordered.
        if stages.len() > 20 {
            stages.sort_by_key(|node| (node.stage != Stage::Failed, node.stage == Stage::Done));
        }
        let (stages, pager) = page.paged("page", stages, 20);
        let installs = installs(&life.phases, page.now);
        let (timeline, other_range) = draw(page, &life, &stages, installs.last(), &interruptions).unzip();
        let told = |install: &Install| {
            (interruptions.bounds(install.began).describe(exact), install.describe(page.now, &interruptions))
        };
        let class = |exists: Option<bool>| match exists {
            Some(true) => Badge::new("ok", "present"),
            Some(false) => Badge::new("warning", "missing"),
            None => Badge::new("idle", "not checked"),
        };
        let node = |node: &NodeStage| {
            let times =
                installs::on_node(life.stages.get(&node.node).map_or(&[], Vec::as_slice), page.now, &interruptions);
            (page.item("/nodes", &node.node), node.stage.into(), times, clip(&node.why, 300))
        };
        Ok(OperandPage {
            page,
            key: &key,
            row: OperandRow::new(page, &key, operand),
            phase_bounds: life
                .phases
                .last()
                .map(|span| interruptions.bounds(span.since))
                .filter(|began| began.earliest != Some(began.latest))
                .map(|began| began.describe(exact)),
            placement: page.subject(&key).href,
            stats: stats(operand),
            notes: Few::of(&operand.notes, 10).map(|note| clip(note, 600)),
            findings,
            timeline,
            other_range: other_range.flatten(),
            nodes: stages.into_iter().map(node).collect(),
            pager,
            installs: Few::of(installs.iter().rev(), 4).map(told),
            runtime_classes: Few::of(&operand.runtime_classes, 30).map(|(name, is)| (clip(name, 253), class(*is))),
            reported: Few::of(&operand.reported, 20).map(|(field, value)| (clip(field, 200), clip(value, 400))),
            history,
            all_findings: page.link("/findings", &[("subject", &subject)]),
            all_history: page.link("/history", &[("subject", &subject)]),
        }
        .render()?)
    })
    .await
}

fn stats(operand: &Operand) -> Stats {
    let (done, failed, waiting) =
        (operand.count(Stage::Done), operand.count(Stage::Failed), operand.count(Stage::Waiting));
    Stats(vec![
        Stat::new("Targeted nodes", operand.nodes.len()),
        Stat::new("Waiting", waiting),
        Stat::new("Under way", operand.nodes.len() - done - failed - waiting),
        Stat::new("Done", done),
        Stat::new("Failed", failed).toned_if(failed > 0, "error"),
    ])
}

/// The whole record, or the latest install where that would be a sliver of it; and the link to the other range.
fn draw(
    page: &Page,
    life: &store::Timeline,
    nodes: &[&NodeStage],
    latest: Option<&Install>,
    interruptions: &Interruptions,
) -> Option<(Timeline, Option<Link>)> {
    fn stretches<T: Copy>(spans: &[Span<T>], name: fn(T) -> &'static str) -> Vec<Stretch> {
        spans.iter().map(|span| Stretch { name: name(span.value), since: span.since, until: span.until }).collect()
    }
    let first = life.phases.first()?.since;
    let whole = page.now.duration_since(first);
    let zoomed = latest.filter(|install| match page.params.get("range") {
        Some(range) => range == "install",
        None => whole.as_hours() > 0 && install.length(page.now) < whole / 20,
    });
    let (from, to): (Timestamp, Timestamp) = zoomed.map_or((first, page.now), |install| {
        let margin = install.length(page.now) / 8;
        let end = install.ended.and_then(|ended| ended.checked_add(margin).ok());
        (install.began.checked_sub(margin).unwrap_or(first).max(first), end.unwrap_or(page.now).min(page.now))
    });
    let phases = Lane { label: Link::new(String::new(), "Phase"), stretches: stretches(&life.phases, Phase::as_str) };
    let lanes = nodes.iter().map(|node| Lane {
        label: page.item("/nodes", &node.node),
        stretches: stretches(life.stages.get(&node.node).map_or(&[], |spans| spans), Stage::as_str),
    });
    let mut lanes: Vec<Lane> = [phases].into_iter().chain(lanes).collect();
    lanes.iter_mut().for_each(|lane| lane.stretches.retain(|stretch| stretch.since <= to));
    // A lane that has changed very often moves the start up, which bounds the page.
    let crowded = lanes.iter().filter_map(|lane| lane.stretches.iter().nth_back(MAX_STRETCHES)?.until).max();
    let other = latest.filter(|install| install.began > first || install.ended.is_some()).map(|_| match zoomed {
        Some(_) => Link::new(page.with(&[("range", "all")]), "Show the whole record"),
        None => Link::new(page.with(&[("range", "install")]), "Zoom to the latest install"),
    });
    Some((
        Timeline::new(
            lanes,
            &interruptions.of_placement(first, to),
            interruptions,
            crowded.map_or(from, |start| start.max(from)),
            to,
        ),
        other,
    ))
}

pub fn filters(page: &Page) -> Filters {
    let phases = page.choice("phase", "Phase", Phase::ALL.iter().map(|phase| phase.as_str()));
    page.filters(vec![page.text_field("q", "Search", "Name"), phases])
}
