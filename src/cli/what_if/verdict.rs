//! What `what-if` and `resilience` share: how an outcome is shown, and the gate on it.

use crate::cli::terminal::{Tone, paint};
use crate::engine::model::{Text, words};
use crate::engine::simulation::Outcome;

#[derive(clap::Args)]
pub struct OutcomeGate {
    /// Exit with 1 on a worse outcome than this: safe, uncertain, breaks or blocked
    #[arg(long, value_name = "OUTCOME")]
    require: Option<Outcome>,
}

impl OutcomeGate {
    pub fn exit_code(&self, outcome: Outcome) -> u8 {
        self.require.is_some_and(|required| outcome > required).into()
    }
}

pub fn outcome_label(outcome: Outcome) -> String {
    let tone = match outcome {
        Outcome::Safe => Tone::Strong,
        Outcome::Uncertain => Tone::Warning,
        Outcome::Breaks | Outcome::Blocked => Tone::Error,
    };
    paint(tone, format!("{outcome}:"))
}

pub fn not_checked(kinds: &[Text]) -> Option<String> {
    (!kinds.is_empty()).then(|| format!("\n{}", paint(Tone::Faint, format!("Not checked: {}.", words::some(kinds)))))
}
