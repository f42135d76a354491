//! Bayplan's verdicts against those of the real scheduler and DaemonSet controller, on random clusters.
//! `DIFFERENTIAL_SEED`, `DIFFERENTIAL_WORKLOADS` and `DIFFERENTIAL_DEVICE_CLUSTERS` choose others, and more.

mod cluster;
mod devices;
mod dice;
mod features;
mod oracle;
mod storage;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::{Bayplan, ControlPlane, elements, objects, text};
use dice::Dice;
use workloads::Workload;

const WORKLOADS_PER_CLUSTER: u64 = 300;

type Nodes = BTreeSet<String>;
/// `explain`'s answers, by subject.
type Verdicts = BTreeMap<String, Value>;

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn verdicts_equal_those_of_kubernetes() {
    let first_seed = knob("DIFFERENTIAL_SEED", 1);
    let clusters = knob("DIFFERENTIAL_WORKLOADS", 1500).div_ceil(WORKLOADS_PER_CLUSTER);
    let mut tally = Tally::default();
    for seed in first_seed..first_seed + clusters {
        compare_cluster(seed, &mut tally);
    }

    tally.assert_agreement();
    if clusters >= 4 {
        tally.assert_every_feature_mattered();
    }
}

/// With replicas running, what admission did is learnt from them, and they are in their next replica's way.
#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn so_do_verdicts_on_one_more_replica() {
    let seed = knob("DIFFERENTIAL_SEED", 1);
    let mut dice = Dice::new(seed);
    let plane = ControlPlane::start();
    oracle::load(&plane.api, &cluster::generate(&mut dice));
    let mut workloads: Vec<_> = (0..40).map(|number| workloads::replicated(&mut dice, number)).collect();
    oracle::roll_out(&plane, &mut workloads);

    let truth = oracle::ask_scheduler(&plane, &workloads, &[]);
    let live = explain(&Bayplan::new(), &["--kubeconfig", plane.kubeconfig()]);
    let mut tally = Tally::default();
    for workload in &workloads {
        let subject = subject(&workload.object);
        tally.compare(seed, workload, truth.get(&subject), &[("live", &live, subject)]);
    }
    tally.assert_agreement();
    assert!(tally.placed_nowhere < tally.workloads * 3 / 4);
}

/// Every other cluster has the alpha features of dynamic resource allocation turned on.
#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn so_do_verdicts_on_resource_claims() {
    const PODS_PER_CLUSTER: usize = 200;
    let (first_seed, mut tally) = (knob("DIFFERENTIAL_SEED", 1), Tally::default());
    for seed in first_seed..first_seed + knob("DIFFERENTIAL_DEVICE_CLUSTERS", 2) {
        let mut generator = devices::Generator { dice: &mut Dice::new(seed), alpha: seed % 2 == 0 };
        let gates: &[&str] = if generator.alpha { &[devices::ALPHA_GATES] } else { &[] };
        let mut written = generator.cluster();
        let workloads: Vec<_> = (0..PODS_PER_CLUSTER).map(|number| generator.workload(number, &mut written)).collect();
        // With device taints on, the scheduler waits until it can list DeviceTaintRules.
        let plane =
            ControlPlane::start_with(&[gates, &["--runtime-config=resource.k8s.io/v1alpha3=true"]].concat(), &[]);
        oracle::load(&plane.api, &written);
        let truth = oracle::ask_scheduler(&plane, &workloads, gates);

        let user = Bayplan::new();
        let (file, saved) = (user.write("cluster.json", objects::list(&written)), user.path("snapshot.json"));
        user.run(&["snapshot", &saved, "--kubeconfig", plane.kubeconfig()]).success();
        let [from_file, from_snapshot, live] =
            [["--from", &file], ["--from", &saved], ["--kubeconfig", plane.kubeconfig()]]
                .map(|source| explain(&user, &source));
        for workload in &workloads {
            let (own, probe) = (subject(&workload.object), subject(workload.probe.as_ref().unwrap()));
            let asked =
                [("file", &from_file, own.clone()), ("snapshot", &from_snapshot, own.clone()), ("live", &live, probe)];
            tally.compare(seed, workload, Some(&truth[&own]), &asked);
        }
    }
    tally.assert_agreement();
    assert!((tally.workloads / 10..tally.workloads * 2 / 3).contains(&tally.placed_nowhere));
}

fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn compare_cluster(seed: u64, tally: &mut Tally) {
    let mut dice = Dice::new(seed);
    let mut written = cluster::generate(&mut dice);
    let mut workloads = vec![workloads::plain()];
    workloads.extend((1..WORKLOADS_PER_CLUSTER).map(|number| workloads::generate(&mut dice, number)));
    written.extend(workloads.iter().map(|workload| workload.object.clone()));

    let plane = ControlPlane::start();
    oracle::load(&plane.api, &written);
    let mut truth = oracle::ask_scheduler(&plane, &workloads, &[]);

    // The file has the objects as a person wrote them; the server adds defaults, and admission changes the probes.
    let user = Bayplan::new();
    let from_file = explain(&user, &["--from", &user.write("cluster.json", objects::list(&written))]);
    let live = explain(&user, &["--kubeconfig", plane.kubeconfig()]);
    truth.extend(oracle::ask_daemon_set_controller(&plane));

    let earlier_disagreements = tally.disagreements.len();
    for workload in &workloads {
        let subject = subject(&workload.object);
        let expected = truth.get(&subject);
        let mut asked = vec![("file", &from_file, subject.clone()), ("live", &live, subject)];
        if let (Some(probe), Some(nodes)) = (&workload.probe, expected) {
            asked.push(("live", &live, self::subject(probe)));
            if !nodes.is_empty()
                && *nodes != truth[&self::subject(&workloads[0].object)]
                && workload.features.len() == 1
            {
                tally.decisive.extend(&workload.features);
            }
        }
        tally.compare(seed, workload, expected, &asked);
    }

    if tally.disagreements.len() > earlier_disagreements {
        let kept = format!("{}/differential-{seed}.json", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&kept, objects::list(&written)).unwrap();
        println!("the cluster of seed {seed} is in {kept}");
    }
}

fn explain(user: &Bayplan, source: &[&str]) -> Verdicts {
    let output = user.run(&[&["explain", "--all", "-o", "json"], source].concat()).success().json();
    elements(&output["workloads"])
        .iter()
        .map(|verdict| (text(&verdict["subject"]).to_owned(), verdict.clone()))
        .collect()
}

fn subject(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("{}/{}/{}", text(&object["kind"]), text(&metadata["namespace"]), text(&metadata["name"]))
}

#[derive(Default)]
struct Tally {
    workloads: usize,
    verdicts: usize,
    placed_nowhere: usize,
    /// Features that, on their own, left some nodes open and yet changed which.
    decisive: BTreeSet<&'static str>,
    disagreements: Vec<String>,
}

impl Tally {
    /// `expected` is `None` when admission refuses the pod. Each of `asked` is a source, its verdicts and a subject.
    fn compare(
        &mut self,
        seed: u64,
        workload: &Workload,
        expected: Option<&Nodes>,
        asked: &[(&str, &Verdicts, String)],
    ) {
        let expected = expected.cloned().unwrap_or_default();
        let field = if workload.probe.is_some() { "fits" } else { "eligible" };
        let wrong = asked.iter().find_map(|(source, verdicts, subject)| {
            let verdict = verdicts.get(subject).unwrap_or_else(|| panic!("explain ({source}) leaves out {subject}"));
            let ours: Nodes = elements(&verdict[field]).iter().map(|node| text(node).to_owned()).collect();
            let (extra, missing) = (&ours - &expected, &expected - &ours);
            (ours != expected).then(|| format!("{subject} ({source}): {field} adds {extra:?} and lacks {missing:?}"))
        });
        self.disagreements.extend(wrong.map(|wrong| format!("seed {seed}, {wrong}\n{}", workload.template)));
        self.verdicts += asked.len();
        self.workloads += 1;
        self.placed_nowhere += usize::from(expected.is_empty());
    }

    fn assert_agreement(&mut self) {
        let Self { workloads, verdicts, placed_nowhere, disagreements, .. } = self;
        println!(
            "{workloads} workloads ({placed_nowhere} fit nowhere), {verdicts} verdicts, {} wrong",
            disagreements.len()
        );
        disagreements.sort_by_key(String::len);
        disagreements.truncate(12);
        assert!(disagreements.is_empty(), "the simplest disagreements:\n\n{}", disagreements.join("\n\n"));
    }

    /// Agreement proves nothing if the generator only asks easy questions.
    fn assert_every_feature_mattered(&self) {
        let idle: Vec<_> = features::ALL.iter().map(|(name, _)| name).filter(|n| !self.decisive.contains(*n)).collect();
        assert!(idle.is_empty(), "these features never decided a verdict: {idle:?}");
        assert!(self.placed_nowhere * 2 < self.workloads, "{} workloads fit nowhere", self.placed_nowhere);
    }
}
