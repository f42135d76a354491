//! Predictions against real drains, outages, removals and rolls, on many small random clusters side by side.

mod capacity;
mod commands;
mod devices;
mod lab;
mod sample;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::lab::Lab;
use self::sample::Sample;
use crate::support::{Bayplan, Server, elements, run, text};

fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn samples(count: u64, has_jobs: bool) -> Vec<Sample> {
    let first = knob("DISRUPTION_SEED", 1);
    (first..first + count).map(|seed| Sample::new(seed, has_jobs)).collect()
}

/// A snapshot of the lab, and settings under which each sample is a pool.
fn save(lab: &Lab, user: &Bayplan) -> (String, String) {
    let (saved, settings) = (user.path("cluster.json"), user.write("settings.yaml", "pools: {labels: [sample]}"));
    user.run(&["snapshot", &saved, "--kubeconfig", lab.plane.kubeconfig()]).success();
    (saved, settings)
}

/// Gives the snapshot's path too.
fn serve(lab: &Lab, user: &Bayplan) -> (Server, String) {
    let (saved, settings) = save(lab, user);
    (user.start(&["serve", "--from", &saved, "--config", &settings]), saved)
}

/// Builds the clusters, predicts, has `act` do the real thing and say what came of each, and compares. Gives how often
/// each outcome was predicted.
fn compare(
    samples: Vec<Sample>,
    question: impl Fn(&Sample) -> String,
    act: impl FnOnce(&Lab, &[Sample]) -> Vec<&'static str>,
) -> BTreeMap<String, u64> {
    let (lab, user, first) = (Lab::build(&samples), Bayplan::new(), &samples[0].namespace);
    let (saved, settings) = save(&lab, &user);
    // A command has no time limit, which a request to an unoptimized build could meet on a busy machine.
    let predict = |sample: &Sample| {
        let query = question(sample).replace("action=", "");
        let flags: Vec<String> = query.split('&').map(|flag| format!("--{flag}")).collect();
        let args = ["what-if", "-o", "json", "--from", &saved, "--config", &settings];
        user.run(&args.into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>()).success().json()
    };
    let answers: Vec<Value> = samples.iter().map(predict).collect();

    let (mut tally, mut wrong) = (BTreeMap::new(), Vec::new());
    for ((sample, answer), real) in samples.iter().zip(&answers).zip(act(&lab, &samples)) {
        let predicted = text(&answer["outcome"]);
        *tally.entry(predicted.to_owned()).or_default() += 1;
        let may_block = answer["notes"].to_string().contains("of them never finish");
        if predicted != "uncertain" && predicted != real && !(may_block && real == "blocked") {
            if predicted != "safe" && lab.has_exceeded_quota(sample) {
                eprintln!("not compared: Kubernetes admitted more pods than the quota of {} allows", sample.namespace);
                continue;
            }
            let fates = elements(&answer["pods"])
                .iter()
                .map(|pod| format!("\n  {} {}: {}", pod["fate"], pod["pod"], pod["why"]));
            let fates: String = fates.collect();
            wrong.push(format!("{} was {real}, not {predicted}:{fates}\n{}", question(sample), lab.describe(sample)));
        }
    }
    if !wrong.is_empty() {
        let kept = format!("{}/disruption-{first}.json", env!("CARGO_TARGET_TMPDIR"));
        std::fs::copy(&saved, &kept).unwrap();
        panic!("{}\nThe clusters as they were before are in {kept}; sN is seed N.", wrong.join("\n"));
    }
    eprintln!("predicted, and none wrongly: {tally:?}");
    tally
}

fn of_targets(action: &'static str) -> impl Fn(&Sample) -> String {
    move |sample| format!("action={action}&node={}", sample.targets.join(","))
}

#[track_caller]
fn assert_met(tally: &BTreeMap<String, u64>, outcomes: &[&str]) {
    assert!(outcomes.iter().all(|outcome| tally.contains_key(*outcome)), "{tally:?} lacks one of {outcomes:?}");
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn drains_end_as_predicted() {
    let count = knob("DISRUPTION_DRAINS", 50);
    let tally = compare(samples(count, true), of_targets("drain"), |lab, samples| {
        lab.drain(&samples.iter().map(|sample| (sample, &sample.targets[..])).collect::<Vec<_>>())
    });
    assert_met(&tally, &["safe", "breaks", "blocked"]);
    assert!(tally.get("uncertain").unwrap_or(&0) * 100 <= count * 10, "too many are uncertain: {tally:?}");
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn the_first_remedy_of_each_drain_works_as_printed() {
    let samples = samples(knob("DISRUPTION_DRAINS", 50), true);
    let (lab, user) = (Lab::build(&samples), Bayplan::new());
    let (server, _) = serve(&lab, &user);
    let mut remedied: Vec<(&Sample, Value)> = Vec::new();
    for sample in &samples {
        let mut answer = server.json(&format!("/api/v1/what-if?{}", of_targets("drain")(sample)));
        let Some(remedy) = answer["remedies"].get_mut(0).map(Value::take) else { continue };
        let summary = text(&remedy["summary"]);
        if let Some(command) = remedy["command"].as_str() {
            run(lab.plane.command("sh").args(["-c", command])).success();
        } else if summary.starts_with("Add ") && !summary.contains(". ") {
            for more in elements(&answer["moreNodes"]) {
                let like = text(&more["like"]);
                (0..more["nodes"].as_u64().unwrap()).for_each(|it| lab.add_node_like(like, &format!("{like}-{it}")));
            }
        } else {
            // It has a part that only a person can carry out.
            continue;
        }
        remedied.push((sample, remedy));
    }
    drop(server);
    lab.settle(lab::AFTER_BACKOFF, |_| true);
    let drains: Vec<_> = remedied.iter().map(|(sample, _)| (*sample, &sample.targets[..])).collect();
    let results = remedied.iter().zip(lab.drain(&drains));
    let wrong = results.filter(|((_, remedy), real)| remedy["outcome"] != "uncertain" && remedy["outcome"] != *real);
    let wrong = wrong.map(|((sample, remedy), real)| {
        format!("{} was {real} after {remedy}\n{}", sample.namespace, lab.describe(sample))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
    eprintln!("{} remedies were carried out, and none was wrong", remedied.len());
    assert!(remedied.len() * 6 >= samples.len(), "only {} remedies were carried out", remedied.len());
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn outages_end_as_predicted() {
    let tally = compare(samples(12, true), of_targets("outage"), |lab, samples| {
        for node in samples.iter().flat_map(|sample| &sample.targets) {
            lab.kubelets.silence(node);
            let status = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
            lab.plane.api.send("PATCH", &format!("/api/v1/nodes/{node}/status"), Some(&status)).success();
        }
        lab.after_loss(samples)
    });
    assert_met(&tally, &["safe", "breaks"]);
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn removals_end_as_predicted() {
    let tally = compare(samples(12, true), of_targets("remove"), |lab, samples| {
        let (api, nodes) = (&lab.plane.api, || samples.iter().flat_map(|sample| &sample.targets));
        nodes().for_each(|node| _ = api.send("DELETE", &format!("/api/v1/nodes/{node}"), None).success());
        // As the pod garbage collector would, a minute later.
        for pod in lab.pods().iter().filter(|pod| nodes().any(|node| pod["spec"]["nodeName"] == **node)) {
            api.send("DELETE", &format!("{}?gracePeriodSeconds=0", lab::path(pod)), None);
        }
        lab.after_loss(samples)
    });
    assert_met(&tally, &["safe", "breaks"]);
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn rolls_end_as_predicted() {
    const ROLLED: usize = 3;
    let question = |sample: &Sample| format!("action=roll&node={}", sample.nodes[..ROLLED].join(","));
    let tally = compare(samples(12, false), question, |lab, samples| {
        let mut outcomes = vec!["safe"; samples.len()];
        for turn in 0..ROLLED {
            let going: Vec<usize> = (0..samples.len()).filter(|at| outcomes[*at] != "blocked").collect();
            let drains: Vec<_> = going.iter().map(|at| (&samples[*at], &samples[*at].nodes[turn..=turn])).collect();
            for (at, outcome) in going.into_iter().zip(lab.drain(&drains)) {
                outcomes[at] = if outcome == "safe" { outcomes[at] } else { outcome };
                let path = format!("/api/v1/nodes/{}", samples[at].nodes[turn]);
                lab.plane.api.send("PATCH", &path, Some(&json!({"spec": {"unschedulable": null}}))).success();
            }
            lab.settle(lab::AFTER_BACKOFF, |_| true);
        }
        outcomes
    });
    assert_met(&tally, &["safe", "breaks"]);
}
