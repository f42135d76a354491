//! What each form of the report says.

use serde_json::json;

use super::{check, cluster, findings, rendered};
use crate::support::objects::deployment;
use crate::support::{Bayplan, text};

#[test]
fn text_shows_the_source_and_the_template_and_ends_with_the_pools() {
    let manifests = [rendered("typed", "tier: yes"), rendered("web", "tier: web"), rendered("lost", "tier: wbe")];
    let report = check(manifests.concat() + &rendered("any", "kubernetes.io/os: linux"), &[]).expect_code(1).stdout;
    let excerpt = "  --> <stdin>:13:9
   |
11 |         - name: main
12 |       nodeSelector:
13 |         tier: yes
   |         ^^^^^^^^^ Deployment/default/typed
   |
   = note: rendered from shop/templates/typed.yaml
";
    let ending = "Checked 4 objects against 3 nodes: 2 errors.

WORKLOAD                 COULD RUN IN
Deployment/default/web   web (2 of 2 nodes)
Deployment/default/lost  nowhere
Deployment/default/any   data (1 of 1 node), web (2 of 2 nodes)
";
    assert!(
        report.starts_with("breaks: ") && report.contains("chart shop:\nerror[invalid-manifest]: `tier`"),
        "{report}"
    );
    assert!(report.contains(excerpt), "{report}");
    assert!(report.contains("error[no-matching-node]") && report.contains("= help: "), "{report}");
    assert!(report.ends_with(ending), "{report}");
}

#[test]
fn text_cannot_steer_the_terminal_and_quotes_no_secret() {
    let named = deployment("a", "x\u{1b}[2J\u{9b}", json!({"nodeSelector": {"a": "b"}}));
    let secret = "kind: Secret\nmetadata: {name: s}\nstringData:\n  a: hunter2\n hunter3\n";
    let manifests = format!("{}---\n{named}\n---\n{secret}", rendered("a\u{202e}", "\"é\u{9b}\": \"\\e]0;a\\a\""));
    let report = check(manifests, &[]).expect_code(1).stdout;
    assert!(report.chars().all(|c| (c == '\n' || !c.is_control()) && c != '\u{202e}'), "{report:?}");
    assert!(report.contains("3 errors") && report.contains("Secret") && !report.contains("hunter"), "{report}");
}

#[test]
fn json_has_the_location_and_the_pools() {
    let report = check(rendered("lost", "tier: wbe") + &rendered("web", "tier: web"), &["-o", "json"]).json();
    let location = json!({"file": "<stdin>", "line": 13, "column": 9, "template": "shop/templates/lost.yaml"});
    assert_eq!(report["findings"][0]["location"], location);
    let web = ["subject", "eligibleNodeCount", "eligibleByPool"].map(|field| &report["workloads"][1][field]);
    assert_eq!(json!(web), json!(["Deployment/default/web", 2, {"web": 2}]));
}

#[test]
fn each_of_an_operands_sets_of_constraints_has_a_row() {
    let sets = [("activator", "web"), ("webhook", "data")];
    let serving = json!({
        "apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing", "metadata": {"name": "k"},
        "spec": {"workloads": sets.map(|(name, tier)| json!({"name": name, "nodeSelector": {"tier": tier}}))},
    });
    let ending = "KnativeServing/default/k (activator)  web (2 of 2 nodes)
KnativeServing/default/k (webhook)    data (1 of 1 node)
";
    let report = check(serving.to_string(), &[]).success().stdout;
    assert!(report.ends_with(ending), "{report}");
    let second = json!({"name": "webhook", "eligibleNodeCount": 1, "eligibleByPool": {"data": 1}});
    assert_eq!(check(serving.to_string(), &["-o", "json"]).json()["workloads"][0]["parts"][1], second);
}

#[test]
fn ignored_findings_stay_visible_and_do_not_fail() {
    let bayplan = Bayplan::new();
    let settings = |until| {
        bayplan
            .write("settings.yaml", format!("ignore: [{{subject: '*/default/*', reason: retiring, until: {until}}}]"))
    };
    let manifests = rendered("typed", "tier: yes") + &rendered("lost", "tier: wbe");

    let output = check(&manifests, &["--config", &settings("2999-01-01"), "-o", "json"]).success();
    assert!(findings(&output).is_empty());
    assert_eq!(text(&output.json()["ignored"][1]["ignored"]["reason"]), "retiring");
    let report = check(&manifests, &["--config", &settings("2999-01-01")]).success().stdout;
    assert!(
        report.contains("ignored[no-matching-node]: Deployment/default/lost: retiring (until 2999-01-01)"),
        "{report}"
    );
    assert_eq!(findings(&check(&manifests, &["--config", &settings("2020-01-01"), "-o", "json"])).len(), 2);
}

#[test]
fn a_policy_that_can_have_no_effect_is_noted() {
    let bayplan = Bayplan::new();
    let settings =
        bayplan.write("settings.yaml", "policies: [{name: shop-rule, namespaces: [shop], nodeSelector: {tier: web}}]");
    let is_noted = |report: String| report.lines().any(|line| line.starts_with("note:") && line.contains("shop-rule"));
    assert!(is_noted(bayplan.run(&["check", "--from", &cluster(&bayplan), "--config", &settings]).stdout));
    assert!(!is_noted(check(rendered("web", "tier: web"), &["--config", &settings, "-n", "shop"]).success().stdout));
}
