//! Records the activity of each whole GPU, with the best counters that are available.

mod gpm;
mod pm;
mod pm_config;
mod pm_metrics;
mod pm_names;
mod pm_sampler;
mod utilization;

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::gpus::{Gpu, Gpus};
use super::{Config, NVML_INTERVAL};
use crate::event::{Event, Metric, MetricSetId, Owner, TrackId};
use crate::message::{advice, one_line};
use crate::schema::{ArchiveProperty, TrackName};
use crate::source::{Setup, Stop};
use crate::spool::{Sink, Spool};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Counters {
    /// The first of pm, gpm and nvml that works
    Auto,
    /// CUPTI's PM sampling: the most and the fastest, but only one tool can have it
    Pm,
    /// NVML's performance monitor (Hopper and later), about every 100 ms
    Gpm,
    /// NVML's share of time in which any kernel ran
    Nvml,
    /// None
    Off,
}

/// What PM sampling reads, beside the metrics that the user names.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum MetricSet {
    /// SM activity, warps, instructions, tensor cores, memory and PCIe
    Full,
    /// SM activity alone, for the least CPU time
    Sm,
}

#[derive(Clone, Debug)]
pub struct CounterOptions {
    pub counters: Counters,
    pub interval: Duration,
    pub set: MetricSet,
    /// Further metrics, by CUPTI's names.
    pub metrics: Vec<String>,
    /// Whether the recording is of a whole node, where users' own profilers may want the counters.
    pub is_shared_node: bool,
}

impl Default for CounterOptions {
    fn default() -> Self {
        let (counters, interval) = (Counters::Auto, Duration::from_millis(1));
        Self {
            counters,
            interval,
            set: MetricSet::Full,
            metrics: Vec::new(),
            is_shared_node: false,
        }
    }
}

/// The recorder's claim on PM counters that `auto` chose. It is revoked if the command wants them.
#[derive(Default)]
pub struct Reservation {
    is_revoked: AtomicBool,
    holders: AtomicUsize,
}

impl Reservation {
    /// True once the counters are free.
    pub fn revoke(&self) -> bool {
        self.is_revoked.store(true, Ordering::Release);
        self.holders.load(Ordering::Acquire) == 0
    }
}

pub const BEST_FIRST: [Counters; 3] = [Counters::Pm, Counters::Gpm, Counters::Nvml];

impl Counters {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pm => "PM sampling",
            Self::Gpm => "GPM",
            Self::Nvml => "NVML's utilisation",
            Self::Auto | Self::Off => "none",
        }
    }
}

/// Counters that are running.
pub trait Reader: Send {
    fn metrics(&self) -> Vec<Metric>;

    /// Writes the metrics until the stop, or until the reservation is revoked.
    fn run(self: Box<Self>, output: &Output, sink: &mut Sink, stop: &Stop) -> Result<()>;
}

/// Where one GPU's readouts go.
pub struct Output {
    gpu: String,
    track: TrackId,
    set: MetricSetId,
    reservation: Option<Arc<Reservation>>,
}

impl Output {
    fn is_revoked(&self) -> bool {
        self.reservation
            .as_ref()
            .is_some_and(|reservation| reservation.is_revoked.load(Ordering::Acquire))
    }

    fn write(&self, sink: &mut Sink, time: crate::clock::Time, bits: &[u64]) {
        sink.event(time, Event::Metric { track: self.track, set: self.set, values: bits.into() });
    }
}

/// Starts counters. CUPTI is loaded only if PM sampling is asked for.
pub struct Starter<'a> {
    gpus: &'a Gpus,
    options: &'a CounterOptions,
    profiler: OnceCell<Result<pm::Profiler, cupti_sys::Error>>,
}

impl<'a> Starter<'a> {
    pub fn new(gpus: &'a Gpus, options: &'a CounterOptions) -> Self {
        Self { gpus, options, profiler: OnceCell::new() }
    }

    pub fn start(&self, kind: Counters, gpu: &Gpu, sink: &mut Sink) -> Result<Box<dyn Reader>> {
        if kind != Counters::Pm {
            return start_by_nvml(kind, gpu, self.options.interval);
        }
        let profiler = self.profiler.get_or_init(|| pm::Profiler::start(self.gpus.driver));
        profiler.as_ref().map_err(Clone::clone)?.sample(
            gpu,
            self.gpus.ordinal(gpu)?,
            self.options,
            sink,
        )
    }
}

fn start_by_nvml(kind: Counters, gpu: &Gpu, interval: Duration) -> Result<Box<dyn Reader>> {
    let start = if kind == Counters::Gpm { gpm::start } else { utilization::start };
    start(gpu, interval.max(NVML_INTERVAL))
}

/// A line for each metric that `--cuda-metric` can name on the first GPU.
pub fn list_metrics() -> Result<Vec<String>> {
    // The definitions of the GPUs are discarded.
    let gpus = Gpus::find(&mut Spool::new().1)?;
    pm::Profiler::start(gpus.driver)?.list(gpus.ordinal(&gpus.all[0])?)
}

/// The counters to try, in order, and why better ones are not among them.
fn choices(
    Config { counter_options: options, settings, .. }: &Config,
) -> (&[Counters], Option<&'static str>) {
    match options.counters {
        Counters::Off => (&[], None),
        Counters::Auto if !options.metrics.is_empty() => (&[Counters::Pm], None),
        Counters::Auto if settings.pc_interval.is_some() => {
            (&BEST_FIRST[1..], Some("PM sampling: PC sampling has the counters"))
        }
        Counters::Auto if options.is_shared_node => (
            &BEST_FIRST[1..],
            Some("`--cuda-counters pm` would take the counters from users' own profilers"),
        ),
        // These need no thread that decodes samples.
        Counters::Auto if settings.budget.is_some() => {
            (&BEST_FIRST[1..], Some("--overhead: `--cuda-counters pm` takes more CPU time"))
        }
        Counters::Auto => (&BEST_FIRST, None),
        _ => (std::slice::from_ref(&options.counters), None),
    }
}

pub fn prepare(
    config: &Config,
    gpus: &Gpus,
    reservation: &Arc<Reservation>,
    setup: &mut Setup,
) -> Result<()> {
    let ((choices, why_not), starter) =
        (choices(config), Starter::new(gpus, &config.counter_options));
    for gpu in gpus.all.iter().filter(|_| !choices.is_empty()) {
        let mut failures = Vec::from_iter(why_not.map(String::from));
        let chosen = choices.iter().find_map(|&choice| {
            let started = starter.start(choice, gpu, &mut setup.sink);
            let note = |error: anyhow::Error| {
                failures.push(format!("{}: {}", choice.name(), one_line(&error)))
            };
            Some((choice, started.map_err(note).ok()?))
        });
        let (name, failures) = (&gpu.name, failures.join("; "));
        let Some((choice, reader)) = chosen else {
            if choices.len() == 1 {
                let remedy = match config.counter_options.metrics.is_empty() {
                    true => "use `--cuda-counters auto`, which falls back",
                    false => {
                        "`--list-cuda-metrics` shows the names; metrics that do not fit into one pass need separate runs"
                    }
                };
                return Err(advice(format!("cannot read {name} by {failures}"), remedy));
            }
            setup
                .sink
                .incomplete(format_args!("the activity of {name} is not recorded ({failures})"));
            continue;
        };
        let why = if failures.is_empty() { failures } else { format!(" ({failures})") };
        setup.sink.notice(format_args!("the activity of {name} comes from {}{why}", choice.name()));
        setup.sink.property_of(
            name,
            ArchiveProperty::CudaCounters,
            format!("{choice:?}").to_lowercase(),
        );
        let track = setup.sink.track(TrackName::DeviceMetrics(name), Owner::Device(gpu.id));
        let reservation =
            Some(reservation.clone()).filter(|_| choice == Counters::Pm && choices.len() > 1);
        reservation
            .iter()
            .for_each(|reservation| _ = reservation.holders.fetch_add(1, Ordering::AcqRel));
        let output = Output {
            gpu: name.clone(),
            track,
            set: setup.sink.metric_set(reader.metrics()),
            reservation,
        };
        let (gpu, interval) = (gpu.clone(), config.counter_options.interval);
        setup.add_worker(format!("{name} activity"), move |sink, stop| {
            let outcome = reader.run(&output, sink, stop);
            output
                .reservation
                .iter()
                .for_each(|reservation| _ = reservation.holders.fetch_sub(1, Ordering::AcqRel));
            match outcome {
                Ok(()) if !stop.is_requested() => fall_back(&gpu, interval, output, sink, stop),
                outcome => outcome,
            }
        });
    }
    Ok(())
}

/// Continues with GPM or NVML, after the PM counters were left to the command, or gave no values.
fn fall_back(
    gpu: &Gpu,
    interval: Duration,
    output: Output,
    sink: &mut Sink,
    stop: &Stop,
) -> Result<()> {
    let start =
        |kind: Counters| start_by_nvml(kind, gpu, interval).map(|reader| (kind.name(), reader));
    let (source, reader) = start(Counters::Gpm).or_else(|_| start(Counters::Nvml))?;
    let reason = match output.is_revoked() {
        true => "to leave the counters to the command; `--cuda-counters pm` keeps them",
        false => "because this CUPTI's PM samples have no values",
    };
    sink.notice(format_args!("the activity of {} now comes from {source}, {reason}", gpu.name));
    // The two kinds of counter share names, but their readings mean different things.
    let track = sink.track(TrackName::DeviceMetricsBy(&gpu.name, source), Owner::Device(gpu.id));
    let set = sink.metric_set(reader.metrics());
    reader.run(&Output { track, set, reservation: None, ..output }, sink, stop)
}
