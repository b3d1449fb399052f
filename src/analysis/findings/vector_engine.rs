//! `ve-scalar` and `ve-short-vectors`: functions on a VE make little use of its vector unit.

use super::run::{Run, finding, greatest, percent};
use crate::analysis::model::{Evidence, Finding};
use crate::analysis::vectors::{FULL_LENGTH, VectorUse};

pub fn scalar(run: &Run<'_>) -> Option<Finding> {
    let (cost, _, evidence) = worst(run, |used| used.scalar, |used| used.scalar)?;
    let text = format!(
        "A VE thread runs scalar code for {} of the run{}.",
        percent(cost / run.elapsed()),
        evidence.clause(", most of all in")
    );
    let remedy = "Compile with -report-all, and see in the listing why the loops there were not \
                  vectorized. Code that cannot be vectorized is faster on the host.";
    Some(finding("ve-scalar", cost, text, remedy, evidence))
}

pub fn short_vectors(run: &Run<'_>) -> Option<Finding> {
    let unused = |used: &VectorUse| used.short - used.short_lengths / FULL_LENGTH;
    let (cost, used, evidence) = worst(run, |used| used.short, unused)?;
    let text = format!(
        "A VE thread's vectors have only {:.0} of {FULL_LENGTH} elements{}.",
        used.short_lengths / used.short,
        evidence.clause(" in")
    );
    let remedy = "Make the longest loop the innermost, or collapse nested loops into one.";
    Some(finding("ve-short-vectors", cost, text, remedy, evidence))
}

/// The cost of the thread that loses most, and its worst function.
///
/// A function counts only if most of its time is `affected`, since a readout also covers whatever
/// ran before the function.
fn worst<'a>(
    run: &Run<'a>,
    affected: impl Fn(&VectorUse) -> f64,
    cost: impl Fn(&VectorUse) -> f64,
) -> Option<(f64, &'a VectorUse, Evidence)> {
    let cost = |used: &VectorUse| if affected(used) >= 0.75 * used.all { cost(used) } else { 0.0 };
    let threads = run.threads.iter().map(|t| (t, t.vectors.functions.values().map(cost).sum()));
    let (thread, total) = greatest(threads).filter(|thread| run.matters(thread.1))?;
    let (used, _) = greatest(thread.vectors.functions.values().map(|used| (used, cost(used))))?;
    Some((total, used, run.place_in(thread, Some(used.stack))))
}
