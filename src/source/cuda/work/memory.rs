//! `--cuda-memory`: a process's allocations, and the page faults in its managed memory.

use std::collections::BTreeMap;

use cuda_protocol::{MemoryChange, Pool};

use super::{Program, SharedState};
use crate::clock::Time;
use crate::event::{Event, MetricSetId, Owner, TrackId};
use crate::schema::{AttributeName, MetricName, TrackName};
use crate::spool::Sink;

const MAX_ALLOCATIONS: usize = 1 << 22;
const TOTALS: [MetricName; 3] =
    [MetricName::DeviceAllocated, MetricName::ManagedAllocated, MetricName::PinnedAllocated];
const FAULTS: [MetricName; 2] = [MetricName::GpuPageFaults, MetricName::CpuPageFaults];

#[derive(Default)]
pub struct Memory {
    /// The pool and the size of each allocation, by its address.
    live: BTreeMap<u64, (Pool, u64)>,
    /// In the order of `TOTALS` and of `FAULTS`.
    totals: [u64; 3],
    faults: [u64; 2],
    totals_track: Option<MetricTrack>,
    faults_track: Option<MetricTrack>,
}

struct MetricTrack {
    track: TrackId,
    set: MetricSetId,
    /// A track's readings must come in order.
    last: Time,
}

impl MetricTrack {
    fn write(&mut self, sink: &mut Sink, time: Time, values: &[u64]) {
        self.last = self.last.max(time);
        sink.event(
            self.last,
            Event::Metric { track: self.track, set: self.set, values: values.into() },
        );
    }
}

/// One allocation that a call made or freed.
pub struct Change {
    pool: Pool,
    address: u64,
    bytes: u64,
    is_freed: bool,
}

impl Memory {
    /// A free of memory whose allocation was not seen changes nothing.
    pub fn apply(&mut self, change: MemoryChange) -> Vec<Change> {
        // What is allocated where something was has outlived its context.
        let (MemoryChange::Allocate { address, bytes, .. } | MemoryChange::Free { address, bytes }) =
            change;
        let within = address..=address.saturating_add(bytes.saturating_sub(1));
        let freed = self.live.extract_if(within, |_, _| true);
        let freed =
            freed.map(|(address, (pool, bytes))| Change { pool, address, bytes, is_freed: true });
        let mut changes: Vec<_> = freed.collect();
        if let MemoryChange::Allocate { pool, .. } = change
            && self.live.len() < MAX_ALLOCATIONS
        {
            self.live.insert(address, (pool, bytes));
            changes.insert(0, Change { pool, address, bytes, is_freed: false });
        }
        for Change { pool, bytes, is_freed, .. } in &changes {
            let total = &mut self.totals[match pool {
                Pool::Device(_) => 0,
                Pool::Managed => 1,
                Pool::Pinned => 2,
            }];
            *total =
                if *is_freed { total.wrapping_sub(*bytes) } else { total.wrapping_add(*bytes) };
        }
        changes
    }
}

impl Program {
    /// Gives the next span the attributes of a change.
    pub(super) fn set_change(&self, shared: &mut SharedState, sink: &mut Sink, change: &Change) {
        let place = match change.pool {
            Pool::Device(device) => self.gpu(shared, device).map_or("GPU", |gpu| &gpu.name).into(),
            Pool::Managed => String::from("managed"),
            Pool::Pinned => String::from("pinned"),
        };
        let size = if change.is_freed { AttributeName::Freed } else { AttributeName::Allocated };
        shared.set_text(AttributeName::Memory, &place, sink);
        shared.set([AttributeName::Address, size], [change.address, change.bytes]);
    }

    pub(super) fn write_totals(&mut self, shared: &mut SharedState, sink: &mut Sink, time: Time) {
        if shared.is_credible(time, 0) && time <= shared.end {
            let track = self.memory.totals_track.take().unwrap_or_else(|| {
                self.metric_track(sink, TrackName::Allocations(self.pid.0), &TOTALS)
            });
            self.memory.totals_track.insert(track).write(sink, time, &self.memory.totals);
        }
    }

    pub(super) fn page_faults(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        time: Time,
        counts: [u64; 2],
    ) {
        if !shared.is_credible(time, 0) {
            return sink.lost(Time::now(), "CUDA", 1);
        }
        let track = self.memory.faults_track.take().unwrap_or_else(|| {
            let mut track = self.metric_track(sink, TrackName::PageFaults(self.pid.0), &FAULTS);
            track.write(sink, self.found.min(time), &[0; 2]);
            track
        });
        let Memory { faults, faults_track, .. } = &mut self.memory;
        *faults = [0, 1].map(|at| faults[at].saturating_add(counts[at]));
        faults_track.insert(track).write(sink, time.min(shared.end), faults);
    }

    fn metric_track(&self, sink: &mut Sink, name: TrackName<'_>, of: &[MetricName]) -> MetricTrack {
        let track =
            sink.track(name, Owner::ThreadMetrics { pid: self.pid, program: self.name.clone() });
        MetricTrack { track, set: sink.metric_set(of.iter().copied()), last: Time(0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_takes_the_allocations_in_its_range_and_no_others() {
        let mut memory = Memory::default();
        for (pool, address) in [(Pool::Device(0), 100), (Pool::Device(1), 110), (Pool::Pinned, 120)]
        {
            memory.apply(MemoryChange::Allocate { pool, address, bytes: 10 });
        }
        assert_eq!(memory.apply(MemoryChange::Free { address: 7, bytes: 1 }).len(), 0);
        assert_eq!(memory.totals, [20, 0, 10]);
        assert_eq!(memory.apply(MemoryChange::Free { address: 100, bytes: 20 }).len(), 2);
        assert_eq!(memory.totals, [0, 0, 10]);
    }
}
