//! The dashboard's HTML, as a browser without JavaScript gets it.

mod capacity;
mod large;
mod lists;
mod overview;
mod pools;
mod trust;
mod workload;

use std::collections::{BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use scraper::{Html, Selector};
use serde_json::{Value, json};

use crate::support::{Bayplan, Server, objects};

/// The text of each element that a CSS selector finds, with single spaces.
pub fn texts(page: &Html, selector: &str) -> Vec<String> {
    let text = |element: scraper::ElementRef| {
        element.text().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    page.select(&Selector::parse(selector).unwrap()).map(text).collect()
}

pub fn hrefs(page: &Html, selector: &str) -> Vec<String> {
    page.select(&Selector::parse(selector).unwrap()).filter_map(|link| link.attr("href")).map(str::to_owned).collect()
}

#[track_caller]
pub fn assert_says(page: &Html, selector: &str, phrase: &str) {
    let found = texts(page, selector);
    assert!(found.iter().any(|text| text.contains(phrase)), "no {selector} says {phrase:?}: {found:#?}");
}

fn hours_ago(hours: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(hours))
}

/// A pod that a controller of this kind and name has made.
fn pod_of(kind: &str, owner: &str, name: &str, spec: Value) -> Value {
    let reference = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true});
    let metadata = json!({"ownerReferences": [reference], "labels": {"app": owner}});
    objects::merged(objects::pod("shop", name, spec), json!({"metadata": metadata}))
}

/// Where the navigation leads, so that a new page is tested with the others.
pub fn sections(server: &Server) -> Vec<String> {
    hrefs(&server.html("/"), "nav a")
}

fn serve(objects: &[Value], settings: &str) -> Server {
    let user = Bayplan::new();
    let (cluster, settings) =
        (user.write("cluster.json", objects::list(objects)), user.write("settings.yaml", settings));
    user.start(&["serve", "--from", &cluster, "--config", &settings])
}

/// Follows links from `start`, one for each kind of address, and gives each page to `check`. Returns the kinds.
fn crawl(server: &Server, start: &str, check: impl Fn(&str, &str)) -> BTreeSet<String> {
    let kind = |href: &str| {
        let (path, query) = href.split_once('?').unwrap_or((href, ""));
        let mut names: Vec<&str> = query.split('&').filter_map(|pair| pair.split('=').next()).collect();
        names.sort_unstable();
        names.dedup();
        let detail = if path.matches('/').count() > 1 && path != "/history/compare" { "/*" } else { "" };
        let section = if detail.is_empty() { path } else { &path[..=path[1..].find('/').unwrap()] };
        // Every mix of filters, order and time would be thousands of pages.
        (names.len() < 2 || section == "/what-if").then(|| format!("{section}{detail}?{}", names.join("&")))
    };
    let (mut seen, mut queue) = (BTreeSet::new(), VecDeque::from([start.to_owned()]));
    while let Some(path) = queue.pop_front() {
        let response = server.get(&path);
        let is_before_it_existed = response.status == 404 && path.contains("at=");
        assert!(response.status == 200 || is_before_it_existed, "{path} answers {}", response.status);
        check(&path, &response.body);
        let links = hrefs(&Html::parse_document(&response.body), "a[href^='/']:not([href*='format='])");
        queue.extend(links.into_iter().filter(|href| kind(href).is_some_and(|kind| seen.insert(kind))));
    }
    seen
}

#[test]
fn every_kind_of_link_in_the_demo_leads_to_a_page_that_needs_no_inline_code() {
    let server = Bayplan::new().start(&["demo"]);
    let kinds = crawl(&server, "/", |path, body| {
        let page = Html::parse_document(body);
        assert_eq!(texts(&page, "h1").len(), 1, "{path}");
        assert_says(&page, ".cluster", "Sample data");
        let forbidden = "[style], style, script:not([src^='/static/']), [onclick], [src^=http], link[href^=http]";
        assert!(texts(&page, forbidden).is_empty(), "{path}");
    });
    for section in ["workloads", "operands", "pools", "nodes", "labels", "policies", "help"] {
        assert!(kinds.contains(&format!("/{section}/*?")), "no link leads under /{section}: {kinds:#?}");
    }
}

#[test]
fn empty_true_and_absent_each_look_different() {
    let key = "node.kubernetes.io/worker";
    let server = serve(
        &[
            objects::node("near", json!({key: "true"})),
            objects::node("bare", json!({})),
            objects::deployment("shop", "web", json!({"nodeSelector": {key: ""}})),
        ],
        "",
    );
    let page = server.html("/workloads/Deployment/shop/web?node=bare");
    assert_eq!(texts(&page, ".fatal .wanted .value.blank"), ["\"\" empty"]);
    assert_eq!(texts(&page, ".fatal .present .value:not(.blank):not(.absent)"), ["\"true\""]);
    assert_eq!(texts(&page, ".fatal .present .value.absent"), ["absent"]);
    assert_eq!(texts(&page, ".grid td.differs .value"), ["\"true\"", "absent"]);
    assert_says(&page, ".grid tbody tr:first-child", "closest");
    assert_says(&page, "#asked", &format!("has no {key}"));
    assert_says(&server.html("/pools"), "#nowhere", "shop/web");
}

#[test]
fn findings_with_one_cause_are_one_row_and_ignored_ones_stay_in_sight() {
    let lost = |name| objects::deployment("shop", name, json!({"nodeSelector": {"disk": "ssd"}}));
    let ignore = "ignore: [{subject: Deployment/shop/old, reason: being retired}]";
    let server = serve(&[objects::node("a", json!({"disk": "hdd"})), lost("web"), lost("api"), lost("old")], ignore);
    let overview = server.html("/");
    assert_eq!(texts(&overview, "#causes .finding").len(), 1);
    assert_eq!(texts(&overview, "#causes .subject b"), ["api", "web"]);
    assert_says(&overview, "#causes .meta", "First seen");
    assert_says(&server.html("/findings"), "#ignored .finding", "being retired");
    assert_eq!(texts(&server.html("/findings?q=WEB&severity=error"), "#open .subject b"), ["web"]);
    assert_says(&server.html("/findings?severity=info"), ".empty", "Nothing matches");
    assert_says(&server.html(&hrefs(&overview, "#causes .meta a")[0]), "h1", "no-matching-node");
}

#[test]
fn filters_order_and_paging_live_in_the_url() {
    let mut cluster: Vec<Value> = (0..60).map(|n| objects::node(&format!("n{n:02}"), json!({"disk": "ssd"}))).collect();
    cluster.push(objects::node("odd", json!({"disk": ""})));
    let server = serve(&cluster, "");
    let names = |page: &Html| texts(page, "#nodes tbody td:nth-child(2)");
    let first = server.html("/nodes?sort=-name&label=disk%3Dssd");
    assert_eq!((names(&first).len(), names(&first)[0].as_str()), (50, "n59"));
    let second = server.html(&hrefs(&first, "[rel=next]")[0]);
    assert_eq!(names(&second), (0..10).rev().map(|n| format!("n{n:02}")).collect::<Vec<_>>());
    assert_eq!(names(&server.html("/nodes?page=18446744073709551615")).len(), 11);
    assert_eq!(names(&server.html("/nodes?state=unlike-its-pool")), ["odd"]);
    let listed = server.items("/api/v1/nodes?state=unlike-its-pool");
    assert_eq!(listed.iter().map(|node| &node["name"]).collect::<Vec<_>>(), ["odd"]);
    assert_eq!(["/nodes?state=odd", "/api/v1/nodes?state=odd"].map(|path| server.get(path).status), [400, 400]);
    assert_eq!(texts(&server.html("/pools?by=disk"), "#pools h2"), ["disk=\"\"", "disk=\"ssd\""]);
    assert_eq!(hrefs(&server.html("/search?q=ODD"), "#others td a"), ["/nodes/odd", "/labels/kubernetes.io/hostname"]);
}

#[test]
fn the_demo_answers_the_platform_team() {
    let server = Bayplan::new().start(&["demo"]);
    for name in ["general", "data", "platform"] {
        let listed = &texts(&server.html(&format!("/pools/{name}")), "#may-enter header small")[0];
        assert_says(&server.html(&format!("/pools?q={name}")), "#pools", &format!("· {listed} more may enter"));
    }
    let pool = server.html("/pools/platform");
    assert_says(&pool, "#running tr", "operator-webhooknot pinned");
    assert_says(&pool, "#running tr", "image-builderpinned");
    assert_says(&pool, "#may-enter", "accounts/mailer");
    assert!(!texts(&server.html("/pools"), "#nowhere")[0].contains("Prometheus"), "its pods are its StatefulSet's");
    assert_says(&server.html("/policies"), "tr", "cert-manager-cainjectorgeneral");
    assert_says(&server.html("/policies/platform?verdict=intruder"), "#workloads", "Argo CD application shop");
    assert_eq!(texts(&server.html("/labels/disk"), "#workloads .subject b"), ["opensearch", "redis"]);
    assert_says(&server.html("/workloads?state=could-not-restart"), "#workloads", "shop/redis");
    assert_says(&server.html("/what-if?pool=gpu&action=remove"), "#stranded", "ml/recommender");
    let repair = server.html("/what-if?pool=data&label=disk%3Dssd");
    assert_says(&repair, "#closed", "search/opensearch");
}

#[test]
fn a_pod_that_its_own_volume_holds_back_gives_the_evidence() {
    let server = Bayplan::new().start(&["demo"]);
    let page = server.html("/workloads/StatefulSet/events/kafka");
    assert_says(&page, ".fatal", "kafka-disk-2");
    assert!(texts(&server.html(&hrefs(&page, "#stuck a:not(.subject)")[0]), ".fatal").is_empty());
}

#[test]
fn the_demo_answers_the_auditor() {
    let server = Bayplan::new().start(&["demo"]);
    let then = server.html(&format!("/pools/general?at={}", hours_ago(160)));
    assert_says(&then, "#past", "You are looking at the past");
    assert_says(&then, "#running", "argocd/argocd-server");
    assert!(
        hrefs(&then, "main .subject, nav a:not([href='/what-if'], [href='/resilience'])")
            .iter()
            .all(|href| href.contains("at="))
    );
    assert!(!texts(&server.html("/pools/general"), "#running")[0].contains("argocd"));
    assert_says(&server.html(&format!("/pools/platform?at={}", hours_ago(160))), "#may-enter", "argocd/argocd-server");
    assert_says(&server.html("/policies/gpu-for-ml"), "#breaches tbody tr", "UTC9h");
    assert_says(&server.html(&format!("/?at={}", hours_ago(82))), "#alerts", "in a gap");
    assert_says(&server.html(&format!("/?at={}", hours_ago(999))), "h1", "Nothing is known");

    let history = server.html("/history?subject=Node%2Fdata-3");
    assert!(!texts(&history, ".entries .gap").is_empty() && !texts(&history, "#coverage .lane .gap").is_empty());
    assert_eq!(server.get("/nodes/data-3").status, 404);
    assert_says(&server.html(&hrefs(&history, ".entries .subject")[0]), "h1", "data-3");
    let export = server.get(&hrefs(&history, "a[href*='format=']")[0]).success();
    assert!(export.body.contains("Node/data-3") && !export.body.contains("Node/data-1"), "{}", export.body);
    let compared = server.html(&format!("/history/compare?from={}&type=node-changed&pool=data", hours_ago(1)));
    assert_says(&compared, "#differences li", r#"from "ssd" to "nvme""#);
}

#[test]
fn an_operand_shows_each_node_along_time_and_how_long_it_has_taken() {
    let server = Bayplan::new().start(&["demo"]);
    let page = server.html("/operands/CcRuntime/ccruntime-kata");
    assert_eq!(texts(&page, "#timeline .lane").len(), 1 + 6);
    assert_says(&page, "#timeline rect.pre-install title", "pre-install for 12s");
    assert_eq!(texts(&page, "#runtime-classes code"), ["kata-qemu", "kata-qemu-snp"]);
    assert!(!texts(&page, "#installs li").is_empty());
    assert_says(&server.html("/operands?phase=stalled"), "#operands", "ccruntime-enclave");
}

#[test]
fn bad_addresses_name_the_cause() {
    let server = serve(&[objects::node("a", json!({}))], "");
    for (path, status, phrase) in [
        ("/workloads/Deployment/shop/gone", 404, "See its history"),
        ("/workloads/%FF", 404, "There is no workload"),
        ("/pools/none", 404, "There is no pool none"),
        ("/help/none", 404, "not a finding code"),
        ("/nowhere", 404, "overview"),
        ("/?at=yesterday", 400, "is not a time"),
        ("/findings?severity=dire", 400, "is not one of info, warning, error"),
        ("/what-if?label=disk", 400, "write key=value"),
        ("/what-if?node=b&action=cordon", 400, "no node named"),
    ] {
        let response = server.get(path);
        assert_eq!(response.status, status, "{path}");
        assert_says(&Html::parse_document(&response.body), "main", phrase);
    }
    for at in ["0001-01-01T00:00:00Z", "9999-12-01T00:00:00Z"] {
        for path in ["/", "/pools", "/history", "/history/compare", "/policies", "/what-if"] {
            server.get(&format!("{path}?at={at}")).success();
        }
    }
}
