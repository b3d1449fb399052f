//! The frames that unwinding has passed, with their places on the stack.

use std::ops::RangeInclusive;

use super::registers::Registers;
use crate::event::FrameId;

/// The frame that is unwound next.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub registers: Registers,
    /// Whether its address follows a call.
    pub is_return: bool,
    /// Its caller's stack pointer, if unwinding has failed after it found that.
    pub cfa: Option<u64>,
}

/// One call of a function, as far as a stack can tell calls apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Activation {
    /// The stack pointer.
    pub sp: u64,
    /// The function's address or, if that is not known, the address of its file.
    pub function: u64,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub id: FrameId,
    /// The sampled instruction, or the last byte of a call.
    pub address: u64,
    /// How far that is from the start of its function.
    pub distance: Option<u64>,
    pub activation: Activation,
}

impl Frame {
    /// The address of its function.
    pub fn start(&self) -> Option<u64> {
        self.distance.map(|distance| self.address.saturating_sub(distance))
    }

    /// The addresses that are known to be in its function.
    pub fn code(&self) -> RangeInclusive<u64> {
        self.start().unwrap_or(self.address)..=self.address
    }
}
