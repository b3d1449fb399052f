//! Adds up calls by their callers, and messages by their ends and their sizes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Call, CallReader};
use crate::analysis::model::{CallTotal, Mpi, SizeClass, Traffic};
use crate::schema::AttributeName;
use crate::trace::read::{MpiRecord, Selection, Trace};

/// Each size class is four times as large as the one before.
const SIZE_CLASSES: usize = 32;

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    bytes: u64,
    ns: u64,
}

impl Sum {
    fn add(&mut self, count: u64, bytes: u64, ns: u64) {
        self.count = self.count.saturating_add(count);
        self.bytes = self.bytes.saturating_add(bytes);
        self.ns = self.ns.saturating_add(ns);
    }
}

pub struct Totals<'t> {
    trace: &'t Trace,
    is_from_vesper: bool,
    window: Range<u64>,
    attributes: [u32; 4],
    /// By site and rank.
    calls: FxHashMap<(u32, u32), Sum>,
    pairs: FxHashMap<(u32, u32), Sum>,
    sizes: [Sum; SIZE_CLASSES],
    launches: usize,
}

impl<'t> Totals<'t> {
    pub fn new(selection: &Selection<'t>) -> Self {
        use AttributeName::*;
        let (trace, (calls, pairs, sizes)) = (selection.trace, Default::default());
        let attributes = [Calls, MpiBytes, Messages, Destination].map(|it| trace.attribute(it));
        // The processes of one launch follow each other.
        let first_of_launch = |process: u32| process.checked_sub(trace.mpi.rank(process)?);
        let processes = selection.iter().filter_map(|(_, location)| location.mpi_process);
        let launches = FxHashSet::from_iter(processes.filter_map(first_of_launch)).len();
        let window = selection.filter.from..selection.filter.to.unwrap_or(u64::MAX);
        Self {
            trace,
            is_from_vesper: trace.is_from_vesper(),
            window,
            attributes,
            calls,
            pairs,
            sizes,
            launches,
        }
    }

    /// A call and its messages count where it starts, and its time where that lies.
    pub fn add(&mut self, rank: u32, call: &Call<'_>) {
        let (span, Range { start, end }) = (call.span, self.window.clone());
        let inside = span.end.min(end).saturating_sub(span.start.max(start));
        let is_counted = self.window.contains(&span.start);
        let ns = match span.end - span.start {
            length if length == inside => call.ns,
            length => (call.ns as f64 * inside as f64 / length as f64) as u64,
        };
        if !is_counted {
            if inside > 0 {
                self.calls.entry((call.site, rank)).or_default().add(0, 0, ns);
            }
            return;
        }
        let [count, bytes, messages, destination] =
            self.attributes.map(|id| span.attributes.get(id));
        let total = self.calls.entry((call.site, rank)).or_default();
        total.add(count.unwrap_or(1), bytes.unwrap_or(0), ns);
        if let Some((messages, to)) = messages.zip(destination) {
            self.pairs.entry((rank, to as u32)).or_default().add(messages, bytes.unwrap_or(0), 0);
        }
        for record in call.records {
            match record {
                MpiRecord::Send(message) => {
                    total.add(0, message.bytes, 0);
                    let Some(to) = self.trace.mpi.rank(message.peer) else { continue };
                    self.pairs.entry((rank, to)).or_default().add(1, message.bytes, 0);
                    let bits = u64::BITS - message.bytes.saturating_sub(1).leading_zeros();
                    let class = (bits.div_ceil(2) as usize).min(SIZE_CLASSES - 1);
                    self.sizes[class].add(1, message.bytes, 0);
                }
                MpiRecord::Receive(message) => total.add(0, message.bytes, 0),
                MpiRecord::Collective(collective) => total.add(0, collective.bytes(), 0),
                // Vesper has given these bytes to the call that started it.
                MpiRecord::CollectiveComplete(collective, _) if !self.is_from_vesper => {
                    total.add(0, collective.bytes(), 0)
                }
                _ => {}
            }
        }
    }

    pub fn finish(self, reader: &CallReader<'_>) -> Mpi {
        let mut sites = BTreeMap::<u32, Vec<(u32, Sum)>>::new();
        for (&(site, rank), &sum) in &self.calls {
            sites.entry(site).or_default().push((rank, sum));
        }
        let calls = sites.into_iter().filter_map(|(site, ranks)| {
            let &(max_rank, most) =
                ranks.iter().max_by_key(|(rank, sum)| (sum.ns, Reverse(*rank)))?;
            let mut all = Sum::default();
            ranks.iter().for_each(|(_, sum)| all.add(sum.count, sum.bytes, sum.ns));
            let (site, ranks, Sum { count, bytes, ns }) = (reader.describe(site), ranks.len(), all);
            Some(CallTotal { site, ranks, count, bytes, ns, max_ns: most.ns, max_rank })
        });
        let mut calls: Vec<_> = calls.collect();
        calls.sort_by_key(|total| Reverse(total.ns));
        let traffic = |((from, to), Sum { count, bytes, .. })| Traffic { from, to, count, bytes };
        let mut messages: Vec<_> = self.pairs.into_iter().map(traffic).collect();
        messages.sort_by_key(|traffic| (Reverse(traffic.bytes), traffic.from, traffic.to));
        let sizes = (0..).zip(self.sizes).filter(|(_, sum)| sum.count > 0);
        let class = |(class, Sum { count, bytes, .. }): (u32, Sum)| SizeClass {
            up_to: 1 << (2 * class),
            count,
            bytes,
        };
        let ranks = FxHashSet::from_iter(self.calls.keys().map(|key| key.1)).len();
        Mpi {
            ranks,
            launches: self.launches,
            calls,
            messages,
            sizes: sizes.map(class).collect(),
            ..Mpi::default()
        }
    }
}
