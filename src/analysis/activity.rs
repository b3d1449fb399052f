//! Collects what each thread did. Findings and efficiencies are derived from that.

use rustc_hash::FxHashMap;

use super::activity_reader::{LocationActivity, OffCpu};
use super::model::Class;
use super::overhead::{Overhead, Overheads};
use super::runtimes::{Runtime, Runtimes};
use super::thread::Thread;
use crate::trace::read::{LaunchRank, Location, Stacks, Trace};

/// How many of its hottest functions are kept for each thread.
const MOST_FUNCTIONS: usize = 64;
/// OpenBLAS starts a thread for each CPU when it is loaded, and they spin here for a while.
const IDLE_LOOP: &str = "blas_thread_server";
/// A thread that spends this share of its time there had no work.
const IDLE_SHARE: f64 = 0.8;

pub struct Activity {
    threads: Vec<Thread>,
    /// The threads of the location being added, by their frames.
    current: FxHashMap<u32, usize>,
    overheads: Overheads,
    /// By recording and tid.
    off_cpu: FxHashMap<(u32, Option<u32>), OffCpu>,
}

impl Activity {
    pub fn new(trace: &Trace) -> Self {
        let (threads, current, off_cpu) = Default::default();
        Self { threads, current, overheads: Overheads::new(trace), off_cpu }
    }

    /// `stack_of` translates the location's own stacks.
    pub fn begin_location(&mut self, mut own: LocationActivity, stack_of: impl Fn(u32) -> u32) {
        let functions = own.threads.iter_mut().flat_map(|it| it.vectors.functions.values_mut());
        functions.for_each(|used| used.stack = stack_of(used.stack));
        own.by_frame.values_mut().for_each(|index| *index += self.threads.len());
        self.current = own.by_frame;
        self.threads.append(&mut own.threads);
        for (thread, OffCpu { preempted, blocked }) in own.off_cpu {
            let all = self.off_cpu.entry(thread).or_default();
            all.preempted = all.preempted.saturating_add(preempted);
            all.blocked.iter_mut().zip(blocked).for_each(|(all, more)| all.merge(more));
        }
    }

    /// To be called with the time of each stack, once its location has been read.
    pub fn add_total(
        &mut self,
        stacks: &Stacks<'_>,
        runtimes: &Runtimes,
        (stack, runtime): (u32, Runtime),
        ns: f64,
    ) {
        let Some(&index) = self.current.get(&stacks.frames[stack as usize].thread) else { return };
        let thread = &mut self.threads[index];
        thread.by_runtime[runtime as usize] += ns;
        if runtime == Runtime::Compute {
            let frame = runtimes.function_frame(stacks, stack).unwrap_or(stack);
            thread
                .functions
                .entry(stacks.frames[frame as usize].region)
                .or_default()
                .add(stack, ns);
        }
        if let Some(overhead) = self.overheads.of(stacks, runtimes, (stack, runtime), false) {
            thread.overheads[overhead as usize].add(stack, ns);
        }
    }

    /// The outermost frames of the threads of the location being added.
    pub fn current_threads(&self) -> Vec<u32> {
        self.current.keys().copied().collect()
    }

    pub fn name(
        &mut self,
        frame: u32,
        name: &str,
        process: &str,
        rank: Option<LaunchRank>,
        parent: Option<u32>,
    ) {
        if let Some(&index) = self.current.get(&frame) {
            let thread = &mut self.threads[index];
            (thread.name, thread.process, thread.parent) = (name.into(), process.into(), parent);
            (thread.launch, thread.rank) = (rank.and_then(|it| it.0), rank.map(|it| it.1));
        }
    }

    pub fn end_location(&mut self, stacks: &Stacks<'_>, class: Class, location: &Location) {
        for (frame, index) in self.current.drain() {
            let (thread, (pid, tid)) = (&mut self.threads[index], stacks.ids(frame));
            (thread.host, thread.id) = (location.host, (location.recording, tid));
            (thread.is_on_ve, thread.is_main) = (class == Class::Ve, pid.is_some() && pid == tid);
            (thread.pid, thread.usage) = (pid, stacks.trace.thread_usage.get(&frame).cloned());
            thread.device.clone_from(&location.device);
            let mut functions = Vec::from_iter(std::mem::take(&mut thread.functions));
            functions.sort_by(|a, b| b.1.ns.total_cmp(&a.1.ns));
            thread.is_idle_worker = functions.first().is_some_and(|(region, spent)| {
                stacks.trace.region(*region).name == IDLE_LOOP
                    && spent.ns >= IDLE_SHARE * thread.running()
            });
            thread.functions = functions.into_iter().take(MOST_FUNCTIONS).collect();
            thread.slices.shrink_to_fit();
        }
    }

    pub fn finish(mut self) -> Vec<Thread> {
        let has_waits = !self.off_cpu.is_empty();
        self.threads
            .retain(|t| t.running().max(t.on_cpu()) > 0.0 && (t.is_on_ve || t.device.is_none()));
        for thread in self.threads.iter_mut().filter(|thread| has_waits && !thread.is_on_ve) {
            let off_cpu = self.off_cpu.remove(&thread.id).unwrap_or_default();
            thread.preempted = Some(off_cpu.preempted);
            for overhead in [Overhead::Lock, Overhead::Io] {
                thread.overheads[overhead as usize].merge(off_cpu.blocked[overhead as usize]);
                thread.blocked_in_overheads += off_cpu.blocked[overhead as usize].ns;
            }
        }
        self.threads
    }
}
