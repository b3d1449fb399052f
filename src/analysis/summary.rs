//! Reads a trace into a [`Report`].
//!
//! The GPU streams are read first. One pass over the CPU locations then gives both the profiles and
//! what the CPUs did in each idle gap of a GPU. Each pass reads several locations at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::gil::Gil;
use super::gpu::gap_causes::HostActivity;
use super::gpu::host_calls::HostCalls;
use super::gpu::idle::{GapCosts, Gaps};
use super::header::{cost, header};
use super::imbalance::Workers;
use super::location_totals::{Inputs, LocationReader, LocationTotals, Others};
use super::metrics::Metrics;
use super::model::*;
use super::pauses::Pauses;
use super::profile::{self, ProfileKey, Sum, Sums};
use super::resources::{self, Process};
use super::runtimes::{Polling, Runtime, Runtimes};
use super::waits::Waits;
use super::{
    efficiency, files, findings, function_counters, gpu, lost, mpi, openmp, rank_positions, teams,
};
use crate::schema::{Api, TrackKind};
use crate::thread_pool;
use crate::trace::read::{LaunchRank, Location, SamplingEvent, Selection, Stacks};

struct Accumulator<'s, 't> {
    selection: &'s Selection<'t>,
    stacks: Stacks<'t>,
    runtimes: Runtimes,
    workers: Workers,
    in_gaps: GapCosts,
    beside_gpus: HostActivity,
    activity: Activity,
    metrics: Metrics<'t>,
    processes: Vec<Process>,
    profiles: BTreeMap<ProfileKey, Sums>,
    kinds: BTreeMap<ProfileKey, [Sum; Runtime::ALL.len()]>,
    unmeasured_ns: u64,
    /// Count and time, by kind and name.
    spans: BTreeMap<(String, &'t str), (u64, u64)>,
    waits: Waits,
    gil: Gil<'t>,
    host_calls: HostCalls,
    marks: BTreeSet<Mark>,
    io: Vec<Io>,
}

/// `top` limits the idle gaps. The other rankings are whole.
pub fn summarize(selection: &Selection<'_>, top: usize) -> Result<Report> {
    let trace = selection.trace;
    let stacks = Stacks::new(trace);
    let (runtimes, mut workers) = (Runtimes::new(&stacks), Workers::default());
    let work = gpu::work::totals(selection, &runtimes, &mut workers)?;
    let unmeasured = work.devices.values().flat_map(|device| &device.unmeasured);
    let unmeasured_ns = unmeasured.map(|(start, end)| end - start).fold(0, u64::saturating_add);
    let pauses = Pauses::read(selection)?;
    let (gaps, gpus, gpu_uses) = Gaps::find(selection, work.devices, &pauses, top)?;
    let mut all = Accumulator {
        selection,
        stacks,
        runtimes: runtimes.clone(),
        workers,
        in_gaps: GapCosts::default(),
        beside_gpus: HostActivity::default(),
        activity: Activity::new(trace),
        metrics: Metrics::default(),
        processes: Vec::new(),
        profiles: BTreeMap::new(),
        kinds: BTreeMap::new(),
        unmeasured_ns,
        spans: BTreeMap::new(),
        waits: Waits::new(trace),
        gil: Gil::default(),
        host_calls: HostCalls::default(),
        marks: BTreeSet::new(),
        io: Vec::new(),
    };
    let inputs = Inputs { selection, pauses: &pauses, gaps: &gaps, gpu_uses: &gpu_uses };
    let new_reader = || {
        let mut reader = LocationReader::new(inputs, runtimes.clone());
        move |index| reader.read(index)
    };
    thread_pool::run_in_order(&locations_to_read(inputs), new_reader, |index, totals| {
        all.add(index, totals);
        Ok(())
    })?;
    let gpu_uses = gpu_uses.finish(all.beside_gpus, &all.stacks, &mut all.runtimes);

    let (mut profiles, mut kinds) = (Vec::new(), Vec::new());
    for (key, sums) in all.profiles {
        if let Some(by_runtime) = all.kinds.remove(&key) {
            kinds.extend(profile::runtime_shares(trace, key, by_runtime));
        }
        profiles.push(profile::summarize(key, &all.stacks, sums));
    }
    kinds.extend(profile::runtime_shares(
        trace,
        (Class::Gpu, SamplingEvent::default()),
        work.runtimes,
    ));
    let total =
        |((kind, name), (count, ns))| SpanTotal { kind, name: String::from(name), count, ns };
    let mut spans: Vec<_> = all.spans.into_iter().map(total).collect();
    spans.sort_by(|a, b| a.kind.cmp(&b.kind).then(b.ns.cmp(&a.ns)));
    all.io.sort_by_key(|io| Reverse(io.bytes));
    // Each recorder of a job has made the same mark, at about the same time.
    let recorders =
        selection.iter().filter(|(_, location)| location.kind == TrackKind::Marks).count();
    let same_mark = if recorders > 1 { 1_000_000_000 } else { 0 };
    let mut marks = Vec::from_iter(all.marks);
    marks.dedup_by(|next, last| next.name == last.name && next.time_ns - last.time_ns < same_mark);
    let (ve_threads, energy, metrics) = all.metrics.finish();
    let mut threads = all.activity.finish();
    let processes = resources::with_threads(all.processes, &mut threads);
    let teams = teams::find(&threads);
    let outsiders = teams::outsiders(&teams, &threads, !gpu_uses.is_empty());
    let (mpi, of_ranks) =
        mpi::analyse(selection, &mut all.stacks, &mut all.runtimes, &pauses.of_any())?;
    let mut report = Report {
        version: VERSION,
        findings: Vec::new(),
        undecided: Vec::new(),
        efficiency: efficiency::all(&teams, &gpu_uses, &pauses.of_any(), of_ranks),
        trace: header(selection, &pauses),
        lost: lost::read(selection, all.unmeasured_ns)?,
        cost: cost(trace),
        profiles,
        kinds,
        imbalance: all.workers.imbalance(trace, &outsiders),
        gpus,
        kernels: work.kernels,
        copies: work.copies,
        idle_gaps: gaps.finish(all.in_gaps, &all.stacks, &mut all.runtimes),
        gpu_ranges: work.ranges,
        synchronisations: all.host_calls.synchronisations(&all.stacks, &all.runtimes),
        gpu_memory: all.host_calls.memory(&all.stacks, &all.runtimes),
        nccl: all.host_calls.nccl(trace, &work.nccl),
        spans,
        waits: all.waits.finish(&all.stacks, &all.runtimes),
        gil: all.gil.finish(),
        marks,
        io: all.io,
        files: files::totals(selection)?,
        processes: processes.iter().map(|process| process.usage.clone()).collect(),
        ve_threads,
        function_counters: function_counters::analyse(selection, &pauses)?,
        rank_positions: rank_positions::analyse(selection, &all.stacks, &mut all.runtimes)?,
        mpi,
        openmp: openmp::regions(selection)?,
        energy,
        metrics,
    };
    let run = findings::Run {
        selection,
        stacks: &all.stacks,
        runtimes: &all.runtimes,
        threads: &threads,
        teams: &teams,
        processes: &processes,
        gpus: &gpu_uses,
        report: &report,
    };
    (report.findings, report.undecided) = (findings::all(&run)?, findings::undecided(&run));
    Ok(report)
}

/// A filter by device hides the CPUs' tables, but not what they did while a GPU was idle.
fn locations_to_read(Inputs { selection, gaps, gpu_uses, .. }: Inputs<'_, '_>) -> Vec<usize> {
    let shown = selection.iter().filter(|(_, location)| {
        // MPI's and OpenMP's spans have tables of their own. MPI's has only known ranks.
        let is_of_rank = location.api == Some(Api::Mpi) && location.mpi_process.is_some();
        let is_gpu_work = matches!(
            location.kind,
            TrackKind::Stream | TrackKind::Sm | TrackKind::SmWindows | TrackKind::Warps
        );
        !(is_of_rank || location.api == Some(Api::OpenMp) || is_gpu_work)
    });
    let hidden = selection.cpu_locations.iter().copied().filter(|&index| {
        let location = &selection.trace.locations[index];
        selection.locations.binary_search(&index).is_err()
            && (gaps.watch(location).is_concerned() || gpu_uses.watch(location).is_concerned())
    });
    shown.map(|(index, _)| index).chain(hidden).collect()
}

impl<'t> Accumulator<'_, 't> {
    fn add(&mut self, index: usize, mut own: LocationTotals<'t>) {
        let (selection, stack_of) = (self.selection, self.stacks.adopt(&own.frames));
        for ((gap, event, stack), sum) in own.in_gaps {
            *self.in_gaps.entry((gap, event, stack_of(stack))).or_default() += sum;
        }
        self.beside_gpus.merge(own.beside_gpus, &stack_of);
        if selection.locations.binary_search(&index).is_err() {
            return;
        }
        let location = &selection.trace.locations[index];
        self.metrics.add(selection, location, own.metrics);
        self.processes.extend(own.process);
        self.activity.begin_location(own.activity, &stack_of);
        if let Some(class) = Class::running(location) {
            let costs = own.costs.iter_mut().flat_map(|(_, costs)| costs);
            costs.for_each(|(stack, _)| *stack = stack_of(*stack));
            self.distribute(class, location, own.costs);
            // A thread may have run without being sampled.
            for thread in self.activity.current_threads() {
                let (name, process, rank) = self.identify(location, thread);
                let parent =
                    selection.trace.parent_of(selection.trace.owner_of_stack(location, thread));
                self.activity.name(thread, &name, &process, rank, parent);
            }
            self.activity.end_location(&self.stacks, class, location);
        }
        self.add_others(location, own.others);
    }

    fn add_others(&mut self, location: &Location, others: Others<'t>) {
        let Others { unmeasured_ns, spans, io, marks, waits, gil, host_calls } = others;
        let (selection, trace) = (self.selection, self.selection.trace);
        self.unmeasured_ns = self.unmeasured_ns.saturating_add(unmeasured_ns);
        self.marks.extend(marks);
        self.waits.merge(waits);
        self.gil.merge(gil);
        self.host_calls.merge(host_calls);
        for (region, (count, ns)) in spans {
            let total =
                self.spans.entry((span_kind(location), &trace.region(region).name)).or_default();
            *total = (total.0 + count, total.1.saturating_add(ns));
        }
        for (tid, (operations, bytes)) in io {
            let location = selection.in_recording(location, &location.name_for(tid));
            self.io.push(Io { location, operations, bytes });
        }
    }

    /// The name, the process and the rank of the thread whose outermost frame is `thread`.
    fn identify(&self, location: &Location, thread: u32) -> (String, String, Option<LaunchRank>) {
        let (selection, trace) = (self.selection, self.selection.trace);
        let process = match (location.pid, self.stacks.ids(thread).0) {
            (None, Some(pid)) => selection.in_recording(location, &format!("process {pid}")),
            _ => selection.process(location),
        };
        let name = self.stacks.thread_name(thread).unwrap_or(&location.name);
        (name.into(), process, trace.rank_of(location, trace.owner_of_stack(location, thread)))
    }

    /// Adds the location's costs to those of its class, its threads and its rank.
    fn distribute(
        &mut self,
        class: Class,
        location: &Location,
        costs: Vec<(SamplingEvent, Vec<(u32, Sum)>)>,
    ) {
        let trace = self.selection.trace;
        let mut threads = BTreeMap::<(ProfileKey, u32), [Sum; Runtime::ALL.len()]>::new();
        for (sampling_event, costs) in costs.into_iter().filter(|(_, costs)| !costs.is_empty()) {
            let mut polling = FxHashMap::<u32, Polling>::default();
            for &(stack, sum) in &costs {
                let polling = polling.entry(self.stacks.frames[stack as usize].thread).or_default();
                self.runtimes.add_to(polling, &self.stacks, stack, sum.amount);
            }
            let is_time = sampling_event.measures_time(trace);
            let profile = self.profiles.entry((class, sampling_event)).or_default();
            for (stack, sum) in costs {
                profile.add(stack, sum);
                let thread = self.stacks.frames[stack as usize].thread;
                let runtime = match self.runtimes.may_poll(&self.stacks, stack) {
                    true => polling[&thread].runtime(),
                    false => self.runtimes.of_stack(&self.stacks, stack),
                };
                if is_time {
                    self.activity.add_total(
                        &self.stacks,
                        &self.runtimes,
                        (stack, runtime),
                        sum.time,
                    );
                }
                threads.entry(((class, sampling_event), thread)).or_default()[runtime as usize] +=
                    sum;
            }
        }
        for ((key, thread), sums) in threads.into_iter().filter(|_| class != Class::Gpu) {
            let (name, process, rank) = self.identify(location, thread);
            let kinds = self.kinds.entry(key).or_default();
            kinds.iter_mut().zip(sums).for_each(|(kind, sum)| *kind += sum);
            for (runtime, sum) in
                Runtime::ALL.into_iter().zip(sums).filter(|(_, sum)| sum.amount > 0.0)
            {
                self.workers.thread(key, process.clone(), &name).add(runtime, sum);
                if let Some(rank) = rank {
                    self.workers.rank(key, rank).add(runtime, sum);
                }
            }
        }
    }
}

/// What the table of calls, ranges and waits calls the spans of a location.
fn span_kind(location: &Location) -> String {
    use TrackKind::*;
    let api = location.api.map_or("API", Api::name);
    match location.kind {
        ApiCalls => format!("{api} call"),
        Ranges => format!("{api} range"),
        Syscalls => "system call".into(),
        Waits => "wait".into(),
        Thread
        | Cpu
        | Marks
        | TrackKind::Gil
        | Io
        | DeviceThread
        | Stream
        | DeviceSamples
        | SmWindows
        | Sm
        | Warps
        | NotRecorded
        | Metrics
        | Pauses
        | LostRecords => "other".into(),
    }
}
