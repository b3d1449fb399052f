//! The parts of messages that describe what a program did on the host.

use serde::{Deserialize, Serialize};

/// What separates the labels of nested NVTX ranges in a path.
pub const PATH_SEPARATOR: u8 = b'\n';

/// What an NVTX range or mark carries besides its name. An empty text stands for none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RangeDetails {
    /// The category's name, or else its number.
    pub category: String,
    /// The payload, if it is a whole number that is not negative.
    pub number: Option<u64>,
    /// Any other payload.
    pub text: String,
    /// Set if the range is a call of NCCL that moves data.
    pub nccl: Option<NcclCall>,
}

/// A collective operation, a send or a receive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NcclCall {
    /// The communicator's hash, which NCCL tells from 2.25 on.
    pub communicator: Option<u64>,
    /// The size of the message.
    pub bytes: u64,
    /// The number that the call shares with the others of its group, and with their GPU work.
    pub group: u32,
}

/// Where memory is allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pool {
    /// On the device with this number.
    Device(u32),
    /// Memory that migrates between the host and the devices.
    Managed,
    /// Host memory that is pinned.
    Pinned,
}

/// What a call did to the process's allocations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants say what their fields are")]
pub enum MemoryChange {
    /// It allocated memory.
    Allocate { pool: Pool, address: u64, bytes: u64 },
    /// It freed the allocations that start within so many bytes from this address.
    Free { address: u64, bytes: u64 },
}

/// A range's name without the numbers that PyTorch appends to each call of an operator.
pub fn range_label(name: &[u8]) -> &[u8] {
    const SUFFIXES: [&[u8]; 3] = [b", seq = ", b", op_id = ", b", sizes = "];
    let mut commas = memchr::memchr_iter(b',', name);
    let end = commas.find(|&at| SUFFIXES.iter().any(|suffix| name[at..].starts_with(suffix)));
    &name[..end.unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pytorchs_numbers_are_cut_from_a_label() {
        assert_eq!(range_label(b"aten::mm, seq = 3, op_id = 17"), b"aten::mm");
        assert_eq!(range_label(b"f<a, b>, op_id = 1"), b"f<a, b>");
        assert_eq!(range_label(b"step, 3,"), b"step, 3,");
    }
}
