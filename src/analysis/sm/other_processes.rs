//! Finds the launches that another process's turn on the GPU has interrupted.
//!
//! Such a turn stretches the blocks that were running, and would look like imbalance between SMs.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::analysis::intervals::{Interval, hull};
use crate::schema::{MetricName, TrackKind};
use crate::trace::read::{Event, Selection, StopReading};

/// The driver gives each process turns of a millisecond or two.
const SHORTEST_TURN_NS: u64 = 500_000;
/// NVML's list of processes is read about this often.
const NVML_INTERVAL_NS: u64 = 1_000_000_000;

/// For each GPU, when each process had work on it, and when NVML listed each.
#[derive(Default)]
pub struct Users(BTreeMap<String, [Vec<Interval>; 2]>);

impl Users {
    /// Filters do not change who used a GPU.
    pub fn read(selection: &Selection<'_>) -> Result<Self> {
        let (trace, mut users) = (selection.trace, Self::default());
        let mut by_group = BTreeMap::<(String, u32), Interval>::new();
        for (index, location) in
            trace.locations.iter().enumerate().filter(|(_, l)| l.device.is_some())
        {
            let mut seen = None::<Interval>;
            if location.kind == TrackKind::Stream {
                trace.read(index, |time, _| {
                    seen = Some((seen.map_or(time, |seen| seen.0), time));
                    Ok(())
                })?;
                let key = (selection.device(location), location.group);
                seen.inspect(|&seen| {
                    _ = by_group.entry(key).and_modify(|it| *it = hull([*it, seen])).or_insert(seen)
                });
            } else if location.kind.is_metrics() {
                trace.read(index, |time, event| {
                    let Event::Metric { metric, value, .. } = event else { return Ok(()) };
                    if trace.metrics[metric as usize].known != Some(MetricName::GpuProcessMemory) {
                        return Err(StopReading.into());
                    }
                    let start = seen.map_or(time.saturating_sub(NVML_INTERVAL_NS), |seen| seen.0);
                    seen = Some((start, if value == 0.0 { time } else { u64::MAX }));
                    Ok(())
                })?;
                users.0.entry(selection.device(location)).or_default()[1].extend(seen);
            }
        }
        for ((gpu, _), interval) in by_group {
            users.0.entry(gpu).or_default()[0].push(interval);
        }
        Ok(users)
    }

    pub fn is_shared(&self, gpu: &str, (start, end): Interval) -> bool {
        let has_two = |users: &Vec<Interval>| {
            users.iter().filter(|it| it.0 <= end && start <= it.1).count() > 1
        };
        self.0.get(gpu).is_some_and(|lists| lists.iter().any(has_two))
    }
}

/// The time of a launch that nothing interrupted, from the times of all that have its shape.
pub struct UsualTime(u64);

impl UsualTime {
    pub fn new(mut times: Vec<u64>) -> Self {
        times.sort_unstable();
        Self(times.get(times.len() / 4).copied().unwrap_or(0))
    }

    /// The time of the other process within a launch on a shared GPU.
    pub fn excess(&self, ns: u64) -> Option<u64> {
        ns.checked_sub(self.0).filter(|&excess| excess >= SHORTEST_TURN_NS)
    }

    pub fn may_hold_a_turn(&self) -> bool {
        self.0 >= 2 * SHORTEST_TURN_NS
    }
}
