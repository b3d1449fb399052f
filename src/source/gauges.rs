//! Metrics that are polled, and that a machine may or may not have.

use crate::clock::Time;
use crate::event::{Event, Metric, MetricKind, MetricSetId, TrackId};
use crate::spool::Sink;

/// Some metrics that one call reads together. Their values are `f64`.
pub struct Gauge {
    metrics: Vec<Metric>,
    read: Box<dyn FnMut() -> Option<Vec<f64>> + Send>,
}

impl Gauge {
    pub fn new(
        metrics: impl IntoIterator<Item: Into<Metric>>,
        read: impl FnMut() -> Option<Vec<f64>> + Send + 'static,
    ) -> Self {
        Self { metrics: metrics.into_iter().map(Into::into).collect(), read: Box::new(read) }
    }
}

struct Present {
    gauge: Gauge,
    set: MetricSetId,
    /// The last values as they were read, and as they were written.
    last: (Vec<f64>, Vec<f64>),
    has_failed: bool,
}

pub struct Gauges {
    track: TrackId,
    present: Vec<Present>,
}

impl Gauges {
    /// Keeps those that can be read now. Their totals count from now.
    pub fn new(track: TrackId, all: Vec<Gauge>, sink: &mut Sink) -> Self {
        let present = all.into_iter().filter_map(|mut gauge| {
            let (first, set) = ((gauge.read)()?, sink.metric_set(gauge.metrics.clone()));
            Some(Present {
                set,
                last: (first, vec![0.0; gauge.metrics.len()]),
                gauge,
                has_failed: false,
            })
        });
        Self { track, present: present.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty()
    }

    pub fn read(&mut self, sink: &mut Sink) {
        for Present { gauge, set, last: (read, written), has_failed } in &mut self.present {
            let (Some(values), time) = ((gauge.read)(), Time::now()) else {
                if !std::mem::replace(has_failed, true) {
                    let name = &gauge.metrics[0].name;
                    sink.notice(format_args!("{name} could not be read, so it has a gap"));
                }
                continue;
            };
            for (index, (&value, metric)) in values.iter().zip(&gauge.metrics).enumerate() {
                written[index] = match metric.kind {
                    // A counter that has fallen was reset, and goes on from there.
                    MetricKind::Total => written[index] + (value - read[index]).max(0.0),
                    _ => value,
                };
            }
            *read = values;
            let values = written.iter().map(|value| value.to_bits()).collect();
            sink.event(time, Event::Metric { track: self.track, set: *set, values });
        }
    }
}
