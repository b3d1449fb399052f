//! GPU time for each NVTX range, by the work that was launched inside it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::launch_times::Totals;
use crate::analysis::model::RangeTime;
use crate::trace::read::Trace;

/// `by_path` is by the text that lists the ranges, outermost first.
pub fn sum(trace: &Trace, by_path: BTreeMap<u32, Totals>) -> Vec<RangeTime> {
    let mut ranges = BTreeMap::<&str, RangeTime>::new();
    for (path, totals) in by_path {
        let (names, estimate) = (trace.text(path.into()).lines(), totals.estimate().estimated_ns);
        let innermost = names.clone().next_back();
        for name in BTreeSet::from_iter(names) {
            let range = ranges.entry(name).or_default();
            range.launches += totals.count;
            range.ns = range.ns.saturating_add(totals.ns());
            range.estimated_ns = range.estimated_ns.saturating_add(estimate);
            let own = if Some(name) == innermost { estimate } else { 0 };
            range.estimated_self_ns = range.estimated_self_ns.saturating_add(own);
        }
    }
    let ranges = ranges.into_iter().map(|(name, range)| RangeTime { name: name.into(), ..range });
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|range| Reverse(range.estimated_ns));
    ranges
}
