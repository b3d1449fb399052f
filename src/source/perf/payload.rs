//! The part of a sample that depends on its event: a stack, a tracepoint's fields, or counts.

use perf_event_open_sys::bindings::*;

use super::fields::Fields;
use crate::symbols::UNWIND_REGISTERS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Payload<'a>(pub &'a [u8]);

#[derive(Debug, Default, PartialEq)]
pub struct Stack<'a> {
    /// Addresses, innermost first, with markers of kernel and user mode.
    pub chain: &'a [[u8; 8]],
    /// Those of user mode. A kernel thread has none.
    pub registers: &'a [[u8; 8]],
    pub is_32_bit: bool,
    /// The top of the user stack.
    pub copy: &'a [u8],
    /// Whether the copy took all the room that it had.
    pub is_full: bool,
}

impl<'a> Payload<'a> {
    /// Has an event's samples carry a stack: by frame pointers, or as a copy of this length.
    pub fn ask_for_stack(attr: &mut perf_event_attr, copy_len: Option<u32>) {
        let copy = u64::from(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        attr.sample_type = attr.sample_type & !copy | u64::from(PERF_SAMPLE_CALLCHAIN);
        attr.sample_type |= copy_len.map_or(0, |_| copy);
        (attr.sample_regs_user, attr.sample_stack_user) =
            copy_len.map_or((0, 0), |len| (UNWIND_REGISTERS, len));
        attr.set_exclude_callchain_user(copy_len.is_some().into());
    }

    /// The period, and what follows it, where the event has `PERF_SAMPLE_PERIOD`.
    #[inline]
    pub fn split_period(self) -> Option<(u64, Self)> {
        let mut fields = Fields(self.0);
        Some((fields.u64()?, Self(fields.0)))
    }

    /// Has a tracepoint's samples tell [`Self::is_32_bit`]. That comes with any register.
    pub fn ask_for_abi(attr: &mut perf_event_attr) {
        attr.sample_type |= u64::from(PERF_SAMPLE_REGS_USER);
        attr.sample_regs_user = 1;
    }

    /// Whether the thread that hit a tracepoint runs 32-bit code.
    #[inline]
    pub fn is_32_bit(self) -> bool {
        let after_raw = self.raw().and_then(|raw| self.0.get(size_of::<u32>() + raw.len()..));
        after_raw.and_then(|rest| Fields(rest).u64()) == Some(PERF_SAMPLE_REGS_ABI_32.into())
    }

    /// Empty where no stack was asked for.
    #[inline]
    pub fn stack(self) -> Stack<'a> {
        let (mut fields, mut stack) = (Fields(self.0), Stack::default());
        let mut fill = || {
            let depth = fields.u64()?;
            stack.chain = fields.words(depth)?;
            let abi = fields.u64().filter(|&abi| abi != u64::from(PERF_SAMPLE_REGS_ABI_NONE))?;
            stack.registers = fields.words(UNWIND_REGISTERS.count_ones().into())?;
            stack.is_32_bit = abi == u64::from(PERF_SAMPLE_REGS_ABI_32);
            let room = fields.u64()?;
            let (bytes, len) = (fields.bytes(room)?, fields.u64()?);
            (stack.copy, stack.is_full) = (Fields(bytes).bytes(len)?, len == room);
            Some(())
        };
        fill();
        stack
    }

    /// If it ends with a stack copy: the room that the copy has, and the bytes of it that are used.
    pub fn copy_lens(self) -> Option<(usize, usize)> {
        self.lens().or_else(|| self.split_period()?.1.lens())
    }

    /// Like [`Self::stack`], where it is not known whether the event gives a period, or a copy.
    pub fn copied_stack(self) -> Option<Stack<'a>> {
        let whole = |payload: Self| payload.lens().map(|_| payload.stack());
        whole(self).or_else(|| whole(self.split_period()?.1))
    }

    fn lens(self) -> Option<(usize, usize)> {
        let mut fields = Fields(self.0);
        let depth = fields.u64()?;
        fields.words(depth)?;
        let room = fields.skip(8)?.skip(8 * UNWIND_REGISTERS.count_ones() as usize)?.u64()?;
        let used = fields.bytes(room).and_then(|_| fields.u64())?;
        (fields.0.is_empty() && used <= room).then_some((room as usize, used as usize))
    }

    /// What `PERF_SAMPLE_RAW` gives.
    #[inline]
    pub fn raw(self) -> Option<&'a [u8]> {
        let mut fields = Fields(self.0);
        let len = fields.u32()?;
        fields.bytes(len.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_copy_ends_where_the_kernel_stopped_reading() {
        let registers = vec![7; UNWIND_REGISTERS.count_ones() as usize];
        let words = [&[1, 0x1234, 2], &registers[..], &[16, 5, 6, 8]].concat();
        let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_ne_bytes).collect();
        let stack = Payload(&bytes).stack();
        assert_eq!((stack.chain.len(), stack.registers.len()), (1, registers.len()));
        assert_eq!((stack.copy, stack.is_full), (&5u64.to_ne_bytes()[..], false));
        assert_eq!(Payload(&[]).stack(), Stack::default());
        for bytes in mutations(&bytes) {
            let Stack { chain, registers, copy, .. } = Payload(&bytes).stack();
            assert!(8 * (chain.len() + registers.len()) + copy.len() <= bytes.len());
        }
    }
}
