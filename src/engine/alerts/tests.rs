//! Plans for small views that are put together by hand, on a clock that counts seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::{Account, Ignored};
use crate::engine::history::tests::{node, stranded, view, workload};
use crate::engine::history::{self, Dating, Entry};
use crate::engine::model::{Key, Severity, Unread, words};
use crate::engine::settings::Settings;

const CHAT: &str = "slack: {urlFile: url}, after: 30s";
const PAGER: &str = "alertmanager: {urls: ['http://pager']}, after: 30s";
const NOTHING: [&str; 0] = [];

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn broken(subject: &str, cause: &str, severity: Severity) -> Workload {
    let mut workload = stranded(workload(&format!("Deployment/{subject}"), &[("disk", "ssd")], &[]), at(0));
    (workload.findings[0].cause, workload.findings[0].severity) = (cause.into(), severity);
    workload
}

/// Workloads with one cause, `disk`.
fn hit(count: usize, severity: Severity) -> Vec<Workload> {
    (0..count).map(|number| broken(&format!("shop/w{number}"), "disk", severity)).collect()
}

/// Workloads with a cause each.
fn unrelated(count: usize) -> Vec<Workload> {
    (0..count).map(|number| broken(&format!("shop/w{number}"), &format!("c{number}"), Severity::Error)).collect()
}

fn without_events(workloads: &[Workload]) -> View {
    let mut view = view(&[], workloads);
    view.cluster_wide.not_checked = vec![Unread { kind: "Event".into(), reason: "forbidden".into(), partial: false }];
    view
}

struct Scene {
    settings: Arc<Settings>,
    view: View,
    acknowledgements: Acknowledgements,
    plan: Plan,
}

impl Scene {
    fn before_the_start(receiver: &str) -> Self {
        let settings = Arc::new(Settings::parse(&format!("notify: [{{name: r, {receiver}}}]")).unwrap());
        Self { settings, view: View::default(), acknowledgements: Acknowledgements::new(), plan: Plan::default() }
    }

    fn new(receiver: &str) -> Self {
        let mut scene = Self::before_the_start(receiver);
        scene.see(0, &[]);
        scene
    }

    fn see(&mut self, second: i64, workloads: &[Workload]) -> Vec<String> {
        self.see_view(second, view(&[], workloads))
    }

    fn see_view(&mut self, second: i64, mut view: View) -> Vec<String> {
        view.settings = self.settings.clone();
        let entries = history::entries(&self.view, &view, at(second), Dating::Observed);
        for cause in outlived(&self.acknowledgements, &view, &entries) {
            self.acknowledgements.remove(&cause);
        }
        let before = std::mem::replace(&mut self.view, view);
        self.plan(second, Some(&before), &entries, None)
    }

    fn wait(&mut self, second: i64) -> Vec<String> {
        self.plan(second, None, &[], None)
    }

    fn lose_contact(&mut self, second: i64) -> Vec<String> {
        self.plan(second, None, &[], Some("it does not answer"))
    }

    fn acknowledge(&mut self, second: i64) {
        let given = Acknowledgement::new(&self.view, "disk", Some("ana"), "on it", at(second)).unwrap();
        self.acknowledgements.insert("disk".into(), given);
    }

    /// Each message as one line.
    fn plan(&mut self, second: i64, before: Option<&View>, entries: &[Entry], lost: Option<&str>) -> Vec<String> {
        let step = Step { before: before.unwrap_or(&self.view), view: &self.view, entries };
        let input = PlanInput {
            time: at(second),
            receivers: &self.settings.notify,
            acknowledgements: &self.acknowledgements,
            cluster: Some("uid"),
            disconnected: lost,
            step: lost.is_none().then_some(step),
        };
        self.plan = Plan::new(&self.plan.log, input);
        let line = |(_, message): &(_, Message)| match &message.notices[..] {
            [one] => format!("{:?} {} {} x{}", one.kind, one.cause, one.severity, one.subject_count),
            many => format!("{:?} {} causes", many[0].kind, many.len()),
        };
        self.plan.messages.iter().map(line).collect()
    }

    fn sent(&self) -> &Notice {
        &self.plan.messages[0].1.notices[0]
    }
}

/// A notice as the planner makes it, for the tests of its forms.
pub fn notice() -> Notice {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s");
    scene.see(1, &hit(30, Severity::Error));
    scene.sent().clone()
}

#[test]
fn a_cause_is_sent_once_it_has_lasted_and_once_more_when_it_ends() {
    let mut scene = Scene::new(CHAT);
    assert_eq!(scene.see(10, &hit(1, Severity::Error)), NOTHING);
    assert_eq!(scene.see(20, &hit(30, Severity::Error)), NOTHING);
    assert_eq!(scene.plan.next, Some(at(40)));
    assert_eq!(scene.wait(40), ["Opened disk error x30"]);
    assert_eq!(scene.plan.next, None);
    assert_eq!([scene.see(50, &hit(40, Severity::Error)), scene.wait(500)].concat(), NOTHING);
    assert_eq!(scene.see(600, &hit(1, Severity::Error)), NOTHING);
    assert_eq!(scene.see(601, &[]), ["Resolved disk error x30"]);
    assert_eq!(scene.plan.log.changes_since(&NotificationLog::default()).count(), 0);
}

#[test]
fn what_passes_within_after_is_never_sent_however_old_its_finding() {
    let mut scene = Scene::new(CHAT);
    for start in [100, 140, 180] {
        assert_eq!(scene.see(start, &hit(1, Severity::Error)), NOTHING);
        assert_eq!(scene.see(start + 29, &hit(1, Severity::Info)), NOTHING);
    }
}

#[test]
fn the_change_that_set_it_off_and_the_one_that_ended_it_are_named() {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s");
    let sound = || view(&[node("n", &[("disk", "ssd")])], &[workload("Deployment/shop/w0", &[("disk", "ssd")], &[])]);
    scene.see_view(1, sound());
    scene.see_view(2, view(&[node("n", &[("disk", "hdd")])], &hit(1, Severity::Error)));
    assert_eq!(scene.sent().change.as_deref(), Some(r#"label disk went from "ssd" to "hdd" on n"#));
    scene.see_view(3, sound());
    assert_eq!(scene.sent().change.as_deref(), Some(r#"label disk went from "hdd" to "ssd" on n"#));
}

#[test]
fn a_receiver_hears_only_of_its_namespaces_and_severities() {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s, minSeverity: warning, namespaces: ['shop*']");
    let workloads = [
        broken("shop-eu/a", "disk", Severity::Warning),
        broken("bank/a", "disk", Severity::Error),
        broken("bank/b", "zone", Severity::Error),
        broken("shop/c", "beta", Severity::Info),
    ];
    assert_eq!(scene.see(1, &workloads), ["Opened disk warning x1"]);
    assert_eq!(scene.sent().subjects, ["Deployment/shop-eu/a"]);
}

/// One error with the cause `disk` in each namespace.
fn in_namespaces(namespaces: &[&str]) -> Vec<Workload> {
    namespaces.iter().map(|namespace| broken(&format!("{namespace}/web"), "disk", Severity::Error)).collect()
}

#[test]
fn chat_hears_again_each_time_a_cause_reaches_a_namespace() {
    let mut scene = Scene::new(CHAT);
    assert_eq!([scene.see(1, &in_namespaces(&["dev"])), scene.wait(31)].concat(), ["Opened disk error x1"]);
    assert_eq!([scene.see(40, &in_namespaces(&["dev", "prod"])), scene.wait(69)].concat(), NOTHING);
    assert_eq!(scene.wait(70), ["Opened disk error x2"]);
    assert_eq!(scene.sent().subjects, ["Deployment/prod/web", "Deployment/dev/web"]);
    assert_eq!(scene.sent().new_namespaces, ["prod"]);
    assert_eq!([scene.see(100, &in_namespaces(&["dev"])), scene.wait(200)].concat(), NOTHING);
    assert_eq!([scene.see(300, &in_namespaces(&["dev", "prod"])), scene.wait(330)].concat(), ["Opened disk error x2"]);
    assert_eq!([scene.see(400, &in_namespaces(&["bank"])), scene.wait(430)].concat(), ["Opened disk error x1"]);
    assert_eq!(scene.see(500, &[]), ["Resolved disk error x1"]);
}

#[test]
fn an_error_in_one_namespace_does_not_hide_a_warning_that_becomes_an_error_in_another() {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s, minSeverity: warning");
    scene.see(1, &[broken("dev/web", "disk", Severity::Error), broken("prod/web", "disk", Severity::Warning)]);
    assert_eq!(scene.see(2, &in_namespaces(&["dev", "prod"])), ["Opened disk error x2"]);
    assert_eq!(scene.sent().subjects[0], "Deployment/prod/web");
}

#[test]
fn an_acknowledgement_covers_only_the_namespaces_that_had_the_cause() {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s");
    scene.see(1, &in_namespaces(&["dev", "test"]));
    scene.acknowledge(2);
    assert_eq!(scene.see(3, &in_namespaces(&["dev", "prod"])), ["Opened disk error x2"]);
    let mut returned = in_namespaces(&["dev", "test"]);
    returned[1].findings[0].since = at(4);
    assert_eq!(scene.see(4, &returned), ["Opened disk error x2"]);
}

#[test]
fn acknowledging_one_namespace_quiets_only_that_namespace_until_it_recovers() {
    let mut scene = Scene::new(CHAT);
    scene.see(1, &in_namespaces(&["dev", "prod"]));
    let key = cause_key("disk", Some("dev"));
    scene.acknowledgements.insert(key.clone(), Acknowledgement::new(&scene.view, &key, None, "", at(2)).unwrap());
    assert_eq!(scene.wait(31), ["Opened disk error x2"]);
    assert_eq!((scene.sent().subjects[0].as_str(), &scene.sent().acknowledged), ("Deployment/prod/web", &None));
    scene.see(40, &in_namespaces(&["prod"]));
    assert!(scene.acknowledgements.is_empty());

    let mut scene = Scene::new(CHAT);
    scene.see(1, &in_namespaces(&["dev"]));
    scene.acknowledgements.insert(key.clone(), Acknowledgement::new(&scene.view, &key, None, "", at(2)).unwrap());
    assert_eq!(scene.wait(100), NOTHING);
}

#[test]
fn alertmanager_has_an_alert_for_each_namespace_and_new_labels_replace_it() {
    let mut scene = Scene::new("alertmanager: {urls: ['http://pager']}, after: 0s");
    let alerts = |scene: &Scene| -> Vec<String> {
        let notices = scene.plan.messages.iter().flat_map(|(_, message)| &message.notices);
        notices.map(|notice| format!("{:?} {}", notice.kind, words::all(notice.labels.values()))).collect()
    };
    scene.see(1, &in_namespaces(&["dev", "prod"]));
    assert_eq!(alerts(&scene), ["Opened dev and critical", "Opened prod and critical"]);
    scene.see(2, &in_namespaces(&["dev"]));
    assert_eq!(alerts(&scene), ["Resolved prod and critical"]);
    Arc::make_mut(&mut scene.settings).notify[0].labels.insert("team".into(), "ops".into());
    scene.see(3, &in_namespaces(&["dev"]));
    assert_eq!(alerts(&scene), ["Opened dev, critical and ops", "Resolved dev and critical"]);
}

#[test]
fn a_nodes_finding_is_a_cause_like_any_other() {
    let (mut scene, mut joining) = (Scene::new("slack: {urlFile: url}, after: 0s"), view(&[], &[]));
    let (node, mut findings): (Key, _) = ("Node/w1".parse().unwrap(), hit(1, Severity::Error).remove(0).findings);
    findings[0].subject = node.clone();
    joining.node_findings.insert(node, findings);
    assert_eq!(scene.see_view(1, joining), ["Opened disk error x1"]);
    assert_eq!(scene.sent().subjects, ["Node/w1"]);
}

#[test]
fn an_end_that_is_no_cure_says_so() {
    let mut ignored = hit(1, Severity::Error);
    ignored[0].findings[0].ignored = Some(Ignored { reason: "retired".into(), until: None });
    for (workloads, remains) in [(ignored, "hides it: retired"), (hit(1, Severity::Warning), "as warning.")] {
        let mut scene = Scene::new("slack: {urlFile: url}, after: 0s");
        scene.see(1, &hit(1, Severity::Error));
        assert_eq!(scene.see(2, &workloads), ["Resolved disk error x1"]);
        assert!(scene.sent().remains.as_ref().unwrap().ends_with(remains));
    }
}

#[test]
fn the_first_start_and_a_flood_are_one_summary() {
    let mut scene = Scene::before_the_start(CHAT);
    assert_eq!([scene.see(0, &unrelated(4)), scene.wait(30)].concat(), ["Opened 4 causes"]);
    assert!(scene.plan.messages[0].1.is_initial);
    assert_eq!([scene.see(100, &unrelated(504)), scene.wait(130)].concat(), ["Opened 500 causes"]);
    assert!(!scene.plan.messages[0].1.is_initial);
    assert_eq!(scene.see(200, &unrelated(4)), ["Resolved 500 causes"]);
}

#[test]
fn a_flood_that_trickles_in_is_few_messages_and_loses_no_cause() {
    let (mut scene, all) = (Scene::new(CHAT), unrelated(200));
    let (mut messages, mut causes) = (0, 0);
    for second in 1..=100 {
        messages += scene.see(second, &all[..(5 * second as usize).min(200)]).len();
        causes += scene.plan.messages.iter().map(|(_, message)| message.notices.len()).sum::<usize>();
    }
    assert_eq!((messages, causes, scene.plan.next), (14, 200, None));
}

#[test]
fn a_graver_cause_is_sent_again_and_replaces_its_alert() {
    for (receiver, expected) in [(CHAT, "Opened disk error x1"), (PAGER, "Opened 2 causes")] {
        let mut scene = Scene::new(&format!("{receiver}, minSeverity: warning"));
        assert_eq!([scene.see(1, &hit(1, Severity::Warning)), scene.wait(31)].concat(), ["Opened disk warning x1"]);
        assert_eq!([scene.see(40, &hit(1, Severity::Error)), scene.wait(70)].concat(), [expected]);
        assert!(scene.sent().worsened);
        let mut replaced = scene.plan.messages[0].1.notices.iter().skip(1);
        assert!(replaced.all(|notice| (notice.kind, notice.severity) == (NoticeType::Resolved, Severity::Warning)));
        assert_eq!([scene.see(80, &hit(1, Severity::Warning)), scene.wait(200)].concat(), NOTHING);
    }
}

#[test]
fn an_acknowledged_cause_is_quiet_in_chat_until_it_worsens() {
    for worse in [hit(3, Severity::Warning), hit(2, Severity::Error)] {
        let mut scene = Scene::new(&format!("{CHAT}, minSeverity: warning"));
        scene.see(1, &hit(2, Severity::Warning));
        scene.acknowledge(2);
        assert_eq!([scene.wait(100), scene.see(101, &worse)].concat(), NOTHING);
        assert_eq!(scene.wait(131).len(), 1);
        assert!(scene.sent().worsened && scene.sent().acknowledged.as_deref() == Some("Acknowledged by ana: on it"));
        assert_eq!([scene.see(140, &hit(9, Severity::Warning)), scene.wait(300)].concat(), NOTHING);
    }
}

#[test]
fn a_cause_that_spreads_past_its_acknowledgement_is_sent_again() {
    let mut scene = Scene::new(CHAT);
    assert_eq!([scene.see(1, &hit(1, Severity::Error)), scene.wait(31)].concat(), ["Opened disk error x1"]);
    scene.see(40, &hit(2, Severity::Error));
    scene.acknowledge(41);
    assert_eq!([scene.wait(42), scene.wait(100)].concat(), NOTHING);
    assert_eq!([scene.see(101, &hit(3, Severity::Error)), scene.wait(131)].concat(), ["Opened disk error x3"]);
}

#[test]
fn an_acknowledgement_ends_with_its_cause_and_never_quiets_alertmanager() {
    for (receiver, messages) in [(CHAT, 0), (PAGER, 2)] {
        let mut scene = Scene::new(receiver);
        scene.see(1, &hit(1, Severity::Error));
        scene.acknowledge(2);
        assert_eq!([scene.wait(100), scene.see(101, &[])].concat().len(), messages);
        assert!(scene.acknowledgements.is_empty());
        assert_eq!([scene.see(102, &hit(1, Severity::Error)), scene.wait(132)].concat(), ["Opened disk error x1"]);
    }
}

#[test]
fn only_an_open_cause_takes_an_acknowledgement_with_a_short_note() {
    let view = view(&[], &hit(1, Severity::Info));
    let refusal = |cause, note: &str| Acknowledgement::new(&view, cause, None, note, at(0)).err();
    assert_eq!(refusal("zone", ""), Some(Refusal::NoSuchCause));
    assert_eq!(refusal("disk", &"é".repeat(MAX_NOTE_LENGTH + 1)), Some(Refusal::NoteTooLong));
    assert_eq!(refusal("disk", &"é".repeat(MAX_NOTE_LENGTH)), None);
}

#[test]
fn a_lost_connection_is_sent_and_resolves_nothing() {
    let mut scene = Scene::new(CHAT);
    assert_eq!([scene.see(1, &hit(1, Severity::Error)), scene.wait(31)].concat().len(), 1);
    assert_eq!([scene.lose_contact(40), scene.wait(69)].concat(), NOTHING);
    assert_eq!(
        [scene.lose_contact(70), scene.lose_contact(100), scene.lose_contact(900)].concat(),
        ["Disconnected blind error x0"]
    );
    assert_eq!(scene.see(901, &[]), ["Reconnected blind error x0", "Resolved disk error x1"]);
}

#[test]
fn a_cause_that_can_no_longer_be_checked_has_not_resolved() {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s");
    scene.see(1, &hit(1, Severity::Error));
    scene.acknowledge(2);
    let sound = [workload("Deployment/shop/w0", &[("disk", "ssd")], &[])];
    assert_eq!([scene.see_view(3, without_events(&sound)), scene.wait(100)].concat(), NOTHING);
    assert_eq!(scene.acknowledgements.len(), 1);
    assert_eq!(scene.see(101, &sound), ["Resolved disk error x1"]);
}

#[test]
fn a_kind_that_was_lost_while_the_cause_stayed_does_not_keep_it_open() {
    let mut scene = Scene::new("slack: {urlFile: url}, after: 0s");
    scene.see(1, &hit(1, Severity::Error));
    scene.acknowledge(2);
    assert_eq!(scene.see_view(3, without_events(&hit(1, Severity::Error))), NOTHING);
    let sound = [workload("Deployment/shop/w0", &[("disk", "ssd")], &[])];
    assert_eq!(scene.see_view(4, without_events(&sound)), ["Resolved disk error x1"]);
    assert!(scene.acknowledgements.is_empty());
}

/// `ALERT_SEEDS` sets how many random histories are tried.
#[test]
fn every_lasting_error_is_sent_for_its_namespace_and_every_alert_is_resolved_in_the_end() {
    let seeds = std::env::var("ALERT_SEEDS").map_or(10, |seeds| seeds.parse().unwrap());
    for (seed, receiver) in (0..seeds).flat_map(|seed| [(seed, CHAT), (seed, PAGER)]) {
        let (mut random, mut scene) = (fastrand::Rng::with_seed(seed), Scene::new(receiver));
        // For each cause and namespace that has an error: since when, and whether a notice has named it since.
        let mut errors: BTreeMap<(String, String), (i64, bool)> = BTreeMap::new();
        let mut firing = BTreeSet::new();
        for second in (5..1500).step_by(5) {
            let key = (format!("c{}", random.u8(..4)), format!("n{}", random.u8(..4)));
            if second > 1400 {
                errors.clear();
            } else if random.bool() && errors.remove(&key).is_none() {
                errors.insert(key, (second, false));
            }
            let workload =
                |(cause, namespace): &(String, String)| broken(&format!("{namespace}/{cause}"), cause, Severity::Error);
            scene.see(second, &errors.keys().map(workload).collect::<Vec<_>>());
            for notice in scene.plan.messages.iter().flat_map(|(_, message)| &message.notices) {
                if !notice.is_firing() {
                    assert!(firing.remove(&notice.key()), "seed {seed}: {notice:?} was not firing");
                    continue;
                }
                firing.insert(notice.key());
                for subject in notice.subjects.iter().map(|subject| subject.parse::<Key>().unwrap()) {
                    errors.get_mut(&(notice.cause.to_string(), subject.namespace.to_string())).unwrap().1 = true;
                }
            }
            // `after` is 30 s, and a summary may wait 15 s more.
            let missed = errors.iter().find(|(_, (since, was_sent))| !was_sent && second - since > 45);
            assert_eq!(missed, None, "seed {seed}, {receiver}, at {second}");
        }
        assert_eq!(firing, BTreeSet::new(), "seed {seed}");
    }
}

#[test]
fn nothing_is_resolved_while_the_same_workloads_stay_pending_for_another_cause() {
    let pending = |name, cause| Workload { account: Account::of_record(1), ..broken(name, cause, Severity::Error) };
    let mut scene = Scene::new(CHAT);
    scene.see(10, &[pending("shop/a", "disk")]);
    assert_eq!(scene.wait(40), ["Opened disk error x1"]);
    assert_eq!(scene.see(50, &[pending("shop/a", "zone")]), NOTHING);
    assert_eq!(scene.see(51, &[pending("shop/a", "disk")]), NOTHING);
    assert_eq!(scene.wait(100), NOTHING);
    assert_eq!(scene.see(110, &[pending("shop/a", "zone")]), NOTHING);
    assert_eq!(scene.wait(140), ["Opened zone error x1"]);
    assert_eq!(scene.see(150, &[]), ["Resolved disk error x1", "Resolved zone error x1"]);

    scene.see(200, &[pending("shop/a", "disk"), pending("shop/b", "disk")]);
    scene.wait(230);
    assert_eq!(scene.see(240, &[pending("shop/a", "zone")]), ["Resolved disk error x2"]);
    assert!(scene.sent().remains.as_ref().unwrap().contains("still have Pending pods"));
}
