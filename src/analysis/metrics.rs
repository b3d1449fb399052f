//! Summarizes each metric, and derives energy and the rates of VE threads from the metrics.

use std::collections::BTreeMap;

use super::model::{Energy, MetricSummary, VeThread};
use super::pauses::Pauses;
use crate::schema::{MetricName, TrackKind, unit};
use crate::trace::read::{Location, Metric, Selection, Trace};

/// The readings of one metric on one location.
#[derive(Clone, Copy, Default)]
struct Series {
    count: u64,
    /// The time from its first reading to its last, without pauses.
    ns: u64,
    time: u64,
    first_value: f64,
    value: f64,
    sum: f64,
    max: f64,
    /// The last step up, and all of them.
    step: f64,
    increase: f64,
    /// Whether it has fallen, and so is no running total, whatever its definition says.
    has_fallen: bool,
    /// Value times nanoseconds, by the trapezoidal rule.
    area: f64,
}

/// Each rate of a VE thread, and the total whose steps weigh its readings.
pub const VE_RATES: [(MetricName, MetricName); 3] = [
    (MetricName::VeMflops, MetricName::VeUserCycles),
    (MetricName::VeAverageVectorLength, MetricName::VeVectorInstructions),
    (MetricName::VeVectorOperationRatio, MetricName::VeUserCycles),
];

pub struct MetricsReader<'p, 't> {
    pauses: &'p Pauses,
    /// Of the location being read, by metric.
    series: Vec<Series>,
    used: Vec<u32>,
    /// For a metric in `VE_RATES`, its row there and the metric that weighs it.
    rates: Vec<Option<(usize, Option<usize>)>>,
    cycles: Option<usize>,
    /// The VE thread being read: its name, and weighted sums and weights.
    pub ve_thread: Option<&'t str>,
    ve_sums: [(f64, f64); 3],
    ve_threads: Vec<VeThread>,
}

pub struct LocationMetrics {
    /// By metric.
    series: Vec<(u32, Series)>,
    ve_threads: Vec<VeThread>,
}

#[derive(Default)]
pub struct Metrics<'t> {
    ve_threads: Vec<VeThread>,
    energy: Vec<Energy>,
    summaries: BTreeMap<(String, &'t str), (&'t Metric, Series)>,
}

impl<'p, 't> MetricsReader<'p, 't> {
    pub fn new(trace: &'t Trace, pauses: &'p Pauses) -> Self {
        let find = |name| trace.metrics.iter().position(|metric| metric.known == Some(name));
        let rate = |metric: &Metric| {
            let row = VE_RATES.iter().position(|rate| Some(rate.0) == metric.known)?;
            Some((row, find(VE_RATES[row].1)))
        };
        Self {
            pauses,
            series: vec![Series::default(); trace.metrics.len()],
            used: Vec::new(),
            rates: trace.metrics.iter().map(rate).collect(),
            cycles: find(MetricName::VeUserCycles),
            ve_thread: None,
            ve_sums: Default::default(),
            ve_threads: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, location: &Location, time: u64, metric: u32, value: f64) {
        let id = metric as usize;
        if self.cycles == Some(id) && value < self.series[id].value {
            self.end_ve_thread(location);
        }
        let series = &mut self.series[id];
        if series.count == 0 {
            self.used.push(metric);
            *series = Series { time, first_value: value, value, max: value, ..*series };
        }
        if self.pauses.splits(location, (series.time, time)) {
            (series.time, series.value) = (time, value);
        }
        // A VE thread that takes over a location starts its totals from zero.
        series.has_fallen |= value < series.value && location.kind != TrackKind::DeviceThread;
        series.step = if value < series.value { value.max(0.0) } else { value - series.value };
        series.increase += series.step;
        series.area += (series.value + value) / 2.0 * (time - series.time) as f64;
        series.ns += time - series.time;
        series.sum += value;
        series.max = series.max.max(value);
        (series.count, series.time, series.value) = (series.count + 1, time, value);
        if let Some((row, total)) = self.rates[id] {
            let total = total.map(|total| self.series[total]).filter(|total| total.count > 0);
            let weight = total.map_or(1.0, |total| total.step);
            self.ve_sums[row].0 += value * weight;
            self.ve_sums[row].1 += weight;
        }
    }

    fn end_ve_thread(&mut self, location: &Location) {
        let name = self.ve_thread.take().unwrap_or(&location.name);
        let means = std::mem::take(&mut self.ve_sums).map(|(sum, n)| (n > 0.0).then(|| sum / n));
        if means.iter().any(Option::is_some) {
            let [mflops, vector_length, vector_operation_ratio] = means;
            let name = name.into();
            self.ve_threads.push(VeThread { name, mflops, vector_length, vector_operation_ratio });
        }
    }

    pub fn end_location(&mut self, location: &Location) -> LocationMetrics {
        self.end_ve_thread(location);
        let series =
            self.used.drain(..).map(|id| (id, std::mem::take(&mut self.series[id as usize])));
        LocationMetrics {
            series: series.collect(),
            ve_threads: std::mem::take(&mut self.ve_threads),
        }
    }
}

impl<'t> Metrics<'t> {
    pub fn add(&mut self, selection: &Selection<'t>, location: &Location, own: LocationMetrics) {
        self.ve_threads.extend(own.ve_threads);
        let device = selection.device(location);
        for (id, series) in own.series {
            let metric = &selection.trace.metrics[id as usize];
            let seconds = series.ns as f64 / 1e9;
            let joules = match metric.unit.as_str() {
                unit::JOULE if metric.is_total() => {
                    (!series.has_fallen).then_some((series.increase, false))
                }
                unit::JOULE => Some((series.sum - series.first_value, false)),
                unit::WATT => Some((series.area / 1e9, true)),
                _ => None,
            };
            if let Some((joules, estimated)) = joules.filter(|_| seconds > 0.0) {
                let (device, metric, watts) =
                    (device.clone(), metric.name.clone(), joules / seconds);
                self.energy.push(Energy { device, metric, joules, watts, estimated });
            }
            if !metric.is_cpu_number() && !metric.is_about_recording() {
                let first = (metric, Series { max: series.max, ..Series::default() });
                let (_, all) =
                    self.summaries.entry((device.clone(), &metric.name)).or_insert(first);
                all.count += series.count;
                all.sum += series.sum;
                all.has_fallen |= series.has_fallen;
                all.increase += series.increase;
                all.max = all.max.max(series.max);
            }
        }
    }

    pub fn finish(mut self) -> (Vec<VeThread>, Vec<Energy>, Vec<MetricSummary>) {
        // A device that counts its energy needs no estimate.
        let counted = self.energy.iter().filter(|energy| !energy.estimated);
        let counted: Vec<_> = counted.map(|energy| energy.device.clone()).collect();
        self.energy.retain(|energy| !energy.estimated || !counted.contains(&energy.device));
        let summaries = self.summaries.into_iter().map(|((device, name), (metric, all))| {
            let is_total = metric.is_total() && !all.has_fallen;
            MetricSummary {
                device,
                name: name.into(),
                unit: metric.unit.clone(),
                readings: all.count,
                increase: is_total.then_some(all.increase),
                mean: (!is_total).then_some(all.sum / all.count as f64),
                max: (!is_total).then_some(all.max),
            }
        });
        (self.ve_threads, self.energy, summaries.collect())
    }
}
