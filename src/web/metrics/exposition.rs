//! The series of one scrape. They are gathered first, since a metric's lines must stand together for all clusters.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder};
use prometheus_client::metrics::MetricType;

/// How many series of a metric name a namespace, subject or pool. The rest are summed under `OTHER`.
const MAX_NAMED: usize = 200;
pub const OTHER: &str = "_other";

/// A series' label values, and its value.
type Row<const N: usize> = ([String; N], usize);
type Series = (Vec<(&'static str, String)>, Value);

#[derive(Debug)]
pub enum Value {
    Count(u64),
    Seconds(f64),
}

impl From<u64> for Value {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<f64> for Value {
    fn from(seconds: f64) -> Self {
        Self::Seconds(seconds)
    }
}

#[derive(Debug, Default)]
pub struct Exposition {
    /// The `cluster` label of the series that are added next.
    pub cluster: Option<String>,
    /// By name, each with its help. A counter's name ends in `_total`.
    metrics: BTreeMap<String, (&'static str, Vec<Series>)>,
}

impl Exposition {
    pub fn gauge(&mut self, name: &str, help: &'static str, value: impl Into<Value>) {
        self.add(name, help, [(Vec::new(), value.into())]);
    }

    pub fn counter(&mut self, name: &str, help: &'static str, value: impl Into<Value>) {
        self.gauge(&format!("{name}_total"), help, value);
    }

    pub fn family<const N: usize>(
        &mut self,
        name: &str,
        help: &'static str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = Row<N>>,
    ) {
        let series = |(values, count): Row<N>| (labels.into_iter().zip(values).collect(), Value::Count(count as u64));
        self.add(name, help, rows.into_iter().map(series));
    }

    fn add(&mut self, name: &str, help: &'static str, new: impl IntoIterator<Item = Series>) {
        let (_, series) = self.metrics.entry(name.to_owned()).or_insert((help, Vec::new()));
        for (mut labels, value) in new {
            labels.splice(..0, self.cluster.clone().map(|name| ("cluster", name)));
            series.push((labels, value));
        }
    }
}

impl Collector for Exposition {
    /// In the classic format a counter's description has the `_total` too, so every value is written as a gauge's.
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, (help, series)) in &self.metrics {
            let kind = if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge };
            let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in series {
                let write = |to: &mut MetricEncoder| match value {
                    Value::Count(count) => to.encode_gauge(count),
                    Value::Seconds(seconds) => to.encode_gauge(seconds),
                };
                if labels.is_empty() { write(&mut metric) } else { write(&mut metric.encode_family(labels)?) }?;
            }
        }
        Ok(())
    }
}

/// Takes rows with the most important first. Past the bound, the last label is folded, and sums stay true.
pub fn bounded<const N: usize>(rows: impl Iterator<Item = Row<N>>) -> BTreeMap<[String; N], usize> {
    let mut series = BTreeMap::new();
    for (rank, (mut labels, count)) in rows.enumerate() {
        if let Some(name) = labels.last_mut().filter(|_| rank >= MAX_NAMED) {
            *name = OTHER.to_owned();
        }
        *series.entry(labels).or_default() += count;
    }
    series
}
