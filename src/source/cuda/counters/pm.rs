//! CUPTI's PM sampling: the GPU samples its own counters, over the work of all processes.

use std::ffi::{CStr, CString};
use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use cupti_sys::Error;
use cupti_sys::cupti::{CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, Cupti};
use cupti_sys::driver::Driver;

use super::pm_config::{self, Chip, Configuration};
use super::pm_sampler::{Decoded, Sample, Sampler};
use super::{
    Label, MetricSet, PCIE_READ, PCIE_WRITE, Reader, Rows, SM_ACTIVE, TENSOR_ACTIVE, Wishes, mean,
};
use crate::clock::{self, Reading};
use crate::event::{Metric, MetricKind};
use crate::source::cuda::gpus::Gpu;
use crate::source::{Stop, Ticker};
use crate::spool::Sink;

/// Each call to decode costs some 2 ms, so it waits for this many samples, or this long.
const DECODE_SAMPLES: u64 = 250;
const DECODE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
enum Scale {
    AsIs,
    Percent,
    PerSecond,
}

/// In the order in which they are kept where a chip cannot count them all in one pass.
const METRICS: [(&CStr, Scale, Label); 10] = [
    (c"sm__cycles_active.avg.pct_of_peak_sustained_elapsed", Scale::Percent, SM_ACTIVE),
    (
        c"sm__cycles_active.min.pct_of_peak_sustained_elapsed",
        Scale::Percent,
        ("cuda::sm_active_min", "1", "The same for the least busy SM"),
    ),
    (
        c"sm__cycles_active.max.pct_of_peak_sustained_elapsed",
        Scale::Percent,
        ("cuda::sm_active_max", "1", "The same for the most busy SM"),
    ),
    (
        c"sm__warps_active_realtime.avg.per_cycle_elapsed",
        Scale::AsIs,
        ("cuda::resident_warps", "warps", "Warps on an SM, mean over SMs"),
    ),
    (
        c"sm__inst_executed_realtime.sum",
        Scale::PerSecond,
        ("cuda::instructions", "1/s", "Warp instructions of all SMs"),
    ),
    (
        c"sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed",
        Scale::Percent,
        TENSOR_ACTIVE,
    ),
    (
        c"dram__bytes_read.sum",
        Scale::PerSecond,
        ("cuda::memory_read", "B/s", "Traffic from device memory"),
    ),
    (
        c"dram__bytes_write.sum",
        Scale::PerSecond,
        ("cuda::memory_write", "B/s", "Traffic to device memory"),
    ),
    (c"pcie__read_bytes.sum", Scale::PerSecond, PCIE_READ),
    (c"pcie__write_bytes.sum", Scale::PerSecond, PCIE_WRITE),
];

/// CUPTI's profiler, started in the recorder.
pub struct Profiler {
    cupti: &'static Cupti,
}

impl Profiler {
    pub fn start(driver: &Driver) -> Result<Self, Error> {
        let cupti = Box::leak(Box::new(Cupti::load(driver)?));
        pm_config::start_profiler(driver, cupti)?;
        Ok(Self { cupti })
    }

    pub fn list(&self, device: usize) -> Result<Vec<String>> {
        Ok(Configuration::empty(&Chip::of(self.cupti, device).map_err(explain)?)?.list()?)
    }

    pub fn sample(
        &self,
        gpu: &Gpu,
        device: usize,
        wishes: &Wishes,
        sink: &mut Sink,
    ) -> Result<Box<dyn Reader>> {
        let chip = Chip::of(self.cupti, device).map_err(explain)?;
        let (mut names, mut metrics) = (Vec::new(), Vec::new());
        for (index, text) in wishes.metrics.iter().enumerate() {
            let name = &*Box::leak(CString::new(text.as_str())?.into_boxed_c_str());
            let alone = Configuration::new(&chip, &[name])
                .with_context(|| format!("it cannot sample {text}"))?;
            names.push(name);
            Configuration::new(&chip, &names).with_context(|| {
                format!("it cannot sample {text} beside {}", wishes.metrics[..index].join(", "))
            })?;
            let (unit, description) = alone.describe(name).unwrap_or_default();
            let metric =
                Metric::new(&format!("cuda::{text}"), &unit, &description, MetricKind::Mean);
            metrics.push((Scale::AsIs, metric));
        }
        let defaults = &METRICS[..if wishes.set == MetricSet::Sm { 1 } else { METRICS.len() }];
        let all: Vec<_> =
            names.iter().copied().chain(defaults.iter().map(|metric| metric.0)).collect();
        let (mut configuration, mut missing) = (Configuration::new(&chip, &all), Vec::new());
        let all_fit = configuration.is_ok();
        for &(name, scale, label) in defaults {
            names.push(name);
            match (!all_fit).then(|| Configuration::new(&chip, &names)) {
                Some(Err(_)) => {
                    names.pop();
                    missing.push(label.0);
                    continue;
                }
                Some(larger) => configuration = larger,
                None => {}
            }
            metrics.push((scale, mean(label)));
        }
        let configuration = configuration.or_else(|_| Configuration::new(&chip, &names));
        let sampler = configuration
            .and_then(|it| Sampler::start(it, device, wishes.interval))
            .map_err(explain)?;
        if !missing.is_empty() {
            sink.notice(format_args!(
                "{} cannot sample {} beside the rest",
                gpu.name,
                missing.join(", ")
            ));
        }
        let interval = clock::nanoseconds(wishes.interval);
        Ok(Box::new(Pm {
            sampler,
            metrics,
            interval,
            covered: Reading::now().real,
            is_first: true,
        }))
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error.code {
        Some(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) => anyhow!(
            "the driver reserves the counters for administrators: load the nvidia module with \
             NVreg_RestrictProfilingToAdminUsers=0"
        ),
        Some(_) => anyhow!("{error}; another profiler or DCGM may hold the counters"),
        None => error.into(),
    }
}

struct Pm {
    sampler: Sampler,
    metrics: Vec<(Scale, Metric)>,
    interval: u64,
    /// The real time up to which samples are written or counted as lost.
    covered: u64,
    is_first: bool,
}

impl Reader for Pm {
    fn metrics(&self) -> Vec<Metric> {
        self.metrics.iter().map(|(_, metric)| metric.clone()).collect()
    }

    fn run(mut self: Box<Self>, rows: &Rows, sink: &mut Sink, stop: &Stop) -> Result<()> {
        let batch = Duration::from_nanos(self.interval.saturating_mul(DECODE_SAMPLES));
        let mut ticker = Ticker::new(batch.min(DECODE_INTERVAL));
        let mut has_warned = false;
        while ticker.wait(stop, sink) && !rows.is_revoked() {
            let decoded = self.decode(rows, sink)?;
            if decoded == Decoded::Overflow {
                self.sampler.restart()?;
                self.lose_until(Reading::now(), rows, sink);
            }
            if decoded != Decoded::All && !mem::replace(&mut has_warned, true) {
                sink.notice(format_args!(
                    "the recorder fell behind the readouts of {}; if it was not held up, use a \
                     longer --cuda-readout-interval, or `--cuda-metric-set sm`",
                    rows.gpu
                ));
            }
            sink.flush();
        }
        self.sampler.stop()?;
        let stopped = Reading::now();
        if self.decode(rows, sink)? != Decoded::All {
            self.lose_until(stopped, rows, sink);
        }
        Ok(())
    }
}

impl Pm {
    /// Counts a gap that no later sample will show.
    fn lose_until(&mut self, end: Reading, rows: &Rows, sink: &mut Sink) {
        sink.lost(end.time, &rows.gpu, end.real.saturating_sub(self.covered) / self.interval);
        (self.covered, self.is_first) = (end.real, true);
    }

    /// Writes the samples that have come.
    fn decode(&mut self, rows: &Rows, sink: &mut Sink) -> Result<Decoded, Error> {
        // Samples are stamped in real time, which is steered, so it is compared anew each time.
        let (clock, mut bits) = (Reading::now(), Vec::new());
        self.sampler.decode(|Sample { start, end, values }| {
            let (time, seconds) = (clock.time_of(end), end.saturating_sub(start) as f64 / 1e9);
            let last_end = mem::replace(&mut self.covered, end);
            if mem::take(&mut self.is_first) {
                // The first sample reaches back to whenever the counters were last reset.
                return;
            }
            sink.lost(time, &rows.gpu, start.saturating_sub(last_end) / self.interval);
            bits.clear();
            bits.extend(values.iter().zip(&self.metrics).map(|(value, (scale, _))| match scale {
                Scale::AsIs => value.to_bits(),
                Scale::Percent => (value / 100.0).to_bits(),
                Scale::PerSecond => (value / seconds).to_bits(),
            }));
            match bits.iter().all(|&bits| f64::from_bits(bits).is_finite()) {
                true => rows.write(sink, time, &bits),
                false => sink.lost(time, &rows.gpu, 1),
            }
        })
    }
}
