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

impl Present {
    fn write(&mut self, values: Vec<f64>, track: TrackId, sink: &mut Sink) {
        let (read, written) = &mut self.last;
        for (index, (&value, metric)) in values.iter().zip(&self.gauge.metrics).enumerate() {
            written[index] = match metric.kind {
                // A counter that has fallen was reset, and goes on from there.
                MetricKind::Total => written[index] + (value - read[index]).max(0.0),
                _ => value,
            };
        }
        *read = values;
        let values = written.iter().map(|value| value.to_bits()).collect();
        sink.event(Time::now(), Event::Metric { track, set: self.set, values });
    }
}

pub struct Gauges {
    track: TrackId,
    present: Vec<Present>,
}

impl Gauges {
    /// Keeps those that can be read now, and writes that reading. Totals count from it.
    pub fn new(track: TrackId, all: Vec<Gauge>, sink: &mut Sink) -> Self {
        let present = all.into_iter().filter_map(|mut gauge| {
            let (first, set) = ((gauge.read)()?, sink.metric_set(gauge.metrics.clone()));
            let last = (first.clone(), vec![0.0; first.len()]);
            let mut present = Present { gauge, set, last, has_failed: false };
            present.write(first, track, sink);
            Some(present)
        });
        Self { track, present: present.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty()
    }

    pub fn read(&mut self, sink: &mut Sink) {
        for present in &mut self.present {
            if let Some(values) = (present.gauge.read)() {
                present.write(values, self.track, sink);
            } else if !std::mem::replace(&mut present.has_failed, true) {
                let name = &present.gauge.metrics[0].name;
                sink.notice(format_args!("{name} could not be read, so it has a gap"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::MetricName;
    use crate::spool::spooled;

    #[test]
    fn a_total_starts_at_zero_and_keeps_what_it_gained_before_the_next_reading() {
        let mut counts = [100.0, 350.0, 20.0, 25.0].into_iter();
        let gauge = Gauge::new([MetricName::ThrottlingEvents], move || Some(vec![counts.next()?]));
        let events = spooled(|sink| {
            let mut gauges = Gauges::new(TrackId::fresh(), vec![gauge], sink);
            (0..3).for_each(|_| gauges.read(sink));
        });
        let written = events.iter().map(|(_, event)| match event {
            Event::Metric { values, .. } => f64::from_bits(values[0]),
            _ => panic!("{event:?} was not written"),
        });
        assert_eq!(Vec::from_iter(written), [0.0, 250.0, 250.0, 255.0]);
    }
}
