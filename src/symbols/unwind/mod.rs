//! Finds a sample's callers from its registers and the copy of its stack.
//!
//! A stack is whole only if an unwind table says that its last function has no caller. The rule
//! for each address is computed once, so a frame costs two look-ups and a few loads.

mod cache;
mod call_site;
#[cfg(target_arch = "x86_64")]
mod epilogue;
mod frames_32_bit;
mod go_frames;
mod inference;
mod jit_rules;
mod known_code;
mod lookup;
mod memory;
mod path;
mod registers;
mod rule;
mod steps;
#[cfg(target_arch = "x86_64")]
mod symbolic_state;
mod tables;
mod truncation;
mod unresolved;
mod unwinder;

pub use known_code::KnownCode;
pub use memory::LiveMemory;
pub use registers::{IS_SUPPORTED as CAN_UNWIND, PERF_MASK as UNWIND_REGISTERS};
pub use truncation::Truncation;
pub use unwinder::{Callers, Origin, Unwinder};
