//! The history, comparison and report pages, and the times on the policy and operand pages.

use jiff::{SignedDuration, Timestamp};
use scraper::Selector;
use serde_json::{Value, json};

use super::owners::{serve_without, web_on_w2};
use super::{WEB, cluster, nth, serve, types, w1};
use crate::support::objects::{self, merged};
use crate::support::{Bayplan, Server, eventually, eventually_eq, text};

const POLICY: &str = "policies: [{name: fast, namespaces: [shop], nodeSelector: {nodepool: fast}}]";

fn texts(server: &Server, path: &str, selector: &str) -> Vec<String> {
    let words =
        |element: scraper::ElementRef| element.text().flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    server.html(path).select(&Selector::parse(selector).unwrap()).map(words).collect()
}

#[track_caller]
fn assert_says(server: &Server, path: &str, selector: &str, part: &str) {
    let found = texts(server, path, selector);
    assert!(found.iter().any(|text| text.contains(part)), "{path} lacks {part:?}: {found:#?}");
}

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

fn clock(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn wait_for_another_second() {
    let started = Timestamp::now().as_second();
    eventually("the next second", || (Timestamp::now().as_second() > started).then_some(()));
}

#[test]
fn a_breach_and_an_install_that_began_in_a_gap_have_bounds() {
    let (user, (api, _)) = (Bayplan::new(), web_on_w2(json!({})));
    let w2 = |labels| api.put(&objects::node("w2", labels));
    w2(json!({"nodepool": "fast", "kata": "yes"}));
    api.put(&objects::cc_runtime("kata", json!({"kata": "yes"})));
    let settings = ["--config", &user.write("settings.yaml", POLICY)];
    let server = serve(&user, &api, &settings);
    wait_for_another_second();
    server.stop();
    w2(json!({"nodepool": "slow", "kata": "yes", "katacontainers.io/kata-runtime": "true"}));
    wait_for_another_second();

    let server = serve(&user, &api, &settings);
    let gap = &nth(&server, "watch-gap", 0)["gap"];
    let bounds = format!("between {} and {}", clock(time(&gap["since"])), clock(time(&gap["until"])));
    assert_says(&server, "/policies/fast", "#breaches tbody tr", &bounds);
    assert_says(&server, "/policies/fast", "#breaches td.number", "between ");
    assert_says(&server, "/history/report", "tbody tr", &format!("{WEB} outside {bounds}"));
    assert_says(&server, "/history/report", "tbody tr", &format!("CcRuntime/kata w2 done {bounds}"));
    assert_says(&server, "/operands/CcRuntime/kata", "#stages [data-label=Finished]", &bounds);
    assert_says(&server, "/operands/CcRuntime/kata", "#timeline rect.done title", &bounds);
}

#[test]
fn the_report_names_its_cluster_its_date_a_stalled_operand_and_what_it_could_not_read() {
    let (user, api) = (Bayplan::new(), cluster());
    api.put(&objects::cc_runtime("kata", json!({"matches": "nothing"})));
    let flags = ["--cluster-name", "prod-eu", "--config", &user.write("settings.yaml", POLICY)];
    let server = serve_without(&user, &api, &["pods", "deployments"], &flags);
    api.script(|_| None);
    eventually_eq("the rights to return", 0, || server.not_checked().len());

    let report = texts(&server, "/history/report", "main").concat();
    for part in ["Cluster prod-eu", "Generated 20", "CcRuntime/kata stalled", "could not read Deployment and Pod"] {
        assert!(report.contains(part), "{part}: {report}");
    }
    assert!(!report.contains("No breach is recorded"), "{report}");
    assert_says(&server, "/history/report", "section:has(h2) tbody td.main", "Bayplan could not read");
    assert_says(&server, "/policies/fast", "#breaches", "A breach may have gone unseen");
    assert_says(&server, "/history", "#coverage .lane .gap title", "could not read Deployment and Pod");
}

#[test]
fn the_coverage_bar_has_every_gap() {
    let (user, api) = (Bayplan::new(), cluster());
    (0..7).for_each(|_| serve(&user, &api, &[]).stop());
    let server = serve(&user, &api, &[]);
    nth(&server, "watch-gap", 6);
    assert_eq!(texts(&server, "/history", "#coverage .lane rect.gap").len(), 7);
}

#[test]
fn a_comparison_dates_each_row_counts_pods_and_links_to_what_is_gone() {
    let (api, [_, _, pod]) = web_on_w2(json!({}));
    let solo = objects::pod("shop", "solo", json!({"nodeName": "w1"}));
    api.put(&solo);
    let server = serve(&Bayplan::new(), &api, &[]);
    let from = Timestamp::now();
    api.remove(&solo);
    let removed = time(&nth(&server, "workload-removed", 0)["time"]);
    wait_for_another_second();
    api.put(&merged(pod, json!({"metadata": {"name": "web-5d8f-b"}})));

    let compare = format!("/api/v1/compare?from={from}");
    eventually_eq("both differences", 2, || server.items(&compare).len());
    let rows = server.items(&compare);
    assert_eq!(rows[0]["summary"], format!("{WEB} went from 1 to 2 scheduled pods; it is on 1 node in pool slow"));
    assert_eq!((time(&rows[0]["between"][0]), time(&rows[1]["time"])), (from, removed));
    let page = format!("/history/compare?from={from}");
    assert_eq!(texts(&server, &page, "#differences li > :first-child"), ["in between".to_owned(), clock(removed)]);
    for link in server.html(&page).select(&Selector::parse("#differences a.subject").unwrap()) {
        server.get(link.attr("href").unwrap()).success();
    }
}

#[test]
fn the_pool_filter_has_entries_from_before_the_first_pod_and_those_of_operands() {
    let api = cluster();
    let server = serve(&Bayplan::new(), &api, &[]);
    api.put(&objects::deployment("shop", "new", json!({"nodeSelector": {"nodepool": "slow"}})));
    api.put(&objects::deployment("shop", "typo", json!({"nodeSelector": {"nodepool": "slow", "disk": "sdd"}})));
    api.put(&objects::cc_runtime("kata", json!({"nodepool": "slow"})));
    nth(&server, "operand-changed", 0);
    nth(&server, "workload-added", 2);
    let subjects = |query: &str| -> Vec<String> {
        let mut subjects: Vec<_> = server
            .items(&format!("/api/v1/history?{query}"))
            .iter()
            .map(|it| text(&it["subject"]).to_owned())
            .collect();
        subjects.sort();
        subjects
    };
    assert_eq!(
        subjects("pool=slow&type=workload-added"),
        ["CcRuntime/kata", "Deployment/shop/new", "Deployment/shop/typo"]
    );
    assert_eq!(subjects("pool=slow&type=operand-changed")[0], "CcRuntime/kata");
    assert_eq!(subjects("pool=fast&type=workload-added,operand-changed"), [""; 0]);
}

#[test]
fn the_subject_filter_takes_kubectls_forms_and_says_when_nothing_has_that_name() {
    let api = cluster();
    let server = serve(&Bayplan::new(), &api, &[]);
    api.remove(&super::web());
    nth(&server, "workload-removed", 0);
    let found = |subject: &str| server.items(&format!("/api/v1/history?subject={subject}"));
    for written in ["deploy/web", "deployments.apps/web", "shop/web", "deployment/shop/web"] {
        assert_eq!(types(&found(written)), ["workload-removed", "first-seen"], "{written}");
    }
    assert_eq!(found("node/w2")[0]["subject"], "Node/w2");
    assert_says(&server, "/history?subject=web", "#entries .badge", "Workload removed");
    assert_says(&server, "/history?subject=sts/web", "main", "The record has no subject sts/web");

    api.put(&objects::deployment("default", "web", json!({})));
    nth(&server, "workload-added", 0);
    let answer = server.json("/api/v1/history?subject=deploy/web");
    assert!(text(&answer["warning"]).contains("could be Deployment/default/web and Deployment/shop/web"), "{answer}");
    assert_eq!((&answer["items"], found("deploy/web&namespace=default").len()), (&json!([]), 1));
}

#[test]
fn to_takes_in_its_own_second_and_a_range_shows_clock_times() {
    let api = cluster();
    let server = serve(&Bayplan::new(), &api, &[]);
    api.put(&w1("hdd"));
    let changed = time(&nth(&server, "node-changed", 0)["time"]);
    let until = |to: Timestamp| server.items(&format!("/api/v1/history?type=node-changed&to={to:.0}")).len();
    assert_eq!([until(changed), until(changed - SignedDuration::from_secs(1))], [1, 0]);
    let page = format!("/history?type=node-changed&from={changed:.0}&to={changed:.0}");
    assert_eq!(texts(&server, &page, "#entries time"), [clock(changed)]);
}
