//! What the rules look at, and how they word what they find.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use crate::analysis::function_name::without_parameters;
use crate::analysis::gpu::gap_causes::GpuUse;
use crate::analysis::intervals::{Interval, length_without};
use crate::analysis::model::{Evidence, Finding, Report};
use crate::analysis::overhead::Overhead;
use crate::analysis::resources::Process;
use crate::analysis::runtimes::Runtimes;
use crate::analysis::teams::Team;
use crate::analysis::thread::{Spent, Thread};
use crate::trace::read::{Selection, Stacks};

/// A finding costs at least this share of the recorded time, and at least this long.
const LEAST_SHARE: f64 = 0.1;
const LEAST_NS: f64 = 1e8;
/// An inlined function with less than this share of a time, such as an operator, is not its place.
const LEAST_INLINED: f64 = 0.3;
const LONGEST_NAME: usize = 80;

pub struct Run<'a> {
    pub selection: &'a Selection<'a>,
    pub stacks: &'a Stacks<'a>,
    pub runtimes: &'a Runtimes,
    pub threads: &'a [Thread],
    pub teams: &'a [Team<'a>],
    pub processes: &'a [Process],
    pub gpus: &'a [GpuUse],
    pub report: &'a Report,
}

/// The time that the working threads lost to one overhead.
pub struct Burden<'a> {
    /// The mean of the threads, and its share of their time.
    pub ns: f64,
    pub share: f64,
    /// How many lost a noticeable part of their time, and which lost most.
    pub threads: usize,
    pub worst: &'a Thread,
    pub stack: u32,
}

impl<'a> Run<'a> {
    /// The selected time, without pauses.
    pub fn elapsed(&self) -> f64 {
        self.recorded((self.report.trace.from_ns, self.report.trace.to_ns))
    }

    pub fn recorded(&self, interval: Interval) -> f64 {
        length_without(interval, &self.report.trace.pauses) as f64
    }

    pub fn matters(&self, cost: f64) -> bool {
        cost >= LEAST_NS.max(LEAST_SHARE * self.elapsed())
    }

    /// The GPU with the greatest cost, if that matters and is a fifth of its time in use.
    pub fn worst_gpu(&self, cost: impl Fn(&GpuUse) -> f64) -> Option<(&'a GpuUse, f64)> {
        let costs = self.gpus.iter().map(|gpu| (gpu, cost(gpu)));
        greatest(
            costs.filter(|&(gpu, ns)| self.matters(ns) && ns >= 0.2 * self.recorded(gpu.in_use)),
        )
    }

    /// Whether the CPUs' threads have samples that measure time. Those of page faults do not.
    pub fn has_cpu_times(&self) -> bool {
        self.threads.iter().any(|thread| !thread.is_on_ve && thread.running() > 0.0)
    }

    /// The threads on CPUs that were active for a quarter of the run, with that time.
    pub fn workers(&self) -> impl Iterator<Item = (&'a Thread, f64)> {
        let least = 0.25 * self.elapsed();
        let running = |thread: &Thread| thread.running().max(thread.on_cpu());
        // A thread that does nothing but wait holds nobody up.
        let threads = self.threads.iter().filter(move |t| !t.is_on_ve && running(t) >= 0.1 * least);
        let active = threads.map(move |t| (t, running(t) + t.blocked_in_overheads));
        active.filter(move |worker| worker.1 >= least)
    }

    /// The threads that ran or waited for a CPU for a quarter of the run, where that is known.
    pub fn threads_that_want_a_cpu(&self) -> impl Iterator<Item = &'a Thread> {
        let least = 0.25 * self.elapsed();
        self.threads.iter().filter(move |t| t.runnable.is_some() && t.wanted_cpu() >= least)
    }

    pub fn burden(&self, overhead: Overhead) -> Option<Burden<'a>> {
        let spent = |thread: &Thread| thread.overheads[overhead as usize];
        let workers: Vec<_> = self.workers().collect();
        let (worst, _) = greatest(workers.iter().map(|&(thread, _)| (thread, spent(thread).ns)))?;
        let mut all = Spent::default();
        workers.iter().for_each(|worker| all.merge(spent(worker.0)));
        let burden = Burden {
            ns: all.ns / workers.len() as f64,
            share: all.ns / workers.iter().map(|worker| worker.1).sum::<f64>(),
            threads: workers.iter().filter(|(thread, ns)| spent(thread).ns >= 0.05 * ns).count(),
            worst,
            stack: spent(worst).stack,
        };
        self.matters(burden.ns).then_some(burden)
    }

    /// The stack that has most of some times, and the share of its function. It is cut back to the
    /// caller of inlined functions whose shares are small.
    pub fn hottest(&self, times: &[(u32, f64)]) -> Option<(u32, f64)> {
        let frame = |id: u32| self.stacks.frames[id as usize];
        let contexts = &self.stacks.trace.contexts;
        let is_inlined = |id: u32| contexts.get(id as usize).is_some_and(|it| it.is_inlined);
        let holders = |stack: u32| {
            let innermost = self.runtimes.program_frame(self.stacks, stack);
            let caller = |id: u32| Some(self.stacks.code(id).nth(1)?.0);
            successors(innermost, move |&id| caller(id).filter(|_| is_inlined(id)))
        };
        let all: f64 = times.iter().map(|time| time.1).sum::<f64>().max(1.0);
        let mut shares = BTreeMap::<u32, f64>::new();
        for &(stack, ns) in times {
            for region in BTreeSet::from_iter(holders(stack).map(|id| frame(id).region)) {
                *shares.entry(region).or_default() += ns / all;
            }
        }
        let (stack, _) = greatest(times.iter().copied())?;
        let shared = holders(stack).map(|id| (id, shares[&frame(id).region]));
        shared.reduce(|inner, outer| if inner.1 >= LEAST_INLINED { inner } else { outer })
    }

    /// The function of the C library that the program called, if the stack ends in such a call.
    pub fn library_call(&self, stack: u32) -> Option<&'a str> {
        let caller = self.runtimes.function_frame(self.stacks, stack)?;
        let (_, call) = self.stacks.code(stack).take_while(|frame| frame.0 != caller).last()?;
        let call = Some(call.region).filter(|&region| self.runtimes.is_system(region))?;
        let call = self.stacks.trace.region(call);
        (!call.binary().starts_with("[kernel")).then_some(&call.name)
    }

    /// The program's function and line in a stack. Both are `None` if the stack has no such frame.
    pub fn place(&self, stack: u32) -> Evidence {
        let Some(frame) = self.runtimes.program_frame(self.stacks, stack) else {
            return Evidence::default();
        };
        let (trace, frame) = (self.stacks.trace, self.stacks.frames[frame as usize]);
        let line = trace.lines.get(frame.line as usize);
        Evidence {
            function: Some(trace.region(frame.region).name.clone()),
            file: line.map(|line| line.file.clone()),
            line: line.map(|line| line.number),
            ..Evidence::default()
        }
    }

    /// The same, with the thread that ran it.
    pub fn place_in(&self, thread: &Thread, stack: Option<u32>) -> Evidence {
        Evidence {
            rank: thread.rank,
            process: Some(thread.process.clone()),
            thread: Some(thread.name.clone()),
            device: thread.device.clone(),
            ..stack.map(|stack| self.place(stack)).unwrap_or_default()
        }
    }
}

impl Evidence {
    pub(super) fn during(self, (from, to): Interval) -> Self {
        Self { from_ns: Some(from), to_ns: Some(to), ..self }
    }

    pub(super) fn on(self, gpu: &GpuUse) -> Self {
        Self { device: Some(gpu.name.clone()), ..self.during(gpu.in_use) }
    }

    /// The function after some words, as the end of a sentence. It is empty if there is none.
    pub(super) fn clause(&self, words: &str) -> String {
        self.function.as_ref().map_or(String::new(), |name| format!("{words} {}", short(name)))
    }

    /// A remedy, and how to learn the function if it is not known.
    pub(super) fn advise(&self, remedy: &str) -> String {
        let hint = if self.function.is_some() { "" } else { " Record with -g to see the caller." };
        format!("{remedy}{hint}")
    }
}

pub fn finding(
    id: &'static str,
    cost: f64,
    text: String,
    remedy: &str,
    evidence: Evidence,
) -> Finding {
    Finding { id, text, remedy: remedy.into(), cost_ns: Some(cost.round() as u64), evidence }
}

/// Of equal ones, the first.
pub fn greatest<T>(items: impl IntoIterator<Item = (T, f64)>) -> Option<(T, f64)> {
    items.into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best })
}

/// A name that fits into a sentence.
pub fn short(name: &str) -> String {
    let stem = without_parameters(name);
    // The brackets of a thread's name hold its id.
    let name = if stem.ends_with(' ') { name } else { stem };
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.into(),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share.min(1.0))
}
