//! Queues the kernels that time a launch without probes. See [`crate::sm::stamps`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use agent_runtime::isolation;
use cuda_protocol::{Launch, Work};
use cupti_sys::driver::CUstream;

use super::Tracer;
use crate::calls::{Call, LaunchShape};
use crate::sm::context::Context;
use crate::sm::readout::{Pending, Readout};
use crate::sm::stamps::{BEFORE_OFFSET, HELD_OFFSET, LEN};
use crate::sm::table::PASSED_OFFSET;

/// What the three kernels take on the GPU, in nanoseconds.
const DEVICE_COST: u64 = 6000;

/// A stream that is held until this is dropped.
pub struct HeldStream {
    readout: Arc<Readout>,
    stream: CUstream,
    part: Range<usize>,
    ticket: u64,
    /// The time that queuing has taken so far.
    spent: u64,
}

impl Drop for HeldStream {
    fn drop(&mut self) {
        self.readout.released().inspect(|word| word.store(self.ticket, Ordering::Release));
    }
}

impl Tracer {
    /// Before the launch. One launch of a context at a time is held, so the tickets only grow.
    pub(super) fn hold(
        &mut self,
        index: usize,
        call: &Call,
        shape: &LaunchShape,
    ) -> Option<HeldStream> {
        let (context, start) = (&mut self.contexts[index], isolation::now());
        let readout = &context.readout;
        let released =
            readout.released().filter(|it| it.load(Ordering::Acquire) == context.tickets)?;
        if self.captures > 0 || !self.stamps.is_due(shape, start) || context.is_tuning() {
            return None;
        }
        let (stream, part) = (call.stream()?, readout.take(LEN)?);
        let [held, before] =
            [HELD_OFFSET, BEFORE_OFFSET].map(|at| readout.address(part.start + at));
        context.tickets += 1;
        let mut hold = HeldStream {
            readout: readout.clone(),
            stream,
            part,
            ticket: context.tickets,
            spent: 0,
        };
        // SAFETY: the stream is the call's, and the memory is the readout's.
        unsafe {
            if context.kernels.hold(stream, held, released.as_ptr() as u64, hold.ticket).is_err() {
                readout.give_back(&hold.part);
                return None;
            }
            // If this fails, the launch is reported without a time.
            let _ = context.kernels.stamp(stream, before);
        }
        hold.spent = isolation::now() - start;
        Some(hold)
    }
}

impl HeldStream {
    /// After the launch, which may have failed. Returns what all this has cost, and whether the
    /// readout will report the kernel.
    pub fn finish(self, context: &Context, kernel: Option<(Work, Launch)>) -> (u64, bool) {
        let (start, after) =
            (isolation::now(), self.readout.address(self.part.start + PASSED_OFFSET));
        // SAFETY: the stream is the call's. Without this stamp, the memory stays taken.
        let is_queued = unsafe { context.kernels.stamp(self.stream, after) }.is_ok();
        if is_queued {
            self.readout.queue(Pending::of_stamps(self.part.clone(), kernel));
        }
        (self.spent + (isolation::now() - start) + DEVICE_COST, is_queued)
    }
}
