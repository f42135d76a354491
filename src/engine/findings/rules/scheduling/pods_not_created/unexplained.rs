//! Pods that are missing although nothing is known to refuse them.

use std::sync::Arc;

use jiff::SignedDuration;

use super::shortfall::{REFUSED, SHORT, Short};
use crate::engine::findings::{Evidence, Fault, Row, RuleContext, Wording};
use crate::engine::model::{Code, Key, Kind, Pod, Text, words};
use crate::engine::placement::admission::denial::Plugin;

/// The longest that a Job waits after a failed pod.
const MAX_BACK_OFF: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug)]
struct Stuck {
    pod: Arc<Pod>,
    is_node_lost: bool,
}

#[derive(Debug)]
struct Unexplained {
    missing: u32,
    wanted: u32,
    maker: Key,
    /// A refusal whose cause has gone.
    lapsed: Option<Text>,
}

/// A pod that does not finish terminating, and so is never replaced.
pub fn stuck<'a>(cx: &RuleContext<'a>, short: &Short<'a>) -> Option<Fault> {
    let (grace, mut awaited) = (cx.settings.grace_period, short.awaited(cx).into_iter());
    let pod = awaited.find(|pod| cx.has_lasted(pod.gone_by, grace))?;
    let is_node_lost = pod.node.as_ref().is_some_and(|name| cx.is_node_lost(name));
    let cause =
        if is_node_lost { "terminating on a lost node".to_owned() } else { format!("terminating {}", cx.subject.key) };
    Some(Fault::new(Code::PodsNotCreated, cause, Stuck { pod: pod.clone(), is_node_lost }).since(pod.gone_by))
}

/// `lapsed` is the last refusal, if its cause has gone.
pub fn catch_all<'a>(cx: &RuleContext<'a>, short: &Short<'a>, lapsed: Option<&Text>) -> Option<Fault> {
    let Short { key, controller, missing } = *short;
    let backs_off = key.is(Kind::Job) && (controller.may_back_off || controller.waits_for_failure);
    let pause = if backs_off { MAX_BACK_OFF } else { SignedDuration::from_secs(controller.min_ready.into()) };
    let (since, grace) = (cx.notice(SHORT), cx.settings.grace_period.saturating_add(pause));
    let fixed = lapsed.and_then(|_| cx.notice("refusal lapsed"));
    // A failed pod leaves no date, so at the first look there is no telling how long a back-off has lasted. Where
    // a policy decides on retries, an index may have failed for good.
    let counts_plainly = controller.retries.is_some_and(|it| it.per_index.is_none() && it.on_disruption.is_none());
    let is_dated = !controller.may_back_off || since.is_some() && counts_plainly;
    let is_overdue =
        [since, fixed, short.last_progress(cx)].into_iter().all(|since| cx.has_lasted(since, grace)) && is_dated;
    // A refusal that has been reported goes on until the pods exist, so that one fault is not alerted twice.
    let is_continued = cx.was_noticed(REFUSED) && !cx.is_what_if();
    if is_continued {
        cx.notice(REFUSED);
    }
    let evidence = Unexplained { missing, wanted: controller.wanted, maker: key.clone(), lapsed: lapsed.cloned() };
    let fault = Fault::new(Code::PodsNotCreated, Plugin::Unknown.cause(&cx.subject.key), evidence).since(since);
    ((is_overdue || is_continued) && !key.is(Kind::CronJob) && cx.cluster().is_listed(Kind::Pod))
        .then_some(Fault { is_fallback: true, ..fault })
}

impl Evidence for Stuck {
    fn say(&self, wording: &Wording) -> String {
        let place = match &self.pod.node {
            Some(node) if self.is_node_lost => format!(" on node {}, which is not ready", wording.node(node)),
            Some(node) => format!(" on node {}", wording.node(node)),
            None => String::new(),
        };
        format!(
            "Pod {} is stuck terminating{place}, and is not replaced until it has gone.",
            wording.volatile(&self.pod.key.name)
        )
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let node = self.pod.node.as_ref().map_or("", |node| wording.node(node));
        vec![("Stuck terminating", self.pod.key.name.to_string()), ("On node", node.to_owned())]
    }
}

impl Evidence for Unexplained {
    fn say(&self, wording: &Wording) -> String {
        let count = wording.volatile_count(self.missing as usize);
        let missing = format!("{} {} missing", words::count(count, "pod"), words::agree(count, "is", "are"));
        match &self.lapsed {
            Some(said) => format!(
                "{missing}: the last refusal, “{}”, no longer holds, but the controller has not tried again.",
                wording.quote(said)
            ),
            None => format!(
                "{missing}: {} {} wants {} and has {}, and no Event or condition says why.",
                self.maker.kind,
                wording.volatile(&self.maker.name),
                wording.volatile(self.wanted),
                wording.volatile(self.wanted.saturating_sub(self.missing))
            ),
        }
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let said = wording.quote(self.lapsed.as_deref().unwrap_or_default());
        vec![("Missing pods", self.missing.to_string()), ("Wanted by", self.maker.to_string()), ("Last refusal", said)]
    }
}
