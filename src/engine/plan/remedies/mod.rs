//! Remedies. Each is a typed change that is added to the scenario, and is offered only if the question, asked again,
//! has a better outcome.

mod candidates;

use std::collections::BTreeSet;

use self::candidates::{Candidate, Candidates};
use crate::engine::analysis::View;
use crate::engine::model::{Key, words};
use crate::engine::simulation::{Baseline, Forecast, MoreNodes, Outcome, Scenario};

/// How many changes one remedy may combine, where each clears one of several obstacles.
const MAX_COMBINED: usize = 4;
/// No further candidate is tried after this much simulation, about a second's.
const MAX_WORK: usize = 20_000_000;

#[derive(Clone, Debug)]
pub struct Remedy {
    pub summary: String,
    /// A shell line. `None` where kubectl cannot make all of the change.
    pub command: Option<String>,
    /// The answer once it is made.
    pub outcome: Outcome,
}

#[derive(Default)]
pub struct Advice {
    /// The best outcome first, and then the least disruptive.
    pub remedies: Vec<Remedy>,
    /// Where none makes it safe, a sentence on what stands in the way.
    pub obstacle: Option<String>,
}

struct Attempt {
    remedy: Remedy,
    scenario: Scenario,
    forecast: Forecast,
}

/// Less is better.
fn rank(forecast: &Forecast) -> (Outcome, usize) {
    let causes = forecast.pods.iter().map(|pod| &pod.cause).chain(forecast.other_causes.iter().map(|(_, cause)| cause));
    (forecast.outcome, causes.filter(|cause| cause.outcome() >= forecast.outcome).count())
}

/// `more_nodes` are those that the scenario is known to need.
pub fn find(
    view: &View,
    baseline: &Baseline,
    scenario: &Scenario,
    forecast: &Forecast,
    more_nodes: &MoreNodes,
) -> Advice {
    find_with_manifests(view, baseline, scenario, forecast, more_nodes, &BTreeSet::new())
}

/// The objects in `manifests` are changed in their files, and not by a command.
pub fn find_with_manifests(
    view: &View,
    baseline: &Baseline,
    scenario: &Scenario,
    forecast: &Forecast,
    more_nodes: &MoreNodes,
    manifests: &BTreeSet<&Key>,
) -> Advice {
    if forecast.outcome == Outcome::Safe {
        return Advice::default();
    }
    let limit = baseline.work() + MAX_WORK;
    let attempts =
        |earlier: Option<&Remedy>, scenario: &Scenario, forecast: &Forecast, more_nodes: Option<&MoreNodes>| {
            let candidates = baseline.after(&scenario.changes, |simulator| {
                Candidates::new(view, simulator.cluster(), &scenario.steps, forecast, manifests)
                    .all(simulator, more_nodes)
            });
            let affordable = candidates.into_iter().take_while(|_| baseline.work() < limit);
            affordable.map(|candidate| attempt(baseline, scenario, earlier, candidate)).collect::<Vec<_>>()
        };
    let mut tried = attempts(None, scenario, forecast, Some(more_nodes));
    let improves = |attempt: &&Attempt| attempt.remedy.outcome < forecast.outcome;
    let mut remedies: Vec<Remedy> = tried.iter().filter(improves).map(|attempt| attempt.remedy.clone()).collect();
    let mut best: Option<Attempt> = None;
    for combined in 1..=MAX_COMBINED {
        let so_far = rank(best.as_ref().map_or(forecast, |best| &best.forecast));
        // A change may clear one obstacle only for the same pods to meet the next.
        let worst = |forecast: &Forecast| forecast.by_cause().first().map(|group| group.cause.clone());
        let last = worst(best.as_ref().map_or(forecast, |best| &best.forecast));
        let advances =
            |it: &Attempt| rank(&it.forecast) < so_far || rank(&it.forecast) == so_far && worst(&it.forecast) != last;
        let Some(next) = tried.into_iter().filter(advances).min_by_key(|it| rank(&it.forecast)) else {
            break;
        };
        let next = best.insert(next);
        if next.remedy.outcome < remedies.iter().map(|remedy| remedy.outcome).min().unwrap_or(forecast.outcome) {
            remedies.push(next.remedy.clone());
        }
        // Another round may first search for more nodes, which leaves too little work to try them.
        if next.remedy.outcome == Outcome::Safe || combined == MAX_COMBINED || baseline.work() + MAX_WORK / 2 > limit {
            break;
        }
        tried = attempts(Some(&next.remedy), &next.scenario, &next.forecast, None);
    }
    remedies.sort_by_key(|remedy| remedy.outcome);
    let left = best.as_ref().map_or(forecast, |best| &best.forecast);
    let obstacle = left.by_cause().first().filter(|_| left.outcome >= Outcome::Breaks).map(|group| {
        let workloads = words::some(&group.workloads);
        format!("No change that Bayplan tried gets past this: {} ({workloads}).", group.cause)
    });
    Advice { remedies, obstacle }
}

fn attempt(baseline: &Baseline, scenario: &Scenario, earlier: Option<&Remedy>, candidate: Candidate) -> Attempt {
    let Candidate { mut summary, mut command, changes, steps } = candidate;
    let changes = scenario.changes.iter().cloned().chain(changes).collect();
    let scenario = Scenario { changes, steps: steps.unwrap_or_else(|| scenario.steps.clone()) };
    if let Some(earlier) = earlier {
        summary = format!("{} {summary}", earlier.summary);
        command = earlier.command.as_ref().zip(command).map(|(first, second)| format!("{first} && {second}"));
    }
    let forecast = baseline.forecast(&scenario);
    // A remedy must not promise that a drain finishes if it does so only in some orders.
    let may_block = forecast.outcome == Outcome::Breaks && forecast.simulations.is_some_and(|it| it.blocked > 0);
    let outcome = if may_block { Outcome::Blocked } else { forecast.outcome };
    Attempt { remedy: Remedy { summary, command, outcome }, scenario, forecast }
}
