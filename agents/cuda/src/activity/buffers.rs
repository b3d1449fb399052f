//! The activity buffers that the agent gives to CUPTI.
//!
//! CUPTI returns a buffer only when all the work in it has finished, and a kill loses the buffers
//! that it still has. So each buffer is sized for a few milliseconds of work at the recent rate.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use agent_runtime::isolation;
use cupti_sys::call;
use cupti_sys::cupti::*;

use super::records::RecordBatch;

const MOST_RECORDS: usize = 16_384;
/// An upper bound on the size of a record in any known CUPTI release.
const RECORD_LEN: usize = 320;
const HEADROOM: usize = 2048;
/// The records between two flushes are spread over this many buffers.
const BUFFERS_PER_FLUSH: usize = 4;

#[derive(Default)]
pub struct Buffers {
    held_by_cupti: AtomicUsize,
    /// The records returned since the last flush (`recent`), and in the interval before
    /// (`earlier`).
    recent: AtomicUsize,
    earlier: AtomicUsize,
    are_kept: AtomicBool,
}

impl Buffers {
    pub fn adapt(&self) {
        self.earlier.store(self.recent.swap(0, Relaxed), Relaxed);
    }

    /// Stops freeing returned buffers. A forced flush returns unfinished records, and NVIDIA does
    /// not promise that CUPTI has stopped writing to them.
    pub fn stop_freeing(&self) {
        self.are_kept.store(true, Relaxed);
    }

    pub fn are_any_lent(&self) -> bool {
        self.held_by_cupti.load(Relaxed) > 0
    }

    fn records(&self) -> usize {
        (self.recent.load(Relaxed).max(self.earlier.load(Relaxed)) / BUFFERS_PER_FLUSH)
            .clamp(1, MOST_RECORDS)
    }
}

pub unsafe extern "C" fn request_buffer(
    buffer: *mut *mut u8,
    len: *mut usize,
    max_records: *mut usize,
) {
    let records = super::current().map_or(MOST_RECORDS, |(_, activity)| {
        activity.buffers.held_by_cupti.fetch_add(1, Relaxed);
        // Alongside the program the agent does not flush, and uses CUPTI as other clients do.
        if activity.shared.get().is_some() { MOST_RECORDS } else { activity.buffers.records() }
    });
    let bytes = HEADROOM + records * RECORD_LEN;
    // SAFETY: CUPTI passes three places to fill in. Given null, it counts records as dropped.
    unsafe { (*buffer, *len, *max_records) = (libc::malloc(bytes).cast(), bytes, records) };
}

pub unsafe extern "C" fn complete_buffer(
    context: CUcontext,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    len: usize,
) {
    isolation::catch_panics(|| {
        let (agent, activity) = super::current()?;
        let (cupti, shared) = (activity.cupti, activity.shared.get());
        agent.outbox.send_devices(agent.driver);
        let (mut record, mut dropped, mut count) = (ptr::null_mut(), 0, 0);
        let mut batch = RecordBatch::new(activity);
        // SAFETY: the buffer holds `len` bytes of records, of a version that `Cupti::load` knows.
        unsafe {
            match shared {
                Some(shared) => dropped = shared.dropped(),
                None => {
                    _ = call!(
                        cupti,
                        cuptiActivityGetNumDroppedRecords(context, stream, &mut dropped)
                    )
                }
            }
            let own_next = cupti.cuptiActivityGetNextRecord.as_ref().ok()?;
            let next = |record: &mut _| match shared {
                Some(shared) => shared.next(buffer, len, record),
                None => own_next(buffer, len, record),
            };
            while len > 0 && next(&mut record) == CUPTI_SUCCESS {
                batch.add(record);
                count += 1;
            }
        }
        batch.send(dropped as u64);
        activity.buffers.recent.fetch_add(count, Relaxed);
        activity.buffers.held_by_cupti.fetch_sub(1, Relaxed);
        Some(())
    });
    let is_kept = |activity: &super::Activity| {
        activity.buffers.are_kept.load(Relaxed) && activity.shared.get().is_none()
    };
    if !super::current().is_some_and(|(_, activity)| is_kept(activity)) {
        // SAFETY: the buffer is from `request_buffer`, and CUPTI is done with it.
        unsafe { libc::free(buffer.cast()) };
    }
}
