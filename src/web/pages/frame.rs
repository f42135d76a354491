//! What surrounds every page: navigation, the time picker, and all that the reader must know about how far to trust it.

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::SignedDuration;

use super::Page;
use super::fleet::Switcher;
use super::page::url;
use super::parts::{Badge, Hidden, Link, Time, clip, exact, local_form};
use super::route::Route;
use crate::engine::model::{Kind, Severity, words};
use crate::store::Coverage;

pub struct Frame {
    pub sections: Vec<Section>,
    pub switcher: Option<Switcher>,
    pub server: String,
    pub freshness: Badge,
    pub last_contact: Option<Time>,
    /// Whether the script keeps the page up to date.
    pub is_live: bool,
    /// The moment shown, when it is not the present.
    pub past: Option<String>,
    pub present: String,
    pub picked: String,
    pub picker_keeps: Hidden,
    pub shortcuts: Vec<Link>,
    pub alerts: Vec<Alert>,
}

pub struct Section {
    pub href: String,
    pub name: &'static str,
    pub icon: &'static str,
    pub is_current: bool,
    pub errors: usize,
}

pub struct Alert {
    pub tone: &'static str,
    pub text: String,
    pub details: Vec<String>,
    pub link: Option<Link>,
}

/// Templates of their own, since the layout is compiled again into every page.
#[derive(Template)]
#[template(path = "parts/sidebar.html")]
pub struct Sidebar<'a> {
    page: &'a Page,
    frame: &'a Frame,
}

#[derive(Template)]
#[template(path = "parts/top.html")]
pub struct Top<'a> {
    page: &'a Page,
    frame: &'a Frame,
    /// What the search box holds.
    query: &'a str,
}

impl HtmlSafe for Sidebar<'_> {}
impl HtmlSafe for Top<'_> {}

impl Frame {
    pub fn sidebar<'a>(&'a self, page: &'a Page) -> Sidebar<'a> {
        Sidebar { page, frame: self }
    }

    pub fn top<'a>(&'a self, page: &'a Page) -> Top<'a> {
        Top { page, frame: self, query: page.params.get("q").filter(|_| page.path == "/search").unwrap_or_default() }
    }
}

impl Page {
    pub fn frame(&self) -> Frame {
        let (current, _) = self.section_and_name();
        let errors = self.view.totals().findings.partition_point(|finding| finding.severity == Severity::Error);
        let section = |route: &Route| {
            Some(Section {
                href: if route.has_past { self.link(route.path, &[]) } else { self.url(route.path, []) },
                name: route.title,
                icon: route.icon?,
                is_current: route.path == current,
                errors: if route.path == "/findings" { errors } else { 0 },
            })
        };
        let shortcut = |(name, minutes): (&str, i64)| {
            let at = self.now.checked_sub(SignedDuration::from_mins(minutes)).ok()?;
            Some(Link::new(self.with(&[("at", &format!("{at:.0}")), ("cursor", "")]), name))
        };
        let is_frozen = self.has_synced() && !self.routes.current.is_live;
        let has_contact = self.at.is_none() && !self.status.from_files && !self.status.sample;
        Frame {
            sections: self.routes.all.iter().filter(|route| self.may_open(route.path)).filter_map(section).collect(),
            switcher: self.fleet.is_named().then(|| Switcher::on(self)),
            server: clip(&self.status.server, 120),
            freshness: self.freshness(is_frozen),
            last_contact: self.status.last_contact.filter(|_| has_contact).map(|time| self.time(time)),
            is_live: self.at.is_none() && !is_frozen && !self.is_still(),
            past: self.at.map(exact),
            present: self.with(&[("at", ""), ("cursor", "")]),
            picked: self.at.map(local_form).unwrap_or_default(),
            picker_keeps: self.keeping(|name| name != "at" && name != "cursor"),
            shortcuts: [("−15m", 15), ("−1h", 60), ("−6h", 360), ("−1d", 1440), ("−3d", 4320)]
                .into_iter()
                .filter_map(shortcut)
                .collect(),
            alerts: self.alerts(),
        }
    }

    /// Whether what is shown is older than the moment that was asked for.
    pub fn is_stale(&self) -> bool {
        match self.coverage {
            Coverage::InGap(_) => true,
            Coverage::Recorded if self.at.is_some() => false,
            _ => !self.status.is_current(),
        }
    }

    /// Whether nothing is known of the moment, so that an empty page proves nothing.
    pub fn is_unrecorded(&self) -> bool {
        matches!(self.coverage, Coverage::BeforeRecord(_) | Coverage::Pruned(_))
    }

    /// Whether it shows a copy of a record, which nothing writes to.
    fn is_still(&self) -> bool {
        self.status.is_copy && self.status.collector.is_none()
    }

    /// On a page that needs the live cluster, when only its record is here.
    fn lack_of_cluster(&self) -> Option<Alert> {
        let what = self.routes.current.needs_live.filter(|_| self.status.is_copy && self.at.is_none())?;
        let text = format!("Only the record is here, and {what} needs the live cluster.");
        let collector = self.status.collector.as_ref().filter(|root| root.starts_with("http"));
        let there =
            |root| Link::new(url(&format!("{root}{}", self.path), self.params.pairs()), "Open this at its collector");
        Some(Alert { tone: "info", text, details: Vec::new(), link: collector.map(there) })
    }

    fn freshness(&self, is_frozen: bool) -> Badge {
        match () {
            _ if self.at.is_some() => Badge::new("idle", "Past"),
            _ if self.is_still() => Badge::new("idle", "Copy"),
            _ if !self.has_synced() => Badge::new("busy", "Syncing"),
            _ if self.is_stale() => Badge::new("error", "Stale"),
            _ if self.status.from_files => Badge::new("idle", "Saved files"),
            _ if is_frozen => Badge::new("idle", "As loaded"),
            _ => Badge::new("ok", "Live"),
        }
    }

    fn alerts(&self) -> Vec<Alert> {
        let status = &self.status;
        let alert = |tone, text: String| Alert { tone, text: clip(&text, 800), details: Vec::new(), link: None };
        let cause = status.disconnect_cause.as_deref();
        let stale = match (self.has_synced(), status.last_contact) {
            (false, _) => cause.map(|cause| format!("Bayplan cannot see the cluster: {cause}")),
            _ if self.is_still() => None,
            _ if status.connected && status.ready => {
                status.lag(jiff::Timestamp::now()).map(|lag| format!("Stale: {lag}"))
            }
            (true, contact) => {
                let age = contact.map(|time| words::duration(jiff::Timestamp::now().duration_since(time)));
                let age = age.map_or_else(|| "when it was last seen".to_owned(), |age| format!("{age} ago"));
                let why = cause.unwrap_or("Bayplan is reading it again");
                Some(format!("Stale: the latest view is of the cluster as it was {age}. {why}"))
            }
        };
        let copy = status.last_contact.filter(|_| self.is_still()).map(exact);
        let copy = copy.map(|end| format!("This is a copy of the record, which ends at {end}. No cluster is watched."));
        let broken = self.record().seal().found_broken.map(exact);
        let broken = broken.map(|time| format!("The record's seal was found broken at {time}; run bayplan verify."));
        let audit = status.audit.trouble.as_ref().map(|why| format!("Audit events may be missing: {why}"));
        let mut unread: Vec<_> = self.view.cluster_wide.not_checked.iter().collect();
        // Only a few are named outright, and the table of kinds has those that matter most first.
        unread.sort_by_key(|unread| Kind::of(&unread.kind).map_or(usize::MAX, |kind| kind as usize));
        let kinds = words::some(unread.iter().map(|unread| &unread.kind));
        let not_checked = (!unread.is_empty()).then(|| Alert {
            details: unread.iter().take(50).map(|it| clip(&format!("{}: {}", it.kind, it.reason), 300)).collect(),
            ..alert("warning", format!("Not checked: {kinds}. Faults that involve these do not show here."))
        });
        let unrecorded = status.write_failure.as_ref().map(|why| format!("History is not being recorded: {why}"));
        let settings = (status.settings_error.as_ref())
            .map(|why| format!("The settings file was not reloaded, so the last good settings are in force: {why}"));
        [
            self.coverage.warning().map(|text| alert("warning", text)),
            stale.map(|text| alert("error", text)),
            copy.map(|text| alert("info", text)),
            broken.map(|text| alert("error", text)),
            audit.map(|text| alert("warning", text)),
            self.record().retention_warning().map(|text| alert("warning", text)),
            unrecorded.map(|text| alert("error", text)),
            settings.map(|text| alert("warning", text)),
            not_checked,
            self.lack_of_cluster(),
        ]
        .into_iter()
        .flatten()
        .chain(
            status
                .receivers
                .iter()
                .flat_map(|receiver| receiver.warnings(jiff::Timestamp::now()))
                .map(|text| alert("warning", text)),
        )
        .collect()
    }
}
