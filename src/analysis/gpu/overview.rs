//! The figures of GPUs alone, which are quicker to get than a whole report.

use anyhow::Result;

use super::idle::Gaps;
use super::work;
use crate::analysis::imbalance::Workers;
use crate::analysis::model::{Gpu, Kernel};
use crate::analysis::pauses::Pauses;
use crate::analysis::runtimes::Runtimes;
use crate::schema::TrackKind;
use crate::trace::read::{Selection, Stacks, StopReading, Trace};

pub fn overview(selection: &Selection<'_>) -> Result<(Vec<Gpu>, Vec<Kernel>)> {
    let runtimes = Runtimes::new(&Stacks::new(selection.trace));
    let work = work::totals(selection, &runtimes, &mut Workers::default())?;
    let (_, gpus, _) = Gaps::find(selection, work.devices, &Pauses::read(selection)?, 0)?;
    Ok((gpus, work.kernels))
}

/// When the first kernel or copy started.
pub fn first_work(trace: &Trace) -> Result<Option<u64>> {
    let mut starts = Vec::new();
    for index in
        (0..trace.locations.len()).filter(|&at| trace.locations[at].kind == TrackKind::Stream)
    {
        trace.read(index, |time, _| {
            starts.push(time);
            Err(StopReading.into())
        })?;
    }
    Ok(starts.into_iter().min())
}
