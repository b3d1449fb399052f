//! Unwinds the samples of a large round on several threads, before they are handled in time order.
//!
//! The threads see each process's code as it was when the round began. So their result for a sample
//! counts only if the process has mapped nothing between then and that sample.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::clock::Time;
use crate::event::{FrameId, Pid, Tid};
use crate::source::perf::{Body, Input, Merger};
use crate::symbols::{AddressSpace, KnownCode, ModuleRange};
use crate::thread_pool;

/// One thread unwinds a smaller round within a few milliseconds.
const LEAST_BYTES: usize = 16 << 20;

/// The records that are about to be released.
pub struct Round<'a, 'b> {
    pub merger: &'a Merger,
    pub inputs: &'a [Input<'b>],
    pub horizon: Time,
}

#[derive(Default)]
pub struct UnwoundStacks {
    spaces: FxHashMap<Pid, AddressSpace>,
    /// By ring, the frames of its stacks.
    frames: Vec<Vec<FrameId>>,
    places: FxHashMap<(Tid, Time), (usize, Range<usize>)>,
}

impl Round<'_, '_> {
    pub fn is_worth_threads(&self) -> bool {
        self.inputs.iter().map(Input::len).sum::<usize>() >= LEAST_BYTES
            && thread_pool::threads() > 1
    }
}

impl UnwoundStacks {
    pub fn new(
        round: &Round<'_, '_>,
        spaces: FxHashMap<Pid, AddressSpace>,
        code: &KnownCode<'_>,
    ) -> Self {
        let modules: FxHashMap<Pid, Vec<ModuleRange>> =
            spaces.iter().map(|(&pid, space)| (pid, space.module_ranges())).collect();
        let unwind_ring = |ring: usize| {
            let (mut frames, mut places) = (Vec::new(), Vec::new());
            round.merger.preview(&round.inputs[ring], round.horizon, |record| {
                let start = frames.len();
                if let Body::Sample { payload, .. } = record.body
                    && let Some(stack) = payload.copied_stack().filter(|stack| !stack.is_32_bit)
                    && let Some(modules) = modules.get(&record.pid)
                    && code.walk(modules, (stack.registers, stack.copy), &mut frames).is_some()
                {
                    places.push(((record.tid, record.time), (ring, start..frames.len())));
                }
            });
            Ok((frames, places))
        };
        let mut all = Self { spaces, ..Self::default() };
        let rings = Vec::from_iter(0..round.inputs.len());
        // What is missing after a failure is unwound in the usual way.
        let _ = thread_pool::run_in_order(
            &rings,
            || unwind_ring,
            |_, (frames, places)| {
                all.frames.push(frames);
                all.places.extend(places);
                Ok(())
            },
        );
        all
    }

    #[cfg(any(test, feature = "harness"))]
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// The whole stack of a sample, whose process has the code of `space`.
    #[inline]
    pub fn get(
        &self,
        (pid, tid): (Pid, Tid),
        time: Time,
        space: &AddressSpace,
    ) -> Option<&[FrameId]> {
        let (ring, range) = self.places.get(&(tid, time))?;
        space.is_unchanged_since(self.spaces.get(&pid)?).then(|| &self.frames[*ring][range.clone()])
    }
}
