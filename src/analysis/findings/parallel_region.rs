//! `imbalance` and `locks`, from the measured waits of OpenMP's threads.

use super::run::{Run, finding, greatest, percent};
use super::{imbalance, locks};
use crate::analysis::model::{Evidence, Finding, ParallelRegion};

pub fn imbalance(run: &Run<'_>) -> Option<Finding> {
    find(run, "imbalance", "at barriers", imbalance::REMEDY_FOR_THREADS, |region| region.barrier_ns)
}

pub fn locks(run: &Run<'_>) -> Option<Finding> {
    find(run, "locks", "for locks", locks::REMEDY, |region| region.lock_ns)
}

fn find(
    run: &Run<'_>,
    id: &'static str,
    what: &str,
    remedy: &str,
    waited: fn(&ParallelRegion) -> u64,
) -> Option<Finding> {
    let costs = || run.report.openmp.iter().map(|it| (it, waited(it) as f64 / it.threads as f64));
    let cost = Some(costs().map(|region| region.1).sum()).filter(|&cost| run.matters(cost))?;
    let (ParallelRegion { function, file, line, .. }, _) = greatest(costs())?;
    let evidence = Evidence {
        function: function.clone(),
        file: file.clone(),
        line: *line,
        ..Evidence::default()
    };
    let (share, place) =
        (percent(cost / run.elapsed()), evidence.clause(", most in the region of"));
    let text = format!("OpenMP's threads wait {what} for {share} of the run{place}.");
    Some(finding(id, cost, text, remedy, evidence))
}
