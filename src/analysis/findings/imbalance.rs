//! `imbalance`: ranks, threads or GPUs have unequal shares of the work.

use super::loss::Loss;
use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::model::{Evidence, Finding, Level};
use crate::trace::read::of_launch;

pub const REMEDY_FOR_THREADS: &str =
    "Hand out the work in smaller pieces, for example with OpenMP's schedule(dynamic).";

pub fn between_ranks(run: &Run<'_>, losses: &[Loss<'_>]) -> Option<Finding> {
    let remedy = "Divide the work more evenly between the ranks, or turn on the program's dynamic \
                  load balancing.";
    between(run, losses, Level::Ranks, remedy)
}

pub fn between_threads(run: &Run<'_>, losses: &[Loss<'_>]) -> Option<Finding> {
    between(run, losses, Level::Threads, REMEDY_FOR_THREADS)
}

fn between(run: &Run<'_>, losses: &[Loss<'_>], level: Level, remedy: &str) -> Option<Finding> {
    let losses = losses.iter().filter(|loss| loss.team.level == level);
    let (loss, cost) = greatest(losses.map(|l| (l, l.imbalance))).filter(|l| run.matters(l.1))?;
    let (slowest, members) = (loss.slowest, &loss.team.members);
    // The function in which the slowest exceeds the mean most. Code that it runs alone is `serial`.
    let excess = slowest.functions.iter().map(|(region, spent)| {
        let all: f64 = members.iter().filter_map(|m| m.functions.get(region)).map(|s| s.ns).sum();
        let excess = if loss.moves { all } else { spent.ns - all / members.len() as f64 };
        (spent.stack, if all > spent.ns { excess } else { 0.0 })
    });
    let stack = greatest(excess).map(|function| function.0);
    let (who, team) = match slowest.rank.filter(|_| level == Level::Ranks) {
        Some(rank) => (
            format!("Rank {rank}"),
            format!("{} ranks{}", members.len(), of_launch(slowest.launch)),
        ),
        None => (format!("Thread {}", short(&slowest.name)), format!("{} threads", members.len())),
    };
    let mut evidence = run.place_in(slowest, stack).during(loss.team.life());
    let text = if loss.moves {
        evidence.thread = None;
        if level == Level::Ranks {
            (evidence.rank, evidence.process, evidence.device) = (None, None, None);
        }
        format!(
            "The slowest of {team} changes over time, and the others wait for it for {} of the \
             run{}.",
            percent(cost / run.elapsed()),
            evidence.clause("; most of their work is in")
        )
    } else {
        let (ratio, place) = (loss.max / loss.mean, evidence.clause(", mostly in"));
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
