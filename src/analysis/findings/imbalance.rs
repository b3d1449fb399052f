//! `imbalance`: ranks, worker processes, threads or GPUs have unequal shares of the work.

use super::loss::{self, Loss};
use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::model::{Evidence, Finding, Level};
use crate::analysis::pools;
use crate::analysis::thread::Thread;
use crate::trace::read::of_launch;

pub const REMEDY_FOR_THREADS: &str =
    "Hand out the work in smaller pieces, for example with OpenMP's schedule(dynamic).";

#[derive(Clone, Copy, PartialEq)]
enum Members {
    Ranks,
    Processes,
    Threads,
}

pub fn between_ranks(run: &Run<'_>, losses: &[Loss<'_>]) -> Option<Finding> {
    let remedy = "Divide the work more evenly between the ranks, or turn on the program's dynamic \
                  load balancing.";
    between(run, losses.iter().filter(|it| it.team.level == Level::Ranks), Members::Ranks, remedy)
}

pub fn between_threads(run: &Run<'_>, losses: &[Loss<'_>]) -> Option<Finding> {
    let losses = losses.iter().filter(|loss| loss.team.level == Level::Threads);
    between(run, losses, Members::Threads, REMEDY_FOR_THREADS)
}

pub fn between_processes(run: &Run<'_>) -> Option<Finding> {
    let pools = pools::find(run.threads);
    let losses = loss::of_teams(run, &pools);
    let losses = losses.iter().filter(|loss| leaves_cpus_idle(run, loss));
    let remedy = "Hand out the work in smaller pieces, and the longest first (chunksize of Python's \
                  Pool.map, mc.preschedule of R's mclapply).";
    between(run, losses, Members::Processes, remedy)
}

/// Whether other threads use less than half of the time that a pool's members leave. They use more
/// if the parent consumes what the pool produces, or starts a new worker for each that ends.
fn leaves_cpus_idle(run: &Run<'_>, loss: &Loss<'_>) -> bool {
    let (members, (start, end)) = (&loss.team.members, loss.team.life());
    let computed = |thread: &Thread| {
        thread.sum(start, end / thread.slice_ns - start / thread.slice_ns + 1, |it| it.compute)
    };
    let is_beside = |it: &&Thread| (it.host, it.is_on_ve) == (members[0].host, members[0].is_on_ve);
    let by_all: f64 = run.threads.iter().filter(is_beside).map(computed).sum();
    let by_others = by_all - members.iter().copied().map(computed).sum::<f64>();
    by_others < 0.5 * loss.imbalance * members.len() as f64
}

fn between<'a>(
    run: &Run<'_>,
    losses: impl Iterator<Item = &'a Loss<'a>>,
    kind: Members,
    remedy: &str,
) -> Option<Finding> {
    let (loss, cost) = greatest(losses.map(|l| (l, l.imbalance))).filter(|l| run.matters(l.1))?;
    let (slowest, members) = (loss.slowest, &loss.team.members);
    // The functions in which the slowest exceeds the mean. Code that it runs alone is `serial`.
    let excess = slowest.functions.iter().map(|(region, spent)| {
        let all: f64 = members.iter().filter_map(|m| m.functions.get(region)).map(|s| s.ns).sum();
        let excess = if loss.moves { all } else { spent.ns - all / members.len() as f64 };
        (spent.stack, if all > spent.ns { excess.max(0.0) } else { 0.0 })
    });
    let (stack, share) = run.hottest(&Vec::from_iter(excess)).unzip();
    let is_most = share.is_some_and(|share| share >= 0.5);
    let count = members.len();
    let (who, team) = match (kind, slowest.rank) {
        (Members::Ranks, Some(rank)) => {
            (format!("Rank {rank}"), format!("{count} ranks{}", of_launch(slowest.launch)))
        }
        (Members::Processes, _) => {
            (format!("Process {}", short(&slowest.process)), format!("{count} worker processes"))
        }
        _ => (format!("Thread {}", short(&slowest.name)), format!("{count} threads")),
    };
    let mut evidence = run.place_in(slowest, stack).during(loss.team.life());
    let text = if loss.moves {
        evidence.thread = None;
        if kind != Members::Threads {
            (evidence.rank, evidence.process, evidence.device) = (None, None, None);
        }
        format!(
            "The slowest of {team} changes over time, and the others wait for it for {} of the \
             run{}.",
            percent(cost / run.elapsed()),
            evidence.clause(if is_most {
                "; most of their work is in"
            } else {
                "; their hottest function is"
            })
        )
    } else {
        let place = evidence.clause(if is_most { ", mostly in" } else { ", most of all in" });
        let ratio = loss.max / loss.mean;
        format!("{who} computes {ratio:.2} times as long as the mean of {team}{place}.")
    };
    Some(finding("imbalance", cost, text, remedy, evidence))
}

pub fn between_gpus(run: &Run<'_>) -> Option<Finding> {
    let (slowest, max) = greatest(run.gpus.iter().map(|gpu| (gpu, gpu.kernel_ns as f64)))?;
    // A GPU that was merely initialized has no share of the work.
    let mut gpus: Vec<_> = run.gpus.iter().collect();
    gpus.retain(|gpu| gpu.kernel_ns as f64 >= 0.05 * max);
    let mean = gpus.iter().map(|gpu| gpu.kernel_ns as f64).sum::<f64>() / gpus.len() as f64;
    let is_comparable = gpus.iter().all(|gpu| {
        gpu.unknown_ns as f64 <= 0.01 * max
            && gpu.in_use.0 < slowest.in_use.1
            && slowest.in_use.0 < gpu.in_use.1
    });
    let is_busy = max >= 0.5 * run.recorded(slowest.in_use);
    (is_comparable && is_busy && run.matters(max - mean)).then(|| {
        let (name, ratio, count) = (&slowest.name, max / mean, gpus.len());
        let text = format!("{name} computes {ratio:.2} times as long as the mean of {count} GPUs.");
        let remedy = "Divide the work more evenly between the GPUs.";
        finding("imbalance", max - mean, text, remedy, Evidence::default().on(slowest))
    })
}
