//! Unwinds a stack whose frames have all been seen before.
//!
//! That changes nothing, so many threads can do it at once. Anything unusual is left to the
//! [`super::Unwinder`], and the frames are the same as it would give.

use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::registers::Registers;
use super::rule::Step;
use crate::event::{FrameId, ModuleId};
use crate::symbols::address_space::ModuleRange;

/// More than a copy of 64 KiB can hold, which ends any loop in damaged tables.
pub const MAX_FRAMES: usize = 8192;

pub struct KnownCode<'a> {
    pub(super) frames: &'a FxHashMap<(ModuleId, u64), FrameId>,
    pub(super) steps: &'a FxHashMap<FrameId, Step>,
}

impl KnownCode<'_> {
    /// Appends the frames, innermost first. With `None`, they are not the whole stack.
    pub fn walk(
        &self,
        modules: &[ModuleRange],
        (registers, stack): (&[[u8; 8]], &[u8]),
        frames: &mut Vec<FrameId>,
    ) -> Option<()> {
        let mut registers = Registers::from_perf(registers)?;
        let (memory, mut is_return) = (Memory::new(registers.sp(), stack), false);
        memory.load_top();
        for _ in 0..MAX_FRAMES {
            let address = registers.pc().wrapping_sub(is_return.into());
            let frame = *self.frames.get(&ModuleRange::find(modules, address)?)?;
            frames.push(frame);
            let rule = match self.steps.get(&frame)? {
                Step::By(rule) => rule,
                Step::Outermost => return Some(()),
                Step::NoTable => return None,
            };
            let caller = rule.caller(&registers, &memory).ok();
            registers = caller.filter(|caller| caller.is_outside_of(&registers))?;
            is_return = !rule.is_signal;
        }
        None
    }
}
