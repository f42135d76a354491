//! The acceptance cases in `tests/cases`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::Bayplan;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expected {
    findings: Vec<Wanted>,
    absent: Vec<Wanted>,
    tolerated: Vec<String>,
    what_if: Vec<Question>,
    fits: BTreeMap<String, Vec<String>>,
    eligible: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Question {
    args: Vec<String>,
    outcome: Vec<String>,
    mentions: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wanted {
    code: String,
    subject: Option<String>,
    severity: Option<String>,
    lines: Option<(u64, u64)>,
    mentions: Vec<String>,
    never_runs: Vec<String>,
}

impl Wanted {
    fn names(&self, found: &Value) -> bool {
        (self.code.is_empty() || found["code"] == self.code)
            && self.subject.as_ref().is_none_or(|subject| found["subject"] == *subject)
    }

    fn is_met_by(&self, found: &Value) -> bool {
        let of_fixes = |field: &str| {
            found["fixes"].as_array().unwrap().iter().filter_map(|fix| fix[field].as_str()).collect::<String>()
        };
        let text = [found["summary"].as_str().unwrap(), &of_fixes("summary"), &of_fixes("command")].join(" ");
        let line = found["location"]["line"].as_u64().unwrap_or(0);
        self.names(found)
            && self.severity.as_ref().is_none_or(|severity| found["severity"] == *severity)
            && self.lines.is_none_or(|(first, last)| (first..=last).contains(&line))
            && self.mentions.iter().all(|word| text.contains(word))
            && !self.never_runs.iter().any(|word| of_fixes("command").contains(word))
    }
}

fn faults(case: &Path) -> Vec<String> {
    let expected: Expected =
        serde_saphyr::from_str(&std::fs::read_to_string(case.join("expect.yaml")).unwrap()).unwrap();
    let file = |name: &str| Some(case.join(name)).filter(|path| path.exists()).map(|path| path.display().to_string());
    let run = |words: &[&str], manifest: Option<String>| {
        let flags = [("--from", "cluster.yaml"), ("--config", "bayplan.yaml")];
        let flags = flags.into_iter().filter_map(|(flag, name)| Some(format!("{flag}={}", file(name)?)));
        let output = Bayplan::new().command(words).args(["-o", "json"]).args(flags).args(manifest).output().unwrap();
        (output.status.code(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (status, report) = run(&["check"], file("manifest.yaml"));
    let findings = report["findings"].as_array().unwrap();
    let missing = expected.findings.iter().filter(|wanted| !findings.iter().any(|found| wanted.is_met_by(found)));
    let mut faults: Vec<String> = missing.map(|wanted| format!("missing {wanted:?}")).collect();
    let present = expected.absent.iter().filter(|unwanted| findings.iter().any(|found| unwanted.is_met_by(found)));
    faults.extend(present.map(|unwanted| format!("must be absent: {unwanted:?}")));
    for found in findings.iter().filter(|found| found["severity"] != "info") {
        if !expected.findings.iter().any(|wanted| wanted.names(found))
            && !expected.tolerated.iter().any(|s| found["subject"] == *s)
        {
            faults.push(format!("false alarm {found}"));
        }
    }
    if status != Some(findings.iter().any(|found| found["severity"] == "error").into()) {
        faults.push(format!("exit status {status:?}"));
    }
    for question in &expected.what_if {
        let words = ["what-if", "--assume-complete"].into_iter().chain(question.args.iter().map(String::as_str));
        let (_, answer) = run(&words.collect::<Vec<_>>(), None);
        let is_mentioned = |word: &String| answer.to_string().contains(word);
        if !question.outcome.iter().any(|it| answer["outcome"] == *it) || !question.mentions.iter().all(is_mentioned) {
            faults.push(format!("{question:?} gave {}", answer["summary"]));
        }
    }
    let (_, explained) = run(&["explain", "--all"], None);
    for (list, subjects) in [("fits", &expected.fits), ("eligible", &expected.eligible)] {
        for (subject, nodes) in subjects {
            let workload =
                explained["workloads"].as_array().unwrap().iter().find(|workload| workload["subject"] == *subject);
            if workload.map(|workload| &workload[list]) != Some(&json!(nodes)) {
                faults.push(format!("{list} should be {nodes:?} in {workload:?}"));
            }
        }
    }
    faults.into_iter().map(|fault| format!("{}: {fault}", case.display())).collect()
}

#[test]
fn every_case_passes() {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let cases: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(cases.len() >= 69);
    let faults: Vec<String> = cases.iter().flat_map(|case| faults(case)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
