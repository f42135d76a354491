//! Each metric of one cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::exposition::{Exposition, bounded};
use crate::engine::analysis::View;
use crate::engine::findings::Verdict;
use crate::engine::model::{Code, Phase, Severity};
use crate::engine::plan::capacity::{Capacity, PoolCapacity};
use crate::engine::plan::resilience::Resilience;
use crate::engine::simulation::Outcome;
use crate::notify::ReceiverStatus;
use crate::query::Reader;
use crate::service::{Member, Status, Table};

impl Exposition {
    pub fn watched(&mut self, service: &Reader) {
        let (status, view) = (service.status(), service.view());
        self.service(&status);
        self.counter("sealing_seconds", "Time spent sealing the record", service.record().seal().cost.as_secs_f64());
        let is_at_risk = u64::from(service.record().retention_warning().is_some());
        self.gauge("retention_at_risk", "1 if history.maxSize will prune more than pod movements early", is_at_risk);
        self.receivers(&status.receivers);
        if let Some(table) = service.resilience().ok().and_then(|tables| tables.latest()) {
            self.resilience(&table, &view);
        }
        if let Some(table) = service.capacity().ok().and_then(|tables| tables.latest()) {
            self.capacity(&table);
        }
        if status.ready || status.restored {
            self.view(&view);
        }
    }

    /// The details of a recorded cluster are its collector's to give, or they would be counted twice.
    pub fn unwatched(&mut self, member: &Member) {
        if member.collector.is_none() {
            return self.contact(false, member.last_contact, None);
        }
        self.gauge("fleet_connected", "1 while a recorded cluster's collector reports", u64::from(member.connected));
        let counts =
            member.digest.iter().flat_map(|it| [(Severity::Error, it.errors), (Severity::Warning, it.warnings)]);
        let counts = counts.map(|(severity, count)| ([severity.to_string()], count));
        self.family("fleet_findings", "A recorded cluster's findings, as last seen", ["severity"], counts);
    }

    fn contact(&mut self, connected: bool, last: Option<Timestamp>, behind_since: Option<Timestamp>) {
        self.gauge("connected", "1 while the cluster is being watched", u64::from(connected));
        if let Some(contact) = last {
            let age = if connected { behind_since } else { Some(contact) };
            let age = age.map_or(0.0, |since| Timestamp::now().duration_since(since).as_secs_f64());
            self.gauge("staleness_seconds", "How far the view is behind the cluster", age.max(0.0));
        }
    }

    fn service(&mut self, status: &Status) {
        for (name, help, holds) in [
            ("ready", "1 once a full view of the cluster is served", status.ready),
            ("recording", "0 while history cannot be written", status.write_failure.is_none()),
            ("settings_valid", "0 while an edit of the settings is refused", status.settings_error.is_none()),
        ] {
            self.gauge(name, help, u64::from(holds));
        }
        self.contact(status.connected, status.last_contact, status.behind_since);
        for (name, help, count) in [
            ("watch_events", "Changes received from the cluster", status.events),
            ("watch_disconnects", "Losses of contact with the cluster", status.disconnects),
            ("database_write_failures", "Failed writes of history", status.write_failures),
            ("audit_events", "Audit events received", status.audit.events),
            ("audit_unreadable", "Audit input that could not be read", status.audit.unreadable),
            ("evaluations", "Views worked out", status.evaluations),
        ] {
            self.counter(name, help, count);
        }
        let (total, last) = (status.evaluation_total.as_secs_f64(), status.last_evaluation.as_secs_f64());
        self.counter("evaluation_seconds", "Time spent working out views", total);
        self.counter("recording_seconds", "Time spent recording views", status.recording_total.as_secs_f64());
        self.gauge("last_evaluation_seconds", "Time that the latest view took", last);
        self.gauge("database_size_bytes", "Size of the database", status.database_bytes);
    }

    fn receivers(&mut self, receivers: &[ReceiverStatus]) {
        let mut family = |name, help, value: fn(&ReceiverStatus) -> u64| {
            let rows = receivers.iter().map(|one| ([one.name.to_string()], value(one) as usize));
            self.family(name, help, ["receiver"], rows);
        };
        family("receiver_up", "0 while sending to a receiver fails", |one| one.failure.is_none().into());
        family("notifications_waiting", "Messages in a receiver's queue", |one| one.waiting);
        family("notifications_sent_total", "Messages that a receiver took", |one| one.delivered);
        family("notification_failures_total", "Failed attempts to send", |one| one.failures);
        family("notifications_dropped_total", "Messages that were refused and given up", |one| one.dropped);
    }

    fn view(&mut self, view: &View) {
        let totals = view.totals();
        let mut findings: BTreeMap<(Reverse<Severity>, Code, &str), usize> = BTreeMap::new();
        for finding in &totals.findings {
            *findings.entry((Reverse(finding.severity), finding.code, &finding.subject.namespace)).or_default() += 1;
        }
        let findings = findings.into_iter().map(|((Reverse(severity), code, namespace), count)| {
            ([code.to_string(), severity.to_string(), namespace.to_owned()], count)
        });
        self.family(
            "findings",
            "Open findings that no rule ignores",
            ["code", "severity", "namespace"],
            bounded(findings),
        );
        self.gauge("ignored_findings", "Findings that a rule ignores", totals.ignored.len() as u64);

        let phase_of = |subject| Some((view.workloads.get(subject)?.operand.as_ref()?.phase, subject));
        let mut operands: Vec<_> = totals.operands.iter().filter_map(phase_of).collect();
        operands.sort_by_key(|(phase, _)| (!matches!(phase, Phase::Stalled | Phase::Failed), *phase == Phase::Ready));
        let operands = operands.into_iter().map(|(phase, subject)| ([phase.to_string(), subject.to_string()], 1));
        self.family("operand_phase", "1 for the phase that an operand is in", ["phase", "subject"], bounded(operands));

        let policies = view.policies();
        let verdicts = policies.iter().flat_map(|report| {
            Verdict::ALL.iter().map(|verdict| {
                let count = report.workloads.iter().filter(|(_, has)| has == verdict).count();
                ([report.policy.name.to_string(), verdict.to_string()], count)
            })
        });
        self.family("policy_workloads", "Workloads by their standing under a policy", ["policy", "verdict"], verdicts);

        let mut pools: Vec<_> = view.nodes.pools().values().collect();
        pools.sort_by_cached_key(|pool| Reverse(pool.nodes.len()));
        let nodes = pools.iter().map(|pool| ([pool.name.to_string()], pool.nodes.len()));
        self.family("pool_nodes", "Nodes in a pool", ["pool"], bounded(nodes));
        let pods = pools
            .iter()
            .map(|pool| ([pool.name.to_string()], totals.pods_by_pool.get(&pool.name).map_or(0, |count| *count)));
        self.family("pool_pods", "Bound, unfinished pods in a pool", ["pool"], bounded(pods));

        let unread = view.not_checked().into_iter().map(|kind| ([kind.to_string()], 1));
        self.family("not_checked", "1 for a kind that cannot be read in full", ["kind"], unread);
    }

    fn capacity(&mut self, table: &Table<Capacity>) {
        let mut by_pool = |name, help, value: fn(&PoolCapacity) -> usize| {
            let pools = table.result.pools.iter().map(|pool| ([pool.name.to_string()], value(pool)));
            self.family(name, help, ["pool"], bounded(pools));
        };
        by_pool("pool_tolerates_nodes", "How many nodes a pool can lose at once", |pool| pool.tolerates);
        by_pool("pool_removable_nodes", "Nodes that can all be drained together", |pool| pool.removable.len());
        by_pool("pool_unusable_cpu_millicores", "Free CPU that no workload can use", |pool| pool.unusable[0] as usize);
        by_pool("pool_unusable_memory_bytes", "Free memory that no workload can use", |pool| pool.unusable[1] as usize);
        self.gauge("capacity_seconds", "Time that the latest capacity table took", table.cost.as_secs_f64());
    }

    fn resilience(&mut self, table: &Table<Resilience>, present: &Arc<View>) {
        let resilience = &table.result;
        let counts = Resilience::KINDS.into_iter().flat_map(|kind| {
            Outcome::ALL.iter().map(move |it| ([kind.to_lowercase(), it.to_string()], resilience.count(kind, *it)))
        });
        self.family("resilience", "Nodes, zones and pools by the outcome of losing them", ["kind", "outcome"], counts);
        let at_risk = resilience.losses.iter().filter(|loss| loss.outcome != Outcome::Safe);
        let at_risk = bounded(at_risk.map(|loss| ([loss.outcome.to_string(), loss.lost.to_string()], 1)));
        self.family("resilience_at_risk", "1 for a loss that is not safe", ["outcome", "lost"], at_risk);
        let age = table.is_behind(present).then(|| Timestamp::now().duration_since(resilience.time).as_secs_f64());
        self.gauge("resilience_age_seconds", "The table's age, or 0 if nothing has changed", age.unwrap_or(0.0));
        self.gauge("resilience_seconds", "Time that the latest table took", table.cost.as_secs_f64());
    }
}
