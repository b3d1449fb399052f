//! What threads asked of CUDA and NCCL: synchronisations, allocations and messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::memory::{self, Change};
use super::nccl::{Call, NcclWork};
use crate::analysis::model::{Callers, MemoryUse, NcclCalls, Synchronisation};
use crate::analysis::runtimes::Runtimes;
use crate::analysis::waits::Place;
use crate::schema::AttributeName::*;
use crate::trace::read::{Location, NONE, Selection, Span, Stacks, Trace};

#[derive(Default)]
pub struct HostCalls {
    /// The count, the time and the longest time, by region and stack.
    waits: FxHashMap<(u32, u32), [u64; 3]>,
    /// By the process's location group and the text that names the memory. The process's name is
    /// with them.
    memory: BTreeMap<(u32, u64), (String, Vec<Change>)>,
    nccl: Vec<Call>,
}

fn add_waits(sums: &mut [u64; 3], [count, ns, max_ns]: [u64; 3]) {
    *sums = [sums[0] + count, sums[1].saturating_add(ns), sums[2].max(max_ns)];
}

fn site(stacks: &Stacks<'_>, runtimes: &Runtimes, stack: u32) -> (Callers, bool) {
    if stack == NONE {
        return Default::default();
    }
    let Place { callers, line, inferred, .. } = Place::of_named_call(stacks, runtimes, "", stack);
    let callers = callers.into_iter().map(Into::into).collect();
    (Callers { callers, file: line.map(|it| it.0.into()), line: line.map(|it| it.1) }, inferred)
}

impl HostCalls {
    /// The span is a call of CUDA, or an NVTX range.
    pub fn add(&mut self, selection: &Selection<'_>, location: &Location, span: &Span<'_>) {
        let trace = selection.trace;
        let get = |name| {
            let is_it = |id: u32| trace.attributes[id as usize].known == Some(name);
            span.attributes.0.iter().find(|pair| is_it(pair.0)).map(|pair| pair.1)
        };
        let stack =
            || span.attributes.get(trace.attribute(LaunchStack)).map_or(NONE, |it| it as u32);
        if get(Wait) == Some(1) {
            let ns = span.end - span.start;
            add_waits(self.waits.entry((span.region, stack())).or_default(), [1, ns, ns]);
        }
        if let Some((memory, address)) = get(Memory).zip(get(Address)) {
            let new = || (selection.process(location), Vec::new());
            let changes = &mut self.memory.entry((location.process, memory)).or_insert_with(new).1;
            // Another thread can get the address before the call that freed it has returned.
            let allocated = get(Allocated).map(|bytes| (bytes, stack()));
            let time = if allocated.is_some() { span.end } else { span.start };
            changes.push(Change { time, address, allocated });
        }
        if let Some((group, bytes)) = get(NcclGroup).zip(get(NcclBytes)) {
            let (group, communicator) = ((location.process, group), get(NcclCommunicator));
            self.nccl.push(Call { group, region: span.region, communicator, bytes });
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        for (key, more) in other.waits {
            add_waits(self.waits.entry(key).or_default(), more);
        }
        for (key, (process, mut changes)) in other.memory {
            self.memory.entry(key).or_insert((process, Vec::new())).1.append(&mut changes);
        }
        self.nccl.append(&mut other.nccl);
    }

    pub fn synchronisations(
        &self,
        stacks: &Stacks<'_>,
        runtimes: &Runtimes,
    ) -> Vec<Synchronisation> {
        let mut rows = BTreeMap::<(&str, Callers), ([u64; 3], bool)>::new();
        for (&(region, stack), &sums) in &self.waits {
            let (site, inferred) = site(stacks, runtimes, stack);
            let row = rows.entry((&stacks.trace.region(region).name, site)).or_default();
            add_waits(&mut row.0, sums);
            row.1 |= inferred;
        }
        let rows = rows.into_iter().map(|((call, site), ([count, ns, max_ns], inferred))| {
            Synchronisation { call: call.into(), site, inferred, count, ns, max_ns }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.ns));
        rows
    }

    pub fn memory(&mut self, stacks: &Stacks<'_>, runtimes: &Runtimes) -> Vec<MemoryUse> {
        let rows = std::mem::take(&mut self.memory).into_iter().map(
            |((_, memory), (process, changes))| {
                let used = memory::summarize(changes, |stack| site(stacks, runtimes, stack).0);
                MemoryUse { process, memory: stacks.trace.text(memory).into(), ..used }
            },
        );
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.peak_bytes));
        rows
    }

    pub fn nccl(&mut self, trace: &Trace, work: &NcclWork) -> Vec<NcclCalls> {
        work.join(trace, std::mem::take(&mut self.nccl))
    }
}
