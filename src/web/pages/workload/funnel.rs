//! Each constraint in turn: what it wants, what the nodes have, and how many are left after it.

use crate::engine::analysis::Explanation;
use crate::engine::model::{Taint, quantity, words};
use crate::engine::placement::{Category, Check, NodeSet, Rule};
use crate::web::pages::Page;
use crate::web::pages::parts::{Bar, Few, Gauge, Values, Wanted};

const MAX_STEPS: usize = 24;

pub struct Step {
    pub category: &'static str,
    pub wanted: Wanted,
    pub values: Option<Values>,
    pub present: String,
    pub passing: usize,
    pub left: Gauge,
    /// It is the one that takes the last node.
    pub is_fatal: bool,
}

pub fn steps(page: &Page, explanation: &Explanation) -> Few<Step> {
    let nodes = &page.view.nodes;
    let total = nodes.nodes().len();
    let mut left = nodes.all();
    let (mut steps, mut more) = (Vec::new(), 0);
    // Taints of nodes that are out already decide nothing, and a large cluster has hundreds.
    let (mut idle_taints, mut untainted) = (0, nodes.all());
    for check in &explanation.checks {
        let before = left.len();
        left = left.and(&check.passing);
        let is_fatal = before > 0 && left.is_empty();
        if check.rule.category() == Category::Taints && left.len() == before {
            idle_taints += 1;
            untainted = untainted.and(&check.passing);
        } else if steps.len() < MAX_STEPS || is_fatal {
            let (wanted, values, present) = describe(page, check, &explanation.eligible);
            let (category, passing) = (label(check.rule.category()), check.passing.len());
            steps.push(Step { category, wanted, values, present, passing, left: gauge(&left, total), is_fatal });
        } else {
            more += 1;
        }
    }
    if idle_taints > 0 {
        steps.push(Step {
            category: label(Category::Taints),
            wanted: Wanted::text("no other untolerated taint"),
            values: None,
            present: format!("{}, on nodes already ruled out", words::count(idle_taints, "taint")),
            passing: untainted.len(),
            left: gauge(&left, total),
            is_fatal: false,
        });
    }
    Few { items: steps, more }
}

fn label(category: Category) -> &'static str {
    match category {
        Category::Resources => "resources",
        Category::OtherPods => "other pods",
        other => other.as_str(),
    }
}

fn gauge(left: &NodeSet, total: usize) -> Gauge {
    Gauge { bar: Bar::of(left.len(), total, "busy"), text: left.len().to_string() }
}

fn describe(page: &Page, check: &Check, eligible: &NodeSet) -> (Wanted, Option<Values>, String) {
    let nodes = &page.view.nodes;
    let failing = nodes.nodes().len().saturating_sub(check.passing.len());
    let present = match &check.rule {
        Rule::Label(wanted, origin) => {
            return (Wanted::label(page, wanted, origin), Some(Values::met_by(wanted, nodes)), String::new());
        }
        Rule::Taint(taint) if *taint == Taint::cordon() => format!("{} cordoned", words::count(failing, "node")),
        Rule::Taint(_) => format!("on {}", words::count(failing, "node")),
        Rule::Resource { name, free, .. } => match eligible.iter().filter_map(|slot| free.get(slot)).max() {
            Some(most) => format!("at most {} free on an eligible node", quantity::display(name, (*most).max(0))),
            None => "no node is eligible".to_owned(),
        },
        _ if failing == 0 => "met everywhere".to_owned(),
        _ => format!("not met on {}", words::count(failing, "node")),
    };
    (Wanted::text(&check.rule.to_string()), None, present)
}
