//! Says what the trace cannot decide, and which option would.

use super::run::{Run, greatest, percent};
use crate::schema::TrackKind;

/// Less blocked time than this share is usual, if only at the start and the end of a run.
const NOTABLE_SHARE: f64 = 0.25;

pub fn all(run: &Run<'_>) -> Vec<String> {
    let has = |kind| run.selection.iter().any(|(_, location)| location.kind == kind);
    if has(TrackKind::Cpu) && !has(TrackKind::Thread) {
        return vec!["findings about threads need a recording without -a and -A".into()];
    }
    // A host that waits for its accelerator does what it should.
    let may_wait = has(TrackKind::Stream) || has(TrackKind::DeviceThread);
    let blocked = blocked(run).filter(|_| !has(TrackKind::Waits) && !may_wait);
    [untimed_threads(run), blocked, gpu_gaps(run)].into_iter().flatten().collect()
}

fn untimed_threads(run: &Run<'_>) -> Option<String> {
    let on_cpus = run.threads.iter().map(|thread| thread.on_cpu()).sum();
    (run.matters(on_cpus) && !run.has_cpu_times()).then(|| {
        "most findings about threads need samples that measure time, as those of the default event do"
            .into()
    })
}

fn gpu_gaps(run: &Run<'_>) -> Option<String> {
    let shares =
        run.report.gpus.iter().map(|it| (it, it.unknown_ns as f64 / it.in_use_ns().max(1) as f64));
    let (gpu, share) =
        greatest(shares).filter(|it| it.1 >= 0.5 && run.matters(it.0.unknown_ns as f64))?;
    let is_sampled = gpu.estimated_busy_ns > gpu.busy_ns;
    is_sampled.then(|| {
        format!(
            "why {} was idle, since {} of its time was not timed; --cuda alone times all of it",
            gpu.device,
            percent(share)
        )
    })
}

fn blocked(run: &Run<'_>) -> Option<String> {
    let elapsed = run.elapsed();
    let known = run.threads.iter().filter(|thread| thread.runnable.is_some());
    // Short processes that follow each other keep a CPU as busy as one long one does.
    let all: f64 = run.threads.iter().map(|thread| thread.wanted_cpu()).sum();
    let (_, busiest) = greatest(known.map(|thread| (thread, thread.wanted_cpu())))?;
    let is_team =
        run.teams.iter().any(|team| team.members.iter().any(|m| m.wanted_cpu() == busiest));
    let life = run.teams.iter().map(|team| run.recorded(team.life())).fold(0.0, f64::max);
    let (blocked, of) = if is_team { (life - busiest, life) } else { (elapsed - all, elapsed) };
    let who = if is_team { "even the busiest thread" } else { "the program" };
    let share = percent(blocked / of);
    (run.report.gil.is_empty() && run.matters(blocked) && blocked >= NOTABLE_SHARE * of).then(
        || format!("{who} was blocked for at least {share} of the time; --off-cpu shows where"),
    )
}
