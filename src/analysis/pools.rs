//! Finds the pools of worker processes, such as those of Python's `multiprocessing`.

use std::collections::BTreeMap;

use super::model::Level;
use super::runtimes::Runtime;
use super::teams::{PART, Team};
use super::thread::Thread;

/// Workers have at least this much of their profiles in common.
const LEAST_IN_COMMON: f64 = 0.5;
/// A process that computes for less may be a helper that has only started its interpreter.
const LEAST_NS: f64 = 5e8;
/// A slice of time is full if a thread computes for this share of it.
const FULL: f32 = 0.7;

/// The members are children of one process that live at one time and run the same code. Each is
/// represented by its busiest thread.
pub fn find(threads: &[Thread]) -> Vec<Team<'_>> {
    let mut families = BTreeMap::<_, BTreeMap<&str, &Thread>>::new();
    for thread in threads.iter().filter(|thread| thread.rank.is_none() && is_worker(thread)) {
        let Some(parent) = thread.parent else { continue };
        let family = families.entry((thread.id.0, parent, thread.is_on_ve)).or_default();
        let busiest = family.entry(&thread.process).or_insert(thread);
        if thread.running() > busiest.running() {
            *busiest = thread;
        }
    }
    let pools =
        families.into_values().flat_map(|family| concurrent(family.into_values().collect()));
    let pools = pools.map(alike).filter(|members| members.len() > 1);
    pools.map(|members| Team { level: Level::Threads, members, outsiders: Vec::new() }).collect()
}

/// A worker computes without a break while it has a task. The faster stage of a pipeline does not.
fn is_worker(thread: &Thread) -> bool {
    let full = thread.slices.iter().filter(|slice| slice.compute >= FULL * thread.slice_ns as f32);
    let all = thread.time_in(Runtime::Compute);
    all >= LEAST_NS && full.map(|slice| f64::from(slice.compute)).sum::<f64>() >= 0.5 * all
}

/// Splits them into groups whose members all live at one time.
fn concurrent(mut threads: Vec<&Thread>) -> Vec<Vec<&Thread>> {
    threads.sort_by_key(|thread| thread.life);
    let (mut groups, mut first_end) = (Vec::<Vec<_>>::new(), 0);
    for thread in threads {
        match groups.last_mut().filter(|_| thread.life.0 < first_end) {
            Some(group) => {
                group.push(thread);
                first_end = first_end.min(thread.life.1);
            }
            None => {
                groups.push(vec![thread]);
                first_end = thread.life.1;
            }
        }
    }
    groups
}

/// The busiest, and those that do a noticeable part of the same work.
fn alike(mut threads: Vec<&Thread>) -> Vec<&Thread> {
    if let Some(&busiest) = threads.iter().max_by(|a, b| a.running().total_cmp(&b.running())) {
        threads.retain(|thread| {
            thread.running() >= PART * busiest.running()
                && in_common(thread, busiest) >= LEAST_IN_COMMON
        });
    }
    threads
}

/// The sum over all functions of the lesser of their two shares.
fn in_common(a: &Thread, b: &Thread) -> f64 {
    let share = |thread: &Thread, region| {
        thread.functions.get(region).map_or(0.0, |it| it.ns / thread.time_in(Runtime::Compute))
    };
    a.functions.keys().map(|region| share(a, region).min(share(b, region))).sum()
}
