//! The dashboard in real Chromium.

pub mod chromium;
mod layout;

use serde_json::json;

use crate::support::fake_api::Reply;
use crate::support::{Bayplan, FakeApi, eventually, objects};
use chromium::Browser;

const ENTER: &str = "\u{e007}";

#[test]
#[ignore = "needs Chromium; run scripts/test"]
fn one_click_leads_from_the_front_page_to_the_fix_of_each_incident() {
    let (server, browser) = (Bayplan::new().start(&["demo"]), Browser::start());
    for (subject, cause, fix) in [
        ("CcRuntime/ccruntime-enclave", r#"node.kubernetes.io/worker="""#, r#""node.kubernetes.io/worker":"true""#),
        ("Deployment/kube-system/csi-nfs-controller", r#"control-plane="""#, "Exists"),
        ("Cluster/gitea/gitea-db", "Policy platform", r#""example.com/pool":"platform""#),
        ("Deployment/cert-manager/cert-manager-cainjector", "Policy platform", "Helm release cert-manager"),
        ("DaemonSet/monitoring/node-exporter", "every node", "patch daemonset node-exporter"),
        ("ConfigMap/tekton-pipelines/config-defaults", "default template", "example.com/pool"),
        ("CatalogSource/olm/community-catalog", "windows-2", "kubernetes.io/os"),
        ("StatefulSet/events/kafka", "north-c", "kubectl"),
        ("StatefulSet/search/opensearch", "written by kubectl-label", "disk=ssd --overwrite"),
    ] {
        browser.open(&server.url);
        let link = format!(".subject[href='/workloads/{subject}']");
        let row = browser.text(&format!("#causes .finding:has({link})"));
        assert!(row.contains(cause), "{subject}: {row}");
        browser.click(&format!("#causes {link}"));
        browser.wait_for("h1", subject.rsplit('/').next().unwrap());
        let fixes = browser.text(".fixes");
        assert!(fixes.contains(fix), "{subject}: {fixes}");
    }

    browser.devtools(
        "Browser.grantPermissions",
        &json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
    );
    browser.click("[data-copy]");
    let command = browser.run("return document.querySelector('.fixes pre').textContent");
    eventually("the copy", || (browser.run("return navigator.clipboard.readText()") == command).then_some(()));
    browser.click(".fixes .button");
    browser.wait_for("#closed", "opensearch");
}

#[test]
#[ignore = "needs Chromium; run scripts/test"]
fn a_page_updates_in_place_and_keeps_markup_as_text() {
    let markup = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>";
    let api = FakeApi::start();
    api.put(&objects::node("a", json!({"disk": "hdd"})));
    let metadata = json!({"annotations": {"meta.helm.sh/release-name": markup}});
    let waiting = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": markup}]});
    let pod = objects::pod("default", "web", json!({"nodeSelector": {"disk": "ssd"}}));
    api.put(&objects::merged(pod, json!({"metadata": metadata, "status": waiting})));
    let (server, browser) = (Bayplan::new().start(&["serve", "--kubeconfig", api.kubeconfig()]), Browser::start());
    browser.open(&format!("{}/workloads/Pod/default/web", server.url));
    let assert_markup_is_text = || {
        assert!(browser.text(".title").contains(markup) && browser.text("#scheduler").contains(markup));
        assert_eq!(browser.run("return document.querySelectorAll('main img, main script').length"), 0);
    };
    assert_markup_is_text();

    browser.click(".grid summary");
    browser.click("[name=node]");
    browser.press("half-typed");
    let state = "const field = document.querySelector('[name=node]');
        return [window.isSamePage, document.querySelector('.grid details').open, field.value,
            document.activeElement === field, scrollY > 0, Math.round(field.getBoundingClientRect().top / 50)]";
    browser.run("window.isSamePage = true");
    let before = browser.run(state);
    assert_eq!(
        before.as_array().unwrap()[..5],
        [json!(true), json!(true), json!("half-typed"), json!(true), json!(true)]
    );
    api.put(&objects::node("b", json!({"disk": "hdd"})));
    browser.wait_for(".stats", "0 of 2");
    assert_eq!(browser.run(state), before);
    assert_markup_is_text();
}

#[test]
#[ignore = "needs Chromium; run scripts/test"]
fn the_demo_moves_and_is_searched_and_without_javascript_acknowledges_and_travels_in_time() {
    let (server, browser) = (Bayplan::new().start(&["demo"]), Browser::start());
    browser.open(&format!("{}/operands/CcRuntime/ccruntime-kata", server.url));
    let stages = browser.text("#stages");
    eventually("the install to move on", || (browser.text("#stages") != stages).then_some(()));

    browser.press("/");
    browser.press(&format!("opensearch{ENTER}"));
    browser.wait_for("h1", "opensearch");

    browser.devtools("Emulation.setScriptExecutionDisabled", &json!({"value": true}));
    browser.open(&server.url);
    browser.click(".acknowledgement summary");
    browser.click("[name=note]");
    browser.press(&format!("Ann is on it{ENTER}"));
    browser.wait_for(".acknowledgement .note", "Ann is on it");
    browser.click("[name=withdraw]");
    eventually("it to be taken back", || browser.text(".acknowledgement .note").is_empty().then_some(()));

    browser.open(&format!("{}/labels/disk", server.url));
    assert!(browser.text("#values").contains("nvme"));
    browser.click(".picker summary");
    browser.click(".picker .row a:nth-child(2)");
    browser.wait_for("#past", "You are looking at the past");
    assert!(browser.text("#values").contains("ssd"));

    browser.click(".picker summary");
    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(4);
    browser.run(&format!("document.querySelector('.picker [name=at]').value = '{}'", earlier.strftime("%FT%T")));
    browser.click(".picker button");
    browser.wait_for("#values", "5 nodes");
    browser.click("nav a[href^='/nodes']");
    browser.wait_for("#nodes", "data-3");
    browser.click("#past a");
    eventually("the present", || browser.text("#past").is_empty().then_some(()));
    assert!(!browser.text("#nodes").contains("data-3"));
}

#[test]
#[ignore = "needs Chromium; run scripts/test"]
fn nothing_reads_as_healthy_once_the_cluster_or_bayplan_is_lost() {
    let api = FakeApi::start();
    api.put(&objects::node("a", json!({})));
    let (server, browser) = (Bayplan::new().start(&["serve", "--kubeconfig", api.kubeconfig()]), Browser::start());
    let green = || {
        browser.run(
            "const green = getComputedStyle(document.body).getPropertyValue('--ok');
            return [...document.querySelectorAll('#app *')]
                .filter(e => getComputedStyle(e).getPropertyValue('--tone') === green).length",
        )
    };
    let assert_stale = |place| {
        browser.wait_for(place, "tale");
        let title = browser.run("return document.title").to_string();
        assert!(title.starts_with("\"Stale") && !title.contains("All is well"), "{title}");
        assert!(!browser.text("body").contains("All is well"));
        assert_eq!(green(), 0);
    };

    browser.open(&format!("{}/what-if?node=a&label=disk=ssd", server.url));
    api.script(|_| Some(Reply::Refuse(503)));
    api.end_watches();
    assert_stale("#lost");
    browser.open(&format!("{}/nodes", server.url));
    assert_stale("#alerts");

    api.script(|_| None);
    browser.open(&server.url);
    browser.wait_for("h1", "All is well");
    assert_ne!(green(), 0);
    server.process.signal("STOP");
    assert_stale("#lost");
    assert_eq!(browser.text(".fresh"), "");
    server.process.signal("CONT");
    browser.wait_for("h1", "All is well");
    assert_eq!(
        (browser.run("return document.title"), browser.text("#lost")),
        (json!("All is well · Bayplan"), String::new())
    );

    // A tab in the background shows only its title.
    browser.run("Object.defineProperty(document, 'hidden', {value: true})");
    server.stop();
    assert_stale("#lost");
}
