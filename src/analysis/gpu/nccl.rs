//! Joins NCCL's calls to the kernels and copies that they launched.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::intervals::{Interval, unite, within};
use crate::analysis::model::NcclCalls;
use crate::trace::read::Trace;

/// A process's location group, and the number that calls share with their work.
pub type Group = (u32, u64);

pub struct Call {
    pub group: Group,
    pub region: u32,
    pub communicator: Option<u64>,
    pub bytes: u64,
}

/// The GPU time of each group, and the part of it in which that GPU also computed.
#[derive(Default)]
pub struct NcclWork(FxHashMap<Group, (u64, u64)>);

impl NcclWork {
    pub fn add_gpu(&mut self, work: Vec<(Group, Interval)>, computing: &[Interval]) {
        if work.is_empty() {
            return;
        }
        let mut computing = computing.to_vec();
        unite(&mut computing);
        for (group, (start, end)) in work {
            let [first, last] = [
                computing.partition_point(|it| it.1 <= start),
                computing.partition_point(|it| it.0 < end),
            ];
            let overlaps = within(&computing[first..last.max(first)], (start, end));
            let (ns, overlap) = self.0.entry(group).or_default();
            *ns = ns.saturating_add(end - start);
            *overlap = overlap.saturating_add(overlaps.map(|it| it.1 - it.0).sum());
        }
    }

    pub fn join(&self, trace: &Trace, mut calls: Vec<Call>) -> Vec<NcclCalls> {
        calls.sort_by_key(|call| call.group);
        // With the bytes of the timed calls, and the overlap.
        let mut rows = BTreeMap::<_, (NcclCalls, u64, u64)>::new();
        for group in calls.chunk_by(|a, b| a.group == b.group) {
            let name = |call: &Call| trace.region(call.region).name.trim_start_matches("NCCL: ");
            let operation = Vec::from_iter(BTreeSet::from_iter(group.iter().map(name))).join("+");
            let is_one = group.iter().all(|call| call.communicator == group[0].communicator);
            let communicator = group[0].communicator.filter(|_| is_one);
            let (row, timed_bytes, overlap) = rows.entry((operation, communicator)).or_default();
            let bytes = group.iter().map(|call| call.bytes).fold(0, u64::saturating_add);
            row.calls += group.len() as u64;
            row.bytes = row.bytes.saturating_add(bytes);
            if let Some(&(ns, beside)) = self.0.get(&group[0].group) {
                row.ns = row.ns.saturating_add(ns);
                *timed_bytes = timed_bytes.saturating_add(bytes);
                *overlap = overlap.saturating_add(beside);
            }
        }
        let rows = rows.into_iter().map(|((operation, communicator), (row, bytes, overlap))| {
            let ns = (row.ns > 0).then_some(row.ns as f64);
            NcclCalls {
                operation,
                communicator: communicator.map(|hash: u64| format!("{hash:016x}")),
                bytes_per_second: ns.map(|ns| bytes as f64 * 1e9 / ns),
                overlap: ns.map(|ns| overlap as f64 / ns),
                ..row
            }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.ns, row.bytes)));
        rows
    }
}
