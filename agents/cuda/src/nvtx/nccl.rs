//! Joins NCCL's calls to their GPU work. Each call of NCCL is an NVTX range in its own domain.
//!
//! A single call submits its work before it returns. Calls between `ncclGroupStart` and
//! `ncclGroupEnd` share the work that the latter submits. Either way they get one group number.

use std::sync::atomic::{AtomicU32, Ordering};

use cuda_protocol::Details;

use super::Domain;

/// The names of the fields in NCCL's payloads.
pub const COMMUNICATOR: &str = "NCCL communicator ID";
pub const BYTES: [&str; 2] = ["Message size [bytes]", "Bytes"];

pub fn is_its(domain: Domain) -> bool {
    domain.is_some_and(|name| name == b"NCCL")
}

/// The state of one thread.
#[derive(Default)]
pub struct Groups {
    open_calls: u32,
    open_groups: u32,
    /// 0 until a call of the group has data to move.
    number: u32,
}

impl Groups {
    pub fn enter(&mut self, function: &[u8], details: &mut Details) {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        self.open_calls += 1;
        match function {
            b"ncclGroupStart" => self.open_groups += 1,
            b"ncclGroupEnd" => self.open_groups = self.open_groups.saturating_sub(1),
            _ => {}
        }
        if let Some(call) = details.as_mut().and_then(|details| details.nccl.as_mut()) {
            if self.number == 0 {
                self.number = NEXT.fetch_add(1, Ordering::Relaxed);
            }
            call.group = self.number;
        }
    }

    pub fn leave(&mut self) {
        self.open_calls = self.open_calls.saturating_sub(1);
        if self.open_calls == 0 && self.open_groups == 0 {
            self.number = 0;
        }
    }

    /// The group of the work that the thread submits now, or 0.
    pub fn submitting(&self) -> u32 {
        if self.open_calls > 0 { self.number } else { 0 }
    }
}
