//! The pages of a fleet, on the sample one.

use super::demo;
use crate::pages::{assert_says, hrefs, texts};

#[test]
fn the_fleet_shows_the_worst_first_and_a_shared_cause_once() {
    let page = demo().html("/fleet");
    assert_eq!(texts(&page, "#clusters tbody a"), ["production", "edge", "staging"]);
    let rows = texts(&page, "#causes li");
    let nfs: Vec<_> = rows.iter().filter(|row| row.contains("csi-nfs-controller")).collect();
    assert!(
        matches!(nfs[..], [row] if row.contains("In production, edge") && row.contains("works in staging")),
        "{nfs:?}"
    );
    assert_says(&page, "#operands tr", "ccruntime-enclave stalled production, edge");
}

#[test]
fn a_workload_is_compared_with_the_same_one_in_other_clusters() {
    let page = demo().html("/clusters/production/workloads/Deployment/kube-system/csi-nfs-controller");
    let rows = texts(&page, "#other-clusters tbody tr");
    assert!(rows[0].contains("production") && rows[0].contains("no node matches"), "{rows:?}");
    assert!(rows[1].contains("staging") && rows[1].contains("3 of") && !rows[1].contains("no node"), "{rows:?}");
}

#[test]
fn search_covers_the_fleet() {
    let server = demo();
    assert_eq!(server.get("/search?q=enclave").header("location"), "/fleet/search?q=enclave");
    assert_eq!(texts(&server.html("/fleet/search?q=enclave"), "#elsewhere .main"), ["edge", "production"]);
    let page = server.html("/clusters/staging/search?q=enclave");
    assert!(hrefs(&page, "#elsewhere a").contains(&"/clusters/edge/workloads/CcRuntime/ccruntime-enclave".to_owned()));
}

#[test]
fn every_page_names_its_cluster_and_no_link_or_form_leaves_it_unawares() {
    let (server, base) = (demo(), "/clusters/production");
    let sections = hrefs(&server.html(&format!("{base}/")), "nav a");
    let details = [
        "/workloads/Deployment/kube-system/csi-nfs-controller",
        "/operands/CcRuntime/ccruntime-kata",
        "/pools/data",
        "/nodes/general-6",
        "/nodes/gone",
        "/labels/disk",
        "/policies/platform",
        "/what-if?pool=data&action=drain",
        "/history/report",
        "/history/compare?pool=data",
        "/findings?severity=error",
        "/search?q=gpu",
        "/help/no-matching-node",
    ];
    for path in sections.into_iter().chain(details.map(|path| format!("{base}{path}"))) {
        let page = scraper::Html::parse_document(&server.get(&path).body);
        assert_eq!(texts(&page, ".switcher summary b"), ["production"], "{path}");
        let selector = scraper::Selector::parse("a:not(.brand), form").unwrap();
        for target in page.select(&selector).filter_map(|it| it.attr("href").or(it.attr("action"))) {
            let is_placed = !target.starts_with('/') || target.starts_with("/clusters/") || target == "/fleet";
            assert!(is_placed, "{path} leads to {target}");
        }
    }
}

#[test]
fn another_cluster_is_said_to_work_only_with_what_differs_there() {
    let lines = texts(&demo().html("/fleet"), "#causes .works");
    assert!(
        lines.iter().any(|line| line.contains("staging") && line.ends_with("3 eligible nodes there, and 0 here.")),
        "{lines:?}"
    );
    for line in &lines {
        assert!(line.contains(", where ") || line.contains(" with the same "), "{line}");
    }
}

#[test]
fn switching_cluster_keeps_the_page_the_filters_and_the_moment() {
    let server = demo();
    let at = format!("at={:.0}", jiff::Timestamp::now()).replace(':', "%3A");
    let nfs = "/workloads/Deployment/kube-system/csi-nfs-controller";
    for (from, to) in [
        (format!("{nfs}?{at}"), format!("{nfs}?{at}")),
        ("/findings?severity=error&page=2".into(), "/findings?severity=error".into()),
        ("/pools/data".into(), "/pools/data".into()),
        ("/history/compare?pool=data".into(), "/history/compare?pool=data".into()),
        // Staging has no such operand.
        (format!("/operands/CcRuntime/ccruntime-enclave?range=all&{at}"), format!("/operands?{at}")),
    ] {
        let links = hrefs(&server.html(&format!("/clusters/production{from}")), ".switcher a");
        let expected = format!("/clusters/staging{to}");
        assert!(links.contains(&expected), "{from}: {links:?}");
        assert_eq!(server.get(&expected).status, 200, "{expected}");
    }
}

#[test]
fn a_download_names_its_cluster() {
    let download = demo().get("/clusters/edge/api/v1/history?format=csv&namespace=none");
    assert_eq!(download.header("content-disposition"), r#"attachment; filename="bayplan-history-edge.csv""#);
}

#[test]
fn an_error_keeps_the_menu_and_what_was_typed() {
    let server = demo();
    for (path, status, field) in [
        ("/history?from=noon&namespace=shop", 400, "namespace"),
        ("/workloads?at=noon&namespace=shop", 400, "namespace"),
        ("/workloads?stat=troubled&q=shop", 400, "q"),
        ("/findings?severity=fatal&namespace=shop", 400, "namespace"),
        ("/nope", 404, ""),
    ] {
        let response = server.get(&format!("/clusters/production{path}"));
        let page = scraper::Html::parse_document(&response.body);
        assert_eq!(response.status, status, "{path}");
        assert!(hrefs(&page, "nav a").contains(&"/clusters/production/findings".to_owned()), "{path}");
        let typed = scraper::Selector::parse(&format!(
            "main form input[name='{field}'], main form [name='{field}'] [selected]"
        ))
        .unwrap();
        let typed = page.select(&typed).map(|it| it.attr("value").map_or_else(|| it.inner_html(), str::to_owned));
        assert_eq!(Vec::from_iter(typed), Vec::from_iter((status == 400).then_some("shop")), "{path}");
    }
    // It is the page's own form, with its labels and its lists of choices.
    let fields = |path: &str| {
        let page = scraper::Html::parse_document(&server.get(&format!("/clusters/production{path}")).body);
        texts(&page, "main form#filters label")
    };
    for path in ["/workloads", "/findings", "/nodes", "/pools", "/history", "/history/compare", "/history/report"] {
        assert!(!fields(path).is_empty() && fields(path) == fields(&format!("{path}?unknown=1")), "{path}");
    }
    assert!(server.get("/clusters/production/history?from=noon").body.contains(r#"name="from" value="noon""#));

    let cause = server.items("/clusters/production/api/v1/findings?severity=error").remove(0)["cause"].clone();
    let (address, note) =
        (format!("/clusters/production/acknowledgements/{}", cause.as_str().unwrap()), "x".repeat(5000));
    let refused = server.send("POST", &address, &[], &format!("note={note}"));
    assert!(
        refused.status == 400 && refused.body.contains("<nav") && refused.body.contains(&format!("value=\"{note}\""))
    );
}
