//! The memory that unwinding reads: a sample's copy of the stack, and the running process.

use super::truncation::Truncation;

/// Inferred frames lie within this distance, so a wrong pointer leads to few stray reads.
const MAX_STACK_LEN: u64 = 1 << 30;
/// An address further below the stack pointer belongs to another stack.
const MAX_POPPED_LEN: u64 = 4096;

/// A process's memory as it is now, which is some milliseconds after the sample.
pub trait LiveMemory {
    /// Returns how many bytes could be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        (self.read(address, &mut word) == word.len()).then(|| u64::from_ne_bytes(word))
    }
}

/// The top of a stack, as it was copied for a sample.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    /// Where to read what lies outside the copy, and an address in that part of the stack.
    pub rest: Option<(&'a dyn LiveMemory, u64)>,
}

impl<'a> Memory<'a> {
    pub fn new(start: u64, bytes: &'a [u8]) -> Self {
        Self { start, bytes, rest: None }
    }

    /// Each frame's place follows from the last one's, so a walk would wait for memory at each.
    /// Touching the top first has those loads overlap.
    #[inline]
    pub fn load_top(&self) {
        std::hint::black_box(self.bytes.iter().step_by(64).take(48).fold(0, |all, it| all | it));
    }

    /// Whether `address` is in a part of this stack that has been popped.
    #[inline]
    pub fn is_popped(&self, address: u64) -> bool {
        address < self.start && self.start - address <= MAX_POPPED_LEN
    }

    #[inline]
    pub fn word(&self, address: u64) -> Result<u64, Truncation> {
        let offset = address.wrapping_sub(self.start);
        match self.bytes.get(offset as usize..).and_then(<[u8]>::first_chunk) {
            Some(&word) => Ok(u64::from_ne_bytes(word)),
            None if self.is_popped(address) => Err(Truncation::BadUnwindInfo),
            None => {
                let rest = self.rest.filter(|(_, near)| near.abs_diff(address) < MAX_STACK_LEN);
                rest.and_then(|(live, _)| live.word(address)).ok_or(Truncation::TooDeep)
            }
        }
    }
}

/// Bytes at address 0.
#[cfg(test)]
impl LiveMemory for Vec<u8> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        std::io::Read::read(&mut self.get(address as usize..).unwrap_or_default(), buffer).unwrap()
    }
}
