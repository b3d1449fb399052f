//! Strong scaling: how the same problem speeds up with more ranks, threads or devices.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::model::{Class, Header, Lost, VERSION};
use super::profile::Sum;
use super::runtimes::Runtime;
use super::stack_costs::{Entry, StackCosts};

/// A thread that ran for less than this share of the busiest is a helper, and is not counted.
const HELPER: f64 = 0.1;
/// A function is listed if it loses at least this share of the largest run's length.
const LEAST_LOSS: f64 = 0.01;

#[derive(Serialize)]
pub struct Scaling {
    pub version: u32,
    /// What `workers` counts.
    pub unit: &'static str,
    /// The fewest workers first. That run is the baseline.
    pub runs: Vec<Run>,
    /// The greatest loss first.
    pub functions: Vec<Function>,
}

#[derive(Serialize)]
pub struct Run {
    pub trace: Header,
    pub lost: Lost,
    pub ns: u64,
    pub ranks: usize,
    pub threads: usize,
    pub ve_threads: usize,
    pub gpus: usize,
    pub workers: usize,
    pub speed_up: f64,
    pub efficiency: f64,
    /// The self cost of each function on the thread that has the most of it.
    #[serde(skip)]
    slowest: BTreeMap<(Class, String), Sum>,
}

#[derive(Serialize)]
pub struct Function {
    pub class: Class,
    /// All that a runtime does is one entry, such as `[MPI]`.
    pub name: String,
    /// For each run, its self time on the thread that has the most of it.
    pub ns: Vec<u64>,
    /// In the last run, beyond what perfect scaling from the first would give.
    pub excess_ns: u64,
}

impl Run {
    pub fn read(costs: &StackCosts<'_, '_>) -> Result<Self> {
        let view = costs.view(|_, _| Some(()))?;
        let mut run = Self {
            ns: view.trace.to_ns - view.trace.from_ns,
            trace: view.trace,
            lost: view.lost,
            ranks: BTreeSet::from_iter(costs.owners.iter().filter_map(|it| Some(it.rank?.1))).len(),
            threads: 0,
            ve_threads: 0,
            gpus: 0,
            workers: 0,
            speed_up: 1.0,
            efficiency: 1.0,
            slowest: BTreeMap::new(),
        };
        for (profile, entries) in view.profiles.iter().zip(costs.profiles.values()) {
            let class = profile.measure.class;
            match class {
                Class::Cpu => run.threads = run.threads.max(busy_threads(entries)),
                Class::Ve => run.ve_threads = run.ve_threads.max(busy_threads(entries)),
                Class::Gpu | Class::Accelerator => {
                    let devices = entries.iter().map(|entry| &costs.owners[entry.owner].device);
                    run.gpus = run.gpus.max(BTreeSet::from_iter(devices).len());
                }
            }
            if profile.measure.is_timed {
                run.add_functions(costs, class, entries);
            }
        }
        Ok(run)
    }

    fn add_functions(&mut self, costs: &StackCosts<'_, '_>, class: Class, entries: &[Entry]) {
        let mut sums = BTreeMap::<(String, usize), Sum>::new();
        for entry in entries {
            let name = match (entry.runtime, costs.calls(entry.stack).next()) {
                (Runtime::Compute, Some(call)) => costs.region(call.function).name.clone(),
                (Runtime::Compute, None) => continue,
                (runtime, _) => format!("[{}]", runtime.name()),
            };
            *sums.entry((name, entry.owner)).or_default() += entry.sum;
        }
        for ((name, _), sum) in sums {
            let slowest = self.slowest.entry((class, name)).or_default();
            if sum.time > slowest.time {
                *slowest = sum;
            }
        }
    }
}

fn busy_threads(entries: &[Entry]) -> usize {
    let mut threads = BTreeMap::<usize, f64>::new();
    entries.iter().for_each(|entry| *threads.entry(entry.owner).or_default() += entry.sum.amount);
    let busiest = threads.values().copied().fold(0.0, f64::max);
    threads.values().filter(|&&amount| amount >= HELPER * busiest).count()
}

type Count = fn(&Run) -> usize;

/// The resource that differs between the runs. Devices come first, since CPUs only feed them.
fn unit(runs: &[Run]) -> (&'static str, Count) {
    let differs = |count: Count| runs.iter().any(|run| count(run) != count(&runs[0]));
    let is_in_all = |count: Count| runs.iter().all(|run| count(run) > 0);
    let devices: [(_, Count); 2] = [("VE threads", |run| run.ve_threads), ("GPUs", |run| run.gpus)];
    if let Some(device) = devices.into_iter().find(|unit| is_in_all(unit.1) && differs(unit.1)) {
        device
    } else if is_in_all(|run| run.ranks) && !differs(|run| (run.threads / run.ranks).max(1)) {
        ("ranks", |run| run.ranks)
    } else {
        ("threads", |run| run.threads)
    }
}

/// `runs` must not be empty.
pub fn compare(mut runs: Vec<Run>, top: usize) -> Scaling {
    let (unit, count) = unit(&runs);
    runs.iter_mut().for_each(|run| run.workers = count(run).max(1));
    runs.sort_by_key(|run| run.workers);
    let (first_ns, fewest) = (runs[0].ns as f64, runs[0].workers as f64);
    for run in &mut runs {
        run.speed_up = first_ns / run.ns.max(1) as f64;
        run.efficiency = run.speed_up * fewest / run.workers as f64;
    }
    let (first, last) = (&runs[0], &runs[runs.len() - 1]);
    let ideal = fewest / last.workers as f64;
    let variance = |sum: Sum| sum.time.powi(2) / sum.samples as f64;
    let variance = |sum: Sum| if sum.samples == 0 { 0.0 } else { variance(sum) };
    let functions = last.slowest.iter().filter_map(|(key, &after)| {
        let of = |run: &Run| run.slowest.get(key).copied().unwrap_or_default();
        let excess = after.time - ideal * of(first).time;
        let noise = 2.0 * (variance(after) + ideal.powi(2) * variance(of(first))).sqrt();
        (excess > noise && excess >= LEAST_LOSS * last.ns as f64).then(|| Function {
            class: key.0,
            name: key.1.clone(),
            ns: runs.iter().map(|run| of(run).time.round() as u64).collect(),
            excess_ns: excess.round() as u64,
        })
    });
    let mut functions: Vec<_> = functions.collect();
    functions.sort_by_key(|function| std::cmp::Reverse(function.excess_ns));
    functions.truncate(top);
    Scaling { version: VERSION, unit, runs, functions }
}
