//! `gil`: Python threads that have work wait for the global interpreter lock.

use std::collections::BTreeMap;

use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::model::{Evidence, Finding, GilThread};

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let mut processes = BTreeMap::<&str, Vec<&GilThread>>::new();
    for thread in &run.report.gil {
        processes.entry(&thread.process).or_default().push(thread);
    }
    // Without the lock, all would be done when the thread that holds it longest is.
    let costs = processes.into_values().filter_map(|threads| {
        let (holder, longest) = greatest(threads.iter().map(|&t| (t, t.held_ns as f64)))?;
        let held: f64 = threads.iter().map(|thread| thread.held_ns as f64).sum();
        let competes = |t: &&&GilThread| t.held_ns.max(t.waited_ns) as f64 >= 0.05 * held;
        Some(((holder, held, threads.iter().filter(competes).count()), held - longest))
    });
    let ((holder, held, count), cost) = greatest(costs).filter(|process| run.matters(process.1))?;
    let evidence = Evidence {
        function: holder.held_in.first().map(|function| function.name.clone()),
        process: Some(holder.process.clone()),
        thread: Some(holder.thread.clone()),
        ..Evidence::default()
    };
    let text = format!(
        "{count} Python threads of {} compete for the GIL for {} of the run{}.",
        short(&holder.process),
        percent(held / run.elapsed()),
        evidence.clause(", which is held most of all in")
    );
    let remedy = "Use processes in place of threads, or move that work into code that releases \
                  the GIL.";
    Some(finding("gil", cost, text, remedy, evidence))
}
