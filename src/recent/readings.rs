//! The recent values of the metrics of some tracks.

use std::collections::BTreeMap;
use std::ops::Range;

use super::names::Names;
use super::window::Window;
use crate::clock::Time;
use crate::event::{MetricKind, Owner, TrackId};

#[derive(Clone, Copy)]
struct Reading {
    last: f64,
    /// Of the readings since the range began, if there are any.
    mean: Option<f64>,
    /// Its increase in a second, since the last reading before the range.
    rate: Option<f64>,
}

/// By the metric's name.
#[derive(Clone, Default)]
pub struct Readings(BTreeMap<String, Reading>);

impl Readings {
    /// The readings of each track, with its owner.
    pub(super) fn all<'a>(
        names: &'a Names,
        window: &Window,
        range: &Range<Time>,
    ) -> BTreeMap<TrackId, (&'a Owner, Self)> {
        let mut all = BTreeMap::new();
        for (&(id, set), series) in &window.series {
            let (Some(track), Some(members), Some((end, last))) =
                (names.tracks.get(&id), names.metric_sets.get(&set), series.back())
            else {
                continue;
            };
            let earlier = series.partition_point(|reading| reading.0 < range.start);
            let (start, first) = &series[earlier.saturating_sub(1)];
            let (_, Self(readings)) = all.entry(id).or_insert((&track.owner, Self::default()));
            for (index, metric) in members.iter().enumerate() {
                let value = |values: &[u64]| number(metric.kind, values.get(index).copied());
                let sum: f64 = series.range(earlier..).map(|reading| value(&reading.1)).sum();
                let mean = (earlier < series.len()).then(|| sum / (series.len() - earlier) as f64);
                let seconds = end.since(*start) as f64 / 1e9;
                let rate = (seconds > 0.0).then(|| (value(last) - value(first)) / seconds);
                // A metric that is in several sets goes by the one that is being written.
                if mean.is_some() || !readings.contains_key(&metric.name) {
                    readings.insert(metric.name.clone(), Reading { last: value(last), mean, rate });
                }
            }
        }
        all
    }

    pub(super) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().map(|(name, &reading)| (name.clone(), reading)));
    }

    pub fn last(&self, name: impl ToString) -> Option<f64> {
        Some(self.0.get(&name.to_string())?.last)
    }

    pub fn mean(&self, name: impl ToString) -> Option<f64> {
        self.0.get(&name.to_string())?.mean
    }

    pub fn rate(&self, name: impl ToString) -> Option<f64> {
        self.0.get(&name.to_string())?.rate
    }

    /// The sum of the rates of the metrics whose names start and end like this.
    pub fn rates(&self, start: &str, end: &str) -> Option<f64> {
        let chosen =
            self.0.iter().filter(|(name, _)| name.starts_with(start) && name.ends_with(end));
        chosen.filter_map(|(_, reading)| reading.rate).reduce(|a, b| a + b)
    }
}

fn number(kind: MetricKind, bits: Option<u64>) -> f64 {
    match (kind, bits.unwrap_or(0)) {
        (MetricKind::Count | MetricKind::Unsigned, bits) => bits as f64,
        (MetricKind::State | MetricKind::Signed, bits) => bits.cast_signed() as f64,
        (MetricKind::Total | MetricKind::Point | MetricKind::Mean, bits) => f64::from_bits(bits),
    }
}
