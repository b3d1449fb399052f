//! `gpu-starved`: again and again, a GPU waits for work on the host.

use std::collections::BTreeMap;

use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::gpu::gap_causes::GpuUse;
use crate::analysis::model::{Evidence, Finding};
use crate::analysis::runtimes::Runtime;
use crate::analysis::thread::Spent;

/// Who ran while the GPU was idle. The first that ran for half of that time is the cause, or else
/// the greatest within the GPU's own processes, if those together ran for half.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// A process that uses the GPU.
    Host,
    Mpi,
    /// A process that it has started.
    Worker,
    /// A process that uses the GPU, within CUDA's libraries.
    Cuda,
}

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let (gpu, cost) =
        run.worst_gpu(|gpu| gpu.long_gaps.iter().map(|gap| (gap.1 - gap.0) as f64).sum())?;
    let (cause, stack) = cause(run, gpu, cost).unzip();
    let stack = stack.flatten();
    let mut evidence =
        stack.map(|stack| run.place(stack)).unwrap_or_else(Evidence::default).on(gpu);
    evidence.thread = stack.and_then(|stack| run.stacks.thread_name(stack)).map(Into::into);
    let thread = run
        .threads
        .iter()
        .find(|thread| thread.host == gpu.host && Some(&thread.name) == evidence.thread.as_ref());
    (evidence.process, evidence.rank) =
        (thread.map(|t| t.process.clone()), thread.and_then(|t| t.rank));
    let who =
        evidence.thread.as_ref().map_or("its process".into(), |t| format!("thread {}", short(t)));
    let (reason, remedy) = match cause {
        Some(Cause::Host) => (
            format!("{who} computes{}", evidence.clause(" in")),
            "Make that code faster, move it to the GPU, or overlap it with the GPU's work.",
        ),
        Some(Cause::Mpi) => (
            format!("its rank is in MPI{}", evidence.clause(", called from")),
            "Overlap the communication with the GPU's work, or look for a slower rank.",
        ),
        Some(Cause::Worker) => (
            format!("it waits for worker processes{}", evidence.clause(" that run")),
            "Make the workers' code faster, or start more of them (num_workers of a DataLoader).",
        ),
        Some(Cause::Cuda) => (
            format!("{who} is in CUDA{}", evidence.clause(", called from")),
            "Another program may have the GPU in that time: `nvidia-smi` shows that. If none has, \
             record with --cuda-api to see which calls are slow.",
        ),
        None => (
            "its process was mostly not seen running".into(),
            "Record with --off-cpu to see what the process waits for.",
        ),
    };
    let share = percent(cost / run.recorded(gpu.in_use));
    let state =
        if cause == Some(Cause::Cuda) { "runs none of this program's work" } else { "is idle" };
    let text = format!("{} {state} for {share} of its time in use, while {reason}.", gpu.name);
    Some(finding("gpu-starved", cost, text, remedy, evidence))
}

/// With a stack of the program's function that has most of the cause's time, if any is known.
fn cause(run: &Run<'_>, gpu: &GpuUse, idle: f64) -> Option<(Cause, Option<u32>)> {
    let mut causes = BTreeMap::<Cause, BTreeMap<Option<u32>, Spent>>::new();
    for (&(stack, runtime), &ns) in &gpu.in_long_gaps {
        let is_user = run.stacks.ids(stack).0.is_none_or(|pid| gpu.pids.contains(&pid));
        let cause = match (is_user, runtime) {
            (true, Runtime::Compute) => Cause::Host,
            (true, Runtime::Mpi) => Cause::Mpi,
            (true, Runtime::Cuda) => Cause::Cuda,
            (false, Runtime::Compute) => Cause::Worker,
            _ => continue,
        };
        let frame = run.runtimes.program_frame(run.stacks, stack);
        let region = frame.map(|frame| run.stacks.frames[frame as usize].region);
        causes.entry(cause).or_default().entry(region).or_default().add(stack, ns);
    }
    let times = causes.iter().map(|(&cause, functions)| {
        // Time in the kernel with no known caller may as well be that of waiting.
        let known = functions.iter().filter(|(region, _)| region.is_some() || cause != Cause::Host);
        (cause, known.map(|(_, spent)| spent.ns).sum::<f64>())
    });
    let own = times.clone().filter(|time| time.0 != Cause::Worker);
    let has_run = own.clone().map(|time| time.1).sum::<f64>() >= 0.5 * idle;
    let first = times.clone().find(|time| time.1 >= 0.5 * idle);
    let (cause, _) = first.or_else(|| greatest(own).filter(|_| has_run))?;
    let functions = causes.remove(&cause)?;
    let named = functions.into_iter().filter(|(region, _)| region.is_some());
    Some((cause, greatest(named.map(|(_, spent)| (spent.stack, spent.ns))).map(|found| found.0)))
}
