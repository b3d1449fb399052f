//! `system-time` and `page-faults`: threads spend their time in the Linux kernel.
//!
//! Where the kernel was not sampled, a process's counts can still show that this is `io`.

use indicatif::{HumanBytes, HumanCount};

use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::model::{Evidence, Finding, ProcessUsage};
use crate::analysis::overhead::Overhead;
use crate::analysis::runtimes::Runtime;
use crate::analysis::thread::Thread;

const LEAST_SHARE: f64 = 0.25;
/// A fault, an I/O call or a byte that it moves takes no longer than this. If a process has so many
/// that they could fill its system time, they are taken to be its cause.
const FAULT_NS: f64 = 5_000.0;
const IO_CALL_NS: f64 = 2_000.0;
const IO_BYTE_NS: f64 = 2.0;

/// The mean time of the working threads, its share of their time, and the thread that has most.
struct KernelTime<'a> {
    ns: f64,
    share: f64,
    worst: &'a Thread,
    stack: Option<u32>,
}

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let time = if run.stacks.trace.excludes_kernel() { unsampled(run) } else { sampled(run) };
    let time = time.filter(|time| time.share >= LEAST_SHARE && run.matters(time.ns))?;
    let evidence = run.place_in(time.worst, time.stack);
    // Without native callers, that may as well be a GPU's driver, which takes long to start.
    let caller = time.stack.and_then(|stack| run.stacks.code(stack).nth(1));
    let has_callers = caller.is_some_and(|(_, frame)| !run.runtimes.is_python(frame.region));
    (run.gpus.is_empty() || (has_callers && evidence.function.is_some())).then_some(())?;
    let start =
        format!("The Linux kernel takes {} of the working threads' time", percent(time.share));
    let usage = run.processes.iter().find(|p| p.has(time.worst)).map(|p| &p.usage);
    let (id, rest, remedy) = match (usage.and_then(|usage| by_counts(usage, &evidence)), time.stack)
    {
        (Some(found), stack) if found.0 != "io" || stack.is_none() => found,
        (_, Some(stack)) => {
            let hottest = run.stacks.trace.region(run.stacks.frames[stack as usize].region);
            (
                "system-time",
                format!(", most of all in {}{}", short(&hottest.name), evidence.clause(" for")),
                evidence.advise("Make fewer system calls, and reuse memory instead of freeing it."),
            )
        }
        (_, None) => (
            "system-time",
            String::new(),
            "The kernel was not sampled. `strace -c` counts the system calls, and `vesper doctor` \
             says what sampling the kernel needs."
                .into(),
        ),
    };
    Some(finding(id, time.ns, format!("{start}{rest}."), &remedy, evidence))
}

/// The id, the end of the sentence and the remedy.
fn by_counts(usage: &ProcessUsage, evidence: &Evidence) -> Option<(&'static str, String, String)> {
    let faults = usage.minor_faults.saturating_add(usage.major_faults);
    let bytes = usage.read_bytes.unwrap_or(0).saturating_add(usage.written_bytes.unwrap_or(0));
    let calls = usage.io_calls.unwrap_or(0);
    let in_faults = faults as f64 * FAULT_NS;
    let in_io = calls as f64 * IO_CALL_NS + bytes as f64 * IO_BYTE_NS;
    let (name, least) = (short(&usage.process), (usage.system_ns as f64).max(1.0));
    if in_faults >= least.max(in_io) {
        let place = evidence.clause(", most of all in");
        let rest = format!(", while {name} has {} page faults{place}", HumanCount(faults));
        let remedy = "Reuse memory instead of freeing it and allocating it again. `vesper -g -e \
                      page-faults` shows which code touches new memory.";
        return Some(("page-faults", rest, remedy.into()));
    }
    (in_io >= least).then(|| {
        let (bytes, calls) = (HumanBytes(bytes), HumanCount(calls));
        let rest = format!(", while {name} reads and writes {bytes} in {calls} calls");
        ("io", rest, "Use fewer and larger operations, or overlap them with computing.".into())
    })
}

fn sampled<'a>(run: &Run<'a>) -> Option<KernelTime<'a>> {
    let burden = run.burden(Overhead::Kernel)?;
    let (worst, stack) = (burden.worst, Some(burden.stack));
    Some(KernelTime { ns: burden.ns, share: burden.share, worst, stack })
}

/// The time on a CPU for which there are no samples, as far as the kernel's own count allows.
fn unsampled<'a>(run: &Run<'a>) -> Option<KernelTime<'a>> {
    run.has_cpu_times().then_some(())?;
    let in_kernel = |thread: &Thread| {
        // A runtime may yield in the kernel while it waits.
        let is_own = thread.time_in(Runtime::Compute) >= 0.98 * thread.running();
        let unsampled = if is_own { (thread.on_cpu() - thread.running()).max(0.0) } else { 0.0 };
        // The counts lack what the thread did after their last reading.
        let most = thread.usage.as_ref().map_or(unsampled, |usage| {
            (usage.system_ns as f64).max(thread.on_cpu() - usage.user_ns as f64)
        });
        unsampled.min(most)
    };
    let workers: Vec<_> = run.workers().map(|worker| worker.0).collect();
    let (worst, _) = greatest(workers.iter().map(|&thread| (thread, in_kernel(thread))))?;
    let sum: f64 = workers.iter().map(|thread| in_kernel(thread)).sum();
    let share = sum / workers.iter().map(|thread| thread.on_cpu()).sum::<f64>();
    let is_whole = run.report.lost.records.is_none_or(|records| records == 0);
    is_whole.then(|| KernelTime { ns: sum / workers.len() as f64, share, worst, stack: None })
}
