//! The peak of each process's allocations, and who held it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::model::{Callers, Holder, MemoryUse};

/// An allocation or a free.
pub struct Change {
    pub time: u64,
    pub address: u64,
    /// The size and the stack of an allocation.
    pub allocated: Option<(u64, u32)>,
}

/// What is allocated, by address.
#[derive(Default)]
struct Allocations {
    live: FxHashMap<u64, (u64, u32)>,
    bytes: u64,
}

impl Allocations {
    fn apply(&mut self, change: &Change) {
        let freed = match change.allocated {
            Some(allocation) => self.live.insert(change.address, allocation),
            None => self.live.remove(&change.address),
        };
        let [more, less] = [change.allocated, freed].map(|it| it.map_or(0, |it| it.0));
        self.bytes = self.bytes.wrapping_add(more).wrapping_sub(less);
    }
}

/// Of one kind of memory in one process. What was allocated before the first change is not known.
pub fn summarize(mut changes: Vec<Change>, site: impl Fn(u32) -> Callers) -> MemoryUse {
    changes.sort_by_key(|change| change.time);
    let (mut all, mut used, mut until_peak) = (Allocations::default(), MemoryUse::default(), 0);
    for (index, change) in changes.iter().enumerate() {
        all.apply(change);
        match change.allocated {
            Some((bytes, _)) => {
                used.allocations += 1;
                used.allocated_bytes = used.allocated_bytes.saturating_add(bytes);
            }
            None => used.frees += 1,
        }
        if all.bytes > used.peak_bytes {
            (used.peak_bytes, used.peak_at_ns, until_peak) = (all.bytes, change.time, index + 1);
        }
    }
    used.unfreed_bytes = std::mem::take(&mut all).bytes;
    changes[..until_peak].iter().for_each(|change| all.apply(change));
    let mut holders = BTreeMap::<Callers, (u64, u64)>::new();
    for (bytes, stack) in all.live.into_values() {
        let holder = holders.entry(site(stack)).or_default();
        *holder = (holder.0 + 1, holder.1.saturating_add(bytes));
    }
    let holder = |(site, (allocations, bytes))| Holder { site, allocations, bytes };
    used.held_at_peak = holders.into_iter().map(holder).collect();
    used.held_at_peak.sort_by_key(|holder| Reverse(holder.bytes));
    used
}
